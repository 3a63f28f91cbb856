"""A thread's loads, stores and prefetches of global memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.layout import Point
from warpfuse.dialects.nest import axes_in
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.emit import Predicate
from warpfuse.passes.lower_to_nvvm.packing import (
    WORD_BYTES,
    Element,
    Registers,
    from_words,
    or_zeros,
    to_words,
)
from warpfuse.passes.lower_to_nvvm.sites import Site, vectors
from warpfuse.passes.lower_to_nvvm.state import Slices, State
from warpfuse.passes.lower_to_nvvm.wide_loads import load_realigned, load_stepped, span_of


def lower_load(state: State, op: tile.Load) -> list[Registers]:
    emit, site, held = state.emit, Site(state, op, gathers=True), op.tile
    buffer = state.facts.buffers[op.buffer]
    if buffer.role == "number":
        value = state.argument(op.buffer)
        return [
            dict.fromkeys(
                held.registers, emit.compare("ne", value, 0) if held.dtype.bits == 1 else value
            )
        ]
    index, size = op.index, held.dtype.itemsize
    conditions = [*op.where, *site.edges(sorted(axes_in([index, *op.where])))]
    if op.form == "stepped":
        return [load_stepped(site, op)]
    if op.form == "realigned":
        return [load_realigned(site, op, conditions)]
    loaded: dict[object, list[Element]] = {}
    registers: Registers = {}
    for points in vectors(held.registers, op.along, op.vector or 1):
        at, first = site.at(index, points[0]), points[0]
        ends = [site.undecided(conditions, point) for point in dict.fromkeys([first, points[-1]])]
        key = at, *ends, *site.gathered(first).values()
        if key not in loaded:
            if ends[0] == ends[-1]:
                when = emit.all_of(ends[0], site.gathered(first))
                words = ptx.load(emit, *site.address(op, at, first), size * len(points), when)
            else:
                words = _load_across_edge(site, op, conditions, points)
            loaded[key] = from_words(emit, words, held.dtype, len(points))
        registers |= zip(points, loaded[key], strict=True)
    return [registers]


def _load_across_edge(
    site: Site, op: tile.Load, conditions: Sequence[Expr], points: list[Point]
) -> list[ir.Value]:
    """A vector that is wanted only in part is read whole, unless it runs past the buffer's end.

    Nor is it in a written argument, where the rest may be another thread's to write.
    """
    emit, facts, dtype, first = site.emit, site.state.facts, site.tile.dtype, points[0]
    buffer, width, gathered = facts.buffers[op.buffer], len(points), site.gathered(first)
    span = span_of(buffer)
    best = (
        (each, points[-1 if each.coefficient(site.names[op.along]) == 1 else 0])
        for each in conditions
    )
    wanted = emit.both(*(site.test([each], point) for each, point in best))
    if any(each.coefficient(site.names[op.along]) not in (0, 1, -1) for each in conditions):
        wanted = None
    at = site.at(op.index, first)
    fits = emit.all_of(emit.ranges.undecided([span - width - at]), gathered)
    if buffer.written:
        fits = emit.both(*(site.test(conditions, point) for point in (first, points[-1])))
    started = emit.all_of(emit.ranges.undecided([at]), gathered)
    fallback: list[ir.Value] = []
    if fits is not None and (
        buffer.written or not facts.is_multiple(span, width, new_guards=False)
    ):
        # The branch comes first, or the warp would wait there for the vector to arrive.
        fallback = _load_piecewise(
            site, op, conditions, points, emit.both(wanted, emit.negate(fits))
        )
    whole = emit.both(wanted, fits, started)
    return ptx.load(emit, *site.address(op, at, first), dtype.itemsize * width, whole, fallback)


def _load_piecewise(
    site: Site, op: tile.Load, conditions: Sequence[Expr], points: list[Point], when: Predicate
) -> list[ir.Value]:
    """A vector's words from one load for each element, or zeros unless `when` holds."""
    emit, dtype = site.emit, site.tile.dtype
    with or_zeros(emit, when, max(1, dtype.itemsize * len(points) // WORD_BYTES)) as words:
        elements = []
        for point in points:
            address = site.address(op, site.at(op.index, point), point)
            single = ptx.load(emit, *address, dtype.itemsize, site.test(conditions, point))
            elements += from_words(emit, single, dtype, 1)
        words += to_words(emit, elements, dtype)
    return words


def lower_store(state: State, op: tile.Store, slices: Slices) -> Iterator[None]:
    emit, site, held = state.emit, Site(state, op), op.tile
    registers, index, size = state.tiles[op.operands[0]], op.index, held.dtype.itemsize
    used = axes_in([index])
    copies = [-Expr.of(name) for axis, name in enumerate(site.names) if axis not in used]
    conditions = [*copies, *site.edges(sorted(used))]

    def store(points: Sequence[Point], when: Predicate) -> None:
        words = to_words(emit, [registers[point] for point in points], held.dtype)
        address = site.address(op, site.at(index, points[0]), points[0])
        ptx.store(emit, *address, size * len(points), words, when)

    across_edges, width, axis = [], op.vector or 1, op.along
    for own in slices:
        for points in vectors(own, axis, width):
            ends = [site.undecided(conditions, p) for p in dict.fromkeys([points[0], points[-1]])]
            whole = emit.both(*map(emit.all_of, dict.fromkeys(ends)))
            if None not in ends:
                store(points, whole)
            if ends[0] != ends[-1]:
                across_edges.append((points, whole))
        yield
    # Branches come last, because the assembler moves nothing across them.
    for points, whole in across_edges:
        with emit.only_if(emit.negate(whole)):
            for point in points:
                store([point], site.test(conditions, point))


def lower_prefetch(state: State, op: tile.Prefetch) -> list[Registers]:
    address = state.address(op.buffer, state.emit.ranges.simplify(op.index))
    ptx.prefetch(state.emit, *address, state.when(*op.where))
    return []
