"""Which type an operation on mixed operands has."""

import functools
from collections.abc import Iterable
from typing import Any

import ml_dtypes

from warpfuse.dialects.dtypes import BY_NAME, DType, bool_, float16, float32, int64, uint64
from warpfuse.tracing.checks import as_dtype, error

_RANK_OF_KIND = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2}
_KINDS_NAMED = {
    "signed integer": ["signed"],
    "unsigned integer": ["unsigned"],
    "integral": ["signed", "unsigned"],
    "real floating": ["float"],
    "complex floating": [],
    "numeric": ["signed", "unsigned", "float"],
}


def joint_type(dtypes: Iterable[DType], numbers: Iterable[float] = ()) -> DType:
    """The array API's promotion, and PyTorch's between kinds. Numbers only raise the kind."""
    dtype = functools.reduce(_promote, dtypes, bool_)
    for number in numbers:
        own = default_type(number)
        if _RANK_OF_KIND[own.kind] > _RANK_OF_KIND[dtype.kind]:
            dtype = own
    return dtype


def default_type(number: float) -> DType:
    return bool_ if isinstance(number, bool) else int64 if isinstance(number, int) else float32


def computed_as(dtype: DType) -> DType:
    return float32 if dtype.is_narrow_float else dtype


def integer_range(dtype: DType) -> range:
    low = -(1 << (dtype.bits - 1)) if dtype.kind == "signed" else 0
    return range(low, low + (1 << dtype.bits))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether a type, or a tensor's, promotes to `to` within its own kind."""
    source, target = _type_of(from_), as_dtype(to)
    is_same_kind = _RANK_OF_KIND[source.kind] == _RANK_OF_KIND[target.kind]
    if uint64 in (source, target):  # It has no joint type with a signed one.
        return target is uint64 and source.kind == "unsigned"
    return is_same_kind and _promote(source, target) is target


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a type is `kind`: a type, a name such as "integral", or a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str) and kind in _KINDS_NAMED:
        return as_dtype(dtype).kind in _KINDS_NAMED[kind]
    return as_dtype(dtype) is as_dtype(kind)


def finfo(type: Any, /) -> Any:
    """The limits of a float type, or of a tensor's: `bits`, `eps`, `max`, `min` and more."""
    return _limits(ml_dtypes.finfo, type)


def iinfo(type: Any, /) -> Any:
    """The limits of an integer type, or of a tensor's: `bits`, `max` and `min`."""
    return _limits(ml_dtypes.iinfo, type)


def _type_of(typed: Any) -> DType:
    return as_dtype(typed if isinstance(typed, type) else getattr(typed, "dtype", typed))


def _limits(look_up: Any, typed: Any) -> Any:
    dtype = _type_of(typed)
    try:
        return look_up(dtype.numpy)
    except ValueError:
        raise error(
            f"{look_up.__name__} does not take {dtype}.",
            "Use finfo for floats, iinfo for integers.",
        ) from None


@functools.cache
def _promote(left: DType, right: DType) -> DType:
    if left is right:
        return left
    low, high = sorted((left, right), key=lambda each: (_RANK_OF_KIND[each.kind], each.bits))
    if _RANK_OF_KIND[low.kind] < _RANK_OF_KIND[high.kind]:
        return high
    if low.kind == high.kind:
        return high if high.bits > low.bits else float16 if low.bits == 8 else float32
    signed, unsigned = (low, high) if low.kind == "signed" else (high, low)
    if unsigned is uint64:
        raise error(f"no type holds both {left} and {right}.", "Convert one with wf.astype.")
    return BY_NAME[f"int{max(signed.bits, 2 * unsigned.bits)}"]
