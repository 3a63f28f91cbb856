"""The elementwise functions that are no single operation.

The rules of the table get tensors of one shape and one type, which is not a narrow float.
"""

import math

import warpfuse as wf
from warpfuse.dialects.dtypes import BY_NAME, bool_, float32
from warpfuse.tracing import values
from warpfuse.tracing.checks import broadcast_shapes, error
from warpfuse.tracing.promotion import computed_as
from warpfuse.tracing.rules import Function, aligned
from warpfuse.tracing.tensor import (
    Operand,
    Tensor,
    as_operand,
    as_tensor,
    astype,
    bitcast,
    promote,
    result_type,
    value_as,
    widened,
)


def where(condition: Tensor, x1: Operand, x2: Operand, /) -> Tensor:
    """`x1` where the condition holds, and `x2` elsewhere."""
    dtype = result_type(x1, x2)
    choices = aligned([as_operand(x1), as_operand(x2)], computed_as(dtype), "choose between")
    operands = [value_as(as_operand(condition), bool_), *choices]
    shape = broadcast_shapes(operands[0].shape, choices[0].shape, verb="choose with")
    operands = [values.broadcast(operand, shape) for operand in operands]
    return Tensor(values.apply("arith.select", *operands), dtype)


def clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limits `x` to the bounds. A NaN in any of the three gives NaN."""
    x = as_tensor(x)
    clipped = x if min is None else wf.maximum(x, min)
    clipped = clipped if max is None else wf.minimum(clipped, max)
    return promote(clipped, x.dtype if clipped.dtype.kind == x.dtype.kind else clipped.dtype)


def gelu(x: Tensor, /, *, approximate: str = "none") -> Tensor:
    """The Gaussian error linear unit, exact or in its `"tanh"` approximation."""
    if approximate not in _GELU:
        raise error(f"gelu has no approximation {approximate!r}.", 'Give "none" or "tanh".')
    return _GELU[approximate](x)


def _exact_gelu(x: Tensor) -> Tensor:
    return x * (wf.erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


def _tanh_gelu(x: Tensor) -> Tensor:
    # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), and all of the constants fold into u's two.
    scale = -2 * math.sqrt(2 / math.pi) * math.log2(math.e)
    return x * (1 / (1 + wf.exp2(x * (x * x * (0.044715 * scale) + scale))))


_GELU = {
    "none": Function("gelu", 1, _exact_gelu),
    "tanh": Function("gelu", 1, _tanh_gelu),
}


def pow(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 ** x2`. An integer to a negative power is truncated towards zero."""
    x1, x2 = as_operand(x1), as_operand(x2)
    dtype = result_type(x1, x2)
    if isinstance(x2, Tensor) or type(x1) is not Tensor or dtype is bool_:
        return _POWER(x1, x2)
    base = widened(promote(x1, dtype))
    if abs(x2) == 0.5:
        return promote(wf.sqrt(base) if x2 > 0 else wf.rsqrt(base), dtype)
    if not (x2 in _MULTIPLIED_OUT if dtype.is_float else x2 > 0):
        return _POWER(x1, x2)
    result = base
    for bit in f"{abs(int(x2)):b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return promote(result if x2 > 0 else 1 / result, dtype)


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    result, square = wf.ones_like(base), base
    for bit in range(base.dtype.bits):
        result = where((exponent >> bit) & 1, result * square, result)
        square = square * square
    return where((exponent < 0) & (abs(base) != 1), 0, result)


_MULTIPLIED_OUT = (-2, -1, 1, 2, 3, 4)
_POWER = Function("pow", 2, "math.powf", _integer_power)


def nextafter(x1: Operand, x2: Operand, /) -> Tensor:
    """The neighbour of `x1` in its own type, towards `x2`."""
    dtype = result_type(x1, x2)
    dtype = dtype if dtype.is_float else float32
    x, y = (astype(promote(as_operand(each), dtype), dtype) for each in (x1, x2))
    bits = bitcast(x, BY_NAME[f"int{dtype.bits}"])
    stepped = where((x < y) == (x > 0), bits + 1, bits - 1)
    smallest = wf.copysign(bitcast(wf.ones_like(bits), dtype), y)
    moved = where(x == 0, smallest, bitcast(stepped, dtype))
    return where(wf.isnan(x) | wf.isnan(y), math.nan, where(x == y, y, moved))


def identity(x: Tensor) -> Tensor:
    return x


def sign(x: Tensor) -> Tensor:
    return where(x > 0, 1, where(x < 0, -1, x))


def signbit(x: Tensor) -> Tensor:
    return bitcast(x, BY_NAME[f"int{x.dtype.bits}"]) < 0


def hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = wf.maximum(abs(x), abs(y)), wf.minimum(abs(x), abs(y))
    scaled = where(large == 0, 0, large * wf.sqrt(1 + wf.square(small / large)))
    return where(wf.isinf(x) | wf.isinf(y), math.inf, scaled)


def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    gap = where(x == y, 0, abs(x - y))  # Equal infinities have no difference.
    return wf.maximum(x, y) + wf.log1p(wf.exp(-gap))


def _rounded_up(rest: Tensor, divisor: Tensor) -> Tensor:
    """Whether a division that truncates, and leaves `rest`, went past the floor."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = wf.fmod(x, y)
    rest = where(_rounded_up(rest, y), rest + y, rest)
    return wf.copysign(rest, y) if x.dtype.is_float else rest


def floor_divide_integers(x: Tensor, y: Tensor) -> Tensor:
    return wf.trunc_divide(x, y) - _rounded_up(wf.fmod(x, y), y)


def floor_divide_floats(x: Tensor, y: Tensor) -> Tensor:
    # floor(x / y) is one too many where the quotient rounds up to an integer.
    rest = wf.fmod(x, y)
    quotient = wf.round((x - rest) / y) - _rounded_up(rest, y)
    return where(y == 0, x / y, wf.copysign(quotient, x / y))


def shift(op: str, x: Tensor, count: Tensor) -> Tensor:
    """Shifts as NumPy does: a count that is negative or past the width moves every bit out."""
    bits = x.dtype.bits
    shifted = Tensor(values.apply(op, x.value, count.value), x.dtype)
    if values.number_in(count.value) in range(bits):
        return shifted
    within_width = bitcast(count, BY_NAME[f"uint{bits}"]) < bits
    return where(within_width, shifted, x >> (bits - 1) if op == "arith.shrsi" else 0)


def shift_left(x: Tensor, count: Tensor) -> Tensor:
    return shift("arith.shli", x, count)


def shift_right(x: Tensor, count: Tensor) -> Tensor:
    return shift("arith.shrsi" if x.dtype.kind == "signed" else "arith.shrui", x, count)


def invert(x: Tensor) -> Tensor:
    return x ^ Tensor(values.constant(-1, x.dtype), x.dtype)
