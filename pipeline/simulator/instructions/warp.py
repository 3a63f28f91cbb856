"""Instructions through which the lanes of a warp exchange values."""

from collections.abc import Callable

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Action, Blocked, Gate, Group, Reader, Steps
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.table import decodes
from warpfuse.simulator.values import LANE, TYPES, WARP, Array, bits, junk_register, uniform

ALL_LANES = uniform(2**WARP - 1, np.uint32)
LANE_BIT = (1 << LANE).astype(np.uint32)


def ballot(condition: Array) -> Array:
    return (condition * LANE_BIT).sum(axis=3, keepdims=True, dtype=np.uint32)


def converge(members: Reader = lambda group: ALL_LANES) -> Gate:
    """Holds a thread until all living `members` of its warp stand at the same instruction."""

    def blocked(group: Group) -> Blocked | None:
        lanes = group.lanes
        if lanes.whole_warps:
            return None
        absent = ballot(group.wave.alive.mask & ~lanes.mask) & members(group)[:1]
        held = lanes.mask & (absent != 0)
        reason = "the rest of the warp, which is split across roles or branches"
        return Blocked(held, lambda: reason) if held.any() else None

    return Gate(blocked)


def require_whole_warps(group: Group) -> None:
    require(group.lanes.whole_warps, "this needs all 32 lanes of a warp, and some have exited")


def converge_warpgroup() -> Gate:
    def blocked(group: Group) -> Blocked | None:
        lanes = group.lanes
        if lanes.shape[1] % 4 == 0 and lanes.full:
            return None
        present = np.pad(
            lanes.expand(lanes.mask).all(axis=3)[0], ((0, 0), (0, -lanes.shape[1] % 4))
        )
        whole = present.reshape(len(present), -1, 4).all(axis=2).repeat(4, axis=1)
        held = lanes.mask & ~whole[None, :, : lanes.shape[1], None]
        reason = "the rest of the warpgroup, which is split across roles or incomplete"
        return Blocked(held, lambda: reason) if held.any() else None

    return Gate(blocked)


def collective(instruction: Instruction, run: Callable[[Group, Array], None]) -> Steps:
    """Takes the member mask, the last operand. `run` gets the members that are present."""
    members = instruction.source("b32")

    def action(group: Group) -> None:
        lanes = group.lanes
        mask = lanes.certain(members(group), "a member mask")
        if (mask != ALL_LANES).any() and (outsiders := lanes.where(mask & LANE_BIT == 0)):
            raise Violation("a thread is not in its own member mask", threads=outsiders.threads)
        run(group, mask if lanes.whole_warps else mask & ballot(lanes.mask))

    return [converge(members), action]


def across_lanes(value: Array) -> Array:
    return value if value.shape[3] == WARP else value.repeat(WARP, axis=3)


SHUFFLES: dict[str, Callable[[Array, Array], Array]] = {
    "up": lambda distance, segment: LANE - distance,
    "down": lambda distance, segment: LANE + distance,
    "bfly": lambda distance, segment: LANE ^ distance,
    "idx": lambda lane, segment: LANE & segment | lane & ~segment,
}


@decodes("shfl.sync")
def shuffle(instruction: Instruction) -> Steps:
    mode, name = instruction.choice(SHUFFLES), instruction.choice({"b32"})
    write, write_valid = instruction.target_pair(name, "pred")
    value, operand, control = (instruction.source(name) for _ in range(3))

    def run(group: Group, members: Array) -> None:
        segment, clamp = control(group) >> 8 & 31, control(group) & 31
        bound = LANE & segment | clamp & ~segment
        source = SHUFFLES[mode](operand(group) & 31, segment)
        valid = source >= bound if mode == "up" else source <= bound
        source, data = np.where(valid, source, LANE), across_lanes(value(group))
        if source.size == WARP:
            result = data.take(source.ravel(), axis=3)
        else:
            result = np.take_along_axis(data, source, axis=3)
        if (undefined := (members >> source & 1 == 0) & group.lanes.mask).any():
            result = np.where(undefined, junk_register(4), result)
        write(group, result)
        write_valid(group, valid)

    return collective(instruction, run)


VOTES: dict[str, Callable[[Array, Array], Array]] = {
    "ballot": lambda ayes, members: ayes,
    "all": lambda ayes, members: ayes == members,
    "any": lambda ayes, members: ayes != 0,
    "uni": lambda ayes, members: (ayes == members) | (ayes == 0),
}


@decodes("vote.sync")
def vote(instruction: Instruction) -> Steps:
    mode = instruction.choice(VOTES)
    write = instruction.target(instruction.choice({"b32" if mode == "ballot" else "pred"}))
    condition = instruction.source("pred")
    return collective(
        instruction,
        lambda group, members: write(
            group, VOTES[mode](ballot(condition(group)) & members, members)
        ),
    )


@decodes("match.any.sync")
def match_any(instruction: Instruction) -> Steps:
    write, read = instruction.target("b32"), instruction.source(instruction.choice({"b32", "b64"}))

    def run(group: Group, members: Array) -> None:
        value = across_lanes(read(group))
        equal = value[..., None] == value[..., None, :]
        write(group, (equal * LANE_BIT).sum(axis=4, dtype=np.uint32) & members)

    return collective(instruction, run)


REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@decodes("redux.sync")
def reduce(instruction: Instruction) -> Steps:
    mode = instruction.choice(REDUCTIONS)
    name = instruction.choice({"b32", "s32", "u32", *["f32"] * (mode in ("min", "max"))})
    function, absolute = REDUCTIONS[mode], name == "f32" and instruction.flag("abs")
    if name == "f32" and instruction.flag("NaN"):
        function = np.minimum if mode == "min" else np.maximum
    write, read = instruction.target(name), instruction.source(name)

    def run(group: Group, members: Array) -> None:
        value = across_lanes(np.abs(read(group)) if absolute else read(group))[..., None, :]
        # A lane outside the mask counts as zero or, where that would show, as the first member.
        first = np.bitwise_count((members & -members) - 1)[..., None] & 31
        filler = 0 if mode in ("add", "xor") else np.take_along_axis(value, first, axis=4)
        terms = np.where(members[..., None] & LANE_BIT != 0, value, filler)
        write(group, bits(function.reduce(terms, axis=4, dtype=TYPES[name])))

    return collective(instruction, run)


@decodes("elect.sync")
def elect(instruction: Instruction) -> Steps:
    write_lane, write_elected = instruction.target_pair("u32", "pred")

    def run(group: Group, members: Array) -> None:
        lowest = members & -members
        write_lane(group, np.bitwise_count(lowest - 1).astype(np.uint32))
        write_elected(group, lowest == LANE_BIT)

    return collective(instruction, run)


@decodes("bar.warp.sync")
def synchronize_warp(instruction: Instruction) -> Steps:
    return collective(instruction, lambda group, members: None)


@decodes("activemask")
def active_mask(instruction: Instruction) -> Action:
    write = instruction.target(instruction.choice({"b32"}))
    return lambda group: write(group, ballot(group.lanes.mask))
