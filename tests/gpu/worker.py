"""verify's CUDA client, with kernels. The tests and the benchmark run it as a process of its own."""

import ctypes
import struct
import threading
import time
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

from _mps.proof import cuda_client
from _mps.proof.cuda_client import MIB, CudaError

MULTIPROCESSOR_COUNT = 16
# A power of two, so that the network's arithmetic is exact and every answer can be checked.
WIDTH = 1024
LAYERS = 8
THREADS = 128


class Worker(cuda_client.Client):
    def multiprocessors(self):
        count = ctypes.c_int()
        self.call("cuDeviceGetAttribute", byref(count), MULTIPROCESSOR_COUNT, 0)
        return count.value

    def total_mib(self):
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo_v2", byref(free), byref(total))
        return total.value // MIB

    def fill(self):
        """Allocates until not even 2 MiB more are granted. Returns the MiB that it got."""
        got = 0
        for power in range(18, 0, -1):
            while self.allocate(1 << power) is not None:
                got += 1 << power
        return got

    def prepare(self):
        self.module = c_void_p()
        self.call("cuModuleLoadData", byref(self.module), Path(__file__).with_name("kernels.ptx").read_bytes())
        self.dense, self.stay = self._function(b"dense"), self._function(b"stay")
        sizes = (WIDTH * WIDTH * 4 // MIB, 1, 1, 1)
        self.weights, self.x, self.y, self.counters = (c_uint64(self.allocate(mib)) for mib in sizes)
        [weight] = struct.unpack("I", struct.pack("f", 1 / WIDTH))
        self.call("cuMemsetD32_v2", self.weights, c_uint(weight), c_size_t(WIDTH * WIDTH))
        self.call("cuCtxSynchronize")

    def infer(self, value=0):
        """One request: copy in, a small network, copy out. Each layer averages its input and adds 1."""
        x, y = self.x, self.y
        self.call("cuMemcpyHtoD_v2", x, struct.pack("f", value) * WIDTH, c_size_t(4 * WIDTH))
        for _layer in range(LAYERS):
            self._launch(self.dense, WIDTH // THREADS, THREADS, self.weights, x, y, c_uint(WIDTH))
            x, y = y, x
        if self._read(x, 4 * WIDTH) != struct.pack("f", value + LAYERS) * WIDTH:
            raise OSError("the GPU computed a wrong answer")

    def begin(self):
        """Serves one request after another until `finish`."""
        self.requests, self.failure, self.finishing = [], None, False
        self.thread = threading.Thread(target=self._keep_inferring, daemon=True)
        self.thread.start()

    def served(self):
        if self.failure:
            raise self.failure
        return len(self.requests)

    def finish(self):
        """When each request began and ended, on a clock that all processes share."""
        self.finishing = True
        self.thread.join()
        self.served()
        return self.requests

    def occupy(self, blocks, seconds):
        """Returns while the work is in flight."""
        self._launch(self.stay, blocks, 1024, self.counters, c_uint64(int(seconds * 1e9)))

    def most_blocks_at_once(self):
        """Waits for the work."""
        return struct.unpack("II", self._read(self.counters, 8))[1]

    def _keep_inferring(self):
        try:
            self.call("cuCtxSetCurrent", self.context)
            while not self.finishing:
                began = time.monotonic()
                self.infer(len(self.requests) % 100)
                self.requests.append((began, time.monotonic()))
        except (CudaError, OSError) as error:
            self.failure = error

    def _function(self, name):
        function = c_void_p()
        self.call("cuModuleGetFunction", byref(function), self.module, name)
        return function

    def _launch(self, function, blocks, threads, *arguments):
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self.call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)

    def _read(self, address, size):
        buffer = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", buffer, address, c_size_t(size))
        return buffer.raw


if __name__ == "__main__":
    cuda_client.serve(Worker())
