"""Whether a kernel suits the tensor cores, and the numbers that its schedule depends on."""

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
    CONSTANT,
    DOT,
    FOLD,
    READ,
    WRITE,
    Axes,
    Nest,
    Scalars,
    axis_name,
    reduced_axes,
)
from warpfuse.dialects.shared_layout import LINE_BYTES, round_up
from warpfuse.passes.axes import reindexed, stride, traffic
from warpfuse.passes.copy_engine import tma_obstacle
from warpfuse.passes.matmul.engines import factor_obstacle

# Below these, a tile would be nearly all padding, and plain sums of products are faster.
MIN_DEPTH, MIN_AREA = 16, 256
LARGEST_CLASS = 1 << 14
CLASSES_PER_DOUBLING, LEAST_CLASS_STEP = 8, 64
# For an element, where that is not 1. Other functions are library calls.
INSTRUCTIONS = {
    **dict.fromkeys([CONSTANT, "arith.bitcast"], 0),
    **dict.fromkeys(["math.fma", "math.absf"], 1),
    **dict.fromkeys(["arith.divf", "math.exp", "math.exp2", "math.sqrt", "math.rsqrt"], 4),
    **dict.fromkeys(["arith.divsi", "arith.divui", "arith.remsi", "arith.remui"], 24),
    **dict.fromkeys(["math.erf", "math.tanh", "math.log"], 20),
}
LIBRARY_CALL = 64
LONG_EPILOGUE = 48


@dataclass(frozen=True)
class Operand:
    """What the epilogue reads or writes."""

    has_rows: bool
    has_columns: bool
    itemsize: int
    writes: bool
    copyable: bool
    is_turned: bool
    splits_lines: bool

    @property
    def is_staged(self) -> bool:
        """Threads read what is the same in all pieces, once for the tile."""
        return self.copyable and (self.writes or self.has_columns)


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
            operands=tuple(
                replace(each, has_rows=each.has_columns, has_columns=each.has_rows, is_turned=False)
                for each in self.operands
            ),
        )

    @property
    def has_long_epilogue(self) -> bool:
        """Whether a copy of it for every sum in a thread would be too much code."""
        return self.instructions > LONG_EPILOGUE


def problem_of(nest: Nest, facts: Facts) -> Problem | None:
    """A kernel qualifies if its only reductions are alike products of what it reads."""
    dots, factors = nest.of_kind(DOT), factors_of(nest)
    shapes = {_axes_of(dot, nest) for dot in dots}
    if nest.of_kind(FOLD) or len(shapes) != 1 or not (shape := shapes.pop()):
        return None
    dtype, (pair, k) = dots[0].operands[0].dtype, shape
    if not dtype.is_float or not all(_is_plain_read(e) and e.dtype is dtype for e in factors):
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

    def is_copyable(node: Node) -> bool:
        obstacle = factor_obstacle(Access.of(node, nest), (m, n, k), nest.extents, facts)
        return facts.settings.tma is not False and not obstacle

    def operand(node: Node) -> Operand:
        axes, writes = nest.axes[node], node.op == WRITE
        return Operand(
            m in axes,
            n in axes,
            node.dtype.itemsize,
            writes,
            _is_copyable(node, nest, facts),
            is_turned(node, nest, (m, n, k), facts),
            splits_lines(node),
        )

    def splits_lines(node: Node) -> bool:
        return (
            max(stride(node, axis, facts) for axis in (m, n, k)) * node.dtype.itemsize % LINE_BYTES
            > 0
        )

    def is_transposed(outer: int) -> bool:
        own = (each for each in factors if outer in nest.axes[each])
        return any(stride(each, outer, facts) < stride(each, k, facts) for each in own)

    return Problem(
        (m, n, k),
        sizes,
        least,
        nest.extents[k].is_constant,
        dtype.itemsize,
        all(each.dtype.is_narrow_float and each.dtype is not float16 for each in nest.writes),
        len(dots),
        sum(m in nest.axes[each] for each in factors),
        sum(n in nest.axes[each] for each in factors),
        (is_transposed(m), is_transposed(n)),
        any(map(splits_lines, factors)),
        not all(map(is_copyable, factors)),
        tuple(operand(node) for node in rest if node.op in (READ, WRITE)),
        sum(_instructions(node) for node in rest if {m, n} <= nest.axes[node]),
        sum(math.prod(sizes[a] for a in nest.axes[each]) * each.dtype.itemsize for each in moved),
    )


def factors_of(nest: Nest) -> list[Node]:
    return list(dict.fromkeys(each for dot in nest.of_kind(DOT) for each in dot.operands))


def is_turned(access: Node, nest: Nest, axes: Sequence[int], facts: Facts) -> bool:
    """Whether threads move a whole operand of the epilogue, and so first line up along its rows."""
    if access.operands[access.op == WRITE :] or not set(axes[:2]) <= nest.axes[access]:
        return False
    if not factors_of(nest)[0].dtype.is_narrow_float or stride(access, axes[1], facts) != 1:
        return False
    return not _is_copyable(access, nest, facts)


def with_split_sum(nest: Nest, axes: tuple[int, ...], parts: int) -> Nest:
    """Each product as the sum of its parts. The axes become: part, batch, rows, columns, summed."""
    order, k = [*(a for a in range(nest.rank) if a not in axes), *axes], axes[2]
    length = nest.extents[k] // parts
    mapping = {old: Expr.of(axis_name(new)) for new, old in enumerate(order, start=1)}
    mapping[k] += Expr.of(axis_name(0)) * length
    extents = [Expr.of(parts), *(nest.extents[axis] for axis in order[:-1]), length]
    scalars = Scalars()

    def rewrite(node: Node, operands: list[Node]) -> Node:
        if node.op != DOT:
            return scalars.copy(node, operands)
        part = scalars.copy(node, operands, axes=(nest.rank,))
        fold = {"kind": "sum", "component": 0, "partial": False, "axes": (0,)}
        return scalars.make(FOLD, [part], node.dtype, node.source, **fold)

    return reindexed(nest, extents, mapping).mapped(rewrite)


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


def _is_copyable(access: Node, nest: Nest, facts: Facts) -> bool:
    obstacle = tma_obstacle(Access.of(access, nest), nest.extents, facts)
    return facts.settings.tma is not False and not obstacle


def _is_plain_read(node: Node) -> bool:
    return node.op == READ and not node.operands


def _instructions(node: Node) -> int:
    usual = LIBRARY_CALL if node.op.startswith("math.") else 1
    return INSTRUCTIONS.get(node.op, usual) * math.ceil(node.dtype.itemsize / 4) ** 2
