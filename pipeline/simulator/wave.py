"""The blocks that are resident together, and all their state but the registers."""

import math
from functools import cached_property

import numpy as np

from warpfuse.simulator.barriers import Barriers
from warpfuse.simulator.counters import Counters
from warpfuse.simulator.geometry import RESERVED_SHARED_BYTES, Geometry
from warpfuse.simulator.global_memory import GlobalMemory
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.local_memory import LocalMemory
from warpfuse.simulator.mbarriers import Mbarriers
from warpfuse.simulator.ordering import Ordering
from warpfuse.simulator.register_pool import RegisterPool
from warpfuse.simulator.shared_memory import RANK_SHIFT, SharedMemory
from warpfuse.simulator.tensor_memory import TensorMemory
from warpfuse.simulator.values import WARP, Array, uniform


class Wave:
    """Blocks are numbered within the wave, a cluster's blocks one after another by rank."""

    def __init__(
        self, geometry: Geometry, clusters: Array, memory: GlobalMemory, counters: Counters
    ) -> None:
        self.geometry, self.kernel = geometry, geometry.kernel
        self.memory, self.counters = memory, counters
        self.cluster_size = math.prod(geometry.cluster)
        self.blocks, self.warps = len(clusters) * self.cluster_size, geometry.warps
        self.line = self.kernel.entry.line  # The instruction that is running.
        self.changes = 0  # Grows with each write to memory, so that an idle loop can be told.

        ranks = np.arange(self.blocks).reshape(1, -1, 1, 1) % self.cluster_size
        self.rank = ranks if self.cluster_size > 1 else uniform(0, np.int64)
        origins = clusters.repeat(self.cluster_size).reshape(ranks.shape)
        self.block_index = [
            origin * extent + within
            for origin, extent, within in zip(
                coordinates(origins, geometry.clusters),
                geometry.cluster,
                coordinates(ranks, geometry.cluster),
                strict=True,
            )
        ]
        threads = np.arange(self.warps * WARP).reshape(1, 1, -1, WARP)
        self.thread_index = coordinates(threads, geometry.block)
        self.alive = Lanes((self.blocks, self.warps, WARP), threads < math.prod(geometry.block))
        self.bases = {
            **{space: uniform(base, np.int64) for space, base in memory.bases.items()},
            "local": uniform(0, np.int64),
            "shared": (self.rank << RANK_SHIFT) + RESERVED_SHARED_BYTES,
            "dynamic": (self.rank << RANK_SHIFT) + geometry.dynamic_start,
        }

    # Most kernels need few of these parts, so each is built on its first use.

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering(self)

    @cached_property
    def shared(self) -> SharedMemory:
        return SharedMemory(self)

    @cached_property
    def local(self) -> LocalMemory:
        return LocalMemory(self)

    @cached_property
    def barriers(self) -> Barriers:
        return Barriers(self)

    @cached_property
    def mbarriers(self) -> Mbarriers:
        return Mbarriers(self)

    @cached_property
    def register_pool(self) -> RegisterPool:
        return RegisterPool(self)

    @cached_property
    def tensor_memory(self) -> TensorMemory:
        return TensorMemory(self)

    def retire(self, lanes: Lanes) -> None:
        self.alive = self.alive.where(~lanes.mask)
        if "barriers" in vars(self):
            self.barriers.notice_exits()

    def finish(self) -> None:
        """Checks that no block left anything behind."""
        for part in ("mbarriers", "tensor_memory", "ordering"):
            if part in vars(self):
                getattr(self, part).check_exit()

    def block_name(self, block: int) -> str:
        return f"block {tuple(int(axis.flat[block]) for axis in self.block_index)}"

    def describe(self, threads: Array) -> str:
        """For example, "threads 0-31, 64 of block (2, 0, 0) and 3 more blocks"."""
        blocks, within = np.divmod(np.unique(threads), self.warps * WARP)
        within = within[blocks == blocks[0]]
        runs = np.split(within, np.flatnonzero(np.diff(within) > 1) + 1)
        spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
        listed = ", ".join(spans[:6] + ["..."] * (len(spans) > 6))
        others = len(np.unique(blocks)) - 1
        more = f" and {others} more block{'s' * (others > 1)}" if others else ""
        return f"thread{'s' * (len(within) > 1)} {listed} of {self.block_name(blocks[0])}{more}"


def coordinates(index: Array, shape: tuple[int, ...]) -> list[Array]:
    return [index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])]
