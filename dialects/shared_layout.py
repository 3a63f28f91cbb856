"""Where each element of a tile lies in shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from warpfuse.dialects.target import VECTOR_BYTES

LINE_BYTES = 128  # One word in each of the 32 banks.
HARDWARE_SHIFT = 3


@dataclass(frozen=True)
class Swizzle:
    """Sends byte `a` to `a ^ (a >> shift & mask)`, which permutes 16-byte chunks within `span`."""

    span: int = VECTOR_BYTES
    shift: int = HARDWARE_SHIFT

    def __post_init__(self) -> None:
        if self.span not in (16, 32, 64, 128) or not HARDWARE_SHIFT <= self.shift < 14:
            raise ValueError(f"no swizzle has the span {self.span} and the shift {self.shift}")

    @property
    def mask(self) -> int:
        return self.span - VECTOR_BYTES

    @property
    def period(self) -> int:
        """The bytes after which the pattern repeats."""
        return self.span << self.shift if self.mask else 1

    def __call__(self, address: Any) -> Any:
        return address ^ (address >> self.shift & self.mask)


@dataclass(frozen=True)
class SharedLayout:
    """A tile cut along its innermost axis into boxes, which lie one after another.

    Each box is dense in `order`, outermost axis first, apart from `padding` elements after each
    row. The swizzle then applies to the byte offset.
    """

    order: tuple[int, ...]
    box: int
    swizzle: Swizzle = Swizzle()
    padding: int = 0

    @property
    def inner(self) -> int:
        return self.order[-1]

    def offset(self, shape: Sequence[int], point: Sequence[Any]) -> Any:
        """In elements, before the swizzle. Coordinates are numbers, arrays or expressions."""
        row, column = 0, point[self.inner]
        if self.box < shape[self.inner]:
            row, column = column // self.box, column % self.box
        for axis in self.order[:-1]:
            row = row * shape[axis] + point[axis]
        return row * (self.box + self.padding) + column

    def stage_bytes(self, shape: Sequence[int], itemsize: int) -> int:
        size = math.prod(shape) // self.box * (self.box + self.padding) * itemsize
        return round_up(size, self.alignment)

    @property
    def alignment(self) -> int:
        """The hardware swizzles addresses, so its buffers start where the pattern does."""
        in_hardware = self.swizzle.shift == HARDWARE_SHIFT
        return max(LINE_BYTES, self.swizzle.period if in_hardware else 1)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
