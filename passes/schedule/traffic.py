"""Counts what a kernel asks of the memory system, under each tiling and each way to run it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from warpfuse.dialects.shared_layout import round_up
from warpfuse.dialects.target import VECTOR_BYTES
from warpfuse.passes.schedule.demands import Stream
from warpfuse.passes.schedule.work import Array, Work, over

SECTOR_BYTES = 32
L1_BYTES = 1 << 15  # What a broadcast operand can count on keeping beside the streams.


class Traffic(NamedTuple):
    """Bytes are in whole sectors. A run is a stretch of addresses that one tile covers."""

    bytes: Array
    read_runs: Array
    scattered_runs: Array  # Those that the next blocks to start do not continue.
    torn_runs: Array  # Written, and sharing their end sectors with other tiles.
    reread_bytes: Array
    cached_bytes: Array  # Of operands that many tiles read, from L2.


def traffic_of(work: Work) -> Traffic:
    each_stream = (_traffic(work, stream) for stream in work.demands.streams)
    return Traffic(*map(sum, zip(*each_stream, strict=True)))


def partial_results(work: Work, splits: Array) -> tuple[Array, Array]:
    """Their bytes, and the most parts that one result has."""
    total, most, demands = 0, 1, work.demands
    for each in work.partial:
        spread = each.reduced - {work.row}
        carried = splits * over(demands.turns, work.loop)
        carried = carried * over(work.steps, spread.difference(work.loop))
        parts = np.where(work.accumulates(each), carried, over(work.steps, spread))
        total = total + parts * math.prod(demands.sizes[a] for a in each.kept) * each.words * 4
        most = np.maximum(most, parts)
    return total, most


def _traffic(work: Work, stream: Stream) -> Traffic:
    demands, size, axis, runs = work.demands, stream.bytes, stream.contiguous, 0
    is_aligned = not (demands.shifted or stream.realigned)
    is_aligned = is_aligned and stream.vector * stream.itemsize >= VECTOR_BYTES // 2
    if axis is not None and len(stream.axes) > 1:
        is_direct = stream.writes & ~work.is_turned(stream) & (axis != demands.inner)
        elements = np.where(is_direct, work.lanes[axis], work.tile[axis])
        run = np.minimum(elements, demands.sizes[axis]) * stream.itemsize
        is_whole = (elements >= demands.sizes[axis]) & stream.dense & (max(demands.turns) == 1)
        runs = ~is_whole * size / run
        size = np.where(is_whole, size, size * round_up(run, SECTOR_BYTES) / run)
    scattered = runs * (axis != len(demands.sizes) - 1)
    if stream.writes:
        return Traffic(size, 0, scattered, runs * (not is_aligned), 0, 0)
    lacking = {axis for axis in range(len(work.tile)) if axis not in stream.axes}
    is_hoisted = work.looped & ~work.varies(stream)
    uses = over(work.steps, lacking)
    uses = uses / np.where(is_hoisted, over(work.steps, lacking.intersection(work.loop)), 1)
    cached = stream.bytes * (uses - 1) * min(1, (stream.bytes / L1_BYTES) ** 0.5)
    return Traffic(size, runs, scattered, 0, size * (work.passes(stream) - 1), cached)
