"""Tensors inside tuples, lists and dicts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from warpfuse.tracing.checks import error

type Rebuild = Callable[[Iterable[Any]], Any]

MAX_DEPTH = 64
_HOLE = object()


def flatten(tree: Any, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Rebuild]:
    """The leaves in order, and a function that makes the same tree around other leaves."""
    leaves = []

    def take(item: Any) -> Any:
        if not is_leaf(item):
            return item
        leaves.append(item)
        return _HOLE

    def rebuild(others: Iterable[Any]) -> Any:
        remaining: Iterator[Any] = iter(others)
        return _mapped(outline, lambda item: next(remaining) if item is _HOLE else item)

    outline = _mapped(tree, take)
    return leaves, rebuild


def _mapped(tree: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise error(f"containers are nested more than {MAX_DEPTH} deep.", "Flatten them.")
    if isinstance(tree, dict):
        return {key: _mapped(item, change, depth + 1) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [_mapped(item, change, depth + 1) for item in tree]
        return getattr(type(tree), "_make", type(tree))(items)  # Named tuples have `_make`.
    return change(tree)
