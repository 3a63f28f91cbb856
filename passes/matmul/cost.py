"""How long a matmul takes with a tile, a ring and a way to spread the tiles over the SMs.

A tile's steps are bound by the multipliers, by L2 or by the ring's depth. Its epilogue comes on
top, unless a second accumulator lets the next tile begin. Times are in nanoseconds.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.target import WARPGROUP, MmaUnit, Target
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.tiles import Tile, fma_sides, stage_bytes

# Multiply-adds on one SM: of 16-bit numbers on the tensor cores, and of float32 beside them.
PRODUCTS_PER_NS: Mapping[MmaUnit, int] = {
    "wgmma": 3600,
    "tcgen05": 6400,
    "mma.sync": 1200,
    "fma": 210,
}
START_NS = 2000
EARLY_START_NS = 500  # Saved by blocks that set up beside those of the kernel before.
CLUSTER_NS = 100
FINISH_NS = 1500
EXCHANGE_NS = 500
LOAD_NS = 900
PIECE_NS = 60
DRAIN_NS = 250  # For a tile's last products to finish, and the next one's first to start.
INSTRUCTION_NS = 0.75  # Of each warp of a scheduler.
STEP_NS = 55
SUSTAINED = 0.92  # Of the tensor cores' rate, at the power limit.
LEAST_STEP_NS = 220
L2_BYTES_PER_NS = 80  # Into one SM.
PEER_BYTES_PER_NS = 25
THREAD_BYTES_PER_NS = 10
# Moving a factor's byte takes power, which a GPU at its limit pays for with its clock.
L2_BYTE_NS = 0.0008
SHARED_BYTE_NS = 0.0001
# A cluster lies within one group of SMs, and these groups differ in size from chip to chip.
SMS_IN_LARGE_CLUSTERS = 10 / 11


class Spread(NamedTuple):
    """The blocks of a cluster along rows, columns and the sum, and the sum's parts in memory."""

    blocks: tuple[int, int, int] = (1, 1, 1)
    parts: int = 1

    def clusters(self, problem: Problem, tile: Tile) -> int:
        """How many it would take to start on all tiles at once."""
        (m, n, _), (down, across, _) = problem.shape, self.blocks
        count = math.ceil(m / (tile.rows * down)) * math.ceil(n / (tile.columns * across))
        return count * problem.batch * self.parts


@dataclass(frozen=True)
class Candidate:
    time: float
    problem: Problem  # With its rows and columns as the tile has them.
    tile: Tile
    budget: Budget
    spread: Spread
    clusters: int


def priced(
    problem: Problem, tile: Tile, budget: Budget, spread: Spread, target: Target
) -> Candidate:
    (m, n, k), size, sharing = problem.shape, math.prod(spread.blocks), spread.blocks[2]
    sms = target.sms * (SMS_IN_LARGE_CLUSTERS if size > 2 else 1)
    wanted, resident = spread.clusters(problem, tile), max(int(sms // size), 1)
    clusters = min(wanted, resident * budget.blocks_per_sm)
    trips = math.ceil(wanted / clusters)

    steps = math.ceil(k / (spread.parts * sharing * tile.depth))
    summing = steps * _step_time(problem, tile, budget, spread) + DRAIN_NS
    epilogue = _epilogue_time(problem, tile, budget, sharing)
    if tile.teams > 1 or tile.unit == "tcgen05":
        busy = (trips - 1) * max(summing - DRAIN_NS, epilogue) + summing + DRAIN_NS
    else:
        busy = (trips - 1) * (summing + epilogue) + summing
    memory = problem.bytes / target.bytes_per_ns
    time = START_NS + (busy**6 + memory**6) ** (1 / 6) + epilogue
    time += CLUSTER_NS * (size - 1) - EARLY_START_NS * (budget.blocks_per_sm > 1)
    if spread.parts > 1:
        partial_bytes = problem.sum_bytes * problem.dots * spread.parts * problem.batch * m * n
        time += FINISH_NS + 2 * partial_bytes / target.bytes_per_ns
    return Candidate(time, problem, tile, budget, spread, clusters)


def _step_time(problem: Problem, tile: Tile, budget: Budget, spread: Spread) -> float:
    """Where two blocks fit an SM, any two may land on one, and each gets half of it."""
    multiplying = _multiplying_time(problem, tile) * budget.blocks_per_sm
    stage, (down, across, _) = stage_bytes(problem, tile), spread.blocks
    fetched = stage_bytes(problem, tile, (across, down))
    # Rows past the end take the copy engine longer than real ones, shared or not.
    fetched += 2 * max(tile.rows - problem.shape[0], 0) * tile.depth * problem.itemsize
    loading = stage / (THREAD_BYTES_PER_NS if problem.by_threads else L2_BYTES_PER_NS * 2)
    loading = max(loading, fetched / L2_BYTES_PER_NS) * budget.blocks_per_sm
    if not budget.roles:
        return multiplying + loading + LOAD_NS
    # A stage is released only once the next one's products have started.
    waiting = max((LOAD_NS + 2 * multiplying) / budget.stages, LOAD_NS / (budget.stages - 1))
    read = problem.dots * tile.rows * (1 + tile.columns / 64) * tile.depth * problem.itemsize
    bound = max(multiplying + STEP_NS, multiplying / SUSTAINED, loading, waiting, LEAST_STEP_NS)
    return bound + (fetched * L2_BYTE_NS + read * SHARED_BYTE_NS) * budget.blocks_per_sm


def _multiplying_time(problem: Problem, tile: Tile) -> float:
    time = problem.dots * tile.rows * tile.columns * tile.depth / PRODUCTS_PER_NS[tile.unit]
    is_alone = tile.threads == WARPGROUP  # No other warp multiplies while this one waits.
    if tile.unit == "fma":
        loads = sum(1 / side for side in fma_sides(tile))  # Of elements, for each product.
        return time * problem.itemsize / 4 * max(1 + loads / 4, 3 * loads) * (1 + is_alone / 4)
    # Each instruction reads its 64 rows again, and narrow ones wait for that.
    time *= problem.itemsize / 2 * max(1, (64 + tile.columns) / (1.75 * tile.columns))
    return time * (1.5 if is_alone and problem.itemsize == 1 and tile.unit == "wgmma" else 1)


def _epilogue_time(problem: Problem, tile: Tile, budget: Budget, sharing: int) -> float:
    instructions, waits, pieces = problem.instructions + 1, 0.0, math.ceil(tile.pieces / sharing)
    for each in problem.operands:
        stages = each.is_staged * (budget.store_stages if each.writes else budget.side_stages)
        instructions += 8 * each.has_rows * each.has_columns * (not stages)
        if each.has_columns and not each.writes:
            late = (pieces - stages) / max(stages, 1)
            waits = max(waits, late * LOAD_NS / (1 if each.has_rows else 3))
    elements = tile.rows * tile.width * pieces
    time = elements / WARPGROUP * instructions * INSTRUCTION_NS + pieces * PIECE_NS + waits
    if sharing > 1:
        received = (sharing - 1) * elements * problem.dots * problem.sum_bytes
        time += EXCHANGE_NS + received / PEER_BYTES_PER_NS
    return time
