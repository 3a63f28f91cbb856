"""Bulk copies: between shared memory and a range or a box of global memory, or to a peer."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.global_memory import STORED
from warpfuse.simulator.lanes import agreed
from warpfuse.simulator.ordering import ASYNC, Access
from warpfuse.simulator.shared_memory import OFFSET_MASK, multicast
from warpfuse.simulator.tensor_map import swizzled
from warpfuse.simulator.values import WARP, Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

CHUNK = 16
QUEUE = "bulk store"
APART = "the data and the mbarrier that it signals lie in different blocks"


class Copies(ABC):
    """One copy of `size` bytes for each of some threads. The near ends are shared addresses."""

    def __init__(
        self, wave: "Wave", threads: Array, near: Array, size: int, swizzle: int = 0
    ) -> None:
        self.wave, self.threads, self.near = wave, threads, near
        self.size, self.swizzle = size, swizzle
        require(
            size <= wave.shared.end, f"out-of-bounds bulk copy of {size} bytes", threads=threads
        )
        self.require_multiple("size", np.full(len(threads), size), CHUNK)
        self.require_multiple("shared address", near & OFFSET_MASK, CHUNK)

    def require_multiple(self, what: str, values: Array, multiple: int) -> None:
        if (wrong := values % multiple != 0).any():
            cause = f"its {what}, {values[wrong][0]}, is not a multiple of {multiple}"
            raise Violation(f"misaligned bulk copy: {cause}", threads=self.threads[wrong])

    @abstractmethod
    def fetch(self, by: Access) -> Array:
        """The far ends' bytes, as (world, copy, ...)."""

    @abstractmethod
    def put(self, data: Array) -> None:
        """The inverse of `fetch`."""

    def access(self, columns: list[int]) -> Access:
        return Access(self.threads[:, None], np.array(columns)[:, None], ASYNC)

    def chunks(self, addresses: Array, peers: bool) -> Array:
        """The offsets in shared memory, as (copy, chunk of 16 bytes)."""
        starts = self.wave.shared.locate(self.threads, addresses, self.size, peers)
        return swizzled(starts[:, None] + np.arange(0, self.size, CHUNK), self.swizzle)

    def read_shared(self, addresses: Array, by: Access) -> Array:
        offsets = self.chunks(addresses, peers=False)
        self.wave.shared.keep_alive(offsets[:, 0], by)
        data = self.wave.shared.read(offsets.ravel(), CHUNK, by)
        return data.reshape(-1, len(offsets), self.size)

    def load(self, signals: Array, receivers: int, peers: bool) -> None:
        """Fills the near ends and signals the mbarriers: in each rank of `receivers`, if any."""
        shared, mbarriers, threads = self.wave.shared, self.wave.mbarriers, self.threads.tolist()
        ends = zip(multicast(self.near, receivers), multicast(signals, receivers), strict=True)
        data = None
        for addresses, places in ends if self.size else []:
            offsets = self.chunks(addresses, peers)
            barriers = [
                mbarriers.find(*pair, peers) for pair in zip(threads, places.tolist(), strict=True)
            ]
            apart = offsets[:, 0] // shared.pitch != [barrier.block for barrier in barriers]
            require(not apart.any(), APART, threads=self.threads[apart])
            by = self.access([mbarriers.agent(barrier) for barrier in barriers])
            data = self.fetch(by) if data is None else data
            shared.write(offsets.ravel(), data.reshape(len(data), -1, CHUNK), by)
            mbarriers.deliver(barriers, threads, [self.size] * len(threads))

    def store(self) -> None:
        if self.size:
            warps = (self.threads // WARP).tolist()
            by = self.access([self.wave.ordering.queue_column(QUEUE, warp) for warp in warps])
            self.put(self.read_shared(self.near, by))
            self.wave.changes += 1


class LinearCopies(Copies):
    def __init__(self, wave: "Wave", threads: Array, near: Array, size: int, far: Array) -> None:
        super().__init__(wave, threads, near, size)
        self.require_multiple("other address", far, CHUNK)
        self.far = far

    def fetch(self, by: Access) -> Array:
        return self.wave.memory.read(self.threads, self.far, self.size)

    def put(self, data: Array) -> None:
        self.wave.memory.write(self.threads, self.far, data)


class PeerCopies(LinearCopies):
    """The near ends are in other blocks, and the far ends in the threads' own."""

    def fetch(self, by: Access) -> Array:
        return self.read_shared(self.far, by)


class BoxCopies(Copies):
    def __init__(
        self, wave: "Wave", threads: Array, near: Array, where: int, *corner: Array
    ) -> None:
        if where not in wave.memory.space.tensor_maps:
            raise Violation(f"there is no tensor map at address {where:#x}", threads=threads)
        self.map, self.region = wave.memory.space.tensor_maps[where]
        swizzle, row, rank = self.map.swizzle, self.map.box_shape[-1], len(self.map.extents)
        super().__init__(wave, threads, near, self.map.box_bytes, swizzle)
        require(len(corner) == rank, f"{len(corner)} coordinates for a tensor map of rank {rank}")
        require(swizzle in (0, row), f"a box row of {row} bytes is narrower than its swizzle")
        self.require_multiple("shared address", near & OFFSET_MASK, 128)
        self.require_multiple("innermost start in bytes", corner[0] * self.map.element_bytes, CHUNK)
        self.corners = np.transpose(corner).tolist()

    def window(self, index: int, offset: int, shape: tuple[int, ...], data: Array | None) -> Array:
        """The bytes in global memory of a box's part that lies inside the tensor."""
        region, strides = self.region, self.map.byte_strides
        rows = np.array([region.pointer + offset])
        for extent, stride in zip(shape[:-1], strides, strict=False):
            rows = np.add.outer(rows, np.arange(extent) * stride).ravel()
        self.wave.memory.touch(region, self.threads[index, None], rows, shape[-1], data)
        return np.ndarray(shape, np.uint8, region.bytes, rows[0] - region.start, strides)

    def fetch(self, by: Access) -> Array:
        boxes = np.zeros((1, len(self.corners), *self.map.box_shape), np.uint8)
        for index, corner in enumerate(self.corners):
            offset, inside = self.map.clip(corner, store=False)
            if (part := boxes[0, index][inside]).size:
                part[...] = self.window(index, offset, part.shape, None)
        return boxes

    def put(self, data: Array) -> None:
        boxes = data.reshape(*data.shape[:2], *self.map.box_shape)
        for index, (thread, corner) in enumerate(zip(self.threads, self.corners, strict=True)):
            require(min(corner) >= 0, f"a tensor store cannot start at {corner}", threads=thread)
            offset, inside = self.map.clip(corner, store=True)
            if (part := boxes[:, index][(slice(None), *inside)]).size:
                part = agreed(part, thread, STORED)
                self.window(index, offset, part.shape, part.reshape(-1, part.shape[-1]))[...] = part
