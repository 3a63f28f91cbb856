"""Ranks the ways to run a kernel. `segment` asks it too, so a cut is priced as it would run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.layout import Digit, Layout
from warpfuse.dialects.nest import DOT, FOLD, Nest
from warpfuse.dialects.schedule import Schedule
from warpfuse.passes.axes import traffic
from warpfuse.passes.schedule.candidates import Candidate, candidates
from warpfuse.passes.schedule.cost import LAUNCH_NS, LOAD_NS
from warpfuse.passes.schedule.demands import Demands, demands_of
from warpfuse.passes.schedule.matmul import product_price
from warpfuse.passes.schedule.online import online
from warpfuse.passes.schedule.partials import possible_rows
from warpfuse.passes.schedule.sums_of_products import with_fused_products, without_dots

STREAMING_SHARE = 0.96  # Of the memory's speed, which kernels with nothing to reduce reach.


@dataclass(frozen=True)
class Option:
    """A candidate, with the form of the kernel that it is for."""

    nest: Nest
    demands: Demands
    shift: Expr
    candidate: Candidate

    def schedule(self) -> Schedule:
        candidate, demands, tiling = self.candidate, self.demands, self.candidate.tiling
        across = [each for each in demands.streams if each.contiguous == demands.cross]
        turns = [Digit("block", size, axis) for axis, size in enumerate(demands.turns)]
        return Schedule(
            Layout.of([*turns, *tiling.layout().digits]),
            demands.inner,
            tiling.turned(across[0].vector) if tiling.crossed else None,
            tiling.row,
            tiling.cluster,
            tiling.streamed,
            candidate.loop,
            candidate.splits,
            self.shift,
            candidate.budget,
            recompute=candidate.way.recompute,
            lookahead=candidate.lookahead,
            head_start=candidate.head_start,
        )


def options(nest: Nest, facts: Facts, finishing: bool = False) -> list[Option]:
    """The best ways to run the kernel, in order. A `finishing` one leaves no partial results."""
    settings = replace(facts.settings, choices=(), after=None)
    plain, found = with_fused_products(without_dots(nest)), []
    for form in filter(None, [plain, online(plain)]):
        rows = [row for row in possible_rows(form) if row is not None or not finishing]
        for row in rows:
            demands, shift = demands_of(form, facts, frozenset([] if row is None else [row]))
            best = candidates(demands, row, settings, is_cached=finishing)
            found += [Option(form, demands, shift, each) for each in best]
    return sorted(found, key=lambda option: (option.candidate.unmet, option.candidate.time))


class Price(NamedTuple):
    """In nanoseconds: the whole kernel, and the part of it that a cut could shorten."""

    time: float
    memory_time: float


def price(nest: Nest, facts: Facts) -> Price | None:
    """What the best schedule takes, or None if none runs the kernel."""
    if not nest.of_kind(FOLD, DOT):
        memory_time = sum(traffic(nest, facts).values()) / facts.target.bytes_per_ns
        return Price(LAUNCH_NS + LOAD_NS + memory_time / STREAMING_SHARE, memory_time)
    if times := product_price(nest, facts):
        return Price(*times)
    best = next((option.candidate for option in options(nest, facts)), None)
    return Price(best.time, best.memory_time) if best else None
