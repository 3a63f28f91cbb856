"""How long a kernel takes, from what the hardware can do at once.

Three things can bound a kernel: the memory's bandwidth, the rate at which SMs issue instructions,
and latency, when too few tiles are under way to keep either busy. Times are in nanoseconds. The
constants are fitted to timings of candidate schedules on Hopper; see docs/performance.md.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from warpfuse.dialects.target import WARP, Target
from warpfuse.passes.roles import SCHEDULERS
from warpfuse.passes.schedule.occupancy import Occupancy
from warpfuse.passes.schedule.work import Array, Work, over

LAUNCH_NS = 600
FINISH_NS = 1500  # A small kernel that finishes partial results.
BLOCK_START_NS = 36
CLUSTER_START_NS = 360
RING_START_NS = 610
LOAD_NS = 890
PREFETCHED_LOAD_NS = 450
PREFETCH_COST = 1.15  # Of a byte that is read, since it crosses L2 twice.
PREFETCHED_DISORDER = 0.5
SHUFFLE_NS = 2.4
BARRIER_NS = 13
CLUSTER_EXCHANGE_NS = 250
ISSUE_NS = 0.43  # For one instruction of a scheduler that has warps to choose from.
LONE_WARP_NS = 0.96  # For one instruction of a warp on its own.
LINE_NS = 0.54  # For each cache line that a warp's access touches.
RESCALE_NS = 41  # To merge states that have to be brought to one base first.
RESCALE_COST = 0.28
TILE_INSTRUCTIONS = 12
SM_BYTES_PER_NS = 68
RUN_BYTES = 5.5  # What starting a new run of addresses costs.
CACHED_COST = 0.14  # Of a byte from L2, beside one from memory.
PARTIAL_COST = 2.1
REREAD_COST = 0.6  # A little above the fit: nothing promises that L2 still holds the row.
FINE_BLOCK_BYTES = 29000
COARSE_DOUBLINGS = 2.8
DISORDER = 0.04  # For each doubling of a block's bytes.
PERSISTENCE = 0.7  # In doublings, for blocks that live long enough to drift apart.
CACHED_WAIT = 0.27  # Of a load's latency, for the small operands that no ring fetches.
TAIL = 0.59  # Of a tile's time, in which the GPU drains.
SPILL_COST = 0.02  # For each register that a thread lacks.
LENGTH_COST = 1e-5  # For each instruction of code, so that of equals the quickest to compile wins.
SHARPNESS = 4.3  # How closely the total follows the largest of the three bounds.


class Load(NamedTuple):
    """What a kernel puts on the GPU, in counts. Those of waits are for one tile."""

    bytes: Array
    runs: Array
    reread_bytes: Array
    cached_bytes: Array
    partial_bytes: Array
    written_share: Array
    finishers: Array
    instructions: Array
    lines: Array
    rescales: Array
    chunks: Array
    warps: Array
    loads: Array
    thread_loads: Array
    shuffles: Array
    barriers: Array
    exchanges: Array
    cluster_doublings: Array
    roles: Array
    prefetch: Array


def load_of(work: Work, fit: Occupancy) -> Load:
    demands, shuffles, barriers, exchanges = work.demands, 0, work.crossed * 1, 0
    phases = {each.phase: each for each in work.complete}
    for each in (*phases.values(), *work.partial[:1]):
        often = np.where(work.accumulates(each), 1 / fit.trips, 1)
        is_remote = (work.cluster > 1) & (work.row in each.reduced)
        shuffles = shuffles + often * np.log2(over(work.lanes, each.reduced)) * each.words
        barriers = barriers + often * ((work.senders(each) > 1) & ~is_remote)
        exchanges = exchanges + often * is_remote
    reads = [each for each in demands.streams if not each.writes]
    passes = functools.reduce(np.maximum, map(work.passes, reads), 1)
    uncopied = (work.varies(each) & ~work.copied[each] for each in reads)
    written = sum(each.bytes for each in demands.streams if each.writes)
    return Load(
        *work.traffic(),
        work.partial_bytes(fit.splits),
        written / sum(each.bytes for each in demands.streams),
        len({each.reduced for each in work.partial}),
        work.instructions,
        work.lines(fit.trips),
        any(each.words > 1 for each in work.complete),
        work.chunks,
        work.threads / WARP,
        work.chunks * passes + work.recompute * 0.3,
        functools.reduce(np.logical_or, uncopied, np.False_),
        shuffles,
        barriers,
        exchanges,
        np.log2(work.cluster),
        work.roles,
        work.prefetch,
    )


def memory_nanoseconds(load: Load, fit: Occupancy, target: Target) -> Array:
    moved = load.bytes + RUN_BYTES * load.runs + REREAD_COST * load.reread_bytes
    bandwidth = np.minimum(target.bytes_per_ns, np.minimum(fit.blocks, fit.sms) * SM_BYTES_PER_NS)
    # Reads and writes mix best when many short blocks sweep over memory in order.
    coarseness = np.clip(np.log2(load.bytes / fit.blocks / FINE_BLOCK_BYTES), 0, COARSE_DOUBLINGS)
    drift = np.minimum(fit.trips / 32, 1) * (1 + load.cluster_doublings)
    coarseness = coarseness + PERSISTENCE * drift
    coarseness = coarseness * np.where(load.prefetch, PREFETCHED_DISORDER, 1)
    moved = moved * (1 + DISORDER * coarseness * np.minimum(3 * load.written_share, 1))
    moved = np.maximum(moved, load.prefetch * PREFETCH_COST * load.bytes * (1 - load.written_share))
    return (moved + CACHED_COST * load.cached_bytes) / bandwidth


def nanoseconds(load: Load, fit: Occupancy, target: Target) -> Array:
    memory, waves = memory_nanoseconds(load, fit, target), fit.blocks / fit.slots
    instructions = (load.instructions + TILE_INSTRUCTIONS) * load.chunks
    instructions = instructions * (1 + RESCALE_COST * load.rescales)
    issuing = load.warps * (
        instructions / SCHEDULERS * ISSUE_NS + load.lines * load.chunks * LINE_NS
    )
    issue = issuing * fit.trips * np.ceil(fit.blocks / fit.sms)

    busy = np.maximum(issuing, instructions * LONE_WARP_NS) + SHUFFLE_NS * load.shuffles
    busy = busy + BARRIER_NS * load.barriers + CLUSTER_EXCHANGE_NS * load.exchanges
    busy = busy + RESCALE_NS * load.rescales
    waits = np.where(load.prefetch, PREFETCHED_LOAD_NS, LOAD_NS) * load.loads
    prefetched = np.maximum(
        busy + waits * load.thread_loads * CACHED_WAIT, (busy + waits) / np.maximum(fit.stages, 1)
    )
    start = BLOCK_START_NS + CLUSTER_START_NS * load.cluster_doublings + RING_START_NS * load.roles
    block = start + fit.trips * np.where(load.roles, prefetched, busy + waits)
    latency = block * np.where(fit.trips > 1, np.ceil(waves), np.maximum(waves, 1))

    bound = (memory**SHARPNESS + issue**SHARPNESS + latency**SHARPNESS) ** (1 / SHARPNESS)
    drain = TAIL * (start + busy / load.chunks)
    finish = FINISH_NS * load.finishers + PARTIAL_COST * load.partial_bytes / target.bytes_per_ns
    return (
        LAUNCH_NS
        + drain
        + finish
        + bound * (1 + SPILL_COST * fit.spilled + LENGTH_COST * load.instructions)
    )
