"""Times plans on made-up buffers, with the driver alone."""

import contextlib
import math
import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from warpfuse.dialects.plan import Buffer, Plan
from warpfuse.runtime import driver
from warpfuse.runtime.driver import check
from warpfuse.runtime.launcher import Bound, Launcher
from warpfuse.runtime.views import View

_FEWEST_SETS, _MOST_SETS = 3, 64
_L2_MULTIPLE = 4
_REPLAYS = 7
_PATTERN_ELEMENTS = 1 << 16


def rotation(bytes_per_set: int, l2_bytes: int) -> int:
    """How many sets of buffers to take turns with, so that none is still in L2 at its next turn."""
    return max(_FEWEST_SETS, math.ceil(_L2_MULTIPLE * l2_bytes / max(bytes_per_set, 1)))


class Stopwatch:
    """Floats are random, since values decide the power that a GPU draws. Integers are zero."""

    def __init__(self, plan: Plan, symbols: Mapping[str, int], gpu: driver.Device) -> None:
        self._gpu, self._symbols = gpu, symbols
        self._buffers = plan.buffers
        self._allocations: list[driver.Allocation] = []
        size = sum(len(View.of_buffer(each, symbols).span) for each in self._buffers)
        with gpu.current():
            sets = range(min(_MOST_SETS, rotation(size, gpu.target.l2_bytes)))
            self._sets = [[self._made_up(each) for each in self._buffers] for _ in sets]
            check(cuda.cuCtxSynchronize())

    def microseconds(self, plan: Plan) -> float:
        """The median time of a plan over the same buffers, replayed in a CUDA graph."""
        # An index that is computed from made-up values may well be out of range, and is no error.
        buffers = [
            replace(each, role="scratch") if each.role == "flag" else each for each in plan.buffers
        ]
        slots = tuple(each.name for each in buffers)
        bound = Bound("", replace(plan, buffers=tuple(buffers)), self._symbols, slots)
        launch = Launcher(bound, self._gpu, outlives_graphs=True).launch
        with self._gpu.current(), contextlib.ExitStack() as stack:

            def owned(returned: tuple[Any, ...], destroy: Any) -> Any:
                stack.callback(destroy, handle := check(returned))
                return handle

            non_blocking = cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
            stream = owned(cuda.cuStreamCreate(non_blocking), cuda.cuStreamDestroy)
            mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            check(cuda.cuStreamBeginCapture(stream, mode))
            try:
                for values in self._sets:
                    launch(values, int(stream))
            finally:
                graph = owned(cuda.cuStreamEndCapture(stream), cuda.cuGraphDestroy)
            replay = owned(cuda.cuGraphInstantiate(graph, 0), cuda.cuGraphExecDestroy)
            marks = [owned(cuda.cuEventCreate(0), cuda.cuEventDestroy) for _ in range(_REPLAYS + 1)]
            for mark in marks:
                check(cuda.cuGraphLaunch(replay, stream))
                check(cuda.cuEventRecord(mark, stream))
            check(cuda.cuStreamSynchronize(stream))
            times = map(cuda.cuEventElapsedTime, marks, marks[1:])
            return 1000 * statistics.median(map(check, times)) / len(self._sets)

    def _made_up(self, buffer: Buffer) -> int:
        if buffer.role == "number":
            return int.from_bytes(np.ones((), buffer.dtype.numpy).tobytes(), "little")
        span = View.of_buffer(buffer, self._symbols).span
        self._allocations.append(allocation := driver.Allocation.spanning(self._gpu, span))
        start = allocation.address + span.start
        if buffer.role != "result" and span:
            pattern = np.random.default_rng(0).standard_normal(_PATTERN_ELEMENTS)
            pattern = (pattern * buffer.dtype.is_float).astype(buffer.dtype.numpy)
            filled = min(len(span), pattern.nbytes)
            check(cuda.cuMemcpyHtoD(start, pattern.ctypes.data, filled))
            while more := min(filled, len(span) - filled):
                check(cuda.cuMemcpyDtoD(start + filled, start, more))
                filled += more
        return allocation.address
