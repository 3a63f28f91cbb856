"""Counts what a kernel does under each tiling and each way to run it, all at once.

Every array has the ways along its first axis, where it varies with them, and the tilings along
its last.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfuse.dialects.nest import Axes
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.shared_layout import LINE_BYTES, round_up
from warpfuse.dialects.target import VECTOR_BYTES, WARP
from warpfuse.passes.copy_engine import MIN_COPY_BYTES, staging_bytes, tile_obstacle
from warpfuse.passes.schedule.demands import Arithmetic, Demands, PerElement, Reduction, Stream
from warpfuse.passes.schedule.tilings import Tiling

type Array = Any

EDGE_INSTRUCTIONS = 8  # For each element of a vector that a row may begin or end in.
REALIGN_INSTRUCTIONS = 16  # For each vector.
BASE_REGISTERS = 20
SHORT_FORMULA, MOST_TEMPORARIES = 20, 32  # Instructions for an element beyond these need registers.


class Way(NamedTuple):
    """How blocks go about their tiles."""

    waves: int = 0  # With a loop: how many times over its blocks fill the GPU.
    role_blocks: int = 0  # With a producer: how many blocks share an SM.
    recompute: bool = False
    prefetch: bool = False  # Whether L2 is asked for tiles ahead.


class Work:
    def __init__(
        self, demands: Demands, tilings: Sequence[Tiling], ways: Sequence[Way], settings: Settings
    ) -> None:
        self.demands, self.settings, self.row = demands, settings, tilings[0].row
        axes = range(len(demands.sizes))
        self.run, self.spread, repeats = np.array([each.sides for each in tilings]).T
        self.lanes = np.array([each.lanes for each in tilings]).T
        self.elements = self.run * repeats
        self.tile, self.threads = self.elements * self.spread, self.spread.prod(axis=0)
        self.cluster = np.array([each.cluster for each in tilings])
        self.streamed = np.array([each.streamed for each in tilings])
        self.crossed = np.array([each.crossed for each in tilings])
        self.waves, self.role_blocks, *_ = columns = np.array(ways).T[:, :, None]
        self.looped, self.roles, self.recompute, self.prefetch = columns > 0

        turns = np.array(demands.turns)[:, None]
        self.steps = np.ceil(np.array(demands.sizes)[:, None] / self.tile / turns) * turns
        self.chunks = np.ones(len(tilings))
        if self.row is not None:
            self.chunks = np.ceil(self.steps[self.row] / self.cluster)
            self.steps[self.row] = self.cluster
        self.partial = [each for each in demands.reductions if each.reduced != {self.row}]
        self.complete = [each for each in demands.reductions if each.reduced == {self.row}]
        # Only along these can every partial result go on from tile to tile.
        self.loop = tuple(
            a for a in axes if a != self.row and all(a in each.reduced for each in self.partial)
        )
        self.copied = {each: self._is_copied(each) for each in demands.streams}

    def count(self, axes: Iterable[int]) -> Array:
        """The elements that one thread holds of a value with these axes."""
        return over(self.elements, axes)

    def tile_bytes(self, stream: Stream) -> Array:
        return over(self.tile, stream.axes) * stream.itemsize

    def is_chunked(self, stream: Stream) -> Array:
        return self.streamed & (self.row in stream.axes)

    def varies(self, stream: Stream) -> Array:
        """Whether it is moved inside a loop."""
        return self.is_chunked(stream) | (self.looped & (not stream.axes.isdisjoint(self.loop)))

    def passes(self, stream: Stream) -> Array:
        return np.where(self.is_chunked(stream), stream.passes, 1)

    def is_turned(self, stream: Stream) -> Array:
        is_across = stream.contiguous is not None and stream.contiguous == self.demands.cross
        return self.crossed & (is_across and self.demands.inner in stream.axes)

    def accumulates(self, reduction: Reduction) -> Array:
        return self.looped & (bool(self.loop) and reduction.reduced.issuperset(self.loop))

    def senders(self, reduction: Reduction) -> Array:
        warps = over(self.spread // self.lanes, reduction.reduced)
        return warps * (self.cluster if self.row in reduction.reduced else 1)

    def registers(self) -> Array:
        def peak(arithmetic: Arithmetic) -> Array:
            return functools.reduce(np.maximum, map(self._total, arithmetic.live_words))

        demands = self.demands
        live = np.where(self.recompute, peak(demands.recomputed), peak(demands.kept))
        live = np.where(self.streamed, self._total(demands.kept.live_words[0]) * 1.5, live)
        for each in demands.reductions:
            live = live + self.count(each.kept) * each.words
            if each.words > 1:  # Its terms stay, widened, beside those of the next phase.
                live = np.maximum(live, self.count(each.kept | each.reduced) * ~self.recompute)
        # What is read before the loop stays, widened. So does a run that several elements share.
        elements = self.elements.prod(axis=0)
        for stream in (each for each in demands.streams if not each.writes):
            count, is_hoisted = self.count(stream.axes), self.looped & ~self.varies(stream)
            shared = np.minimum(count, demands.vector) * (count < elements)
            live = live + np.where(is_hoisted, count / 2, shared)
        # The conditions at the ends of a shifted row last from phase to phase.
        edges = demands.shifted * (8 + 6 * len(self.complete))
        temporaries = np.clip(self.instructions / elements - SHORT_FORMULA, 0, MOST_TEMPORARIES)
        return BASE_REGISTERS + live + edges + temporaries + 8 * self.looped

    def shared_bytes(self) -> tuple[Array, Array, Array]:
        """What threads need, what is staged once, and what each stage of the ring takes."""
        own, once, ring = 256, 0, 0
        for each, copied in self.copied.items():
            size = staging_bytes(self.tile_bytes(each), self.passes(each))
            is_ring = self.varies(each) & (not each.writes)
            own = own + round_up(size, 1024) * self.is_turned(each)
            once, ring = once + size * (copied & ~is_ring), ring + size * (copied & is_ring)
        for reduction in self.demands.reductions:
            others = [axis for axis in range(len(self.tile)) if axis not in reduction.reduced]
            slots = over(self.spread, others) * self.count(reduction.kept) * self.senders(reduction)
            own = own + round_up(8 * slots * reduction.words, LINE_BYTES) * (
                self.senders(reduction) > 1
            )
        return own, once, ring

    @functools.cached_property
    def instructions(self) -> Array:
        """For one thread and one tile, or one chunk of it."""
        demands, again = self.demands, self.recompute | self.streamed
        kept, recomputed = (
            sum(self._per_chunk(axes) * amount for axes, amount in each.instructions)
            for each in (demands.kept, demands.recomputed)
        )
        total = np.where(again, recomputed, kept)
        for each in demands.streams:
            if each.shared:  # With two elements, each of the run chooses one.
                cost = 6 * each.shared / demands.vector + 1.5 * (each.shared - 1)
            elif each.contiguous == demands.inner:
                cost = (3 + REALIGN_INSTRUCTIONS * each.realigned) / min(
                    each.vector, demands.vector
                )
            else:  # Each lane along the inner axis is in another cache line.
                cost = 2 * self.lanes[demands.inner] if demands.inner in each.axes else 3
            run = np.minimum(self.run[each.contiguous or 0], VECTOR_BYTES // each.itemsize)
            cost = np.where(self.is_turned(each), 1 + 3 / run + 3 / each.vector, cost)
            total = total + self._per_chunk(each.axes) * cost * self.passes(each)
        for reduction in demands.reductions:
            lanes, senders = over(self.lanes, reduction.reduced), self.senders(reduction)
            rounds = np.log2(lanes * np.minimum(lanes, senders)) + (senders > 1) * (
                3 + senders / lanes
            )
            per_word = 2 * rounds / self.chunks * ~self.accumulates(reduction)
            total = total + self.count(reduction.kept) * reduction.words * (per_word + 1)
            masked = functools.reduce(np.maximum, map(self._ragged_share, reduction.reduced))
            total = total + self.count(reduction.kept | reduction.reduced) * masked
        edges = self._ragged_share(demands.inner) * demands.shifted
        return total + EDGE_INSTRUCTIONS * edges * self.elements.prod(axis=0)

    def lines(self, trips: Array) -> Array:
        """The cache lines that one warp's accesses touch, for one tile or one chunk of it."""
        inner, total = self.demands.inner, 0
        for each in self.demands.streams:
            is_along = each.contiguous == inner
            vector = min(each.vector, self.demands.vector) if is_along else 1
            spread = self.lanes[inner] * self.run[inner] * each.itemsize
            lines = np.ceil(spread / LINE_BYTES) if is_along else self.lanes[inner]
            if each.shared or inner not in each.axes:
                lines, vector = max(each.shared, 1), self.demands.vector if each.shared else 1
            lines = lines * over(self.lanes, each.axes - {inner}) / vector * (1 + each.realigned)
            through_shared = 3 * np.maximum(each.itemsize * WARP / LINE_BYTES, 1 / each.vector)
            lines = np.where(self.is_turned(each), through_shared, lines)
            often = np.where(self.varies(each) | ~self.looped, self.passes(each), 1 / trips)
            total = total + self._per_chunk(each.axes) * lines * often
        return total

    def _per_chunk(self, axes: Axes) -> Array:
        """The elements of a value that a thread handles in each chunk, on average."""
        return self.count(axes) / (1 if self.row in axes else self.chunks)

    def _total(self, amounts: PerElement) -> Array:
        return sum(self.count(axes) * amount for axes, amount in amounts)

    def _ragged_share(self, axis: int) -> Array:
        """The share of a thread's elements that some tile has past an end of the axis."""
        demands, tile = self.demands, self.tile[axis]
        if not demands.static[axis]:
            return (tile > 1) * 1.0
        excess = -demands.sizes[axis] % (tile * (self.cluster if axis == self.row else 1))
        group = self.run[axis] * self.spread[axis]
        groups = np.ceil(excess / group) + (demands.shifted and axis == demands.inner)
        return np.minimum(groups * group / tile, 1)

    def _is_copied(self, stream: Stream) -> Array:
        if not stream.copy_axes:
            return np.False_
        sides = map(tuple, self.tile[list(stream.copy_axes)].T.tolist())
        fits = np.array([not tile_obstacle(each, stream.itemsize) for each in sides])
        if self.settings.tma:
            return fits
        return fits & self.roles & self.varies(stream) & (self.tile_bytes(stream) >= MIN_COPY_BYTES)


def over(values: Array, axes: Iterable[int]) -> Array:
    """The product over some of the kernel's axes."""
    return math.prod(values[axis] for axis in axes)
