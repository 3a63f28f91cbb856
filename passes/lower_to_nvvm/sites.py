"""Where a thread's elements lie in the problem, and which of them exist."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.kernel import FLAG, Addressed
from warpfuse.dialects.layout import Point, moved
from warpfuse.dialects.nest import axis_name
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.emit import Predicate
from warpfuse.passes.lower_to_nvvm.packing import Counted, Element, Registers, scalar
from warpfuse.passes.lower_to_nvvm.state import Slices, State

type Conditions = tuple[Expr, ...] | None


class Site:
    """An operation's expressions, as one thread sees them at each of its registers."""

    def __init__(self, state: State, op: tile.Placed, gathers: bool = False) -> None:
        self.state, self.emit, self.tile = state, state.emit, op.tile
        self.indices = op.operands if gathers else []
        self.names = [axis_name(axis) for axis in range(len(op.origin))]
        self.firsts = [each + self.tile.layout.start(axis) for axis, each in enumerate(op.origin)]
        self.origin = op.origin
        self._linear: dict[Expr, tuple[Expr, list[int]] | None] = {}

    def at(self, expr: Expr, point: Point) -> Expr:
        if expr not in self._linear:
            slopes = [expr.coefficient(name) for name in self.names]
            steps = [int(each) for each in slopes if each is not None and each.is_constant]
            self._linear[expr] = None
            if len(steps) == len(slopes):
                self._linear[expr] = self._substituted(expr, (0,) * len(point)), steps
        if linear := self._linear[expr]:
            return linear[0] + sum(a * b for a, b in zip(linear[1], point, strict=True))
        return self._substituted(expr, point)

    def edges(self, axes: Iterable[int]) -> list[Expr]:
        """The conditions for lying within the extents, along the axes where tiles can stick out."""
        edges, kernel, facts = [], self.state.kernel, self.state.facts
        for axis in axes:
            name, extent = self.names[axis], kernel.extents[axis]
            run, side = self.tile.layout.run(axis), self.tile.layout.extent(axis)
            if not facts.is_multiple(self.origin[axis], run, new_guards=False):  # It is shifted.
                edges.append(Expr.of(name))
            elif axis in kernel.ragged:
                pass
            elif extent.divided_exactly(side * kernel.cluster) or (side == 1 == kernel.cluster):
                continue
            if facts.is_multiple(extent, run, new_guards=False):
                extent = extent // run * run  # So that a vector's elements share one condition.
            edges.append(extent - 1 - Expr.of(name))
        return edges

    def undecided(self, conditions: Sequence[Expr], point: Point) -> Conditions:
        return self.emit.ranges.undecided(self.at(each, point) for each in conditions)

    def test(self, conditions: Sequence[Expr], point: Point) -> Predicate:
        return self.emit.all_of(self.undecided(conditions, point), self.gathered(point))

    def gathered(self, point: Point) -> dict[str, ir.Value]:
        values = (self.index_operand(number, point) for number in range(len(self.indices)))
        return {f"g{n}": self.emit.resize(each, self.emit.index) for n, each in enumerate(values)}

    def index_operand(self, number: int, point: Point) -> ir.Value:
        held = tile.Tile.of(self.indices[number])
        element = element_at(self.state.tiles[self.indices[number]], held, point)
        return scalar(self.emit, element, held.dtype)

    def address(self, op: Addressed, index: Expr, point: Point) -> tuple[ir.Value, int]:
        return self.state.address(op.buffer, index, self.gathered(point))

    def _substituted(self, expr: Expr, point: Point) -> Expr:
        values = {
            n: first + by for n, first, by in zip(self.names, self.firsts, point, strict=True)
        }
        return self.emit.ranges.simplify(expr.substitute(values))


def element_at(registers: Registers, held: tile.Tile, point: Point) -> Element:
    """The element of a tile that a point of a larger one sees."""
    return registers[
        tuple(each * (extent > 1) for each, extent in zip(point, held.shape, strict=True))
    ]


def vectors(points: Sequence[Point], axis: int, width: int) -> list[list[Point]]:
    """The points, in runs of neighbours along an axis."""
    firsts = (point for point in points if point[axis] % width == 0)
    return [[moved(first, axis, step) for step in range(width)] for first in firsts]


def lower_coordinate(state: State, op: tile.Coordinate, slices: Slices) -> Iterator[None]:
    emit, site, index = state.emit, Site(state, op, gathers=True), op.index
    registers = state.tiles[op.result]
    for points in slices:
        for point in points:
            at = site.at(index, point)
            step = at.offset if abs(at.offset) < 1 << 30 else 0
            base = emit.resize(emit.expr(at - step, site.gathered(point)), emit.i64, signed=True)
            registers[point] = Counted(base, step)
        yield


def lower_inside(state: State, op: tile.Inside, slices: Slices) -> Iterator[None]:
    emit, site, where = state.emit, Site(state, op, gathers=True), op.where
    registers = state.tiles[op.result]
    for points in slices:
        for point in points:
            test = site.test(where, point)
            registers[point] = emit.constant(1, emit.i1) if test is None else test
        yield


def lower_checked(state: State, op: tile.Checked) -> list[Registers]:
    emit, site, held = state.emit, Site(state, op, gathers=True), op.tile
    conditions = [*op.where, *site.edges(sorted(held.axes))]
    registers: Registers = {}
    failed = emit.constant(0, emit.i1)
    for point in held.registers:
        index = site.index_operand(0, point)
        # Padding may be anything, so it is dropped before it can steer an address.
        index = emit.select(site.test(conditions, point), index, emit.constant(0, emit.i64))
        is_valid = emit.compare("ult", index, op.limit)
        failed = emit.op("arith.ori", failed, emit.negate(is_valid))
        registers[point] = emit.select(is_valid, index, emit.constant(0, emit.i64))
    ptx.store(emit, state.argument(FLAG), 0, 4, [emit.constant(1, emit.i32)], failed)
    return [registers]
