"""The rules for the tensor cores' operations, whichever unit they are for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from warpfuse.dialects import tile
from warpfuse.dialects.layout import moved
from warpfuse.passes.lower_to_nvvm import mma_sync, tcgen05, wgmma
from warpfuse.passes.lower_to_nvvm.packing import Registers
from warpfuse.passes.lower_to_nvvm.state import State

UNITS = {"wgmma": wgmma.lower_mma, "mma.sync": mma_sync.lower_mma, "tcgen05": tcgen05.lower_mma}


def _lower_piece(state: State, op: tile.Piece) -> list[Registers]:
    sums = state.tiles[op.operands[0]]
    if () in sums:
        return tcgen05.lower_piece(state, op)
    emit, piece, column = state.emit, tile.Tile.of(op.result), op.column.substitute(state.unrolled)
    every = range(0, tile.Tile.of(op.operands[0]).shape[op.axis], piece.shape[op.axis])
    first, *others = [int(column)] if column.is_constant else every
    chosen = {point: sums[moved(point, op.axis, first)] for point in piece.registers}
    # Registers have no addresses, so a loop that is not unrolled picks them by selects.
    for start in others:
        is_here = emit.compare("eq", emit.word(column), start)
        for point, other in chosen.items():
            chosen[point] = emit.select(is_here, sums[moved(point, op.axis, start)], other)
    return [chosen]


RULES: Mapping[str, Callable[[State, Any], list[Registers]]] = {
    tile.Mma.NAME: lambda state, op: UNITS[op.unit](state, op),
    tile.WaitForMma.NAME: wgmma.lower_wait,
    tile.Piece.NAME: _lower_piece,
    tile.TensorMemory.NAME: tcgen05.lower_tensor_memory,
    tile.FreeTensorMemory.NAME: tcgen05.lower_free,
}
