"""Blackwell's products: one thread starts them, and their sums lie in tensor memory."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.target import WARP
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.barriers import synchronize
from warpfuse.passes.lower_to_nvvm.descriptors import Factor, describe, instruction_descriptor
from warpfuse.passes.lower_to_nvvm.emit import Predicate
from warpfuse.passes.lower_to_nvvm.packing import Registers
from warpfuse.passes.lower_to_nvvm.shared_memory import load_words
from warpfuse.passes.lower_to_nvvm.state import State

BEFORE, AFTER = nvvm.Tcgen05FenceKind.BEFORE_THREAD_SYNC, nvvm.Tcgen05FenceKind.AFTER_THREAD_SYNC
LANE_STRIDE = 1 << 16


def lower_tensor_memory(state: State, op: tile.TensorMemory) -> list[Registers]:
    slot = state.shared(op.offset)
    with state.emit.only_if(_is_first_warp(state)):
        nvvm.Tcgen05AllocOp(slot, state.emit.word(op.columns))
        nvvm.Tcgen05RelinquishAllocPermitOp()
    _synchronize(state)
    return [{(): load_words(state.emit, slot, 4)[0]}]


def lower_free(state: State, op: tile.FreeTensorMemory) -> list[Registers]:
    [memory] = op.operands
    _synchronize(state)
    with state.emit.only_if(_is_first_warp(state)):
        columns = state.emit.word(tile.TensorMemory(memory.owner).columns)
        nvvm.Tcgen05DeallocOp(_address(state, memory, Expr.of(0)), columns)
    return []


def lower_mma(state: State, op: tile.Mma) -> list[Registers]:
    emit, factors = state.emit, Factor.both(op)
    kinds = {2: nvvm.Tcgen05MMAKind.F16, 1: nvvm.Tcgen05MMAKind.F8F6F4}
    with emit.only_if(state.is_leader):
        nvvm.Tcgen05FenceOp(AFTER)
        for depth in factors[0].steps:
            nvvm.Tcgen05MMAOp(
                kinds[factors[0].buffer.dtype.itemsize],
                nvvm.CTAGroupKind.CTA_1,
                _address(state, op.operands[2], op.column),
                *(describe(state, each, "tcgen05", 0, depth) for each in factors),
                emit.word(instruction_descriptor(*factors)),
                emit.compare("ne", emit.word(1 if depth else op.step), 0),
            )
    return []


def lower_piece(state: State, op: tile.Piece) -> list[Registers]:
    """Each thread reads its own row, and a warp names the first of its 32."""
    emit, points = state.emit, tile.Tile.of(op.result).registers
    lane = Expr.of(THREAD) // WARP * WARP
    address = _address(state, op.operands[0], lane * LANE_STRIDE + op.column)
    nvvm.Tcgen05FenceOp(AFTER)
    sums = ptx.load_tensor_memory(emit, address, len(points))
    nvvm.Tcgen05WaitOp(nvvm.Tcgen05WaitKind.LOAD)
    nvvm.Tcgen05FenceOp(BEFORE)
    return [{point: ptx.pin(emit, sums[point[op.axis]]) for point in points}]


def _address(state: State, memory: ir.Value, offset: Expr) -> ir.Value:
    emit = state.emit
    address = emit.op("arith.addi", state.tiles[memory][()], emit.word(offset))
    return emit.op("llvm.inttoptr", address, to=emit.type("!llvm.ptr<6>"))


def _is_first_warp(state: State) -> Predicate:
    return state.when(WARP - 1 - Expr.of(THREAD))


def _synchronize(state: State) -> None:
    nvvm.Tcgen05FenceOp(BEFORE)
    synchronize(state)
    nvvm.Tcgen05FenceOp(AFTER)
