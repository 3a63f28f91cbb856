"""How long a matmul takes with a tile, a ring and a way to spread the tiles over the SMs.

Tiles run in waves. A wave is bound by the multipliers, the copy engine, the ring's depth, L2 or
memory. Its epilogue comes on top, unless a second accumulator lets the next wave begin.
Times are in nanoseconds. The constants were fitted to timings of an H200.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.shared_layout import LINE_BYTES
from warpfuse.dialects.target import WARPGROUP, MmaUnit, Target
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.spread import Placement
from warpfuse.passes.matmul.tiles import Tile, fma_sides, stage_bytes

# Multiply-adds on one SM: of 16-bit numbers on the tensor cores, and of float32 beside them.
PRODUCTS_PER_NS: Mapping[MmaUnit, int] = {
    "wgmma": 3100,
    "tcgen05": 6400,
    "mma.sync": 1200,
    "fma": 230,
}
START_NS = 1300
CLUSTER_NS = 26  # For each further block.
FINISH_NS = 1000  # The kernel that adds a sum's parts.
PARTS_BYTES_PER_NS = 2000
EXCHANGE_NS = 260
PEER_BYTES_PER_NS = 49

STEP_NS = 6.5
NARROW_COLUMNS = 77  # Below this, `wgmma` waits for its rows to come from shared memory.
PROMOTION = 0.23  # Of fp8's sums to float32, as a share of the time of their products.
FMA_LOAD = 0.86  # An element from shared memory, in multiply-adds.
FMA_STEP_NS = 38
LOAD_NS = 420
MEMORY_NS = 500
RELEASE_STEPS = 1.1  # How long a stage stays in use after its data have arrived.
LINE_NS = 0.69  # For the copy engine to fetch a line, or any part of one.
RECEIVED_LINE = 1.3  # One that a peer has fetched, in fetched lines.
SPLIT_LINE = 0.79  # More, where rows do not start on a line.
MISSING_LINE = 0.84  # More, for one past the end.
THREAD_BYTES_PER_NS = 29
L2_BYTES_PER_NS = 44  # For each SM.
MERGED_READS = 6.7  # The most that reach L2, of the same line at the same time.
# Moving a factor's byte takes power, which a GPU at its limit pays for with its clock.
L2_BYTE_NS = 0.00055
SHARED_BYTE_NS = 0.00012
IDLE_SMS = 0.34  # Memory's time grows by this much of the share of SMs that ask for nothing.
SOFTNESS = 4.4

PIECE_NS = 88
DRAIN_NS = 69  # For a tile's last products to finish, and the next one's first to start.
INSTRUCTION_NS = 0.85  # Of a scheduler's only warp.
SECOND_WARP = 0.56
STORE_INSTRUCTIONS = 8.2
ACCESS_INSTRUCTIONS = 14  # For an element that threads move themselves.
SIDE_LOAD_NS = 700
STORE_LINE_NS = 0.29
SPLIT_STORE = 2.7


@dataclass(frozen=True)
class Candidate:
    time: float
    problem: Problem  # With its rows and columns as the tile has them.
    tile: Tile
    budget: Budget
    placement: Placement


def priced(
    problem: Problem, tile: Tile, budget: Budget, placement: Placement, target: Target
) -> Candidate:
    (m, n, k), (blocks, parts) = problem.shape, placement.spread
    steps = math.ceil(k / (parts * blocks[2] * tile.depth))
    step = _step_time(problem, tile, budget, placement)
    epilogue = _epilogue_time(problem, tile, budget, blocks[2])
    is_hidden = tile.teams > 1 or tile.unit == "tcgen05"

    def wave(clusters: int, hidden: float, exposed: float) -> float:
        fetching = _l2_bytes(problem, tile, placement, clusters) / (L2_BYTES_PER_NS * target.sms)
        idle = 1 - clusters * math.prod(blocks) / target.sms
        memory = problem.bytes * clusters / placement.tiles / target.bytes_per_ns
        memory *= 1 + IDLE_SMS * idle
        return _slowest(_slowest(steps * step, steps * fetching, hidden) + exposed, memory)

    earlier, last = divmod(placement.tiles - 1, placement.clusters)
    overlap = (epilogue, 0.0) if is_hidden else (0.0, DRAIN_NS + epilogue)
    time = START_NS + CLUSTER_NS * (math.prod(blocks) - 1) + epilogue
    time += earlier * wave(placement.clusters, *overlap) + wave(last + 1, 0, 0)
    if parts > 1:
        partial_bytes = problem.sum_bytes * problem.dots * parts * problem.batch * m * n
        time += FINISH_NS + partial_bytes / PARTS_BYTES_PER_NS
    return Candidate(time, problem, tile, budget, placement)


def _slowest(*times: float) -> float:
    """Limits that are close to each other add up a little."""
    return float(sum(each**SOFTNESS for each in times) ** (1 / SOFTNESS))


def _step_time(problem: Problem, tile: Tile, budget: Budget, placement: Placement) -> float:
    blocks = placement.spread.blocks
    multiplying, stage = _multiplying_time(problem, tile), stage_bytes(problem, tile)
    if problem.by_threads:  # They have only one step on its way.
        loading = LOAD_NS + stage / THREAD_BYTES_PER_NS
    else:
        loading = _lines(problem, tile, placement) * LINE_NS
    if not budget.roles:
        return multiplying + loading + LOAD_NS
    # The fewer tiles read a line, the more often one has to wait for memory.
    latency = LOAD_NS + MEMORY_NS / min(placement.readers(placement.clusters))
    waiting = (latency + RELEASE_STEPS * multiplying) / (budget.stages - 1)
    fetched = stage_bytes(problem, tile, (blocks[1], blocks[0]))
    read = problem.dots * tile.rows * (1 + tile.columns / 64) * tile.depth * problem.itemsize
    return _slowest(multiplying, loading, waiting) + fetched * L2_BYTE_NS + read * SHARED_BYTE_NS


def _multiplying_time(problem: Problem, tile: Tile) -> float:
    time = problem.dots * tile.rows * tile.columns * tile.depth / PRODUCTS_PER_NS[tile.unit]
    is_alone = tile.threads == WARPGROUP  # No other warp multiplies while this one waits.
    if tile.unit == "fma":
        loads = sum(1 / side for side in fma_sides(tile))
        return time * problem.itemsize / 4 * (1 + FMA_LOAD * loads) + FMA_STEP_NS * (1 + is_alone)
    time *= (
        problem.itemsize
        / 2
        * max(1, (64 + tile.columns) / (64 + NARROW_COLUMNS) * NARROW_COLUMNS / tile.columns)
    )
    if problem.itemsize == 1 and tile.unit == "wgmma":
        time *= 1 + PROMOTION * (1 + 2 * is_alone)
    return time + STEP_NS


def _lines(problem: Problem, tile: Tile, placement: Placement) -> float:
    """The copy engine's work for a step. A box whose rows are short gets less from each line."""
    total, counts, blocks = 0.0, (problem.lefts, problem.rights), placement.spread.blocks
    for axis, side in enumerate((tile.rows, tile.columns)):
        inner = side if problem.transposed[axis] else tile.depth
        bytes_ = counts[axis] * tile.depth * problem.itemsize
        lines = bytes_ / math.gcd(inner * problem.itemsize, LINE_BYTES)
        own = side * (1 if blocks[1 - axis] == 1 else (1 + RECEIVED_LINE) / 2)
        # A single wave waits for its slowest tile, which is at the edge.
        missing = placement.steps[axis] * blocks[axis] * side - problem.likely_size(axis)
        missing = min(missing, side) * max(
            placement.clusters / placement.tiles, 1 / placement.steps[axis]
        )
        total += lines * (own * (1 + SPLIT_LINE * problem.splits_lines) + missing * MISSING_LINE)
    return total


