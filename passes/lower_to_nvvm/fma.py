"""Products of float32 and float64: each thread multiplies its own rows by its own columns."""

from __future__ import annotations

import itertools
import math

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.target import VECTOR_BYTES
from warpfuse.passes.lower_to_nvvm.descriptors import Factor
from warpfuse.passes.lower_to_nvvm.packing import Registers, from_words, scalar
from warpfuse.passes.lower_to_nvvm.shared_memory import load_words, pointer_to
from warpfuse.passes.lower_to_nvvm.state import State


def lower_mma(state: State, op: tile.Mma) -> list[Registers]:
    emit, (m, n, k), factors = state.emit, op.axes, Factor.both(op)
    held, sums = tile.Tile.of(op.result), dict(state.tiles[op.operands[2]])
    run = VECTOR_BYTES // held.dtype.itemsize
    for first in range(0, factors[0].buffer.shape[k], run):
        depths = range(first, first + run)
        left, right = (_fetch(state, each, held, depths) for each in factors)
        for depth, point in itertools.product(depths, held.registers):
            total = scalar(emit, sums[point], held.dtype)
            sums[point] = emit.op("math.fma", left[point[m], depth], right[point[n], depth], total)
    return [sums]


def _fetch(
    state: State, factor: Factor, sums: tile.Tile, depths: range
) -> dict[tuple[int, int], ir.Value]:
    """A thread's elements by row and depth, in vectors along whichever of them is contiguous."""
    emit, dtype, fetched = state.emit, sums.dtype, {}
    rows = sorted({point[factor.outer] for point in sums.registers})
    if factor.is_transposed:
        run = math.gcd(sums.layout.run(factor.outer), len(depths))
        vectors = [[(row + i, d) for i in range(run)] for d in depths for row in rows[::run]]
    else:
        vectors = [[(row, depth) for depth in depths] for row in rows]
    for vector in vectors:
        row, depth = vector[0]
        point = factor.point(sums.layout.start(factor.outer) + row, Expr.of(depth))
        pointer = pointer_to(state, factor.buffer, factor.start, list(map(Expr.of, point)))
        words = load_words(emit, pointer, len(vector) * dtype.itemsize)
        for place, element in zip(vector, from_words(emit, words, dtype, len(vector)), strict=True):
            fetched[place] = scalar(emit, element, dtype)
    return fetched
