"""Whether a kernel is a matmul to tile, and the numbers that its schedule depends on."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpfuse.dialects.access import Access
from warpfuse.dialects.dtypes import float16
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import (
    DOT,
    FOLD,
    READ,
    WRITE,
    Axes,
    Nest,
    reduced_axes,
)
from warpfuse.dialects.shared_layout import round_up
from warpfuse.passes.axes import stride, traffic
from warpfuse.passes.matmul.engines import factor_obstacle
from warpfuse.passes.matmul.epilogue import Operand, instructions, is_plain_read, splits_lines

# Below these, a tile would be nearly all padding, and plain sums of products are faster.
MIN_DEPTH, MIN_AREA = 16, 256
LARGEST_CLASS = 1 << 14
CLASSES_PER_DOUBLING, LEAST_CLASS_STEP = 8, 64
LONG_EPILOGUE = 48  # Instructions for each element.


@dataclass(frozen=True)
class Problem:
    axes: tuple[int, int, int]  # Rows, columns, and the summed axis.
    sizes: tuple[int, ...]  # The largest that the program serves.
    least_sizes: tuple[int, ...]
    has_static_sum: bool
    itemsize: int
    is_rounded: bool  # Whether every result is bfloat16 or fp8.
    dots: int
    lefts: int
    rights: int
    transposed: tuple[bool, bool]  # Whether the left and right factors run across the sum.
    splits_lines: bool  # Whether some factor's rows start within a cache line.
    by_threads: bool  # Whether the copy engine cannot load some factor.
    operands: tuple[Operand, ...]
    instructions: int  # Of the epilogue, for each element.
    bytes: int

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in self.axes)

    @functools.cached_property
    def batch(self) -> int:
        return math.prod(self.sizes) // math.prod(self.shape)

    @property
    def sum_bytes(self) -> int:
        return max(self.itemsize, 4)

    def likely_size(self, side: int) -> float:
        """Of the rows (0) or the columns (1)."""
        return (self.shape[side] + self.least_sizes[self.axes[side]]) / 2

    def swapped(self) -> Problem:
        """The transposed product. A tile's columns can be far fewer than its rows."""
        m, n, k = self.axes
        return replace(
            self,
            axes=(n, m, k),
            lefts=self.rights,
            rights=self.lefts,
            transposed=self.transposed[::-1],
            operands=tuple(each.swapped() for each in self.operands),
        )

    @property
    def has_long_epilogue(self) -> bool:
        """Whether a copy of it for every sum in a thread would be too much code."""
        return self.instructions > LONG_EPILOGUE


def problem_of(nest: Nest, facts: Facts) -> Problem | None:
    """A kernel qualifies if its only reductions are alike products of what it reads."""
    dots, factors = nest.of_kind(DOT), _factors(nest)
    shapes = {_axes_of(dot, nest) for dot in dots}
    if nest.of_kind(FOLD) or len(shapes) != 1 or not (shape := shapes.pop()):
        return None
    dtype, (pair, k) = dots[0].operands[0].dtype, shape
    if not dtype.is_float or not all(is_plain_read(e) and e.dtype is dtype for e in factors):
        return None
    rest = [node for node in nest.nodes if node not in factors and node.op != DOT]
    if any(k in nest.axes[node] for node in rest):
        return None
    moved = traffic(nest, facts)
    # Threads hold neighbouring columns, so those run along the largest result's rows.
    result = next(each for each in moved if each.op == WRITE)
    n, m = sorted(pair, key=lambda axis: stride(result, axis, facts) != 1)
    least, sizes = zip(*(_size_class(extent, facts) for extent in nest.extents), strict=True)
    if sizes[k] < MIN_DEPTH or sizes[m] * sizes[n] < MIN_AREA:
        return None

    axes, (lefts, rights) = (m, n, k), ([e for e in factors if a in nest.axes[e]] for a in (m, n))

    def are_transposed(own: Sequence[Node], outer: int) -> bool:
        return any(stride(each, outer, facts) < stride(each, k, facts) for each in own)

    return Problem(
        axes=axes,
        sizes=sizes,
        least_sizes=least,
        has_static_sum=nest.extents[k].is_constant,
        itemsize=dtype.itemsize,
        is_rounded=all(e.dtype.is_narrow_float and e.dtype is not float16 for e in nest.writes),
        dots=len(dots),
        lefts=len(lefts),
        rights=len(rights),
        transposed=(are_transposed(lefts, m), are_transposed(rights, n)),
        splits_lines=any(splits_lines(each, axes, facts) for each in factors),
        by_threads=facts.settings.tma is False or bool(obstacles(nest, axes, facts)),
        operands=tuple(Operand.of(e, nest, axes, facts) for e in rest if e.op in (READ, WRITE)),
        instructions=sum(instructions(node) for node in rest if {m, n} <= nest.axes[node]),
        bytes=sum(math.prod(sizes[a] for a in nest.axes[e]) * e.dtype.itemsize for e in moved),
    )


def obstacles(nest: Nest, axes: Sequence[int], facts: Facts) -> dict[Node, str]:
    """The factors that the copy engine cannot load, and why."""
    accesses = {each: Access.of(each, nest) for each in _factors(nest)}
    found = {
        e: factor_obstacle(access, axes, nest.extents, facts) for e, access in accesses.items()
    }
    return {factor: reason for factor, reason in found.items() if reason}


def _factors(nest: Nest) -> list[Node]:
    return list(dict.fromkeys(each for dot in nest.of_kind(DOT) for each in dot.operands))


def _size_class(extent: Expr, facts: Facts) -> tuple[int, int]:
    """Its least and largest size. One more row can take another wave, so classes are fine here."""
    size = max(extent.evaluate(facts.examples), 1)
    if extent.is_constant:
        return int(extent), int(extent)
    if size > LARGEST_CLASS:
        facts.holds(extent - LARGEST_CLASS - 1)
        return 2 * LARGEST_CLASS, 2 * LARGEST_CLASS
    below = (1 << (size - 1).bit_length()) // 2
    step = max(min(below, LEAST_CLASS_STEP), below // CLASSES_PER_DOUBLING, 1)
    largest = round_up(size, step)
    facts.holds(largest - extent)
    facts.holds(extent - largest + step - 1)
    return largest - step + 1, largest


def _axes_of(dot: Node, nest: Nest) -> tuple[Axes, int] | None:
    """The two axes that only one factor has each, and the summed axis."""
    (left, right), summed = (nest.axes[each] for each in dot.operands), reduced_axes(dot)
    is_product = len(left - right) == len(right - left) == len(summed) == 1
    return (left ^ right, min(summed)) if is_product and summed <= left & right else None