def _l2_bytes(problem: Problem, tile: Tile, placement: Placement, clusters: int) -> float:
    """For a step of so many clusters. Those that read a line together share some requests."""
    blocks, total = placement.spread.blocks, 0.0
    sides = problem.lefts * tile.rows * blocks[0], problem.rights * tile.columns * blocks[1]
    for side, readers in zip(sides, placement.readers(clusters), strict=True):
        total += side / (1 + (readers - 1) / MERGED_READS)
    return total * clusters * blocks[2] * tile.depth * problem.itemsize


def _epilogue_time(problem: Problem, tile: Tile, budget: Budget, sharing: int) -> float:
    instructions, pieces = (
        problem.instructions + STORE_INSTRUCTIONS,
        math.ceil(tile.pieces / sharing),
    )
    waits = lines = 0.0
    for each in problem.operands:
        stages = each.is_staged * (budget.store_stages if each.writes else budget.side_stages)
        if each.has_rows and each.has_columns:
            instructions += ACCESS_INSTRUCTIONS * (not stages)
            lines += tile.rows * (
                math.ceil(tile.width * each.itemsize / LINE_BYTES) + SPLIT_STORE * each.splits_lines
            )
        if each.has_columns and not each.writes:
            late = (pieces - stages) / max(stages, 1)
            waits = max(waits, late * SIDE_LOAD_NS / (1 if each.has_rows else 3))
    elements = tile.rows * tile.width * pieces
    each_one = INSTRUCTION_NS * (SECOND_WARP if tile.threads > WARPGROUP else 1)
    time = elements / WARPGROUP * instructions * each_one + waits
    time += pieces * (PIECE_NS + lines * STORE_LINE_NS)
    if sharing > 1:
        received = (sharing - 1) * elements * problem.dots * problem.sum_bytes
        time += EXCHANGE_NS + received / PEER_BYTES_PER_NS
    return time
