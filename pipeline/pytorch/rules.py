"""What the table needs where an ATen operator is not just one of ours under another name."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

import warpfuse as wf
from warpfuse.dialects.dtypes import BY_NAME, DType
from warpfuse.tracing import Tensor, promote

type Rule = Callable[..., Tensor]
type Operand = Tensor | float
type Dims = int | Sequence[int] | None

OUR_TYPE = {getattr(torch, name): dtype for name, dtype in BY_NAME.items()}


class Number(Tensor):
    """A Python number that changes between calls. It is a kernel parameter."""


def plain(function: Rule) -> Rule:
    """For a function whose operands decide its type."""
    return lambda dtype, *args, **kwargs: function(*args, **kwargs)


def _converted(operand: Operand, dtype: DType) -> Tensor:
    """An integer that does not fit wraps, as in PyTorch."""
    if isinstance(operand, int) and not dtype.is_float:
        operand = promote(operand, wf.int64 if operand < 0 else wf.uint64)
    return promote(operand, dtype)


def _rounded(operand: Operand, dtype: DType) -> Tensor:
    return wf.astype(_converted(operand, dtype), dtype)


def arithmetic(function: Rule) -> Rule:
    """For a function that is computed in its result's type."""

    def rule(dtype: DType, *operands: Operand | None, **kwargs: Any) -> Tensor:
        converted = (each if each is None else _converted(each, dtype) for each in operands)
        return function(*converted, **kwargs)

    return rule


def comparison(function: Rule) -> Rule:
    """Compares the values as they would be stored.

    Otherwise `x == x.amax()` could be false everywhere, if only one side went through memory.
    """

    def rule(_: DType, *operands: Operand) -> Tensor:
        first, last = (_stand_in(operands[place]) for place in (0, -1))
        common = OUR_TYPE[torch.result_type(first, last)]
        return function(*(_rounded(each, common) for each in operands))

    return rule


def _stand_in(operand: Operand) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    if isinstance(operand, Number):
        return operand.dtype.numpy.type().item()
    return torch.empty(operand.shape, dtype=getattr(torch, operand.dtype.name), device="meta")


def scaled(function: Rule) -> Rule:
    def rule(dtype: DType, a: Operand, b: Operand, alpha: Operand = 1) -> Tensor:
        if isinstance(alpha, Tensor) or alpha != 1:
            b = _converted(b, dtype) * _converted(alpha, dtype)
        return arithmetic(function)(dtype, a, b)

    return rule


_DIVISIONS = {None: wf.divide, "floor": wf.floor_divide, "trunc": wf.trunc_divide}


def divide(a: Tensor, b: Tensor, rounding_mode: str | None = None) -> Tensor:
    return _DIVISIONS[rounding_mode](a, b)


def sign(x: Tensor) -> Tensor:
    return wf.where(x != x, False, wf.sign(x))


def clamp(
    dtype: DType, x: Tensor, low: Operand | None = None, high: Operand | None = None
) -> Tensor:
    """A bound that a small integer type cannot hold has no effect."""
    may_be_outside = any(
        isinstance(bound, Number) or (isinstance(bound, int | float) and not 0 <= bound < 128)
        for bound in (low, high)
    )
    is_outside = may_be_outside and not dtype.is_float
    return arithmetic(wf.clip)(wf.int64 if is_outside else dtype, x, low, high)


def power(dtype: DType, base: Operand, exponent: Operand) -> Tensor:
    computed = wf.uint8 if dtype is wf.bool else dtype
    if isinstance(exponent, Tensor):
        exponent = promote(exponent, computed)
    return wf.pow(_converted(base, computed), exponent)


