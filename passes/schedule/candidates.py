"""The fastest few combinations of a tiling and a way to run it."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.target import WARPGROUP
from warpfuse.passes.schedule.cost import load_of, memory_nanoseconds, nanoseconds
from warpfuse.passes.schedule.demands import Demands
from warpfuse.passes.schedule.occupancy import MAX_ROLE_BLOCKS, occupancy
from warpfuse.passes.schedule.tilings import Tiling, tilings
from warpfuse.passes.schedule.work import Way, Work

KEPT = 32


@dataclass(frozen=True)
class Candidate:
    unmet: tuple[bool, ...]  # For each thing that the options ask, whether it falls short.
    time: float
    memory_time: float  # What a cut could shorten: its accesses, or all of it if it reads twice.
    tiling: Tiling
    loop: tuple[int, ...]
    splits: int
    budget: Budget
    way: Way
    lookahead: int
    head_start: int


@functools.lru_cache(maxsize=256)
def candidates(
    demands: Demands, row: int | None, settings: Settings, is_cached: bool
) -> tuple[Candidate, ...]:
    """Fastest first. If what the kernel reads `is_cached`, none prefetches."""
    # A streamed row is never whole on chip, so nothing can be kept for its columns.
    streamable = not any(
        each.reduced != {row} and row in each.kept | each.reduced for each in demands.reductions
    )
    tiles = [
        each for each in tilings(demands, row, settings.target) if streamable or not each.streamed
    ]
    if not tiles:
        return ()
    ways = _ways(demands, row, settings)
    ways += [way._replace(prefetch=True) for way in ways if not way.role_blocks and not is_cached]
    work = Work(demands, tiles, ways, settings)
    fit = occupancy(work, settings.target)
    load = load_of(work, fit)
    possible = fit.possible & ~(work.streamed & (work.recompute | work.prefetch))
    # What the options ask for comes first, wherever some candidate can give it.
    wishes = [work.roles] * bool(settings.warp_specialize)
    if settings.tma:
        wishes += [
            fit.spilled == 0,
            *(fits for each, fits in work.copied.items() if each.copy_axes),
        ]
    wishes += [work.threads % WARPGROUP == 0] * bool(settings.warp_specialize)
    unmet = []
    for wish in wishes:
        unmet.append(not (possible & wish).any())
        possible = possible if unmet[-1] else possible & wish
    total = nanoseconds(load, fit, settings.target)
    accesses = memory_nanoseconds(load, fit, settings.target) * (1 + (fit.spilled > 0))
    times, memory, splits, blocks, stages, lookahead, head_start = np.broadcast_arrays(
        np.where(possible, total, np.inf),
        np.where(load.reread_bytes > 0, total, accesses),
        fit.splits,
        fit.blocks_per_sm,
        fit.stages,
        fit.lookahead,
        fit.head_start,
    )
    best = np.argsort(times, axis=None, kind="stable")[: min(KEPT, possible.sum())]
    return tuple(
        Candidate(
            tuple(unmet),
            float(times[way, tile]),
            float(memory[way, tile]),
            tiles[tile],
            work.loop if ways[way].waves else (),
            int(splits[way, tile]),
            Budget(int(blocks[way, tile]), int(stages[way, tile]), ways[way].role_blocks > 0),
            ways[way],
            int(lookahead[way, tile]),
            int(head_start[way, tile]),
        )
        for way, tile in zip(*np.unravel_index(best, times.shape), strict=True)
    )


def _ways(demands: Demands, row: int | None, settings: Settings) -> list[Way]:
    has_partials = any(each.reduced != {row} for each in demands.reductions)
    shapes = [(waves, 0) for waves in ((0, 1, 4) if has_partials else (0,))]
    if settings.warp_specialize is not False and any(each.copy_axes for each in demands.streams):
        shapes += itertools.product((1, 4), range(1, MAX_ROLE_BLOCKS + 1))
    is_packed = any(each.itemsize < 4 and not each.writes for each in demands.streams)
    has_phases = row is not None and any(each.passes > 1 for each in demands.streams)
    modes = (False, True) if is_packed and has_phases else (False,)
    return [Way(*shape, recompute) for shape in shapes for recompute in modes]
