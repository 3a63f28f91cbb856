"""How far a correct kernel may be from the float64 evaluation, element by element.

A kernel computes in float32, so next to a discontinuity (a comparison, a rounding, an argmax) it
may land on the other side, and after a cancellation it keeps few digits. This running error
analysis finds those elements, so that all others can be held to a tight tolerance.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from warpfuse.dialects.dtypes import DType, float32, float64
from warpfuse.dialects.elementwise import ELEMENTWISE
from warpfuse.dialects.graph import Node
from warpfuse.reference.arithmetic import Array, elementwise, held, unsigned
from warpfuse.reference.evaluation import MOVES, Evaluation, gather, matmul_operand, reduce

# These are correctly rounded, so a result that float32 holds is exact. Division is not among
# them, since it may become a product with the reciprocal.
_CORRECTLY_ROUNDED = frozenset(["arith.addf", "arith.subf", "arith.mulf", "math.fma"])
_EXACT_MATH = frozenset(
    f"math.{name}" for name in ("absf", "ceil", "floor", "trunc", "round", "roundeven", "copysign")
)
_ULPS_OF_A_FUNCTION = 4
_ULPS_OF_A_SUM = 8  # Of the sum of the terms' magnitudes.
_ULPS_OF_AN_FP8_PRODUCT = 2**11  # Hopper's tensor cores keep 13 of float32's 23 fraction bits.


class Estimate(NamedTuple):
    """A kernel's value is within `doubt` of `value`. An infinite doubt allows anything."""

    value: Array
    doubt: Array


def _format(dtype: DType) -> np.finfo[np.floating]:
    return np.finfo(np.float64 if dtype is float64 else np.float32)


def _ulp(value: Array, dtype: DType) -> Array:
    """The error of one rounding. It is unbounded where only float64 holds the value."""
    limits, size = _format(dtype), np.where(np.isfinite(value), abs(value), 0)
    return np.where(size > limits.max / 2, np.inf, size * limits.eps + limits.smallest_normal)


def _distance(x: Array, y: Array, is_float: bool) -> Array:
    if not is_float:
        return np.where(x == y, 0, np.inf)
    same = (x == y) | (np.isnan(x) & np.isnan(y))
    return np.where(same, 0, np.nan_to_num(abs(x - y), nan=np.inf, posinf=np.inf))


def _undefined(node: Node, *operands: Estimate) -> Array | bool:
    """Where the ends of the operands' ranges do not bound the result, or nothing defines it."""
    x, y = operands[0], operands[-1]
    match node.op.partition(".")[2]:
        case "divsi" | "divui" | "remsi" | "remui":
            return y.value == 0
        case "shli" | "shrsi" | "shrui":
            return unsigned(y.value) >= node.dtype.bits
        case "fptosi":
            return ~(abs(x.value + 0.5) < 2.0 ** (node.dtype.bits - 1) + 0.5)
        case "fptoui":
            return ~((x.value > -1) & (x.value < 2.0**node.dtype.bits))
        case "cmpf" if node.operands[0] is not node.operands[1]:
            return (x.doubt + y.doubt > 0) & (abs(x.value - y.value) <= x.doubt + y.doubt)
        case "divf":
            return (y.doubt > 0) & (abs(y.value) <= y.doubt)
        case "powf":
            return (x.doubt > 0) & (abs(x.value) <= x.doubt)
        case "remf":
            slack = x.doubt + y.doubt * (1 + abs(x.value / y.value))
            jump = np.maximum(np.rint(abs(x.value / y.value)), 1) * abs(y.value)  # The nearest.
            return (slack > 0) & (abs(abs(x.value) - jump) <= slack)
        case "sin" | "cos" | "tan":
            return x.doubt > np.where(node.op == "math.tan", abs(np.cos(x.value)), 0.5)
        case "bitcast":  # The sign and payload of a NaN are the hardware's choice.
            return (x.doubt > 0) | (x.value != x.value)
        case "copysign":
            return y.value != y.value
    return False


def _own_error(node: Node, value: Array, inherited: Array) -> Array | float:
    if node.op in _CORRECTLY_ROUNDED:
        exact = (inherited == 0) & (held(value, float32) == value)
        return np.where(exact, 0, _ulp(value, node.dtype))
    if (
        node.dtype.is_float
        and node.op not in _EXACT_MATH
        and node.op.startswith(("math", "arith.div"))
    ):
        return _ULPS_OF_A_FUNCTION * _ulp(value, node.dtype)
    return 0


def _ends(operand: Estimate) -> list[Array]:
    if operand.value.dtype.kind != "f" or not operand.doubt.any():
        return [operand.value]
    shifts = (-operand.doubt, operand.doubt)
    return [np.where(operand.doubt > 0, operand.value + shift, operand.value) for shift in shifts]


