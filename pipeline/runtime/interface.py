"""How a call's arguments feed a plan, and the checks that stand between them and a launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Buffer, Plan
from warpfuse.runtime.aliasing import find_aliasing
from warpfuse.runtime.arguments import Arguments, Operand, constant_signature
from warpfuse.runtime.binding import check_alignment, inputs_of, mismatch

type Pack = Callable[[list[Any], Sequence[Any]], Any]  # Of the results and the call's arguments.


@dataclass(frozen=True)
class Interface:
    """A plan's inputs are those at `positions`, then perhaps a seed, then the `lifted` numbers."""

    name: str
    count: int
    positions: tuple[int, ...]
    pack: Pack
    constants: Mapping[int, Any] = field(default_factory=dict)
    same_as: Mapping[int, int] = field(default_factory=dict)
    shapes: tuple[tuple[int, ...], ...] | None = None  # A trace holds for its own shapes alone.
    writes: bool = False  # As it was traced: the compiler drops a write that changes nothing.
    lifted: tuple[int, ...] = ()  # As bits.

    def operands(self, plan: Plan, arguments: Arguments) -> list[Operand]:
        """Those that feed the plan, in its order."""
        remedy = "Pass the arguments as they were when compiling."
        if arguments.count != self.count:
            cause = f"{self.name} takes {self.count} arguments, not {arguments.count}."
            raise Error(None, cause, remedy)
        for position in sorted({*self.constants, *arguments.constants}):
            ours, theirs = (
                each.get(position, _ARRAY) for each in (self.constants, arguments.constants)
            )
            if constant_signature(ours) != constant_signature(theirs):
                raise Error(None, f"Argument {position} is {theirs!r}, not {ours!r}.", remedy)
        by_position = {each.position: each for each in (*arguments.arrays, *arguments.numbers)}
        operands = [by_position[position] for position in self.positions]
        for index, (buffer, operand) in enumerate(zip(inputs_of(plan), operands, strict=False)):
            if (role := "number" if operand.bits else "argument") != buffer.role:
                raise mismatch(buffer, "is an array" if role == "argument" else "is a number")
            if self.shapes and operand.view.shape != self.shapes[index]:
                raise mismatch(buffer, f"has shape {operand.view.shape}, not {self.shapes[index]}")
        return operands

    def check_memory(self, plan: Plan, arguments: Arguments, addresses: Sequence[int]) -> None:
        buffers: dict[int, Buffer] = dict(zip(self.positions, inputs_of(plan), strict=False))
        for (position, view, _), address in zip(arguments.arrays, addresses, strict=True):
            buffer = buffers[self.same_as.get(position, position)]
            check_alignment(buffer, view, address)
            if buffer.written and not view.writable:
                cause = f"{self.name} writes into argument {position}, which is read-only."
                raise Error(None, cause, "Pass a writable array, or return the values.")
        written = [position for position, buffer in buffers.items() if buffer.written]
        # Twins were traced as one array, even if the write then turned out to change nothing.
        found = find_aliasing(arguments.arrays, addresses, [*written, *self.same_as.values()])
        for twin, first in self.same_as.items():
            if found.same_as.get(twin) != first:
                raise mismatch(buffers[first], f"is no longer the same array as argument {twin}")
        surprises = [pair for pair in found.same_as.items() if pair not in self.same_as.items()]
        for pair in (*surprises, *found.overlaps):
            left, right = (buffers[self.same_as.get(position, position)] for position in pair)
            declared = right.name in left.overlaps or left.name in right.overlaps
            if not declared or (left.written and right.written):
                raise mismatch(left, f"shares memory with {right.name}, and one is written")


class _AnArray:
    def __repr__(self) -> str:
        return "an array"


_ARRAY = _AnArray()
