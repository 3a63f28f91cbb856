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
from warpfuse.passes.schedule.traffic import partial_results, traffic_of
from warpfuse.passes.schedule.work import Array, Work, over

# Memory, in bytes that would take as long.
SM_BYTES_PER_NS = 120
READ_RUN_BYTES = 3.6  # For each run of addresses,
PREFETCHED_RUN_BYTES = 20  # and beyond that for each of these kinds.
SCATTERED_RUN_BYTES = 38
TORN_RUN_BYTES = 92
CACHED_COST = 0.013  # Of a byte from L2, beside one from memory.
PARTIAL_COST = 1.4
PREFETCH_COST = 1.1  # Of a byte that is read, since it crosses L2 twice.
REREAD_COST = 0.3  # While L2 holds all that is under way. It is 1 from a third of L2 on.
FINE_BLOCK_BYTES = 12000
COARSE_DOUBLINGS = 3.8
DISORDER = 0.037  # For each doubling of a block's bytes.
PREFETCHED_DISORDER = 0.68  # The share of it that remains.
PERSISTENCE = 0.17  # In doublings, for blocks that live long enough to drift apart.

# Issue.
ISSUE_NS = 0.33  # For one instruction of a scheduler that has warps to choose from.
LONE_WARP_NS = 0.55  # For one instruction of a warp on its own: a clock cycle.
LINE_NS = 0.64  # For each cache line that a warp's access touches.
BLOCK_ISSUE_NS = 6.8
CLUSTER_ISSUE_NS = 6.1  # Like every cost of a cluster, for each doubling of its size.
TILE_INSTRUCTIONS = 16
RESCALE_COST = 0.044

# Latency.
BLOCK_START_NS = 27
CLUSTER_START_NS = 340
RING_START_NS = 360
LOAD_NS = 840
PREFETCHED_LOAD_NS = 400
CACHED_WAIT = 0.15  # Of a load's latency, for the small operands that no ring fetches.
SHUFFLE_NS = 2.7
BARRIER_NS = 22
CLUSTER_EXCHANGE_NS = 320
RESCALE_NS = 35  # To merge states that have to be brought to one base first.

# The whole.
SHARPNESS = 3.6  # How closely the total follows the largest of the three bounds.
LAUNCH_NS = 710
CODE_NS = 0.52  # To fetch an instruction for the first time.
TAIL = 0.59  # Of a tile's time, in which the GPU drains.
FINISH_NS = 500  # A small kernel that finishes partial results,
PARTS_NS = 62  # and each doubling of their number.
SPILL_COST = 0.02  # For each register that a thread lacks.
LENGTH_COST = 1e-5  # For each instruction of code, so that of equals the quickest to compile wins.


class Load(NamedTuple):
    """What a kernel puts on the GPU, in counts. Those of waits are for one tile."""

    bytes: Array
    read_runs: Array
    scattered_runs: Array
    torn_runs: Array
    reread_bytes: Array
    cached_bytes: Array
    partial_bytes: Array
    parts: Array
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
        *traffic_of(work),
        *partial_results(work, fit.splits),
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
    read_run = READ_RUN_BYTES + PREFETCHED_RUN_BYTES * load.prefetch
    under_way = load.bytes * np.minimum(fit.slots / fit.blocks, 1) / fit.trips
    reread_cost = np.minimum(REREAD_COST + 2 * under_way / target.l2_bytes, 1)
    moved = load.bytes + reread_cost * load.reread_bytes + read_run * load.read_runs
    moved = moved + SCATTERED_RUN_BYTES * load.scattered_runs + TORN_RUN_BYTES * load.torn_runs
    busiest = np.ceil(fit.blocks / fit.sms) / fit.blocks  # One SM's share of the work.
    bandwidth = np.minimum(target.bytes_per_ns, SM_BYTES_PER_NS / busiest)
    # Reads and writes mix best when many short blocks sweep over memory in order.
    coarseness = np.clip(np.log2(load.bytes / fit.blocks / FINE_BLOCK_BYTES), 0, COARSE_DOUBLINGS)
    drift = np.minimum(fit.trips / 32, 1) * (1 + load.cluster_doublings)
    coarseness = coarseness + PERSISTENCE * drift
    coarseness = coarseness * np.where(load.prefetch, PREFETCHED_DISORDER, 1)
    moved = moved * (1 + DISORDER * coarseness * np.minimum(2 * load.written_share, 1))
    moved = np.maximum(moved, load.prefetch * PREFETCH_COST * load.bytes * (1 - load.written_share))
    return (moved + CACHED_COST * load.cached_bytes) / bandwidth


def nanoseconds(load: Load, fit: Occupancy, target: Target) -> Array:
    memory, waves = memory_nanoseconds(load, fit, target), fit.blocks / fit.slots
    instructions = (load.instructions + TILE_INSTRUCTIONS) * load.chunks
    instructions = instructions * (1 + RESCALE_COST * load.rescales)
    issuing = load.warps * (
        instructions / SCHEDULERS * ISSUE_NS + load.lines * load.chunks * LINE_NS
    )
    starting = BLOCK_ISSUE_NS + CLUSTER_ISSUE_NS * load.cluster_doublings
    issue = (starting + issuing * fit.trips) * np.ceil(fit.blocks / fit.sms)

    busy = np.maximum(issuing, instructions * LONE_WARP_NS) + SHUFFLE_NS * load.shuffles
    busy = busy + BARRIER_NS * load.barriers + CLUSTER_EXCHANGE_NS * load.exchanges
    busy = busy + RESCALE_NS * load.rescales
    waits = np.where(load.prefetch, PREFETCHED_LOAD_NS, LOAD_NS) * load.loads
    under_way = np.clip(fit.stages, 1, fit.trips * load.chunks)
    in_ring = np.maximum(busy + waits * load.thread_loads * CACHED_WAIT, (busy + waits) / under_way)
    start = BLOCK_START_NS + CLUSTER_START_NS * load.cluster_doublings + RING_START_NS * load.roles
    block = start + fit.trips * np.where(load.roles, in_ring, busy + waits)
    latency = block * np.where(fit.trips > 1, np.ceil(waves), np.maximum(waves, 1))

    bound = (memory**SHARPNESS + issue**SHARPNESS + latency**SHARPNESS) ** (1 / SHARPNESS)
    drain = CODE_NS * load.instructions + TAIL * (start + busy / load.chunks)
    finish = FINISH_NS * load.finishers + PARTS_NS * np.log2(load.parts)
    finish = finish + PARTIAL_COST * load.partial_bytes / target.bytes_per_ns
    return (
        LAUNCH_NS
        + drain
        + finish
        + bound * (1 + SPILL_COST * fit.spilled + LENGTH_COST * load.instructions)
    )
