"""Compiles the cases side by side before any is timed, which fills the caches."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from multiprocessing import get_context

import warpfuse as wf
from warpfuse import cache
from warpfuse.dialects.target import Target
from warpfuse.options import Options
from warpfuse.tools.benchmark import fusions
from warpfuse.tools.benchmark.cases import Case, Input

type Job = tuple[Case, str]

_COMPILED = ("fuse", "backend", "inductor")
_is_warm: set[str] = set()  # The contenders whose imports this process has been through.


@contextlib.contextmanager
def compiling(
    jobs: list[Job], options: Options, target: Target, processes: int
) -> Iterator[dict[Job, Future[float | None]]]:
    """Each future gives the seconds that compiling took, or None if a cache had the code.

    Leaving the block waits until the processes are gone, so that the GPU is quiet again.
    """
    if options.autotune:
        processes = 1  # Tuning times kernels, and needs the GPU to itself.
    pool = ProcessPoolExecutor(processes, get_context("spawn"))
    try:
        wanted = [job for contender in _COMPILED for job in jobs if job[1] == contender]
        futures = {job: pool.submit(_cold_seconds, *job, options, target) for job in wanted}
        yield futures
        for done, _ in enumerate(as_completed(futures.values()), 1):
            if sys.stderr.isatty():
                print(f"compiled {done} of {len(futures)}", end="\r", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def _cold_seconds(case: Case, contender: str, options: Options, target: Target) -> float | None:
    if contender not in _is_warm:
        _is_warm.add(contender)
        # A width that no other process takes, so that no cache spares this one its imports.
        small = Input((64, 8 * (1 + os.getpid() % 1000)), wf.float16)
        _seconds(Case("reduction", "row_sum", (small,)), contender, Options(), target)
    compilations = cache.statistics.compilations
    seconds = _seconds(case, contender, options, target)
    is_cold = contender == "inductor" or cache.statistics.compilations > compilations
    return seconds if is_cold else None


def _seconds(case: Case, contender: str, options: Options, target: Target) -> float:
    if contender == "fuse":  # Needs neither PyTorch nor a context, which take seconds to start.
        start = time.perf_counter()
        specs = [wf.TensorSpec(each.shape, each.dtype) for each in case.inputs]
        traced = wf.tracing.trace(getattr(fusions, case.workload), *specs)
        cache.entry_for(traced.graph, traced.key, target, options)
        return time.perf_counter() - start
    from warpfuse.tools.benchmark import contenders

    function, inputs = contenders.BUILDERS[contender](case, options), contenders.make_inputs(case)
    start = time.perf_counter()
    function(*inputs)
    seconds = time.perf_counter() - start
    del inputs
    contenders.release_memory()
    return seconds
