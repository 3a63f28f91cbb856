"""The operations of `dialects/graph.py` on concrete shapes, as a trace records them.

Nothing here checks its arguments or knows about signs: the public operations do both.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpfuse.dialects.dtypes import E4M3_MAX, DType, bool_, float8_e4m3fn, float32, float64, int64
from warpfuse.dialects.expr import Expr, dot, row_major_strides
from warpfuse.dialects.graph import MAX_OPERATIONS, Shape
from warpfuse.tracing.checks import as_shape, error, user_line

type Extents = tuple[int, ...]


@dataclass
class Recording:
    """The state of the trace in progress."""

    operations: int = 0
    arguments: list[Value] = field(default_factory=list)
    seed: Value | None = None  # The hidden last argument, once something has asked for it.
    draws: int = 0  # How many random tensors have used that seed.
    widened: dict[Value, Value] = field(default_factory=dict)  # Each narrow float as float32.


RECORDING: ContextVar[Recording] = ContextVar("recording")


def recording() -> Recording:
    if (current := RECORDING.get(None)) is None:
        raise error(
            "warpfuse operations work only while a function is being traced.",
            "Call them inside a function decorated with @wf.fuse.",
        )
    return current


class Value:
    """A `Node` whose extents are still ints."""

    __slots__ = ("attributes", "dtype", "op", "operands", "shape", "source")

    def __init__(
        self, op: str, operands: tuple[Value, ...], shape: Extents, dtype: DType, **attributes: Any
    ) -> None:
        self.op, self.operands, self.shape, self.dtype = op, operands, shape, dtype
        self.attributes = attributes
        self.source = user_line()
        current = recording()
        current.operations += 1
        if current.operations > MAX_OPERATIONS:
            raise error(
                f"the function has more than {MAX_OPERATIONS:,} operations.",
                "Python loops are unrolled: fuse the loop's body, and call it in the loop.",
            )


def argument(shape: Extents, dtype: DType) -> Value:
    arguments = recording().arguments
    arguments.append(Value("argument", (), shape, dtype.signless, position=len(arguments)))
    return arguments[-1]


def constant(number: float, dtype: DType, shape: Extents = ()) -> Value:
    """`number` as `dtype` holds it: floats round and integers wrap."""
    if dtype is bool_:
        number = int(bool(number))
    elif not dtype.is_float:
        half = 1 << (dtype.bits - 1)
        number = (int(number) + half) % (2 * half) - half
    else:
        if dtype is float8_e4m3fn and abs(number) > E4M3_MAX:
            number = math.copysign(E4M3_MAX, number)
        with np.errstate(over="ignore"):
            number = float(dtype.numpy.type(float(number)))
    return broadcast(Value("arith.constant", (), (), dtype.signless, value=number), shape)


def number_in(value: Value) -> float | None:
    """The number that fills a constant, if it is one."""
    while value.op in ("fusion.broadcast", "fusion.reshape"):
        value = value.operands[0]
    return value.attributes.get("value")


def iota(shape: Extents, index: Callable[[Shape], Expr], like: Value | None = None) -> Value:
    """`index` is called once the symbols are known, with this value's shape or that of `like`."""
    return Value("fusion.iota", (like,) if like else (), shape, int64, index=index)


def row_major_index(shape: Shape, axes: Sequence[int]) -> Expr:
    """An element's position among those that differ from it only along `axes`."""
    coordinates = [Expr.of(f"d{axis}") for axis in axes]
    return dot(coordinates, row_major_strides(shape[axis] for axis in axes))


def apply(op: str, *operands: Value, dtype: DType | None = None, **attributes: Any) -> Value:
    """An elementwise operation, which by default has the type of its last operand."""
    last = operands[-1]
    return Value(op, operands, last.shape, dtype.signless if dtype else last.dtype, **attributes)


def resize_float(value: Value, dtype: DType) -> Value:
    """Converts between float types, by way of float32."""
    if value.dtype is dtype:
        return value
    if value.dtype.is_narrow_float:
        widened = recording().widened
        if value not in widened:
            widened[value] = apply("arith.extf", value, dtype=float32)
        value = widened[value]
    elif value.dtype is float64:
        value = apply("arith.truncf", value, dtype=float32)
    if dtype is float32:
        return value
    return apply("arith.extf" if dtype is float64 else "arith.truncf", value, dtype=dtype)


def convert(value: Value, source: DType, target: DType) -> Value:
    """Converts a value whose sign is that of `source`."""
    signed = source.kind == "signed"
    if value.dtype is target.signless:
        return value
    if source.is_narrow_float and not target.is_float:
        value = resize_float(value, float32)
    if target is bool_:
        op, predicate = ("arith.cmpf", "une") if source.is_float else ("arith.cmpi", "ne")
        zero = constant(0, value.dtype, value.shape)
        return apply(op, value, zero, dtype=bool_, predicate=predicate)
    if target.is_float:
        if not source.is_float:
            wide = float64 if target is float64 else float32
            value = apply("arith.sitofp" if signed else "arith.uitofp", value, dtype=wide)
        return resize_float(value, target)
    if source.is_float:
        op = "arith.fptosi" if target.kind == "signed" else "arith.fptoui"
    elif target.bits < source.bits:
        op = "arith.trunci"
    else:
        op = "arith.extsi" if signed else "arith.extui"
    return apply(op, value, dtype=target)


def reshape(value: Value, shape: Extents) -> Value:
    if shape == value.shape:
        return value
    return Value("fusion.reshape", (value,), shape, value.dtype)


def broadcast(value: Value, shape: Extents) -> Value:
    if shape == value.shape:
        return value
    value = reshape(value, (1,) * (len(shape) - len(value.shape)) + value.shape)
    if shape == value.shape:
        return value
    return Value("fusion.broadcast", (value,), shape, value.dtype)


def permute(value: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return value
    shape = tuple(value.shape[axis] for axis in order)
    return Value("fusion.permute", (value,), shape, value.dtype, order=tuple(order))


def select_ranges(value: Value, ranges: Sequence[range]) -> Value:
    """Keeps the positions of one range along each axis."""
    shape = tuple(map(len, ranges))
    starts = tuple(each.start if each else 0 for each in ranges)
    steps = tuple(each.step if len(each) > 1 else 1 for each in ranges)
    if shape == value.shape and not any(starts):
        return value
    return Value("fusion.slice", (value,), shape, value.dtype, starts=starts, steps=steps)


def pad(value: Value, fill: Value, lows: Sequence[int], shape: Extents) -> Value:
    if shape == value.shape:
        return value
    return Value("fusion.pad", (value, fill), as_shape(shape), value.dtype, lows=tuple(lows))


def reduce(value: Value, kind: str, axes: Sequence[int]) -> Value:
    if not axes:
        return value
    shape = tuple(extent for axis, extent in enumerate(value.shape) if axis not in axes)
    return Value("fusion.reduce", (value,), shape, value.dtype, kind=kind, axes=tuple(sorted(axes)))


def replaced(shape: Extents, axis: int, *extents: int) -> Extents:
    """`shape` with other extents in the place of one."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])
