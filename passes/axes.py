"""Gives a kernel the fewest and plainest axes, outermost in memory first."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from warpfuse.dialects.expr import ONE, ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import (
    DOT,
    FOLD,
    INSIDE,
    READ,
    WRITE,
    Nest,
    Scalars,
    axes_in,
    axis_name,
    expressions_of,
    reduced_axes,
)
from warpfuse.dialects.ranges import Ranges
from warpfuse.dialects.target import VECTOR_BYTES

MAX_PIECES = 4
SHORT_ROW_BYTES = 512  # Longer odd rows lose little to a head and a tail.
CHOICE_PRICE = 1 / 8  # Beside that of a division.
# An access with under this share of the largest one's bytes does not shape the kernel.
LARGE_SHARE = 1 / 16


def normalize_axes(nest: Nest, facts: Facts) -> Nest:
    steps: Sequence[Callable[[Nest, Facts], Nest | None]] = (
        _split_divided_axis,
        _order_by_stride,
        _merge_contiguous_axes,
        _unroll_joined_axis,
        _order_by_stride,
        _merge_contiguous_axes,
        _merge_awkward_axes,
        _order_by_stride,
    )
    for step in steps:
        while changed := step(nest, facts):
            nest = changed
    return nest


def reindexed(nest: Nest, extents: Sequence[Expr], *mappings: Mapping[int, Expr]) -> Nest:
    """Puts expressions of new axes in place of the old. Each mapping gives a copy of the writes."""
    ranges = Ranges({axis_name(axis): extent for axis, extent in enumerate(extents)})
    scalars = Scalars()

    def rewrite(mapping: Mapping[int, Expr], node: Node, operands: list[Node]) -> Node:
        changes: dict[str, object] = {}
        if expressions_of(node):
            names = {axis_name(axis): value for axis, value in mapping.items()}
        if "index" in node.attributes:
            changes["index"] = ranges.simplify(node.attributes["index"].substitute(names))
        if node.attributes.get("where"):
            where = ranges.undecided(each.substitute(names) for each in node.attributes["where"])
            if where is None or (not where and node.op == INSIDE):
                return scalars.constant(where is not None, node.dtype)
            changes["where"] = where
        if "axes" in node.attributes:
            changes["axes"] = tuple(sorted(axes_in(mapping[axis] for axis in reduced_axes(node))))
        return scalars.copy(node, operands, **changes)

    copies = [nest.mapped(functools.partial(rewrite, mapping)) for mapping in mappings]
    writes = dict.fromkeys(write for copy in copies for write in copy.writes)
    return Nest(tuple(extents), tuple(writes))


def traffic(nest: Nest, facts: Facts) -> dict[Node, int]:
    """The bytes that each read and write moves, largest first."""
    sizes = [facts.typical(extent) for extent in nest.extents]
    moved = {}
    for access in nest.of_kind(READ, WRITE):
        buffer = facts.buffers[access.attributes["buffer"]]
        count = math.prod(sizes[axis] for axis in nest.axes[access])
        if access.op == READ and (access.attributes["where"] or _is_nonlinear(access)):
            # It may meet an element many times, and caches serve all but the first.
            example = math.prod(nest.extents[a].evaluate(facts.examples) for a in nest.axes[access])
            held = math.prod(extent.evaluate(facts.examples) for extent in buffer.shape)
            count = min(count, count * held // example + 1)
        moved[access] = count * access.dtype.itemsize
    return dict(sorted(moved.items(), key=lambda item: -item[1]))


def large_accesses(nest: Nest, facts: Facts) -> list[Node]:
    moved = traffic(nest, facts)
    largest = max(moved.values())
    return [access for access, count in moved.items() if count >= largest * LARGE_SHARE]


def stride(access: Node, axis: int, facts: Facts) -> int:
    """The elements between the first two along an axis, for the example call."""
    index = access.attributes["index"]
    start = collections.defaultdict(int, facts.examples)
    return abs(index.evaluate(start | {axis_name(axis): 1}) - index.evaluate(start))


def _is_nonlinear(access: Node) -> bool:
    return bool(access.operands or access.attributes["index"].calls())


def _variable(axis: int) -> Expr:
    return Expr.of(axis_name(axis))


def _expressions(nest: Nest) -> list[Expr]:
    return list(dict.fromkeys(each for node in nest.nodes for each in expressions_of(node)))


def _unchanged(nest: Nest) -> dict[int, Expr]:
    return {axis: _variable(axis) for axis in range(nest.rank)}


def _split_divided_axis(nest: Nest, facts: Facts) -> Nest | None:
    """Splits an axis that an access divides by a constant, so that the division goes away."""
    for access in nest.of_kind(READ, WRITE):
        for call in (call for each in expressions_of(access) for call in each.calls()):
            for axis in sorted(axes_in([call.left])):
                slope = call.left.coefficient(axis_name(axis))
                inner = call.right.divided_exactly(slope) if slope else None
                outer = nest.extents[axis].divided_exactly(inner) if inner else None
                if inner and outer and ONE not in (inner, outer) and inner.offset >= 0:
                    extents = [*nest.extents[:axis], outer, *nest.extents[axis + 1 :], inner]
                    joined = _variable(axis) * inner + _variable(nest.rank)
                    return reindexed(nest, extents, _unchanged(nest) | {axis: joined})
    return None


def _unroll_joined_axis(nest: Nest, facts: Facts) -> Nest | None:
    """Writes a concatenation piece by piece, so its conditions go away and reads are shared."""
    reduced = frozenset().union(*map(reduced_axes, nest.nodes))
    for axis, extent in enumerate(nest.extents):
        if axis in reduced or not extent.is_constant:
            continue
        name = axis_name(axis)
        conditions = (each for node in nest.of_kind(INSIDE) for each in node.attributes["where"])
        edges = [
            each.offset + (each.coefficient(name) == -1)
            for each in conditions
            if each - each.offset in (_variable(axis), -_variable(axis))
        ]
        piece = math.gcd(int(extent), *edges)
        if 1 < int(extent) // piece <= MAX_PIECES and len(nest.nodes) < 512:
            extents = [*nest.extents[:axis], Expr.of(piece), *nest.extents[axis + 1 :]]
            starts = range(0, int(extent), piece)
            copies = (_unchanged(nest) | {axis: _variable(axis) + start} for start in starts)
            return reindexed(nest, extents, *copies)
    return None


def _order_by_stride(nest: Nest, facts: Facts) -> Nest | None:
    """Also drops the axes that nothing uses. A kernel keeps at least one."""
    moved = traffic(nest, facts)
    # Scattered writes cost more than scattered reads, so among equals a write sets the order.
    accesses = sorted(moved, key=lambda each: (-moved[each], each.op != WRITE))
    used = axes_in(_expressions(nest)).union(*map(reduced_axes, nest.nodes))

    def first_stride(axis: int) -> float:
        return next(filter(None, (stride(each, axis, facts) for each in accesses)), math.inf)

    order = sorted(sorted(used), key=lambda axis: -first_stride(axis))
    extents = tuple(nest.extents[axis] for axis in order) or (ONE,)
    if order == sorted(order) and extents == nest.extents:
        return None
    return reindexed(nest, extents, {old: _variable(new) for new, old in enumerate(order)})


def _merge_contiguous_axes(nest: Nest, facts: Facts) -> Nest | None:
    expressions, roles = _expressions(nest), _roles(nest)
    for outer, inner in itertools.permutations(range(nest.rank), 2):
        if roles[outer] == roles[inner] and _contiguous(nest, expressions, outer, inner):
            return _merged(nest, outer, inner)
    return None


def _merge_awkward_axes(nest: Nest, facts: Facts) -> Nest | None:
    """Merges axes at the price of divisions: those of one row, and rows too short for vectors."""
    roles = _roles(nest)
    # A reduction to one number that is only written leaves the axes free to serve a transpose.
    is_total = not nest.of_kind(DOT) and all(
        len(reduced_axes(each)) == nest.rank and not nest.phase[each] for each in nest.of_kind(FOLD)
    )
    is_total = is_total and not any(nest.phase[each] and nest.axes[each] for each in nest.writes)
    for outer, inner in reversed(list(itertools.combinations(range(nest.rank), 2))):
        if roles[outer] == roles[inner] and any(roles[inner]) and not is_total:
            return _merged(nest, outer, inner)
    outer, inner = nest.rank - 2, nest.rank - 1
    if outer < 0 or roles[outer] != roles[inner] or not nest.extents[inner].is_constant:
        return None
    large = [each for each in large_accesses(nest, facts) if {outer, inner} <= nest.axes[each]]
    row_bytes = int(nest.extents[inner]) * min((each.dtype.itemsize for each in large), default=0)
    if row_bytes % VECTOR_BYTES == 0:
        return None
    indices = [expr for each in large for expr in expressions_of(each)]
    # What all rows share then pays a division for every element, and a value for each row a choice
    # between two. A head and a tail avoid both, if the rows' starts go by one axis.
    varying = [{outer, inner} & axes_in(expressions_of(each)) for each in nest.nodes]
    is_regular = len(axes_in([each % VECTOR_BYTES for each in indices]) - {inner}) <= 1
    price = varying.count({inner}) + CHOICE_PRICE * varying.count({outer}) * is_regular
    if row_bytes * price < SHORT_ROW_BYTES and _contiguous(nest, indices, outer, inner):
        return _merged(nest, outer, inner)
    return None


def _roles(nest: Nest) -> list[tuple[int, ...]]:
    """Axes can merge only if every reduction treats them alike. 0 means that it ignores one."""

    def role(axis: int, reduction: Node) -> int:
        if reduction.op == FOLD:
            return axis in reduced_axes(reduction)
        left, right = (axis in nest.axes[operand] for operand in reduction.operands)
        return 3 if axis in reduced_axes(reduction) else 0 if left == right else 1 + right

    reductions = nest.of_kind(FOLD, DOT)
    return [tuple(role(axis, each) for each in reductions) for axis in range(nest.rank)]


def _contiguous(nest: Nest, expressions: Sequence[Expr], outer: int, inner: int) -> bool:
    """Whether the two axes appear only as `outer * extent + inner`."""
    extent, names = nest.extents[inner], (axis_name(outer), axis_name(inner))
    for expr in expressions:
        joined = expr.substitute({names[0]: ZERO})
        if joined.substitute({names[1]: _variable(outer) * extent + _variable(inner)}) != expr:
            return False
    return True


def _merged(nest: Nest, outer: int, inner: int) -> Nest:
    remaining = [axis for axis in range(nest.rank) if axis != outer]
    mapping = {old: _variable(new) for new, old in enumerate(remaining)}
    mapping[outer], mapping[inner] = divmod(mapping[inner], nest.extents[inner])
    extents = [
        nest.extents[axis] * (nest.extents[outer] if axis == inner else 1) for axis in remaining
    ]
    return reindexed(nest, extents, mapping)
