"""A stand-in for a GPU behind CUDA's driver API. Its memory is the host's, and its stream runs only when waited for."""

import ctypes

from cuda.bindings import driver as real

OK = real.CUresult.CUDA_SUCCESS


class Driver:
    """Each function must be in the real bindings, with as many arguments."""

    def __init__(self, *others):
        """`others` are the name and the capability of each GPU after the first."""
        self.name, self.capability, self.others = "Stand-in GPU", (8, 6), others
        self.memory, self.queue, self.recording = {}, [], None
        self.launches = 0

    def __getattr__(self, name):
        found = getattr(real, name)
        if not name.startswith("cu"):
            return found
        parameters = found.__doc__.splitlines()[0].partition("(")[2].rstrip(")")

        def call(*arguments):
            assert len(arguments) == len([each for each in parameters.split(",") if each]), name
            result = getattr(type(self), f"_{name}", lambda *_: None)(self, *arguments)
            return (OK,) if result is None else (OK, result)

        return call

    def enqueue(self, work):
        (self.queue if self.recording is None else self.recording).append(work)

    def _cuDeviceGetCount(self):
        return 1 + len(self.others)

    def _cuDeviceGet(self, index):
        return [(self.name, self.capability), *self.others][index]

    def _cuDeviceGetName(self, length, device):
        return device[0].encode().ljust(length, b"\0")

    def _cuDeviceGetAttribute(self, attribute, device):
        return device[1][attribute.name.endswith("MINOR")]

    def _cuStreamCreate(self, flags):
        return 7

    def _cuMemAlloc(self, size):
        block = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def _cuMemFree(self, address):
        del self.memory[address]

    def _cuMemcpyHtoDAsync(self, destination, source, size, stream):
        assert size <= min(len(self.memory[destination]), len(self.memory[source]))
        self.enqueue(lambda: ctypes.memmove(destination, source, size))

    def _cuMemsetD8Async(self, address, value, size, stream):
        self.enqueue(lambda: ctypes.memset(address, value, size))

    def _cuStreamSynchronize(self, _):
        while self.queue:
            self.queue.pop(0)()

    def _cuStreamBeginCapture(self, stream, mode):
        self.recording = []

    def _cuStreamEndCapture(self, stream):
        recorded, self.recording = self.recording, None
        return recorded

    def _cuGraphInstantiate(self, recorded, flags):
        return recorded

    def _cuGraphLaunch(self, graph, stream):
        self.launches += 1
        self.queue += graph

    def _cuEventElapsedTime(self, start, end):
        return 0.25

    _cuMemAllocHost, _cuMemFreeHost = _cuMemAlloc, _cuMemFree
    _cuMemcpyDtoDAsync = _cuMemcpyHtoDAsync
    _cuMemcpyDtoHAsync, _cuEventSynchronize = _cuMemcpyHtoDAsync, _cuStreamSynchronize
