"""Times candidate schedules, each beside the counts that the cost model prices it from."""

from __future__ import annotations

import collections
import itertools
import math
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from typing import Any
from unittest import mock

import numpy as np

from warpfuse.compiler import compile_plan
from warpfuse.dialects.plan import Plan
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.target import Target
from warpfuse.passes import schedule
from warpfuse.passes.schedule import candidates
from warpfuse.passes.schedule.cost import load_of
from warpfuse.passes.schedule.demands import Demands
from warpfuse.passes.schedule.occupancy import occupancy
from warpfuse.passes.schedule.search import Option, options
from warpfuse.passes.schedule.work import Work
from warpfuse.runtime import driver
from warpfuse.runtime.stopwatch import Stopwatch
from warpfuse.tools.benchmark.cases import Case

RANKED = 900  # Candidates to draw from, far more than a compilation keeps.


@dataclass(frozen=True)
class Sample:
    case: str
    load: tuple[float, ...]
    occupancy: tuple[float, ...]
    bytes_per_ns: int
    scale: float  # The case's elements over those at its size class's typical extents.
    microseconds: float = 0.0


def sample_of(
    name: str, demands: Demands, candidate: candidates.Candidate, target: Target, scale: float
) -> Sample:
    work = Work(demands, [candidate.tiling], [candidate.way], Settings(target))
    fit = occupancy(work, target)
    load, held = (tuple(np.ravel(n)[0].item() for n in each) for each in (load_of(work, fit), fit))
    return Sample(
        name, tuple(map(float, load)), tuple(map(float, held)), target.bytes_per_ns, scale
    )


def measure(cases: Sequence[Case], count: int) -> Iterator[Sample]:
    """So many candidates of each case. Other processes compile while this one times."""
    gpu = driver.device()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = [pool.submit(compile_some, case, count, gpu.target) for case in cases]
        for case, job in zip(cases, jobs, strict=True):
            symbols = case.traced().graph.symbols
            for _, alike in itertools.groupby(job.result(), lambda pair: pair[1].buffers):
                pairs = list(alike)
                stopwatch = Stopwatch(pairs[0][1], symbols, gpu)
                stopwatch.microseconds(pairs[0][1])  # Wakes the GPU up.
                for sample, plan in pairs:
                    yield replace(sample, microseconds=stopwatch.microseconds(plan))


def compile_some(case: Case, count: int, target: Target) -> list[tuple[Sample, Plan]]:
    graph, rankings = case.traced().graph, []

    def recorded(*arguments: Any) -> list[Option]:
        rankings.append(options(*arguments))
        return rankings[-1]

    candidates.candidates.cache_clear()
    with mock.patch.object(candidates, "KEPT", RANKED):
        with mock.patch.object(schedule, "options", recorded):
            compile_plan(graph, target, choices=(0,))
        ranked = rankings[0]
        extents = (each.evaluate(graph.symbols) for each in ranked[0].nest.extents)
        scale = math.prod(extents) / math.prod(ranked[0].demands.sizes)
        return [
            (
                sample_of(case.name, ranked[i].demands, ranked[i].candidate, target, scale),
                compile_plan(graph, target, choices=(i,)).part(0),
            )
            for i in _drawn(ranked, count, random.Random(case.name))
        ]


def _drawn(ranked: Sequence[Option], count: int, draw: random.Random) -> list[int]:
    """The model's first few, and then good ones of every kind, so that its blind spots show."""
    first = min(count // 3 + 1, len(ranked))
    kinds = collections.defaultdict(list)
    for index, option in enumerate(ranked[first:], first):
        tiling, way = option.candidate.tiling, option.candidate.way
        kinds[option.demands, way, tiling.cluster, tiling.streamed, tiling.crossed].append(index)
    chosen = list(range(first))
    while len(chosen) < count and (left := list(filter(None, kinds.values()))):
        [kind] = draw.choices(left, [ranked[each[0]].candidate.time ** -6 for each in left])
        chosen.append(kind.pop(int(min(len(kind), 30) * draw.random() ** 2.5)))
    return chosen
