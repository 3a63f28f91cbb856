"""The tiles and rings that fit a block's registers and shared memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.shared_layout import LINE_BYTES, round_up
from warpfuse.dialects.target import MAX_REGISTERS, VECTOR_BYTES, WARP, WARPGROUP, MmaUnit, Target
from warpfuse.dialects.tile.products import TENSOR_MEMORY_COLUMNS
from warpfuse.passes.matmul.channels import ACCUMULATOR_STAGES
from warpfuse.passes.matmul.geometry import FMA_WARP_COLUMNS, FMA_WARP_ROWS
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.roles import SPARE_REGISTERS, product_budget


class Shapes(NamedTuple):
    teams: tuple[tuple[int, int], ...]  # A team's rows and threads.
    widths: tuple[int, ...]  # Of a piece of the epilogue.
    depths: tuple[int, ...]  # Of a step, in bytes.


SHAPES: Mapping[MmaUnit, Shapes] = {
    "wgmma": Shapes(
        ((64, 128), (128, 128), (192, 128), (128, 256), (256, 256)),
        (64, 32, 16, 8),
        (512, 256, 128, 64),
    ),
    "mma.sync": Shapes(((32, 128), (64, 128), (128, 256)), (64, 32), (128, 64)),
    "tcgen05": Shapes(((128, 128),), (32,), (128, 64)),
    "fma": Shapes(
        (*((rows, 128) for rows in (8, 16, 32, 64)), *((rows, 256) for rows in (32, 64, 128, 256))),
        (128, 64, 32),
        (256, 128, 64),
    ),
}
COLUMNS = (8, *range(16, 257, 16))
MAX_STAGES, MAX_PIECES = 8, 16
MAX_STEP_FMAS = 1024  # Of one thread. They are written out, so this bounds the code.
LONG_EPILOGUE_ELEMENTS, LONG_EPILOGUE_REGISTERS = 16, 80
BARRIER_BYTES = 1024


class Tile(NamedTuple):
    unit: MmaUnit
    rows: int
    columns: int
    threads: int
    teams: int
    depth: int = 0
    width: int = 0

    @property
    def pieces(self) -> int:
        return self.columns // self.width


def unit_for(problem: Problem, target: Target, roles: bool) -> MmaUnit:
    """Every target also has `mma.sync`, which serves where its own unit cannot."""
    if problem.itemsize > 2:
        return "fma"
    # Tensor memory is no use without a role that fills it while another empties it.
    if target.mma == "tcgen05" and not roles:
        return "mma.sync"
    # `wgmma` cuts a step's sum of fp8 products short, which only a coarse rounding hides.
    if target.mma == "wgmma" and problem.itemsize == 1 and not problem.is_rounded:
        return "mma.sync"
    return target.mma


def outlines(problem: Problem, target: Target, roles: bool) -> Iterator[Tile]:
    """Tiles with no depth or width yet."""
    unit, (m, n, _) = unit_for(problem, target, roles), problem.shape
    teams, widths, _ = SHAPES[unit]
    # Of those that take equally many steps across, the narrowest, and those of wide pieces.
    options = [each for each in COLUMNS if not each % widths[-1] + each * problem.itemsize % 16]
    narrowest = {math.ceil(n / each): each for each in reversed(options)}.values()
    options = [each for each in options if each in narrowest or (each % 64 == 0 and each < 2 * n)]
    for (rows, threads), columns in itertools.product(teams, options):
        if (rows < 2 * m or rows == teams[0][0]) and (roles or threads == WARPGROUP):
            takes_turns = roles and unit == "wgmma" and threads == WARPGROUP
            for count in (1, 2) if takes_turns else (1,):
                yield Tile(unit, rows, columns, threads, count)


def variants(problem: Problem, outline: Tile, target: Target, roles: bool) -> Iterator[Tile]:
    """Each depth and width that fits, from the deepest and widest."""
    _, widths, depths = SHAPES[outline.unit]
    # Where threads load a factor, each needs an element of it.
    lines = min(outline.rows, outline.columns)
    depths = tuple(each for each in depths if lines * each >= WARPGROUP * problem.itemsize)
    useful = [each for each in depths if each < 2 * problem.shape[2] * problem.itemsize]
    if outline.unit in ("wgmma", "tcgen05") and LINE_BYTES in useful:
        useful = useful[: useful.index(LINE_BYTES) + 1]
    widths = tuple(each for each in widths if outline.columns % each == 0)
    for depth, width in itertools.product(useful or depths[-1:], widths):
        tile = outline._replace(depth=depth // problem.itemsize, width=width)
        if _is_well_formed(problem, tile, target) and _registers_fit(problem, tile, roles):
            yield tile


def budgets(
    problem: Problem, tile: Tile, target: Target, roles: bool, sharing: int
) -> Iterator[Budget]:
    """For each depth of the ring, what is left for the epilogue. `sharing` blocks split the sum."""
    stage, pieces = stage_bytes(problem, tile), math.ceil(tile.pieces / sharing)
    stored, read = _piece_bytes(problem, tile, True), _piece_bytes(problem, tile, False)
    read *= roles and not problem.by_threads
    exchanged = problem.dots * tile.rows * tile.width * pieces * sharing * problem.sum_bytes
    room = target.shared_per_block - BARRIER_BYTES - exchanged * (sharing > 1)
    room -= _turned_bytes(problem, tile)
    most = min(room // stage, MAX_STAGES if roles else 2)
    # With two teams, five stages measured 2 to 4% slower than four.
    for stages in (each for each in range(most, 1, -1) if each != 5 or tile.teams == 1):
        left = room - stages * stage
        store_stages = 2 if 0 < 2 * stored <= left else 0
        left -= store_stages * stored
        side_stages = min(left // read, pieces) if read else 0
        yield Budget(1, stages, roles, tile.teams, side_stages, store_stages)
        if store_stages >= bool(stored) and side_stages >= bool(read) * pieces:
            return


def stage_bytes(problem: Problem, tile: Tile, shares: tuple[int, int] = (1, 1)) -> int:
    """What a block loads for a step, if each factor is shared by so many blocks."""
    lines = problem.lefts * tile.rows // shares[0] + problem.rights * tile.columns // shares[1]
    return lines * tile.depth * problem.itemsize


def fma_sides(tile: Tile) -> tuple[int, int]:
    """The rows and columns of the sums that one thread of the unit `fma` holds."""
    across = tile.width // FMA_WARP_COLUMNS
    rows = tile.rows * across * WARP // (tile.threads * FMA_WARP_ROWS)
    return rows, tile.pieces * FMA_WARP_COLUMNS * FMA_WARP_ROWS // WARP


def _is_well_formed(problem: Problem, tile: Tile, target: Target) -> bool:
    if tile.pieces > MAX_PIECES:
        return False
    is_deep = tile.depth * problem.itemsize > LINE_BYTES
    if is_deep and stage_bytes(problem, tile) > target.shared_per_block // 4:
        return False
    if tile.unit == "fma":
        fmas = problem.dots * math.prod(fma_sides(tile)) * tile.depth
        return 0 < fmas <= MAX_STEP_FMAS
    return problem.itemsize > 1 or not is_deep  # A step's fp8 products are summed in few bits.


def _registers_fit(problem: Problem, tile: Tile, roles: bool) -> bool:
    in_memory, words = tile.unit == "tcgen05", problem.sum_bytes // 4
    each = tile.rows * tile.columns // tile.threads * words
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
    # Promoted sums, and the factors that threads multiply, need registers of their own.
    beside = {"wgmma": tile.columns // 2 * (problem.itemsize == 1), "tcgen05": 0}.get(
        tile.unit, each // 2
    )
    loaded = stage_bytes(problem, tile) // WARPGROUP // 2 * problem.by_threads
    summing = sums + beside + loaded * (not roles)
    # What the epilogue reads shares the spare registers, which the sums have no more use for.
    finishing = sums + _piece_words(problem, tile) - SPARE_REGISTERS // 2
    finishing += LONG_EPILOGUE_REGISTERS if problem.has_long_epilogue else problem.instructions // 2
    return max(summing, finishing, loaded) + SPARE_REGISTERS <= own - 16 * problem.by_threads


def _piece_words(problem: Problem, tile: Tile) -> float:
    """The registers that hold what the epilogue reads for one piece."""
    columns = {"tcgen05": tile.width, "fma": 4}.get(tile.unit, tile.width // 4)
    rows = tile.rows * tile.width // tile.threads // columns
    return sum(
        rows**each.has_rows * (columns * each.itemsize / 4 if each.has_columns else 2)
        for each in problem.operands
        if not each.writes
    )


def _piece_bytes(problem: Problem, tile: Tile, writes: bool) -> int:
    """Of the operands that the copy engine can move."""
    return sum(
        round_up((tile.rows if each.has_rows else 1) * tile.width * each.itemsize, LINE_BYTES)
        for each in problem.operands
        if each.is_staged and each.writes == writes
    )


def _turned_bytes(problem: Problem, tile: Tile) -> int:
    """Of the operands that change their layout in shared memory, with room for padding."""
    sizes = (each.itemsize for each in problem.operands if each.is_turned)
    return sum(tile.rows * (tile.width * size + VECTOR_BYTES) + BARRIER_BYTES for size in sizes)
