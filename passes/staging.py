"""What the passes share that stage operands in shared memory and hand the work to roles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import nested


def new_buffer(kernel: tile.Kernel, op: tile.Transfer, stages: int) -> ir.Value:
    with kernel.at_start():
        type_ = tile.Buffer(op.tile.shape, op.tile.dtype).type
        return tile.Alloc.create([], [type_], label=op.buffer, stages=stages).result


def copied(op: tile.Transfer) -> dict[str, Any]:
    """The attributes of the copy that takes a load's or store's place."""
    return {"buffer": op.buffer, "index": op.index, "origin": op.origin, "engine": op.engine}


def move_over(source: ir.Block, target: ir.Block, belongs: Callable[[ir.Operation], bool]) -> None:
    """Moves the operations that belong in `target`, into copies of the loops that they are in."""
    end = target.operations[len(target.operations) - 1]
    for operation in [each.operation for each in source.operations]:
        if belongs(operation):
            operation.move_before(end)
        elif operation.name == tile.Loop.NAME and any(map(belongs, nested(operation))):
            loop = tile.Loop(operation)
            with ir.InsertionPoint(end), operation.location:
                twin = tile.Loop.create(loop.counter, loop.count)
            move_over(loop.body, twin.body, belongs)
