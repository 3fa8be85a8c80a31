"""Test hosts with real systemd, Docker and MPS binaries, and no GPU. See docs/testbed.md."""

from testbed.gpu import Client, CudaFault, Gpu, NvmlFault, Process, Server, Termination, gpu_uuid
from testbed.host import DRIVERS, SIMULATED_DRIVER, WORKLOAD_IMAGE, Host
from testbed.inventory import write_inventory
from testbed.machine import TestbedError

__all__ = [
    "DRIVERS",
    "SIMULATED_DRIVER",
    "WORKLOAD_IMAGE",
    "Client",
    "CudaFault",
    "Gpu",
    "Host",
    "NvmlFault",
    "Process",
    "Server",
    "Termination",
    "TestbedError",
    "gpu_uuid",
    "write_inventory",
]
