"""The `insert-channels` pass."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.passes.base import Pass


@dataclass(frozen=True)
class InsertChannels(Pass):
    """Stage what the copy engine moves in shared memory. The loads of one loop share a ring.

    Requires: each global operand's engine is chosen.
    Ensures: threads make all `tile.load`s and `tile.store`s that are left.
    """

    name: ClassVar[str] = "insert-channels"
    stages: int | None = None

    def run(self, module: ir.Operation) -> None:
        for kernel in tile.Kernel.within(module):
            for loads in _by_block(tile.Load.within(kernel)):
                stages = self.stages or max(1, kernel.budget.stages)
                _stage_loads(kernel, loads, stages if tile.enclosing_loops(loads[0]) else 1)
            groups = _by_block(tile.Store.within(kernel))
            for stores in groups:
                # Where stores take turns, each need wait only for its own last copy.
                _stage_stores(kernel, stores, pending=len(stores) - 1 if len(groups) == 1 else 0)
            if groups:
                with kernel.inside():
                    tile.WaitForCopies.create()


def _by_block[T: tile.Transfer](transfers: Sequence[T]) -> list[list[T]]:
    groups = collections.defaultdict(list)
    for op in transfers:
        if op.engine != "threads":
            groups[op.operation.parent].append(op)
    return list(groups.values())


def _new_buffer(kernel: tile.Kernel, op: tile.Transfer, stages: int) -> ir.Value:
    with kernel.at_start():
        type_ = tile.Buffer(op.tile.shape, op.tile.dtype).type
        return tile.Alloc.create([], [type_], label=op.buffer, stages=stages).result


def _copied(op: tile.Transfer) -> dict[str, Any]:
    return {"buffer": op.buffer, "index": op.index, "origin": op.origin, "engine": op.engine}


def _stage_loads(kernel: tile.Kernel, loads: Sequence[tile.Load], stages: int) -> None:
    step = tile.iteration(loads[0])
    with kernel.at_start():
        channel = tile.Channel.of(stages).result
    buffers = [_new_buffer(kernel, load, stages) for load in loads]
    with ir.InsertionPoint(loads[0].operation), loads[0].operation.location:
        tile.Acquire.create([channel], side="producer", step=step)
        for load, buffer in zip(loads, buffers, strict=True):
            with load.operation.location:
                tile.CopyIn.create([buffer, channel], stage=step % stages, **_copied(load))
        tile.Release.create([channel], side="producer", step=step)
        tile.Acquire.create([channel], side="consumer", step=step)
        for load, buffer in zip(loads, buffers, strict=True):
            with load.operation.location:
                staged = tile.SharedLoad.create([buffer], [load.result.type], stage=step % stages)
            load.result.replace_all_uses_with(staged.result)
        tile.Release.create([channel], side="consumer", step=step)
    labels = ", ".join(load.buffer for load in loads)
    kernel.note(f"channel: {labels} through a ring of depth {stages}")
    for load in loads:
        load.operation.erase()


def _stage_stores(kernel: tile.Kernel, stores: Sequence[tile.Store], pending: int) -> None:
    for store in stores:
        buffer = _new_buffer(kernel, store, stages=1)
        with ir.InsertionPoint(store.operation), store.operation.location:
            if tile.enclosing_loops(store):
                tile.WaitForCopies.create(pending=pending)
                tile.Sync.create()
            tile.SharedStore.create([buffer, *store.operands])
            tile.Fence.create()
            tile.Sync.create()
            tile.CopyOut.create([buffer], **_copied(store))
        store.operation.erase()
