"""Ranks the ways to run a kernel. `segment` asks it too, so a cut is priced as it would run."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.nest import Nest
from warpfuse.dialects.schedule import Schedule
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.target import VECTOR_BYTES
from warpfuse.passes.schedule.cost import Candidate, TileCost
from warpfuse.passes.schedule.demands import Demands, demands_of
from warpfuse.passes.schedule.online import online, without_dots
from warpfuse.passes.schedule.partials import possible_rows
from warpfuse.passes.schedule.tilings import tilings


@dataclass(frozen=True)
class Option:
    """A candidate, with the form of the kernel that it is for."""

    nest: Nest
    demands: Demands
    shift: Expr
    candidate: Candidate

    def schedule(self) -> Schedule:
        candidate, demands, tiling = self.candidate, self.demands, self.candidate.tiling
        sizes = (each.itemsize for each in demands.streams if each.contiguous == demands.cross)
        return Schedule(
            tiling.layout(),
            demands.inner,
            tiling.turned(VECTOR_BYTES // next(sizes)) if tiling.crossed else None,
            tiling.row,
            tiling.cluster,
            tiling.streamed,
            candidate.loop,
            candidate.splits,
            self.shift,
            candidate.budget,
        )


def options(nest: Nest, facts: Facts, finishing: bool = False) -> list[Option]:
    """Every way to run the kernel, fastest first. A `finishing` kernel leaves no partial results."""
    settings = replace(facts.settings, choices=(), after=None)
    plain, found = without_dots(nest), []
    for form in filter(None, [plain, online(plain)]):
        rows = [row for row in possible_rows(form) if row is not None or not finishing]
        demands, shift = demands_of(form, facts)
        for candidate in _candidates(demands, tuple(rows), settings):
            # A row within one block is cheaper to go over twice than to rescale.
            tiling = candidate.tiling
            if form is plain or tiling.row is None or tiling.streamed or tiling.cluster > 1:
                found.append(Option(form, demands, shift, candidate))
    if settings.warp_specialize:
        found = [each for each in found if each.candidate.budget.roles] or found
    return sorted(found, key=lambda option: option.candidate.time)


def best_time(nest: Nest, facts: Facts) -> float | None:
    """In nanoseconds, or None if no schedule runs the kernel."""
    return next((option.candidate.time for option in options(nest, facts)), None)


@functools.lru_cache(maxsize=256)
def _candidates(
    demands: Demands, rows: tuple[int | None, ...], settings: Settings
) -> tuple[Candidate, ...]:
    costs = (
        TileCost(demands, tiling, settings)
        for row in rows
        for tiling in dict.fromkeys(tilings(demands, row, settings.target))
    )
    return tuple(candidate for cost in costs for candidate in cost.candidates())
