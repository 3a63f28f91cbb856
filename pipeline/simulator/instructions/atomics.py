"""`atom` and `red`. Threads that meet at one address take turns in the order of their numbers."""

import numpy as np

from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Action, Group
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.addresses import Location, Target
from warpfuse.simulator.instructions.integers import Function, pairwise
from warpfuse.simulator.instructions.loads import is_strong, skip_cache_policy
from warpfuse.simulator.instructions.table import BITS, FLOATS, INTEGERS, decodes_each
from warpfuse.simulator.lanes import agreed
from warpfuse.simulator.values import TYPES, Array, bits

ARITHMETIC: dict[str, Function] = {"add": np.add, "min": np.fmin, "max": np.fmax}
UPDATES: dict[str, Function] = {
    **ARITHMETIC,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


def turns(indices: Array) -> list[Array]:
    """Splits positions into rounds, in each of which no index occurs twice."""
    order = np.argsort(indices, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    return np.split(order[np.argsort(ranks, kind="stable")], np.bincount(ranks).cumsum()[:-1])


def apply(update: Function, cells: Array, indices: Array, operands: list[Array]) -> Array:
    old = np.empty(len(indices), cells.dtype)
    for turn in turns(indices):
        old[turn] = cells[indices[turn]]
        cells[indices[turn]] = update(old[turn], *(operand[turn] for operand in operands))
    return old


def update_memory(group: Group, target: Target, update: Function, operands: list[Array]) -> Array:
    wave, (space, lanes, addresses, _), dtype = group.wave, target, operands[0].dtype
    require(space != "local", "local memory takes no atomics")
    require(target.world is None, "an atomic depends on uninitialised storage")
    old, new = np.empty((2, len(addresses)), dtype)
    if space == "global":
        for part, region in wave.memory.split(addresses):
            region.check(addresses[part], dtype.itemsize, lanes.threads[part], write=True)
            cells, indices = region.ranges(dtype.itemsize), addresses[part] - region.start
            old[part] = apply(update, cells.view(dtype), indices, [x[part] for x in operands])
            new[part] = cells.view(dtype)[indices]
    else:
        # Atomics do not race with each other, so the detector sees them as reads.
        offsets, by = wave.shared.by_threads(lanes, addresses, dtype.itemsize, space == "cluster")
        agreed(wave.shared.read(offsets, dtype.itemsize, by), lanes.threads, "an atomic")
        worlds, indices = wave.shared.scratch.bytes.view(dtype), offsets // dtype.itemsize
        old = apply(update, worlds[0], indices, operands)
        worlds[1, indices] = new = worlds[0, indices]
    wave.changes += bool((bits(old) != bits(new)).any())
    return old


@decodes_each({"atom": True, "red": False})
def atomic(returns: bool, instruction: Instruction) -> Action:
    is_strong(instruction)
    instruction.flag("noftz")
    instruction.polls = returns
    operation = instruction.choice(UPDATES)
    name = instruction.choice(BITS | INTEGERS | (FLOATS if operation in ARITHMETIC else set()))
    update = pairwise(UPDATES[operation], name)
    deliver = instruction.target(name, None if returns else "_")
    location = Location(instruction, TYPES[name].itemsize)
    instruction.storage.talks_across_blocks |= returns and location.may_be_global
    readers = [instruction.source(name) for _ in range(2 if operation == "cas" else 1)]
    skip_cache_policy(instruction)

    def run(group: Group) -> None:
        def access(target: Target) -> Array:
            operands = [target.lanes.flat(read(group), "an atomic") for read in readers]
            return update_memory(group, target, update, operands)[None, :, None]

        deliver(group, location.collect(group, access, writes=True)[..., 0])

    return run
