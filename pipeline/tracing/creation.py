"""Tensors made from nothing."""

import math
from collections.abc import Sequence
from typing import Any

import warpfuse as wf
from warpfuse.dialects.dtypes import DType, float32, float64, int64
from warpfuse.tracing import values
from warpfuse.tracing.checks import (
    DTypeLike,
    ShapeLike,
    as_count,
    as_dtype,
    as_int,
    as_shape,
    error,
)
from warpfuse.tracing.tensor import Operand, Tensor, as_operand, as_tensor, astype, result_type


def _chosen(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else as_dtype(dtype)


def positions(shape: values.Extents, axes: Sequence[int]) -> Tensor:
    """Each element's row-major position along `axes`."""
    return Tensor(values.iota(shape, lambda extents: values.row_major_index(extents, axes)), int64)


def asarray(obj: Any, /, *, dtype: DTypeLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor from a tensor, a number, or short nested lists of those."""
    if isinstance(obj, list | tuple):
        if not obj:
            return zeros(0, dtype=dtype)
        return wf.stack([asarray(item, dtype=dtype) for item in obj])
    obj = as_operand(obj)
    if type(obj) is Tensor and dtype is None:
        return Tensor(obj.value, obj.dtype) if copy else obj
    return astype(obj, _chosen(dtype, result_type(obj)), copy=bool(copy))


def full(shape: ShapeLike, fill_value: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    grown = wf.broadcast_to(asarray(fill_value, dtype=dtype), as_shape(shape))
    return Tensor(grown.value, grown.dtype)


def zeros(shape: ShapeLike, *, dtype: DTypeLike | None = None) -> Tensor:
    return full(shape, 0.0, dtype=dtype)


def ones(shape: ShapeLike, *, dtype: DTypeLike | None = None) -> Tensor:
    return full(shape, 1.0, dtype=dtype)


def full_like(x: Tensor, /, fill_value: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    x = as_tensor(x)
    return full(x.shape, fill_value, dtype=_chosen(dtype, x.dtype))


def zeros_like(x: Tensor, /, *, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 0, dtype=dtype)


def ones_like(x: Tensor, /, *, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 1, dtype=dtype)


empty, empty_like = zeros, zeros_like


def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: DTypeLike | None = None
) -> Tensor:
    """`start`, `start + step` and so on, up to but without `stop`."""
    start, stop = (0, start) if stop is None else (start, stop)
    kind = result_type(0, start, stop, step)
    if not step or not math.isfinite(stop - start + step):
        raise error(
            f"cannot count from {start} to {stop} in steps of {step}.",
            "Give finite bounds and a step other than 0.",
        )
    if kind.is_float:
        count = math.ceil((stop - start) / step)
        return _progression(start, step, max(count, 0), _chosen(dtype, kind))
    start, step = int(start), int(step)
    shape = as_shape(max(0, -((start - int(stop)) // step)))
    index = values.iota(shape, lambda extents: values.row_major_index(extents, [0]) * step + start)
    return astype(Tensor(index, int64), _chosen(dtype, kind))


def linspace(
    start: float, stop: float, /, num: int, *, dtype: DTypeLike | None = None, endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced numbers."""
    num = as_count(num, "num")
    points = _progression(start, (stop - start) / max(num - endpoint, 1), num, float64)
    if endpoint and num > 1:
        points = wf.where(arange(num) == num - 1, stop, points)
    return astype(points, _chosen(dtype, float32))


def _progression(start: float, step: float, count: int, dtype: DType) -> Tensor:
    return astype(astype(positions(as_shape(count), [0]), float64) * step + start, dtype)


def _diagonals(shape: values.Extents, k: int) -> Tensor:
    """How many diagonals above the `k`th each element lies."""
    if len(shape) < 2:
        raise error(f"shape {shape} has no diagonals.", "Give a tensor with two axes or more.")
    return positions(shape[-2:], [1]) - positions(shape[-2:], [0]) - as_int(k, "k")


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DTypeLike | None = None
) -> Tensor:
    shape = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    return astype(_diagonals(shape, k) == 0, _chosen(dtype, float32))


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Zeroes what lies above diagonal `k`."""
    return wf.where(_diagonals(as_tensor(x).shape, k) <= 0, x, False)


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Zeroes what lies below diagonal `k`."""
    return wf.where(_diagonals(as_tensor(x).shape, k) >= 0, x, False)


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Coordinate grids from vectors. With `"xy"` the first two axes change places."""
    if indexing not in ("xy", "ij"):
        raise error(f"meshgrid has no indexing {indexing!r}.", 'Give "xy" or "ij".')
    axes, unit = list(range(len(arrays))), (1,) * len(arrays)
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = zip(arrays, axes, strict=True)
    return wf.broadcast_arrays(
        *(wf.reshape(x, values.replaced(unit, axis, -1)) for x, axis in lines)
    )
