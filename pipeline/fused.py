"""`wf.fuse`: a Python function that compiles itself for the arrays that it is called with."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, overload

from warpfuse.code import TracedCode
from warpfuse.dialects.errors import Error
from warpfuse.dialects.target import VECTOR_BYTES, Target
from warpfuse.lifting import Lifter
from warpfuse.options import Options
from warpfuse.program import Program
from warpfuse.runtime import driver
from warpfuse.runtime.aliasing import Aliasing, find_aliasing
from warpfuse.runtime.arguments import Arguments, flat_call, nested_call
from warpfuse.runtime.blame import errors_at_caller
from warpfuse.runtime.dispatch import Dispatcher
from warpfuse.runtime.execution import Execution
from warpfuse.runtime.interface import Interface, Pack
from warpfuse.runtime.views import alignment
from warpfuse.tracing import TensorSpec, Trace, flatten, graph_key, trace
from warpfuse.tracing.values import RECORDING

_OPTION_NAMES = {option.name for option in fields(Options)}


class Fused(Dispatcher):
    """Call it with arrays, and with constants for everything else."""

    def __init__(self, function: Callable[..., Any], options: Options | None = None) -> None:
        if not callable(function):
            cause = f"wf.fuse takes a function, not {type(function).__name__}."
            raise Error(None, cause, "Give options by name: @wf.fuse(simulate=True).")
        super().__init__(self._execution)
        functools.update_wrapper(self, function, updated=())
        self.function, self.options = function, options or Options()
        self._lifter = Lifter()

    def compile(self, /, *args: Any, **keywords: Any) -> Program:
        """Takes a `TensorSpec` or an array for each array, and any options. It needs no GPU."""
        with errors_at_caller():
            given = {name: keywords.pop(name) for name in _OPTION_NAMES.intersection(keywords)}
            options, flat = self.options.updated(given), flat_call(args, keywords)
            arguments, target = Arguments(flat), driver.target_for(options.arch)
            addresses = [*map(arguments.library.address, arguments.array_picker()(flat))]
            traced, interface = self._traced(arguments, addresses)
            return Program(TracedCode(traced.graph, traced.key, target, options), interface)

    def trace(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Trace:
        """A subclass may ask for more here, such as the results' strides."""
        return trace(function, *args, keywords=keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        """As a method, it takes `self` as a constant."""
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        """As for a function: a copy is the original, and a pickle holds the name."""
        return getattr(self.function, "__qualname__", "")

    def _call_by_signature(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if RECORDING.get(None):  # Another fused function is calling, and takes this one in.
            return self.function(*args, **keywords)
        return super()._call_by_signature(args, keywords)

    def _execution(self, arguments: Arguments, addresses: Sequence[int]) -> Execution:
        target = self._target(arguments.library.gpu)
        traced, interface = self._traced(arguments, addresses)
        graph, key = traced.graph, traced.key
        if flatten(arguments.constants, lambda item: type(item) in (int, float))[0]:
            graph, bits = self._lifter.lift(graph)
            if bits:
                key, interface = graph_key(graph), replace(interface, lifted=bits)
        program = Program(TracedCode(graph, key, target, self.options), interface)
        return program.execution(arguments, addresses, self.options.simulate)

    def _target(self, ordinal: int | None) -> Target:
        if self.options.simulate:
            return driver.target_for(self.options.arch)
        return driver.device(ordinal, self.options.arch).target

    def _traced(self, arguments: Arguments, addresses: Sequence[int]) -> tuple[Trace, Interface]:
        """Which arguments are written is known only from a trace, so aliases need a second one."""
        traced, interface = self._traced_as(arguments, addresses, Aliasing())
        if not traced.graph.arguments and not traced.graph.results:
            cause = f"{interface.name} neither takes an array nor returns one."
            raise Error(None, cause, "Pass arrays, or to `compile` a wf.TensorSpec for each.")
        written = [interface.positions[index] for index in traced.written]
        if aliasing := find_aliasing(arguments.arrays, addresses, written):
            return self._traced_as(arguments, addresses, aliasing)
        return traced, interface

    def _traced_as(
        self, arguments: Arguments, addresses: Sequence[int], aliasing: Aliasing
    ) -> tuple[Trace, Interface]:
        specs = _specs(arguments, addresses, aliasing)
        constants = {at: each for at, each in arguments.constants.items() if at not in specs}
        positions = tuple(specs)

        def call(given: Mapping[int, Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
            known = {**constants, **given}
            return nested_call(
                [known[aliasing.same_as.get(at, at)] for at in range(arguments.count)]
            )

        @functools.wraps(self.function)
        def with_twins(*tensors: Any) -> Any:
            args, keywords = call(dict(zip(positions, tensors, strict=True)))
            return self.function(*args, **keywords)

        if aliasing.same_as:
            traced = self.trace(with_twins, list(specs.values()), {})
        else:
            args, keywords = call(specs)
            traced = self.trace(self.function, args, keywords)
        shapes = tuple(spec.shape for spec in specs.values())
        pack = _pack(traced, positions)
        form = arguments.count, positions, pack, constants, aliasing.same_as, shapes
        return traced, Interface(traced.graph.name, *form, writes=bool(traced.written or aliasing))


def _specs(
    arguments: Arguments, addresses: Sequence[int], aliasing: Aliasing
) -> dict[int, TensorSpec]:
    """By position, for each argument that becomes one of the graph's."""
    specs = {at: each for at, each in arguments.constants.items() if isinstance(each, TensorSpec)}
    for position, view, _ in arguments.numbers:
        specs[position] = TensorSpec((), view.dtype, by_value=True)
    order = sorted({*specs, *(each.position for each in arguments.arrays)} - {*aliasing.same_as})
    for (position, view, _), address in zip(arguments.arrays, addresses, strict=True):
        align = min(alignment(address), VECTOR_BYTES) if view.size else VECTOR_BYTES
        overlaps = sorted(order.index(other) for one, other in aliasing.overlaps if one == position)
        specs[position] = TensorSpec(view.shape, view.dtype, view.strides, align, tuple(overlaps))
    return {position: specs[position] for position in order}


def _pack(traced: Trace, positions: Sequence[int]) -> Pack:
    """Walking a nested outcome would cost as much as a launch, so the usual ones skip it."""
    marks = [object() for _ in traced.graph.results]
    outcome = traced.pack(marks, positions)
    if marks and outcome is marks[0]:
        return lambda results, args: results[0]
    if (kind := type(outcome)) in (tuple, list) and list(outcome) == marks:
        return lambda results, args: kind(results)
    if outcome is None:
        return lambda results, args: None
    return lambda results, args: traced.pack(results, [args[at] for at in positions])


@overload
def fuse(function: Callable[..., Any], /, **options: Any) -> Fused: ...
@overload
def fuse(**options: Any) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Use as `@wf.fuse`, or with options as `@wf.fuse(simulate=True)`."""
    with errors_at_caller():
        decorate = functools.partial(Fused, options=Options.of(options))
        return decorate if function is None else decorate(function)
