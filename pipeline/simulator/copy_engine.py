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


class Copy(ABC):
    """One thread's copy of `size` bytes, whose near end is at a shared address."""

    def __init__(
        self, wave: "Wave", thread: int, address: int, size: int, swizzle: int = 0
    ) -> None:
        self.wave, self.thread, self.address = wave, thread, address
        self.size, self.swizzle = size, swizzle
        self.require_multiple("size", size, CHUNK)
        self.require_multiple("shared address", address & OFFSET_MASK, CHUNK)

    def require_multiple(self, what: str, value: int, multiple: int) -> None:
        if value % multiple:
            cause = f"misaligned bulk copy: its {what}, {value}, is not a multiple of {multiple}"
            raise Violation(cause, threads=self.thread)

    @abstractmethod
    def fetch(self, barrier_column: int) -> Array:
        """The far end's bytes, as (world, ...)."""

    def put(self, data: Array) -> None:
        raise NotImplementedError

    def chunks(self, address: int, peers: bool) -> Array:
        """The offsets in shared memory of the copy's 16-byte chunks."""
        start = self.wave.shared.locate(self.thread, np.array([address]), self.size, peers)
        return swizzled(start + np.arange(0, self.size, CHUNK), self.swizzle)

    def read_shared(self, address: int, column: int) -> Array:
        offsets, by = self.chunks(address, peers=False), Access(self.thread, column, ASYNC)
        self.wave.shared.keep_alive(offsets[:1], by)
        return self.wave.shared.read(offsets, CHUNK, by)

    def load(self, barrier_address: int, receivers: int, peers: bool) -> None:
        """Fills the near end and signals the barrier: in each rank of `receivers`, if any."""
        shared, mbarriers = self.wave.shared, self.wave.mbarriers
        ends = zip(
            multicast(self.address, receivers), multicast(barrier_address, receivers), strict=True
        )
        data = None
        for address, signal in ends if self.size else []:
            offsets, barrier = (
                self.chunks(address, peers),
                mbarriers.find(self.thread, signal, peers),
            )
            require(offsets[0] // shared.pitch == barrier.block, APART, threads=self.thread)
            column = mbarriers.agent(barrier)
            if data is None:
                data = self.fetch(column)
                data = data.reshape(len(data), -1, CHUNK)
            shared.write(offsets, data, Access(self.thread, column, ASYNC))
            mbarriers.deliver(barrier, self.thread, self.size)

    def store(self) -> None:
        if self.size:
            column = self.wave.ordering.queue_column(QUEUE, self.thread // WARP)
            self.put(self.read_shared(self.address, column))
            self.wave.changes += 1


class LinearCopy(Copy):
    def __init__(self, wave: "Wave", thread: int, address: int, far: int, size: int) -> None:
        super().__init__(wave, thread, address, size)
        self.require_multiple("other address", far, CHUNK)
        self.far = far

    def fetch(self, barrier_column: int) -> Array:
        return self.wave.memory.span(self.far, self.size, self.thread)[None]

    def put(self, data: Array) -> None:
        data = agreed(data, self.thread, STORED).reshape(1, -1)
        self.wave.memory.span(self.far, self.size, self.thread, data)[:] = data


class PeerCopy(LinearCopy):
    """The near end is in another block, and the far end in the thread's own."""

    def fetch(self, barrier_column: int) -> Array:
        return self.read_shared(self.far, barrier_column)


class BoxCopy(Copy):
    def __init__(self, wave: "Wave", thread: int, address: int, where: int, *corner: int) -> None:
        if where not in wave.memory.space.tensor_maps:
            raise Violation(f"there is no tensor map at address {where:#x}", threads=thread)
        self.map, self.region = wave.memory.space.tensor_maps[where]
        self.corner, swizzle, row = corner, self.map.swizzle, self.map.box_shape[-1]
        super().__init__(wave, thread, address, self.map.box_bytes, swizzle)
        rank = len(self.map.extents)
        require(len(corner) == rank, f"{len(corner)} coordinates for a tensor map of rank {rank}")
        require(swizzle in (0, row), f"a box row of {row} bytes is narrower than its swizzle")
        self.require_multiple("shared address", address & OFFSET_MASK, 128)
        self.require_multiple("innermost start in bytes", corner[0] * self.map.element_bytes, CHUNK)

    def window(self, offset: int, shape: tuple[int, ...], data: Array | None = None) -> Array:
        """The bytes in global memory of the box's part that lies inside the tensor."""
        region, strides = self.region, self.map.byte_strides
        rows = np.array([region.pointer + offset])
        for extent, stride in zip(shape[:-1], strides, strict=False):
            rows = np.add.outer(rows, np.arange(extent) * stride).ravel()
        self.wave.memory.touch(region, np.array([self.thread]), rows, shape[-1], data)
        return np.ndarray(shape, np.uint8, region.bytes, rows[0] - region.start, strides)

    def fetch(self, barrier_column: int) -> Array:
        box = np.zeros(self.map.box_shape, np.uint8)
        offset, inside = self.map.clip(self.corner, store=False)
        if box[inside].size:
            box[inside] = self.window(offset, box[inside].shape)
        return box[None]

    def put(self, data: Array) -> None:
        require(min(self.corner) >= 0, f"a tensor store cannot start at {self.corner}")
        offset, inside = self.map.clip(self.corner, store=True)
        data = data.reshape(-1, *self.map.box_shape)[:, *inside]
        if data.size:
            data = agreed(data, self.thread, STORED)
            self.window(offset, data.shape, data.reshape(-1, data.shape[-1]))[...] = data
