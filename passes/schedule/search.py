"""Ranks the ways to run a kernel. `segment` asks it too, so a cut is priced as it would run."""

from __future__ import annotations

from dataclasses import dataclass, replace

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.nest import Nest
from warpfuse.dialects.schedule import Schedule
from warpfuse.dialects.target import VECTOR_BYTES
from warpfuse.passes.schedule.candidates import Candidate, candidates
from warpfuse.passes.schedule.demands import Demands, demands_of
from warpfuse.passes.schedule.matmul import product_options
from warpfuse.passes.schedule.online import online, with_fused_products, without_dots
from warpfuse.passes.schedule.partials import possible_rows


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
            recompute=candidate.way.recompute,
        )


def options(nest: Nest, facts: Facts, finishing: bool = False) -> list[Option]:
    """Every way to run the kernel, fastest first. A `finishing` kernel leaves no partial results."""
    settings = replace(facts.settings, choices=(), after=None)
    plain, found = with_fused_products(without_dots(nest)), []
    for form in filter(None, [plain, online(plain)]):
        rows = [row for row in possible_rows(form) if row is not None or not finishing]
        if not rows:
            continue
        demands, shift = demands_of(form, facts)
        for candidate in (each for row in rows for each in candidates(demands, row, settings)):
            found.append(Option(form, demands, shift, candidate))
    if settings.warp_specialize:
        found = [each for each in found if each.candidate.budget.roles] or found
    return sorted(found, key=lambda option: option.candidate.time)


def best_time(nest: Nest, facts: Facts) -> float | None:
    """In nanoseconds, or None if no schedule runs the kernel."""
    if products := product_options(nest, facts):
        return products[0].time
    return next((option.candidate.time for option in options(nest, facts)), None)
