"""A CUDA program that needs only the driver. It runs as `python3 -c`, so it imports nothing of ours.

A request is a line of JSON: a method's name and its arguments. The answer is a line with `value`, or with `error`.
"""

from __future__ import annotations

import ctypes
import json
import sys

MIB = 1 << 20
OUT_OF_MEMORY = 2


class CudaError(Exception):
    def __init__(self, call: str, code: int, name: str) -> None:
        super().__init__(f"{call} returned {code} ({name})")
        self.code = code


class Client:
    """ctypes passes a Python number as a C int, so sizes and addresses are always wrapped."""

    def __init__(self) -> None:
        self.context = ctypes.c_void_p()

    def call(self, name: str, *arguments: object) -> None:
        if code := getattr(self.library, name)(*arguments):
            text = ctypes.c_char_p()
            self.library.cuGetErrorName(code, ctypes.byref(text))
            raise CudaError(name, code, (text.value or b"unknown").decode())

    def load(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def connect(self) -> None:
        """The daemon lists a client once it has a context."""
        device = ctypes.c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), device)
        self.call("cuCtxSetCurrent", self.context)

    def allocate(self, mib: int) -> int | None:
        """The address, or None if CUDA says that it is out of memory. Any other error is no refusal."""
        address = ctypes.c_uint64()
        try:
            self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(mib * MIB))
        except CudaError as error:
            if error.code != OUT_OF_MEMORY:
                raise
            return None
        self.call("cuMemsetD8_v2", address, ctypes.c_ubyte(0), ctypes.c_size_t(mib * MIB))
        self.call("cuCtxSynchronize")
        return address.value

    def free(self, address: int) -> None:
        self.call("cuMemFree_v2", ctypes.c_uint64(address))


def serve(client: Client) -> None:
    """Ends with its input, so it does not outlive whoever asks."""
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            answer = {"value": getattr(client, name)(*arguments)}
        except (CudaError, OSError) as error:
            answer = {"error": str(error)}
        # On a line of its own, whatever the driver has printed.
        sys.stdout.write(f"\n{json.dumps(answer)}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    serve(Client())
