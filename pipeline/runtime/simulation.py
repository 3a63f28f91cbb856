"""Runs a plan's kernels on the simulator, in place of a `Launcher`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from warpfuse import simulator
from warpfuse.dialects.plan import Kernel, Parameter, Plan
from warpfuse.runtime import gather_flag
from warpfuse.runtime.binding import buffer_behind, buffers_of
from warpfuse.runtime.launcher import Bound
from warpfuse.runtime.views import View

_POISON = 0xFF  # A NaN in every float type, so that an element which no kernel writes shows.


@dataclass
class Simulated(simulator.Counters):
    """The totals of a call, and those of each kernel.

    Bytes are keyed by the index in `plan.buffers`: the arguments, then the results, then scratch.
    """

    kernels: tuple[simulator.Counters, ...] = ()


class Observer(NamedTuple):
    record: Callable[[Simulated], None]
    described: Callable[[], Plan]  # The plan whose PTX names the caller's own source lines.


class Simulation:
    def __init__(self, bound: Bound, observer: Observer) -> None:
        self._bound, self._observer = bound, observer
        self._index_of = {each.name: index for index, each in enumerate(bound.plan.buffers)}

    def launch(self, values: Sequence[int], stream: int) -> None:
        plan, memory = self._bound.plan, self._memory(values)
        counted = []
        for index, kernel in enumerate(plan.kernels):
            try:
                counted.append(self._run(kernel, memory))
            except simulator.Fault:
                # PTX from the cache may name a twin's lines. Our own meets the same fault.
                if (own := self._observer.described()) is not plan:
                    self._run(own.kernels[index], memory)
                raise
        total = sum(counted, simulator.Counters())
        self._observer.record(Simulated(**vars(total), kernels=tuple(counted)))
        if any(memory[flag.name].any() for flag in buffers_of(plan, "flag")):
            raise gather_flag.out_of_range("This", [self._bound.function])

    def _memory(self, values: Sequence[int]) -> dict[str, Any]:
        value_of, memory = dict(zip(self._bound.slots, values, strict=True)), {}
        for buffer in self._bound.plan.buffers:
            view = View.of_buffer(buffer, self._bound.symbols)
            if buffer.role == "flag":
                memory[buffer.name] = np.zeros(view.shape, view.dtype.numpy)
            elif buffer.role == "number":
                bits = np.array([value_of[buffer.name]], np.uint64)
                memory[buffer.name] = bits.view(view.dtype.numpy)[0]
            else:
                memory[buffer.name] = array = view.at(address := value_of[buffer.name])
                if buffer.role == "argument":
                    array.flags.writeable = buffer.written
                else:
                    View.of_bytes(len(view.span)).at(address).fill(_POISON)
        return memory

    def _run(self, kernel: Kernel, memory: dict[str, Any]) -> simulator.Counters:
        launch = kernel.launch
        if not (blocks := launch.grid.evaluate(self._bound.symbols)):
            return simulator.Counters()
        args = [self._argument(parameter, memory) for parameter in launch.parameters]
        counters = simulator.launch(
            kernel.ptx, blocks, launch.block, args, launch.shared_bytes, launch.cluster
        )

        def by_buffer(by_parameter: Counter[int]) -> Counter[int]:
            total: Counter[int] = Counter()
            for position, count in by_parameter.items():
                if name := buffer_behind(launch.parameters[position]):
                    total[self._index_of[name]] += count
            return total

        read, written = by_buffer(counters.bytes_read), by_buffer(counters.bytes_written)
        return replace(counters, bytes_read=read, bytes_written=written)

    def _argument(self, parameter: Parameter, memory: dict[str, Any]) -> Any:
        symbols = self._bound.symbols
        if parameter.symbol is not None:
            return np.int64(symbols[parameter.symbol])
        if (described := parameter.tensor_map) is None:
            return memory[str(parameter.buffer)]
        whole, offset = memory[described.buffer], described.offset.evaluate(symbols)
        rest = View.of_bytes(View.of_numpy_like(whole).span.stop - offset)
        array = rest.at(whole.ctypes.data + offset)
        array.flags.writeable = whole.flags.writeable
        extents = [extent.evaluate(symbols) for extent in described.extents]
        strides = [stride.evaluate(symbols) for stride in described.strides]
        form = described.element_bytes, extents, strides, described.box, described.swizzle
        return simulator.TensorMap(array, *form)
