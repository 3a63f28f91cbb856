"""Elementwise operations on a thread's registers. Most stay as they are, for upstream to lower."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.attributes import dtype_of
from warpfuse.dialects.dtypes import DType, int64
from warpfuse.dialects.fusion.upstream import elementwise_attributes
from warpfuse.passes.lower_to_nvvm.conversions import absolute, narrow, widen
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import Counted, Element, scalar, scalar_type

type Rule = Callable[..., ir.Value]
type Columns = list[list[Element]]

TO_INTEGER = ("arith.fptosi", "arith.fptoui")


def fast_exp(emit: Emitter, x: ir.Value) -> ir.Value:
    """A square of the half power, which keeps the subnormal results that `ex2` would flush."""
    half = _ex2(emit, emit.by("arith.mulf", x, math.log2(math.e) / 2))
    return emit.op("arith.mulf", half, half, fastmath="contract")  # Only a fold takes that up.


def weight_exp(emit: Emitter, x: ir.Value) -> ir.Value:
    """exp(x) for a term of a sum that also holds exp(0), so tiny results need no accuracy."""
    if x.type != emit.f32:
        return emit.op("math.exp", x)
    return _ex2(emit, emit.by("arith.mulf", x, math.log2(math.e)))


def _ex2(emit: Emitter, x: ir.Value) -> ir.Value:
    return emit.intrinsic("llvm.nvvm.ex2.approx.ftz.f32", emit.f32, x)


def _intrinsic(name: str) -> Rule:
    return lambda emit, *operands: emit.intrinsic(name, operands[0].type, *operands)


def _divide(name: str, emit: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    """To LLVM a division by 0, or of the least integer by -1, cannot happen. Padding does both."""
    one = emit.constant(1, right.type)
    if name.endswith("ui"):
        return emit.op(name, left, emit.op("arith.maxui", right, one))
    is_unit = emit.compare("ule", emit.op("arith.addi", right, one), 1)
    by_unit = emit.op("arith.muli", left, right) if "div" in name else emit.constant(0, right.type)
    return emit.select(is_unit, by_unit, emit.op(name, left, emit.select(is_unit, one, right)))


def _shift(name: str, emit: Emitter, x: ir.Value, count: ir.Value) -> ir.Value:
    """LLVM drops a test that a 64-bit count is below the width, then ignores its high bits."""
    return emit.op(name, x, emit.by("arith.andi", count, x.type.width - 1))


def _divide_by_reciprocal(emit: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    reciprocal = emit.intrinsic("llvm.nvvm.rcp.approx.ftz.f", emit.f32, right)
    return emit.op("arith.mulf", left, reciprocal)


def _match_coordinate(
    emit: Emitter, predicate: str, coordinate: Counted, other: Element
) -> ir.Value:
    """Compares steps in 32 bits, so that the 64-bit work is shared by a thread's elements."""
    gap = emit.op("arith.subi", scalar(emit, other, int64), coordinate.base)
    short = emit.resize(gap, emit.i32)
    fits = emit.compare("eq", emit.resize(short, emit.i64, signed=True), gap)
    return emit.compare(
        predicate, emit.select(fits, short, emit.constant(-(1 << 31), emit.i32)), coordinate.step
    )


def _absolute_integer(emit: Emitter, x: ir.Value) -> ir.Value:
    return emit.op("arith.maxsi", x, emit.op("arith.subi", emit.constant(0, x.type), x))


