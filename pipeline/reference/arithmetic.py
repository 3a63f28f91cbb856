"""The elementwise operations on NumPy arrays. Every float is held as float64."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from warpfuse.dialects.dtypes import E4M3_MAX, DType, bool_, float8_e4m3fn, float64
from warpfuse.dialects.graph import Node

type Array = np.ndarray[Any, Any]


def stored(array: Array, dtype: DType) -> Array:
    """The array in a type of memory: floats round, and integers keep their low bits."""
    if dtype is bool_ and array.dtype != np.bool_:
        array = array & 1
    elif dtype.is_float and dtype is not float64:
        limit = E4M3_MAX if dtype is float8_e4m3fn else np.inf
        array = np.clip(array, -limit, limit).astype(np.float32)
    return np.asarray(array).astype(dtype.numpy, copy=False)


def held(array: Array, dtype: DType) -> Array:
    """The values that `dtype` holds, in the NumPy type that evaluation uses for them."""
    return np.asarray(stored(array, dtype), np.float64 if dtype.is_float else None)


def signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def unsigned(x: Array) -> Array:
    return x.astype(f"u{x.itemsize}")


def _maximum(x: Array, y: Array) -> Array:
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))  # 0.0 > -0.0


def _ignoring_nan(choose: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda x, y: np.where(x != x, y, np.where(y != y, x, choose(x, y)))


def _minimum(x: Array, y: Array) -> Array:
    return -_maximum(-x, -y)


def _round_away(x: Array) -> Array:
    return np.where(abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x))


_SAME_NAME = "ceil floor trunc sqrt cbrt exp exp2 expm1 log log2 log10 log1p copysign "
_TRIGONOMETRIC = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"

_ON_VALUES: Mapping[str, Callable[..., Any]] = {
    **{f"math.{name}": getattr(np, name) for name in (_SAME_NAME + _TRIGONOMETRIC).split()},
    "math.absf": np.abs,
    "math.round": _round_away,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.erf": np.vectorize(math.erf, otypes="d"),
    "math.erfc": np.vectorize(math.erfc, otypes="d"),
    "math.powf": lambda x, y: np.power(x, np.array(y)),  # A broadcast 0.5 would mean sqrt.
    "math.fma": lambda x, y, z: x * y + z,
    "arith.negf": np.negative,
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxnumf": _ignoring_nan(_maximum),
    "arith.minnumf": _ignoring_nan(_minimum),
    "arith.extf": np.asarray,
    "arith.select": np.where,
}
_ON_SIGNED: Mapping[str, Callable[..., Any]] = {
    "math.absi": np.abs,
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "arith.remsi": np.fmod,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shrsi": np.right_shift,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.extsi": np.asarray,
    "arith.trunci": np.asarray,
    "arith.sitofp": np.asarray,
}
_ON_UNSIGNED: Mapping[str, Callable[..., Any]] = {
    "arith.divui": np.floor_divide,
    "arith.remui": np.remainder,
    "arith.shli": np.left_shift,
    "arith.shrui": np.right_shift,
    "arith.maxui": np.maximum,
    "arith.minui": np.minimum,
    "arith.extui": np.asarray,
    "arith.uitofp": np.asarray,
}


def _compare_floats(node: Node, x: Array, y: Array) -> Array:
    predicate = node.attributes["predicate"]
    # Each predicate is a relation between ordered operands, and an answer if there is a NaN.
    if predicate in ("false", "uno", "ord", "true"):
        ordered = predicate in ("ord", "true")
    else:
        ordered = getattr(operator, predicate[1:])(x, y)
    return np.where(np.isnan(x) | np.isnan(y), predicate[0] in "ut", ordered)


def _compare_integers(node: Node, x: Array, y: Array) -> Array:
    predicate = node.attributes["predicate"]
    read = unsigned if predicate[0] == "u" else signed
    return getattr(operator, predicate[-2:])(read(x), read(y))


def _bitcast(node: Node, x: Array) -> Array:
    return stored(x, node.operands[0].dtype).view(node.dtype.numpy)


_ON_NODES: Mapping[str, Callable[..., Array]] = {
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    "arith.bitcast": _bitcast,
    "arith.truncf": lambda node, x: stored(x, node.dtype),
    "arith.fptosi": lambda node, x: x.astype(np.int64),
    "arith.fptoui": lambda node, x: x.astype(np.uint64),
}


def elementwise(node: Node, *operands: Array) -> Array:
    """The result of an operation of `dialects/elementwise.py`."""
    if node.op in _ON_NODES:
        result = _ON_NODES[node.op](node, *operands)
    elif node.op in _ON_VALUES:
        result = _ON_VALUES[node.op](*operands)
    elif node.op in _ON_SIGNED:
        result = _ON_SIGNED[node.op](*map(signed, operands))
    else:
        result = _ON_UNSIGNED[node.op](*map(unsigned, operands))
    result = np.asarray(result)
    if result.dtype.kind in "iub" or not node.dtype.is_float:
        return held(result, node.dtype)
    return result.astype(np.float64, copy=False)
