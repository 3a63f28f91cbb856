"""The DLPack protocol: reading a capsule, and making one."""

import ctypes
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver as cuda

from warpfuse.dialects import dtypes
from warpfuse.dialects.errors import Error
from warpfuse.dialects.expr import row_major_strides
from warpfuse.runtime import driver
from warpfuse.runtime.views import View

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_NO_ORDERING = -1
_CODE_OF_KIND = {"signed": 0, "unsigned": 1, "float": 2, "bool": 6}
_CODE_OF_DTYPE = {dtype: _CODE_OF_KIND[dtype.kind] for dtype in dtypes.ALL} | {
    dtypes.bfloat16: 4,
    dtypes.float8_e4m3fn: 10,
    dtypes.float8_e5m2: 12,
}
_DTYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in _CODE_OF_DTYPE.items()}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def gpu_of(array: Any) -> int | None:
    kind, ordinal = array.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        cause = f"An array is on a device of DLPack type {int(kind)}."
        raise Error(None, cause, "Move it to an NVIDIA GPU.")
    return ordinal if kind in (_CUDA, _MANAGED) else None


def read(array: Any) -> tuple[View, int]:
    """The view and the address, whose memory the default stream may use from now on.

    The capsule is of the unversioned kind, which producers refuse for a read-only array.
    """
    capsule = array.__dlpack__(stream=None if gpu_of(array) is None else driver.LEGACY_STREAM)
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    if (dtype := _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))) is None:
        cause = f"Arrays of DLPack type {tensor.code} with {tensor.bits} bits are not supported."
        raise Error(None, cause, f"Use one of {', '.join(dtypes.BY_NAME)}.")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else row_major_strides(shape)
    return View(shape, tuple(map(int, strides)), dtype), tensor.data + tensor.byte_offset


def recorded_event(gpu: driver.Device) -> Any:
    """An event that follows all the work now in the default stream."""
    with gpu.current():
        event = driver.check(cuda.cuEventCreate(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        driver.check(cuda.cuEventRecord(event, driver.LEGACY_STREAM))
    return event


@dataclass(frozen=True, eq=False)
class Array:
    """Memory that the default stream writes, for any library's `from_dlpack`."""

    view: View
    address: int
    gpu: int | None
    owner: object

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if self.gpu is None else (_CUDA, self.gpu)

    def __dlpack__(self, *, stream: int | None = None, **preferences: Any) -> Any:
        if preferences.get("copy") or preferences.get("dl_device") not in (
            None,
            self.__dlpack_device__(),
        ):
            raise BufferError("This array is exported only where it lies, without a copy.")
        if self.gpu is not None and stream not in (None, _NO_ORDERING, driver.LEGACY_STREAM):
            event = recorded_event(driver.device(self.gpu))
            driver.check(cuda.cuStreamWaitEvent(stream, event, 0))
            driver.check(cuda.cuEventDestroy(event))
        # NumPy makes the capsule, because its deleter is C and so safe on any thread at any time.
        bits = self.view.at(self.address, self.owner).view(f"u{self.view.dtype.itemsize}")
        capsule = bits.__dlpack__()
        tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code = _CODE_OF_DTYPE[self.view.dtype]
        return capsule
