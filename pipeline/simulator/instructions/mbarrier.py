"""The `mbarrier` instructions."""

import numpy as np

from warpfuse.simulator.group import Action, Blocked, Gate, Group, Steps
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.addresses import note_shared_access, shared_address
from warpfuse.simulator.instructions.table import SCOPES, SEMANTICS, decodes, decodes_each
from warpfuse.simulator.mbarriers import MBARRIER_BYTES, Mbarrier
from warpfuse.simulator.values import Array, uniform

TRUE = uniform(True, bool)


def skip_qualifiers(instruction: Instruction) -> None:
    instruction.ignore(SEMANTICS, SCOPES)
    instruction.choice({"b64"})


def per_thread(group: Group, runs: list[tuple[int, ...]], values: Array) -> Array:
    """From one value per run of threads to a register."""
    return group.lanes.spread(values.repeat([run[1] for run in runs])[None])


@decodes("mbarrier.init")
def initialize(instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    note_shared_access(instruction, MBARRIER_BYTES)
    (address, _), count = shared_address(instruction), instruction.source("u32")

    def run(group: Group) -> None:
        group.wave.ordering.tick(group.lanes)
        for thread, _, *operands in group.lanes.runs(address(group), count(group)):
            group.wave.mbarriers.initialize(thread, *operands)

    return run


@decodes("mbarrier.inval")
def invalidate(instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    address, _ = shared_address(instruction)

    def run(group: Group) -> None:
        for thread, _, where in group.lanes.runs(address(group)):
            group.wave.mbarriers.invalidate(thread, where)

    return run


@decodes("mbarrier.expect_tx")
def expect(instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    (address, peers), size = shared_address(instruction), instruction.source("u32")

    def run(group: Group) -> None:
        mbarriers = group.wave.mbarriers
        for thread, threads, where, expected in group.lanes.runs(address(group), size(group)):
            mbarriers.expect(mbarriers.find(thread, where, peers), threads * expected)

    return run


@decodes_each({"mbarrier.arrive": False, "mbarrier.arrive_drop": True})
def arrive(drops: bool, instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    expects = instruction.option({"expect_tx", "noComplete"}) == "expect_tx"
    write_state = instruction.target("b64")
    address, peers = shared_address(instruction)
    operand = instruction.source("u32", None if expects or instruction.operands else "1")

    def run(group: Group) -> None:
        mbarriers, phases = group.wave.mbarriers, []
        group.wave.ordering.tick(group.lanes)
        runs = group.lanes.runs(address(group), operand(group))
        for thread, threads, where, amount in runs:
            barrier = mbarriers.find(thread, where, peers)
            phases.append(barrier.phase)
            if expects:
                mbarriers.expect(barrier, threads * amount)
            arrivals = threads if expects else threads * amount
            barrier.count -= arrivals * drops
            mbarriers.arrive(barrier, thread, arrivals)
        write_state(group, per_thread(group, runs, np.array(phases, np.uint64)))

    return run


@decodes_each({"mbarrier.try_wait": True, "mbarrier.test_wait": False})
def wait(suspends: bool, instruction: Instruction) -> Steps:
    """`try_wait` never times out here, so the loop around it runs once."""
    skip_qualifiers(instruction)
    write = instruction.target("pred")
    address, _ = shared_address(instruction)
    phase = instruction.source("u32" if instruction.flag("parity") else "u64")
    if suspends and instruction.operands:
        instruction.source("u32")

    def look(group: Group) -> tuple[list[tuple[int, ...]], list[Mbarrier], list[bool]]:
        runs, find = group.lanes.runs(address(group), phase(group)), group.wave.mbarriers.find
        barriers = [find(thread, where) for thread, _, where, _ in runs]
        return runs, barriers, [b.passes(run[3]) for b, run in zip(barriers, runs, strict=True)]

    def blocked(group: Group) -> Blocked | None:
        runs, barriers, passed = look(group)
        if all(passed):
            return None
        return Blocked(
            per_thread(group, runs, ~np.array(passed)), barriers[passed.index(False)].state
        )

    def run(group: Group) -> None:
        runs, barriers, passed = look(group)
        for (thread, *_), barrier, passes in zip(runs, barriers, passed, strict=True):
            if passes:
                group.wave.mbarriers.observe(barrier, thread)
        group.polled |= not all(passed)
        write(group, TRUE if all(passed) else per_thread(group, runs, np.array(passed)))

    return [Gate(blocked), run] if suspends else run
