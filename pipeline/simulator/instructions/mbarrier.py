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


@decodes("mbarrier.init")
def initialize(instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    note_shared_access(instruction, MBARRIER_BYTES)
    (address, _), count = shared_address(instruction), instruction.source("u32")

    def run(group: Group) -> None:
        lanes = group.lanes
        group.wave.mbarriers.initialize(lanes, lanes.flat(address(group)), lanes.flat(count(group)))

    return run


@decodes("mbarrier.inval")
def invalidate(instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    address, _ = shared_address(instruction)
    return lambda group: group.wave.mbarriers.invalidate(
        group.lanes, group.lanes.flat(address(group))
    )


@decodes("mbarrier.expect_tx")
def expect(instruction: Instruction) -> Action:
    skip_qualifiers(instruction)
    (address, peers), size = shared_address(instruction), instruction.source("u32")

    def run(group: Group) -> None:
        mbarriers = group.wave.mbarriers
        for thread, threads, where, expected in group.lanes.teams(address(group), size(group))[0]:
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
        teams, team_of = group.lanes.teams(address(group), operand(group))
        for thread, threads, where, amount in teams:
            barrier = mbarriers.find(thread, where, peers)
            phases.append(barrier.phase)
            if expects:
                mbarriers.expect(barrier, threads * amount)
            arrivals = threads if expects else threads * amount
            barrier.count -= arrivals * drops
            mbarriers.arrive(barrier, thread, arrivals)
        write_state(group, group.lanes.spread(np.array(phases, np.uint64)[None, team_of]))

    return run


@decodes_each({"mbarrier.try_wait": True, "mbarrier.test_wait": False})
def wait(suspends: bool, instruction: Instruction) -> Steps:
    """`try_wait` never times out here, so the loop around it runs once."""
    skip_qualifiers(instruction)
    instruction.polls = not suspends
    write = instruction.target("pred")
    address, _ = shared_address(instruction)
    phase = instruction.source("u32" if instruction.flag("parity") else "u64")
    if suspends and instruction.operands:
        instruction.source("u32")

    def look(group: Group) -> tuple[list[tuple[int, Mbarrier, bool]], Array]:
        """For each team, its first thread, its barrier and whether it passes; and who passes."""
        teams, team_of = group.lanes.teams(address(group), phase(group))
        found = []
        for thread, _, where, parity in teams:
            barrier = group.wave.mbarriers.find(thread, where)
            found.append((thread, barrier, barrier.passes(parity)))
        passed = np.array([passes for _, _, passes in found])
        return found, TRUE if passed.all() else group.lanes.spread(passed[None, team_of])

    def blocked(group: Group) -> Blocked | None:
        found, passed = look(group)
        closed = (barrier for _, barrier, passes in found if not passes)
        return None if passed is TRUE else Blocked(~passed, next(closed).state)

    def run(group: Group) -> None:
        found, passed = look(group)
        for thread, barrier, passes in found:
            if passes:
                group.wave.mbarriers.observe(barrier, thread)
        write(group, passed)

    return [Gate(blocked), run] if suspends else run
