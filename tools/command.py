"""What the commands share: reporting errors, and surviving a crash in native code."""

import os
import signal
import sys
import traceback
from collections.abc import Callable

from warpfuse.dialects.errors import Error

_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


def report(error: Error, with_traceback: bool = False) -> None:
    """Prints an error the way compilers do, so that editors find its line."""
    if with_traceback:
        traceback.print_exception(error)
    source, text = error.source, str(error)
    place = f"{source}:{source.column}: " if source and source.column else f"{source}: "
    heading = f"{place if source else ''}error: "
    print(heading + text.removeprefix(f"{source}: "), file=sys.stderr)


def run_isolated(command: Callable[[], int]) -> int:
    """Runs the command in a child process, as MLIR and LLVM abort on some IR that verifies."""
    child = os.fork()
    if not child:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        return command()
    for each in signal.SIGINT, signal.SIGTERM:
        signal.signal(each, lambda number, _: os.kill(child, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -status in _CRASHES:
        cause = f"MLIR could not go on with this input ({signal.Signals(-status).name})."
        report(Error(None, cause, "Unless the IR was edited by hand, please report this."))
        return 1
    return status if status >= 0 else 128 - status
