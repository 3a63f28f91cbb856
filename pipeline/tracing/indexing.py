"""Subscripts and gathers."""

import math
from typing import Any

import warpfuse as wf
from warpfuse.dialects.dtypes import int64
from warpfuse.tracing import values
from warpfuse.tracing.checks import as_axis, as_int, as_shape, broadcast_shapes, error
from warpfuse.tracing.manipulation import broadcast_to, reshape
from warpfuse.tracing.tensor import Tensor, as_tensor, promote
from warpfuse.tracing.values import Value, replaced


def read(x: Tensor, key: Any) -> Tensor:
    """`x[key]`. Integer tensors may index the leading axes, or one axis among slices."""
    items = key if isinstance(key, tuple) else (key,)
    places = [place for place, item in enumerate(items) if isinstance(item, Tensor)]
    if not places:
        return view(x, key)
    if all(isinstance(item, Tensor | int) for item in items) and 1 < len(items) <= x.ndim:
        return _take_points(x, [as_tensor(item) for item in items])
    others = [item for item in items if not isinstance(item, Tensor)]
    if len(places) > 1 or not all(item is ... or isinstance(item, slice) for item in others):
        raise error(
            "this mix of tensors and other indices is not supported.",
            "Index in two steps, or use wf.take or wf.take_along_axis.",
        )
    [place] = places
    from_end = any(item is ... for item in items[:place])
    sliced = view(x, (*items[:place], slice(None), *items[place + 1 :]))
    return take(sliced, items[place], axis=place - len(items) if from_end else place)


def view(x: Tensor, key: Any) -> Tensor:
    """`x[key]` for ints, slices, `None` and `...`."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, item in enumerate(items) if item is ...]
    spare = x.ndim - sum(item is not None and item is not ... for item in items)
    if spare < 0 or len(ellipses) > 1:
        raise error(
            f"too many indices for shape {x.shape}.", "Give one per axis, and at most one `...`."
        )
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * spare
    ranges: list[range] = []
    shape = []
    for item in items:
        if item is not None:
            ranges.append(_selected(item, x.shape[len(ranges)]))
        if item is None or isinstance(item, slice):
            shape.append(1 if item is None else len(ranges[-1]))
    return x.view(values.select_ranges, ranges).view(values.reshape, as_shape(shape))


def _selected(item: Any, extent: int) -> range:
    if isinstance(item, Tensor | bool):
        raise error(
            "cannot write at positions that a tensor gives, or index with a bool.",
            "Choose between old and new values with wf.where.",
        )
    if isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
        start, stop, step = (part if part is None else as_int(part, "a bound") for part in parts)
        if step == 0:
            raise error("a slice's step cannot be 0.", "To repeat an element, broadcast it.")
        return range(extent)[start:stop:step]
    index = as_int(item, "an index")
    if not -extent <= index < extent:
        raise error(
            f"index {index} is outside an axis of extent {extent}.",
            f"Give an index from {-extent} to {extent - 1}.",
        )
    return range(index % extent, index % extent + 1)


def _as_indices(indices: Tensor) -> Tensor:
    indices = as_tensor(indices)
    if indices.dtype.kind not in ("signed", "unsigned"):
        raise error(
            f"indices cannot be {indices.dtype}.",
            "Give integers. A mask would make the shape depend on data: use wf.where.",
        )
    return promote(indices, int64)


def _from_either_end(indices: Tensor, extent: int) -> Tensor:
    wide = _as_indices(indices)
    unsigned = as_tensor(indices).dtype.kind == "unsigned"
    return wide if unsigned else wf.where(wide < 0, wide + extent, wide)


def gather(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """As `take_along_axis`, but a negative index is out of range."""
    x, indices = as_tensor(x), _as_indices(indices)
    axis = as_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise error(
            f"indices of shape {indices.shape} do not have the rank of shape {x.shape}.",
            "Add axes with None, or use wf.take.",
        )
    rest = broadcast_shapes(*(replaced(each.shape, axis, 1) for each in (x, indices)), verb="match")
    x, indices = (
        broadcast_to(each, replaced(rest, axis, each.shape[axis])) for each in (x, indices)
    )
    if indices.size and not x.size:
        raise error(
            f"cannot take elements from shape {x.shape}.", "It is empty: check its extents."
        )
    operands = (x.value, indices.value)
    return Tensor(
        Value("fusion.gather", operands, indices.shape, x.value.dtype, axis=axis), x.dtype
    )


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """Picks along `axis`, with an index for each result. The other axes broadcast."""
    x = as_tensor(x)
    return gather(x, _from_either_end(indices, x.shape[as_axis(axis, x.ndim)]), axis=axis)


def _take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    line = reshape(indices, replaced((1,) * x.ndim, axis, indices.size))
    return reshape(gather(x, line, axis=axis), replaced(x.shape, axis, *indices.shape))


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """Picks whole slices along `axis`, which the axes of `indices` replace."""
    x = reshape(x, -1) if axis is None else as_tensor(x)
    axis = as_axis(axis or 0, x.ndim)
    return _take(x, _from_either_end(indices, x.shape[axis]), axis)


def embedding(table: Tensor, indices: Tensor, /) -> Tensor:
    """The table's rows at `indices`. A negative index is out of range."""
    table = as_tensor(table)
    return _take(table, _as_indices(indices), as_axis(0, table.ndim))


def _take_points(x: Tensor, coordinates: list[Tensor]) -> Tensor:
    indexed, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    flat, inside = as_tensor(0), as_tensor(True)
    for given, extent in zip(coordinates, indexed, strict=True):
        coordinate = _from_either_end(given, extent)
        flat = flat * extent + coordinate
        inside = inside & (coordinate >= 0) & (coordinate < extent)
    return _take(reshape(x, (math.prod(indexed), *rest)), wf.where(inside, flat, -1), 0)
