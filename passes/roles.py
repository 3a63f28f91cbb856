"""Rule 5, and the register file: which warps a producer gets, and what each role may use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from warpfuse.dialects.target import MAX_REGISTERS, MAX_THREADS, REGISTERS_PER_SM, WARP, WARPGROUP

SCHEDULERS = 4
REGISTER_STEP = 8
PRODUCER_REGISTERS = 24
ROOMY_PRODUCER_REGISTERS = 40
MAX_SHARED_REGISTERS = 240


@dataclass(frozen=True)
class RoleBudget:
    producer_threads: int
    entry_registers: int
    producer_registers: int
    consumer_registers: int

    @property
    def shares_registers(self) -> bool:
        return self.producer_registers != self.consumer_registers


def registers_per_thread(threads: int, blocks_per_sm: int) -> int:
    """The most that each thread can have. Each scheduler has its own quarter of the file."""
    warps_per_scheduler = math.ceil(threads // WARP * blocks_per_sm / SCHEDULERS)
    share = REGISTERS_PER_SM // SCHEDULERS // WARP // warps_per_scheduler
    return min(MAX_REGISTERS, share // REGISTER_STEP * REGISTER_STEP)


def role_budget(consumers: int, blocks_per_sm: int, wanted: int = 128) -> RoleBudget | None:
    """The producer is a warpgroup that hands its registers over where it can be, else a warp."""
    if consumers % WARPGROUP == 0 and consumers + WARPGROUP <= MAX_THREADS:
        # The pool is what the block starts with, not the whole file.
        entry = min(registers_per_thread(consumers + WARPGROUP, blocks_per_sm), 168)

        def left_by(producer: int) -> int:
            extra = (entry - producer) * WARPGROUP // consumers // REGISTER_STEP * REGISTER_STEP
            return min(entry + extra, MAX_SHARED_REGISTERS)

        roomy = left_by(ROOMY_PRODUCER_REGISTERS) >= min(left_by(PRODUCER_REGISTERS), wanted)
        producer = ROOMY_PRODUCER_REGISTERS if roomy else PRODUCER_REGISTERS
        if left_by(producer) > entry:
            return RoleBudget(WARPGROUP, entry, producer, left_by(producer))
    if consumers + WARP > MAX_THREADS:
        return None
    each = registers_per_thread(consumers + WARP, blocks_per_sm)
    return RoleBudget(WARP, each, each, each)


def split_warp(block: Sequence[int], producer_threads: int) -> str | None:
    """Why padding a block along x for the producer would give some warp two roles."""
    x, rows = block[0], math.prod(block[1:])
    padded = x + math.ceil(producer_threads / rows)
    if x % WARP == 0 and padded % WARP == 0:
        return None
    return (
        f"the block {tuple(block)} would be padded along x to {padded}, and a warp would have two "
        f"roles: both {x} and {padded} must be multiples of {WARP}"
    )
