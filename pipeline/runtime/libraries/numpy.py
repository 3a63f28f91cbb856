"""NumPy arrays, which live on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfuse.dialects.errors import Error
from warpfuse.runtime.libraries.base import Library, numpy_seed
from warpfuse.runtime.views import ALLOCATION_ALIGN, View


class NumPy(Library):
    @classmethod
    def of(cls, array: np.ndarray) -> NumPy:
        return cls(None)

    @staticmethod
    def signature(array: np.ndarray) -> tuple[Any, ...]:
        return type(array), array.shape, array.strides, array.dtype, array.flags.writeable

    def view(self, array: np.ndarray) -> View:
        return View.of_numpy_like(array, array.flags.writeable)

    @staticmethod
    def address(array: np.ndarray) -> int:
        return array.ctypes.data

    def allocator(self, view: View) -> Callable[[], np.ndarray]:
        return functools.partial(aligned_empty, view)

    def stream_reader(self) -> Callable[[], int]:
        return int

    def seed(self, view: View) -> np.ndarray:
        return aligned_copy(numpy_seed(view))

    def check_callable(self, array: np.ndarray) -> None:
        if hasattr(array, "mask"):
            raise Error(None, "The mask of a masked array would be lost.", "Pass array.filled().")


def aligned_bytes(count: int) -> np.ndarray:
    memory = np.empty(count + ALLOCATION_ALIGN, np.uint8)
    return memory[-memory.ctypes.data % ALLOCATION_ALIGN :][:count]


def aligned_empty(view: View) -> np.ndarray:
    behind = -(view.span.start // ALLOCATION_ALIGN) * ALLOCATION_ALIGN  # For negative strides.
    memory = aligned_bytes(behind + view.span.stop)
    return view.at(memory.ctypes.data + behind, owner=memory)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
