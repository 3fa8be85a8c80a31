---
major_changes:
  - >-
    The audit compares each container and GPU with what was promised. The new findings are ``DOWN``, ``UNHEALTHY``,
    ``MISCONFIGURED`` and ``INTRUDER``.
  - >-
    With driver 615 or later and cgroup v2, an MPS container's share is also a hard limit in the driver. ``mps-health
    gpus`` says whether each cap is ``hard`` or ``cooperative``. This has not been seen on a GPU.
minor_changes:
  - The playbook ``health`` sets ``mps_serving``, which maps each container's name to the hosts where it can take work.
  - >-
    ``mps-health gpus``, ``mps_health_info``, the fleet's JSON and the metric ``mps_process_memory_used_bytes`` name
    every process on a GPU.
  - One run lists every problem of every GPU entry.
  - An entry with ``gpus`` may set the ``CUDA_MPS_*`` variables, which do not contradict a whole GPU.
breaking_changes:
  - >-
    Under a hard cap, CUDA reports the share as the GPU's total memory, and the limit also counts the whole CUDA
    context. The reporter sets it on containers that already run, too. Before you roll out to a host with driver 615,
    raise vLLM's ``--gpu-memory-utilization`` to a fraction of the share, such as 0.88, and add some hundred MiB to an
    ``mps.memory`` that is fully used.
  - >-
    A service that is down or unhealthy, and an outsider on promised memory, now fail ``health`` and take the host out
    of ``mps_ok_hosts``. Give an entry that should not run ``state: stopped``, and remove one-offs that have failed.
    Fill a load balancer from ``mps_serving``, which needs a rollout first.
  - >-
    A GPU entry is refused for a ``CUDA_VISIBLE_DEVICES`` that hides its GPUs, for a mount of ``/dev`` or of a GPU's
    device node, and for a variable of its image that contradicts its share. Remove or override what the message names.
  - >-
    The ledger keeps 256 MiB free for each MPS process, and 64 MiB for the MPS server. Containers that exist stay where
    they are, but a list that filled a GPU to the last MiB no longer fits on a new host, or once one of its containers
    was removed. Lower its ``mps.memory``.
  - >-
    Empty text in ``mps.max_compute_percent`` or ``mps.processes`` is refused, where it used to drop the limit in
    silence. To mean none, give null or leave the key out.
bugfixes:
  - A deploy replaces a container that is not as its share says, even if its entry has not changed.
  - A process at its cap is no ``OVERRUN`` when NVML charges it a little more.
  - >-
    Someone else's container no longer holds its GPUs once it has exited and Docker would not start it at the next boot.
