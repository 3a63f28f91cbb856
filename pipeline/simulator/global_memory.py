"""A wave's accesses to global memory: checked, counted and logged."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.arguments import WINDOW_SHIFT, AddressSpace, Region
from warpfuse.simulator.global_races import Touch
from warpfuse.simulator.lanes import Lanes, agreed
from warpfuse.simulator.values import Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

STORED = "a value stored to global memory"


class GlobalMemory:
    def __init__(self, wave: "Wave", space: AddressSpace) -> None:
        self.wave, self.space = wave, space
        self.log: list[Touch] = []

    def touch(
        self, region: Region, threads: Array, addresses: Array, length: int, data: Array | None
    ) -> None:
        """Every plain access comes through here: a write with its `data`, a read with none."""
        region.check(addresses, length, threads, write=data is not None)
        if region.position is not None:
            wave = self.wave
            totals = wave.counters.bytes_read if data is None else wave.counters.bytes_written
            totals[region.position] += len(addresses) * length
            self.log.append(
                Touch(wave.line, wave.placement, threads, region, addresses, length, data)
            )

    def span(self, address: int, size: int, thread: int, data: Array | None = None) -> Array:
        """The bytes that one bulk copy moves."""
        region = self.space.region(address)
        self.touch(region, np.array([thread]), np.array([address]), size, data)
        return region.bytes[address - region.start :][:size]

    def split(self, addresses: Array, width: int) -> Iterator[tuple[Array | slice, Region]]:
        """The regions that one instruction's threads touch, and which of them touch each."""
        windows = addresses >> WINDOW_SHIFT
        parts: list[Array | slice] = [slice(None)]
        if (windows != windows[0]).any():
            parts = [windows == window for window in np.unique(windows)]
        for part in parts:
            chosen = addresses[part]
            region = self.space.region(int(chosen[0]))
            if region.position is not None:
                self.wave.counters.global_accesses[width] += len(chosen)
            yield part, region

    def load(self, lanes: Lanes, addresses: Array, width: int) -> Array:
        result = np.empty(len(addresses), f"V{width}")
        for part, region in self.split(addresses, width):
            self.touch(region, lanes.threads[part], addresses[part], width, None)
            result[part] = np.take(*region.cells(addresses[part], width))
        return result.view(np.uint8).reshape(1, -1, width)

    def store(self, lanes: Lanes, addresses: Array, data: Array) -> None:
        width, data = data.shape[2], agreed(data, lanes.threads, STORED)
        for part, region in self.split(addresses, width):
            self.touch(region, lanes.threads[part], addresses[part], width, data[part])
            np.put(*region.cells(addresses[part], width), data[part].view(f"V{width}"))
