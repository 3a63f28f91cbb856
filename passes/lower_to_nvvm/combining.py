"""What each kind of reduction does to its states. The same rule serves every level."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from warpfuse.dialects.dtypes import DType
from warpfuse.passes.lower_to_nvvm.arithmetic import weight_exp
from warpfuse.passes.lower_to_nvvm.conversions import PAIR_EXTREMES, absolute, extremes_of_pairs
from warpfuse.passes.lower_to_nvvm.emit import Emitter

# Applies an associative operation to some values, and to those of any other lanes involved.
type Across = Callable[[str, Sequence[ir.Value]], ir.Value]
# For each component of the state, its value in each of the states that are combined.
type Components = Sequence[Sequence[ir.Value]]

CHAIN = 8

# The operation on floats, and on integers.
OPERATIONS: Mapping[str, tuple[str, str]] = {
    "sum": ("arith.addf", "arith.addi"),
    "prod": ("arith.mulf", "arith.muli"),
    "max": ("arith.maximumf", "arith.maxsi"),
    "min": ("arith.minimumf", "arith.minsi"),
    "umax": ("arith.maximumf", "arith.maxui"),
    "umin": ("arith.minimumf", "arith.minui"),
}


def neutral(kind: str, dtype: DType) -> tuple[float, ...]:
    half = 1 << dtype.bits - 1
    least, greatest = (-math.inf, math.inf) if dtype.is_float else (-half, half - 1)
    return {
        "sum": (-0.0 if dtype.is_float else 0,),
        "prod": (1,),
        "max": (least,),
        "min": (greatest,),
        "umax": (0,),
        "umin": (-1,),
        "exponentials": (-math.inf, 0),
        "moments": (0, 0, 0, 0),
    }[kind]


def combine(
    emit: Emitter, kind: str, dtype: DType, states: Components, across: Across
) -> list[ir.Value]:
    if kind in OPERATIONS:
        return [across(OPERATIONS[kind][not dtype.is_float], states[0])]
    return {"exponentials": _exponentials, "moments": _moments}[kind](emit, states, across)


def pairwise(emit: Emitter, name: str, values: Sequence[ir.Value]) -> ir.Value:
    """A tree, which is quick and accurate, of short chains, whose adds can absorb products."""
    if name in PAIR_EXTREMES:
        values = extremes_of_pairs(emit, name, values)
    details = {"fastmath": "contract"} if name == "arith.addf" else {}
    if len(values) <= CHAIN:
        return functools.reduce(functools.partial(emit.op, name, **details), values)
    middle = len(values) // 2
    return emit.op(
        name, pairwise(emit, name, values[:middle]), pairwise(emit, name, values[middle:])
    )


def _exponentials(emit: Emitter, states: Components, across: Across) -> list[ir.Value]:
    largest = across("arith.maximumf", states[0])
    is_infinite = emit.compare("oeq", absolute(emit, largest), math.inf)
    base = emit.select(is_infinite, emit.constant(0, largest.type), largest)
    weights = (weight_exp(emit, emit.op("arith.subf", each, base)) for each in states[0])
    terms = [_times(emit, total, weight) for total, weight in zip(states[1], weights, strict=True)]
    return [largest, across("arith.addf", terms)]


def _moments(emit: Emitter, states: Components, across: Across) -> list[ir.Value]:
    """Moves every state to a common pivot. That is exact algebra wherever the pivot lies."""
    count = across("arith.addf", states[0])
    weighted = across("arith.addf", [_times(emit, n, p) for n, p in zip(*states[:2], strict=True)])
    divisor = emit.by("arith.maxnumf", count, 1)
    if count.type == emit.f32:
        pivot = _times(
            emit, weighted, emit.intrinsic("llvm.nvvm.rcp.approx.ftz.f", emit.f32, divisor)
        )
    else:
        pivot = emit.op("arith.divf", weighted, divisor)
    firsts, seconds = [], []
    for n, own, first, second in zip(*states, strict=True):
        gap = emit.op("arith.subf", own, pivot)
        firsts.append(_plus(emit, first, _times(emit, n, gap)))
        seconds.append(_plus(emit, second, _times(emit, gap, _plus(emit, first, firsts[-1]))))
    return [count, pivot, across("arith.addf", firsts), across("arith.addf", seconds)]


def _times(emit: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    return emit.op("arith.mulf", left, right, fastmath="contract")


def _plus(emit: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    return emit.op("arith.addf", left, right, fastmath="contract")
