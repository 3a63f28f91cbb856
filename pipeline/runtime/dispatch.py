"""The path of every call: one look-up by the arguments' signature, and one by their addresses."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from warpfuse.dialects.errors import Error
from warpfuse.runtime import gather_flag
from warpfuse.runtime.arguments import SIGNATURE_OF_TYPE, Arguments, flat_call
from warpfuse.runtime.blame import at_caller, errors_at_caller
from warpfuse.runtime.execution import Execution
from warpfuse.runtime.libraries import library_of
from warpfuse.runtime.libraries.base import never
from warpfuse.runtime.script import Script
from warpfuse.runtime.tables import remember
from warpfuse.runtime.views import ALLOCATION_ALIGN, alignment, intersections

type Prepare = Callable[[Arguments, Sequence[int]], Execution]

_LATEST = 4


class Site:
    """Calls whose arguments differ only in their addresses and their by-value numbers.

    `run` takes the arguments as a sequence. For fresh arrays that are only read, which is the
    usual call, it becomes one function that does everything.
    """

    def __init__(self, arguments: Arguments, prepare: Prepare) -> None:
        self._arguments, self._prepare = arguments, prepare
        self._address, self._pick_arrays = arguments.library.address, arguments.array_picker()
        self._spans = [operand.view.span for operand in arguments.arrays]
        self._writes = False  # Only then does it matter which arguments share memory.
        self._calls: dict[Hashable, Callable[..., Any]] = {}
        self.run: Callable[[Sequence[Any]], Any] = self._run_anywhere

    def learn(self, args: Sequence[Any]) -> None:
        with errors_at_caller():
            self._learn([*map(self._address, self._pick_arrays(args))])

    def _run_anywhere(self, args: Sequence[Any]) -> Any:
        try:
            if gather_flag.flags:
                gather_flag.raise_if_set()
            addresses = [*map(self._address, self._pick_arrays(args))]
            call = self._calls.get(self._placement(addresses)) or self._learn(addresses)
            return call(args, *addresses)
        except Error as error:
            raise at_caller(error) from error.__cause__

    def _placement(self, addresses: Sequence[int]) -> Hashable:
        """All that a plan may depend on: each array's alignment, and which arrays meet."""
        is_fresh = math.gcd(ALLOCATION_ALIGN, *addresses) == ALLOCATION_ALIGN
        alignments = None if is_fresh else tuple(map(alignment, addresses))
        return (alignments, intersections(self._spans, addresses)) if self._writes else alignments

    def _learn(self, addresses: Sequence[int]) -> Callable[..., Any]:
        execution = self._prepare(self._arguments, addresses)
        if execution.minds_sharing:
            self._writes, self.run = True, self._run_anywhere
        if (placement := self._placement(addresses)) is None:
            self.run = self._for_fresh_arrays(execution)
        names = [f"address{index}" for index in range(len(addresses))]
        execution.write(script := Script("args", *names), names)
        return remember(self._calls, placement, script.function())

    def _for_fresh_arrays(self, execution: Execution) -> Callable[[Sequence[Any]], Any]:
        script = Script("args")
        call, arrays = script.call, [f"args[{each.position}]" for each in self._arguments.arrays]
        with script.block("try"):
            with script.block(f"if {script.name(gather_flag.flags)}"):
                script.line(call(gather_flag.raise_if_set))
            addresses = [script.local(call(self._address, array)) for array in arrays]
            with script.block(f"if ({' | '.join(addresses) or 0}) & {ALLOCATION_ALIGN - 1}"):
                script.line(f"return {call(self._run_anywhere, 'args')}")
            execution.write(script, addresses)
        with script.block(f"except {script.name(Error)} as error"):
            script.line(f"raise {call(at_caller, 'error')} from error.__cause__")
        return script.function()


class Dispatcher:
    """Finds the site of a call: among the latest few by a quick match, else by its signature."""

    def __init__(self, prepare: Prepare) -> None:
        self._prepare = prepare
        self._sites: dict[Hashable, _Known] = {}
        self._latest: tuple[_Known, ...] = ()
        if "torch" in sys.modules:
            from warpfuse.runtime.libraries.pytorch import hide_from_dynamo

            hide_from_dynamo(Dispatcher.__call__)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if not keywords:
            for arity, matches, site in self._latest:
                if len(args) == arity and matches(*args):
                    return site.run(args)
        return self._call_by_signature(args, keywords)

    def _call_by_signature(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        known = None if keywords else self._known(args)
        if known is None:
            with errors_at_caller():
                args = flat_call(args, keywords)
                known = self._known(args) or self._new(args)
        if known.matches is not never and known not in self._latest:
            self._latest = known, *self._latest[: _LATEST - 1]
        return known.site.run(args)

    def specialize(self, args: Sequence[Any], like: Any = None) -> Callable[[Sequence[Any]], Any]:
        """A function of such a sequence, for callers that know every later one to have the same
        signature. It looks only at addresses. `like` is an array, in case no argument is one."""
        site = Site(Arguments(args, like), self._prepare)
        site.learn(args)
        return site.run

    def _known(self, args: Sequence[Any]) -> _Known | None:
        try:
            return self._sites.get(_signature(args))
        except (Error, RuntimeError, TypeError):
            return None  # An argument is nested, or `_new` will say what is wrong with it.

    def _new(self, args: Sequence[Any]) -> _Known:
        for arg in args:
            if library := library_of(arg):
                library.check_callable(arg)
        arguments = Arguments(args)
        known = _Known(len(args), arguments.matcher(args), Site(arguments, self._prepare))
        return remember(self._sites, _signature(args), known)


class _Known(NamedTuple):
    arity: int
    matches: Callable[..., bool]
    site: Site


def _signature(args: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple([SIGNATURE_OF_TYPE[type(arg)](arg) for arg in args])
