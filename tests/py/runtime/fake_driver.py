"""A CUDA driver whose GPU is the simulator, so that the launch path runs where there is none.

It stands behind the real bindings, which still convert and check every argument. A launch is read
from the C structures, as the driver would read it. GPU memory is host memory.
"""

import collections
import contextlib
import ctypes
import itertools
import struct
import threading
from typing import ClassVar

import numpy as np
from cuda.bindings import driver as cuda

from warpfuse import simulator
from warpfuse.dialects import dtypes
from warpfuse.runtime import driver, gather_flag, modules
from warpfuse.runtime.libraries.numpy import aligned_bytes
from warpfuse.runtime.views import View

OK, Status = cuda.CUresult.CUDA_SUCCESS, cuda.CUresult
CONTEXT = 0x1000
H100 = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MULTIPROCESSOR_COUNT": 132,
    "L2_CACHE_SIZE": 50 << 20,
    "MEMORY_CLOCK_RATE": 2_619_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
}
DOES_NOTHING = (
    *("cuInit", "cuCtxSynchronize", "cuStreamSynchronize", "cuStreamDestroy", "cuStreamWaitEvent"),
    *("cuEventDestroy", "cuEventQuery", "cuEventRecord", "cuGraphDestroy", "cuGraphExecDestroy"),
)


