"""Reductions, and the normalisations that are made of them.

Softmax and variance are written in two passes. The compiler makes them online where that pays.
"""

import math
from collections.abc import Sequence

import warpfuse as wf
from warpfuse.dialects.dtypes import DType, bool_, float32, int32, int64, uint32, uint64
from warpfuse.dialects.expr import product
from warpfuse.tracing import values
from warpfuse.tracing.checks import Axes, DTypeLike, as_axes, as_axis, as_count, error
from warpfuse.tracing.creation import positions
from warpfuse.tracing.manipulation import along, concat
from warpfuse.tracing.promotion import integer_range
from warpfuse.tracing.tensor import Tensor, as_tensor, astype, bitcast, promote, widened

_SUMMED_AS = {"bool": int64, "signed": int64, "unsigned": uint64}


def _reduce(x: Tensor, kind: str, axis: Axes, keepdims: bool) -> Tensor:
    axes = as_axes(axis, x.ndim)
    value = values.reduce(widened(x).value, kind, axes)
    if keepdims:
        shape = tuple(1 if each in axes else extent for each, extent in enumerate(x.shape))
        value = values.reshape(value, shape)
    return Tensor(value, x.dtype)


def _accumulate(x: Tensor, kind: str, axis: Axes, dtype: DTypeLike | None, keep: bool) -> Tensor:
    x = as_tensor(x)
    x = promote(x, _SUMMED_AS.get(x.dtype.kind, x.dtype)) if dtype is None else astype(x, dtype)
    if x.dtype is bool_:
        kind = "umax" if kind == "sum" else "umin"
    return _reduce(x, kind, axis, keep)


def sum(
    x: Tensor, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    return _accumulate(x, "sum", axis, dtype, keepdims)


def prod(
    x: Tensor, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    return _accumulate(x, "prod", axis, dtype, keepdims)


def _count(x: Tensor, axis: Axes) -> int:
    return math.prod(x.shape[each] for each in as_axes(axis, x.ndim))


def _extreme(x: Tensor, kind: str, axis: Axes, keepdims: bool) -> Tensor:
    if not _count(x, axis):
        raise error(
            f"an empty axis of shape {x.shape} has no largest or smallest element.",
            "Pad the axis with a default value first.",
        )
    return _reduce(x, f"u{kind}" if x.dtype.kind in ("bool", "unsigned") else kind, axis, keepdims)


def max(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _extreme(as_tensor(x), "max", axis, keepdims)


def min(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _extreme(as_tensor(x), "min", axis, keepdims)


def any(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sum(x, axis=axis, dtype=bool_, keepdims=keepdims)


def all(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return prod(x, axis=axis, dtype=bool_, keepdims=keepdims)


def count_nonzero(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sum(astype(x, bool_), axis=axis, keepdims=keepdims)


def extent(x: Tensor, /, axis: Axes = None) -> Tensor:
    """The number of elements along `axis`, as a 0-D int64 tensor.

    Unlike `x.shape[axis]` it is no constant of the kernel, which therefore serves other extents.
    """
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    count = values.iota((), lambda shape: product(shape[each] for each in axes), like=x.value)
    return Tensor(count, int64)


def _floating(x: Tensor) -> tuple[Tensor, DType]:
    """`x` as it is computed with, and the type of a function of it."""
    x = as_tensor(x)
    dtype = x.dtype if x.dtype.is_float else float32
    return widened(promote(x, dtype)), dtype


def mean(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x, dtype = _floating(x)
    return promote(_reduce(x, "sum", axis, keepdims) / extent(x, axis), dtype)


def var(
    x: Tensor, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    x, dtype = _floating(x)
    deviation = x - mean(x, axis=axis, keepdims=True)
    count = promote(extent(x, axis), x.dtype)
    if correction:
        count = wf.maximum(count - correction, 0)
    return promote(_reduce(deviation * deviation, "sum", axis, keepdims) / count, dtype)


def std(
    x: Tensor, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    return wf.sqrt(var(x, axis=axis, correction=correction, keepdims=keepdims))


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The first position of the largest element, or of a NaN."""
    x = widened(as_tensor(x))
    axes = tuple(range(x.ndim)) if axis is None else (as_axis(axis, x.ndim),)
    index, last = positions(x.shape, axes), integer_range(uint32)[-1]
    if x.dtype.bits <= 32 and _count(x, axes) <= last:
        # One reduction finds both: the value orders the keys, and the index breaks their ties.
        key = (promote(_ordered_as_int32(x), int64) << 32) | (last - index)
        return last - (max(key, axis=axes, keepdims=keepdims) & last)
    best = (x == max(x, axis=axes, keepdims=True)) | (x != x)
    return min(wf.where(best, index, integer_range(int64)[-1]), axis=axes, keepdims=keepdims)


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The first position of the smallest element, or of a NaN."""
    x = as_tensor(x)
    return argmax(-x if x.dtype.is_float else ~x, axis=axis, keepdims=keepdims)


def _ordered_as_int32(x: Tensor) -> Tensor:
    """Integers in the order of `x`, with both zeros equal and NaN on top."""
    if not x.dtype.is_float:
        return bitcast(x ^ (1 << 31), int32) if x.dtype is uint32 else promote(x, int32)
    magnitude = bitcast(abs(x), int32)
    return wf.where(x != x, integer_range(int32)[-1], wf.where(x < 0, -magnitude, magnitude))


def _below_peak(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    peak = _reduce(x, "max", axis, keepdims=True)
    return x - peak, peak


def softmax(x: Tensor, /, axis: Axes = -1) -> Tensor:
    x, dtype = _floating(x)
    weights = wf.exp(_below_peak(x, axis)[0])
    return promote(weights / sum(weights, axis=axis, keepdims=True), dtype)


def log_softmax(x: Tensor, /, axis: Axes = -1) -> Tensor:
    x, dtype = _floating(x)
    shifted, _ = _below_peak(x, axis)
    return promote(shifted - wf.log(sum(wf.exp(shifted), axis=axis, keepdims=True)), dtype)


def logsumexp(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x, dtype = _floating(x)
    shifted, peak = _below_peak(x, axis)
    total = sum(wf.exp(shifted), axis=axis, keepdims=keepdims)
    peak = wf.reshape(peak, total.shape)
    return promote(wf.where(wf.isinf(peak), peak, wf.log(total) + peak), dtype)


def diff(
    x: Tensor,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Differences between neighbours, taken `n` times."""
    parts: Sequence[Tensor] = [part for part in (prepend, x, append) if part is not None]
    x = concat(parts, axis=axis)
    axis = as_axis(axis, x.ndim)
    for _ in range(as_count(n, "n")):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(-1))
    return x
