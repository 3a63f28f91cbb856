"""A schedule: how a kernel's axes split over grid, cluster, loop and threads. Plain data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from warpfuse.dialects.expr import ONE, ZERO, Expr, ceil_div, product
from warpfuse.dialects.layout import Layout
from warpfuse.dialects.nest import axis_name
from warpfuse.dialects.target import MmaUnit

BLOCK, TRIP, CHUNK, PIECE = "_block", "_trip", "_chunk", "_piece"


@dataclass(frozen=True)
class Budget:
    """What a block may use, weighed together with the tile's size."""

    blocks_per_sm: int = 1
    stages: int = 0  # Of the ring that large loads go through; 0 leaves them to threads.
    roles: bool = False
    # For a matmul: how many teams of consumers take its tiles in turn, and the stages of what
    # its epilogue reads and writes.
    teams: int = 1
    side_stages: int = 0
    store_stages: int = 0


@dataclass(frozen=True)
class Product:
    """How the tensor cores go over a kernel. Its layout is that of one piece of an accumulator."""

    unit: MmaUnit
    axes: tuple[int, ...]  # Rows, columns, and the summed axis.
    depth: int  # Of a step along the summed axis.
    pieces: int  # Side by side along the columns.
    band: int = 0  # How many steps across the tiles go before they go down; 0 for all.
    across: int | None = None  # The axis along which a cluster's blocks lie.
    unrolled: bool = False  # Whether each piece has its own copy of the epilogue.


@dataclass(frozen=True)
class Schedule:
    """A block works on tiles of the layout's shape, and takes steps of one tile along each axis.

    The `row` axis stays within a cluster, whose blocks lie side by side along it; they cover it
    at once, or in chunks if it is `streamed`. The steps along the `loop` axes are dealt out in
    turn to `splits` clusters. Each step along the other axes has a cluster of its own.
    """

    layout: Layout
    inner: int  # The axis that vectors lie along.
    cross: Layout | None = None  # For accesses that are contiguous along another axis.
    row: int | None = None
    cluster: int = 1
    streamed: bool = False
    loop: tuple[int, ...] = ()
    splits: int = 1
    # How far a tile starts early along `inner`, so that vectors are aligned. The layout interleaves
    # the axis that it depends on, so that all of a block's rows have the same.
    shift: Expr = ZERO
    budget: Budget = Budget()
    product: Product | None = None
    backwards: bool = False  # Blocks start at the far end, which the kernel before left in L2.
    recompute: bool = False  # Each phase starts again from the reads, which take fewer registers.
    # L2 is asked for the tile that is so many blocks ahead, or so many trips if there is a loop.
    lookahead: int = 0
    head_start: int = 0  # So many blocks ask for their own while the kernel before still runs.


class Geometry:
    """Where a block's tile lies, in terms of its number and its loop counters."""

    ragged: tuple[int, ...] = ()  # The axes where tiles stick out by more than the layout shows.
    interleaved: Mapping[int, int] = MappingProxyType({})  # Over how many blocks, by axis.

    def __init__(self, schedule: Schedule, extents: Sequence[Expr]) -> None:
        self.schedule = schedule
        self.tile = schedule.layout.shape(len(extents))
        self.steps = [self._steps(axis, extent) for axis, extent in enumerate(extents)]
        fixed = (*schedule.loop, schedule.row)
        spread = [axis for axis in range(len(extents)) if axis not in fixed]
        places = product(self.steps[axis] for axis in spread)
        self.interleaved = {d.axis: d.size for d in schedule.layout.digits if d.level == "block"}
        turns = schedule.layout.count("block")
        self.grid = places * schedule.splits * turns * schedule.cluster

        cluster, self.rank_in_cluster = divmod(Expr.of(BLOCK), schedule.cluster)
        cluster, self.turn = divmod(cluster, turns)
        self.shift = schedule.shift.substitute({axis_name(a): self.turn for a in self.interleaved})
        self.split, place = divmod(cluster, places) if schedule.splits > 1 else (ZERO, cluster)
        looped = product(self.steps[axis] for axis in schedule.loop)
        self.trips = ceil_div(looped - self.split, schedule.splits)
        step = self.split + Expr.of(TRIP) * schedule.splits
        self.coordinates = self._unflatten(place, spread) | self._unflatten(step, schedule.loop)

    def origin(self, in_loop: bool, in_row: bool) -> tuple[Expr, ...]:
        """The tile's first element, unshifted. Outside the loops, that of their first step."""
        schedule, steps = self.schedule, dict(self.coordinates)
        if not in_loop:
            steps |= dict.fromkeys(schedule.loop, ZERO)
        if schedule.row is not None:
            chunk = Expr.of(CHUNK) if in_row and schedule.streamed else ZERO
            steps[schedule.row] = chunk * schedule.cluster + self.rank_in_cluster
        return tuple(
            steps[axis] * size + self.turn * (axis in self.interleaved)
            for axis, size in enumerate(self.tile)
        )

    def accumulates(self, reduced: Collection[int]) -> bool:
        """Whether a reduction over these axes goes on from one trip of the loop to the next."""
        return bool(self.schedule.loop) and all(axis in reduced for axis in self.schedule.loop)

    def part(self, reduced: Collection[int]) -> tuple[Expr, Expr]:
        """Which of a reduction's partial results this tile gives, and how many there are."""
        schedule = self.schedule
        number, count, covered = ZERO, ONE, [schedule.row]
        if self.accumulates(reduced):
            number, count = self.split, Expr.of(schedule.splits)
            covered += schedule.loop
        for axis in sorted(set(reduced).difference(covered)):
            number = number * self.steps[axis] + self.coordinates[axis]
            count *= self.steps[axis]
        for turns in (size for axis, size in self.interleaved.items() if axis in reduced):
            number, count = number * turns + self.turn, count * turns
        return number, count

    def _steps(self, axis: int, extent: Expr) -> Expr:
        schedule = self.schedule
        if axis == schedule.inner and schedule.shift:
            extent += schedule.layout.run(axis) - 1
        return ceil_div(extent, self.tile[axis] * (schedule.cluster if axis == schedule.row else 1))

    def _unflatten(self, number: Expr, axes: Sequence[int]) -> dict[int, Expr]:
        coordinates = dict.fromkeys(axes, ZERO)
        moving = [axis for axis in axes if self.steps[axis] != 1]
        for axis in reversed(moving[1:]):
            number, coordinates[axis] = divmod(number, self.steps[axis])
        return coordinates | dict.fromkeys(moving[:1], number)
