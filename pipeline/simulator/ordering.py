"""Happens-before order within a cluster, as vector clocks.

An *agent* is a warp, or a stream of asynchronous work that is waited for as one: the copies that
signal an mbarrier, a warp's bulk stores, a warpgroup's MMAs. Each agent of each block of the
cluster has a column. A warp's clock holds, per column, the time up to which that agent's work is
known to be done: once for the generic proxy, and once for what a fence has passed on to the
asynchronous proxy.

Asynchronous work is carried out when it is issued, but stays unknown to every warp until a wait
says otherwise. So a missing wait is found whatever the interleaving.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from warpfuse.simulator.faults import Line, Violation, require
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.values import WARP, Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

GENERIC, ASYNC = 0, 1
MAX_PENDING_GROUPS = 16
COLUMN_BITS = 16


class Access(NamedTuple):
    """Who touches memory. Each field is one number, or a column with a row per address."""

    thread: Array | int  # It issued the access, which therefore follows all that it knows of.
    column: Array | int  # The agent that carries it out.
    proxy: int


class Ordering:
    def __init__(self, wave: "Wave") -> None:
        self.wave, self.ranks = wave, wave.cluster_size
        self.agents = {f"warp {warp}": warp for warp in range(wave.warps)}
        blocks, warps = np.divmod(np.arange(wave.blocks * wave.warps), wave.warps)
        self.own_column = warps * self.ranks + blocks % self.ranks
        self.clocks = np.zeros((len(warps), wave.warps * self.ranks, 2), np.int32)
        # Per block and column, the last time that the agent needed the block's memory.
        self.needed = np.zeros((wave.blocks, wave.warps * self.ranks), np.int32)
        self.history: list[Line] = [wave.line]  # The instruction at each time.
        self.commits: dict[str, Array] = {}

    @property
    def now(self) -> int:
        return len(self.history) - 1

    def tick(self, lanes: Lanes) -> None:
        """Starts a new moment, at which the warps of `lanes` act."""
        self.history.append(self.wave.line)
        warps = lanes.distinct_warps
        self.clocks[warps, self.own_column[warps], GENERIC] = self.now

    def by_threads(self, lanes: Lanes) -> Access:
        self.tick(lanes)
        return Access(lanes.threads[:, None], self.own_column[lanes.warps][:, None], GENERIC)

    def column(self, agent: str, block: int) -> int:
        if agent not in self.agents:
            require(
                self.clocks.shape[1] < 1 << COLUMN_BITS - 1, "a cluster uses too many mbarriers"
            )
            self.agents[agent] = len(self.agents)
            self.clocks = widen(self.clocks, self.ranks)
            self.needed = widen(self.needed, self.ranks)
        return self.agents[agent] * self.ranks + block % self.ranks

    def name(self, column: int) -> str:
        agent, rank = divmod(column, self.ranks)
        return list(self.agents)[agent] + (f" of rank {rank}" if self.ranks > 1 else "")

    def released(self, warps: int | list[int], onto: Array | None) -> Array:
        """A new clock: `onto`, joined with all that the warps know."""
        known = self.clocks[warps]
        clock = known.max(axis=0) if isinstance(warps, list) else known.copy()
        if onto is not None:
            np.maximum(clock[: len(onto)], onto, out=clock[: len(onto)])
        return clock

    def acquire(self, warp: int, clock: Array | None) -> None:
        if clock is not None:
            own = self.clocks[warp, : len(clock)]
            np.maximum(own, clock, out=own)

    def join_blocks(self) -> None:
        """A barrier of all warps, in every block at once."""
        clocks = self.clocks.reshape(self.wave.blocks, self.wave.warps, -1)
        clocks[...] = clocks.max(axis=1, keepdims=True)

    def fence_proxy(self, lanes: Lanes) -> None:
        warps = lanes.distinct_warps
        self.clocks[warps, :, ASYNC] = self.clocks[warps, :, GENERIC]

    def queue_column(self, queue: str, warp: int) -> int:
        """The agent for a warp's work in a queue with commit groups. MMAs go by warpgroup."""
        block, within = divmod(warp, self.wave.warps)
        owner = f"warpgroup {within // 4}" if queue == "wgmma" else f"warp {within}"
        return self.column(f"the {queue} of {owner}", block)

    def commit_times(self, queue: str) -> Array:
        """Per thread, when it committed its groups, the newest first."""
        if queue not in self.commits:
            self.commits[queue] = np.zeros((len(self.clocks) * WARP, MAX_PENDING_GROUPS), np.int32)
        return self.commits[queue]

    def commit_group(self, queue: str, lanes: Lanes) -> None:
        times = self.commit_times(queue)
        times[lanes.threads, 1:] = times[lanes.threads, :-1]
        times[lanes.threads, 0] = self.now

    def wait_group(self, queue: str, lanes: Lanes, pending: int) -> None:
        done = lanes.spread(self.commit_times(queue)[None, lanes.threads, pending])
        latest = done.max(axis=3).ravel()
        for warp in np.flatnonzero(latest).tolist():
            column = self.queue_column(queue, warp)
            self.clocks[warp, column] = np.maximum(self.clocks[warp, column], latest[warp])

    def check_exit(self) -> None:
        known = self.clocks[..., GENERIC].reshape(self.wave.blocks, self.wave.warps, -1).max(axis=1)
        for block, column in np.argwhere(self.needed > known)[:1].tolist():
            self.wave.line = self.history[self.needed[block, column]]
            raise Violation(
                f"a block may exit while {self.name(column)} still uses its shared memory",
                "Wait for that work before the exit, or end with a cluster barrier.",
                block * self.wave.warps * WARP + np.arange(self.wave.warps * WARP),
            )


def widen(table: Array, columns: int) -> Array:
    return np.concatenate([table, np.zeros_like(table[:, :columns])], axis=1)
