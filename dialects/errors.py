"""The one error type that users see."""

import functools
import linecache
import sys
from typing import NamedTuple


class Source(NamedTuple):
    """A line of the user's Python or IR."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@functools.cache
def is_internal(module: str) -> bool:
    """The tools count as users."""
    is_ours = module.startswith("warpfuse.") and not module.startswith("warpfuse.tools")
    return is_ours or module == "contextlib"


def caller() -> Source:
    """The innermost line outside this package."""
    frame = sys._getframe(1)
    while is_internal(frame.f_globals.get("__name__", "")) and frame.f_back:
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)


class Error(Exception):
    """Names the user's line, the cause and the remedy."""

    __module__ = "warpfuse"

    def __init__(self, source: Source | None, cause: str, remedy: str = "") -> None:
        super().__init__(source, cause, remedy)
        self.source, self.cause, self.remedy = source, cause, remedy

    def __str__(self) -> str:
        if self.source is None:
            return "\n".join(filter(None, [self.cause, self.remedy]))
        text = linecache.getline(self.source.file, self.source.line).strip()
        lines = [f"{self.source}: {self.cause}", text and f"    {text[:200]}", self.remedy]
        return "\n".join(filter(None, lines))
