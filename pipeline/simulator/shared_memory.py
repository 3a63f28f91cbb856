"""The shared memory of all blocks of a wave, laid end to end."""

from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.faults import Violation
from warpfuse.simulator.geometry import RESERVED_SHARED_BYTES
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.local_memory import Scratch
from warpfuse.simulator.names import round_up
from warpfuse.simulator.ordering import GENERIC, Access
from warpfuse.simulator.races import COLUMN_MASK, RaceDetector
from warpfuse.simulator.values import WARP, Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

RANK_SHIFT = 24  # As on hardware, an address holds its block's rank above the offset.
OFFSET_MASK = (1 << RANK_SHIFT) - 1
BANKS = 32


class SharedMemory:
    def __init__(self, wave: "Wave") -> None:
        self.wave, self.end = wave, wave.geometry.shared_end
        self.pitch = round_up(self.end, 1024)
        self.scratch = Scratch(wave.blocks * self.pitch)
        cell_bytes = wave.kernel.storage.narrowest_shared_access
        self.races = RaceDetector(wave, self.pitch, cell_bytes)

    def locate(self, threads: Array | int, addresses: Array, width: int, peers: bool) -> Array:
        """From addresses to offsets. Only with `peers` may they name another block."""
        wave = self.wave
        blocks = threads // (wave.warps * WARP)
        own = blocks % wave.cluster_size
        ranks, within = addresses >> RANK_SHIFT & 0xFF, addresses & OFFSET_MASK
        outside = (within < RESERVED_SHARED_BYTES) | (within > self.end - width)
        outside |= ranks >= wave.cluster_size if peers else ranks != own
        if outside.any():
            raise Violation(
                f"out-of-bounds access of {width} bytes at shared address {within[outside][0]} of"
                f" rank {ranks[outside][0]}; the {'cluster' if peers else 'block'} has"
                f" {RESERVED_SHARED_BYTES} to {self.end}",
                threads=np.broadcast_to(threads, outside.shape)[outside],
            )
        return (blocks - own + ranks) * self.pitch + within

    def read(self, offsets: Array, width: int, by: Access) -> Array:
        self.races.read(self.races.cells(offsets, width, np.size(by.thread)), by)
        return self.scratch.read(offsets, width)

    def write(self, offsets: Array, data: Array, by: Access) -> None:
        cells = self.races.cells(offsets, data.shape[2], np.size(by.thread))
        self.races.write(cells, by)
        self.scratch.write(offsets, data)
        self.wave.changes += 1
        # Agents that store in one step overwrite each other's marks. Equal data is harmless.
        winners = self.races.writes.take(cells) & COLUMN_MASK
        if (lost := winners != by.column).any():
            differs = (self.scratch.read(offsets, data.shape[2]) != data).any(axis=0)
            lost &= differs.reshape(*cells.shape, -1).any(axis=2)
            if lost.any():
                raise Violation(
                    f"race: {self.wave.ordering.name(int(winners[lost][0]))} writes another value"
                    f" to {self.races.place(cells[lost][0])} with the same instruction",
                    threads=np.ravel(by.thread)[lost.any(axis=1)],
                )

    def keep_alive(self, offsets: Array, by: Access) -> None:
        """Notes that the blocks at `offsets` may not exit before they know of this access."""
        ordering = self.wave.ordering
        ordering.needed[offsets[:, None] // self.pitch, by.column] = ordering.now

    def check_started(self, lanes: Lanes, offsets: Array) -> None:
        ordering, wave = self.wave.ordering, self.wave
        heard = ordering.clocks[:, : wave.warps * wave.cluster_size, GENERIC]
        started = heard.reshape(-1, wave.warps, wave.cluster_size).any(axis=1)
        if (early := ~started[lanes.warps, offsets // self.pitch % wave.cluster_size]).any():
            raise Violation(
                "access to the shared memory of a block that may not have started",
                "Put a cluster barrier before it.",
                lanes.threads[early],
            )

    def by_threads(
        self, lanes: Lanes, addresses: Array, width: int, peers: bool
    ) -> tuple[Array, Access]:
        offsets = self.locate(lanes.threads, addresses, width, peers)
        by = self.wave.ordering.by_threads(lanes)
        if peers:
            self.check_started(lanes, offsets)
            self.keep_alive(offsets, by)
        self.wave.counters.bank_conflicts += bank_conflicts(lanes.threads, offsets, width)
        return offsets, by

    def load(self, lanes: Lanes, addresses: Array, width: int, peers: bool = False) -> Array:
        offsets, by = self.by_threads(lanes, addresses, width, peers)
        return self.read(offsets, width, by)

    def store(self, lanes: Lanes, addresses: Array, data: Array, peers: bool = False) -> None:
        offsets, by = self.by_threads(lanes, addresses, data.shape[2], peers)
        self.write(offsets, data, by)


def multicast[Address: (int, Array)](address: Address, ranks: int) -> list[Address]:
    """The same place in each rank of a bit set; with no rank set, the address itself."""
    copies = [rank << RANK_SHIFT | address & OFFSET_MASK for rank in range(16) if ranks >> rank & 1]
    return copies or [address]


def bank_conflicts(threads: Array, offsets: Array, width: int) -> int:
    """The passes beyond the first, summed over groups of threads that move 128 bytes each."""
    width = max(width, 4)
    group_size = BANKS * 4 // width
    slots = offsets >> width.bit_length() - 1
    banks = (threads & -group_size) | (slots & group_size - 1)  # Numbered apart for each group.
    seen = np.empty(threads[-1] + group_size, np.int64)
    seen[banks] = slots
    if (seen[banks] == slots).all():
        return 0
    distinct = np.unique(banks << 32 | slots) >> 32
    passes = np.bincount(distinct, minlength=round_up(threads[-1] + 1, group_size))
    return int(np.maximum(passes.reshape(-1, group_size).max(axis=1) - 1, 0).sum())
