"""A set of threads, and the way between registers and flat lists over that set."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from warpfuse.simulator.faults import Violation
from warpfuse.simulator.values import WARP, Array, bits, settle

type Shape = tuple[int, int, int]  # Blocks, warps of a block, lanes.


class Lanes:
    """Threads of a wave, given by a mask that broadcasts like a register. Never changed.

    After a branch on uninitialised data the mask has two worlds, as a value does. Such threads
    may compute, but asking for a list of them is a fault, so they have no effect on others.
    """

    def __init__(self, shape: Shape, mask: Array) -> None:
        self.shape = shape
        self.full = bool(mask.all())
        self.mask = mask[:, :1, :1, :1] if self.full else settle(mask)

    def __bool__(self) -> bool:
        return self.full or bool(self.mask.any())

    def where(self, condition: Array) -> "Lanes":
        return Lanes(self.shape, self.mask & condition)

    def in_any_world(self) -> "Lanes":
        return self if len(self.mask) == 1 else Lanes(self.shape, self.mask[:1] | self.mask[1:])

    def certain_mask(self) -> Array:
        return self.expand(self.in_any_world().certain(self.mask, "a branch or a predicate"))

    @cached_property
    def threads(self) -> Array:
        """Numbered across the wave, so `thread // 32` is the warp."""
        return np.flatnonzero(self.certain_mask())

    @cached_property
    def warps(self) -> Array:
        """The warp of each thread."""
        return self.threads // WARP

    @cached_property
    def blocks(self) -> Array:
        """The block of each thread."""
        return self.warps // self.shape[1]

    @cached_property
    def distinct_warps(self) -> Array:
        return np.flatnonzero(self.certain_mask().any(axis=3))

    @cached_property
    def whole_warps(self) -> bool:
        return self.mask.shape[3] == 1 or bool((self.mask == self.mask[..., :1]).all())

    def expand(self, value: Array) -> Array:
        """Gives a register all its axes in full. Further axes may follow the lane."""
        if value.shape[1:4] == self.shape:
            return value
        result = np.empty((len(value), *self.shape, *value.shape[4:]), value.dtype)
        result[...] = value
        return result

    def pick(self, value: Array) -> Array:
        """From a register to (world, thread, ...)."""
        flat = self.expand(value).reshape(len(value), -1, *value.shape[4:])
        return flat if self.full else flat.take(self.threads, axis=1)

    def spread(self, picked: Array) -> Array:
        """The inverse of `pick`; other threads get zero."""
        worlds, _, *rest = picked.shape
        if not self.full:
            blocks, warps, _ = self.shape
            flat = np.zeros((worlds, blocks * warps * WARP, *rest), picked.dtype)
            flat[:, self.threads] = picked
            picked = flat
        return picked.reshape(worlds, *self.shape, *rest)

    def certain(self, value: Array, use: str) -> Array:
        """A register's one world. These threads may not have it from uninitialised storage."""
        if len(value) == 2:
            agreed(self.pick(value), self.threads, use)
        return value[:1]

    def flat(self, value: Array, use: str = "an operand") -> Array:
        """From a register to (thread, ...)."""
        return agreed(self.pick(value), self.threads, use)

    def each(self, *values: Array) -> Iterator[tuple[int, ...]]:
        """Yields each thread with its values."""
        columns = [self.threads, *map(self.flat, values)]
        return zip(*(column.tolist() for column in columns), strict=True)

    def teams(self, *values: Array) -> tuple[list[tuple[int, ...]], Array]:
        """Groups the threads of each warp that agree on all values.

        Returns (first thread, count, *values) for each team, and the team of each thread.
        """
        columns = [self.flat(value) for value in values]
        varying = [c for c, value in zip(columns, values, strict=True) if value.shape[3] > 1]
        order = np.lexsort([*varying, self.warps]) if varying else np.arange(len(self.warps))
        starts = np.ones(len(order), bool)
        starts[1:] = self.warps[1:] != self.warps[:-1]
        for column in varying:
            starts[1:] |= column[order[1:]] != column[order[:-1]]
        first, team_of = order[starts], np.empty_like(order)
        team_of[order] = starts.cumsum() - 1
        table = [self.threads[first], np.bincount(team_of), *(column[first] for column in columns)]
        return list(zip(*(column.tolist() for column in table), strict=True)), team_of

    def per_warp(self, *values: Array) -> list[tuple[int, ...]]:
        """Lists (warp, *values), for operands that all lanes of a warp must agree on."""
        teams, _ = self.teams(*values)
        if len(teams) != len(self.distinct_warps):
            raise Violation("the lanes of a warp give different operands to one instruction")
        return [(thread // WARP, *rest) for thread, _, *rest in teams]


def agreed(picked: Array, threads: Array | int, use: str) -> Array:
    """Drops the world axis of (world, thread, ...), whose worlds must be equal."""
    if len(settle(picked)) == 2:
        differs = (bits(picked[0]) != bits(picked[1])).reshape(picked.shape[1], -1).any(axis=1)
        raise Violation(
            f"{use} depends on uninitialised shared memory, local memory or registers",
            "Write the value before reading it, or drop it with a select or a predicate.",
            np.broadcast_to(threads, differs.shape)[differs],
        )
    return picked[0]
