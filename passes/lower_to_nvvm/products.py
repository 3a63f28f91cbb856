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
    column = op.column.substitute(state.unrolled)
    if not column.is_constant:
        op.fail("takes registers, so the loop that chooses them must be unrolled")
    points = tile.Tile.of(op.result).registers
    return [{point: sums[moved(point, op.axis, int(column))] for point in points}]


RULES: Mapping[str, Callable[[State, Any], list[Registers]]] = {
    tile.Mma.NAME: lambda state, op: UNITS[op.unit](state, op),
    tile.WaitForMma.NAME: wgmma.lower_wait,
    tile.Piece.NAME: _lower_piece,
    tile.TensorMemory.NAME: tcgen05.lower_tensor_memory,
    tile.FreeTensorMemory.NAME: tcgen05.lower_free,
}
