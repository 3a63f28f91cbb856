"""One plan, made ready for calls of one signature: it allocates, launches and returns."""

from collections.abc import Mapping

from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Plan
from warpfuse.runtime import driver
from warpfuse.runtime.arguments import Arguments
from warpfuse.runtime.binding import buffers_of, inputs_of
from warpfuse.runtime.interface import Interface
from warpfuse.runtime.launcher import Bound, Launcher
from warpfuse.runtime.libraries.base import Library
from warpfuse.runtime.scratch import place_scratch
from warpfuse.runtime.script import Script, listed
from warpfuse.runtime.simulation import Observer, Simulation
from warpfuse.runtime.staging import HostLauncher
from warpfuse.runtime.views import View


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
        self._launcher = _launcher(Bound(interface.name, plan, symbols, slots), library, observer)

        self._written = [position for position, buffer in fed.items() if buffer.written]
        self.minds_sharing = interface.writes or bool(self._written)
        self._interface, self._arguments = interface, arguments
        self._seeds = [View.of_buffer(each, symbols) for each in seeds]
        self._results = [View.of_buffer(each, symbols) for each in results]
        self._scratch_offsets, self._scratch_bytes = place_scratch(plan, symbols)

    def write(self, script: Script, addresses: list[str]) -> None:
        """Writes out a call on `args`, whose arrays have the addresses in these variables."""
        library, call, local = self._arguments.library, script.call, script.local

        def address_of(array: str) -> str:
            return local(call(library.address, array))

        numbers = [local(call(bits, f"args[{at}]")) for at, _, bits in self._arguments.numbers]
        temporaries = [local(call(library.seed, script.name(view))) for view in self._seeds]
        lifted, seeds = map(script.name, self._interface.lifted), map(address_of, temporaries)
        values = [*addresses, *numbers, *lifted, *seeds]
        if self._scratch_offsets:
            temporaries.append(local(call(library.allocator(View.of_bytes(self._scratch_bytes)))))
            start = address_of(temporaries[-1])
            values += [f"{start} + {script.name(offset)}" for offset in self._scratch_offsets]
        arrays = [local(call(library.allocator(view))) for view in self._results]
        values += map(address_of, arrays)
        stream = local(call(library.stream_reader()))
        if isinstance(self._launcher, Launcher):
            self._launcher.write(script, values, stream)
        else:
            script.line(call(self._launcher.launch, listed(values), stream))
        results = listed(arrays)
        if self._written or library.watches_every_call:
            used, written = ["*args", *temporaries], [f"args[{at}]" for at in self._written]
            results = local(results)
            script.line(call(library.launched, listed(used), listed(written), results))
        script.line(f"return {call(self._interface.pack, results, 'args')}")


def _launcher(
    bound: Bound, library: Library, observer: Observer | None
) -> Launcher | HostLauncher | Simulation:
    if observer:
        if library.gpu is not None:
            cause = f"The simulator runs on the CPU, and the arrays are on GPU {library.gpu}."
            raise Error(None, cause, "Move them to the CPU, or leave out simulate=True.")
        return Simulation(bound, observer)
    gpu = driver.device(library.gpu, bound.plan.arch)
    return HostLauncher(bound, gpu) if library.gpu is None else Launcher(bound, gpu)
