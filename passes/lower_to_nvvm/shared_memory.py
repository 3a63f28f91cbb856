"""A thread's loads and stores of shared buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.layout import Point, moved
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import WORD_BYTES, Registers, from_words, to_words
from warpfuse.passes.lower_to_nvvm.state import State


def load_words(emit: Emitter, pointer: ir.Value, size: int) -> list[ir.Value]:
    alignment = {"alignment": emit.attribute(f"{size} : i64")}
    loaded = ir.Operation.create("llvm.load", [_type_of(emit, size)], [pointer], alignment).result
    if size <= WORD_BYTES:
        return [emit.resize(loaded, emit.i32)]
    return [emit.lane_of(loaded, i, emit.i32) for i in range(size // WORD_BYTES)]


def store_words(emit: Emitter, pointer: ir.Value, size: int, words: Sequence[ir.Value]) -> None:
    type_ = _type_of(emit, size)
    if size <= WORD_BYTES:
        value = emit.resize(words[0], type_)
    else:
        value = emit.op("llvm.mlir.poison", to=type_)
        for i, word in enumerate(words):
            value = emit.op("llvm.insertelement", value, word, emit.constant(i, emit.i32), to=type_)
    ir.Operation.create(
        "llvm.store", [], [value, pointer], {"alignment": emit.attribute(f"{size} : i64")}
    )


def lower_shared_load(state: State, op: tile.SharedLoad) -> list[Registers]:
    emit, dtype = state.emit, op.tile.dtype
    registers: Registers = {}
    for points, pointer in _vectors(state, op):
        words = load_words(emit, pointer, len(points) * dtype.itemsize)
        registers |= zip(points, from_words(emit, words, dtype, len(points)), strict=True)
    return [registers]


def lower_shared_store(state: State, op: tile.SharedStore) -> list[Registers]:
    emit, held, registers = state.emit, op.tile, state.tiles[op.operands[1]]
    copies = (-held.layout.start(axis) for axis, extent in enumerate(held.shape) if extent == 1)
    with emit.only_if(state.when(*copies)):
        for points, pointer in _vectors(state, op):
            words = to_words(emit, [registers[point] for point in points], held.dtype)
            store_words(emit, pointer, len(points) * held.dtype.itemsize, words)
    return []


def _type_of(emit: Emitter, size: int) -> ir.Type:
    return emit.type(f"i{8 * size}" if size <= WORD_BYTES else f"vector<{size // WORD_BYTES}xi32>")


def _vectors(state: State, op: tile.SharedAccess) -> Iterator[tuple[list[Point], ir.Value]]:
    held, buffer, width = op.tile, op.shared, op.vector or 1
    inner, stage = buffer.arranged.inner, op.stage * buffer.bytes + op.alloc.offset
    starts = [
        held.layout.start(axis) if axis in held.axes else ZERO for axis in range(len(held.shape))
    ]
    for first in (point for point in held.registers if point[inner] % width == 0):
        coordinates = [start + by for start, by in zip(starts, first, strict=True)]
        pointer = pointer_to(state, buffer, stage, coordinates)
        yield [moved(first, inner, step) for step in range(width)], pointer


def pointer_to(state: State, buffer: tile.Buffer, stage: Expr, point: Sequence[Expr]) -> ir.Value:
    """An element of the stage that starts at a byte of shared memory."""
    emit, layout = state.emit, buffer.arranged
    swizzle = layout.swizzle
    offset = emit.ranges.simplify(layout.offset(buffer.shape, point) * buffer.dtype.itemsize)
    # Whole periods of the swizzle can be added after it, as an immediate.
    whole = offset.offset - offset.offset % swizzle.period
    near = emit.word(offset - whole)
    if swizzle.mask:
        flipped = emit.by("arith.andi", emit.by("arith.shrui", near, swizzle.shift), swizzle.mask)
        near = emit.op("arith.xori", near, flipped)
    return state.advanced(state.advanced(state.shared(stage), near), emit.constant(whole, emit.i32))
