"""How a matmul's tiles are spread over the SMs, and which are under way together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from warpfuse.dialects.target import Target
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.tiles import Tile

PARTS = (2, 3, 4, 6, 8, 12, 16, 32, 64)
SHARING = (2, 3, 4, 6, 8)
L2_SHARE = 1 / 4  # That a factor may take and still be there at its next use.
# A cluster lies within one group of SMs. Some SMs are in none, and take only pairs.
GROUP_SMS, GROUPED_SHARE = 16, 10 / 11


class Spread(NamedTuple):
    """The blocks of a cluster along rows, columns and the sum, and the sum's parts in memory."""

    blocks: tuple[int, int, int] = (1, 1, 1)
    parts: int = 1


class Placement(NamedTuple):
    """A cluster's blocks count as one tile here."""

    spread: Spread
    steps: tuple[int, int]  # Down and across.
    tiles: int
    clusters: int  # That run at once.
    band: int  # How many steps across the tiles go before they go down; 0 for all.

    @staticmethod
    def of(problem: Problem, tile: Tile, spread: Spread, target: Target) -> Placement:
        (m, n, k), blocks = problem.shape, spread.blocks
        rows, columns = tile.rows * blocks[0], tile.columns * blocks[1]
        down, across = math.ceil(m / rows), math.ceil(n / columns)
        tiles = down * across * problem.batch * spread.parts
        clusters, bands = min(tiles, _resident(math.prod(blocks), target)), 1
        if problem.rights * n * k * problem.itemsize > L2_SHARE * target.l2_bytes:
            square = math.sqrt(clusters * problem.lefts * rows / (problem.rights * columns))
            bands = round(across / square)
        band = math.ceil(across / bands) if bands > 1 and down > 1 else 0
        return Placement(spread, (down, across), tiles, clusters, band)

    def readers(self, clusters: int) -> tuple[float, float]:
        """How many of these clusters read each tile of the left factor, and of the right."""
        down, across = self.steps
        wide = min(max(self.band or across, clusters / down), across, clusters)
        return wide, min(clusters / wide, down)


def spreads(problem: Problem, tile: Tile, target: Target, roles: bool) -> Iterator[Spread]:
    (m, n, k), count = problem.shape, Placement.of(problem, tile, Spread(), target).tiles
    yield Spread()
    if roles and target.multicast and tile.unit == "wgmma" and not problem.by_threads:
        # Each block of a pair sends half of the shared factor, in whole atoms of 8 rows.
        if m > tile.rows and tile.columns % 16 == 0 and target.sms > 1:
            yield Spread((2, 1, 1))
        if n > tile.columns and target.sms > 1:
            yield Spread((1, 2, 1))
    if tile.teams > 1:
        return
    for blocks in SHARING if roles and tile.unit != "tcgen05" else ():
        if count * blocks <= target.sms and blocks * tile.depth <= k:
            yield Spread((1, 1, blocks))
    for parts in PARTS if problem.has_static_sum else ():
        is_most = 2 * count * parts > target.sms or 2 * parts * tile.depth > k or parts == PARTS[-1]
        if count * parts <= target.sms and is_most and k % (parts * tile.depth) == 0:
            yield Spread(parts=parts)


def _resident(blocks: int, target: Target) -> int:
    """How many clusters of this size the card holds. A few groups have SMs to spare."""
    if blocks <= 2:
        return target.sms // blocks
    groups = target.sms * GROUPED_SHARE / GROUP_SMS
    return max(round(groups * (GROUP_SMS // blocks)) + bool(GROUP_SMS % blocks), 1)
