"""One plan, made ready for calls of one signature: it allocates, launches and returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Plan
from warpfuse.runtime import driver
from warpfuse.runtime.arguments import Arguments
from warpfuse.runtime.binding import buffers_of, inputs_of
from warpfuse.runtime.interface import Interface
from warpfuse.runtime.launcher import Bound, Launcher
from warpfuse.runtime.scratch import place_scratch
from warpfuse.runtime.simulation import Observer, Simulation
from warpfuse.runtime.staging import HostLauncher
from warpfuse.runtime.views import View

type Launch = Callable[[Sequence[int], int], None]


class Execution:
    """Scratch comes from the caller's allocator in every call. That allocator knows of streams and
    of graph capture, so calls share nothing that could make them race."""

    def __init__(
        self,
        interface: Interface,
        plan: Plan,
        symbols: Mapping[str, int],
        arguments: Arguments,
        observer: Observer | None,
    ) -> None:
        """With an observer, it runs on the simulator."""
        library, inputs = arguments.library, inputs_of(plan)
        fed = dict(zip(interface.positions, inputs, strict=False))
        first_lifted = len(inputs) - len(interface.lifted)
        seeds, lifted = inputs[len(fed) : first_lifted], inputs[first_lifted:]
        results, scratch = buffers_of(plan, "result"), buffers_of(plan, "scratch")
        operands = [fed.get(each.position) for each in (*arguments.arrays, *arguments.numbers)]
        buffers = *operands, *lifted, *seeds, *scratch, *results
        slots = tuple(each.name if each else None for each in buffers)
        self._launch = _launch(Bound(interface.name, plan, symbols, slots), library.gpu, observer)

        self.written = [position for position, buffer in fed.items() if buffer.written]
        self._library, self._pack, self._lifted = library, interface.pack, interface.lifted
        self._address, self._stream = library.address, library.stream_reader()
        self._numbers = [(each.position, each.bits) for each in arguments.numbers if each.bits]
        self._results = [library.allocator(View.of_buffer(each, symbols)) for each in results]
        self._seeds = [View.of_buffer(each, symbols) for each in seeds]
        self._scratch_offsets, total = place_scratch(plan, symbols)
        self._scratch = library.allocator(View.of_bytes(total))
        self._has_extras = bool(self._numbers or lifted or seeds)
        self._reports = bool(self.written) or library.watches_every_call

    def run(self, args: Sequence[Any], values: list[int]) -> Any:
        """`values` starts as the addresses of the arrays among `args`."""
        temporaries = self._add_extras(args, values) if self._has_extras else ()
        if self._scratch_offsets:
            temporaries += (scratch := self._scratch(),)
            start = self._address(scratch)
            for offset in self._scratch_offsets:
                values.append(start + offset)
        results = []
        for allocate in self._results:
            results.append(result := allocate())
            values.append(self._address(result))
        self._launch(values, self._stream())
        if self._reports:
            written = [args[position] for position in self.written]
            self._library.launched([*args, *temporaries], written, results)
        return self._pack(results, args)

    def _add_extras(self, args: Sequence[Any], values: list[int]) -> tuple[Any, ...]:
        """Returns the arrays that must outlive the launch."""
        for position, bits in self._numbers:
            values.append(bits(args[position]))
        values += self._lifted
        seeds = tuple(map(self._library.seed, self._seeds))
        values += map(self._address, seeds)
        return seeds


def _launch(bound: Bound, ordinal: int | None, observer: Observer | None) -> Launch:
    if observer:
        if ordinal is not None:
            cause = f"The simulator runs on the CPU, and the arrays are on GPU {ordinal}."
            raise Error(None, cause, "Move them to the CPU, or leave out simulate=True.")
        return Simulation(bound, observer).launch
    gpu = driver.device(ordinal, bound.plan.arch)
    return (HostLauncher(bound, gpu) if ordinal is None else Launcher(bound, gpu)).launch
