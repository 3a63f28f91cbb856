"""A compiled program: call it, simulate it, or read what the compiler made."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from warpfuse.code import Code, WrittenCode
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.pictures import Pictures
from warpfuse.dialects.plan import Kernel, Plan
from warpfuse.explain import explain
from warpfuse.options import Options
from warpfuse.runtime.arguments import Arguments
from warpfuse.runtime.binding import bind, inputs_of
from warpfuse.runtime.blame import errors_at_caller
from warpfuse.runtime.dispatch import Dispatcher
from warpfuse.runtime.execution import Execution
from warpfuse.runtime.interface import Interface
from warpfuse.runtime.simulation import Observer, Simulated
from warpfuse.tracing.promotion import integer_range

if TYPE_CHECKING:
    from warpfuse.compiler import Input


class Program:
    """Arrays that break what it was compiled for raise `wf.Error`, and launch nothing."""

    counters: Simulated | None = None  # Of the latest run on the simulator.

    def __init__(self, code: Code, interface: Interface) -> None:
        self._code, self._interface = code, interface
        fed = zip(interface.positions, inputs_of(code.plan), strict=False)
        self._numbers = [(at, buffer.dtype) for at, buffer in fed if buffer.role == "number"]
        self._dispatchers: dict[bool, Dispatcher] = {}

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._dispatcher(self._code.options.simulate)(*self._typed(args), **keywords)

    def __repr__(self) -> str:
        count, arch = len(self._code.plan.kernels), self._code.plan.arch
        return f"<Program {self._code.name}: {count} kernel{'s' * (count != 1)} for {arch}>"

    def simulate(self, /, *args: Any, **keywords: Any) -> Any:
        """Runs the PTX on the CPU, on host arrays, and leaves what it counted in `counters`."""
        return self._dispatcher(simulate=True)(*self._typed(args), **keywords)

    @property
    def plan(self) -> Plan:
        return self._code.described()

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return self.plan.kernels

    def explain(self) -> str:
        """Each decision and its reason."""
        return explain(self._code.name, self.plan, self._code.symbols)

    def ir(self, after: str | None = None) -> str:
        """The IR as it was given, or after the pass with this name."""
        with errors_at_caller():
            return self._code.ir(after)

    def layouts(self) -> Pictures:
        """Which thread holds each element, and in which bank it lies. Notebooks draw them."""
        from warpfuse.layouts import pictures_of  # It needs MLIR, which calls do without.

        return pictures_of(self.ir("allocate"))

    def fitting(self, symbols: Mapping[str, int]) -> Program:
        """The program that runs when a call gives the IR's symbols these values."""
        with errors_at_caller():
            return Program(self._code.fitting(symbols), self._interface)

    def execution(
        self, arguments: Arguments, addresses: Sequence[int], simulate: bool
    ) -> Execution:
        """Checks a call against every fact that the code relies on."""
        interface, code = self._interface, self._code
        views = [operand.view for operand in interface.operands(code.plan, arguments)]
        symbols = bind(code.plan, views, code.symbols)
        code = code.fitting(symbols)
        interface.check_memory(code.plan, arguments, addresses)
        observer = Observer(self._record, code.described) if simulate else None
        return Execution(interface, code.plan, symbols, arguments, observer)

    def _record(self, counters: Simulated) -> None:
        self.counters = counters

    def _dispatcher(self, simulate: bool) -> Dispatcher:
        if simulate not in self._dispatchers:
            self._dispatchers[simulate] = Dispatcher(
                functools.partial(self.execution, simulate=simulate)
            )
        return self._dispatchers[simulate]

    def _typed(self, args: Sequence[Any]) -> Sequence[Any]:
        """Where the program takes a number by value, a Python number or a 0-D array will do."""
        for at, dtype in self._numbers:
            if at < len(args) and _is_number_of(args[at], dtype):
                args = *args[:at], np.asarray(args[at], dtype.numpy)[()], *args[at + 1 :]
        return args


def _is_number_of(value: Any, dtype: DType) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == dtype.numpy and not value.ndim
    if dtype.is_float or dtype.kind == "bool":
        return type(value) in ((int, float) if dtype.is_float else (bool,))
    return type(value) is int and value in integer_range(dtype)


def compile(source: Input, **options: Any) -> Program:
    """Compiles one function of `fusion` IR, given as text or as a module."""
    with errors_at_caller():
        code = WrittenCode(source, Options.of(options))
        count = len(inputs_of(code.plan))
        return Program(code, Interface(code.name, count, tuple(range(count)), _one_or_tuple))


def _one_or_tuple(results: list[Any], args: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None
