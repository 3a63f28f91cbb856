"""The `lower-channels` pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import view
from warpfuse.dialects.target import WARP
from warpfuse.dialects.tile.registers import MBARRIER_BYTES
from warpfuse.dialects.tile.shared import mbarriers_type
from warpfuse.passes.base import Pass


@dataclass(frozen=True)
class LowerChannels(Pass):
    """Turn each channel into a `full` and an `empty` mbarrier for each stage. It decides nothing.

    Requires: allocated `tile` IR.
    Ensures: no channels, and a fence between each read of a stage and its refill.
    """

    name: ClassVar[str] = "lower-channels"

    def run(self, module: ir.Operation) -> None:
        for channel in tile.Channel.within(module):
            if channel.offset < 0:
                channel.fail("has no place in shared memory", "Run --allocate first.")
            _lower(channel)


def _lower(channel: tile.Channel) -> None:
    stages = channel.stages
    users = (view(use.owner) for use in channel.result.uses)
    handoffs = [each for each in users if isinstance(each, tile.Handoff)]
    warps = sum(
        tile.threads_of(each) // WARP
        for each in handoffs
        if isinstance(each, tile.Release) and each.side == "consumer"
    )
    with ir.InsertionPoint(channel.operation), channel.operation.location:
        full, empty = (
            tile.Barriers.create(
                [],
                [mbarriers_type(stages)],
                offset=channel.offset + half * stages * MBARRIER_BYTES,
                count=stages,
                arrivals=arrivals,
            ).result
            for half, arrivals in enumerate((1, warps))
        )
    for op in handoffs:
        lap, stage = divmod(op.step, stages)
        with ir.InsertionPoint(op.operation), op.operation.location:
            match op, op.side:
                case tile.Acquire(), "producer":
                    # On the first lap this parity passes at once: every stage starts empty.
                    tile.Wait.create([empty], stage=stage, parity=(lap + 1) % 2)
                case tile.Release(), "producer":
                    tile.Arrive.create([full], stage=stage, once_per="leader")
                case tile.Acquire(), "consumer":
                    tile.Wait.create([full], stage=stage, parity=lap % 2)
                case tile.Release(), "consumer":
                    tile.Fence.create()
                    tile.Arrive.create([empty], stage=stage, once_per="warp")
        op.operation.erase()
    channel.result.replace_all_uses_with(full)
    channel.operation.erase()
