"""Remembers who last touched each cell of a memory, and finds accesses that nothing orders."""

from typing import TYPE_CHECKING, NoReturn

import numpy as np

from warpfuse.simulator.faults import Violation
from warpfuse.simulator.ordering import ASYNC, COLUMN_BITS, GENERIC, Access
from warpfuse.simulator.values import WARP, Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

COLUMN_MASK = (1 << COLUMN_BITS) - 1
NEVER = 2**31 - 1  # A time that no warp ever knows of; it marks the bytes of an mbarrier.


class RaceDetector:
    """`cells` are (access, cell) indices into the memory of all blocks, laid end to end."""

    remedy = "A barrier, or a wait for the asynchronous work, must lie between them."

    def __init__(self, wave: "Wave", block_bytes: int, cell_bytes: int) -> None:
        self.ordering = wave.ordering
        self.block_cells, self.cell_bytes = block_bytes // cell_bytes, cell_bytes
        self.writes = np.zeros(wave.blocks * self.block_cells, np.int64)  # Time, then column.
        # The time of the last read, in one plane per reader. A reader's rank is counted from the
        # block that it reads, so a cluster whose blocks read only their own memory needs few.
        self.reads = np.zeros((wave.warps + 4, len(self.writes)), np.int32)
        self.readers: list[int] = []
        self.plane_of = np.full(1 << COLUMN_BITS, -1, np.int16)

    @property
    def clocks(self) -> Array:
        return self.ordering.clocks

    def cells(self, offsets: Array, width: int, accesses: int) -> Array:
        """A thread's access has one offset; a copy or an MMA has many."""
        cells = (offsets // self.cell_bytes)[:, None] + np.arange(width // self.cell_bytes)
        return cells.reshape(accesses, -1)

    def shift_rank(self, columns: Array | int, cells: Array, sign: int) -> Array:
        ranks = self.ordering.ranks
        if ranks == 1:
            return np.asarray(columns)
        blocks = cells[:, :1] // self.block_cells
        return columns - columns % ranks + (columns + sign * blocks) % ranks

    def read(self, cells: Array, by: Access) -> None:
        self.follow_writes(cells, by, "read")
        readers = self.shift_rank(by.column, cells, -1)
        planes = self.plane_of[readers]
        if planes.min() < 0:
            for reader in np.unique(readers[planes < 0]).tolist():
                self.plane_of[reader] = len(self.readers)
                self.readers.append(reader)
            if (missing := len(self.readers) - len(self.reads)) > 0:
                self.reads = np.pad(self.reads, ((0, missing + 4), (0, 0)))
            planes = self.plane_of[readers]
        self.reads.put(planes.astype(np.int64) * len(self.writes) + cells, self.ordering.now)

    def write(self, cells: Array, by: Access) -> None:
        self.follow_writes(cells, by, "write")
        if self.readers:
            columns = self.shift_rank(np.array(self.readers)[:, None, None], cells, +1)
            times = self.reads[: len(self.readers)].take(cells, axis=1)
            self.follow(times, columns, cells, by, "write", "read")
        self.writes[cells] = self.ordering.now << COLUMN_BITS | by.column

    def follow_writes(self, cells: Array, by: Access, verb: str) -> None:
        stamps = self.writes.take(cells)
        self.follow(stamps >> COLUMN_BITS, stamps & COLUMN_MASK, cells, by, verb, "write")

    def follow(
        self, times: Array, columns: Array, cells: Array, by: Access, verb: str, earlier: str
    ) -> None:
        """Checks that the accesses at `times` by `columns` happen before this one."""
        clocks = self.clocks
        known = clocks.take((by.thread // WARP * clocks.shape[1] + columns) * 2 + by.proxy)
        if (unordered := times > known).any():
            parts = np.broadcast_arrays(times, columns, cells, by.thread)
            self.report([part[unordered] for part in parts], by.proxy, verb, earlier)

    def report(self, clashes: list[Array], proxy: int, verb: str, earlier: str) -> NoReturn:
        times, columns, cells, threads = clashes
        ordering, time, column = self.ordering, times[0], int(columns[0])
        access = f"this {verb} of {self.place(cells[0])}"
        if time == NEVER:
            raise Violation(f"{access} hits an mbarrier", "Invalidate it first.", threads)
        other = f"the {earlier} by {ordering.name(column)} at {ordering.history[time]}"
        if proxy == ASYNC and ordering.clocks[threads[0] // WARP, column, GENERIC] >= time:
            raise Violation(
                f"race: {access} is in the async proxy, and no proxy fence orders it after {other}",
                f"Put fence.proxy.async after that {earlier}, before the barrier.",
                threads,
            )
        raise Violation(f"race: nothing orders {access} after {other}", self.remedy, threads)

    def place(self, cell: int) -> str:
        return f"shared memory at address {cell % self.block_cells * self.cell_bytes}"

    def reserve(self, cells: Array, reserved: bool) -> None:
        self.writes[cells] = NEVER << COLUMN_BITS if reserved else 0
