"""Loads and stores by threads, and the cache hints that change no result."""

import numpy as np

from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Action, Group
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.addresses import SPACES, Location, Target
from warpfuse.simulator.instructions.table import BITS, INTEGERS, SCOPES, SEMANTICS, decodes
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.names import Symbol
from warpfuse.simulator.values import TYPES, Array, stack, uniform

STORABLE = BITS | INTEGERS | {"b8", "u8", "s8", "f32", "f64"}
LINE_BYTES = 128
VECTORS = {"v2": 2, "v4": 4, "v8": 8}
EVICTIONS = ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
L2_EVICTIONS = {f"L2::{eviction}" for eviction in EVICTIONS}
PREFETCH_SIZES = {"L2::64B", "L2::128B", "L2::256B"}
CACHE_HINTS = (
    {"ca", "cg", "cs", "lu", "cv", "wb", "wt"},
    {"nc"},
    {f"L1::{eviction}" for eviction in EVICTIONS},
    L2_EVICTIONS,
    PREFETCH_SIZES,
)


def skip_cache_policy(instruction: Instruction) -> None:
    if instruction.flag("L2::cache_hint"):
        instruction.source("b64")


def vector_shape(instruction: Instruction, types: set[str] = STORABLE) -> tuple[str, int, int]:
    """The type, the number of elements and the bytes in all."""
    name, count = instruction.choice(types), VECTORS.get(instruction.option(VECTORS), 1)
    width = count * TYPES[name].itemsize
    require(width <= 32, f"there is no access of {width} bytes")
    return name, count, width


def is_strong(instruction: Instruction) -> bool:
    """Whether it is meant to be seen by threads that run at the same time."""
    instruction.ignore(SCOPES, *CACHE_HINTS)
    return instruction.option(SEMANTICS | {"volatile", "weak"}, "weak") != "weak"


def as_bytes(lanes: Lanes, values: list[Array]) -> Array:
    """From registers to (world, thread, byte)."""
    return np.ascontiguousarray(lanes.pick(stack(values))).view(np.uint8)


def read(group: Group, target: Target, width: int) -> Array:
    wave, (space, lanes, addresses, _) = group.wave, target
    if space == "global":
        return wave.memory.read(lanes.threads, addresses, width, counted=True)
    if space == "local":
        return wave.local.load(lanes, addresses, width)
    require(width <= 16, "only global memory takes accesses of 32 bytes")
    return wave.shared.load(lanes, addresses, width, peers=space == "cluster")


def write(group: Group, target: Target, data: Array) -> None:
    wave, (space, lanes, addresses, _) = group.wave, target
    wave.changes += 1
    if space == "global":
        wave.memory.write(lanes.threads, addresses, data, counted=True)
    elif space == "local":
        wave.local.store(lanes, addresses, data, target.world)
    else:
        require(data.shape[2] <= 16, "only global memory takes accesses of 32 bytes")
        wave.shared.store(lanes, addresses, data, peers=space == "cluster")


@decodes("ld", "ldu")
def load(instruction: Instruction) -> Action:
    instruction.polls = is_strong(instruction)
    name, count, width = vector_shape(instruction)
    deliver = instruction.targets(name, count)
    location = Location(instruction, width)
    instruction.storage.talks_across_blocks |= instruction.polls and location.may_be_global
    skip_cache_policy(instruction)

    def run(group: Group) -> None:
        data = location.collect(group, lambda at: read(group, at, width).view(TYPES[name]), False)
        deliver(group, data)

    def run_uniformly(group: Group) -> None:
        address = location.address(group).ravel()
        require(address.item() % width == 0, "misaligned access to a parameter")
        data = group.wave.memory.read(group.lanes.in_any_world().threads[:1], address, width)
        deliver(group, data.view(TYPES[name]).reshape(1, 1, 1, 1, count))

    is_parameter = isinstance(location.symbol, Symbol) and location.symbol.space == "param"
    return run_uniformly if is_parameter else run


@decodes("st")
def store(instruction: Instruction) -> Action:
    is_strong(instruction)
    name, count, width = vector_shape(instruction)
    location = Location(instruction, width)
    readers = instruction.sources(name, count)
    skip_cache_policy(instruction)

    def run(group: Group) -> None:
        values = [reader(group) for reader in readers]
        for target in location.targets(group, writes=True):
            write(group, target, as_bytes(target.lanes, values))

    return run


@decodes("createpolicy.fractional")
def create_policy(instruction: Instruction) -> Action:
    instruction.ignore(L2_EVICTIONS, L2_EVICTIONS)
    fraction = ["f32"] * (len(instruction.operands) > 1)
    policy = uniform(0, np.uint64)
    return instruction.compute(lambda *_: policy, instruction.choice({"b64"}), *fraction)


@decodes("prefetch", "prefetchu")
def prefetch(instruction: Instruction) -> Action:
    instruction.ignore(SPACES, {"L1", *L2_EVICTIONS})
    level, address = instruction.option({"L2", "tensormap"}), instruction.address()

    def run(group: Group) -> None:
        lines = group.lanes.in_any_world().pick(address(group)[:1]) // LINE_BYTES
        group.wave.counters.prefetched_lines.update(lines.ravel().tolist())

    return run if level == "L2" else lambda group: None
