"""Operations that move elements and change none."""

import math
from collections.abc import Sequence

from warpfuse.tracing import values
from warpfuse.tracing.checks import (
    Axes,
    ShapeLike,
    as_axes,
    as_axis,
    as_count,
    as_ints,
    as_shape,
    broadcast_shapes,
    error,
)
from warpfuse.tracing.promotion import computed_as
from warpfuse.tracing.tensor import Operand, Tensor, as_operand, as_tensor, result_type, value_as
from warpfuse.tracing.values import Value, replaced


def reshape(x: Tensor, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The same elements in row-major order. One extent may be -1, and is then worked out."""
    x, asked = as_tensor(x), as_ints(shape, "an extent")
    extents = asked
    if asked.count(-1) == 1 and (known := -math.prod(asked)) > 0:
        extents = replaced(asked, asked.index(-1), x.size // known)
    if min(extents, default=0) < 0 or math.prod(extents) != x.size:
        raise error(
            f"cannot reshape {x.shape} to {asked}.",
            f"Give extents whose product is {x.size}; one of them may be -1.",
        )
    return (Tensor(x.value, x.dtype) if copy else x).view(values.reshape, as_shape(extents))


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    x = as_tensor(x)
    order = as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise error(f"{axes} is no order of {x.ndim} axes.", "Give each axis once.")
    return x.view(values.permute, order)


def moveaxis(x: Tensor, source: Axes, destination: Axes, /) -> Tensor:
    x = as_tensor(x)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise error(f"cannot move axes {source} to {destination}.", "Give as many of each.")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def matrix_transpose(x: Tensor, /) -> Tensor:
    return moveaxis(x, -2, -1)


def expand_dims(x: Tensor, /, axis: int | Sequence[int] = 0) -> Tensor:
    x = as_tensor(x)
    rank = x.ndim + len(as_ints(axis, "an axis"))
    added, extents = as_axes(axis, rank), iter(x.shape)
    return reshape(x, [1 if each in added else next(extents) for each in range(rank)])


def squeeze(x: Tensor, /, axis: int | Sequence[int]) -> Tensor:
    x = as_tensor(x)
    dropped = as_axes(axis, x.ndim)
    if any(x.shape[each] != 1 for each in dropped):
        raise error(f"cannot squeeze axis {axis} of shape {x.shape}.", "Give axes of extent 1.")
    return reshape(x, [extent for each, extent in enumerate(x.shape) if each not in dropped])


def broadcast_to(x: Tensor, /, shape: ShapeLike) -> Tensor:
    x, shape = as_tensor(x), as_shape(shape)
    if broadcast_shapes(x.shape, shape) != shape:
        raise error(
            f"cannot broadcast shape {x.shape} to {shape}.",
            "Broadcasting only adds axes in front and grows axes of extent 1.",
        )
    return x.view(values.broadcast, shape)


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    shape = broadcast_shapes(*(as_tensor(x).shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


def along(x: Tensor, axis: int, key: slice | int) -> Tensor:
    return x[(slice(None),) * axis + (key,)]


def flip(x: Tensor, /, *, axis: Axes = None) -> Tensor:
    x = as_tensor(x)
    flipped = as_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if each in flipped else 1) for each in range(x.ndim))]


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(moveaxis(x, axis, 0))


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis, or flattened if it is `None`."""
    tensors = [reshape(x, -1) if axis is None else as_tensor(x) for x in arrays]
    if not tensors:
        raise error("there are no tensors to join.", "Give at least one.")
    first, dtype = tensors[0], result_type(*tensors)
    axis = as_axis(axis or 0, first.ndim)
    for x in tensors:
        if x.ndim != first.ndim or replaced(x.shape, axis) != replaced(first.shape, axis):
            raise error(
                f"cannot join shapes {first.shape} and {x.shape} along axis {axis}.",
                "The other axes must be equal.",
            )
    held = dtype if all(x.value.dtype is dtype for x in tensors) else computed_as(dtype)
    parts = tuple(value_as(x, held) for x in [x for x in tensors if x.shape[axis]] or [first])
    if len(parts) == 1:
        return Tensor(parts[0], dtype)
    shape = as_shape(replaced(first.shape, axis, sum(part.shape[axis] for part in parts)))
    return Tensor(Value("fusion.concat", parts, shape, held.signless, axis=axis), dtype)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    return concat([expand_dims(x, axis) for x in arrays], axis=axis)


def roll(x: Tensor, /, shift: int | Sequence[int], *, axis: Axes = None) -> Tensor:
    x = as_tensor(x)
    if axis is None:
        return reshape(roll(reshape(x, x.size), shift, axis=0), x.shape)
    axes, shifts = as_axes(axis, x.ndim), as_ints(shift, "a shift")
    if len(shifts) not in (1, len(axes)):
        raise error(f"cannot roll axes {axis} by {shift}.", "Give one shift, or one per axis.")
    for each, distance in zip(axes, shifts * len(axes), strict=False):
        cut = -distance % max(x.shape[each], 1)
        x = concat([along(x, each, slice(cut, None)), along(x, each, slice(cut))], axis=each)
    return x


def _repeated(x: Tensor, axis: int, outer: int, inner: int) -> Tensor:
    """`outer` copies of the axis, with `inner` copies of each of its elements."""
    extent = x.shape[axis]
    shape = as_shape(replaced(x.shape, axis, outer * extent * inner))
    if shape == x.shape:
        return Tensor(x.value, x.dtype)
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    split = reshape(x, (before, 1, extent, 1, after))
    return reshape(broadcast_to(split, (before, outer, extent, inner, after)), shape, copy=True)


def repeat(x: Tensor, repeats: int, /, *, axis: int | None = None) -> Tensor:
    """Repeats every element the same number of times."""
    x = reshape(x, -1) if axis is None else as_tensor(x)
    return _repeated(x, as_axis(axis or 0, x.ndim), 1, as_count(repeats, "repeats"))


def tile(x: Tensor, repetitions: Sequence[int], /) -> Tensor:
    x, counts = as_tensor(x), as_ints(repetitions, "a repetition")
    x = reshape(x, (1,) * (len(counts) - x.ndim) + x.shape, copy=True)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _repeated(x, axis, count, 1)
    return x


def pad(x: Tensor, pad_width: int | Sequence[Sequence[int]], /, value: Operand = 0) -> Tensor:
    """Adds `value` around `x`: a `(before, after)` count for each axis, or one count for all."""
    x, fill = as_tensor(x), as_operand(value)
    pairs = pad_width if isinstance(pad_width, Sequence) else [(pad_width, pad_width)] * x.ndim
    widths = [as_ints(pair, "a width") for pair in pairs]
    if len(widths) != x.ndim or any(len(pair) != 2 or min(pair) < 0 for pair in widths):
        raise error(
            f"cannot pad shape {x.shape} by {pad_width}.",
            "Give a pair (before, after) of counts for each axis. To cut, slice.",
        )
    if isinstance(fill, Tensor) and fill.shape:
        raise error(f"cannot pad with shape {fill.shape}.", "Give a number or a 0-D tensor.")
    filler = value_as(fill, x.dtype)
    if x.value.dtype is not filler.dtype:
        filler = value_as(fill, computed_as(x.dtype))
    shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True))
    return Tensor(values.pad(x.value, filler, [low for low, _ in widths], shape), x.dtype)
