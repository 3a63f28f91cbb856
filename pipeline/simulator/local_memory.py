"""Each thread's stack, and the storage that all on-chip memories share."""

from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.faults import Violation
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.names import round_up
from warpfuse.simulator.values import WARP, Array, junk_bytes, settle

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave


class Scratch:
    """Bytes that start uninitialised, in both worlds. Data is (world, access, byte)."""

    def __init__(self, size: int) -> None:
        self.bytes = junk_bytes(size)

    def read(self, offsets: Array, width: int) -> Array:
        cells = self.bytes.view(f"V{width}").take(offsets >> width.bit_length() - 1, axis=1)
        return (
            settle(cells.view(f"u{min(width, 8)}")).view(np.uint8).reshape(-1, len(offsets), width)
        )

    def write(self, offsets: Array, data: Array, only_world: int | None = None) -> None:
        width = data.shape[2]
        indices, values = offsets >> width.bit_length() - 1, data.view(f"V{width}")
        for world, cells in enumerate(self.bytes.view(f"V{width}")):
            if only_world in (None, world):
                cells.put(indices, values[world % len(values)])


class LocalMemory:
    def __init__(self, wave: "Wave") -> None:
        self.size = wave.kernel.storage.sizes.get("local", 0)
        self.pitch = round_up(self.size, 32)
        self.scratch = Scratch(wave.blocks * wave.warps * WARP * self.pitch)

    def locate(self, lanes: Lanes, addresses: Array, width: int) -> Array:
        if (outside := (addresses < 0) | (addresses > self.size - width)).any():
            raise Violation(
                f"out-of-bounds access of {width} bytes at offset {addresses[outside][0]}"
                f" of local memory, which has {self.size} bytes",
                threads=lanes.threads[outside],
            )
        return lanes.threads * self.pitch + addresses

    def load(self, lanes: Lanes, addresses: Array, width: int) -> Array:
        return self.scratch.read(self.locate(lanes, addresses, width), width)

    def store(self, lanes: Lanes, addresses: Array, data: Array, world: int | None) -> None:
        self.scratch.write(self.locate(lanes, addresses, data.shape[2]), data, world)
