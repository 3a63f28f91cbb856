"""Runs our passes, and upstream's, in MLIR's pass manager."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mlir import ir
from mlir.passmanager import ExternalPass, PassManager

from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.errors import Error
from warpfuse.dialects.settings import settings_of, write_settings
from warpfuse.dialects.text import diagnosed
from warpfuse.order import ORDER, passes_between, position
from warpfuse.passes.base import Pass

type Step = Pass | str  # A string is a pipeline of upstream passes, in MLIR's syntax.


class InternalError(Error):
    """A stage met IR that it did not expect. The exception that it raised is the cause."""


@contextlib.contextmanager
def guarded(stage: str, module: ir.Module | None = None) -> Iterator[None]:
    """Lets nothing but `Error` out. Verifiers cannot rule out all that an edit of IR can break."""
    try:
        with diagnosed():
            yield
    except Error:
        raise
    except Exception as error:
        places = [source_of(each.location) for each in module.body.operations] if module else []
        raise InternalError(
            next(filter(None, places), None),
            f"{stage} cannot handle this IR ({type(error).__name__}: {error!s:.200}).",
            "Unless the IR was edited by hand, this is a fault in warpfuse: please report it.",
        ) from error


def run_through(module: ir.Module, last: str | None = ORDER[-1]) -> None:
    """Runs the passes of the default order that have not run yet, up to and including `last`."""
    run_steps(module, passes_between(settings_of(module).after, last))


def run_steps(module: ir.Module, steps: Iterable[Step]) -> None:
    """MLIR verifies the module after each step."""
    for step in steps:
        with guarded(name_of(step), module):
            if isinstance(step, str):
                upstream_manager(step).run(module.operation)
            else:
                _run_ours(module, step)
                _note_progress(module, step.name)


def name_of(step: Step) -> str:
    return step if isinstance(step, str) else step.name


def upstream_manager(pipeline: str) -> PassManager:
    manager = PassManager("builtin.module")
    try:
        manager.add(pipeline)
    except ValueError as error:
        reason = str(error).partition("error: ")[2].partition("\n")[0] or str(error).strip()
        cause = f"cannot run {pipeline!r:.200}: {reason:.200}."
        raise Error(
            None, cause, "`fusion-opt --list-passes` shows ours and their options."
        ) from None
    return manager


def _run_ours(module: ir.Module, step: Pass) -> None:
    """An exception that unwinds through MLIR corrupts the context, so it is raised afterwards."""
    raised: list[BaseException] = []

    def run(operation: ir.Operation, handle: ExternalPass) -> None:
        try:
            step.run(operation)
        except BaseException as error:
            raised.append(error)
            handle.signal_pass_failure()

    manager = PassManager("builtin.module")
    manager.add(run, name=step.name)
    try:
        manager.run(module.operation)
    except ir.MLIRError:
        if not raised:
            raise
    if raised:
        raise raised.pop()


def _note_progress(module: ir.Module, name: str) -> None:
    settings = settings_of(module)
    if name in ORDER and position(name) > position(settings.after):
        write_settings(module, replace(settings, after=name))