def where(dtype: DType, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return wf.where(condition, promote(a, dtype), promote(b, dtype))


def cast(dtype: DType, x: Tensor, /, **_: Any) -> Tensor:
    return clone(dtype, x) if x.dtype is dtype else wf.astype(x, dtype)


def clone(dtype: DType, x: Tensor, /, *_: Any, **__: Any) -> Tensor:
    return promote(x, dtype)


def _axes(x: Tensor, dim: Dims) -> tuple[int, ...] | None:
    """To PyTorch, no axes means all of them, and a 0-D tensor has an axis 0."""
    dims = (dim,) if isinstance(dim, int) else tuple(dim or ())
    return dims if dims and x.ndim else None


def reduction(function: Rule) -> Rule:
    def rule(_: DType, x: Tensor, dim: Dims = None, keepdim: bool = False, **rest: Any) -> Tensor:
        return function(x, axis=_axes(x, dim), keepdims=keepdim, **rest)

    return rule


def accumulation(function: Rule) -> Rule:
    def rule(result: DType, x: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        wraps_in = None if result.is_float else result
        return reduction(function)(result, promote(x, result), *args, dtype=wraps_in, **kwargs)

    return rule


def variance(x: Tensor, correction: float | None = None, **where: Any) -> Tensor:
    return wf.var(x, correction=1 if correction is None else correction, **where)


def any_true(dtype: DType, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if isinstance(dim, Sequence) and not dim:
        return wf.astype(x, wf.bool)
    return reduction(wf.any)(dtype, x, dim, keepdim)


def position_of(function: Rule) -> Rule:
    def rule(_: DType, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return function(wf.astype(x, x.dtype), axis=dim if x.ndim else None, keepdims=keepdim)

    return rule


def expand(x: Tensor, size: Sequence[int], implicit: bool = False) -> Tensor:
    shape = [x.shape[axis] if n == -1 else n for axis, n in enumerate(size, -len(size))]
    return wf.broadcast_to(x, shape)


def squeeze(x: Tensor, dim: Dims = None) -> Tensor:
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    return wf.squeeze(x, [axis for axis in dims if x.ndim and x.shape[axis] == 1])


def _along(x: Tensor, dim: int, key: int | slice) -> Tensor:
    return x[(slice(None),) * (dim % x.ndim) + (key,)]


def select(x: Tensor, dim: int, index: int) -> Tensor:
    return _along(x, dim, index)


def slice_of(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return _along(x, dim, slice(start, end, step))


def replacing(view: Rule) -> Rule:
    def rule(x: Tensor, part: Tensor, *where: Any, **kwargs: Any) -> Tensor:
        result = wf.asarray(x, copy=True)
        view(result, *where, **kwargs)[...] = part
        return result

    return rule


def concatenate(dtype: DType, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    # An empty vector may stand beside tensors of any rank.
    kept = [promote(part, dtype) for part in parts if part.shape != (0,)]
    return wf.concat(kept, axis=dim) if kept else parts[0]


def pad(x: Tensor, counts: Sequence[int], value: Operand = 0) -> Tensor:
    """`counts` begins with the last axis, and a negative one cuts."""
    pairs = [*zip(counts[::2], counts[1::2], strict=True), *[(0, 0)] * x.ndim][: x.ndim][::-1]
    widths = [(max(low, 0), max(high, 0)) for low, high in pairs]
    padded = wf.pad(x, widths, _rounded(value, x.dtype))
    sides = zip(pairs, padded.shape, strict=True)
    return padded[tuple(slice(max(-low, 0), n + min(high, 0)) for (low, high), n in sides)]


def _at_least_1d(x: Tensor) -> Tensor:
    return x if x.ndim else x[None]


def _corner(x: Tensor, shape: Sequence[int], whole: int | None = None) -> Tensor:
    return x[tuple(slice(None if axis == whole else n) for axis, n in enumerate(shape))]


def gather(x: Tensor, dim: int, indices: Tensor, sparse_grad: bool = False) -> Tensor:
    if not indices.size:
        return wf.zeros(indices.shape, dtype=x.dtype)
    x, wanted = _at_least_1d(x), _at_least_1d(indices)
    picked = wf.gather(_corner(x, wanted.shape, whole=dim % x.ndim), wanted, axis=dim)
    return wf.reshape(picked, indices.shape)


def index_select(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    rows = wf.embedding(wf.moveaxis(_at_least_1d(x), dim, 0), _at_least_1d(indices))
    return wf.moveaxis(rows, 0, dim) if x.ndim else rows[0]


def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    axes = list(given)
    picked = wf.moveaxis(x, axes, range(len(axes)))[tuple(given.values())]
    # The new axes take the place of the indexed ones if those are neighbours, else come first.
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    rank = picked.ndim - (x.ndim - len(axes))
    return wf.moveaxis(picked, range(rank), range(place, place + rank))


def scatter(combine: Rule) -> Rule:
    """With one index for each row, every element can ask whether it is the one."""

    def rule(dtype: DType, x: Tensor, dim: int, indices: Tensor, new: Operand) -> Tensor:
        if isinstance(new, Tensor) and new.ndim:
            new = _corner(new, indices.shape)
        positions = wf.arange(x.shape[dim])
        checked = wf.embedding(positions, indices)  # The indices again, or an error.
        hit = positions[(slice(None),) + (None,) * (x.ndim - 1 - dim % x.ndim)] == checked
        return wf.where(
            hit, combine(x, new if isinstance(new, Tensor) else _rounded(new, dtype)), x
        )

    return rule


def full(dtype: DType, shape: Sequence[int], value: Operand, /, **_: Any) -> Tensor:
    return wf.full(shape, _rounded(value, dtype))


def arange(result: DType, *bounds: float, **_: Any) -> Tensor:
    if result.is_float:
        return wf.arange(*bounds, dtype=result)
    # PyTorch truncates fractional bounds, but counts the elements by rules of its own.
    count = len(torch.arange(*bounds, dtype=getattr(torch, result.name), device="meta"))
    start, _end, step, *_rest = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)
    return wf.arange(count) * int(step) + int(start)


def random(dtype: DType, seed: Tensor, shape: Sequence[int], _: Any, normal: bool) -> Tensor:
    if not normal:
        return wf.uniform(shape, dtype=dtype, seed=seed)
    wide = wf.float64 if dtype is wf.float64 else wf.float32
    radius, turn = (wf.uniform(shape, dtype=wide, seed=key) for key in (seed, ~seed))
    return wf.sqrt(-2 * wf.log(1 - radius)) * wf.cos(2 * math.pi * turn)  # Box and Muller.


def product_with_bias(
    dtype: DType, bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1
) -> Tensor:
    product = a @ b if alpha == 1 else (a @ b) * _converted(alpha, dtype)
    return product if beta == 0 else scaled(wf.add)(dtype, product, bias, beta)
