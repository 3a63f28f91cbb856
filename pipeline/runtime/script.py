"""Python without loops or look-ups, written for calls of one signature.

Between two calls of the driver the interpreter runs with cold caches, so each step that is decided
beforehand counts. Only names made here enter the text: values are bound to them.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any


class Script:
    def __init__(self, *parameters: str) -> None:
        self._lines, self._depth = [f"def call({', '.join(parameters)}):"], 1
        self._scope: dict[str, Any] = {}

    def name(self, value: Any) -> str:
        """What the text calls a value."""
        self._scope[name := f"known{len(self._scope)}"] = value
        return name

    def call(self, function: Any, *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def local(self, expression: str) -> str:
        """Computes the expression here, and gives the variable that holds it."""
        self.line(f"{(name := f'local{len(self._lines)}')} = {expression}")
        return name

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading}:")
        self._depth += 1
        yield
        self._depth -= 1

    def function(self) -> Callable[..., Any]:
        # With a copy of the code, the interpreter's caches in it serve this scope alone.
        return types.FunctionType(_compiled("\n".join(self._lines)).replace(), self._scope)


def listed(expressions: list[str]) -> str:
    return f"[{', '.join(expressions)}]"


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> types.CodeType:
    scope: dict[str, Any] = {}
    exec(compile(text, "<warpfuse>", "exec"), scope)
    return scope["call"].__code__
