"""How a call is timed: on the GPU in a replayed CUDA graph, and on the host without waiting."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from warpfuse.runtime.stopwatch import rotation

_MOST_SETS = 512  # Inputs below 0.4 MB then stay in L2, for every contender alike.
_BATCHES, _BATCH_MICROSECONDS = 5, 4000
_HOST_CALLS = 20
_COPY_BYTES = 2 << 30


def rotating_sets(inputs: Sequence[Tensor]) -> list[list[Tensor]]:
    """Copies of the inputs, so many that none is still in L2 when its turn comes again."""
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    count = min(_MOST_SETS, rotation(sum(each.nbytes for each in inputs), l2_bytes))
    return [list(inputs), *([each.clone() for each in inputs] for _ in range(count - 1))]


def kernel_microseconds(function: Callable[..., Any], sets: Sequence[Sequence[Tensor]]) -> float:
    """The median time of one call. Outputs stay alive, so each call writes memory of its own."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(_side_stream()):
        function(*sets[0])
        # `torch.cuda.graph` would also collect garbage, which takes longer than all the rest.
        graph.capture_begin()
        try:
            outputs = [function(*inputs) for inputs in sets]
        finally:
            graph.capture_end()
        graph.replay()
        [one_replay] = _batch_times(graph, batches=1, replays=1)
        replays = max(1, round(_BATCH_MICROSECONDS / one_replay))
        times = _batch_times(graph, _BATCHES, replays)
    return statistics.median(times) / replays / len(outputs)


def host_microseconds(function: Callable[..., Any], inputs: Sequence[Tensor]) -> float:
    """What a call costs the host, outputs allocated, while the GPU's queue has room."""
    times = []
    for _ in range(_BATCHES):
        torch.cuda.synchronize()
        function(*inputs)
        start = time.perf_counter()
        for _ in range(_HOST_CALLS):
            function(*inputs)
        times.append(time.perf_counter() - start)
    torch.cuda.synchronize()
    return 1e6 * statistics.median(times) / _HOST_CALLS


@functools.cache
def copy_bytes_per_microsecond() -> float:
    """The card's limit, reads and writes together. `clone` is slower, and would flatter us."""
    source = torch.randn(_COPY_BYTES // 4, device="cuda")
    return 2 * _COPY_BYTES / kernel_microseconds(torch.neg, [[source]])


@functools.cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _batch_times(graph: torch.cuda.CUDAGraph, batches: int, replays: int) -> list[float]:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(batches + 1)]
    graph.replay()  # Keeps the GPU busy while the host queues the rest.
    marks[0].record()
    for mark in marks[1:]:
        for _ in range(replays):
            graph.replay()
        mark.record()
    marks[-1].synchronize()
    return [1000 * start.elapsed_time(end) for start, end in itertools.pairwise(marks)]
