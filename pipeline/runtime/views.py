"""Arrays as the runtime sees them, and the memory that they share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from warpfuse.dialects import dtypes
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Buffer

ALLOCATION_ALIGN = 256  # What fresh memory is aligned to, and the most that a call looks for.
_OVERLAP_WORK = 100_000  # Exact overlap is NP-hard; past this many steps the answer is "maybe".


class View(NamedTuple):
    """All of an array but its address."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.
    dtype: DType
    writable: bool = True

    @staticmethod
    def of_buffer(buffer: Buffer, symbols: Mapping[str, int]) -> View:
        shape = tuple([extent.evaluate(symbols) for extent in buffer.shape])
        return View(shape, tuple([step.evaluate(symbols) for step in buffer.strides]), buffer.dtype)

    @staticmethod
    def of_bytes(count: int) -> View:
        return View((count,), (1,), dtypes.uint8)

    @staticmethod
    def of_numpy_like(array: Any, writable: bool = True) -> View:
        dtype = dtype_named(array.dtype.name if array.dtype.isnative else array.dtype.str)
        if any(stride % dtype.itemsize for stride in array.strides):
            cause = f"Strides of {array.strides} bytes are not whole {dtype} elements."
            raise Error(None, cause, "Pass a copy of the array.")
        strides = tuple(stride // dtype.itemsize for stride in array.strides)
        return View(array.shape, strides, dtype, writable)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @property
    def span(self) -> range:
        """From the lowest byte to the highest, counted from the address."""
        if not self.size:
            return range(0)
        reach = [(n - 1) * step for n, step in zip(self.shape, self.byte_strides, strict=True)]
        backward, forward = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach)
        return range(backward, forward + self.dtype.itemsize)

    @property
    def distinct_bytes(self) -> int:
        """What one read moves: neither the gaps of a slice nor the repeats of an expansion."""
        return min(self.size * self.dtype.itemsize, len(self.span))

    def at(self, address: int, owner: object = None) -> np.ndarray:
        """A NumPy array over that memory. Of GPU memory only its geometry may be used."""
        interface = {
            "version": 3,
            "data": (address or ALLOCATION_ALIGN, False),  # An empty array may have no address.
            "shape": self.shape,
            "strides": self.byte_strides,
            "typestr": f"<u{self.dtype.itemsize}",
        }
        memory = SimpleNamespace(__array_interface__=interface, owner=owner)
        return np.asarray(memory).view(self.dtype.numpy)


def dtype_named(name: str) -> DType:
    if name not in dtypes.BY_NAME:
        remedy = f"Use one of {', '.join(dtypes.BY_NAME)}."
        raise Error(None, f"Arrays of {name} are not supported.", remedy)
    return dtypes.BY_NAME[name]


def alignment(address: int) -> int:
    return math.gcd(address, ALLOCATION_ALIGN)


def overlap(left: np.ndarray, right: np.ndarray) -> bool:
    return np.may_share_memory(left, right, max_work=_OVERLAP_WORK)


def overlaps_itself(array: np.ndarray) -> bool:
    """Two elements at one address differ first along some axis, so each axis is asked in turn."""
    while array.ndim and array.size:
        if overlap(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def intersections(spans: Sequence[range], addresses: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    """Each pair of arrays whose spans meet, as their two indices and the distance between them."""
    found: list[tuple[int, ...]] = []
    starts = [address + span.start for address, span in zip(addresses, spans, strict=True)]
    still_open: list[int] = []
    for index in sorted(range(len(starts)), key=starts.__getitem__):
        start = starts[index]
        still_open = [each for each in still_open if addresses[each] + spans[each].stop > start]
        found += [(each, index, addresses[index] - addresses[each]) for each in still_open]
        still_open.append(index)
    return tuple(found)
