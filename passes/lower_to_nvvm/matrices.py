"""`ldmatrix` and `stmatrix`: a warp moves a square of 16-bit numbers, laid out as sums are."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.layout import THREAD, Layout, Point, moved
from warpfuse.dialects.target import WARP
from warpfuse.passes.lower_to_nvvm import shared_memory
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import Registers, from_words, to_words
from warpfuse.passes.lower_to_nvvm.state import State
from warpfuse.passes.matmul.geometry import fragment_digits

SIDE = 16  # Of the square that four matrices make.


def fragment(corner: Point, m: int, n: int, columns: int) -> list[Point]:
    """Where a thread's elements lie in a warp's 16 rows, in the order of the instructions."""
    places = ((8 * (j // 2 % 2), 8 * (j // 4) + j % 2) for j in range(columns // 2))
    return [moved(moved(corner, m, row), n, column) for row, column in places]


def warp_start(layout: Layout, axis: int) -> Expr:
    return layout.start(axis).substitute({THREAD: Expr.of(THREAD) // WARP * WARP})


def line_of_lane(transposed: bool, half: int = SIDE // 2) -> tuple[Expr, Expr]:
    """The row and column in the square that a lane points to. Matrices go down, then along."""
    thread = Expr.of(THREAD)
    line, row, column = thread % 8, thread // 8 % 2 * 8, thread // 16 % 2 * half
    return (row, column + line) if transposed else (row + line, column)


def load(emit: Emitter, line: ir.Value, transposed: bool) -> list[ir.Value]:
    name = f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4{'.trans' * transposed}.b16"
    words = emit.intrinsic(name, emit.type("!llvm.struct<(i32, i32, i32, i32)>"), line, pure=False)
    return [emit.member(words, number, emit.i32) for number in range(4)]


def lower_shared_load(state: State, op: tile.SharedLoad) -> list[Registers]:
    if not (squares := list(_squares(state, op))):
        return shared_memory.lower_shared_load(state, op)
    registers: Registers = {}
    for points, line, transposed in squares:
        elements = from_words(state.emit, load(state.emit, line, transposed), op.tile.dtype, 8)
        registers |= zip(points, elements, strict=True)
    return [registers]


def lower_shared_store(state: State, op: tile.SharedStore) -> list[Registers]:
    if not (squares := list(_squares(state, op))):
        return shared_memory.lower_shared_store(state, op)
    emit, registers = state.emit, state.tiles[op.operands[1]]
    for points, line, transposed in squares:
        name = f"llvm.nvvm.stmatrix.sync.aligned.m8n8.x4{'.trans' * transposed}.b16"
        emit.call(name, [], line, *to_words(emit, [registers[p] for p in points], op.tile.dtype))
    return []


def _squares(state: State, op: tile.SharedAccess) -> Iterator[tuple[list[Point], ir.Value, bool]]:
    """None, unless the tile is made of such squares and each line of them is one vector."""
    held, shared, digits = op.tile, op.shared.arranged, op.tile.layout.digits
    if held.dtype.itemsize != 2 or len(held.axes) != 2 or len(digits) < 5:
        return
    m, n = digits[2].axis, digits[0].axis
    if (
        list(digits[:4]) != fragment_digits(m, n)
        or held.axes != {m, n}
        or shared.inner not in (m, n)
    ):
        return
    if digits[4][::2] != ("reg", n) or digits[4].size % 2 or shared.box % 8 or shared.padding % 8:
        return
    inside = dict(zip((m, n), line_of_lane(shared.inner == m), strict=True))
    first = [
        warp_start(held.layout, a) + inside[a] if a in inside else ZERO
        for a in range(len(held.shape))
    ]
    stage = op.stage * op.shared.bytes + op.alloc.offset
    for corner in (point for point in held.registers if point[m] % SIDE == point[n] % SIDE == 0):
        point = [start + by for start, by in zip(first, corner, strict=True)]
        line = shared_memory.pointer_to(state, op.shared, stage, point)
        yield fragment(corner, m, n, SIDE), line, shared.inner == m
