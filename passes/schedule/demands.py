"""What a kernel asks of the hardware, reduced to the numbers that the cost model needs."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from warpfuse.dialects.access import Access
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import (
    CONSTANT,
    COORDINATE,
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
from warpfuse.dialects.vectors import (
    global_vector,
    pays_for_two_loads,
    realigned_vector,
    step_within,
)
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
    "exponentials": (4, 4),
    "moments": (1.25, 1.25),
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
    realigned: bool  # Whether each vector is cut out of two aligned ones.
    dense: bool  # Whether one run along that axis ends where the next begins.
    shared: int  # If neighbours along the kernel's inner axis share elements, how many a run has.
    copy_axes: tuple[int, ...]  # Innermost first, if the copy engine can move it.
    passes: int  # How many phases need it.


@dataclass(frozen=True)
class Reduction:
    reduced: Axes
    kept: Axes
    words: int
    phase: int


@dataclass(frozen=True)
class Arithmetic:
    instructions: PerElement
    live_words: tuple[PerElement, ...]  # At the start of each phase.


@dataclass(frozen=True)
class Demands:
    sizes: tuple[int, ...]
    static: tuple[bool, ...]
    inner: int
    cross: int | None
    vector: int
    shifted: bool
    turns: tuple[int, ...]  # Over how many blocks each axis is interleaved.
    streams: tuple[Stream, ...]
    reductions: tuple[Reduction, ...]
    kept: Arithmetic  # With values kept from phase to phase.
    recomputed: Arithmetic


def demands_of(nest: Nest, facts: Facts, whole: Axes) -> tuple[Demands, Expr]:
    """The demands, and the shift that aligns vectors. A cluster must have the `whole` axes."""
    moved = traffic(nest, facts)
    strides = {each: {a: stride(each, a, facts) for a in sorted(nest.axes[each])} for each in moved}
    contiguous = {
        access: max((axis for axis, step in steps.items() if step == 1), default=None)
        for access, steps in strides.items()
    }
    large = [each for each, count in moved.items() if count >= LARGE_SHARE * max(moved.values())]
    votes: collections.Counter[int] = collections.Counter()
    for each in large:
        if (axis := contiguous[each]) is not None:
            votes[axis] += moved[each]
    inner, *others = [axis for axis, _ in votes.most_common()] or [nest.rank - 1]
    cross = others[0] if others else None

    along = [each for each in large if contiguous[each] == inner]
    full = VECTOR_BYTES // max((each.dtype.itemsize for each in along), default=VECTOR_BYTES)
    shift = ZERO if cross is not None else _aligning_shift(nest, along, inner, full, facts, whole)
    streams = {}
    for node, count in moved.items():
        access, axis, size = Access.of(node, nest), contiguous[node], node.dtype.itemsize
        vector, realigned, dense = 1, False, False
        if axis is not None:
            run, start = (full, -shift) if axis == inner else (VECTOR_BYTES // size, ZERO)
            vector = global_vector(access, axis, run, facts, start)
            cut = realigned_vector(access, axis, run, facts)
            vector, realigned = (cut, True) if pays_for_two_loads(cut, vector) else (vector, False)
            dense = nest.extents[axis].evaluate(facts.examples) in strides[node].values()
        shared = int(strides[node].get(inner) == 0 and not node.operands)
        if step := step_within(access, inner, full, facts):
            shared = 1 + bool(shift or int(step.right) % full)
        wanted = facts.settings.tma is not False and (facts.settings.tma or node.op == READ)
        copyable = wanted and not tma_obstacle(access, nest.extents, facts)
        array = as_strided(access, facts) if copyable and not shift else None
        copy_axes, passes = array.axes if array else (), len(nest.needed_in[node])
        how = axis, vector, realigned, dense, shared, copy_axes, passes
        streams[node] = Stream(nest.axes[node], size, access.writes, count, *how)

    vector = _common_vector([streams[each] for each in along])
    reductions = (
        Reduction(reduced_axes(f), nest.axes[f], len(f.operands) * _words(f), nest.phase[f])
        for f, *_ in nest.reductions
    )
    demands = Demands(
        tuple(map(facts.typical, nest.extents)),
        tuple(extent.is_constant for extent in nest.extents),
        inner,
        cross,
        vector,
        bool(shift),
        tuple(_period(shift, full) if a in axes_in([shift]) else 1 for a in range(nest.rank)),
        tuple(streams.values()),
        tuple(reductions),
        *(_arithmetic(nest, facts, streams, inner, vector, again) for again in (False, True)),
    )
    return demands, shift


def _common_vector(streams: Sequence[Stream]) -> int:
    """The run that suits accesses along one axis. Narrow ones want their neighbours in lanes."""
    widest = max((each.vector for each in streams), default=1)
    if all(each.vector == widest for each in streams if each.writes):
        return widest
    return max(each.vector for each in streams if not each.realigned)


def _aligning_shift(
    nest: Nest, along: Sequence[Node], inner: int, full: int, facts: Facts, whole: Axes
) -> Expr:
    """If rows start off a vector's edge, and mostly alike, how far before each the edge is."""
    accesses = [Access.of(each, nest) for each in along]
    unaligned = [a for a in accesses if global_vector(a, inner, full, facts) != full]
    if not unaligned:
        return ZERO
    first = max(unaligned, key=lambda access: access.writes)
    start = first.index - Expr.of(axis_name(inner))
    is_short = facts.typical(nest.extents[inner]) <= 2 * full
    if is_short or inner in axes_in([start]) or first.gathered is not None:
        return ZERO
    shift = start % full
    rows = axes_in([shift])
    if len(rows) > 1 or rows & whole or shift.calls()[:-1] or (rows and not _period(shift, full)):
        return ZERO
    aligned = [a for a in accesses if global_vector(a, inner, full, facts, -shift) == full]
    # A read can be realigned, but nothing gathers narrow stores.
    gained, total = (sum(1 + 3 * each.writes for each in some) for some in (aligned, accesses))
    return shift if first in aligned and 2 * gained > total else ZERO


