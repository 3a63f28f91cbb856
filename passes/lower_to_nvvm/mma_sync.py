"""Products by `mma.sync`: each warp fetches its fragments with `ldmatrix`, and multiplies them."""

from __future__ import annotations

import itertools

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float16
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.layout import Layout, moved
from warpfuse.passes.lower_to_nvvm import matrices
from warpfuse.passes.lower_to_nvvm.descriptors import Factor
from warpfuse.passes.lower_to_nvvm.matrices import SIDE, fragment
from warpfuse.passes.lower_to_nvvm.packing import Registers
from warpfuse.passes.lower_to_nvvm.shared_memory import pointer_to
from warpfuse.passes.lower_to_nvvm.state import State

# The intrinsic, and the type of each register of its operands.
INTRINSICS = {
    float16: ("m16n8k16.row.col.f32.f32", "vector<2xf16>"),
    bfloat16: ("m16n8k16.row.col.bf16", "i32"),
    float8_e4m3fn: ("m16n8k32.row.col.f32.e4m3.e4m3.f32", "i32"),
    float8_e5m2: ("m16n8k32.row.col.f32.e5m2.e5m2.f32", "i32"),
}


def lower_mma(state: State, op: tile.Mma) -> list[Registers]:
    emit, (m, n, _), (left, right) = state.emit, op.axes, Factor.both(op)
    held, sums = tile.Tile.of(op.result), dict(state.tiles[op.operands[2]])
    name, word = INTRINSICS[left.buffer.dtype]
    result = emit.type("!llvm.struct<(f32, f32, f32, f32)>")
    corners = [point for point in held.registers if point[m] % SIDE == point[n] % SIDE == 0]
    for depth in left.steps:
        rows, columns = (
            {
                start: _fetch(state, factor, held.layout, start, depth)
                for start in sorted({corner[factor.outer] for corner in corners})
            }
            for factor in (left, right)
        )
        for corner, half in itertools.product(corners, (0, 1)):
            words = [*rows[corner[m]], *columns[corner[n]][half::2]]
            points = fragment(moved(corner, n, 8 * half), m, n, columns=8)
            operands = [emit.bitcast(each, emit.type(word)) for each in words]
            new = emit.intrinsic(
                f"llvm.nvvm.mma.{name}", result, *operands, *map(sums.get, points), pure=False
            )
            sums |= {point: emit.member(new, i, emit.f32) for i, point in enumerate(points)}
    return [sums]


def _fetch(state: State, factor: Factor, sums: Layout, row: int, depth: int) -> list[ir.Value]:
    """A warp's 16 rows of a factor, for one instruction's part of the summed axis."""
    down, along = matrices.line_of_lane(factor.is_transposed, factor.steps.step // 2)
    point = factor.point(matrices.warp_start(sums, factor.outer) + row + down, depth + along)
    pointer = pointer_to(state, factor.buffer, factor.start, list(map(Expr.of, point)))
    return matrices.load(state.emit, pointer, factor.is_transposed)
