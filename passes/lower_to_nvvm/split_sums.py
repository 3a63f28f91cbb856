"""A sum that a cluster's blocks share: each piece's parts go to one block, which adds them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr, ceil_div
from warpfuse.dialects.layout import THREAD, Point, moved
from warpfuse.dialects.target import VECTOR_BYTES
from warpfuse.passes.lower_to_nvvm import barriers, ptx
from warpfuse.passes.lower_to_nvvm.packing import Registers, from_words, to_words
from warpfuse.passes.lower_to_nvvm.shared_memory import load_words, store_words
from warpfuse.passes.lower_to_nvvm.state import State


def lower_scatter(state: State, op: tile.ScatterSums) -> list[Registers]:
    emit, rank, dtype = state.emit, Expr.of(barriers.RANK), op.accumulator.dtype
    sums, barrier = state.tiles[op.operands[0]], barriers.barrier_of(op.operands[1], Expr.of(0))
    with emit.only_if(state.is_leader):
        expected = ceil_div(op.pieces - rank, op.blocks) * (op.blocks - 1) * op.piece_bytes
        nvvm.MBarrierExpectTxOp(state.shared(barrier), emit.word(expected))
    first_slot = op.offset + rank * op.piece_bytes + Expr.of(THREAD) * VECTOR_BYTES
    for owner in range(min(op.blocks, op.pieces)):
        vectors = {
            turn * op.blocks * op.piece_bytes + offset: to_words(
                emit, [sums[moved(each, op.axis, piece * op.width)] for each in points], dtype
            )
            for turn, piece in enumerate(range(owner, op.pieces, op.blocks))
            for offset, points in _vectors(op)
        }
        is_own = emit.compare("eq", emit.word(rank), owner)
        with emit.only_if(emit.negate(is_own)):
            slot, full = (
                barriers.in_block(state, e, Expr.of(owner)) for e in (first_slot, barrier)
            )
            for offset, words in vectors.items():
                ptx.send_vector(emit, emit.by("arith.addi", slot, offset), words, full)
        with emit.only_if(is_own):
            for offset, words in vectors.items():
                store_words(emit, state.shared(first_slot + offset), VECTOR_BYTES, words)
    return [{}]


def lower_piece(state: State, op: tile.Piece) -> list[Registers]:
    """The parts are added in the order of their blocks."""
    emit, scatter, piece = state.emit, tile.ScatterSums(op.operands[0].owner), {}
    first_slot = scatter.offset + op.column // scatter.width * scatter.blocks * scatter.piece_bytes
    first_slot += Expr.of(THREAD) * VECTOR_BYTES
    for offset, points in _vectors(scatter):
        slots = (first_slot + offset + n * scatter.piece_bytes for n in range(scatter.blocks))
        loaded = (load_words(emit, state.shared(slot), VECTOR_BYTES) for slot in slots)
        parts = [from_words(emit, each, scatter.accumulator.dtype, len(points)) for each in loaded]
        for point, *terms in zip(points, *parts, strict=True):
            piece[point] = functools.reduce(functools.partial(emit.op, "arith.addf"), terms)
    return [piece]


def _vectors(op: tile.ScatterSums) -> Iterator[tuple[int, tuple[Point, ...]]]:
    """A piece's registers, and their offsets. The threads' vectors lie side by side."""
    held = op.accumulator
    points = (point for point in held.registers if point[op.axis] < op.width)
    for number, vector in enumerate(itertools.batched(points, VECTOR_BYTES // held.dtype.itemsize)):
        yield number * held.layout.threads * VECTOR_BYTES, vector
