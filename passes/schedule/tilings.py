"""The tiles worth considering for a kernel, and their layouts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warpfuse.dialects.layout import Layout, Level
from warpfuse.dialects.shared_layout import LINE_BYTES
from warpfuse.dialects.target import MAX_THREADS, VECTOR_BYTES, WARP, WARPGROUP, Target
from warpfuse.passes.schedule.demands import Demands

MAX_ELEMENTS = 128  # Of one value in one thread.
MAX_REPEATS = 16


class Side(NamedTuple):
    """A tile along one axis: each of `threads` holds `run` neighbours, `repeats` times over."""

    run: int = 1
    threads: int = 1
    repeats: int = 1

    @property
    def elements(self) -> int:
        return self.run * self.repeats

    @property
    def extent(self) -> int:
        return self.run * self.threads * self.repeats


class Tiling(NamedTuple):
    sides: tuple[Side, ...]
    order: tuple[int, ...]  # In which the axes get their lanes.
    lanes: tuple[int, ...]
    row: int | None = None
    cluster: int = 1
    streamed: bool = False
    crossed: bool = False  # Whether accesses along the second axis get a layout of their own.

    @property
    def threads(self) -> int:
        return math.prod(side.threads for side in self.sides)

    def layout(self) -> Layout:
        shares: Sequence[tuple[Level, Sequence[int]]] = (
            ("reg", [side.run for side in self.sides]),
            ("lane", self.lanes),
            ("warp", [side.threads // n for side, n in zip(self.sides, self.lanes, strict=True)]),
            ("reg", [side.repeats for side in self.sides]),
        )
        return Layout.of(
            (level, sizes[axis], axis) for level, sizes in shares for axis in self.order
        )

    def turned(self, vector: int) -> Layout | None:
        """The same tile with vectors of up to `vector` elements along the second axis."""
        order = (self.order[1], self.order[0], *self.order[2:])
        run = math.gcd(vector, self.sides[order[0]].extent)
        sides, left = list(self.sides), self.threads
        for axis in order:
            own_run = run if axis == order[0] else 1
            units = self.sides[axis].extent // own_run
            threads = math.gcd(units, left)
            sides[axis], left = Side(own_run, threads, units // threads), left // threads
        if left > 1:
            return self.turned(run // 2) if run > 1 else None
        return Tiling(tuple(sides), order, _lanes(sides, order, WARP)).layout()


def tilings(demands: Demands, row: int | None, target: Target) -> Iterator[Tiling]:
    if square := list(_square_tilings(demands, row)):
        yield from square
        return
    inner, sizes = demands.inner, demands.sizes
    reduced = frozenset().union(*(each.reduced for each in demands.reductions))
    others = sorted(
        (axis for axis in range(len(sizes)) if axis != inner),
        key=lambda axis: (axis != demands.cross, axis != row, axis not in reduced, -axis),
    )
    order, free = (inner, *others), [axis for axis in others if axis != row]
    vectors = math.ceil((sizes[inner] + demands.shifted * (demands.vector - 1)) / demands.vector)
    turned = [each.itemsize for each in demands.streams if each.contiguous == demands.cross]
    runs = (
        [1]
        if demands.cross is None
        else [1, *(r for r in (2, 4, 8) if r * min(turned) <= VECTOR_BYTES)]
    )

    # A thread that repeats along an axis that an operand lacks reads that operand once.
    reads = [each.axes for each in demands.streams if len(each.axes) > 1 and inner in each.axes]
    sharing = [axis for axis in free[1:] if any(axis not in axes for axes in reads)][:1]

    widest = max((each.itemsize for each in demands.streams if each.contiguous == inner), default=4)
    line = min(WARP, max(8, LINE_BYTES // (demands.vector * widest)))
    totals = (128, 256, 512) if demands.reductions else (128, 256)
    most = 32 if demands.cross is None and (row is not None or not reduced) else 64
    shapes = [(run, 1) for run in runs[1:]] + [(1, 1 << n) for n in range(5 if free else 1)]

    for fixed, cluster, streamed in _fixed_sides(demands, row, vectors, bool(free), target):
        threads = math.prod(side.threads for side in fixed.values())
        elements = math.prod(side.elements for side in fixed.values())
        spare = {_power_of_two_below(max(1, total // threads)) for total in totals} if free else {1}
        wanted = (
            Side(run, more_threads, repeats)
            for more_threads, (run, repeats) in itertools.product(sorted(spare), shapes)
            if elements * run * repeats <= max(most, elements)
        )
        for rest in (rest for side in wanted for rest in _spreads(sizes, free, sharing, side)):
            sides = tuple(fixed.get(axis) or rest[axis] for axis in range(len(sizes)))
            can_cross = demands.cross is not None and sides[demands.cross].extent > 1
            for crossed in [False] * all(each.run == 1 for each in rest.values()) + [
                True
            ] * can_cross:
                # For a transpose the first axis takes only the lanes of one line.
                lanes = _lanes(sides, order, line if crossed else WARP)
                if math.prod(lanes) == WARP:
                    yield Tiling(sides, order, lanes, row, cluster, streamed, crossed)


def _square_tilings(demands: Demands, row: int | None) -> Iterator[Tiling]:
    """Where a row pairs every line of one operand with every line of another, reuse is all."""
    reads = [each.axes for each in demands.streams if row in each.axes and not each.writes]
    rank = len(demands.sizes)
    shared = [a for a in range(rank) if demands.sizes[a] >= WARP and any(a not in r for r in reads)]
    if row is None or len(shared) < 2 or any(axes.issuperset(shared[-2:]) for axes in reads):
        return
    order = (shared[-1], shared[-2], *(axis for axis in range(rank) if axis not in shared[-2:]))
    runs = dict.fromkeys((*order[:2], row), 4) | {demands.inner: max(4, demands.vector)}
    for threads, repeats in ((8, 8), (1, 1)), ((16, 8), (1, 2)), ((16, 16), (2, 2)):
        sides = [Side(runs.get(axis, 1)) for axis in range(rank)]
        for axis, count, again in zip(order[:2], threads, repeats, strict=True):
            sides[axis] = Side(runs[axis], count, again)
        yield Tiling(tuple(sides), order, _lanes(sides, order, 8), row, streamed=True)


def _lanes(sides: Sequence[Side], order: Sequence[int], most_for_first: int) -> tuple[int, ...]:
    """Each axis's share of a warp."""
    lanes, left = [1] * len(sides), WARP
    for axis in order:
        lanes[axis] = math.gcd(sides[axis].threads, most_for_first if axis == order[0] else left)
        left //= lanes[axis]
    return tuple(lanes)