class FakeDriver:
    # An array that outlives its test is freed on a later driver. Its address must still be its own.
    all_memory: ClassVar[list] = []

    def __init__(self, kernel_of_cubin):
        self.kernel_of_cubin = kernel_of_cubin
        self.attributes, self.version, self.free_bytes = dict(H100), 13000, 1 << 30
        self.memory, self.functions, self.maps = {}, [], []
        self.all_memory.append(self.memory)
        self.launches, self.replaced_addresses = [], 0
        self.captured = None
        self.cost = lambda kernel: 1.0  # What a graph of this kernel takes, in milliseconds.
        self.thread = threading.local()
        self.entry_points = {
            b"cuLaunchKernelEx": callback(self.launch, 4),
            b"cuCtxGetCurrent": callback(self.get_context, 1),
            b"cuTensorMapReplaceAddress": callback(self.replace_address, 2),
        }

    @contextlib.contextmanager
    def installed(self, patch):
        names = [name for name in dir(self) if name.startswith("cu")]
        for name in (*names, *DOES_NOTHING):
            fake = getattr(self, name, lambda *args: (OK,))
            patch.setattr(cuda, name, behind_binding(getattr(cuda, name), fake))
        patch.setattr(gather_flag, "flags", [])
        patch.setattr(driver, "in_use", [])
        patch.setattr(modules, "_unused", collections.deque())
        remembered = driver.gpu_obstacle, driver.raw_function, driver._device_at, modules.load
        try:
            for function in remembered:
                function.cache_clear()
            yield self
        finally:
            for function in remembered:
                function.cache_clear()

    @property
    def contexts(self):
        return vars(self.thread).setdefault("contexts", [])

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuGetErrorString(self, code):
        return OK, code.name.lower().encode()

    def cuGetProcAddress(self, name, version, flags):
        return OK, ctypes.cast(self.entry_points[name], ctypes.c_void_p).value, None

    def cuDeviceGet(self, ordinal):
        return OK, cuda.CUdevice(ordinal)

    def cuDeviceGetName(self, length, device):
        return OK, b"Fake GPU".ljust(length, b"\0")

    def cuDeviceGetAttribute(self, attribute, device):
        return OK, self.attributes[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, cuda.CUcontext(CONTEXT)

    def cuCtxGetDevice(self):
        return (
            (OK, cuda.CUdevice(0)) if self.contexts else (Status.CUDA_ERROR_INVALID_CONTEXT, None)
        )

    def cuCtxPushCurrent(self, context):
        self.contexts.append(int(context))
        return (OK,)

    def cuCtxPopCurrent(self):
        return OK, self.contexts.pop()

    def cuThreadExchangeStreamCaptureMode(self, mode):
        return OK, mode

    def cuMemAllocAsync(self, size, stream):
        if size > self.free_bytes:
            return Status.CUDA_ERROR_OUT_OF_MEMORY, None
        memory = aligned_bytes(size)
        self.memory[memory.ctypes.data] = memory
        return OK, cuda.CUdeviceptr(memory.ctypes.data)

    def cuMemHostAlloc(self, size, flags):
        return OK, int(self.cuMemAllocAsync(size, 0)[1])

    def cuMemFreeAsync(self, address, stream):
        self.memory.pop(address, None)
        return (OK,)

    def cuMemcpy(self, destination, source, size, stream=None):
        ctypes.memmove(destination, source, size)
        return (OK,)

    cuMemcpyDtoH = cuMemcpyHtoD = cuMemcpyDtoD = cuMemcpyHtoDAsync = cuMemcpy

    def cuModuleLoadData(self, cubin):
        self.functions.append({"kernel": self.kernel_of_cubin(cubin)})
        return OK, cuda.CUmodule(len(self.functions))

    def cuModuleUnload(self, module):
        self.functions[int(module) - 1] = None
        return (OK,)

    def cuModuleGetFunction(self, module, name):
        assert f".entry {name.decode()}(" in self.functions[int(module) - 1]["kernel"].ptx
        return OK, cuda.CUfunction(int(module))

    def cuFuncSetAttribute(self, function, attribute, value):
        self.functions[int(function) - 1][attribute.name.removeprefix("CU_FUNC_ATTRIBUTE_")] = value
        return (OK,)

    def cuTensorMapEncodeTiled(self, kind, rank, address, extents, strides, box, *rest):
        sizes = {"UINT8": 1, "UINT16": 2, "UINT32": 4, "UINT64": 8}
        lists = [[int(each) for each in part] for part in (extents, strides[: rank - 1], box)]
        swizzle = (0, 32, 64, 128)[int(rest[2])]
        self.maps.append((sizes[kind.name.rpartition("_")[2]], *lists, swizzle))
        encoded = cuda.CUtensorMap()
        ctypes.memmove(encoded.getPtr(), struct.pack("3Q", address, 0, len(self.maps) - 1), 24)
        return OK, encoded

    def cuStreamCreate(self, flags):
        return OK, cuda.CUstream(0x2000)

    def cuEventCreate(self, flags):
        return OK, cuda.CUevent(0x3000)

    def cuStreamBeginCapture(self, stream, mode):
        self.captured = []
        return (OK,)

    def cuStreamIsCapturing(self, stream):
        return OK, cuda.CUstreamCaptureStatus(self.captured is not None)

    def cuStreamEndCapture(self, stream):
        self.elapsed, self.captured = sum(map(self.cost, self.captured)), None
        return OK, cuda.CUgraph(0x4000)

    def cuGraphInstantiate(self, graph, flags):
        return OK, cuda.CUgraphExec(0x5000)

    def cuGraphLaunch(self, graph, stream):
        return (OK,)

    def cuEventElapsedTime(self, start, end):
        return OK, self.elapsed

    def get_context(self, pointer):
        ctypes.c_void_p.from_address(pointer).value = self.contexts[-1] if self.contexts else None

    def replace_address(self, pointer, address):
        assert pointer % 64 == 0
        self.replaced_addresses += 1
        ctypes.c_void_p.from_address(pointer).value = address

    def launch(self, config, function, parameters, extra):
        assert self.contexts[-1:] == [CONTEXT]
        *sides, shared, stream, attributes, count = unpack("7IQQI", config)
        attributes = [unpack("I4x3I", attributes + 72 * index) for index in range(count)]
        kinds = {cuda.CUlaunchAttributeID(kind).name: values for kind, *values in attributes}
        assert kinds["CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION"][0] == 1
        loaded = self.functions[function - 1]
        kernel = loaded["kernel"]
        assert shared <= loaded.get("MAX_DYNAMIC_SHARED_SIZE_BYTES", 48 << 10)
        self.launches.append((kernel, stream))
        if self.captured is not None:
            self.captured.append(kernel)
            return
        declared = kernel.ptx.partition(".entry")[2].partition(")")[0].split(".param")[1:]
        pointers = unpack(f"{len(declared)}Q", parameters)
        args = list(itertools.starmap(self.argument, zip(declared, pointers, strict=True)))
        cluster = kinds.get("CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION", (1, 1, 1))
        simulator.launch(kernel.ptx, sides[:3], sides[3:], args, shared, cluster)

    def argument(self, declaration, pointer):
        if "[128]" in declaration:
            address, _, index = unpack("3Q", pointer)
            return simulator.TensorMap(self.memory_at(address), *self.maps[index])
        bits = next(bits for bits in (64, 32, 16, 8) if str(bits) in declaration.split()[0])
        value = np.frombuffer(ctypes.string_at(pointer, bits // 8), f"u{bits // 8}")[0]
        memory = self.memory_at(int(value))
        return value if memory is None else memory

    def memory_at(self, address):
        for start, memory in list(self.memory.items()):
            if start <= address < start + len(memory):
                # It starts at the address, and spans the whole allocation.
                shape = 2, start + len(memory) - address
                return View(shape, (start - address, 1), dtypes.uint8).at(address)
        return None


def unpack(layout, address):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def callback(function, arity):
    def with_status(*args):
        status = Status.CUDA_ERROR_LAUNCH_FAILED
        try:
            function(*args)
            status = OK
        except Exception as error:
            print(repr(error))
        return int(status)

    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * arity)(with_status)


def behind_binding(real, fake):
    def call(*args):
        with contextlib.suppress(
            RuntimeError
        ):  # Having converted the arguments, it finds no driver.
            real(*args)
        return fake(*args)

    return call
