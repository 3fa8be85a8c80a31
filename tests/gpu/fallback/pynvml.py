"""The calls by which the collection reads NVML, for a machine without nvidia-ml-py. It calls the real driver."""

# ruff: noqa: N802, N816 (the names are NVIDIA's)

import ctypes
from ctypes import byref, c_uint, c_ulonglong
from types import SimpleNamespace

NVML_ERROR_NOT_SUPPORTED = 3
NVML_ERROR_NO_PERMISSION = 4
NVML_ERROR_DRIVER_NOT_LOADED = 9
NVML_ERROR_FUNCTION_NOT_FOUND = 13
NVML_GPU_VIRTUALIZATION_MODE_VGPU = 2
NVML_DEVICE_MIG_ENABLE = 1

_NOT_AVAILABLE = 2**64 - 1
_MOST_PROCESSES = 4096
_library = ctypes.CDLL("libnvidia-ml.so.1")
_library.nvmlErrorString.restype = ctypes.c_char_p


class NVMLError(Exception):
    def __init__(self, value):
        super().__init__(_library.nvmlErrorString(value).decode())
        self.value = value


class _Memory(ctypes.Structure):
    _fields_ = (("version", c_uint), *((name, c_ulonglong) for name in ("total", "reserved", "free", "used")))


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("used", c_ulonglong), ("instances", c_uint * 2))


nvmlMemory_v2 = 2 << 24 | ctypes.sizeof(_Memory)


def _call(name, *arguments):
    if code := getattr(_library, name)(*arguments) if hasattr(_library, name) else NVML_ERROR_FUNCTION_NOT_FOUND:
        raise NVMLError(code)


def _filled(name, result, *arguments):
    _call(name, *arguments, byref(result))
    return result


def _number(name):
    return lambda *arguments: _filled(name, c_uint(), *arguments).value


def _pair(name):
    def call(handle):
        first, second = c_uint(), c_uint()
        _call(name, handle, byref(first), byref(second))
        return first.value, second.value

    return call


def _text(name):
    def call(*arguments):
        text = ctypes.create_string_buffer(96)
        _call(name, *arguments, text, len(text))
        return text.value.decode()

    return call


def _processes(name):
    def call(handle):
        count, found = c_uint(_MOST_PROCESSES), (_Process * _MOST_PROCESSES)()
        _call(name, handle, byref(count), found)
        return [
            SimpleNamespace(pid=process.pid, usedGpuMemory=None if process.used == _NOT_AVAILABLE else process.used)
            for process in found[: count.value]
        ]

    return call


def nvmlInit():
    _call("nvmlInit_v2")


def nvmlDeviceGetHandleByIndex(index):
    return _filled("nvmlDeviceGetHandleByIndex_v2", ctypes.c_void_p(), index)


def nvmlDeviceGetHandleByUUID(uuid):
    return _filled("nvmlDeviceGetHandleByUUID", ctypes.c_void_p(), uuid.encode())


def nvmlDeviceGetMemoryInfo(handle, version):
    return _filled("nvmlDeviceGetMemoryInfo_v2", _Memory(version), handle)


nvmlSystemGetDriverVersion = _text("nvmlSystemGetDriverVersion")
nvmlDeviceGetUUID = _text("nvmlDeviceGetUUID")
nvmlDeviceGetName = _text("nvmlDeviceGetName")
nvmlDeviceGetCount = _number("nvmlDeviceGetCount_v2")
nvmlDeviceGetMinorNumber = _number("nvmlDeviceGetMinorNumber")
nvmlDeviceGetComputeMode = _number("nvmlDeviceGetComputeMode")
nvmlDeviceGetPersistenceMode = _number("nvmlDeviceGetPersistenceMode")
nvmlDeviceGetVirtualizationMode = _number("nvmlDeviceGetVirtualizationMode")
nvmlDeviceGetMigMode = _pair("nvmlDeviceGetMigMode")
nvmlDeviceGetCudaComputeCapability = _pair("nvmlDeviceGetCudaComputeCapability")
nvmlDeviceGetComputeRunningProcesses = _processes("nvmlDeviceGetComputeRunningProcesses_v3")
nvmlDeviceGetGraphicsRunningProcesses = _processes("nvmlDeviceGetGraphicsRunningProcesses_v3")
nvmlDeviceGetMPSComputeRunningProcesses = _processes("nvmlDeviceGetMPSComputeRunningProcesses_v3")
