"""State spaces, and the generic addresses that span them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from warpfuse.simulator.arguments import WINDOW_SHIFT
from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Action, Group, Reader
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.table import decodes
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.names import Symbol
from warpfuse.simulator.shared_memory import OFFSET_MASK, RANK_SHIFT
from warpfuse.simulator.values import WORLD, Array, settle

# Parameters and constants have generic addresses from the start, as global memory does.
SPACES = {
    "global": "global",
    "const": "global",
    "param": "global",
    "param::entry": "global",
    "param::func": "global",
    "local": "local",
    "shared": "shared",
    "shared::cta": "shared",
    "shared::cluster": "cluster",
}
SHARED_SPACES = {"shared", "shared::cta", "shared::cluster"}
WINDOWS = {"global": 0, "local": 0xE000, "shared": 0xF000, "cluster": 0xF000}


class Target(NamedTuple):
    """The threads of an access that go to one space: in one world, or alike in both."""

    space: str
    lanes: Lanes
    addresses: Array
    world: int | None


class Location:
    """The state space and the address operand of a load, store or atomic."""

    def __init__(self, instruction: Instruction, width: int) -> None:
        self.width = width
        self.space = SPACES.get(instruction.option(SPACES), "generic")
        text = instruction.bracketed()
        self.symbol = instruction.names.find(text.partition("+")[0].strip())
        self.address = instruction.displaced(text)
        if isinstance(self.symbol, Symbol) and self.space in ("generic", "global"):
            self.space = SPACES.get(self.symbol.space, "shared")
        self.may_be_global = self.space in ("global", "generic")
        if self.space not in ("global", "local"):
            note_shared_access(instruction, width)

    def targets(self, group: Group, writes: bool) -> Iterator[Target]:
        """Padding may steer a math function through its tables and its stack, but no further."""
        lanes, address = group.lanes, self.address(group)
        differs = len(address) == 2 and (lanes.mask & (address[:1] != address[1:])).any()
        if len(lanes.mask) == 1 and not differs:
            yield from self.by_space(lanes, address[:1], None)
            return
        for world in (0, 1):
            chosen = Lanes(lanes.shape, lanes.mask[None, world % len(lanes.mask)])
            for target in self.by_space(chosen, address[None, world % len(address)], world):
                memory = group.wave.memory
                in_table = target.space == "global" and memory.is_table(target.addresses)
                if target.space != "local" and (writes or not in_table):
                    target.lanes.where(lanes.mask.all(axis=0)).certain(address, "an address")
                    if writes:
                        lanes.where(target.lanes.mask).certain_mask()
                yield target

    def by_space(self, lanes: Lanes, address: Array, world: int | None) -> Iterator[Target]:
        if not lanes:
            return
        addresses = aligned_addresses(lanes, address, self.width)
        if self.space != "generic":
            yield Target(self.space, lanes, addresses, world)
            return
        windows = addresses >> WINDOW_SHIFT
        inside = {space: windows == WINDOWS[space] for space in ("local", "cluster")}
        inside["global"] = ~(inside["local"] | inside["cluster"])
        for space, part in inside.items():
            if part.any():
                chosen = lanes if part.all() else lanes.where(lanes.spread(part[None]))
                yield Target(
                    space, chosen, addresses[part] - (WINDOWS[space] << WINDOW_SHIFT), world
                )

    def collect(self, group: Group, access: Callable[[Target], Array], writes: bool) -> Array:
        """Runs an access that gives (world, thread, element), and returns that as a register."""
        result = None
        for target in self.targets(group, writes):
            value, mask = target.lanes.spread(access(target)), target.lanes.mask
            if result is not None:
                mask = mask if target.world is None else mask & (target.world == WORLD)
                value = settle(np.where(mask[..., None], value, result))
            result = value
        assert result is not None
        return result


def note_shared_access(instruction: Instruction, width: int) -> None:
    storage = instruction.storage
    storage.narrowest_shared_access = min(storage.narrowest_shared_access, width)


def aligned_addresses(lanes: Lanes, address: Array, alignment: int) -> Array:
    addresses = lanes.flat(address, "an address")
    if np.bitwise_or.reduce(addresses) & alignment - 1:
        wrong = addresses % alignment != 0
        raise Violation(
            f"misaligned access: address {addresses[wrong][0]:#x} is not a multiple of {alignment}",
            threads=lanes.threads[wrong],
        )
    return addresses


def shared_address(instruction: Instruction) -> tuple[Reader, bool]:
    """An address in shared memory, generic or not, and whether it may lie in another block."""
    space = instruction.option(SHARED_SPACES)
    return instruction.address(), space in ("", "shared::cluster")


@decodes("cvta")
def convert_address(instruction: Instruction) -> Action:
    sign = -1 if instruction.flag("to") else 1
    base = WINDOWS[SPACES[instruction.choice(SPACES)]] << WINDOW_SHIFT
    instruction.choice({"u64"})
    return instruction.compute(lambda address: address + sign * base, "s64", "s64")


@decodes("isspacep")
def is_in_space(instruction: Instruction) -> Action:
    window = WINDOWS[SPACES[instruction.choice({"global", "local", "shared::cluster", "shared"})]]

    def function(address: Array) -> Array:
        found = address >> WINDOW_SHIFT
        return found == window if window else found < WINDOWS["local"]

    return instruction.compute(function, "pred", "s64")


@decodes("mapa")
def map_address(instruction: Instruction) -> Action:
    instruction.flag("shared::cluster")
    name = instruction.choice({"u32", "u64"})

    def function(address: Array, rank: Array) -> Array:
        # A rank out of range is a fault only once the address is used.
        return address >> 32 << 32 | np.minimum(rank, 255) << RANK_SHIFT | address & OFFSET_MASK

    return instruction.compute(function, name, name, "u32")


@decodes("getctarank")
def rank_of_address(instruction: Instruction) -> Action:
    instruction.flag("shared::cluster")
    require(instruction.option({"u32", "u64"}), "the type is missing")
    return instruction.compute(lambda address: address >> RANK_SHIFT, "u32", "u32")
