"""The `lower-channels` pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import view
from warpfuse.dialects.target import WARP
from warpfuse.dialects.tile.registers import MBARRIER_BYTES
from warpfuse.dialects.tile.shared import Party, Side, Work, mbarriers_type
from warpfuse.passes.base import Pass

PARTIES: Mapping[Work, Party] = {
    "copies": "leader",
    "accesses": "warp",
    "waits": "warp",
    "products": "tensor cores",
}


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
    releases = [each for each in handoffs if isinstance(each, tile.Release)]
    counts = _arrivals(releases, "producer"), _arrivals(releases, "consumer") * channel.blocks
    with ir.InsertionPoint(channel.operation), channel.operation.location:
        full, empty = (
            tile.Barriers.create(
                [],
                [mbarriers_type(stages)],
                offset=channel.offset + half * stages * MBARRIER_BYTES,
                count=stages,
                arrivals=arrivals,
            ).result
            for half, arrivals in enumerate(counts)
        )
    for op in handoffs:
        lap, stage = divmod(op.step, stages)
        with ir.InsertionPoint(op.operation), op.operation.location:
            match op, op.side:
                case tile.Acquire(), "producer":
                    # On the first lap this parity passes at once: every stage starts empty.
                    tile.Wait.create([empty], stage=stage, parity=(lap + 1) % 2)
                case tile.Acquire(), "consumer":
                    tile.Wait.create([full], stage=stage, parity=lap % 2)
                case tile.Release() as release, side:
                    if release.work == "accesses":
                        tile.Fence.create()
                    tile.Arrive.create(
                        [full if side == "producer" else empty],
                        stage=stage,
                        once_per=PARTIES[release.work],
                        where=release.where,
                        blocks=1 if side == "producer" else channel.blocks,
                    )
        op.operation.erase()
    channel.result.replace_all_uses_with(full)
    channel.operation.erase()


def _arrivals(releases: Sequence[tile.Release], side: Side) -> int:
    """Each role releases a stage once, at whichever of its places."""
    by_role = {
        _role_of(each): tile.threads_of(each) // WARP if PARTIES[each.work] == "warp" else 1
        for each in releases
        if each.side == side
    }
    return max(1, sum(by_role.values()))


def _role_of(op: tile.Release) -> ir.Operation:
    outermost = next(iter(tile.enclosing_loops(op)), op)
    return outermost.operation.parent
