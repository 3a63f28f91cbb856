"""Blackwell's tensor memory: its allocation, and the order of the work on it."""

from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.faults import Line, Violation, require
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.ordering import GENERIC, Access, Ordering
from warpfuse.simulator.races import RaceDetector
from warpfuse.simulator.values import WARP, Array, junk_bytes, settle

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

LANES, COLUMNS = 128, 512
LANES_PER_CELL = 16  # No instruction touches fewer.


class TensorRaces(RaceDetector):
    """Work on tensor memory sees only what the warp's own tcgen05 fences and waits have shown."""

    remedy = (
        "The earlier work needs tcgen05.commit, or tcgen05.wait and"
        " tcgen05.fence::before_thread_sync; then a barrier; then tcgen05.fence::after_thread_sync."
    )

    def __init__(self, wave: "Wave") -> None:
        super().__init__(wave, LANES // LANES_PER_CELL * COLUMNS, cell_bytes=1)
        self.shown = np.zeros_like(self.ordering.clocks)

    @property
    def clocks(self) -> Array:
        if missing := self.ordering.clocks.shape[1] - self.shown.shape[1]:
            self.shown = np.pad(self.shown, ((0, 0), (0, missing), (0, 0)))
        return self.shown

    def place(self, cell: int) -> str:
        return f"column {cell % COLUMNS} of tensor memory"


class TensorMemory:
    """Positions are (lanes, columns): two arrays that broadcast against each other."""

    def __init__(self, wave: "Wave") -> None:
        self.wave, self.races = wave, TensorRaces(wave)
        self.ordering: Ordering = wave.ordering
        self.words = junk_bytes(wave.blocks * LANES * COLUMNS * 4).view(np.uint32)
        self.allocated = np.zeros((wave.blocks, COLUMNS), bool)
        self.allocations: dict[tuple[int, int], tuple[int, Line]] = {}  # By block and start.
        self.permits = [COLUMNS] * wave.blocks  # The most that each block may still ask for.

    def allocate(self, warp: int, count: int) -> int:
        """Takes the highest free columns, so that a kernel which assumes address 0 is caught."""
        block = warp // self.wave.warps
        require(count in (32, 64, 128, 256, 512), f"cannot allocate {count} columns")
        require(
            count <= self.permits[block],
            "tcgen05.alloc follows a smaller one, or relinquish_alloc_permit",
        )
        free = np.flatnonzero(~self.allocated[block].reshape(-1, count).any(axis=1))
        require(free.size, f"deadlock: the block has no {count} free columns of tensor memory")
        start, self.permits[block] = int(free[-1]) * count, count
        self.allocated[block, start : start + count] = True
        self.allocations[block, start] = count, self.wave.line
        return start

    def relinquish(self, warp: int) -> None:
        self.permits[warp // self.wave.warps] = 0

    def free(self, warp: int, start: int, count: int) -> None:
        block = warp // self.wave.warps
        size, _ = self.allocations.pop((block, start), (None, None))
        require(size == count, f"no allocation of {count} columns starts at {start:#x}")
        by = self.issue("tcgen05.dealloc", warp * WARP, in_order=True)
        self.races.write(self.locate(by, *np.ogrid[:LANES, start : start + count])[1], by)
        self.allocated[block, start : start + count] = False

    def issue(self, queue: str, thread: int, in_order: bool = False) -> Access:
        if in_order:
            self.complete(queue, thread // WARP)
        return Access(thread, self.ordering.queue_column(queue, thread // WARP), GENERIC)

    def complete(self, queue: str, warp: int) -> None:
        column = self.ordering.queue_column(queue, warp)
        self.races.clocks[warp, column] = self.ordering.now

    def fence_before_sync(self, lanes: Lanes) -> None:
        for warp in lanes.distinct_warps.tolist():
            for queue in ("tcgen05.ld", "tcgen05.st"):
                column = self.ordering.queue_column(queue, warp)
                self.ordering.clocks[warp, column] = self.races.clocks[warp, column]

    def fence_after_sync(self, lanes: Lanes) -> None:
        warps, shown = lanes.distinct_warps, self.races.clocks
        shown[warps] = np.maximum(shown[warps], self.ordering.clocks[warps])

    def locate(self, by: Access, lanes: Array, columns: Array) -> tuple[Array, Array]:
        """The words, and the race detector's cells."""
        block = by.thread // (self.wave.warps * WARP)
        if (
            lanes.max() >= LANES
            or columns.max() >= COLUMNS
            or not self.allocated[block, columns].all()
        ):
            raise Violation(
                f"out-of-bounds access to columns {columns.min()} to {columns.max()} of tensor"
                f" memory, up to lane {lanes.max()}: not all are allocated",
                threads=by.thread,
            )
        lanes = block * LANES + lanes
        cells = np.unique(lanes // LANES_PER_CELL)[:, None] * COLUMNS + np.unique(columns)
        return lanes * COLUMNS + columns, cells.reshape(1, -1)

    def read(self, by: Access, lanes: Array, columns: Array) -> Array:
        words, cells = self.locate(by, lanes, columns)
        self.races.read(cells, by)
        return settle(self.words.take(words, axis=1))

    def write(self, by: Access, lanes: Array, columns: Array, data: Array) -> None:
        words, cells = self.locate(by, lanes, columns)
        self.races.write(cells, by)
        for world, memory in enumerate(self.words):
            memory.put(words, data[world % len(data)])

    def check_exit(self) -> None:
        for (block, _), (count, line) in self.allocations.items():
            self.wave.line = line
            cause = f"a block exits without freeing these {count} columns of tensor memory"
            raise Violation(cause, threads=block * self.wave.warps * WARP)