def _fixed_sides(
    demands: Demands, row: int | None, vectors: int, has_free_axes: bool, target: Target
) -> Iterator[tuple[dict[int, Side], int, bool]]:
    """Sides for the inner axis and the row, with the cluster's size and whether the row streams."""
    inner, run = demands.inner, demands.vector
    if row == inner:
        least = 1 if has_free_axes else WARP
        for side, cluster, streamed in _row_sides(vectors, run, least, demands.static[row], target):
            yield {inner: side}, cluster, streamed
        return
    widest = _power_of_two_above(vectors)
    if row is None:
        options = (
            {min(each, widest) for each in (8, 16, 32, 128, 256)} if has_free_axes else {128, 256}
        )
        narrow = not has_free_axes or math.prod(demands.sizes) < 16 * demands.sizes[inner]
        options |= {128} if narrow else set()
        for threads, repeats in itertools.product(
            sorted(options), (1, 2, 4, 8) if narrow else (1,)
        ):
            if repeats == 1 or threads * repeats <= widest:
                yield {inner: Side(run, threads, repeats)}, 1, False
        return
    for threads in sorted({min(each, widest) for each in (2, 8, 32)}):
        least, most = (1 if has_free_axes else WARP // threads), 512 // threads
        sides = _row_sides(demands.sizes[row], 1, least, demands.static[row], target, threads)
        for side, cluster, streamed in sides:
            if side.threads <= most and side.repeats * run <= MAX_ELEMENTS:
                yield {inner: Side(run, threads), row: side}, cluster, streamed


def _row_sides(
    units: int, run: int, least_threads: int, static: bool, target: Target, beside: int = 1
) -> Iterator[tuple[Side, int, bool]]:
    """Ways for a cluster to cover a row of `units` runs, with `beside` threads across it."""
    found: dict[tuple[Side, int, bool], None] = {}
    warp, group = max(1, WARP // beside), max(1, WARPGROUP // beside)
    for cluster in (size for size in (1, 2, 4, 8, 16) if size <= target.max_cluster):
        share = math.ceil(units / cluster)
        if cluster > 1 and share * beside < 2 * WARPGROUP:
            break
        most = min(MAX_REPEATS * (2 if run <= 2 else 1), MAX_ELEMENTS // run)
        for repeats, step in itertools.product(range(1, most + 1) if static else (), (warp, group)):
            needed = max(math.ceil(share / repeats), least_threads)
            threads = (
                _power_of_two_above(needed) if needed < warp else math.ceil(needed / step) * step
            )
            side = Side(run, threads, math.ceil(share / threads))
            wasteful = threads * side.repeats > 1.35 * share and needed > warp and repeats > 1
            if threads * beside <= MAX_THREADS and not wasteful:
                found[side, cluster, False] = None
        for block, repeats in itertools.product((WARP, 256, 512), (1, 4, 8)):
            threads = max(block // beside, least_threads)
            fits = threads * repeats < share or (not static and (block, repeats) == (WARP, 1))
            if fits and (block, repeats) != (512, 1) and run * repeats <= MAX_ELEMENTS // 2:
                found[Side(run, threads, repeats), cluster, True] = None
    return iter(found)


def _spreads(
    sizes: Sequence[int], axes: Sequence[int], sharing: Sequence[int], wanted: Side
) -> Iterator[dict[int, Side]]:
    if (sides := _spread(sizes, axes, wanted)) is not None:
        yield sides
    for axis in (each for each in sharing if 1 < wanted.repeats <= sizes[each]):
        sides = _spread(sizes, axes, wanted._replace(repeats=1))
        if sides and sides[axis].extent == 1:
            yield sides | {axis: Side(repeats=wanted.repeats)}


def _spread(sizes: Sequence[int], axes: Sequence[int], wanted: Side) -> dict[int, Side] | None:
    """Deals a run, threads and repeats out to the axes, filling each before the next."""
    run, threads, repeats = wanted
    sides = {}
    for axis in axes:
        room = _power_of_two_above(sizes[axis]) // run
        if not room:
            return None
        own_threads = threads if axis == axes[-1] else min(threads, room)
        own_repeats = min(repeats, max(1, room // own_threads))
        sides[axis] = Side(run, own_threads, own_repeats)
        run, threads, repeats = 1, threads // own_threads, repeats // own_repeats
    return sides if (run, threads, repeats) == (1, 1, 1) else None


def _power_of_two_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _power_of_two_below(number: int) -> int:
    return 1 << number.bit_length() - 1
