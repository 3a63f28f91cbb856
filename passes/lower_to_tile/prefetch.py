"""Asks L2 for tiles before they are loaded, so that memory stays busy while blocks compute."""

from __future__ import annotations

import math
from collections.abc import Mapping

from warpfuse.dialects import tile
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.nest import READ, Nest, axis_name
from warpfuse.dialects.schedule import BLOCK, TRIP, Geometry
from warpfuse.dialects.shared_layout import LINE_BYTES
from warpfuse.passes.axes import large_accesses, stride


def prefetch_own(nest: Nest, geometry: Geometry, facts: Facts) -> None:
    """The blocks that start first ask for their first tile."""
    if count := geometry.schedule.head_start:
        _prefetch(nest, geometry, facts, {TRIP: ZERO}, count - 1 - _started_before(geometry))


def prefetch_ahead(nest: Nest, geometry: Geometry, facts: Facts) -> None:
    """Asks for the tile of a later trip, or else of a block that starts later."""
    schedule, ahead = geometry.schedule, geometry.schedule.lookahead
    if ahead and schedule.loop:
        later = Expr.of(TRIP) + ahead
        _prefetch(nest, geometry, facts, {TRIP: later}, geometry.trips - 1 - later)
    elif ahead:
        later = Expr.of(BLOCK) + (-ahead if schedule.backwards else ahead)
        exists = geometry.grid - 1 - _started_before(geometry) - ahead
        _prefetch(nest, geometry, facts, {BLOCK: later}, exists)


def _started_before(geometry: Geometry) -> Expr:
    return geometry.grid - 1 - Expr.of(BLOCK) if geometry.schedule.backwards else Expr.of(BLOCK)


def _prefetch(
    nest: Nest, geometry: Geometry, facts: Facts, counters: Mapping[str, Expr], exists: Expr
) -> None:
    """Threads take a line each of the large reads' tiles, if `exists` is at least 0."""
    threads = geometry.schedule.layout.threads
    origin = [each.substitute(counters) for each in geometry.origin(in_loop=True, in_row=False)]
    for read in large_accesses(nest, facts):
        lines = _lines(read, nest, geometry, facts)
        count = math.prod(number for number, _ in lines.values())
        for first in range(0, count if lines else 0, threads):
            left = Expr.of(THREAD) + first
            where, at = [exists, count - 1 - left], {}
            for axis, (number, step) in lines.items():
                left, own = divmod(left, number)
                at[axis_name(axis)] = coordinate = origin[axis] + own * step
                where.append(nest.extents[axis] - 1 - coordinate)
            index = read.attributes["index"].substitute(at)
            tile.Prefetch.create(buffer=read.attributes["buffer"], index=index, where=where)


def _lines(read: Node, nest: Nest, geometry: Geometry, facts: Facts) -> dict[int, tuple[int, int]]:
    """How many lines a tile has along each axis, and how far apart. None if it has no runs."""
    strides = {axis: stride(read, axis, facts) for axis in sorted(nest.axes[read])}
    if read.op != READ or read.operands or read.attributes["where"] or 1 not in strides.values():
        return {}
    along = max(axis for axis, each in strides.items() if each == 1)
    steps = {along: LINE_BYTES // read.dtype.itemsize}
    steps |= {axis: geometry.interleaved.get(axis, 1) for axis in strides if axis != along}
    return {axis: (math.ceil(geometry.tile[axis] / step), step) for axis, step in steps.items()}
