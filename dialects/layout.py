"""Which thread holds which element of a tile."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.pictures import threads_picture
from warpfuse.dialects.target import WARP

type Level = Literal["reg", "lane", "warp", "block"]
type Point = tuple[int, ...]

THREAD = "_thread"


class Digit(NamedTuple):
    level: Level
    size: int
    axis: int


class PlacedDigit(NamedTuple):
    level: Level
    size: int
    axis: int
    stride: int  # Along the axis.
    place: int  # In the thread's number, or in the register's.


@dataclass(frozen=True)
class Layout:
    """Mixed-radix digits, fastest first: `reg8@1 lane32@1 warp4@0`.

    The digits of an axis make up an element's coordinate, and the digits of a level make up the
    number of its register, lane or warp. In a tensor whose extent along an axis is 1, the threads
    that differ only in that axis hold copies. A `block` digit interleaves the tiles of several
    blocks: each holds only the elements for which it is 0, counted from its own origin.
    """

    digits: tuple[Digit, ...]

    def __post_init__(self) -> None:
        if self.count("lane") != WARP:
            raise ValueError(f"the layout '{self}' has {self.count('lane')} lanes, not {WARP}")

    @staticmethod
    def of(digits: Iterable[tuple[Level, int, int]]) -> Layout:
        return Layout(tuple(Digit(*digit) for digit in digits if digit[1] != 1))

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def parse(text: str) -> Layout:
        digits = []
        for word in text.split():
            if not (match := re.fullmatch(r"(reg|lane|warp|block)([1-9]\d{0,2})@(\d\d?)", word)):
                raise ValueError(f"'{word}' is not a digit such as lane32@1")
            digits.append((cast("Level", match[1]), int(match[2]), int(match[3])))
        return Layout.of(digits)

    def __str__(self) -> str:
        return " ".join(f"{level}{size}@{axis}" for level, size, axis in self.digits)

    def _repr_svg_(self) -> str:
        return threads_picture(self)._repr_svg_()

    def count(self, level: Level, axes: Collection[int] | None = None) -> int:
        """How many registers, lanes or warps the axes are spread over."""
        return math.prod(
            size for at, size, axis in self.digits if at == level and (axes is None or axis in axes)
        )

    @property
    def threads(self) -> int:
        return WARP * self.count("warp")

    def extent(self, axis: int) -> int:
        return math.prod(digit.size for digit in self.digits if digit.axis == axis)

    def shape(self, rank: int) -> Point:
        return tuple(map(self.extent, range(rank)))

    def run(self, axis: int) -> int:
        """How many neighbours along the axis one thread holds."""
        digits = (digit for digit in self.digits if digit.axis == axis)
        return math.prod(d.size for d in itertools.takewhile(lambda d: d.level == "reg", digits))

    @functools.cached_property
    def placed(self) -> tuple[PlacedDigit, ...]:
        strides: dict[int, int] = {}
        places = {"reg": 1, "lane": 1, "warp": WARP, "block": 1}
        placed = []
        for level, size, axis in self.digits:
            placed.append(PlacedDigit(level, size, axis, strides.get(axis, 1), places[level]))
            strides[axis] = strides.get(axis, 1) * size
            places[level] *= size
        return tuple(placed)

    def registers(self, shape: Sequence[int]) -> list[Point]:
        """Where each register of a tensor of this shape lies, from its thread's first element."""
        points = [(0,) * len(shape)]
        for level, size, axis, stride, _ in self.placed:
            if level == "reg" and shape[axis] > 1:
                points = [moved(point, axis, i * stride) for i in range(size) for point in points]
        return points

    def start(self, axis: int) -> Expr:
        """Where a thread's first element lies along the axis."""
        digits = [d for d in self.placed if d.level in ("lane", "warp") and d.axis == axis]
        return sum((self._value(digit) * digit.stride for digit in _joined(digits)), ZERO)

    def number(self, level: Level, axes: Collection[int]) -> Expr:
        """A thread's position among the lanes or warps that the axes are spread over."""
        number = ZERO
        for digit in reversed(self.placed):
            if digit.level == level and digit.axis in axes:
                number = number * digit.size + self._value(digit)
        return number

    def folded(self, axes: Collection[int]) -> Layout:
        """The layout once each thread has combined its registers along the axes."""
        return Layout.of(d for d in self.digits if d.level != "reg" or d.axis not in axes)

    def _value(self, digit: PlacedDigit) -> Expr:
        value = Expr.of(THREAD) // digit.place
        return value if digit.place * digit.size == self.threads else value % digit.size


def moved(point: Point, axis: int, by: int) -> Point:
    return (*point[:axis], point[axis] + by, *point[axis + 1 :])


def _joined(digits: Sequence[PlacedDigit]) -> list[PlacedDigit]:
    """Joins digits that follow each other both along the axis and in the thread's number."""
    joined: list[PlacedDigit] = []
    for digit in digits:
        last = joined[-1] if joined else None
        if last and (digit.stride, digit.place) == (
            last.stride * last.size,
            last.place * last.size,
        ):
            joined[-1] = last._replace(size=last.size * digit.size)
        else:
            joined.append(digit)
    return joined
