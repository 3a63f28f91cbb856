"""The tensor cores: products, their accumulators, and the pieces that an epilogue takes."""

from __future__ import annotations

import math

from mlir import ir

from warpfuse.dialects.definition import Attribute, Op
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.shared_layout import round_up
from warpfuse.dialects.target import VECTOR_BYTES, MmaUnit
from warpfuse.dialects.tile.types import Buffer, Occupant, Tile

TENSOR_MEMORY_LANES = 128
TENSOR_MEMORY_COLUMNS = (32, 64, 128, 256, 512)


class Mma(Op, name="tile.mma", operands="left right accumulator", results="sum..."):
    """Adds a product to the accumulator. `axes` are its rows, its columns and the summed axis.

    The operands are tiles until `insert-channels`, and then one stage of two shared buffers.
    An accumulator in tensor memory starts at `column` and changes in place, so there is no result.
    What it held is dropped where `step` is 0.
    """

    unit: Attribute[MmaUnit] = Attribute(MmaUnit)
    axes = Attribute(tuple[int, ...])
    stage = Attribute(Expr, ZERO)
    column = Attribute(Expr, ZERO)
    step = Attribute(Expr, ZERO)

    @property
    def factors(self) -> list[Tile | Buffer]:
        kinds = (Buffer if isinstance(v.type, ir.MemRefType) else Tile for v in self.operands[:2])
        return [kind.of(value) for kind, value in zip(kinds, self.operands, strict=False)]

    @property
    def is_left_running(self) -> bool:
        """Whether the result is ready only after `tile.wait_for_mma`.

        Hopper sums fp8 in too few bits, so each such product is awaited and added in float32.
        """
        return self.unit == "wgmma" and self.factors[0].dtype.itemsize == 2

    def verify(self) -> None:
        left, right = self.factors
        if len(set(self.axes) & set(range(len(left.shape)))) != 3 or len(self.axes) != 3:
            self.fail("needs three different axes: rows, columns and the summed one")
        if left.dtype != right.dtype or not left.dtype.is_float:
            self.fail("needs operands of one float type")
        if left.dtype.is_narrow_float == (self.unit == "fma"):
            self.fail(f"cannot multiply {left.dtype} on the unit '{self.unit}'")
        rows, columns, summed = self.axes
        if (left.shape[columns], right.shape[rows], left.shape[summed]) != (
            1,
            1,
            right.shape[summed],
        ):
            self.fail(f"cannot multiply tiles of {list(left.shape)} and {list(right.shape)}")
        if len(self.operation.results) != (self.unit != "tcgen05"):
            self.fail("has a result unless its accumulator is in tensor memory")


class WaitForMma(Op, name="tile.wait_for_mma", operands="sums...", results="ready..."):
    """Waits until all but the newest `pending` products are done."""

    pending = Attribute(int, 0)


class Piece(Op, name="tile.piece", operands="accumulator", results="tile"):
    """The columns of an accumulator that start at `column`, which run along `axis`."""

    axis = Attribute(int)
    column = Attribute(Expr)


class ScatterSums(
    Occupant, name="tile.scatter_sums", operands="accumulator channel", results="sums"
):
    """Deals an accumulator's pieces out in turn to the `blocks` of a cluster that share its sum.

    Once the channel's stage is full, `tile.piece` of the result gives the totals of this block's
    pieces, as if they lay side by side. It runs once in a block's life.
    """

    axis = Attribute(int)
    width = Attribute(int)  # Of a piece.
    blocks = Attribute(int)

    @property
    def accumulator(self) -> Tile:
        return Tile.of(self.operands[0])

    @property
    def pieces(self) -> int:
        return self.accumulator.shape[self.axis] // self.width

    @property
    def piece_bytes(self) -> int:
        return math.prod(self.accumulator.shape) * self.accumulator.dtype.itemsize // self.pieces

    def footprint(self) -> tuple[int, int]:
        return round_up(self.pieces, self.blocks) * self.piece_bytes, VECTOR_BYTES

    def verify(self) -> None:
        held = self.accumulator
        if self.axis not in held.axes or self.width < 1 or held.shape[self.axis] % self.width:
            self.fail(f"cannot cut {list(held.shape)} into pieces of {self.width}")
        if self.blocks < 2 or self.piece_bytes % (held.layout.threads * VECTOR_BYTES):
            self.fail("needs several blocks, and whole vectors of each piece in each thread")


class TensorMemory(Occupant, name="tile.tensor_memory", results="memory"):
    """Blackwell's memory for accumulators. Its address arrives through shared memory."""

    columns = Attribute(int)

    @classmethod
    def of(cls, needed: int) -> TensorMemory:
        columns = next(each for each in TENSOR_MEMORY_COLUMNS if each >= needed)
        type_ = ir.MemRefType.get([TENSOR_MEMORY_LANES, columns], ir.F32Type.get())
        return cls.create([], [type_], columns=columns)

    def footprint(self) -> tuple[int, int]:
        return 4, 4

    def verify(self) -> None:
        if self.columns not in TENSOR_MEMORY_COLUMNS:
            self.fail(f"has {self.columns} columns, not a power of two from 32 to 512")


class FreeTensorMemory(Op, name="tile.free_tensor_memory", operands="memory"):
    pass