# Intrinsics spare the link with libdevice, which costs compile time.
RULES: Mapping[str, Rule] = {
    "math.absf": absolute,
    "math.absi": _absolute_integer,
    "math.fma": _intrinsic("llvm.fma"),
    "math.floor": _intrinsic("llvm.floor"),
    "math.ceil": _intrinsic("llvm.ceil"),
    "math.trunc": _intrinsic("llvm.trunc"),
    "math.roundeven": _intrinsic("llvm.roundeven"),
    "math.copysign": _intrinsic("llvm.copysign"),
    "math.sqrt": _intrinsic("llvm.nvvm.sqrt.rn.d"),
    **{name: functools.partial(_shift, name) for name in ("arith.shli", "arith.shrui")},
    **{
        name: functools.partial(_divide, name)
        for name in ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")
    },
}
FLOAT32_RULES: Mapping[str, Rule] = {
    "math.sqrt": _intrinsic("llvm.nvvm.sqrt.rn.f"),
    "math.rsqrt": _intrinsic("llvm.nvvm.rsqrt.approx.f"),
}
# Each is within a few units in the last place of float32.
APPROXIMATE_RULES: Mapping[str, Rule] = {
    "math.exp": fast_exp,
    "math.sqrt": _intrinsic("llvm.nvvm.sqrt.approx.f"),
    "arith.divf": _intrinsic("llvm.nvvm.div.full"),
}
# 1 + exp(x) is at least 1, so neither it nor a division by it need look after subnormals.
SIGMOID_RULES: Mapping[str, Rule] = {
    "math.exp": weight_exp,
    "math.exp2": _ex2,
    "arith.divf": _divide_by_reciprocal,
}


def _is_in_sigmoid(operation: ir.Operation) -> bool:
    if operation.name == "arith.divf":
        return _is_one_plus_exp(operation.operands[1].owner)
    return all(_is_one_plus_exp(use.owner) for use in operation.result.uses)


def _is_one_plus_exp(operation: ir.Operation | ir.Block) -> bool:
    if getattr(operation, "name", "") != "arith.addf":
        return False
    terms = {getattr(each.owner, "name", ""): each.owner for each in operation.operands}
    if terms.keys() - {"math.exp", "math.exp2"} != {tile.Broadcast.NAME} or len(terms) != 2:
        return False
    other = terms[tile.Broadcast.NAME].operands[0].owner
    return getattr(other, "name", "") == "arith.constant" and other.attributes["value"].value == 1


def elementwise_rule(emit: Emitter, operation: ir.Operation) -> Callable[[Columns], list[Element]]:
    """What gives some of the result's registers from the same ones of each operand."""
    name, details = operation.name, elementwise_attributes(operation)
    dtype, sources = dtype_of(operation.result.type), [dtype_of(e.type) for e in operation.operands]
    if name == "arith.constant":
        value: Any = details["value"]
        if dtype.is_narrow_float:
            value = int(np.array(value, dtype.numpy).view(f"i{dtype.itemsize}"))
        return lambda _: [emit.constant(value, scalar_type(emit, dtype))]
    if name == "arith.truncf" and dtype.is_narrow_float:
        return lambda operands: narrow(emit, operands[0], sources[0], dtype)
    if name == "arith.extf" and sources[0].is_narrow_float:
        return lambda operands: [widen(emit, each, sources[0]) for each in operands[0]]
    if name == "arith.bitcast" and dtype.itemsize < 4:
        return lambda operands: operands[0]
    build, is_match = _scalar_rule(emit, operation, dtype), details.get("predicate") in ("eq", "ne")

    def element(*operands: Element) -> ir.Value:
        for one, other in (operands, operands[::-1]) if is_match else ():
            if isinstance(one, Counted):
                return _match_coordinate(emit, details["predicate"], one, other)
        result = build(*(scalar(emit, *each) for each in zip(operands, sources, strict=True)))
        # To LLVM a float that does not fit becomes poison, which would spread past the element.
        return emit.op("llvm.freeze", result) if name in TO_INTEGER else result

    return lambda operands: list(map(element, *operands))


def _scalar_rule(emit: Emitter, operation: ir.Operation, dtype: DType) -> Rule:
    name, details = operation.name, elementwise_attributes(operation)
    flags = details.pop("fastmath", "")
    details |= {"fastmath": "contract"} if "contract" in flags else {}
    rules = dict(RULES)
    if dtype.mlir == "f32":
        rules |= {**FLOAT32_RULES, **(APPROXIMATE_RULES if "afn" in flags else {})}
    if dtype.mlir == "f32" and "afn" in flags and _is_in_sigmoid(operation):
        rules |= SIGMOID_RULES
    if name in rules:
        return functools.partial(rules[name], emit)
    return functools.partial(emit.op, name, to=scalar_type(emit, dtype), **details)
