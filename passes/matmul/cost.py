"""The tiles that the tensor cores can take, and how long a matmul takes with each.

A tile's steps are bound by the tensor cores, by L2 or by the ring's depth. Its epilogue comes on
top, unless a second accumulator lets the next tile begin. Times are in nanoseconds.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.shared_layout import LINE_BYTES, round_up
from warpfuse.dialects.target import MAX_REGISTERS, WARPGROUP, MmaUnit, Target
from warpfuse.dialects.tile.products import TENSOR_MEMORY_COLUMNS
from warpfuse.passes.matmul.channels import ACCUMULATOR_STAGES
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.roles import SPARE_REGISTERS, product_budget

# Multiply-adds of 16-bit numbers, on one SM.
PRODUCTS_PER_NS: Mapping[MmaUnit, int] = {"wgmma": 3600, "tcgen05": 6400, "mma.sync": 1200}
# A team's rows and threads.
TEAMS: Mapping[MmaUnit, tuple[tuple[int, int], ...]] = {
    "wgmma": ((64, 128), (128, 128), (192, 128), (128, 256), (256, 256)),
    "mma.sync": ((32, 128), (64, 128), (128, 256)),
    "tcgen05": ((128, 128),),
}
COLUMNS = (32, 64, 96, 128, 160, 192, 208, 256)
WIDTHS: Mapping[MmaUnit, tuple[int, ...]] = {
    "wgmma": (64, 32, 16),
    "mma.sync": (64, 32),
    "tcgen05": (32,),
}
SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)
MAX_STAGES = 8
LONG_EPILOGUE_ELEMENTS, LONG_EPILOGUE_REGISTERS = 16, 80
BARRIER_BYTES = 1024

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


class Tile(NamedTuple):
    unit: MmaUnit
    rows: int
    columns: int
    threads: int
    teams: int
    depth: int
    width: int  # Of a piece of the epilogue.


@dataclass(frozen=True)
class Candidate:
    time: float
    tile: Tile
    budget: Budget
    across: int | None  # Which of rows (0) and columns (1) a pair of blocks lies along.
    parts: int  # Of the summed axis.
    clusters: int


@functools.lru_cache(maxsize=64)
def candidates(problem: Problem, settings: Settings) -> tuple[Candidate, ...]:
    """Fastest first."""
    target, roles, found = settings.target, settings.warp_specialize is not False, []
    for tile in _tiles(problem, target, roles):
        pairs = roles and target.multicast and tile.unit == "wgmma" and not problem.by_threads
        for budget in _budgets(problem, tile, target, roles):
            for across, parts in _spreads(problem, tile, target, pairs):
                found.append(_priced(problem, tile, budget, across, parts, target))
    # One of each kind, so that a retry or a tuner gets something really different.
    kinds: dict[object, Candidate] = {}
    for each in sorted(found, key=lambda each: each.time):
        kinds.setdefault((each.tile._replace(width=0), each.across, each.parts), each)
    return tuple(kinds.values())


def _unit(problem: Problem, target: Target, roles: bool) -> MmaUnit:
    """Every target also has `mma.sync`, which serves where its own unit cannot."""
    # Tensor memory is no use without a role that fills it while another empties it.
    if target.mma == "tcgen05" and not roles:
        return "mma.sync"
    # `wgmma` cuts a step's sum of fp8 products short, which only a coarse rounding hides.
    if target.mma == "wgmma" and problem.itemsize == 1 and not problem.is_rounded:
        return "mma.sync"
    return target.mma


def _tiles(problem: Problem, target: Target, roles: bool) -> Iterator[Tile]:
    unit = _unit(problem, target, roles)
    m, n, k = (problem.sizes[axis] for axis in problem.axes)
    line = LINE_BYTES // problem.itemsize
    depths = [line] * (2 * k > line) + [line // 2] * (2 * k <= line or unit == "mma.sync")
    depths += [2 * line] * (k >= 8 * line and unit != "mma.sync" and problem.itemsize > 1)
    least_rows = TEAMS[unit][0][0]
    for (rows, threads), columns, teams in itertools.product(TEAMS[unit], COLUMNS, (1, 2)):
        if (rows >= 2 * m and rows > least_rows) or columns >= max(2 * n, COLUMNS[1]):
            continue
        if (threads > WARPGROUP or teams > 1) and not roles:
            continue
        if teams > 1 and (unit != "wgmma" or threads > WARPGROUP):
            continue
        widths = [each for each in WIDTHS[unit] if columns % each == 0][: 1 + (columns % 64 == 0)]
        for depth, width in itertools.product(depths, widths):
            tile = Tile(unit, rows, columns, threads, teams, depth, width)
            is_small = depth <= line or _stage_bytes(problem, tile) <= target.shared_per_block // 4
            if is_small and _accumulators_fit(problem, tile, roles):
                yield tile


def _accumulators_fit(problem: Problem, tile: Tile, roles: bool) -> bool:
    in_memory, each = tile.unit == "tcgen05", tile.rows * tile.columns // tile.threads
    if in_memory and ACCUMULATOR_STAGES * problem.dots * tile.columns > TENSOR_MEMORY_COLUMNS[-1]:
        return False
    sums = problem.dots * (tile.width if in_memory else each)
    piece = tile.rows * tile.width // tile.threads
    if problem.has_long_epilogue and not in_memory and piece > LONG_EPILOGUE_ELEMENTS:
        return False
    own = MAX_REGISTERS
    if roles:
        threads = tile.threads * tile.teams
        own = product_budget(threads, sums, problem.by_threads, in_memory).consumer_registers
    # Promoted sums, and the fragments of `mma.sync`, need registers of their own.
    beside = {"wgmma": each * (problem.itemsize == 1), "mma.sync": each // 2, "tcgen05": 0}
    loaded = _stage_bytes(problem, tile) // WARPGROUP // 2 * problem.by_threads
    summing = sums + beside[tile.unit] + loaded * (not roles)
    # What the epilogue reads shares the spare registers, which the sums have no more use for.
    finishing = sums + _piece_words(problem, tile) - SPARE_REGISTERS // 2
    finishing += LONG_EPILOGUE_REGISTERS * problem.has_long_epilogue
    return max(summing, finishing, loaded) + SPARE_REGISTERS <= own - 16 * problem.by_threads


def _piece_words(problem: Problem, tile: Tile) -> float:
    """The registers that hold what the epilogue reads for one piece."""
    columns = tile.width if tile.unit == "tcgen05" else tile.width // 4
    rows = tile.rows * tile.width // tile.threads // columns
    return sum(
        rows**each.has_rows * (columns * each.itemsize / 4 if each.has_columns else 2)
        for each in problem.operands
        if not each.writes
    )


def _stage_bytes(problem: Problem, tile: Tile, shares: tuple[int, int] = (1, 1)) -> int:
    lines = problem.lefts * tile.rows // shares[0] + problem.rights * tile.columns // shares[1]
    return lines * tile.depth * problem.itemsize


def _piece_bytes(problem: Problem, tile: Tile, writes: bool) -> int:
    """Of the operands that the copy engine can move."""
    return sum(
        round_up((tile.rows if each.has_rows else 1) * tile.width * each.itemsize, LINE_BYTES)
        for each in problem.operands
        if each.copyable and each.writes == writes
    )


def _budgets(problem: Problem, tile: Tile, target: Target, roles: bool) -> Iterator[Budget]:
    """For each depth of the ring, what is left for the epilogue's operands."""
    stage = _stage_bytes(problem, tile)
    stored, read = _piece_bytes(problem, tile, True), _piece_bytes(problem, tile, False)
    read *= roles and not problem.by_threads
    room = target.shared_per_block - BARRIER_BYTES
    most = min(room // stage, MAX_STAGES if roles else 2)
    # Five stages measured 2 to 4% slower than four.
    for stages in (each for each in range(most, 1, -1) if each != 5):
        left = room - stages * stage
        store_stages = 2 if 0 < 2 * stored <= left else 0
        left -= store_stages * stored
        side_stages = min(left // read, tile.columns // tile.width) if read else 0
        yield Budget(1, stages, roles, tile.teams, side_stages, store_stages)
        if store_stages >= bool(stored) and side_stages >= bool(read) * tile.columns // tile.width:
            return


def _spreads(
    problem: Problem, tile: Tile, target: Target, pairs: bool
) -> Iterator[tuple[int | None, int]]:
    """Whether blocks pair up to share a factor, and into how many parts the sum is split."""
    m, n, k = (problem.sizes[axis] for axis in problem.axes)
    tiles = _tile_count(problem, tile.rows, tile.columns)
    for parts in SPLITS if problem.static[problem.axes[2]] else (1,):
        if parts == 1 or (tiles * parts <= target.sms and k % (parts * tile.depth) == 0):
            yield None, parts
    if pairs and target.sms > 1:
        sides = (m, tile.rows), (n, tile.columns)
        yield from ((across, 1) for across, (size, side) in enumerate(sides) if size > side)


def _tile_count(problem: Problem, rows: int, columns: int) -> int:
    m, n, k = (problem.sizes[axis] for axis in problem.axes)
    return math.prod(problem.sizes) // (m * n * k) * math.ceil(m / rows) * math.ceil(n / columns)


def _priced(
    problem: Problem, tile: Tile, budget: Budget, across: int | None, parts: int, target: Target
) -> Candidate:
    k = problem.sizes[problem.axes[2]]
    blocks = 1 + (across == 0), 1 + (across == 1)
    tiles = parts * _tile_count(problem, tile.rows * blocks[0], tile.columns * blocks[1])
    clusters = target.sms // max(blocks)
    if all(problem.static):
        clusters = min(clusters, tiles)
    trips = math.ceil(tiles / clusters)

    steps = math.ceil(k / parts / tile.depth) * _step_time(problem, tile, budget, blocks)
    epilogue = _epilogue_time(problem, tile, budget)
    if tile.teams > 1 or tile.unit == "tcgen05":
        busy = (trips - 1) * max(steps, epilogue) + steps + 2 * DRAIN_NS + epilogue
    else:
        busy = trips * (steps + DRAIN_NS + epilogue)
    partial_bytes = 2 * 4 * problem.dots * parts * math.prod(problem.sizes) // k
    finish = (FINISH_NS + partial_bytes / target.bytes_per_ns) * (parts > 1)
    memory = problem.bytes / target.bytes_per_ns
    time = START_NS + (busy**6 + memory**6) ** (1 / 6) + finish
    return Candidate(time, tile, budget, across, parts, clusters)


def _step_time(problem: Problem, tile: Tile, budget: Budget, blocks: tuple[int, int]) -> float:
    products = problem.dots * tile.rows * tile.columns * tile.depth
    multiplying = products * problem.itemsize / 2 / PRODUCTS_PER_NS[tile.unit]
    # Each instruction reads its 64 rows again, and narrow ones wait for that.
    multiplying *= max(1, (64 + tile.columns) / (1.75 * tile.columns))
    if problem.itemsize == 1 and tile.unit == "wgmma" and tile.threads == WARPGROUP:
        multiplying *= 1.5  # No other warpgroup multiplies while this one promotes its sums.
    stage, fetched = _stage_bytes(problem, tile), _stage_bytes(problem, tile, blocks[::-1])
    if problem.sizes[problem.axes[0]] < tile.rows:
        # Rows past the end take the copy engine longer than real ones, shared or not.
        fetched = stage + problem.lefts * tile.rows * tile.depth * problem.itemsize
    loading = stage / (THREAD_BYTES_PER_NS if problem.by_threads else L2_BYTES_PER_NS * 2)
    loading = max(loading, fetched / L2_BYTES_PER_NS)
    if not budget.roles:
        return multiplying + loading + LOAD_NS
    waiting = (LOAD_NS + 2 * multiplying) / budget.stages
    read = problem.dots * tile.rows * (1 + tile.columns / 64) * tile.depth * problem.itemsize
    bound = max(multiplying + STEP_NS, multiplying / SUSTAINED, loading, waiting, LEAST_STEP_NS)
    return bound + fetched * L2_BYTE_NS + read * SHARED_BYTE_NS


def _epilogue_time(problem: Problem, tile: Tile, budget: Budget) -> float:
    instructions, waits = problem.instructions + 1, 0.0
    pieces = tile.columns // tile.width
    for each in problem.operands:
        stages = each.copyable * (budget.store_stages if each.writes else budget.side_stages)
        instructions += 8 * each.has_rows * each.has_columns * (not stages)
        if each.has_columns and not each.writes:
            late = (pieces - stages) / max(stages, 1)
            waits = max(waits, late * LOAD_NS / (1 if each.has_rows else 3))
    work = tile.rows * tile.columns / WARPGROUP * instructions * INSTRUCTION_NS
    return work + pieces * PIECE_NS + waits
