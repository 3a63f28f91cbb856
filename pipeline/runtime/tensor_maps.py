"""Tensor maps, kept up to date with the addresses of a call."""

import ctypes
from collections.abc import Mapping
from ctypes import c_void_p

from cuda.bindings import driver as cuda

from warpfuse.dialects.plan import TensorMap
from warpfuse.runtime import driver

_MAP_BYTES = 128
_ELEMENT_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}  # A copy moves bits alone.
# Drivers up to CUDA 13.1 set a bit that makes Blackwell fault on small tensors. Hopper ignores it.
_LAST_DRIVER_WITH_BAD_BIT, _BAD_BIT, _SMALL_TENSOR_BYTES = 13010, 85, 128 << 10


class EncodedMap:
    """The 128 bytes that a kernel takes. `buffer_address` says where they point now."""

    def __init__(self, described: TensorMap, symbols: Mapping[str, int]) -> None:
        self._described = described
        self._offset = described.offset.evaluate(symbols)
        self._extents = [extent.evaluate(symbols) for extent in described.extents]
        self._strides = [stride.evaluate(symbols) for stride in described.strides]
        self._storage = ctypes.create_string_buffer(2 * _MAP_BYTES)
        self._replace_address = driver.raw_function("cuTensorMapReplaceAddress")
        self.address = -(-ctypes.addressof(self._storage) // _MAP_BYTES) * _MAP_BYTES
        self._pointer = c_void_p(self.address)
        self.buffer_address: int | None = None

    def point_at(self, buffer_address: int) -> None:
        is_new, self.buffer_address = self.buffer_address is None, None  # In case of an exception.
        if is_new:
            self._encode(buffer_address + self._offset)
        elif status := self._replace_address(
            self._pointer, c_void_p(buffer_address + self._offset)
        ):
            raise driver.failure(status)
        self.buffer_address = buffer_address

    def _encode(self, address: int) -> None:
        described = self._described
        element = "CU_TENSOR_MAP_DATA_TYPE_" + _ELEMENT_TYPES[described.element_bytes]
        swizzle = f"{described.swizzle}B" if described.swizzle else "NONE"
        returned = cuda.cuTensorMapEncodeTiled(
            getattr(cuda.CUtensorMapDataType, element),
            len(self._extents),
            address,
            [cuda.cuuint64_t(extent) for extent in self._extents],
            # At rank 1 the driver reads no stride, but refuses a null array.
            [cuda.cuuint64_t(stride) for stride in self._strides or [0]],
            [cuda.cuuint32_t(side) for side in described.box],
            [cuda.cuuint32_t(1) for _ in described.box],
            cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(cuda.CUtensorMapSwizzle, "CU_TENSOR_MAP_SWIZZLE_" + swizzle),
            cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        ctypes.memmove(self.address, driver.check(returned).getPtr(), _MAP_BYTES)
        steps = zip(self._extents, [described.element_bytes, *self._strides], strict=True)
        is_small = sum((extent - 1) * step for extent, step in steps) < _SMALL_TENSOR_BYTES
        if is_small and driver.check(cuda.cuDriverGetVersion()) <= _LAST_DRIVER_WITH_BAD_BIT:
            ctypes.c_uint8.from_address(self.address + _BAD_BIT // 8).value &= ~(1 << _BAD_BIT % 8)
