"""Runs a grid, one wave of resident blocks after another."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from warpfuse.simulator.arguments import AddressSpace, Argument
from warpfuse.simulator.counters import Counters
from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.geometry import Dimensions, Geometry
from warpfuse.simulator.global_races import Touch, check_global_races
from warpfuse.simulator.linker import load
from warpfuse.simulator.placement import Placement
from warpfuse.simulator.scheduler import run_wave
from warpfuse.simulator.values import WARP
from warpfuse.simulator.wave import Wave

MAX_BLOCKS = 1 << 24
# Blocks that cannot see each other run in waves no larger than this, to stay in the CPU's caches.
WAVE_WARPS = 1024
WAVE_SHARED_BYTES = 4 << 20


def launch(
    ptx: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Argument],
    shared_bytes: int = 0,
    cluster: int | Sequence[int] = (1, 1, 1),
    *,
    kernel: str | None = None,
    seed: int = 0,
    resident_blocks: int | None = None,
    max_steps: int = 10_000_000,
) -> Counters:
    """Runs a kernel on the CPU, and raises `Fault` if it does anything undefined.

    `args` are NumPy arrays (passed as pointers and changed in place), NumPy scalars and tensor
    maps. `kernel` picks an entry where the PTX has several. `seed` sets the order of the blocks,
    and `resident_blocks` how many run at once; by default, as many as the target holds.
    `max_steps` bounds the instructions that those blocks step through together.
    """
    loaded = load(ptx, kernel)
    counters = Counters()
    try:
        shapes = dimensions(grid), dimensions(block), dimensions(cluster)
        geometry = Geometry(loaded, *shapes, shared_bytes)
        geometry.check()
        require(math.prod(geometry.grid) <= MAX_BLOCKS, f"a grid is limited to {MAX_BLOCKS} blocks")
        space = AddressSpace(loaded, args)
    except Violation as violation:
        raise loaded.entry.line.fault(violation.cause, violation.remedy) from None
    order = np.random.default_rng(seed).permutation(math.prod(geometry.clusters))
    at_once = max(1, (resident_blocks or wave_blocks(geometry)) // math.prod(geometry.cluster))
    log: list[Touch] = []
    team_warps = 1  # Without barriers, not even the warps of a block are ordered.
    for start in range(0, len(order), at_once):
        placement = Placement(geometry, order[start : start + at_once], start)
        wave = Wave(geometry, placement, space, counters)
        run_wave(wave, max_steps)
        log += wave.memory.log
        if wave.uses("ordering"):
            team_warps = wave.warps * wave.cluster_size
        vars(wave).clear()  # Its parts point back at it, and are too large to leave around.
    if not loaded.storage.talks_across_blocks:
        check_global_races(log, team_warps * WARP)
    return counters


def dimensions(shape: int | Sequence[int]) -> Dimensions:
    given = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    return given + (1,) * (3 - len(given))


def wave_blocks(geometry: Geometry) -> int:
    if geometry.kernel.storage.talks_across_blocks:
        return geometry.resident_blocks
    cached = min(WAVE_WARPS // geometry.warps, WAVE_SHARED_BYTES // geometry.shared_end)
    return min(geometry.resident_blocks, cached)
