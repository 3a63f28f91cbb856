"""Rules for elementwise operations. Each gives the same bits as before, NaN payloads aside."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from warpfuse.dialects import dtypes
from warpfuse.dialects.expr import ONE
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nodes import Rule, constant_of, filled, like, with_operands

_COMMUTATIVE = frozenset(
    f"arith.{name}"
    for name in ("addf", "mulf", "addi", "muli", "andi", "ori", "xori", "maximumf", "minimumf")
)
# A second operand that leaves the first as it is.
_NEUTRAL: Mapping[str, float] = {
    "arith.addf": -0.0,
    "arith.subf": 0.0,
    "arith.mulf": 1.0,
    "arith.divf": 1.0,
    "arith.maximumf": -math.inf,
    "arith.minimumf": math.inf,
    "math.powf": 1.0,
    **dict.fromkeys(["arith.addi", "arith.subi", "arith.ori", "arith.xori"], 0),
    **dict.fromkeys(["arith.shli", "arith.shrsi", "arith.shrui"], 0),
    **dict.fromkeys(["arith.muli", "arith.divsi", "arith.divui"], 1),
}
# Each undoes these, where the type comes back.
_UNDOES: Mapping[str, tuple[str, ...]] = {
    "arith.negf": ("arith.negf",),
    "arith.truncf": ("arith.extf",),
    "arith.trunci": ("arith.extsi", "arith.extui"),
    "arith.bitcast": ("arith.bitcast",),
}
# Only what NumPy and the GPU both compute exactly. LLVM folds the rest, if it can.
_EXACT: Mapping[str, Callable[..., Any]] = {
    **dict.fromkeys(["arith.addf", "arith.addi"], np.add),
    **dict.fromkeys(["arith.subf", "arith.subi"], np.subtract),
    **dict.fromkeys(["arith.mulf", "arith.muli"], np.multiply),
    **dict.fromkeys(["arith.extf", "arith.truncf", "arith.sitofp"], np.asarray),
    **dict.fromkeys(["arith.extsi", "arith.trunci"], np.asarray),
    "arith.divf": np.divide,
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
}


def is_commutative(node: Node) -> bool:
    return node.op in _COMMUTATIVE


def fold_constants(node: Node) -> Node | None:
    values = [constant_of(each) for each in node.operands]
    if node.op not in _EXACT or None in values:
        return None
    source = node.operands[0].dtype
    rounds_twice = source is dtypes.float64 and node.dtype.is_narrow_float  # In ml_dtypes.
    if rounds_twice or dtypes.bool_ in (source, node.dtype):
        return None
    with np.errstate(all="ignore"):
        result = _EXACT[node.op](*(np.array(value, source.numpy) for value in values))
        if node.dtype is dtypes.float8_e4m3fn:
            result = np.clip(result, -dtypes.E4M3_MAX, dtypes.E4M3_MAX)
        return filled(node, result.astype(node.dtype.numpy).item())


def drop_neutral_operand(node: Node) -> Node | None:
    if node.op not in _NEUTRAL:
        return None
    left, right = node.operands
    for kept, other in [(left, right), (right, left)][: 1 + is_commutative(node)]:
        if repr(constant_of(other)) == repr(_NEUTRAL[node.op]):  # Tells -0.0 from 0.0.
            return kept
    return None


def cancel_inverses(node: Node) -> Node | None:
    inner = node.operands[0]
    if node.op == "arith.bitcast" and inner.dtype is node.dtype:
        return inner
    if inner.op in _UNDOES.get(node.op, ()) and inner.operands[0].dtype is node.dtype:
        return inner.operands[0]
    return None


def decide_select(node: Node) -> Node | None:
    if node.op != "arith.select":
        return None
    condition, chosen, otherwise = node.operands
    known = 1 if chosen is otherwise else constant_of(condition)
    return None if known is None else chosen if known else otherwise


def multiply_by_reciprocal(node: Node) -> Node | None:
    """Exact for a power of two. Other divisors need the permission to approximate."""
    divisor = constant_of(node.operands[1]) if node.op == "arith.divf" else None
    if not divisor or not math.isfinite(divisor):
        return None
    limits = np.finfo(node.dtype.numpy)
    is_allowed = abs(math.frexp(divisor)[0]) == 0.5 or "fastmath" in node.attributes
    if not is_allowed or not float(limits.smallest_normal) <= abs(1 / divisor) <= float(limits.max):
        return None
    reciprocal = float(node.dtype.numpy.type(1 / divisor))
    return like(node, "arith.mulf", node.operands[0], filled(node, reciprocal))


def square(node: Node) -> Node | None:
    if node.op == "math.powf" and constant_of(node.operands[1]) == 2:
        return like(node, "arith.mulf", node.operands[0], node.operands[0])
    return None


def compute_before_broadcast(node: Node) -> Node | None:
    if any(each.op != "fusion.broadcast" for each in node.operands):
        return None
    sources = [each.operands[0] for each in node.operands]
    small = tuple(
        ONE if all(each.shape[axis] == 1 for each in sources) else extent
        for axis, extent in enumerate(node.shape)
    )
    if small == node.shape:
        return None
    operands = [like(each, "fusion.broadcast", each, shape=small) for each in sources]
    return like(node, "fusion.broadcast", with_operands(node, operands, shape=small))


ELEMENTWISE_RULES: tuple[Rule, ...] = (
    fold_constants,
    drop_neutral_operand,
    cancel_inverses,
    decide_select,
    multiply_by_reciprocal,
    square,
    compute_before_broadcast,
)
