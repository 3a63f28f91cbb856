"""The user's line, and checks of the plain arguments that operations share."""

import contextlib
import math
import operator
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from warpfuse.dialects.dtypes import BY_NAME, DType, type_name
from warpfuse.dialects.errors import Error, Source, caller
from warpfuse.dialects.graph import MAX_ELEMENTS

type ShapeLike = int | Sequence[int]
type Axes = int | Sequence[int] | None
type DTypeLike = DType | np.dtype[Any] | type[np.generic] | str

MAX_RANK = 8

_given_source: ContextVar[Source | None] = ContextVar("source", default=None)


@contextlib.contextmanager
def located(source: Source | None) -> Iterator[None]:
    """Attributes the operations inside to `source`, for front ends that replay another graph."""
    token = _given_source.set(source)
    try:
        yield
    finally:
        _given_source.reset(token)


def user_line() -> Source:
    return _given_source.get() or caller()


def error(cause: str, remedy: str) -> Error:
    return Error(user_line(), cause, remedy)


def as_int(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise error(f"{what} cannot be {value!r}.", "Give a Python int.") from None


def as_count(value: Any, what: str) -> int:
    if (count := as_int(value, what)) < 0:
        raise error(f"{what} cannot be {count}.", "Give 0 or more.")
    return count


def as_ints(values: Any, what: str) -> tuple[int, ...]:
    many = isinstance(values, Sequence)
    return tuple(as_int(value, what) for value in (values if many else [values]))


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    extents = as_ints(shape, "an extent")
    if any(extent < 0 for extent in extents):
        raise error(f"shape {extents} has a negative extent.", "Give extents of 0 or more.")
    if len(extents) > MAX_RANK:
        raise error(
            f"shape {extents} has {len(extents)} axes; the limit is {MAX_RANK}.",
            "Merge neighbouring axes with reshape.",
        )
    if math.prod(filter(None, extents)) > MAX_ELEMENTS:
        raise error(f"shape {extents} has more than 2**59 elements.", "Check the extents.")
    return extents


def as_axis(axis: Any, rank: int) -> int:
    axis = as_int(axis, "an axis")
    if not -rank <= axis < rank:
        raise error(
            f"there is no axis {axis} in a tensor of rank {rank}.",
            f"Give an axis from {-rank} to {rank - 1}." if rank else "A 0-D tensor has no axes.",
        )
    return axis % rank


def as_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Axes counted from the front, in the given order. `None` stands for all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(as_axis(axis, rank) for axis in as_ints(axes, "an axis"))
    if len(set(found)) < len(found):
        raise error(f"axes {axes} name an axis twice.", "Give each axis once.")
    return found


def as_dtype(dtype: Any) -> DType:
    """Takes one of our types, or its NumPy or PyTorch namesake."""
    if isinstance(dtype, DType):
        return dtype
    if (name := type_name(dtype)) not in BY_NAME:
        raise error(f"the type {name} is not supported.", f"Use one of {', '.join(BY_NAME)}.")
    return BY_NAME[name]


def broadcast_shapes(*shapes: tuple[int, ...], verb: str = "broadcast") -> tuple[int, ...]:
    """The shape that all of `shapes` grow to."""
    joint = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, -len(shape)):
            if joint[axis] == 1:
                joint[axis] = extent
            elif extent not in (1, joint[axis]):
                where = "the last axes are" if axis == -1 else f"axis {axis} has extents"
                raise error(
                    f"cannot {verb} shapes {' and '.join(map(str, shapes))}: "
                    f"{where} {joint[axis]} and {extent}.",
                    "Axes are matched from the right, and must be equal or 1. "
                    "To use one value for each row, write v[:, None].",
                )
    return tuple(joint)
