"""How many blocks share an SM, how deep their rings are, and how the loop is dealt out."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from warpfuse.dialects.shared_layout import round_up
from warpfuse.dialects.target import (
    MAX_REGISTERS,
    MAX_THREADS,
    REGISTERS_PER_SM,
    SHARED_RESERVED_PER_BLOCK,
    WARP,
    Target,
)
from warpfuse.passes.roles import REGISTER_STEP, SCHEDULERS, registers_per_thread, role_budget
from warpfuse.passes.schedule.work import Array, Work, over

MAX_ROLE_BLOCKS = 4
MAX_CLUSTER_BLOCKS = 8  # On one SM, of blocks that are in clusters.
MIN_STAGES, MAX_STAGES = 2, 4
BYTES_IN_FLIGHT = 96 << 10  # For each SM. Deeper rings than this needs are slower.
# As shares of L2: the traffic between a tile's prefetch and its load, and that of a head start.
# At a quarter, L2 begins to drop tiles before they are loaded.
LOOKAHEAD, HEAD_START = 1 / 6, 1 / 8


class Occupancy(NamedTuple):
    possible: Array
    blocks_per_sm: Array
    stages: Array
    spilled: Array  # Registers that a thread lacks.
    sms: Array
    slots: Array  # Blocks that can run at once.
    splits: Array
    blocks: Array
    trips: Array
    lookahead: Array
    head_start: Array


def occupancy(work: Work, target: Target) -> Occupancy:
    registers, (own, once, ring) = work.registers(), work.shared_bytes()
    warps, fixed = work.threads // WARP, own + once + SHARED_RESERVED_PER_BLOCK

    granted = round_up(np.minimum(np.ceil(registers), MAX_REGISTERS), REGISTER_STEP)
    by_registers = REGISTERS_PER_SM // SCHEDULERS // WARP // granted * SCHEDULERS // warps
    by_shared = target.shared_per_sm // (fixed + ring)
    most = np.minimum(target.blocks_per_sm, target.threads_per_sm // work.threads)
    most = np.where(work.cluster > 1, np.minimum(most, MAX_CLUSTER_BLOCKS), most)
    plain_blocks = np.clip(np.minimum(by_registers, by_shared), 1, most)
    blocks_per_sm = np.where(work.roles, work.role_blocks, plain_blocks)

    room = (target.shared_per_sm // blocks_per_sm - fixed) // np.maximum(ring, 1)
    wanted = np.ceil(BYTES_IN_FLIGHT / blocks_per_sm / np.maximum(ring, 1))
    stages = np.minimum(room, np.clip(wanted, MIN_STAGES, MAX_STAGES))
    allowed = _register_limits(target)[work.role_blocks, warps]
    reads = (copied for each, copied in work.copied.items() if not each.writes)
    has_producer = functools.reduce(np.logical_or, reads, np.False_)
    possible = np.where(
        work.roles,
        has_producer & (stages >= MIN_STAGES) & (allowed >= registers),
        own <= target.shared_per_block,
    )
    # An operand that finds no room to be staged goes to threads, which is a little worse.
    spilled = np.where(work.roles, 0, np.maximum(registers - allowed, 0) + (by_shared == 0))

    # A cluster stays within one group of SMs, and large ones leave part of each group unused.
    sms = np.where(work.cluster <= 2, target.sms, max(1, target.sms * 10 // 11))
    slots = np.maximum(sms * blocks_per_sm // work.cluster, 1) * work.cluster
    looped = np.where(
        work.looped, over(work.steps, work.loop) / over(work.demands.turns, work.loop), 1
    )
    places = work.steps.prod(axis=0) / looped
    splits = np.clip(slots * work.waves // places, 1, looped)
    possible = possible & ((work.waves <= 1) | (2 * splits <= looped))
    stages = np.where(work.roles, stages, bool(work.settings.tma))
    blocks, trips = places * splits, np.ceil(looped / splits)
    counts = sms, slots, splits, blocks, trips, *_prefetching(work, target, slots, blocks, trips)
    return Occupancy(possible, blocks_per_sm, stages, spilled, *counts)


def _prefetching(
    work: Work, target: Target, slots: Array, blocks: Array, trips: Array
) -> tuple[Array, Array]:
    """How far ahead blocks ask L2 for tiles, and how many start by asking for their own."""
    tiles_in_l2 = target.l2_bytes * blocks * trips / sum(e.bytes for e in work.demands.streams)
    group = work.cluster * math.prod(work.demands.turns)  # Their tiles lie alike.
    by_blocks = np.ceil(LOOKAHEAD * tiles_in_l2 / group) * group
    by_trips = np.clip(np.ceil(LOOKAHEAD * tiles_in_l2 / np.minimum(slots, blocks)), 1, 2)
    ahead = np.where(work.looped, by_trips * (trips > 1), by_blocks * (by_blocks < blocks))
    return ahead * work.prefetch, np.minimum(slots, HEAD_START * tiles_in_l2) * work.prefetch


@functools.lru_cache(maxsize=16)
def _register_limits(target: Target) -> Array:
    """A consumer's registers by blocks per SM and warps. Row 0 is for one block with no roles."""
    limits = np.zeros((MAX_ROLE_BLOCKS + 1, MAX_THREADS // WARP + 1), int)
    for threads in range(WARP, MAX_THREADS + 1, WARP):
        limits[0, threads // WARP] = registers_per_thread(threads, 1)
        for blocks in range(1, MAX_ROLE_BLOCKS + 1):
            roles = role_budget(threads, blocks)
            if roles and (threads + roles.producer_threads) * blocks <= target.threads_per_sm:
                limits[blocks, threads // WARP] = roles.consumer_registers
    return limits
