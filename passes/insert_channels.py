"""The `insert-channels` pass."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.passes.base import Pass
from warpfuse.passes.matmul.channels import stage_factors
from warpfuse.passes.staging import copied, new_buffer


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
            stages = self.stages or max(1, kernel.budget.stages)
            stage_factors(kernel, stages)
            stages = kernel.budget.side_stages or stages
            for loads in _by_block(tile.Load.within(kernel)):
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


def _stage_loads(kernel: tile.Kernel, loads: Sequence[tile.Load], stages: int) -> None:
    step = tile.iteration(loads[0])
    with kernel.at_start():
        channel = tile.Channel.of(stages).result
    buffers = [new_buffer(kernel, load, stages) for load in loads]
    with ir.InsertionPoint(loads[0].operation), loads[0].operation.location:
        tile.Acquire.create([channel], side="producer", step=step)
        for load, buffer in zip(loads, buffers, strict=True):
            with load.operation.location:
                tile.CopyIn.create([buffer, channel], stage=step % stages, **copied(load))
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
    stages = max(1, kernel.budget.store_stages)
    for store in stores:
        buffer, stage = new_buffer(kernel, store, stages), tile.iteration(store) % stages
        with ir.InsertionPoint(store.operation), store.operation.location:
            if tile.enclosing_loops(store) and stages == 1:
                tile.WaitForCopies.create(pending=pending)
                tile.Sync.create()
            tile.SharedStore.create([buffer, *store.operands], stage=stage)
            tile.Fence.create()
            if stages > 1:
                # The one barrier also tells all threads that the next stage is free.
                tile.WaitForCopies.create(pending=pending)
            tile.Sync.create()
            tile.CopyOut.create([buffer], stage=stage, **copied(store))
        store.operation.erase()
