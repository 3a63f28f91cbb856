"""The tile program of a matmul: a loop over tiles that sums along K, then runs the epilogue."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.attributes import to_location, to_type
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.fusion.upstream import build_elementwise
from warpfuse.dialects.graph import Node
from warpfuse.dialects.layout import Digit, Layout
from warpfuse.dialects.nest import CONSTANT, DOT, FOLD, Nest
from warpfuse.dialects.schedule import CHUNK, PIECE, TRIP, Schedule
from warpfuse.dialects.tile import Tile
from warpfuse.passes.axes import stride
from warpfuse.passes.lower_to_tile.builder import Builder
from warpfuse.passes.matmul.channels import ACCUMULATOR_STAGES
from warpfuse.passes.matmul.epilogue import is_turned
from warpfuse.passes.matmul.geometry import ProductGeometry, operand_layout

# An accumulator, and the column of it at which a product starts.
type Sum = tuple[ir.Value, Expr]


class ProductBuilder(Builder):
    geometry: ProductGeometry

    def __init__(self, nest: Nest, schedule: Schedule, facts: Facts) -> None:
        super().__init__(nest, schedule, facts)
        self.product, self.dots = self.geometry.product, nest.of_kind(DOT)
        self.m, self.n, self.k = self.product.axes
        self.columns = self.geometry.tile[self.n]

    def build(self) -> None:
        memory = None
        self.exchange = tile.Channel.of(1).result if self.geometry.sharing > 1 else None
        if self.product.unit == "tcgen05":
            memory = tile.TensorMemory.of(ACCUMULATOR_STAGES * len(self.dots) * self.columns).result
        with tile.Loop.create(TRIP, self.geometry.trips).inside():
            self._read(frozenset([self.n, self.k]))
            self._epilogue(self._sum_in(memory) if memory else self._sum_in_registers())
        if memory:
            tile.FreeTensorMemory.create([memory])

    def _layout_for(self, access: Node) -> Layout:
        cross, axes = self.schedule.cross, self.product.axes
        return (
            cross
            if cross and is_turned(access, self.nest, axes, self.facts)
            else self.schedule.layout
        )

    def _sum_in_registers(self) -> list[Sum]:
        layout = Layout.of(
            [*self.schedule.layout.digits, Digit("reg", self.product.pieces, self.n)]
        )
        dtype = self.dots[0].dtype
        type_ = Tile(layout.shape(self.nest.rank), dtype, layout).type
        zero = build_elementwise(CONSTANT, [], to_type(dtype), {"value": 0.0})
        zeros = [tile.Broadcast.create([zero], [type_]).result for _ in self.dots]
        loop = tile.Loop.create(CHUNK, self.geometry.steps[self.k], zeros)
        with loop.inside():
            pairs = zip(self.dots, self._factors(), loop.carried, strict=True)
            sums = [self._mma(dot, [*two, old], [type_]).result for dot, two, old in pairs]
        return [(each, Expr.of(0)) for each in loop.carry(sums)]

    def _sum_in(self, memory: ir.Value) -> list[Sum]:
        first = Expr.of(TRIP) % ACCUMULATOR_STAGES * len(self.dots)
        columns = [(first + number) * self.columns for number in range(len(self.dots))]
        with tile.Loop.create(CHUNK, self.geometry.steps[self.k]).inside():
            for dot, two, column in zip(self.dots, self._factors(), columns, strict=True):
                self._mma(dot, [*two, memory], [], column=column, step=Expr.of(CHUNK))
        return [(memory, column) for column in columns]

    def _mma(
        self, dot: Node, operands: Sequence[ir.Value], results: Sequence[ir.Type], **details: Expr
    ) -> tile.Mma:
        with to_location(dot.source):
            unit, axes = self.product.unit, self.product.axes
            return tile.Mma.create(operands, results, unit=unit, axes=axes, **details)

    def _factors(self) -> list[list[ir.Value]]:
        """Each product's left and right operand. One that products share is loaded once."""
        ordered = [sorted(dot.operands, key=lambda e: self.n in self.axes[e]) for dot in self.dots]
        reads = dict.fromkeys(read for pair in ordered for read in pair)
        loaded = {read: self._load_factor(read) for read in reads}
        return [[loaded[read] for read in pair] for pair in ordered]

    def _load_factor(self, read: Node) -> ir.Value:
        outer = self.n if self.n in self.axes[read] else self.m
        inner = min((self.k, outer), key=lambda axis: stride(read, axis, self.facts))
        sides = {axis: self.geometry.tile[axis] for axis in (outer, self.k)}
        layout = operand_layout(sides, inner, self.k, read.dtype.itemsize)
        origin = self.geometry.corner()
        origin[self.k] += Expr.of(CHUNK) * self.geometry.sharing * self.product.depth
        with to_location(read.source):
            type_ = Tile(layout.shape(self.nest.rank), read.dtype, layout).type
            return tile.Load.create([], [type_], origin=tuple(origin), **read.attributes).result

    def _scattered(self, accumulator: ir.Value, channel: ir.Value) -> ir.Value:
        held = Tile.of(accumulator)
        return tile.ScatterSums.create(
            [accumulator, channel],
            [tile.Buffer(held.shape, held.dtype).type],
            axis=self.n,
            width=self.schedule.layout.extent(self.n),
            blocks=self.geometry.sharing,
        ).result

    def _epilogue(self, sums: Sequence[Sum]) -> None:
        """A piece at a time, so that little of it is in registers or shared memory at once."""
        if self.exchange:
            sums = [(self._scattered(each, self.exchange), column) for each, column in sums]
            tile.Release.create([self.exchange], side="producer")
        loop = tile.Loop.create(PIECE, self.geometry.pieces)
        if self.product.unrolled:
            loop.unroll()
        self.in_loop, offset = True, Expr.of(PIECE) * self.schedule.layout.extent(self.n)
        with loop.inside():
            self._read(frozenset([self.k]))
            if self.exchange:
                tile.Acquire.create([self.exchange], side="consumer")
            for dot, (accumulator, column) in zip(self.dots, sums, strict=True):
                details = {"axis": self.n, "column": column + offset}
                piece = tile.Piece.create([accumulator], [self._tile(dot).type], **details)
                self.values[dot] = piece.result
            # Where K is split, a tile is one whole term of the sum over the splits.
            self.values |= {fold: self.values[fold.operands[0]] for fold in self.nest.of_kind(FOLD)}
            for write in self.nest.writes:
                self._write(write)
