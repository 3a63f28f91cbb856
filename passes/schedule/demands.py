"""What a kernel asks of the hardware, reduced to the numbers that the cost model needs."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from warpfuse.dialects.access import Access
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import (
    CONSTANT,
    FOLD,
    READ,
    WRITE,
    Axes,
    Nest,
    axes_in,
    axis_name,
    reduced_axes,
)
from warpfuse.dialects.target import VECTOR_BYTES
from warpfuse.dialects.vectors import global_vector
from warpfuse.passes.axes import LARGE_SHARE, stride, traffic
from warpfuse.passes.copy_engine import as_strided, tma_obstacle

# An amount for each element of a value, by the axes that the value has.
type PerElement = tuple[tuple[Axes, float], ...]

# Instructions for one element, where that is not 1: exactly, and where it may be approximate.
INSTRUCTIONS: Mapping[str, tuple[float, float]] = {
    **dict.fromkeys([CONSTANT, READ, WRITE, "arith.bitcast", "arith.negf", "math.absf"], (0, 0)),
    **dict.fromkeys(["arith.divf", "math.sqrt", "math.exp"], (9, 3)),
    **dict.fromkeys(["math.rsqrt", "math.exp2"], (3, 3)),
    **dict.fromkeys(["arith.divsi", "arith.divui", "arith.remsi", "arith.remui"], (24, 24)),
    "arith.truncf": (0.5, 0.5),
    "math.fma": (1, 1),
    "exponentials": (6, 6),
    "moments": (4, 4),
}
LIBRARY_CALL = (20, 20)


@dataclass(frozen=True)
class Stream:
    """A read or a write."""

    axes: Axes
    itemsize: int
    writes: bool
    bytes: int
    contiguous: int | None  # The axis with stride 1.
    vector: int  # Along that axis.
    dense: bool  # Whether one run along that axis ends where the next begins.
    copy_axes: tuple[int, ...]  # Innermost first, if the copy engine can move it.
    passes: int  # How many phases need it.


@dataclass(frozen=True)
class Reduction:
    reduced: Axes
    kept: Axes
    words: int
    phase: int


@dataclass(frozen=True)
class Demands:
    sizes: tuple[int, ...]
    static: tuple[bool, ...]
    inner: int
    cross: int | None
    vector: int
    shifted: bool
    streams: tuple[Stream, ...]
    reductions: tuple[Reduction, ...]
    instructions: PerElement
    live_words: tuple[PerElement, ...]  # At the start of each phase, with the row resident.


def demands_of(nest: Nest, facts: Facts) -> tuple[Demands, Expr]:
    """The demands, and the shift that aligns the kernel's vectors if it needs one."""
    moved = traffic(nest, facts)
    contiguous = {
        access: next(
            (a for a in sorted(nest.axes[access])[::-1] if stride(access, a, facts) == 1), None
        )
        for access in moved
    }
    large = [each for each, count in moved.items() if count >= LARGE_SHARE * max(moved.values())]
    votes: collections.Counter[int] = collections.Counter()
    for access in large:
        if (axis := contiguous[access]) is not None:
            votes[axis] += moved[access]
    inner, *others = [axis for axis, _ in votes.most_common()] or [nest.rank - 1]
    cross = others[0] if others else None

    along = [each for each in large if contiguous[each] == inner]
    full = VECTOR_BYTES // max((each.dtype.itemsize for each in along), default=VECTOR_BYTES)
    shift = ZERO if cross is not None else _aligning_shift(nest, along, inner, full, facts)
    phases = _phases_needing(nest)
    streams = {}
    for node, count in moved.items():
        access, axis, size = Access.of(node, nest), contiguous[node], node.dtype.itemsize
        vector, dense = 1, False
        if axis is not None:
            run, start = (full, -shift) if axis == inner else (VECTOR_BYTES // size, ZERO)
            vector = global_vector(access, axis, run, facts, start)
            width = nest.extents[axis].evaluate(facts.examples)
            dense = any(stride(node, other, facts) == width for other in nest.axes[node])
        wanted = facts.settings.tma is not False and (facts.settings.tma or node.op == READ)
        copyable = wanted and not shift and not tma_obstacle(access, nest.extents, facts)
        array = as_strided(access, facts) if copyable else None
        details = axis, vector, dense, array.axes if array else (), len(phases[node])
        streams[node] = Stream(nest.axes[node], size, access.writes, count, *details)

    folds = {
        (each.attributes["kind"], each.operands, reduced_axes(each)): each
        for each in nest.of_kind(FOLD)
    }
    reductions = (
        Reduction(reduced, nest.axes[each], len(state) * _words(each), nest.phase[each])
        for (_, state, reduced), each in folds.items()
    )
    computed = [*(node for node in nest.nodes if node.op != FOLD), *folds.values()]
    demands = Demands(
        tuple(map(facts.typical, nest.extents)),
        tuple(extent.is_constant for extent in nest.extents),
        inner,
        cross,
        max((streams[each].vector for each in along), default=1),
        bool(shift),
        tuple(streams.values()),
        tuple(reductions),
        _totals((nest.spanned(node), _instructions(node)) for node in computed),
        _live_words(nest, phases),
    )
    return demands, shift


def _aligning_shift(nest: Nest, along: list[Node], inner: int, full: int, facts: Facts) -> Expr:
    """If rows start off a vector's edge, and all alike, how far before each the edge is."""
    accesses = [Access.of(each, nest) for each in along]
    if not accesses or global_vector(accesses[0], inner, full, facts) == full:
        return ZERO
    start = accesses[0].index - Expr.of(axis_name(inner))
    if inner in axes_in([start]) or accesses[0].gathered is not None:
        return ZERO
    shift = start % full
    rows = axes_in([shift])
    # A thread's columns then change from row to row, so nothing may be kept by column.
    per_column = (each for each in nest.of_kind(FOLD, WRITE) if inner in nest.spanned(each))
    if any(
        not rows <= nest.spanned(each) or (each.op == FOLD and inner in nest.axes[each])
        for each in per_column
    ):
        return ZERO
    aligned = [global_vector(each, inner, full, facts, -shift) == full for each in accesses]
    return (
        shift
        if aligned[0]
        and 2 * sum(aligned) > len(aligned)
        and facts.typical(nest.extents[inner]) > 2 * full
        else ZERO
    )


def _words(node: Node) -> int:
    return math.ceil(node.dtype.itemsize / 4)


def _instructions(node: Node) -> float:
    name = node.attributes.get("kind", node.op)
    exact, approximate = INSTRUCTIONS.get(
        name, LIBRARY_CALL if name.startswith("math.") else (1, 1)
    )
    return (approximate if "afn" in node.attributes.get("fastmath", "") else exact) * _words(node)


def _totals(amounts: Iterable[tuple[Axes, float]]) -> PerElement:
    totals: dict[Axes, float] = collections.defaultdict(float)
    for axes, amount in amounts:
        totals[axes] += amount
    return tuple(totals.items())


def _phases_needing(nest: Nest) -> dict[Node, set[int]]:
    phases: dict[Node, set[int]] = collections.defaultdict(set)
    for node in reversed(nest.nodes):
        if node.op in (FOLD, WRITE):
            phases[node] = {nest.phase[node]}
        for operand in node.operands:
            phases[operand] |= phases[node]
    return phases


def _live_words(nest: Nest, phases: Mapping[Node, set[int]]) -> tuple[PerElement, ...]:
    """Reads come first, and every other value is computed in the first phase that needs it."""
    born = {node: -1 if node.op == READ else min(phases[node]) for node in nest.nodes}
    last_use = dict(born)
    for node in nest.nodes:
        for operand in node.operands:
            last_use[operand] = max(last_use[operand], born[node])
    return tuple(
        _totals(
            (nest.axes[node], node.dtype.itemsize / 4 if node.op == READ else _words(node))
            for node in nest.nodes
            if born[node] < phase <= last_use[node] and node.op != CONSTANT
        )
        for phase in range(max(nest.phase.values()) + 1)
    )
