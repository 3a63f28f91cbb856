"""Runs on the GPU what `warpfuse.simulator.launch` runs on the CPU."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver
from numpy.lib.array_utils import byte_bounds

from warpfuse.simulator import TensorMap


def call(function, *args):
    status, *results = function(*args)
    assert status == driver.CUresult.CUDA_SUCCESS, (function.__name__, status)
    return results[0] if results else None


def native_arch():
    import torch

    torch.zeros(1, device="cuda")  # Makes the primary context current.
    return "sm_{}{}a".format(*torch.cuda.get_device_capability())


@functools.cache
def load(ptx):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.ptx").write_text(ptx)
        ptxas = pathfinder.find_nvidia_binary_utility("ptxas")
        subprocess.run(
            [ptxas, f"-arch={native_arch()}", "in.ptx", "-o", "out"], cwd=folder, check=True
        )
        return call(driver.cuModuleLoadData, Path(folder, "out").read_bytes())


def encode(tensor_map, address):
    name = f"UINT{8 * tensor_map.element_bytes}"
    encoded = call(
        driver.cuTensorMapEncodeTiled,
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{name}"),
        len(tensor_map.extents),
        address,
        [driver.cuuint64_t(extent) for extent in tensor_map.extents],
        [driver.cuuint64_t(stride) for stride in tensor_map.strides or [16]],
        [driver.cuuint32_t(side) for side in tensor_map.box],
        [driver.cuuint32_t(1) for _ in tensor_map.box],
        driver.CUtensorMapInterleave(0),
        driver.CUtensorMapSwizzle([0, 32, 64, 128].index(tensor_map.swizzle)),
        driver.CUtensorMapL2promotion(0),
        driver.CUtensorMapFloatOOBfill(0),
    )
    return ctypes.string_at(encoded.getPtr(), 128)


def launch(ptx, grid, block, args, shared_bytes=0, cluster=1, *, kernel):
    """The kernel must declare its cluster, and the arrays may not overlap."""
    function = call(driver.cuModuleGetFunction, load(ptx), kernel.encode())
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call(driver.cuFuncSetAttribute, function, limit, shared_bytes)
    spans, values = [], []
    for arg in args:
        array = arg.array if isinstance(arg, TensorMap) else arg
        if isinstance(array, np.ndarray):
            low, high = byte_bounds(array)
            allocation = int(call(driver.cuMemAlloc, high - low + 256))
            start = allocation + low % 256
            call(driver.cuMemcpyHtoD, start, low, high - low)
            spans.append((allocation, low, start, high - low))
            address = start + array.ctypes.data - low
            value = encode(arg, address) if array is not arg else address.to_bytes(8, "little")
        else:
            value = arg.tobytes()
        values.append(np.frombuffer(value, np.uint8))
    pointers = np.array([value.ctypes.data for value in values], np.uint64)
    shape = [extent for dims in (grid, block) for extent in (*np.ravel(dims).tolist(), 1, 1)[:3]]
    call(driver.cuLaunchKernel, function, *shape, shared_bytes, 0, pointers.ctypes.data, 0)
    call(driver.cuCtxSynchronize)
    for allocation, *copy in spans:
        call(driver.cuMemcpyDtoH, *copy)
        call(driver.cuMemFree, allocation)
