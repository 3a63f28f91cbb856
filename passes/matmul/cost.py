"""How long a matmul takes with each tile, and each way to spread the tiles over the SMs.

A tile's steps are bound by the tensor cores, by L2 or by the ring's depth. Its epilogue comes on
top, unless a second accumulator lets the next tile begin. Times are in nanoseconds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.target import WARPGROUP, MmaUnit, Target
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.tiles import Tile, budgets, fma_sides, stage_bytes, tiles

# Multiply-adds on one SM, of 16-bit numbers on the tensor cores and of float32 beside them.
PRODUCTS_PER_NS: Mapping[MmaUnit, int] = {
    "wgmma": 3600,
    "tcgen05": 6400,
    "mma.sync": 1200,
    "fma": 200,
}
SPLITS = (2, 3, 4, 6, 8, 12, 16, 32, 64)
CLUSTERS = (2, 3, 4, 6, 8)

START_NS = 2000
FINISH_NS = 1200
LOAD_NS = 900
PIECE_NS = 60
DRAIN_NS = 250  # For a tile's last products to finish, and the next one's first to start.
INSTRUCTION_NS = 0.75  # Of each warp of a scheduler.
STEP_NS = 55
SUSTAINED = 0.92  # Of the tensor cores' rate, at the power limit.
LEAST_STEP_NS = 220
L2_BYTES_PER_NS = 80  # Into one SM.
THREAD_BYTES_PER_NS = 10
# Moving a factor's byte takes power, which a GPU at its limit pays for with its clock.
L2_BYTE_NS = 0.0008
SHARED_BYTE_NS = 0.0001


class Spread(NamedTuple):
    """The blocks of a cluster along rows, columns and the sum, and the sum's parts in memory."""

    blocks: tuple[int, int, int] = (1, 1, 1)
    parts: int = 1


@dataclass(frozen=True)
class Candidate:
    time: float
    problem: Problem  # With its rows and columns as the tile has them.
    tile: Tile
    budget: Budget
    spread: Spread
    clusters: int


@functools.lru_cache(maxsize=64)
def candidates(problem: Problem, settings: Settings) -> tuple[Candidate, ...]:
    """Fastest first."""
    target, roles, found = settings.target, settings.warp_specialize is not False, []
    for form in [
        problem,
        *[problem.swapped()] * (problem.shape[0] <= 512 and problem.itemsize < 4),
    ]:
        for tile in tiles(form, target, roles):
            for spread in _spreads(form, tile, target, roles):
                for budget in budgets(form, tile, target, roles, spread.blocks[2]):
                    found.append(priced(form, tile, budget, spread, target))
    # One of each kind, so that a retry or a tuner gets something really different.
    kinds: dict[object, Candidate] = {}
    for each in sorted(found, key=lambda each: each.time):
        kind = (
            each.problem.axes,
            each.tile._replace(width=0),
            each.spread,
            each.budget.blocks_per_sm,
        )
        kinds.setdefault(kind, each)
    return tuple(kinds.values())


def _spreads(problem: Problem, tile: Tile, target: Target, roles: bool) -> Iterator[Spread]:
    (m, n, k), count = problem.shape, _tile_count(problem, tile.rows, tile.columns)
    yield Spread()
    if roles and target.multicast and tile.unit == "wgmma" and not problem.by_threads:
        if m > tile.rows and tile.columns % 16 == 0 and target.sms > 1:
            yield Spread((2, 1, 1))
        if n > tile.columns and target.sms > 1:
            yield Spread((1, 2, 1))
    if tile.teams > 1:
        return
    if roles and tile.unit != "tcgen05":
        for blocks in CLUSTERS:
            if count * blocks <= 2 * target.sms and blocks * tile.depth <= k:
                yield Spread((1, 1, blocks))
    for parts in SPLITS if problem.has_static_sum else ():
        if count * parts <= target.sms and k % (parts * tile.depth) == 0:
            yield Spread(parts=parts)


def _tile_count(problem: Problem, rows: int, columns: int) -> int:
    m, n, _ = problem.shape
    return problem.batch * math.ceil(m / rows) * math.ceil(n / columns)


