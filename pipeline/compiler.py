"""From a graph or IR to a launch plan. This is the runtime's only door to MLIR.

Where the source is IR, a target or an option of None leaves the one that the module has.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlir import ir

from warpfuse.assemble import Assembler, check_register_pool
from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.context import session
from warpfuse.dialects.errors import Error
from warpfuse.dialects.fusion.conversion import to_function, to_graph
from warpfuse.dialects.graph import Graph
from warpfuse.dialects.kernel import PlanOp
from warpfuse.dialects.plan import Kernel, Plan
from warpfuse.dialects.settings import settings_of, write_settings
from warpfuse.dialects.target import Target
from warpfuse.dialects.text import Text
from warpfuse.emit import emit_ptx, rehearse
from warpfuse.manager import guarded, run_through
from warpfuse.order import ORDER, position

type Input = Graph | str | Text | ir.Module

MAX_RETRIES = 2
HARMLESS_SPILL_BYTES = 32  # A few words cost less than the next schedule does.


@dataclass(frozen=True)
class _Attempt:
    plan: Plan
    counts: list[int]  # For each choice, how many candidates there are.
    may_retry: bool

    def spills(self) -> list[int]:
        """For each choice, the bytes that its launches spill, beyond a harmless few."""
        total = [0] * len(self.counts)
        for origin, each in zip(self.plan.origins, self.plan.kernels, strict=True):
            total[origin] += max(0, each.spill_bytes - HARMLESS_SPILL_BYTES)
        return total


def compile_plan(
    source: Input,
    target: Target | None = None,
    *,
    tma: bool | None = None,
    warp_specialize: bool | None = None,
    choices: Sequence[int] = (),
) -> Plan:
    """Without `choices`, a kernel that spills tries its next candidates and keeps the best."""
    attempts: dict[tuple[int, ...], _Attempt] = {}

    def attempt(choices: Sequence[int]) -> _Attempt:
        if tuple(choices) not in attempts:
            options = {"tma": tma, "warp_specialize": warp_specialize, "choices": choices}
            made = _attempt(source, target, assembler, **options)
            attempts[made.plan.choices] = made
            return made
        return attempts[tuple(choices)]

    with Assembler() as assembler:
        latest = attempt(choices)
        if choices or not latest.may_retry:
            return latest.plan
        for _ in range(MAX_RETRIES):
            rows = zip(latest.plan.choices, latest.spills(), latest.counts, strict=True)
            latest = attempt([min(at + bool(spill), count - 1) for at, spill, count in rows])
        tries = [zip(each.spills(), each.plan.choices, strict=True) for each in attempts.values()]
        return attempt([min(tried)[1] for tried in zip(*tries, strict=True)]).plan


def candidate_counts(source: Input, target: Target | None = None, **options: Any) -> list[int]:
    """How many values each entry of `choices` can take."""
    with loaded(source, target, **options) as (module, _):
        return _counts(_lowered(module))


def ir_text(
    source: Input, target: Target | None = None, after: str | None = None, **options: Any
) -> str:
    """The IR after a pass, or before the first. Pass a plan's `choices` to see that plan's IR."""
    with loaded(source, target, **options) as (module, has_locations):
        if position(after) < position(done := settings_of(module).after) and after:
            raise Error(None, f"the IR was given after {done}, which comes later than {after}.")
        run_through(module, after)
        return module.operation.get_asm(enable_debug_info=has_locations)


def read_graph(source: Input) -> Graph:
    with loaded(source) as (module, _):
        function = _only_program(module)
        if function.name == PlanOp.NAME:
            cause = "the function has been cut into kernels, and is no longer a graph of tensors."
            raise Error(source_of(function.location), cause, "Give the IR from before `segment`.")
        return to_graph(function)


@contextlib.contextmanager
def loaded(
    source: Input, target: Target | None = None, **options: Any
) -> Iterator[tuple[ir.Module, bool]]:
    """A module of its own with these settings, and whether its locations are worth keeping."""
    if isinstance(source, ir.Module):
        source = source.operation.get_asm(enable_debug_info=True)
    source = Text(source) if isinstance(source, str) else source
    if not isinstance(source, Graph | Text):
        raise Error(None, f"expected MLIR text or a module, not {type(source).__name__}.")
    with session(), contextlib.ExitStack() as stack:
        with guarded("the reader"):
            module = stack.enter_context(_module_of(source))
            _apply(module, target=target, **options)
        with guarded("the compiler", module):
            yield module, isinstance(source, Graph) or source.has_locations


def _module_of(source: Graph | Text) -> contextlib.AbstractContextManager[ir.Module]:
    if isinstance(source, Text):
        return source.parsed()
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        to_function(source)
    return contextlib.nullcontext(module)


def _apply(module: ir.Module, choices: Sequence[int] = (), **given: Any) -> None:
    """Once kernels have been cut for a target, the module keeps it."""
    settings = settings_of(module)
    if settings.after not in (None, *ORDER):
        cause = f"'fusion.after' is {settings.after!r:.80}, which is no pass of the default order."
        raise Error(source_of(module.operation.location), cause)
    given = {name: value for name, value in given.items() if value is not None}
    if position(settings.after) >= position("segment") and "target" in given:
        ours, theirs = given.pop("target").arch, settings.target.arch
        if ours != theirs:
            cause = f"the IR has been compiled for {theirs} up to {settings.after}, not for {ours}."
            raise Error(None, cause, f"Use arch={theirs!r}, or start from before `segment`.")
    write_settings(module, replace(settings, choices=tuple(choices) or settings.choices, **given))


def _attempt(
    source: Input, target: Target | None, assembler: Assembler, **options: Any
) -> _Attempt:
    with loaded(source, target, **options) as (module, has_locations):
        settings = settings_of(module)
        rehearse(module)
        assembler.prepare(arch := settings.target.arch)
        op = _lowered(module)
        buffers, guards, launches, origins = op.buffers, op.guards, op.launches, op.origins
        counts, texts = _counts(op), emit_ptx(module, has_locations)
        rows = zip(launches, assembler.assembled(texts, len(launches), arch), strict=True)
        kernels = tuple(Kernel(launch, ptx, *binary) for launch, (ptx, binary) in rows)
    for each in kernels:
        check_register_pool(each)
    choices = tuple(map(settings.choice, range(len(counts))))
    plan = Plan(arch, buffers, guards, kernels, choices, origins)
    is_open = not settings.choices and position(settings.after) < position("schedule")
    is_searched = 0 < len(origins) == len(kernels)  # Not so where a schedule is written by hand.
    return _Attempt(plan, counts, is_open and is_searched)


def _only_program(module: ir.Module) -> ir.Operation:
    """The module's function, or the plan that it has become."""
    found = [each.operation for each in module.body.operations]
    found = [each for each in found if each.name in ("func.func", PlanOp.NAME)]
    if len(found) != 1:
        source = source_of(found[1].location) if found else None
        raise Error(source, f"a program is one function, and the module has {len(found)}.")
    return found[0]


def _lowered(module: ir.Module) -> PlanOp:
    _only_program(module)
    run_through(module)
    return PlanOp(_only_program(module))


def _counts(op: PlanOp) -> list[int]:
    by_origin = dict(zip(op.origins, op.candidates, strict=True))
    return [by_origin.get(origin, 1) for origin in range(max(by_origin, default=-1) + 1)]
