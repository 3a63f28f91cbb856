"""The path of every call: one look-up by the arguments' signature, and one by their addresses."""

from __future__ import annotations

import contextlib
import math
import sys
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from warpfuse.dialects.errors import Error, Source
from warpfuse.runtime import gather_flag
from warpfuse.runtime.arguments import SIGNATURE_OF_TYPE, Arguments, flat_call
from warpfuse.runtime.execution import Execution
from warpfuse.runtime.libraries import library_of
from warpfuse.runtime.views import ALLOCATION_ALIGN, alignment, intersections

type Prepare = Callable[[Arguments, Sequence[int]], Execution]

REMEMBERED = 1024  # Entries in each table. One that is forgotten costs a new trace.


class Site:
    """Calls whose arguments differ only in their addresses and their by-value numbers."""

    def __init__(self, arguments: Arguments, prepare: Prepare) -> None:
        self._arguments, self._prepare = arguments, prepare
        self._read_addresses = arguments.address_reader()
        self._spans = [operand.view.span for operand in arguments.arrays]
        self._writes = False  # Only then does it matter which arguments share memory.
        self._executions: dict[Hashable, Execution] = {}

    def run(self, args: Sequence[Any]) -> Any:
        try:
            if gather_flag.flags:
                gather_flag.raise_if_set()
            addresses = self._read_addresses(args)
            execution = self._executions.get(self._placement(addresses)) or self._learn(addresses)
            return execution.run(args, addresses)
        except Error as error:
            raise _at_caller(error) from error.__cause__

    def _placement(self, addresses: Sequence[int]) -> Hashable:
        """All that a plan may depend on: each array's alignment, and which arrays meet."""
        is_fresh = math.gcd(ALLOCATION_ALIGN, *addresses) == ALLOCATION_ALIGN
        alignments = None if is_fresh else tuple(map(alignment, addresses))
        return (alignments, intersections(self._spans, addresses)) if self._writes else alignments

    def _learn(self, addresses: Sequence[int]) -> Execution:
        execution = self._prepare(self._arguments, addresses)
        self._writes = self._writes or bool(execution.written)
        return remember(self._executions, self._placement(addresses), execution)


class Dispatcher:
    """Finds the site of a call."""

    def __init__(self, prepare: Prepare) -> None:
        self._prepare = prepare
        self._sites: dict[Hashable, Site] = {}

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        site = None if keywords else self._known_site(args)
        if site is None:
            with errors_at_caller():
                flat = flat_call(args, keywords)
                site = self._known_site(flat) or self._new_site(flat)
            return site.run(flat)
        return site.run(args)

    def specialize(self, args: Sequence[Any], like: Any = None) -> Callable[[Sequence[Any]], Any]:
        """A function of such a sequence, for callers that know every later one to have the same
        signature. It looks only at addresses. `like` is an array, in case no argument is one."""
        return Site(Arguments(args, like), self._prepare).run

    def _known_site(self, args: Sequence[Any]) -> Site | None:
        try:
            return self._sites.get(_signature(args))
        except (Error, RuntimeError, TypeError):
            return None  # An argument is nested, or `_new_site` will say what is wrong with it.

    def _new_site(self, args: Sequence[Any]) -> Site:
        for arg in args:
            if library := library_of(arg):
                library.check_callable(arg)
        site = Site(Arguments(args), self._prepare)
        return remember(self._sites, _signature(args), site)


def _signature(args: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple([SIGNATURE_OF_TYPE[type(arg)](arg) for arg in args])


def remember[Key, Value](table: dict[Key, Value], key: Key, value: Value) -> Value:
    """Forgets the older half of a table that is full."""
    if len(table) >= REMEMBERED:
        for old in list(table)[: REMEMBERED // 2]:
            table.pop(old, None)
    table[key] = value
    return value


@contextlib.contextmanager
def errors_at_caller() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise _at_caller(error) from error.__cause__


def _at_caller(error: Error) -> Error:
    """Drops our frames, and gives an error that has no line the one that called us."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if error.source or module.startswith("warpfuse.tools"):  # A command has no line to name.
            break
        if module.partition(".")[0] not in ("warpfuse", "contextlib", "torch"):
            error.source = Source(frame.f_code.co_filename, line)
    return error.with_traceback(None)
