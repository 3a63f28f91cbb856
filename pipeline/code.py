"""Where a program's plans come from: a trace by way of the cache, or IR."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from warpfuse import cache
from warpfuse.dialects.errors import Error
from warpfuse.dialects.graph import Graph
from warpfuse.dialects.plan import Plan
from warpfuse.dialects.target import Target
from warpfuse.options import Options
from warpfuse.runtime import driver
from warpfuse.runtime.binding import broken_guard, guard_in_words
from warpfuse.tracing import graph_key

if TYPE_CHECKING:
    from warpfuse.compiler import Input


class Code(ABC):
    name: str
    plan: Plan
    symbols: Mapping[str, int]  # A value for each: the call's, or the IR's example.
    options: Options
    target: Target | None

    @abstractmethod
    def source(self) -> Input:
        """What compiles to `plan`."""

    def described(self) -> Plan:
        """The plan, with notes and PTX that name this code's own source lines."""
        return self.plan

    def fitting(self, symbols: Mapping[str, int]) -> Code:
        """Code whose guards hold for these values."""
        if (guard := broken_guard(self.plan, symbols)) is None:
            return self
        if (other := self._for_examples(symbols)) is not None:
            return other
        values = ", ".join(f"{name} = {symbols[name]}" for name in sorted(guard.names))
        cause = f"The IR has been compiled for {guard_in_words(guard)}, and this call has {values}."
        raise Error(None, cause, "Compile from IR that has not yet been cut into kernels.")

    @abstractmethod
    def _for_examples(self, symbols: Mapping[str, int]) -> Code | None: ...

    def ir(self, after: str | None) -> str:
        from warpfuse.compiler import ir_text

        options = self.options.compiler_options()
        choices = self.plan.choices if any(self.plan.choices) else ()
        return ir_text(self.source(), self.target, after, choices=choices, **options)


class TracedCode(Code):
    target: Target

    def __init__(self, graph: Graph, key: str, target: Target, options: Options) -> None:
        self._graph, self._key, self.target, self.options = graph, key, target, options
        self._entry = cache.entry_for(graph, key, target, options)
        self.name, self.plan, self.symbols = graph.name, self._entry.plan, graph.symbols

    def source(self) -> Graph:
        return replace(self._graph, symbols=self._entry.examples)

    def described(self) -> Plan:
        return self._with_own_lines

    @functools.cached_property
    def _with_own_lines(self) -> Plan:
        """Lines are in no cache key, so the plan may come from a twin that stood elsewhere."""
        if self._entry.lines == cache.lines_of(self._graph):
            return self.plan
        from warpfuse.compiler import compile_plan

        options = self.options.compiler_options()
        return compile_plan(self.source(), self.target, choices=self.plan.choices, **options)

    def _for_examples(self, symbols: Mapping[str, int]) -> Code:
        graph = replace(self._graph, symbols=symbols)
        return TracedCode(graph, self._key, self.target, self.options)


class WrittenCode(Code):
    """From IR at any stage. What the options leave open, the module's own attributes decide."""

    def __init__(self, source: Input, options: Options) -> None:
        from warpfuse import autotune, compiler
        from warpfuse.dialects.kernel import PlanOp
        from warpfuse.dialects.settings import settings_of
        from warpfuse.manager import run_through

        is_open = options.arch is None and driver.gpu_obstacle()
        self.target = None if is_open else driver.target_for(options.arch)
        self._source, self.options = source, options
        with compiler.loaded(source, self.target, **options.compiler_options()) as (module, _):
            self._settings = settings_of(module)
            if isinstance(source, type(module)):  # Its owner may go on to change it.
                self._source = source.operation.get_asm(enable_debug_info=True)
            run_through(module, "segment")
            plans = PlanOp.within(module.operation)
            self.name, self.symbols = next(((op.function, op.symbols) for op in plans), ("", {}))
        self.plan = autotune.compile_or_tune(self._source, self.symbols, self.target, options)

    def source(self) -> Input:
        return self._source

    def _for_examples(self, symbols: Mapping[str, int]) -> Code | None:
        from warpfuse.compiler import read_graph

        try:
            graph = replace(read_graph(self._source), symbols=symbols)
        except Error:
            return None
        settings = self._settings
        options = replace(self.options, tma=settings.tma, warp_specialize=settings.warp_specialize)
        return TracedCode(graph, graph_key(graph), settings.target, options)
