"""Barriers in shared memory, which count arrivals and bytes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.faults import Line, Violation, require
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.ordering import GENERIC
from warpfuse.simulator.shared_memory import OFFSET_MASK, RANK_SHIFT
from warpfuse.simulator.values import WARP, Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

MAX_COUNT = 2**20 - 1
MBARRIER_BYTES = 8


@dataclass(eq=False, slots=True)
class Mbarrier:
    block: int
    address: int
    count: int
    pending: int
    creator: int  # The column of the warp that initialised it, and when.
    created: int
    line: Line  # The last instruction that changed its bytes.
    bytes: int = 0  # Expected less delivered.
    phase: int = 0
    observed: bool = True  # Some wait has seen the last phase end.
    agent: int | None = None
    gathering: Array | None = None  # The clock of the current phase.
    published: Array | None = None  # The clock of the last phase.

    def __str__(self) -> str:
        return f"the mbarrier at shared address {self.address}"

    def state(self) -> str:
        text = f"phase {self.phase} of {self}, which lacks {self.pending} of {self.count} arrivals"
        if self.bytes > 0:
            return f"{text} and {self.bytes} of the bytes that expect_tx announced"
        if self.bytes < 0:
            return f"{text} and got {-self.bytes} bytes more than expect_tx announced"
        return text

    def passes(self, parity: int) -> bool:
        return (self.phase ^ parity) & 1 == 1

    def end_phase_if_complete(self) -> None:
        if self.pending == 0 == self.bytes:
            self.phase, self.pending = self.phase + 1, self.count
            self.published, self.observed = self.gathering, False


class Mbarriers:
    def __init__(self, wave: "Wave") -> None:
        self.wave, self.ordering, self.shared = wave, wave.ordering, wave.shared
        self.all: dict[tuple[int, int], Mbarrier] = {}  # By block and address.

    def cells(self, threads: Array, addresses: Array) -> tuple[list[tuple[int, int]], Array]:
        """The keys of barriers in the threads' own blocks, and the race detector's cells."""
        require(not (addresses % MBARRIER_BYTES).any(), "misaligned mbarrier")
        offsets = self.shared.locate(threads, addresses, MBARRIER_BYTES, peers=False)
        keys = [divmod(offset, self.shared.pitch) for offset in offsets.tolist()]
        return keys, self.shared.races.cells(offsets, MBARRIER_BYTES, len(threads))

    def initialize(self, lanes: Lanes, addresses: Array, counts: Array) -> None:
        require(1 <= counts.min() <= counts.max() <= MAX_COUNT, "an arrival count is out of range")
        keys, cells = self.cells(lanes.threads, addresses)
        by = self.ordering.by_threads(lanes)
        self.shared.races.write(cells, by)
        self.shared.races.reserve(cells, True)
        for key, count, creator in zip(
            keys, counts.tolist(), np.ravel(by.column).tolist(), strict=True
        ):
            self.all[key] = Mbarrier(*key, count, count, creator, self.ordering.now, self.wave.line)

    def invalidate(self, lanes: Lanes, addresses: Array) -> None:
        for thread, address in zip(lanes.threads.tolist(), addresses.tolist(), strict=True):
            self.find(thread, address)
        keys, cells = self.cells(lanes.threads, addresses)
        self.shared.races.reserve(cells, False)
        for key in set(keys):
            del self.all[key]

    def find(self, thread: int, address: int, peers: bool = False) -> Mbarrier:
        wave, warp = self.wave, thread // WARP
        block, rank = warp // wave.warps, address >> RANK_SHIFT & 0xFF
        own = block % wave.cluster_size
        if rank != own and not (peers and rank < wave.cluster_size):
            raise Violation(f"this cannot reach an mbarrier of rank {rank}", threads=thread)
        barrier = self.all.get((block - own + rank, address & OFFSET_MASK))
        if not barrier or self.ordering.clocks[warp, barrier.creator, GENERIC] < barrier.created:
            raise Violation(
                f"the mbarrier at shared address {address & OFFSET_MASK} of rank {rank} may not be"
                " initialised yet",
                "Put a barrier after mbarrier.init: of the cluster, if other blocks use it.",
                thread,
            )
        return barrier

    def agent(self, barrier: Mbarrier) -> int:
        """The column of the copies that signal this barrier."""
        if barrier.agent is None:
            barrier.agent = self.ordering.column(f"the copy that signals {barrier}", barrier.block)
        return barrier.agent

    def release(self, barrier: Mbarrier, warps: int | list[int], column: int | None) -> None:
        """Whoever sees this phase end will know what the warps know, and the agent's work."""
        barrier.gathering = self.ordering.released(warps, barrier.gathering)
        if column is not None:
            barrier.gathering[column] = self.ordering.now
        self.wave.changes += 1

    def arrive(self, barrier: Mbarrier, thread: int, count: int, column: int | None = None) -> None:
        if not barrier.observed:
            raise Violation(
                f"arrival at {barrier} before any wait has seen phase {barrier.phase - 1} end",
                "Check the arrival count, and that the ring waits before it reuses a stage.",
                thread,
            )
        if not 0 < count <= barrier.pending:
            raise Violation(f"{count} arrivals come in {barrier.state()}", threads=thread)
        ordering, warp = self.ordering, thread // WARP
        self.release(barrier, warp, column)
        if column is None and barrier.block != warp // self.wave.warps:
            ordering.needed[barrier.block, ordering.own_column[warp]] = ordering.now
        barrier.pending -= count
        barrier.end_phase_if_complete()

    def expect(self, barrier: Mbarrier, size: int) -> None:
        barrier.bytes += size
        barrier.line = self.wave.line
        if abs(barrier.bytes) > MAX_COUNT:
            raise Violation(f"an mbarrier cannot count {barrier.bytes} bytes")
        barrier.end_phase_if_complete()

    def deliver(self, barriers: list[Mbarrier], threads: Sequence[int], sizes: list[int]) -> None:
        """The threads' copies have landed."""
        landed: dict[Mbarrier, list[int]] = defaultdict(list)
        for index, barrier in enumerate(barriers):
            landed[barrier].append(index)
        for barrier, copies in landed.items():
            column = self.agent(barrier)
            self.release(barrier, [threads[index] // WARP for index in copies], column)
            self.ordering.needed[barrier.block, column] = self.ordering.now
            self.expect(barrier, -sum(sizes[index] for index in copies))

    def observe(self, barrier: Mbarrier, thread: int) -> None:
        barrier.observed = True
        self.ordering.acquire(thread // WARP, barrier.published)

    def check_exit(self) -> None:
        for barrier in self.all.values():
            if barrier.bytes:
                self.wave.line = barrier.line
                threads = barrier.block * self.wave.warps * WARP
                raise Violation(f"a block exits in {barrier.state()}", threads=threads)