def _elementwise(node: Node, value: Array, *operands: Estimate) -> Array:
    if node.op == "arith.select":
        condition, x, y = operands
        either = _distance(x.value, y.value, node.dtype.is_float) + x.doubt + y.doubt
        return np.where(condition.doubt > 0, either, np.where(condition.value, x.doubt, y.doubt))
    doubt = np.zeros(value.shape)
    if not any(operand.doubt.any() for operand in operands):
        inherited = doubt
    else:
        ends = {key: _ends(x) for key, x in zip(node.operands, operands, strict=True)}
        for choice in itertools.product(*ends.values()):
            corner = map(dict(zip(ends, choice, strict=True)).__getitem__, node.operands)
            doubt = np.maximum(
                doubt, _distance(elementwise(node, *corner), value, node.dtype.is_float)
            )
        inherited = functools.reduce(np.maximum, [operand.doubt for operand in operands])
        # A zero that was rounded from, or chosen among, uncertain values may have either sign.
        if node.dtype.is_float:
            doubt = doubt + np.where((value == 0) & (inherited > 0), _ulp(value, node.dtype), 0)
    unknown = np.isinf(inherited) | _undefined(node, *operands)
    return np.where(unknown, np.inf, doubt + _own_error(node, value, inherited))


def _reduce(node: Node, value: Array, x: Estimate) -> Array:
    kind, axes = node.attributes["kind"], tuple(node.attributes["axes"])
    unknown = np.isinf(x.doubt).any(axes)
    size = np.where(np.isfinite(x.value), abs(x.value), 0)
    if not node.dtype.is_float:
        doubt = np.zeros(value.shape)
    elif kind == "sum":
        doubt = x.doubt.sum(axes) + _ULPS_OF_A_SUM * _ulp(size.sum(axes), node.dtype)
    elif kind == "prod":
        count = x.value.size // max(value.size, 1)
        doubt = (size + x.doubt).prod(axes) - size.prod(axes) + count * _ulp(value, node.dtype)
        # Some order of the factors may overflow or underflow, though the whole does not.
        exponents = abs(np.log2(np.where(size + x.doubt > 0, size + x.doubt, 1))).sum(axes)
        unknown |= exponents > _format(node.dtype).maxexp - 4
        unknown |= ~np.isfinite(value) & (x.doubt > 0).any(axes)
    else:
        ends = [_distance(reduce(node, end), value, is_float=True) for end in _ends(x)]
        doubt = functools.reduce(np.maximum, ends)
    return np.where(unknown, np.inf, doubt)


def rounded(x: Estimate, rounding: functools.partial[Array]) -> Estimate:
    """`x` after a rounding, which an uncertain value may take either way."""
    value = rounding(x.value)
    ends = [_distance(rounding(end), value, is_float=True) for end in _ends(x)]
    return Estimate(value, np.where(np.isinf(x.doubt), np.inf, functools.reduce(np.maximum, ends)))


def _matmul(node: Node, value: Array, *operands: Estimate) -> Array:
    roundings = (functools.partial(matmul_operand, operand) for operand in node.operands)
    a, b = map(rounded, operands, roundings)
    size_a, size_b = (np.where(np.isfinite(x.value), abs(x.value), 0) for x in (a, b))
    ulps = _ULPS_OF_AN_FP8_PRODUCT if node.operands[0].dtype.bits == 8 else _ULPS_OF_A_SUM
    doubt = ulps * _ulp(size_a @ size_b, node.dtype)
    if a.doubt.any() or b.doubt.any():
        doubt = doubt + a.doubt @ (size_b + b.doubt) + size_a @ b.doubt
        doubt = np.where(np.isfinite(value), doubt, np.inf)
    return np.where(np.isnan(doubt), np.inf, doubt)


def _gather(node: Node, value: Array, x: Estimate, indices: Estimate) -> Array:
    return np.where(indices.doubt > 0, np.inf, gather(node, x.doubt, indices.value))


_RULES: Mapping[str, Callable[..., Array]] = {
    "fusion.reduce": _reduce,
    "fusion.matmul": _matmul,
    "fusion.gather": _gather,
}


def estimate(evaluation: Evaluation, node: Node, *operands: Estimate) -> Estimate:
    """One node's value and doubt, from those of its operands."""
    value = evaluation.value(node, *(operand.value for operand in operands))
    if not operands:
        doubt = np.broadcast_to(0.0, value.shape)
    elif node.op in MOVES:
        doubt = evaluation.value(node, *(operand.doubt for operand in operands))
    else:
        doubt = (_elementwise if node.op in ELEMENTWISE else _RULES[node.op])(
            node, value, *operands
        )
    return Estimate(value, np.asarray(doubt))
