"""Where a thread's elements lie in the problem, and its loads and stores of global memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr, dot
from warpfuse.dialects.kernel import FLAG
from warpfuse.dialects.layout import Point, moved
from warpfuse.dialects.nest import axes_in, axis_name
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.emit import Predicate
from warpfuse.passes.lower_to_nvvm.packing import (
    WORD_BYTES,
    Counted,
    Element,
    Registers,
    from_words,
    scalar,
    to_words,
)
from warpfuse.passes.lower_to_nvvm.state import State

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

    def address(self, op: tile.Transfer, index: Expr, point: Point) -> tuple[ir.Value, int]:
        """A pointer that a thread's vectors can share, and the bytes from it to this one."""
        emit, size = self.emit, self.tile.dtype.itemsize
        near = index.offset if abs(index.offset) < 1 << 19 else 0
        elements = emit.resize(emit.expr(index - near, self.gathered(point)), emit.i64, signed=True)
        pointer = self.state.advanced(
            self.state.argument(op.buffer), emit.by("arith.muli", elements, size)
        )
        return pointer, near * size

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


def _vectors(op: tile.Transfer) -> list[list[Point]]:
    width, axis = op.vector or 1, op.along
    firsts = (point for point in op.tile.registers if point[axis] % width == 0)
    return [[moved(first, axis, step) for step in range(width)] for first in firsts]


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
    loaded: dict[object, list[Element]] = {}
    registers: Registers = {}
    for points in _vectors(op):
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
    span = dot((extent - 1 for extent in buffer.shape), buffer.strides) + 1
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
    zeros = [emit.constant(0, emit.i32)] * max(1, dtype.itemsize * len(points) // WORD_BYTES)
    branch = ir.Operation.create("scf.if", [emit.i32] * len(zeros), [when], regions=2)
    words: list[ir.Value] = []
    with emit.region(branch.regions[0], words):
        elements = []
        for point in points:
            address = site.address(op, site.at(op.index, point), point)
            single = ptx.load(emit, *address, dtype.itemsize, site.test(conditions, point))
            elements += from_words(emit, single, dtype, 1)
        words += to_words(emit, elements, dtype)
    with emit.region(branch.regions[1], zeros):
        return list(branch.results)


def lower_store(state: State, op: tile.Store) -> list[Registers]:
    emit, site, held = state.emit, Site(state, op), op.tile
    registers, index, size = state.tiles[op.operands[0]], op.index, held.dtype.itemsize
    used = axes_in([index])
    copies = [-Expr.of(name) for axis, name in enumerate(site.names) if axis not in used]
    conditions = [*copies, *site.edges(sorted(used))]

    def store(points: Sequence[Point], when: Predicate) -> None:
        words = to_words(emit, [registers[point] for point in points], held.dtype)
        address = site.address(op, site.at(index, points[0]), points[0])
        ptx.store(emit, *address, size * len(points), words, when)

    across_edges = []
    for points in _vectors(op):
        ends = [site.undecided(conditions, each) for each in dict.fromkeys([points[0], points[-1]])]
        whole = emit.both(*map(emit.all_of, dict.fromkeys(ends)))
        if None not in ends:
            store(points, whole)
        if ends[0] != ends[-1]:
            across_edges.append((points, whole))
    for points, whole in across_edges:
        with emit.only_if(emit.negate(whole)):
            for point in points:
                store([point], site.test(conditions, point))
    return []


def lower_coordinate(state: State, op: tile.Coordinate) -> list[Registers]:
    emit, site, index = state.emit, Site(state, op, gathers=True), op.index
    registers: Registers = {}
    for point in op.tile.registers:
        at = site.at(index, point)
        step = at.offset if abs(at.offset) < 1 << 30 else 0
        base = emit.resize(emit.expr(at - step, site.gathered(point)), emit.i64, signed=True)
        registers[point] = Counted(base, step)
    return [registers]


def lower_inside(state: State, op: tile.Inside) -> list[Registers]:
    emit, site, where = state.emit, Site(state, op, gathers=True), op.where
    tests = {point: site.test(where, point) for point in op.tile.registers}
    return [{p: emit.constant(1, emit.i1) if test is None else test for p, test in tests.items()}]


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
