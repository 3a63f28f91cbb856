"""Takes a run of operations through a thread's registers a few at a time.

The assembler largely keeps the order that it is given. One operation after another would hold
every intermediate value of a tile at once, and start no store until the last was computed.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import view
from warpfuse.dialects.elementwise import ELEMENTWISE
from warpfuse.dialects.layout import Layout, Point
from warpfuse.passes.lower_to_nvvm.arithmetic import Columns, elementwise_rule
from warpfuse.passes.lower_to_nvvm.global_memory import lower_store
from warpfuse.passes.lower_to_nvvm.packing import Either, Element, Packed
from warpfuse.passes.lower_to_nvvm.reductions import lower_fold
from warpfuse.passes.lower_to_nvvm.sites import element_at, lower_coordinate, lower_inside
from warpfuse.passes.lower_to_nvvm.state import Slices, State

SLICE = 16  # Elements, enough to keep a warp's pipelines full.


def _lower_elementwise(state: State, operation: ir.Operation, slices: Slices) -> Iterator[None]:
    rule, result = elementwise_rule(state.emit, operation), state.tiles[operation.result]
    operands = [state.tiles[each] for each in operation.operands]
    for points in slices:
        if points:
            elements = _on_both_sides(rule, [[each[p] for p in points] for each in operands])
            result |= zip(points, elements if operands else elements * len(points), strict=True)
        yield


def _on_both_sides(rule: Callable[[Columns], list[Element]], columns: Columns) -> list[Element]:
    """What depends only on the two values that a run shares is computed twice, not for each."""
    if not any(isinstance(each[0], Either) for each in columns):
        return rule(columns)
    varying = [each for each in columns if len(set(each)) > 1]
    steps = [[(e.before, e.position) for e in each if isinstance(e, Either)] for each in varying]
    if not steps or any(each != steps[0] or len(each) < len(columns[0]) for each in steps):
        return rule(columns)
    firsts, seconds = (
        rule([[e[side] for e in each] if each in varying else each for each in columns])
        for side in (-2, -1)
    )
    return [Either(*step, *both) for step, *both in zip(steps[0], firsts, seconds, strict=True)]


def _lower_broadcast(state: State, op: tile.Broadcast, slices: Slices) -> Iterator[None]:
    [source], result = op.operands, state.tiles[op.result]
    registers = state.tiles[source]
    held = tile.Tile.of(source) if isinstance(source.type, ir.ShapedType) else None
    for points in slices:
        result |= {p: element_at(registers, held, p) if held else registers[()] for p in points}
        yield


def _lower_refresh(state: State, op: tile.Refresh, slices: Slices) -> Iterator[None]:
    """Gives packed words the grid's depth as a factor: 1, though no assembler knows it."""
    emit, source, result = state.emit, state.tiles[op.operands[0]], state.tiles[op.result]
    one = emit.op("nvvm.read.ptx.sreg.nctaid.z", to=emit.i32)
    for points in slices:
        for point in points:
            if isinstance(each := source[point], Packed):
                each = each._replace(one=emit.op("arith.muli", each.one or one, one))
            result[point] = each
        yield


# Each fills in its results, and pauses after every slice.
SLICED: Mapping[str, Callable[[State, Any, Slices], Iterator[None]]] = {
    **dict.fromkeys([*ELEMENTWISE, "arith.constant"], _lower_elementwise),
    tile.Broadcast.NAME: _lower_broadcast,
    tile.Refresh.NAME: _lower_refresh,
    tile.Coordinate.NAME: lower_coordinate,
    tile.Inside.NAME: lower_inside,
    tile.Store.NAME: lower_store,
    tile.Fold.NAME: lower_fold,
}


def lower_in_slices(state: State, operations: Sequence[ir.Operation]) -> None:
    ops = [view(each) or each for each in operations]
    points = [_by_slice(_tile_of(each)) for each in ops]
    # A value that lacks an axis lies at 0 along it, so it comes before all that use it. Going down
    # the columns first, what the rows share is soon done with.
    order = sorted(set().union(*points), key=lambda key: key[::-1])
    steps = []
    for operation, op, own in zip(operations, ops, points, strict=True):
        state.tiles |= {result: {} for result in operation.results}
        steps.append(SLICED[operation.name](state, op, [own.get(key, []) for key in order]))
    for _ in range(len(order) + 1):
        for operation, step in zip(operations, steps, strict=True):
            with operation.location:
                next(step, None)


def _tile_of(op: Any) -> tile.Tile | None:
    if isinstance(op, tile.Placed):
        return op.tile
    return tile.Tile.of(op.result) if isinstance(op.result.type, ir.ShapedType) else None


@functools.lru_cache(maxsize=256)
def _by_slice(held: tile.Tile | None) -> dict[Point, list[Point]]:
    if held is None:
        return {(): [()]}
    sides, slices = _sides(held.layout, len(held.shape)), collections.defaultdict(list)
    for point in held.registers:
        slices[tuple(at // side for at, side in zip(point, sides, strict=True))].append(point)
    return slices


def _sides(layout: Layout, rank: int) -> list[int]:
    """How far a slice reaches along each axis. It never cuts a run of neighbours."""
    sides = [layout.run(axis) for axis in range(rank)]
    count = math.prod(sides)
    for level, size, axis, stride, _ in layout.placed:
        if level == "reg" and stride >= sides[axis] and count < SLICE:
            taken = min(size, SLICE // count)
            sides[axis], count = stride * taken, count * taken
    return sides
