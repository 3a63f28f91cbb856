"""Threads that stand at the same instruction, with their registers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from warpfuse.simulator.faults import Line, Violation
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.values import WORLD, Array, bits, junk_register

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave


class InFlight(NamedTuple):
    """Stands in a register for the result of an asynchronous instruction, until its wait."""

    value: Array
    line: Line
    wait: str  # The instruction that delivers it.
    commits: int = 0  # Groups committed since.

    def view(self, _: object) -> NoReturn:
        raise Violation(
            f"a register is read while {self.line} may still be writing it",
            f"Put {self.wait} before the read.",
        )


class Registers(dict[int, Any]):
    """Arrays that are replaced and never changed, so that groups can share them."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = sizes  # In bytes; 0 for a predicate.

    def __missing__(self, register: int) -> Array:
        size = self.sizes[register]
        return junk_register(size) if size else WORLD == 0


def blend(condition: Array, chosen: Any, other: Any) -> Any:
    """`np.where` for the contents of two registers."""
    if chosen is other:
        return chosen
    if flying := [value for value in (chosen, other) if isinstance(value, InFlight)]:
        newest = min(flying, key=lambda value: value.commits)
        return newest._replace(value=blend(condition, landed(chosen), landed(other)))
    return np.where(condition, bits(chosen), bits(other))


def landed(value: Any) -> Array:
    return value.value if isinstance(value, InFlight) else value


@dataclass(slots=True, eq=False)
class Group:
    """Registers span the whole wave. What they hold outside `lanes` means nothing."""

    wave: "Wave"
    lanes: Lanes
    registers: Registers
    fenced: bool = False  # It has run wgmma.fence since its last wgmma.wait_group.

    def fork(self, lanes: Lanes, live: int) -> "Group":
        """Some of the threads, with the registers in the bit set `live`."""
        registers = Registers(self.registers.sizes)
        registers.update((key, value) for key, value in self.registers.items() if live >> key & 1)
        return Group(self.wave, lanes, registers, self.fenced)

    def absorb(self, other: "Group", live: int) -> None:
        for key, value in other.registers.items():
            if live >> key & 1:
                self.registers[key] = blend(other.lanes.mask, value, self.registers.get(key, value))
        self.lanes = Lanes(self.lanes.shape, self.lanes.mask | other.lanes.mask)
        self.fenced |= other.fenced

    def in_flight(self, wait: str) -> list[tuple[int, InFlight]]:
        """The registers that wait for an instruction."""
        held = self.registers.items()
        return [(key, x) for key, x in held if isinstance(x, InFlight) and x.wait == wait]


class Blocked(NamedTuple):
    """The threads that cannot pass a gate yet, and what the first of them waits for."""

    mask: Array
    reason: Callable[[], str]


class Gate(NamedTuple):
    """The part of an instruction that may hold threads back. Asking changes nothing."""

    blocked: Callable[[Group], Blocked | None]


type Action = Callable[[Group], None]
type Reader = Callable[[Group], Array]
type Writer = Callable[[Group, Array], None]
type Steps = Action | list[Action | Gate]
