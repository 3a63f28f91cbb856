"""Ranks the ways to run a matmul: first each outline and spread, then the details of the best."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator

from warpfuse.dialects.settings import Settings
from warpfuse.dialects.target import Target
from warpfuse.passes.matmul.cost import Candidate, priced
from warpfuse.passes.matmul.problem import Problem
from warpfuse.passes.matmul.spread import Placement, spreads
from warpfuse.passes.matmul.tiles import Tile, budgets, outlines, variants

SHORTLIST = 24
FEW_ROWS = 256  # More would not fit the columns of one tile.

_by_time = functools.partial(sorted, key=operator.attrgetter("time"))


def candidates(problem: Problem, settings: Settings) -> tuple[Candidate, ...]:
    """Fastest first, and one of each kind, so that a retry or a tuner gets something new."""
    return _ranked(problem, settings.target, settings.warp_specialize is not False)


@functools.lru_cache(maxsize=64)
def _ranked(problem: Problem, target: Target, roles: bool) -> tuple[Candidate, ...]:
    def all_of(form: Problem, tiles: Iterable[Tile], place: Placement) -> Iterator[Candidate]:
        for tile in tiles:
            for budget in budgets(form, tile, target, roles, place.spread.blocks[2]):
                yield priced(form, tile, budget, place, target)

    rough: list[Candidate] = []
    for form in _forms(problem):
        for outline in outlines(form, target, roles):
            for first in itertools.islice(variants(form, outline, target, roles), 1):
                for spread in spreads(form, first, target, roles):
                    place = Placement.of(form, first, spread, target)
                    rough += _by_time(all_of(form, [first], place))[:1]
    found: list[Candidate] = []
    for each in _by_time(rough)[:SHORTLIST]:
        tiles = variants(each.problem, each.tile, target, roles)
        found += all_of(each.problem, tiles, each.placement)
    kinds: dict[object, Candidate] = {}
    for each in _by_time(found):
        kinds.setdefault((each.problem.axes, each.tile._replace(width=0), each.placement), each)
    return tuple(kinds.values())


def _forms(problem: Problem) -> list[Problem]:
    """The tensor cores take at least 32 rows, but as few as 8 columns."""
    has_few_rows = problem.shape[0] <= FEW_ROWS and problem.itemsize <= 2
    return [problem, problem.swapped()] if has_few_rows else [problem]
