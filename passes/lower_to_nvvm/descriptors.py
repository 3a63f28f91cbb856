"""The words that tell `wgmma` and `tcgen05` where their operands lie, and what they are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.dtypes import DType, bfloat16, float8_e5m2
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.target import MmaUnit
from warpfuse.passes.banks import ATOM_ROWS
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.state import State

STEP_BYTES = 32  # What one instruction takes of each row, along the summed axis.
FIELD_SHIFT, FIELD_MASK = 4, 0x3FFF
# By the swizzle's span. Blackwell's also hold the format's version.
MODES: Mapping[MmaUnit, Mapping[int, int]] = {
    "wgmma": {16: 0, 128: 1 << 62, 64: 2 << 62, 32: 3 << 62},
    "tcgen05": {span: 1 << 46 | mode << 61 for span, mode in {16: 0, 128: 2, 64: 4, 32: 6}.items()},
}


@dataclass(frozen=True)
class Factor:
    """An operand of a product, whose rows run along `outer`."""

    buffer: tile.Buffer
    outer: int
    summed: int
    start: Expr = ZERO  # Of its stage, in shared memory.

    @staticmethod
    def both(op: tile.Mma) -> list[Factor]:
        factors = []
        for value, outer in zip(op.operands[:2], op.axes[:2], strict=True):
            buffer = tile.Buffer.of(value)
            start = op.stage * buffer.bytes + tile.Alloc(value.owner).offset
            factors.append(Factor(buffer, outer, op.axes[2], start))
        return factors

    @property
    def rows(self) -> int:
        return self.buffer.shape[self.outer]

    @property
    def is_transposed(self) -> bool:
        return self.buffer.arranged.inner != self.summed

    @property
    def steps(self) -> range:
        """Where each instruction starts along the summed axis."""
        return range(0, self.buffer.shape[self.summed], STEP_BYTES // self.buffer.dtype.itemsize)

    def point[T](self, row: T, depth: T) -> list[T | int]:
        at = {self.outer: row, self.summed: depth}
        return [at.get(axis, 0) for axis in range(len(self.buffer.shape))]

    def offset(self, row: int, depth: int) -> int:
        """In bytes, before the swizzle."""
        buffer = self.buffer
        return buffer.arranged.offset(buffer.shape, self.point(row, depth)) * buffer.dtype.itemsize

    def descriptor(self, unit: MmaUnit) -> int:
        """For a start at address 0."""
        span = self.buffer.arranged.swizzle.span
        lines = self.buffer.shape[self.summed] if self.is_transposed else self.rows
        leading, stride = lines * span, ATOM_ROWS * span  # To the next box, and the next 8 lines.
        if span < STEP_BYTES and self.is_transposed:
            leading, stride = stride, leading
        elif span >= STEP_BYTES and not self.is_transposed:
            leading = 1 << FIELD_SHIFT  # An instruction stays within one box.
        return MODES[unit][span] | stride >> FIELD_SHIFT << 32 | leading >> FIELD_SHIFT << 16


def instruction_descriptor(left: Factor, right: Factor) -> int:
    """For a `tcgen05` product in float32."""
    kind = _is_second_of_kind(left.buffer.dtype)
    fields = {
        4: 1,
        7: kind,
        10: kind,
        15: left.is_transposed,
        16: right.is_transposed,
        17: right.rows >> 3,
        24: left.rows >> 4,
    }
    return sum(value << bit for bit, value in fields.items())


def describe(
    state: State, factor: Factor, unit: MmaUnit, row: int, depth: int, skip: Expr = ZERO
) -> ir.Value:
    """The descriptor of the rows that start at a point, `skip` bytes further on."""
    emit, word = state.emit, factor.descriptor(unit)
    base = emit.op("llvm.ptrtoint", state.shared_base, to=emit.i32)
    base = emit.by("arith.andi", emit.by("arith.shrui", base, FIELD_SHIFT), FIELD_MASK)
    # No sum carries out of the address's field, so all the work is on the lower half.
    low = emit.op("arith.addi", base, emit.word((factor.start + skip) // (1 << FIELD_SHIFT)))
    low = emit.by(
        "arith.addi", low, (word & 0xFFFFFFFF) + (factor.offset(row, depth) >> FIELD_SHIFT)
    )
    return ptx.join_halves(emit, low, word >> 32)


def _is_second_of_kind(dtype: DType) -> int:
    return dtype in (bfloat16, float8_e5m2)
