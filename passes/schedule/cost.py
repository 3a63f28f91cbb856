"""How long a kernel takes with a given tile, from what the hardware can do at once.

Three things can bound a kernel: the memory's bandwidth, the rate at which SMs issue instructions,
and latency, when too few tiles are under way to keep either busy. Times are in nanoseconds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from warpfuse.dialects.nest import Axes
from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.shared_layout import LINE_BYTES, round_up
from warpfuse.dialects.target import SHARED_RESERVED_PER_BLOCK, VECTOR_BYTES, WARP, WARPGROUP
from warpfuse.passes.copy_engine import MIN_COPY_BYTES, tile_obstacle
from warpfuse.passes.roles import SCHEDULERS, registers_per_thread, role_budget
from warpfuse.passes.schedule.demands import Demands, PerElement, Reduction, Stream
from warpfuse.passes.schedule.tilings import Tiling

CYCLE_NS = 0.57
LAUNCH_NS = 1500
FINISH_NS = 2500  # A small kernel that finishes partial results.
BLOCK_START_NS = 300
CLUSTER_START_NS = 700
LOAD_NS = 700
SHUFFLE_NS = 15
BARRIER_NS = 100
CLUSTER_EXCHANGE_NS = 500
CYCLES_PER_INSTRUCTION = 2  # Of one warp on its own.
SM_BYTES_PER_NS = 64
SECTOR_BYTES = 32
RUN_OVERHEAD_BYTES = 8
TILE_INSTRUCTIONS = 30
BASE_REGISTERS = 20
RING_PENALTY = 1.03
CACHED_COST = 0.4  # Of a byte from L2, beside one from memory.
SHARPNESS = 4  # How closely the total follows the largest of the three bounds.


@dataclass(frozen=True)
class Candidate:
    time: float
    tiling: Tiling
    loop: tuple[int, ...]
    splits: int
    budget: Budget


class TileCost:
    """What one tile takes, and from that the ways to run a kernel with it."""

    def __init__(self, demands: Demands, tiling: Tiling, settings: Settings) -> None:
        self.demands, self.tiling, self.settings = demands, tiling, settings
        self.target, self.threads = settings.target, tiling.threads
        self.lanes = tiling.lanes() or {}
        self.tile = [side.extent for side in tiling.sides]
        self.steps = [
            math.ceil(size / tile) for size, tile in zip(demands.sizes, self.tile, strict=True)
        ]
        self.chunks = 1
        if (row := tiling.row) is not None:
            self.chunks = math.ceil(self.steps[row] / tiling.cluster) if tiling.streamed else 1
            self.steps[row] = tiling.cluster
        self.partial = [each for each in demands.reductions if each.reduced != {row}]
        self.complete = [each for each in demands.reductions if each.reduced == {row}]
        self._elements: dict[Axes, int] = {}

    def candidates(self) -> Iterator[Candidate]:
        tiling, settings = self.tiling, self.settings
        if tiling.streamed and any(tiling.row in each.kept | each.reduced for each in self.partial):
            return
        axes = [axis for axis in range(len(self.tile)) if axis != tiling.row]
        summed = tuple(a for a in axes if all(a in each.reduced for each in self.partial))
        copied = [each for each in self.demands.streams if self._is_copyable(each)]
        plain = Budget(stages=1 if settings.tma else 0)
        for loop in dict.fromkeys([(), summed if self.partial else ()]):
            yield from self._run(loop, plain, copied if settings.tma else [])
        if not settings.tma:
            copied = [each for each in copied if self._varies(each, summed)]
            copied = [each for each in copied if self._tile_bytes(each) >= MIN_COPY_BYTES]
        if settings.warp_specialize is not False and any(not each.writes for each in copied):
            for blocks in (1, 2, 3, 4):
                for stages in (2, 3, 4):
                    yield from self._run(summed, Budget(blocks, stages, roles=True), copied)

    def _run(
        self, loop: tuple[int, ...], budget: Budget, copied: list[Stream]
    ) -> Iterator[Candidate]:
        target, tiling = self.target, self.tiling
        registers, shared = self._registers(loop), self._shared_bytes(loop, budget, copied)
        by_shared = target.shared_per_sm // (shared + SHARED_RESERVED_PER_BLOCK)
        if budget.roles:
            roles = role_budget(self.threads, budget.blocks_per_sm)
            if (
                not roles
                or by_shared < budget.blocks_per_sm
                or roles.consumer_registers < registers
            ):
                return
            if (
                self.threads + roles.producer_threads
            ) * budget.blocks_per_sm > target.threads_per_sm:
                return
            spilled = 0.0
        else:
            if not by_shared and self._shared_bytes(loop, budget, []) > target.shared_per_block:
                return
            blocks = max(
                1, min(by_shared, target.blocks_per_sm, target.threads_per_sm // self.threads)
            )
            while blocks > 1 and registers_per_thread(self.threads, blocks) < registers:
                blocks -= 1
            budget = Budget(blocks, budget.stages)
            spilled = max(0, registers - registers_per_thread(self.threads, blocks)) + (
                not by_shared
            )

        tiles = math.prod(self.steps)
        looped = math.prod(self.steps[axis] for axis in loop)
        slots = max(1, self._usable_sms() * budget.blocks_per_sm // tiling.cluster) * tiling.cluster
        splits = max(1, min(looped, slots // (tiles // looped)))
        blocks, trips = tiles // looped * splits, math.ceil(looped / splits)
        busy_sms = min(blocks, self._usable_sms())

        moved, finish = self._traffic(loop, splits, min(blocks, slots))
        memory = moved / min(target.bytes_per_ns, busy_sms * SM_BYTES_PER_NS)
        per_tile = self._instructions(loop) * self.chunks
        warps_per_scheduler = self.threads / WARP / SCHEDULERS
        issue = per_tile * warps_per_scheduler * CYCLE_NS * trips * math.ceil(blocks / busy_sms)
        start = BLOCK_START_NS + CLUSTER_START_NS * (tiling.cluster > 1)
        block = start + trips * self._tile_latency(per_tile, loop, budget, copied)
        block += sum(map(self._exchange_latency, self.partial))
        waves = blocks / slots
        latency = block * (math.ceil(waves) if trips > 1 else max(1, waves + 0.5))
        bound = sum(each**SHARPNESS for each in (memory, issue, latency)) ** (1 / SHARPNESS)
        time = (
            LAUNCH_NS + finish + bound * (RING_PENALTY if budget.roles else 1) * (1 + spilled / 4)
        )
        if self.settings.warp_specialize and budget.roles and self.threads % WARPGROUP:
            time *= 2  # Asked for roles, prefer those that can share registers.
        yield Candidate(time, tiling, loop, splits, budget)

    def _usable_sms(self) -> int:
        """Clusters stay within one group of SMs, and large ones leave some of it unused."""
        return self.target.sms if self.tiling.cluster <= 2 else self.target.sms * 10 // 11

    def _count(self, axes: Axes) -> int:
        """The elements that one thread holds of a value with these axes."""
        if axes not in self._elements:
            if self.demands.shifted and self.demands.inner in axes:
                self._elements[axes] = math.prod(side.elements for side in self.tiling.sides)
            else:
                self._elements[axes] = math.prod(self.tiling.sides[axis].elements for axis in axes)
        return self._elements[axes]

    def _total(self, amounts: PerElement) -> float:
        return sum(self._count(axes) * amount for axes, amount in amounts)

    def _tile_bytes(self, stream: Stream) -> int:
        return math.prod(self.tile[axis] for axis in stream.axes) * stream.itemsize

    def _varies(self, stream: Stream, loop: tuple[int, ...]) -> bool:
        streamed = self.tiling.streamed and self.tiling.row in stream.axes
        return streamed or not stream.axes.isdisjoint(loop)

    def _is_copyable(self, stream: Stream) -> bool:
        sides = [self.tile[axis] for axis in stream.copy_axes]
        return bool(sides) and not tile_obstacle(sides, stream.itemsize)

    def _is_turned(self, stream: Stream) -> bool:
        spans = self.demands.inner in stream.axes
        return self.tiling.crossed and spans and stream.contiguous == self.demands.cross

    def _accumulates(self, reduction: Reduction, loop: tuple[int, ...]) -> bool:
        return bool(loop) and reduction.reduced.issuperset(loop)

    def _registers(self, loop: tuple[int, ...]) -> float:
        phases = self.demands.live_words[: 1 if self.tiling.streamed else None]
        live = max(map(self._total, phases))
        states = sum(self._count(each.kept) * each.words for each in self.demands.reductions)
        # Values read before the loop stay, widened.
        streams = (each for each in self.demands.streams if loop and not self._varies(each, loop))
        held = sum(self._count(each.axes) / 2 for each in streams if not each.writes)
        return BASE_REGISTERS + 1.15 * live + states + held + 4 * bool(loop)

    def _shared_bytes(self, loop: tuple[int, ...], budget: Budget, copied: list[Stream]) -> int:
        total = 256
        for each in copied:
            is_ring = not each.writes and self._varies(each, loop)
            copies = each.passes if self.tiling.streamed and self.tiling.row in each.axes else 1
            total += (
                round_up(self._tile_bytes(each), LINE_BYTES)
                * copies
                * (budget.stages if is_ring else 1)
            )
        for each in filter(self._is_turned, self.demands.streams):
            total += round_up(self._tile_bytes(each), 1024) * (
                each.passes if self.tiling.streamed else 1
            )
        for reduction in self.demands.reductions:
            if (senders := self._senders(reduction)) > 1:
                kept = math.prod(self.tile[axis] for axis in reduction.kept)
                total += round_up(2 * senders * kept * reduction.words * 4, LINE_BYTES)
        return total

    def _senders(self, reduction: Reduction) -> int:
        warps = math.prod(self.tiling.sides[a].threads // self.lanes[a] for a in reduction.reduced)
        return warps * (self.tiling.cluster if self.tiling.row in reduction.reduced else 1)

    def _traffic(self, loop: tuple[int, ...], splits: int, resident: int) -> tuple[float, float]:
        """The bytes that the kernel is worth to the memory, and the time of finishing kernels."""
        demands, tiling, moved = self.demands, self.tiling, 0.0
        for each in demands.streams:
            cost = self._waste(each)
            if tiling.streamed and each.passes > 1 and tiling.row in each.axes:
                # Reading again counts in full, though L2 may serve it: on chip is never worse.
                cost *= each.passes
            if not each.writes:
                trips = math.prod(
                    n for a, n in enumerate(self.steps) if a not in each.axes and a not in loop
                )
                cost += (
                    (trips - 1)
                    * CACHED_COST
                    * (0.1 if self._tile_bytes(each) * self.steps[demands.inner] < 1 << 16 else 1)
                )
            moved += each.bytes * cost
        for reduction in self.partial:
            accumulated = loop if self._accumulates(reduction, loop) else ()
            spread = reduction.reduced.difference(accumulated, [tiling.row])
            parts = math.prod(self.steps[axis] for axis in spread) * (splits if accumulated else 1)
            kept = math.prod(demands.sizes[axis] for axis in reduction.kept)
            moved += 2 * CACHED_COST * parts * kept * reduction.words * 4 * 2
        return moved, FINISH_NS * len({each.reduced for each in self.partial})

    def _waste(self, stream: Stream) -> float:
        """How much more than its bytes a stream costs, for being moved in short runs."""
        axis = stream.contiguous
        if axis is None or len(stream.axes) < 2:
            return 1
        if axis == self.demands.inner or self._is_turned(stream):
            elements = self.tile[axis]
        else:
            elements = self.tile[axis] if not stream.writes else self.lanes[axis]
        if elements >= self.demands.sizes[axis] and stream.dense:
            return 1
        run = min(elements, self.demands.sizes[axis]) * stream.itemsize
        return (round_up(run, SECTOR_BYTES) + RUN_OVERHEAD_BYTES) / run

    def _instructions(self, loop: tuple[int, ...]) -> float:
        """For one thread and one tile, or one chunk of it."""
        demands, total = self.demands, TILE_INSTRUCTIONS + self._total(self.demands.instructions)
        for each in demands.streams:
            count, inner = self._count(each.axes), each.contiguous == demands.inner
            if self._is_turned(each):
                run = min(
                    self.tiling.sides[each.contiguous or 0].run, VECTOR_BYTES // each.itemsize
                )
                total += count * (1 + 4 / run + 4 / each.vector)
            elif inner or demands.inner not in each.axes:
                total += count * 3 / (min(each.vector, demands.vector) if inner else 1)
            else:
                total += count * 2 * self.lanes[demands.inner]  # A cache line for each lane.
        for each in demands.reductions:
            if not self._accumulates(each, loop):
                lanes = math.prod(self.lanes[axis] for axis in each.reduced)
                senders = self._senders(each)
                rounds = math.log2(lanes * min(lanes, senders)) + (senders > 1) * (
                    3 + senders / lanes
                )
                total += 2 * rounds * self._count(each.kept) * each.words / self.chunks
        return total

    def _exchange_latency(self, reduction: Reduction) -> float:
        lanes = math.prod(self.lanes[axis] for axis in reduction.reduced)
        across_cluster = self.tiling.cluster > 1 and self.tiling.row in reduction.reduced
        wait = (
            CLUSTER_EXCHANGE_NS if across_cluster else BARRIER_NS * (self._senders(reduction) > 1)
        )
        return SHUFFLE_NS * math.log2(lanes) + wait

    def _tile_latency(
        self, instructions: float, loop: tuple[int, ...], budget: Budget, copied: list[Stream]
    ) -> float:
        warps_per_scheduler = self.threads / WARP / SCHEDULERS
        busy = instructions * CYCLE_NS * max(CYCLES_PER_INSTRUCTION, warps_per_scheduler)
        phases = {each.phase: each for each in self.complete}
        busy += sum(map(self._exchange_latency, phases.values())) + BARRIER_NS * self.tiling.crossed
        reads = [
            each for each in self.demands.streams if not each.writes and self._varies(each, loop)
        ]
        passes = max((each.passes for each in reads), default=1) if self.tiling.streamed else 1
        waits = LOAD_NS * self.chunks * passes
        if not budget.roles:
            return busy + waits
        uncopied = any(each not in copied for each in reads)
        return max(busy + waits * uncopied * 0.5, (busy + waits) / budget.stages)
