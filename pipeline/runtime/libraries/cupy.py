"""CuPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cupy

from warpfuse.dialects.errors import Error
from warpfuse.runtime import driver
from warpfuse.runtime.libraries.base import Library
from warpfuse.runtime.views import View


class CuPy(Library):
    @classmethod
    def of(cls, array: cupy.ndarray) -> CuPy:
        return cls(array.device.id)

    @staticmethod
    def signature(array: cupy.ndarray) -> tuple[Any, ...]:
        return type(array), array.shape, array.strides, array.dtype, array.device.id

    def view(self, array: cupy.ndarray) -> View:
        return View.of_numpy_like(array)

    @staticmethod
    def address(array: cupy.ndarray) -> int:
        return array.data.ptr

    def allocator(self, view: View) -> Callable[[], cupy.ndarray]:
        size, dtype, strides = len(view.span), view.dtype.numpy, view.byte_strides

        def allocate() -> cupy.ndarray:
            with cupy.cuda.Device(self.gpu):
                return cupy.ndarray(view.shape, dtype, cupy.cuda.alloc(size), strides)

        return allocate

    def stream_reader(self) -> Callable[[], int]:
        return lambda: cupy.cuda.get_current_stream(self.gpu).ptr

    def seed(self, view: View) -> cupy.ndarray:
        with cupy.cuda.Device(self.gpu):
            if driver.is_capturing(self.stream_reader()()):
                cause = "CuPy's generator would repeat its numbers in each replay of a graph."
                raise Error(None, cause, "Pass random numbers in, or capture with PyTorch tensors.")
            # `randint` rejects draws, for which it waits for the GPU.
            return cupy.random.random_sample(view.shape).view(cupy.int64)