def priced(
    problem: Problem, tile: Tile, budget: Budget, spread: Spread, target: Target
) -> Candidate:
    (m, n, k), blocks, parts = problem.shape, spread.blocks, spread.parts
    count = parts * _tile_count(problem, tile.rows * blocks[0], tile.columns * blocks[1])
    clusters = min(target.sms * budget.blocks_per_sm // math.prod(blocks), count) or 1
    trips = math.ceil(count * math.prod(blocks) / target.sms)

    steps = math.ceil(k / parts / blocks[2] / tile.depth) * _step_time(
        problem, tile, budget, blocks
    )
    pieces = math.ceil(tile.pieces / blocks[2])
    epilogue = _epilogue_time(problem, tile, budget, pieces)
    if blocks[2] > 1:
        epilogue += 400 + pieces * (blocks[2] - 1) * tile.rows * tile.width * 4 * problem.dots / 30
    if tile.teams > 1 or tile.unit == "tcgen05":
        busy = (trips - 1) * max(steps, epilogue) + steps + 2 * DRAIN_NS + epilogue
    else:
        busy = trips * (steps + DRAIN_NS + epilogue)
    partial_bytes = 2 * problem.sum_bytes * problem.dots * parts * problem.batch * m * n
    finish = (FINISH_NS + partial_bytes / target.bytes_per_ns) * (parts > 1)
    memory = problem.bytes / target.bytes_per_ns
    time = START_NS + (busy**6 + memory**6) ** (1 / 6) + finish + budget.blocks_per_sm
    return Candidate(time, problem, tile, budget, spread, clusters)


def _step_time(problem: Problem, tile: Tile, budget: Budget, blocks: tuple[int, ...]) -> float:
    products = problem.dots * tile.rows * tile.columns * tile.depth
    multiplying = products * problem.itemsize / 2 / PRODUCTS_PER_NS[tile.unit]
    if tile.unit == "fma":
        rows, columns = fma_sides(tile)
        multiplying *= max(1 + (rows + columns) / (4 * rows * columns), 2.2 / rows + 2.2 / columns)
        multiplying *= (1.2 if tile.threads == WARPGROUP else 1) / 2
    else:
        # Each instruction reads its 64 rows again, and narrow ones wait for that.
        multiplying *= max(1, (64 + tile.columns) / (1.75 * tile.columns))
    if problem.itemsize == 1 and tile.unit == "wgmma" and tile.threads == WARPGROUP:
        multiplying *= 1.5  # No other warpgroup multiplies while this one promotes its sums.
    stage, fetched = stage_bytes(problem, tile), stage_bytes(problem, tile, (blocks[1], blocks[0]))
    loading = stage / (THREAD_BYTES_PER_NS if problem.by_threads else L2_BYTES_PER_NS * 2)
    loading = max(loading, fetched / L2_BYTES_PER_NS)
    if not budget.roles:
        return multiplying + loading + LOAD_NS
    waiting = (LOAD_NS + 2 * multiplying) / budget.stages
    read = problem.dots * tile.rows * (1 + tile.columns / 64) * tile.depth * problem.itemsize
    bound = max(multiplying + STEP_NS, multiplying / SUSTAINED, loading, waiting, LEAST_STEP_NS)
    return bound + fetched * L2_BYTE_NS + read * SHARED_BYTE_NS + 5 * (budget.stages == 5)


def _epilogue_time(problem: Problem, tile: Tile, budget: Budget, pieces: int) -> float:
    instructions, waits = problem.instructions + 1, 0.0
    for each in problem.operands:
        stages = each.is_staged * (budget.store_stages if each.writes else budget.side_stages)
        instructions += 8 * each.has_rows * each.has_columns * (not stages)
        if each.has_columns and not each.writes:
            late = (pieces - stages) / max(stages, 1)
            waits = max(waits, late * LOAD_NS / (1 if each.has_rows else 3))
    work = tile.rows * tile.width * pieces / WARPGROUP * instructions * INSTRUCTION_NS
    return work + pieces * PIECE_NS + waits
