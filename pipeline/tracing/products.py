"""Matrix products."""

import math
from collections.abc import Sequence

from warpfuse.dialects.dtypes import float32, float64
from warpfuse.tracing import reductions, values
from warpfuse.tracing.checks import as_axes, as_axis, as_count, as_shape, broadcast_shapes, error
from warpfuse.tracing.manipulation import moveaxis, reshape
from warpfuse.tracing.tensor import Tensor, as_tensor, result_type, value_as
from warpfuse.tracing.values import Value


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """`x1 @ x2`. The operands round to their joint type, and the sum is kept in float32 or more."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if not x1.ndim or not x2.ndim or x1.shape[-1] != x2.shape[max(x2.ndim - 2, 0)]:
        raise error(
            f"cannot multiply matrices of shapes {x1.shape} and {x2.shape}.",
            "The left one needs as many columns as the right one has rows. "
            "For a weight stored as (out, in), write x @ weight.T.",
        )
    batch = broadcast_shapes(x1.shape[:-2], x2.shape[:-2], verb="match batches of")
    shape = as_shape((*batch, *x1.shape[-2:-1], *(x2.shape[-1:] if x2.ndim > 1 else ())))
    right = x2[:, None] if x2.ndim == 1 else x2
    # Batches that share the right operand are more rows of one product.
    rows = (math.prod(x1.shape[:-1]), x1.shape[-1])
    left = reshape(x1, rows) if right.ndim == 2 or x1.ndim == 1 else x1
    return reshape(_batched(left, right, batch if right.ndim > 2 else ()), shape)


def _batched(left: Tensor, right: Tensor, batch: values.Extents) -> Tensor:
    dtype = result_type(left, right)
    if not dtype.is_float:
        return reductions.sum(left[..., None] * right[..., None, :, :], axis=-2, dtype=dtype)
    operands = (values.broadcast(value_as(x, dtype), batch + x.shape[-2:]) for x in (left, right))
    shape = (*batch, left.shape[-2], right.shape[-1])
    summed_as = float64 if dtype is float64 else float32
    return Tensor(Value("fusion.matmul", tuple(operands), shape, summed_as), dtype)


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along `axis`."""
    x1, x2 = (moveaxis(x, as_axis(axis, as_tensor(x).ndim), -1) for x in (x1, x2))
    if x1.shape[-1] != x2.shape[-1]:
        raise error(
            f"vectors of lengths {x1.shape[-1]} and {x2.shape[-1]} have no dot product.",
            "Give an axis along which both have the same extent.",
        )
    terms = x1 * x2
    return reductions.sum(terms, axis=-1, dtype=None if terms.dtype.is_float else terms.dtype)


def tensordot(x1: Tensor, x2: Tensor, /, *, axes: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Contracts the given axes of each, or that many at the end of `x1` and the start of `x2`."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if not isinstance(axes, Sequence) or len(axes) != 2:
        count = as_count(axes, "the number of axes")
        axes = range(-count, 0), range(count)
    first, second = as_axes(axes[0], x1.ndim), as_axes(axes[1], x2.ndim)
    summed = [x1.shape[axis] for axis in first]
    if summed != [x2.shape[axis] for axis in second]:
        raise error(
            f"cannot contract axes {first} of shape {x1.shape} with {second} of {x2.shape}.",
            "Pair axes of equal extents.",
        )
    count, depth = len(summed), math.prod(summed)
    x1, x2 = moveaxis(x1, first, range(-count, 0)), moveaxis(x2, second, range(count))
    rows, columns = x1.shape[: x1.ndim - count], x2.shape[count:]
    flat = reshape(x1, (math.prod(rows), depth)) @ reshape(x2, (depth, math.prod(columns)))
    return reshape(flat, rows + columns)