def _period(shift: Expr, full: int) -> int:
    """After how many rows the shift repeats, or 0 if it is not known to."""
    [name] = map(axis_name, axes_in([shift]))
    periods = (1 << bits for bits in range(full.bit_length()))
    return next((p for p in periods if shift.substitute({name: Expr.of(name) + p}) == shift), 0)


def _arithmetic(
    nest: Nest,
    facts: Facts,
    streams: Mapping[Node, Stream],
    inner: int,
    vector: int,
    recomputed: bool,
) -> Arithmetic:
    """Reads come first, and every other value in the first phase that needs it, or in each."""
    share: dict[Node, float] = {}  # Of a thread's elements, how many differ.
    born, last_use = {}, {}
    for node in nest.nodes:
        varying = [share[each] for each in node.operands if inner in nest.axes[each]]
        shared = streams[node].shared if node in streams else 0
        share[node] = min(shared / vector, 1) or max(varying, default=1)
        if node.op == COORDINATE and inner in nest.axes[node]:
            at = (collections.defaultdict(int, {axis_name(inner): i}) for i in range(vector))
            index = node.attributes["index"].substitute(dict.fromkeys(facts.examples, vector))
            share[node] = len(set(map(index.evaluate, at))) / vector
        phases = nest.needed_in[node]
        is_early = node.op == READ and not (recomputed and nest.can_wait(node))
        born[node] = last_use[node] = -1 if is_early else min(phases) - (node.op == READ)
        for operand in node.operands:
            if not recomputed or operand.op in (READ, FOLD):
                last_use[operand] = max(last_use[operand], (max if recomputed else min)(phases))

    def held(node: Node) -> float:
        stream = streams.get(node)
        return share[node] * (
            node.dtype.itemsize / 4 if stream and stream.vector > 1 else _words(node)
        )

    work = (
        (
            nest.spanned(n),
            _instructions(n) * share[n] * (len(nest.needed_in[n]) if recomputed else 1),
        )
        for n in nest.nodes
    )
    values = [node for node in nest.nodes if node.op != CONSTANT]
    live = (
        _totals((nest.axes[n], held(n)) for n in values if born[n] < phase <= last_use[n])
        for phase in range(max(nest.phase.values()) + 1)
    )
    return Arithmetic(_totals(work), tuple(live))


def _words(node: Node) -> int:
    return math.ceil(node.dtype.itemsize / 4)


def _instructions(node: Node) -> float:
    name = node.attributes.get("kind", node.op)
    usual = LIBRARY_CALL if name.startswith("math.") else (1, 1)
    is_approximate = "afn" in node.attributes.get("fastmath", "")
    return INSTRUCTIONS.get(name, usual)[is_approximate] * _words(node)


def _totals(amounts: Iterable[tuple[Axes, float]]) -> PerElement:
    totals: dict[Axes, float] = collections.defaultdict(float)
    for axes, amount in amounts:
        totals[axes] += amount
    return tuple(totals.items())
