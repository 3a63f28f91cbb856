"""A wave's accesses to global memory: checked, counted and logged."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.arguments import WINDOW_SHIFT, AddressSpace, Region
from warpfuse.simulator.global_races import Touch
from warpfuse.simulator.lanes import agreed
from warpfuse.simulator.values import Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

STORED = "a value stored to global memory"


class GlobalMemory:
    def __init__(self, wave: "Wave", space: AddressSpace) -> None:
        self.wave, self.space = wave, space
        self.log: list[Touch] = []

    def touch(
        self,
        region: Region,
        threads: Array,
        addresses: Array,
        length: int,
        data: Array | None,
        counted: bool = False,
    ) -> None:
        """Every plain access comes through here: a write with its `data`, a read with none."""
        region.check(addresses, length, threads, write=data is not None)
        if region.position is not None:
            wave = self.wave
            totals = wave.counters.bytes_read if data is None else wave.counters.bytes_written
            totals[region.position] += len(addresses) * length
            if counted:
                wave.counters.global_accesses[length] += len(addresses)
            self.log.append(
                Touch(wave.line, wave.placement, threads, region, addresses, length, data)
            )

    def split(self, addresses: Array) -> Iterator[tuple[Array | slice, Region]]:
        """The regions that the addresses lie in, and which of them lie in each."""
        windows = addresses >> WINDOW_SHIFT
        parts: list[Array | slice] = [slice(None)]
        if (windows != windows[0]).any():
            parts = [windows == window for window in np.unique(windows)]
        return ((part, self.space.region(int(addresses[part][0]))) for part in parts)

    def is_table(self, addresses: Array) -> bool:
        """Whether all addresses lie among the module's own variables."""
        bases = [base >> WINDOW_SHIFT for base in self.space.bases.values()]
        return bool(np.isin(addresses >> WINDOW_SHIFT, bases).all())

    def read(self, threads: Array, addresses: Array, length: int, counted: bool = False) -> Array:
        """As (world, thread, byte). `counted` is for the threads' own accesses."""
        result = np.empty(len(addresses), f"V{length}")
        for part, region in self.split(addresses):
            self.touch(region, threads[part], addresses[part], length, None, counted)
            result[part] = region.ranges(length)[addresses[part] - region.start]
        return result.view(np.uint8).reshape(1, -1, length)

    def write(self, threads: Array, addresses: Array, data: Array, counted: bool = False) -> None:
        length, data = data.shape[2], agreed(data, threads, STORED)
        for part, region in self.split(addresses):
            self.touch(region, threads[part], addresses[part], length, data[part], counted)
            ranges = region.ranges(length)
            ranges[addresses[part] - region.start] = data[part].view(ranges.dtype)[:, 0]
