"""How calls are timed: on the GPU in replayed CUDA graphs, and on the host without waiting.

Contenders take turns in shuffled rounds, so that a card that slows as it heats favours none.
"""

import functools
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from warpfuse.runtime.stopwatch import rotation

_MOST_SETS = 512  # Inputs below 0.4 MB then stay in L2, for every contender alike.
_KERNEL_ROUNDS, _BATCH_MICROSECONDS = 7, 3000
_HOST_ROUNDS, _HOST_CALLS = 5, 20
_COPY_BYTES = 2 << 30


def rotating_sets(inputs: Sequence[Tensor]) -> list[list[Tensor]]:
    """Copies of the inputs, so many that none is still in L2 when its turn comes again."""
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    count = min(_MOST_SETS, rotation(sum(each.nbytes for each in inputs), l2_bytes))
    return [list(inputs), *([each.clone() for each in inputs] for _ in range(count - 1))]


class Replay:
    """A graph of one call on each set. Outputs stay alive, so each writes memory of its own."""

    def __init__(self, function: Callable[..., Any], sets: Sequence[Sequence[Tensor]]) -> None:
        self.function, self._graph, self._replays = function, torch.cuda.CUDAGraph(), 1
        torch.cuda.synchronize()
        with torch.cuda.stream(_side_stream()):
            function(*sets[0])
            # `torch.cuda.graph` would also collect garbage, which takes longer than all the rest.
            self._graph.capture_begin()
            try:
                self._outputs = [function(*inputs) for inputs in sets]
            finally:
                self._graph.capture_end()
        torch.cuda.synchronize()
        self._replays = max(1, round(_BATCH_MICROSECONDS / (self.start_batch()() * len(sets))))

    def start_batch(self) -> Callable[[], float]:
        """Returns a function that waits for the batch, and gives the microseconds of one call."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        calls = self._replays * len(self._outputs)
        self._graph.replay()  # Keeps the GPU busy while the host queues the rest.
        start.record()
        for _ in range(self._replays):
            self._graph.replay()
        end.record()

        def microseconds() -> float:
            end.synchronize()
            return 1000 * start.elapsed_time(end) / calls

        return microseconds


def kernel_microseconds(replays: Mapping[str, Replay]) -> dict[str, float]:
    batches = [(name, replays[name].start_batch()) for name in _turns(replays, _KERNEL_ROUNDS)]
    return _medians([(name, microseconds()) for name, microseconds in batches])


def host_microseconds(
    functions: Mapping[str, Callable[..., Any]], inputs: Sequence[Tensor]
) -> dict[str, float]:
    """What a call costs the host, outputs allocated, while the GPU's queue has room."""
    times = []
    for name in _turns(functions, _HOST_ROUNDS):
        function = functions[name]
        function(*inputs)
        start = time.perf_counter()
        for _ in range(_HOST_CALLS):
            function(*inputs)
        times.append((name, 1e6 * (time.perf_counter() - start) / _HOST_CALLS))
        torch.cuda.synchronize()
    return _medians(times)


@functools.cache
def copy_bytes_per_microsecond() -> float:
    """The card's limit, reads and writes together. `clone` is slower, and would flatter us."""
    source = torch.randn(_COPY_BYTES // 4, device="cuda")
    return 2 * _COPY_BYTES / kernel_microseconds({"copy": Replay(torch.neg, [[source]])})["copy"]


@functools.cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _turns(names: Iterable[str], rounds: int) -> Iterator[str]:
    order, draw = list(names), random.Random(0)
    for _ in range(rounds):
        yield from draw.sample(order, len(order))


def _medians(times: Sequence[tuple[str, float]]) -> dict[str, float]:
    return {
        name: statistics.median(time for each, time in times if each == name)
        for name in dict(times)
    }
