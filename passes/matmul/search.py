"""Ranks the ways to run a matmul: first each outline and spread, then the details of the best."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator

from warpfuse.dialects.settings import Settings
from warpfuse.dialects.target import Target
from warpfuse.passes.matmul.cost import Candidate, Spread, priced
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.tiles import Tile, budgets, outlines, variants

SHORTLIST = 24
PARTS = (2, 3, 4, 6, 8, 12, 16, 32, 64)
SHARING = (2, 3, 4, 6, 8)
FEW_ROWS = 256  # More would not fit the columns of one tile.

_by_time = functools.partial(sorted, key=operator.attrgetter("time"))


def candidates(problem: Problem, settings: Settings) -> tuple[Candidate, ...]:
    """Fastest first, and one of each kind, so that a retry or a tuner gets something new."""
    return _ranked(problem, settings.target, settings.warp_specialize is not False)


@functools.lru_cache(maxsize=64)
def _ranked(problem: Problem, target: Target, roles: bool) -> tuple[Candidate, ...]:
    def all_of(form: Problem, tiles: Iterable[Tile], spread: Spread) -> Iterator[Candidate]:
        for tile in tiles:
            for budget in budgets(form, tile, target, roles, spread.blocks[2]):
                yield priced(form, tile, budget, spread, target)

    rough: list[Candidate] = []
    for form in _forms(problem):
        for outline in outlines(form, target, roles):
            for first in itertools.islice(variants(form, outline, target, roles), 1):
                for spread in _spreads(form, first, target, roles):
                    rough += _by_time(all_of(form, [first], spread))[:1]
    found: list[Candidate] = []
    for each in _by_time(rough)[:SHORTLIST]:
        tiles = variants(each.problem, each.tile, target, roles)
        found += all_of(each.problem, tiles, each.spread)
    kinds: dict[object, Candidate] = {}
    for each in _by_time(found):
        tile, blocks = each.tile._replace(width=0), each.budget.blocks_per_sm
        kinds.setdefault((each.problem.axes, tile, each.spread, blocks), each)
    return tuple(kinds.values())


def _forms(problem: Problem) -> list[Problem]:
    """The tensor cores take at least 32 rows, but as few as 8 columns."""
    has_few_rows = problem.shape[0] <= FEW_ROWS and problem.itemsize <= 2
    return [problem, problem.swapped()] if has_few_rows else [problem]


def _spreads(problem: Problem, tile: Tile, target: Target, roles: bool) -> Iterator[Spread]:
    (m, n, k), count = problem.shape, Spread().clusters(problem, tile)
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
        if count * blocks <= 2 * target.sms and blocks * tile.depth <= k:
            yield Spread((1, 1, blocks))
    for parts in PARTS if problem.has_static_sum else ():
        is_most = 2 * count * parts > target.sms or 2 * parts * tile.depth > k or parts == PARTS[-1]
        if count * parts <= target.sms and is_most and k % (parts * tile.depth) == 0:
            yield Spread(parts=parts)
