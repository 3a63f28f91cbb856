"""Which arguments of a call share memory with one that is written."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from warpfuse.dialects.errors import Error
from warpfuse.runtime.arguments import Operand
from warpfuse.runtime.views import intersections, overlap, overlaps_itself


@dataclass(frozen=True)
class Aliasing:
    """By position in the call."""

    same_as: dict[int, int] = field(default_factory=dict)  # The first argument that is this view.
    overlaps: frozenset[tuple[int, int]] = frozenset()  # Of different views, both ways round.

    def __bool__(self) -> bool:
        return bool(self.same_as or self.overlaps)


def find_aliasing(
    arrays: Sequence[Operand], addresses: Sequence[int], written: Collection[int]
) -> Aliasing:
    """Refuses writes whose outcome would depend on the order of threads."""
    if not written:
        return Aliasing()
    memory = {each.position: each.view.at(at) for each, at in zip(arrays, addresses, strict=True)}
    same_as: dict[int, int] = {}
    pairs = []
    for first, second, distance in intersections([each.view.span for each in arrays], addresses):
        left, right = arrays[first], arrays[second]
        if distance == 0 and _geometry(left) == _geometry(right):
            same_as.setdefault(right.position, left.position)
        pairs.append((left.position, right.position))
    written = {same_as.get(position, position) for position in written}
    same_as = {twin: first for twin, first in same_as.items() if first in written}
    overlaps = set()
    for pair in pairs:
        writers = written.intersection(pair)
        if writers and same_as.keys().isdisjoint(pair) and overlap(*map(memory.__getitem__, pair)):
            if len(writers) == 2:
                cause = f"Arguments {min(pair)} and {max(pair)} are both written, and they overlap."
                raise Error(None, cause, "Give each its own memory.")
            overlaps |= {pair, pair[::-1]}
    for position in written:
        if position in memory and overlaps_itself(memory[position]):  # A spec has no memory.
            cause = f"Argument {position} is written, and some of its elements share an address."
            raise Error(None, cause, "Pass a dense copy in place of an expanded array.")
    return Aliasing(same_as, frozenset(overlaps))


def _geometry(operand: Operand) -> object:
    shape, strides, dtype, _ = operand.view
    return dtype, [(n, stride if n > 1 else 0) for n, stride in zip(shape, strides, strict=True)]
