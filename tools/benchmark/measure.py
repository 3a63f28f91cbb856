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
from warpfuse.tools.benchmark.results import OURS, YARDSTICK, Measurement, Row, options_of


def measure(
    case: Case, names: Sequence[str], options: Options, cold: Mapping[str, Future[float | None]]
) -> Row:
    torch.manual_seed(0)
    inputs = contenders.make_inputs(case)
    answers = contenders.right_answers(case, inputs)
    sets = timing.rotating_sets(inputs)
    found, replays, output_bytes = {}, {}, 0
    for name in names:
        try:
            function = contenders.BUILDERS[name](case, options_of(name, options))
            seconds = cold[name].result() if name in cold else None
            results, warm_ms = _first_call(function, inputs)
            # The process that compiled for `fuse` neither loaded the code nor launched it.
            cold_ms = seconds and 1000 * seconds + warm_ms * (name == "fuse")
            found[name] = Measurement(cold_ms=cold_ms, warm_ms=warm_ms)
            if name in OURS:
                found[name] = _checked(found[name], results, answers)
            if name != YARDSTICK:
                output_bytes = sum(each.nbytes for each in results)
            replays[name] = timing.Replay(function, sets)
        except Exception as error:  # One contender's failure should not cost the rest of the run.
            found[name] = Measurement(failure=f"{type(error).__name__}: {error}")
    kernel = timing.kernel_microseconds(replays)
    host = timing.host_microseconds({name: each.function for name, each in replays.items()}, inputs)
    for name in replays:
        found[name] = replace(found[name], kernel_us=kernel[name], host_us=host[name])
    moved = sum(each.nbytes for each in inputs) + output_bytes
    return Row(case.name, case.family, moved / timing.copy_bytes_per_microsecond(), found)


def _first_call(
    function: contenders.Function, inputs: Sequence[Tensor]
) -> tuple[list[Tensor], float]:
    """Its results and its milliseconds, with the code on disk and not in memory."""
    cache.forget()
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = contenders.as_list(function(*inputs))
    return results, 1000 * (time.perf_counter() - start)


def _checked(
    measured: Measurement, results: Sequence[Tensor], answers: Sequence[Tensor]
) -> Measurement:
    share = contenders.error_share(results, answers)
    failure = None if share <= 1 else f"wrong: off by {share:.3g} times what is allowed"
    return replace(measured, error_share=min(share, 1e30), failure=failure)
