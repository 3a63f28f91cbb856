"""The blocks that are resident together, and all their state but the registers."""

import math
from functools import cached_property

import numpy as np

from warpfuse.simulator.arguments import AddressSpace
from warpfuse.simulator.barriers import Barriers
from warpfuse.simulator.counters import Counters
from warpfuse.simulator.geometry import RESERVED_SHARED_BYTES, Geometry
from warpfuse.simulator.global_memory import GlobalMemory
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.local_memory import LocalMemory
from warpfuse.simulator.mbarriers import Mbarriers
from warpfuse.simulator.ordering import Ordering
from warpfuse.simulator.placement import Placement, coordinates
from warpfuse.simulator.register_pool import RegisterPool
from warpfuse.simulator.shared_memory import RANK_SHIFT, SharedMemory
from warpfuse.simulator.tensor_memory import TensorMemory
from warpfuse.simulator.values import WARP, Array, uniform


class Wave:
    def __init__(
        self, geometry: Geometry, placement: Placement, space: AddressSpace, counters: Counters
    ) -> None:
        self.geometry: Geometry = geometry
        self.placement: Placement = placement
        self.kernel, self.counters = geometry.kernel, counters
        self.memory = GlobalMemory(self, space)
        self.blocks, self.cluster_size = placement.blocks, math.prod(geometry.cluster)
        self.warps: int = geometry.warps
        self.line = self.kernel.entry.line  # The instruction that is running.
        self.changes = 0  # Grows with each write to memory, so that an idle loop can be told.

        self.rank: Array = placement.ranks if self.cluster_size > 1 else uniform(0, np.int64)
        threads = np.arange(self.warps * WARP).reshape(1, 1, -1, WARP)
        self.thread_index: list[Array] = coordinates(threads, geometry.block)
        self.alive = Lanes((self.blocks, self.warps, WARP), threads < math.prod(geometry.block))
        self.bases = {
            **{name: uniform(base, np.int64) for name, base in space.bases.items()},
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

    def uses(self, part: str) -> bool:
        return part in vars(self)

    def retire(self, lanes: Lanes) -> None:
        self.alive = self.alive.where(~lanes.mask)
        if self.uses("barriers"):
            self.barriers.notice_exits()

    def finish(self) -> None:
        """Checks that no block left anything behind."""
        for part in ("mbarriers", "tensor_memory", "ordering"):
            if self.uses(part):
                getattr(self, part).check_exit()
