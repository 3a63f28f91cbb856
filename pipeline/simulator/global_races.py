"""Finds global memory that one block writes and another touches.

A wave runs in lockstep, all loads before all stores, which would hide such a race in a kernel
that works in place. So accesses are logged, and compared once the launch is over.
"""

import math
from typing import NamedTuple

import numpy as np

from warpfuse.simulator.arguments import Region
from warpfuse.simulator.faults import Fault, Line
from warpfuse.simulator.placement import Placement
from warpfuse.simulator.values import Array


class Touch(NamedTuple):
    """Equally long ranges of a region, each accessed by one thread."""

    line: Line
    placement: Placement
    threads: Array
    region: Region
    addresses: Array
    length: int
    data: Array | None  # What was written, as (range, byte).

    def cells(self, origin: int, cell_bytes: int) -> Array:
        starts = self.addresses + (self.region.host - self.region.start - origin)
        return (starts // cell_bytes)[:, None] + np.arange(self.length // cell_bytes)

    def teams(self, team_threads: int) -> Array:
        """Counted from 1, across the launch."""
        return (self.threads[:, None] + self.placement.earlier_threads) // team_threads + 1


def check_global_races(log: list[Touch], team_threads: int) -> None:
    """Only threads within a team of `team_threads` have a way to order their accesses."""
    for written in dict.fromkeys(touch.region for touch in log if touch.data is not None):
        near = [touch for touch in log if touch.region.overlaps(written)]
        cell_bytes = math.gcd(16, *(touch.length for touch in near))
        low = min(touch.region.host for touch in near) // cell_bytes * cell_bytes
        high = max(touch.region.host + len(touch.region.bytes) for touch in near)
        places = [(t, t.cells(low, cell_bytes), t.teams(team_threads)) for t in near]
        writers = np.zeros((high - low) // cell_bytes + 1, np.int32)
        for touch, cells, teams in places:
            if touch.data is not None:
                writers[cells] = teams
        for touch, cells, teams in places:
            owners = writers.take(cells)
            clash = (owners != teams) & (owners != 0)
            if clash.any() and touch.data is not None:  # Writing the same value twice is harmless.
                offsets = touch.addresses[:, None] - touch.region.start + np.arange(touch.length)
                differs = touch.region.bytes[offsets] != touch.data
                clash &= differs.reshape(*clash.shape, -1).any(axis=2)
            if clash.any():
                cell = cells[clash][0]
                writes = (t for t, where, _ in places[::-1] if t.data is not None and cell in where)
                raise report(touch, clash.any(axis=1), next(writes))


def report(touch: Touch, clashes: Array, write: Touch) -> Fault:
    offset = touch.addresses[clashes][0] - touch.region.start
    threads = np.broadcast_to(touch.threads, clashes.shape)[clashes]
    return touch.line.fault(
        f"race: nothing orders this {'read' if touch.data is None else 'write'} at offset {offset}"
        f" of {touch.region.name} and the write by another warp or block at {write.line}"
        f"\n  in {touch.placement.describe(threads)}",
        "Give each byte that is written to one block, or work on a copy.",
    )
