"""Compiles the cases in other processes before any is timed, which fills the caches."""

import contextlib
import functools
import importlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from multiprocessing import get_context
from typing import Any

import warpfuse as wf
from warpfuse import cache
from warpfuse.dialects.target import Target
from warpfuse.options import Options
from warpfuse.tools.benchmark.cases import Case, Input
from warpfuse.tools.benchmark.results import options_of

type Job = tuple[Case, str]
type Seconds = Future[float | None]  # None where the figure would not be a fair one.

QUIET_PROCESSES = max(1, (os.cpu_count() or 1) // 4)  # So few do not slow each other.
_SPAWNING = get_context("spawn")  # A fork would go on to pay for each page that it touches.
_is_warm: set[str] = set()  # The contenders whose imports this process has been through.


def first_calls(jobs: Sequence[Job], options: Options, target: Target) -> dict[Job, Seconds]:
    """Each case of `wf.fuse` is the first that its process compiles, once its imports are done."""

    def in_new_process(case: Case) -> float | None:
        imports = functools.partial(importlib.import_module, f"{__package__}.preload")
        with ProcessPoolExecutor(1, _SPAWNING, imports) as process:
            return process.submit(_compile, case, options_of("fuse", options), target).result()

    with _waited_for(ThreadPoolExecutor(QUIET_PROCESSES)) as (pool, futures):
        futures.update({job: pool.submit(in_new_process, job[0]) for job in jobs})
    return futures


@contextlib.contextmanager
def side_by_side(
    jobs: Sequence[Job], options: Options, target: Target, processes: int
) -> Iterator[dict[Job, Seconds]]:
    """Uses processes again, as PyTorch's imports take too long to repeat for each case."""
    is_tuning = any(name == "tuned" for _, name in jobs)
    turns = functools.partial(_take_turns, _SPAWNING.Lock()) if is_tuning else None
    with _waited_for(ProcessPoolExecutor(processes, _SPAWNING, turns)) as (pool, futures):
        for case, name in jobs:
            how = name, options_of(name, options), target, processes <= QUIET_PROCESSES
            futures[case, name] = pool.submit(_cold_seconds, case, *how)
        yield futures


@contextlib.contextmanager
def _waited_for(
    pool: ThreadPoolExecutor | ProcessPoolExecutor,
) -> Iterator[tuple[Any, dict[Job, Seconds]]]:
    """Leaving the block waits until the processes are gone, so that the GPU is quiet again."""
    futures: dict[Job, Seconds] = {}
    try:
        yield pool, futures
        for done, _ in enumerate(as_completed(futures.values()), 1):
            if sys.stderr.isatty():
                print(f"compiled {done} of {len(futures)}  ", end="\r", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def _take_turns(lock: Any) -> None:
    from warpfuse import autotune

    autotune.gpu_turn = lock


def _compile(case: Case, options: Options, target: Target) -> float | None:
    """Needs neither PyTorch nor a context, which take seconds to start."""
    start = time.perf_counter()
    traced = case.traced()
    cache.entry_for(traced.graph, traced.key, target, options)
    return time.perf_counter() - start if cache.statistics.compilations else None


def _cold_seconds(
    case: Case, contender: str, options: Options, target: Target, is_quiet: bool
) -> float | None:
    if contender in ("fuse", "tuned"):
        _compile(case, options, target)
        return None
    if is_quiet and contender not in _is_warm:
        _is_warm.add(contender)
        # A width that no other process takes, so that no cache spares this one its imports.
        small = Input((64, 8 * (1 + os.getpid() % 1000)), wf.float16)
        _call(Case("reduction", "row_sum", (small,)), contender, options)
    compilations = cache.statistics.compilations
    seconds = _call(case, contender, options)
    is_cold = contender == "inductor" or cache.statistics.compilations > compilations
    return seconds if is_cold and is_quiet else None


def _call(case: Case, contender: str, options: Options) -> float:
    from warpfuse.tools.benchmark import contenders

    function, inputs = contenders.BUILDERS[contender](case, options), contenders.make_inputs(case)
    start = time.perf_counter()
    function(*inputs)
    seconds = time.perf_counter() - start
    del inputs
    contenders.forget_case()
    return seconds
