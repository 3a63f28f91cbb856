"""Assignment to a tensor or to a view of it, in a graph whose values never change."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpfuse.dialects.dtypes import bool_
from warpfuse.dialects.footprint import footprint
from warpfuse.tracing import values
from warpfuse.tracing.checks import error
from warpfuse.tracing.values import Value, replaced


@dataclass(frozen=True)
class Write:
    """A write into an argument."""

    value: Value
    target: Value
    footprint: np.ndarray[Any, Any]  # Its addresses are the elements written. Never read it.
    exact: bool  # If not, the footprint holds other elements too.

    @functools.cached_property
    def place(self) -> dict[str, Any]:
        return self.footprint.__array_interface__

    def hides(self, earlier: Write, size: int) -> bool:
        return self.exact and (self.footprint.size == size or self.place == earlier.place)


class Memory:
    """What a tensor and its views share."""

    __slots__ = ("aliases", "contents", "initial", "position", "writes")

    def __init__(self, contents: Value, position: int | None = None) -> None:
        self.initial = self.contents = contents
        self.position = position  # Among the arguments, if it is one.
        self.writes: tuple[Write, ...] = ()
        self.aliases: tuple[Memory, ...] = ()  # The arguments that it may overlap.

    def check_readable(self) -> None:
        for alias in self.aliases:
            if alias.writes:
                raise error(
                    f"tensor argument {self.position} is read after a write into tensor argument "
                    f"{alias.position}, and the two share memory.",
                    "Compute everything that needs it before the first write.",
                )

    def write(self, target: Value, new: Value) -> None:
        """Puts `new` in `target`, which is a chain of views of the contents."""
        views = _views_between(self.contents, target)
        if any(view.op == "fusion.broadcast" for view in views):
            raise error(
                "cannot write into a broadcast tensor: its elements share memory.",
                "Write into a copy, wf.asarray(x, copy=True).",
            )
        if 0 in target.shape:
            return
        if self.position is not None:
            target = replay(target, self.contents, self.initial)
            steps = [(view.op, view.shape, view.attributes) for view in views]
            self._record(Write(new, target, *footprint(self.initial.shape, steps)))
        for view in reversed(views):
            new = _UNDO[view.op](view, new)
        self.contents = new

    def _record(self, write: Write) -> None:
        size = math.prod(self.initial.shape)
        kept = [earlier for earlier in self.writes if not write.hides(earlier, size)]
        for earlier in kept:
            if np.shares_memory(write.footprint, earlier.footprint):
                raise error(
                    f"this write overlaps an earlier one into tensor argument {self.position}.",
                    "Write each element once: choose between the values with wf.where.",
                )
        self.writes = (*kept, write)


def replay(viewed: Value, old: Value, new: Value) -> Value:
    """The view of `new` that `viewed` is of `old`."""
    for view in _views_between(old, viewed):
        new = Value(view.op, (new,), view.shape, new.dtype, **view.attributes)
    return new


def _views_between(root: Value, viewed: Value) -> list[Value]:
    views = []
    while viewed is not root:
        views.append(viewed)
        viewed = viewed.operands[0]
    return views[::-1]


def _ranges(view: Value) -> list[range]:
    axes = zip(view.attributes["starts"], view.attributes["steps"], view.shape, strict=True)
    return [range(start, start + step * extent, step) for start, step, extent in axes]


def _spread(part: Value, ranges: list[range], shape: values.Extents) -> Value:
    """Zeros of `shape`, with `part` at the positions of `ranges`."""
    zero = values.constant(0, part.dtype)
    ascending = [range(len(each))[:: 1 if each.step > 0 else -1] for each in ranges]
    part = values.select_ranges(part, ascending)
    for axis, each in enumerate(ranges):
        if (step := abs(each.step)) > 1:
            extents, count = part.shape, len(each)
            rows = (math.prod(extents[:axis]), count, 1, math.prod(extents[axis + 1 :]))
            part = values.pad(values.reshape(part, rows), zero, [0] * 4, replaced(rows, 2, step))
            part = values.reshape(part, replaced(extents, axis, count * step))
            kept = replaced(extents, axis, (count - 1) * step + 1)
            part = values.select_ranges(part, list(map(range, kept)))
    return values.pad(part, zero, [min(each[0], each[-1]) for each in ranges], shape)


def _undo_slice(view: Value, new: Value) -> Value:
    old, ranges = view.operands[0], _ranges(view)
    old = values.resize_float(old, new.dtype)  # They differ only if one is a narrow float.
    inside = _spread(values.constant(True, bool_, new.shape), ranges, old.shape)
    return values.apply("arith.select", inside, _spread(new, ranges, old.shape), old)


def _undo_permute(view: Value, new: Value) -> Value:
    order = view.attributes["order"]
    return values.permute(new, [order.index(axis) for axis in range(len(order))])


def _undo_reshape(view: Value, new: Value) -> Value:
    return values.reshape(new, view.operands[0].shape)


# Each gives the view's operand as it is once the view holds `new`.
_UNDO = {
    "fusion.slice": _undo_slice,
    "fusion.permute": _undo_permute,
    "fusion.reshape": _undo_reshape,
}
