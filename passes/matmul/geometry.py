"""A matmul's tiles: who holds which element, and in which order the blocks take them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfuse.dialects.expr import ONE, ZERO, Expr, ceil_div, minimum, product
from warpfuse.dialects.layout import Layout, Level
from warpfuse.dialects.schedule import BLOCK, PIECE, TRIP, Geometry, Schedule
from warpfuse.dialects.target import VECTOR_BYTES, WARP, WARPGROUP, MmaUnit

LANES_PER_LINE = 8
FMA_WARP_ROWS, FMA_WARP_COLUMNS = 4, 32  # The least that a warp holds of a piece.


def fragment_digits(m: int, n: int) -> list[tuple[Level, int, int]]:
    """How a warp holds 16 rows of 8 sums."""
    return [("reg", 2, n), ("lane", 4, n), ("lane", 8, m), ("reg", 2, m)]


def piece_layout(
    unit: MmaUnit,
    m: int,
    n: int,
    rows: int,
    width: int,
    threads: int,
    transposed: tuple[bool, bool] = (False, False),
) -> Layout:
    """The layout in which the unit leaves `width` columns of an accumulator."""
    warps, fragment = threads // WARP, fragment_digits(m, n)
    digits: list[tuple[Level, int, int]]
    match unit:
        case "wgmma":
            digits = [*fragment, ("reg", width // 8, n), ("warp", 4, m)]
            digits += [("reg", rows // (16 * warps), m), ("warp", warps // 4, m)]
        case "mma.sync":
            digits = [*fragment, ("reg", 2, n), ("warp", 2, n), ("reg", width // 32, n)]
            digits += [("reg", rows // (8 * warps), m), ("warp", warps // 2, m)]
        case "tcgen05":
            digits = [("reg", width, n), ("lane", WARP, m), ("warp", warps, m)]
        case "fma":
            across = width // FMA_WARP_COLUMNS
            own = rows * across // (warps * FMA_WARP_ROWS)
            # A thread holds neighbours only where one vector of a factor brings them.
            down, along = math.gcd(own, 4 if transposed[0] else 1), 4 if transposed[1] else 1
            digits = [("reg", along, n), ("reg", down, m)]
            # Shared memory serves two neighbouring lanes at once if they read the same vector.
            digits += [("lane", 2, n), ("lane", 2, m), ("lane", 4, n), ("lane", 2, m)]
            digits += [("reg", 4 // along, n), ("reg", own // down, m)]
            digits += [("warp", across, n), ("warp", warps // across, m)]
    return Layout.of(digits)


def row_layout(m: int, n: int, rows: int, width: int, threads: int) -> Layout:
    """A piece with its lanes side by side along the rows, where no vector is sure to be aligned."""
    along = math.gcd(width, WARP)
    return Layout.of(
        [
            ("lane", along, n),
            ("reg", width // along, n),
            ("lane", WARP // along, m),
            ("reg", rows * along // threads, m),
            ("warp", threads // WARP, m),
        ]
    )


def operand_layout(sides: dict[int, int], inner: int, summed: int, itemsize: int) -> Layout:
    """How one warpgroup would load an operand's tile with vectors along `inner`."""
    [outer] = sides.keys() - {inner}
    run = VECTOR_BYTES // itemsize
    # A thread that transposes bytes stores words, and lanes along `inner` meet in one bank.
    transposes = outer == summed and itemsize == 1
    along = math.gcd(sides[inner] // run, LANES_PER_LINE >> transposes)
    across = math.gcd(sides[outer], WARPGROUP // along)
    along = WARPGROUP // across
    run = math.gcd(run, sides[inner] // along)
    packed = math.gcd(4, sides[outer] // across) if transposes else 1
    digits: list[tuple[Level, int, int]] = [
        ("reg", run, inner),
        ("reg", packed, outer),
        ("lane", along, inner),
        ("lane", WARP // along, outer),
        ("warp", WARPGROUP // WARP, outer),
        ("reg", sides[inner] // (run * along), inner),
        ("reg", sides[outer] // (packed * across), outer),
    ]
    return Layout.of(digits)


class ProductGeometry(Geometry):
    """Persistent clusters take the tiles in turn, row by row within bands of a few columns.

    The tiles that are under way together then share most of their operands in L2. Where a
    cluster's blocks lie along the summed axis, each tile has a cluster of its own. Its blocks take
    the steps of the sum in turn, and then the pieces of the epilogue.
    """

    def __init__(self, schedule: Schedule, extents: Sequence[Expr]) -> None:
        assert schedule.product
        self.schedule, self.product = schedule, schedule.product
        m, n, k = self.product.axes
        tile = list(schedule.layout.shape(len(extents)))
        tile[n], tile[k] = tile[n] * self.product.pieces, self.product.depth
        self.tile = tuple(tile)
        blocks = [schedule.cluster if a == self.product.across else 1 for a in range(len(tile))]
        spans = [side * count for side, count in zip(tile, blocks, strict=True)]
        self.steps = list(map(ceil_div, extents, spans))
        self.ragged = tuple(a for a, span in enumerate(spans) if extents[a] % span)
        self.sharing = blocks[k]
        tiles = product(self.steps[axis] for axis in schedule.loop)
        self.grid = (tiles if self.sharing > 1 else Expr.of(schedule.splits)) * schedule.cluster

        self.split, self.rank_in_cluster = divmod(Expr.of(BLOCK), schedule.cluster)
        batch = [axis for axis in schedule.loop if axis not in (m, n)]
        self.trips = ONE if self.sharing > 1 else ceil_div(tiles - self.split, schedule.splits)
        outer, place = ZERO, self.split + Expr.of(TRIP) * schedule.splits
        if batch:
            outer, place = divmod(place, self.steps[m] * self.steps[n])
        self.coordinates = self._unflatten(outer, batch) | self._in_bands(place) | {k: ZERO}
        if (across := self.product.across) is not None:
            self.coordinates[across] *= schedule.cluster
            self.coordinates[across] += self.rank_in_cluster
        self.pieces = Expr.of(self.product.pieces // self.sharing)
        if self.product.pieces % self.sharing:
            self.pieces = ceil_div(self.product.pieces - self.coordinates[k], self.sharing)

    def corner(self) -> list[Expr]:
        """The first element of the block's tile."""
        return [self.coordinates[axis] * side for axis, side in enumerate(self.tile)]

    def origin(self, in_loop: bool, in_row: bool) -> tuple[Expr, ...]:
        """The first element of the piece that the epilogue is at, or else of the tile."""
        corner, (_, n, k) = self.corner(), self.product.axes
        if in_loop:
            piece = Expr.of(PIECE) * self.sharing + self.coordinates[k]
            corner[n] += piece * self.schedule.layout.extent(n)
        corner[k] = ZERO
        return tuple(corner)

    def _in_bands(self, place: Expr) -> dict[int, Expr]:
        (m, n, _), band = self.product.axes, self.product.band
        if not band:
            return self._unflatten(place, (m, n))
        number, place = divmod(place, self.steps[m] * band)
        is_even = not self.steps[n] % band
        row, column = divmod(
            place, band if is_even else minimum(self.steps[n] - number * band, band)
        )
        return {m: row, n: number * band + column}


def geometry_of(schedule: Schedule, extents: Sequence[Expr]) -> Geometry:
    return (ProductGeometry if schedule.product else Geometry)(schedule, extents)
