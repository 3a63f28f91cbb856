"""Makes an error point at the user's call, and not into warpfuse."""

import contextlib
import sys
import traceback

from warpfuse.dialects.errors import Error, Source


class errors_at_caller(contextlib.AbstractContextManager[None]):
    """A class, since `contextmanager` would put the frames back."""

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if isinstance(error, Error):
            at_caller(error)


def at_caller(error: Error) -> Error:
    """Drops our frames, and gives an error that has no line the one that called us."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if error.source or module.startswith("warpfuse.tools"):  # A command has no line to name.
            break
        if module.partition(".")[0] not in ("warpfuse", "torch", ""):  # Generated code has none.
            error.source = Source(frame.f_code.co_filename, line)
    return error.with_traceback(None)
