"""Block and cluster barriers, fences, and register sharing."""

import numpy as np

from warpfuse.simulator.barriers import CLUSTER, NAMED_BARRIERS
from warpfuse.simulator.faults import Violation
from warpfuse.simulator.group import Action, Gate, Group, Reader, Steps
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.table import SCOPES, SEMANTICS, decodes, decodes_each
from warpfuse.simulator.instructions.warp import converge, converge_warpgroup
from warpfuse.simulator.values import WARP

BARRIER_VOTES = {
    "popc": lambda votes, voters: votes.astype(np.uint32),
    "and": lambda votes, voters: votes == voters,
    "or": lambda votes, voters: votes > 0,
}


def barrier_gate(cluster: bool) -> Gate:
    return Gate(lambda group: group.wave.barriers.blocked(group.lanes, cluster))


@decodes("bar", "barrier")
def named_barrier(instruction: Instruction) -> Steps:
    instruction.ignore({"cta"}, {"aligned"})
    mode = instruction.choice({"sync", "arrive", "red"})
    if mode == "red":
        return voting_barrier(instruction)
    number, count = barrier_operands(instruction, counted=len(instruction.operands) > 1)

    def arrive(group: Group) -> None:
        wave, lanes, numbers, counts = group.wave, group.lanes, number(group), count(group)
        wave.ordering.tick(lanes)
        everyone = lanes.full and counts.size == 1 and counts.item() in (0, wave.warps * WARP)
        together = numbers.size == 1 and numbers.item() < NAMED_BARRIERS
        if mode == "sync" and everyone and together and not wave.barriers.open:
            wave.ordering.join_blocks()
            return
        for warp, which, expected in lanes.per_warp(numbers, counts):
            wave.barriers.arrive(warp, which, expected, waits=mode == "sync")

    def leave(group: Group) -> None:
        group.wave.barriers.leave(group.lanes, cluster=False)

    if mode == "arrive":
        return [converge(), arrive]
    return [converge(), arrive, barrier_gate(cluster=False), leave]


def barrier_operands(instruction: Instruction, counted: bool) -> tuple[Reader, Reader]:
    return instruction.source("u32"), instruction.source("u32", None if counted else "0")


def voting_barrier(instruction: Instruction) -> Steps:
    mode = instruction.choice(BARRIER_VOTES)
    write = instruction.target(instruction.choice({"u32" if mode == "popc" else "pred"}))
    number, count = barrier_operands(instruction, counted=len(instruction.operands) > 2)
    condition = instruction.source("pred")

    def arrive(group: Group) -> None:
        wave, lanes = group.wave, group.lanes
        wave.ordering.tick(lanes)
        votes = np.bincount(lanes.warps, lanes.flat(condition(group), "a vote"))
        voters = np.bincount(lanes.warps)
        for warp, which, expected in lanes.per_warp(number(group), count(group)):
            meeting = wave.barriers.arrive(warp, which, expected, waits=True)
            meeting.votes += int(votes[warp])
            meeting.voters += int(voters[warp])

    def leave(group: Group) -> None:
        lanes = group.lanes
        meetings = group.wave.barriers.leave(lanes, cluster=False)
        tally = np.zeros((2, lanes.shape[0] * lanes.shape[1]), int)
        tally[:, lanes.distinct_warps] = np.transpose([(m.votes, m.voters) for m in meetings])
        write(group, BARRIER_VOTES[mode](*tally.reshape(2, 1, *lanes.shape[:2], 1)))

    return [converge(), arrive, barrier_gate(cluster=False), leave]


@decodes("barrier.cluster.arrive")
def cluster_arrive(instruction: Instruction) -> Steps:
    instruction.ignore({"release", "relaxed"}, {"aligned"})

    def arrive(group: Group) -> None:
        group.wave.ordering.tick(group.lanes)
        for warp in group.lanes.distinct_warps.tolist():
            group.wave.barriers.arrive(warp, CLUSTER, 0, waits=True)

    return [converge(), arrive]


@decodes("barrier.cluster.wait")
def cluster_wait(instruction: Instruction) -> Steps:
    instruction.ignore({"acquire"}, {"aligned"})

    def leave(group: Group) -> None:
        group.wave.barriers.leave(group.lanes, cluster=True)

    return [converge(), barrier_gate(cluster=True), leave]


@decodes("fence.proxy.async")
def proxy_fence(instruction: Instruction) -> Action:
    if instruction.option({"global", "shared::cta", "shared::cluster"}) == "global":
        return lambda group: None
    return lambda group: group.wave.ordering.fence_proxy(group.lanes)


# Memory is sequentially consistent here, and kernels run one after another.
NO_EFFECT = {
    "fence": (SEMANTICS | {"sc"}, SCOPES),
    "fence.mbarrier_init.release.cluster": (),
    "membar": ({"cta", "gl", "sys"},),
    "griddepcontrol": ({"wait", "launch_dependents"},),
}


@decodes_each(NO_EFFECT)
def no_effect(hints: tuple[set[str], ...], instruction: Instruction) -> Action:
    instruction.ignore(*hints)
    return lambda group: None


@decodes("nanosleep.u32")
def sleep(instruction: Instruction) -> Action:
    instruction.source("u32")
    return lambda group: None


@decodes("trap")
def trap(instruction: Instruction) -> Action:
    def run(group: Group) -> None:
        raise Violation("the kernel traps")

    return run


@decodes("setmaxnreg")
def set_register_count(instruction: Instruction) -> Steps:
    grows = instruction.choice({"inc", "dec"}) == "inc"
    instruction.ignore({"sync"}, {"aligned"}, {"u32"})
    count = instruction.constant(range(24, 257, 8))
    return [
        converge_warpgroup(),
        Gate(lambda group: group.wave.register_pool.blocked(group.lanes, count)),
        lambda group: group.wave.register_pool.resize(group.lanes, count, grows),
    ]
