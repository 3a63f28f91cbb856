"""Checks and times one case."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace

import torch
from torch import Tensor

from warpfuse import cache
from warpfuse.options import Options
from warpfuse.tools.benchmark import contenders, timing
from warpfuse.tools.benchmark.cases import Case
from warpfuse.tools.benchmark.results import OURS, YARDSTICK, Measurement, Row


def measure(
    case: Case, names: Sequence[str], options: Options, cold: Mapping[str, Future[float | None]]
) -> Row:
    torch.manual_seed(0)
    inputs = contenders.make_inputs(case)
    answers = contenders.right_answers(case, inputs)
    sets = timing.rotating_sets(inputs)
    measurements, output_bytes = {}, 0
    for name in names:
        try:
            seconds = cold[name].result() if name in cold else None
            measured, results = _measure(case, name, options, sets, answers)
        except Exception as error:  # One contender's failure should not cost the rest of the run.
            measurements[name] = Measurement(failure=f"{type(error).__name__}: {error}")
        else:
            measurements[name] = replace(measured, cold_ms=seconds and 1000 * seconds)
            if name != YARDSTICK:
                output_bytes = sum(each.nbytes for each in results)
    moved = sum(each.nbytes for each in inputs) + output_bytes
    return Row(case.name, case.family, moved / timing.copy_bytes_per_microsecond(), measurements)


def _measure(
    case: Case,
    name: str,
    options: Options,
    sets: Sequence[Sequence[Tensor]],
    answers: Sequence[Tensor],
) -> tuple[Measurement, list[Tensor]]:
    function = contenders.BUILDERS[name](case, options)
    cache.forget()
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = contenders.as_list(function(*sets[0]))
    measured = Measurement(warm_ms=1000 * (time.perf_counter() - start))
    if name in OURS:
        share = contenders.error_share(results, answers)
        failure = None if share <= 1 else f"wrong: off by {share:.3g} times what is allowed"
        measured = replace(measured, error_share=min(share, 1e30), failure=failure)
    kernel = timing.kernel_microseconds(function, sets)
    host = timing.host_microseconds(function, sets[0])
    return replace(measured, kernel_us=kernel, host_us=host), results
