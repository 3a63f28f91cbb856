"""The rules for the tensor cores' operations, whichever unit they are for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.layout import moved
from warpfuse.passes.lower_to_nvvm import fma, mma_sync, split_sums, tcgen05, wgmma
from warpfuse.passes.lower_to_nvvm.packing import Registers, scalar, scalar_type
from warpfuse.passes.lower_to_nvvm.state import State

UNITS = {
    "wgmma": wgmma.lower_mma,
    "mma.sync": mma_sync.lower_mma,
    "tcgen05": tcgen05.lower_mma,
    "fma": fma.lower_mma,
}


def _lower_piece(state: State, op: tile.Piece) -> list[Registers]:
    sums = state.tiles[op.operands[0]]
    if not sums:
        return split_sums.lower_piece(state, op)
    if () in sums:
        return tcgen05.lower_piece(state, op)
    emit, piece, column = state.emit, tile.Tile.of(op.result), op.column.substitute(state.unrolled)
    every = range(0, tile.Tile.of(op.operands[0]).shape[op.axis], piece.shape[op.axis])

    def pick(starts: Sequence[int]) -> list[ir.Value]:
        """Registers have no addresses, so a loop that is not unrolled branches to copy them."""
        if len(starts) == 1:
            places = (moved(point, op.axis, starts[0]) for point in piece.registers)
            return [scalar(emit, sums[each], piece.dtype) for each in places]
        low, high = starts[: len(starts) // 2], starts[len(starts) // 2 :]
        types = [scalar_type(emit, piece.dtype)] * len(piece.registers)
        is_low = emit.compare("ult", emit.word(column), high[0])
        branch = ir.Operation.create("scf.if", types, [is_low], regions=2)
        for region, half in zip(branch.regions, (low, high), strict=True):
            results: list[ir.Value] = []
            with emit.region(region, results):
                results += pick(half)
        return list(branch.results)

    values = pick([int(column)] if column.is_constant else every)
    return [dict(zip(piece.registers, values, strict=True))]


RULES: Mapping[str, Callable[[State, Any], list[Registers]]] = {
    tile.Mma.NAME: lambda state, op: UNITS[op.unit](state, op),
    tile.WaitForMma.NAME: wgmma.lower_wait,
    tile.ScatterSums.NAME: split_sums.lower_scatter,
    tile.Piece.NAME: _lower_piece,
    tile.TensorMemory.NAME: tcgen05.lower_tensor_memory,
    tile.FreeTensorMemory.NAME: tcgen05.lower_free,
}
