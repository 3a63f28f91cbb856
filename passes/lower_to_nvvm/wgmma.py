"""Hopper's products: each warpgroup multiplies 64 rows at a time, straight from shared memory."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float16
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.target import WARPGROUP
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.descriptors import Factor, describe
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.matrices import fragment
from warpfuse.passes.lower_to_nvvm.packing import Registers
from warpfuse.passes.lower_to_nvvm.state import GROUP, State

ROWS = 64
TYPES = {
    float16: nvvm.WGMMATypes.f16,
    bfloat16: nvvm.WGMMATypes.bf16,
    float8_e4m3fn: nvvm.WGMMATypes.e4m3,
    float8_e5m2: nvvm.WGMMATypes.e5m2,
}


def lower_mma(state: State, op: tile.Mma) -> list[Registers]:
    emit, (m, n, _), (left, right) = state.emit, op.axes, Factor.both(op)
    held, old = tile.Tile.of(op.result), state.tiles[op.operands[2]]
    apart = held.layout.start(m).evaluate({THREAD: WARPGROUP}) * (state.threads > WARPGROUP)
    skip = Expr.of(GROUP) * left.offset(apart, 0)
    blocks = {p[m]: fragment(p, m, n, right.rows) for p in held.registers if not p[m] % ROWS + p[n]}

    def start(rows: Sequence[int], adds: bool) -> Registers:
        described = {
            (depth, row): (
                describe(state, left, "wgmma", row, depth, skip),
                describe(state, right, "wgmma", 0, depth),
            )
            for depth in left.steps
            for row in rows
        }
        sums = {row: _joined(emit, [old[p] if adds else None for p in blocks[row]]) for row in rows}
        nvvm.WgmmaFenceAlignedOp()
        for (depth, row), descriptors in described.items():
            sums[row] = _multiply(emit, left, right, descriptors, sums[row], adds or depth > 0)
        nvvm.WgmmaGroupSyncAlignedOp()
        return {
            point: emit.member(sums[row], number, emit.f32)
            for row in rows
            for number, point in enumerate(blocks[row])
        }

    if op.is_left_running:
        return [start(list(blocks), adds=True)]
    # One block of rows at a time, so that all can use the same registers for their products.
    new: Registers = {}
    for row in blocks:
        products = start([row], adds=False)
        nvvm.WgmmaWaitGroupSyncOp(0)
        sums = {
            p: emit.op("arith.addf", old[p], each) for p, each in pinned(emit, products).items()
        }
        new |= pinned(emit, sums)
    return [new]


def lower_wait(state: State, op: tile.WaitForMma) -> list[Registers]:
    nvvm.WgmmaWaitGroupSyncOp(op.pending)
    return [pinned(state.emit, state.tiles[each]) for each in op.operands]


def pinned(emit: Emitter, sums: Registers) -> Registers:
    """Fences and waits name no registers, so nothing else stops work from moving across them."""
    return {point: ptx.pin(emit, value) for point, value in sums.items()}


def _joined(emit: Emitter, values: Sequence[ir.Value | None]) -> ir.Value:
    type_ = emit.type(f"!llvm.struct<({', '.join(['f32'] * len(values))})>")
    joined = emit.op("llvm.mlir.undef", to=type_)
    for number, value in enumerate(values):
        if value is not None:
            position = {"position": emit.attribute(f"array<i64: {number}>")}
            joined = ir.Operation.create(
                "llvm.insertvalue", [type_], [joined, value], position
            ).result
    return joined


def _multiply(
    emit: Emitter,
    left: Factor,
    right: Factor,
    descriptors: tuple[ir.Value, ir.Value],
    sums: ir.Value,
    adds: bool,
) -> ir.Value:
    kind, order = TYPES[left.buffer.dtype], nvvm.MMALayout
    return nvvm.WgmmaMmaAsyncOp(
        sums.type,
        sums,
        *descriptors,
        shape=emit.attribute(f"#nvvm.shape<m = {ROWS}, n = {right.rows}, k = {left.steps.step}>"),
        typeA=kind,
        typeB=kind,
        typeD=nvvm.WGMMATypes.f32,
        scaleD=nvvm.WGMMAScaleOut.one if adds else nvvm.WGMMAScaleOut.zero,
        scaleA=nvvm.WGMMAScaleIn.one,
        scaleB=nvvm.WGMMAScaleIn.one,
        layoutA=order.col if left.is_transposed else order.row,
        layoutB=order.row if right.is_transposed else order.col,
    ).result
