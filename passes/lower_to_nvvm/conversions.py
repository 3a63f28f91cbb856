"""Between float32 and the 16- and 8-bit floats, two elements to an instruction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from warpfuse.dialects.dtypes import DType, bfloat16, float8_e4m3fn, float8_e5m2, float16
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import Element, Packed, packed, scalar

PAIRS = {bfloat16: "vector<2xbf16>", float16: "vector<2xf16>"}
PAIR_EXTREMES = {"arith.maximumf": "llvm.maximum", "arith.minimumf": "llvm.minimum"}
# The intrinsic that rounds two floats, and the type of the pair that it gives.
NARROWING = {
    bfloat16: ("llvm.nvvm.ff2bf16x2.rn", PAIRS[bfloat16]),
    float16: ("llvm.nvvm.ff2f16x2.rn", PAIRS[float16]),
    float8_e4m3fn: ("llvm.nvvm.ff.to.e4m3x2.rn", "i16"),
    float8_e5m2: ("llvm.nvvm.ff.to.e5m2x2.rn", "i16"),
}
WIDENING_FP8 = {
    float8_e4m3fn: "llvm.nvvm.e4m3x2.to.f16x2.rn",
    float8_e5m2: "llvm.nvvm.e5m2x2.to.f16x2.rn",
}
E5M2_OVERFLOW = 61440.0  # Halfway from the largest finite value to the next power of two.


class Half(NamedTuple):
    """Where a float32 was widened from."""

    word: ir.Value
    byte: int
    dtype: DType
    is_absolute: bool = False


def widen(emit: Emitter, element: Element, dtype: DType) -> ir.Value:
    source = packed(emit, element, dtype)
    value = _widened(emit, source, dtype)
    if dtype in PAIRS and isinstance(element, Packed):
        emit.once(("half", value), lambda: Half(source.word, source.byte, dtype))
    return value


def absolute(emit: Emitter, x: ir.Value) -> ir.Value:
    value = emit.intrinsic("llvm.fabs", x.type, x)
    if half := _half(emit, x):
        emit.once(("half", value), lambda: half._replace(is_absolute=True))
    return value


def extremes_of_pairs(emit: Emitter, name: str, values: Sequence[ir.Value]) -> list[ir.Value]:
    """Fewer values with the same maximum or minimum. Widening is exact, so it can come last."""
    halves = {half: value for value in values if (half := _half(emit, value))}
    lows = [each for each in halves if not each.byte and each._replace(byte=2) in halves]
    lows = [each for each in lows if each[2:] == lows[0][2:]]
    if len(lows) < 2:
        return list(values)
    dtype, type_ = lows[0].dtype, emit.type(PAIRS[lows[0].dtype])
    pairs = [emit.bitcast(each.word, type_) for each in lows]
    if lows[0].is_absolute:
        pairs = [emit.intrinsic("llvm.fabs", type_, each) for each in pairs]
    while len(pairs) > 1:
        pairs = [*pairs[2:], emit.intrinsic(PAIR_EXTREMES[name], type_, *pairs[:2])]
    taken = {halves[each._replace(byte=byte)] for each in lows for byte in (0, 2)}
    word = emit.bitcast(pairs[0], emit.i32)
    both = [_widened(emit, Packed(word, byte), dtype) for byte in (0, 2)]
    return [*both, *(each for each in values if each not in taken)]


def _half(emit: Emitter, value: ir.Value) -> Half | None:
    return emit.once(("half", value), lambda: None)


def _widened(emit: Emitter, source: Packed, dtype: DType) -> ir.Value:
    word, byte, one = source
    if dtype is bfloat16:
        name, factor = ("arith.andi", -1 << 16) if byte else ("arith.muli", 1 << 16)
        by = emit.by("arith.muli", one, factor) if one else emit.constant(factor, emit.i32)
        return emit.bitcast(emit.op(name, word, by), emit.f32)
    word = emit.op("arith.muli", word, one) if one else word
    pair_type = emit.type(PAIRS[float16])
    if dtype is float16:
        pair, position = emit.bitcast(word, pair_type), byte // 2
    else:
        half = emit.resize(emit.by("arith.shrui", word, 16) if byte >= 2 else word, emit.i16)
        pair, position = emit.intrinsic(WIDENING_FP8[dtype], pair_type, half), byte % 2
    return emit.op("arith.extf", emit.lane_of(pair, position, emit.type("f16")), to=emit.f32)


def narrow(emit: Emitter, wide: Sequence[Element], source: DType, dtype: DType) -> list[Element]:
    """float64 goes through float32, as in PyTorch."""
    values = [scalar(emit, each, source) for each in wide]
    singles = [v if v.type == emit.f32 else emit.op("arith.truncf", v, to=emit.f32) for v in values]
    intrinsic, pair_type = NARROWING[dtype]
    elements: list[Element] = []
    for start in range(0, len(singles), 2):
        pair = singles[start : start + 2]
        rounded = emit.intrinsic(intrinsic, emit.type(pair_type), pair[-1], pair[0])
        word = (emit.resize if dtype.itemsize == 1 else emit.bitcast)(rounded, emit.i32)
        # The instruction can only saturate. Infinity is the code after the largest finite value.
        for byte, value in enumerate(pair if dtype is float8_e5m2 else ()):
            over = emit.resize(emit.compare("oge", absolute(emit, value), E5M2_OVERFLOW), emit.i32)
            word = emit.op("arith.addi", word, emit.by("arith.shli", over, 8 * byte))
        elements += [Packed(word, i * dtype.itemsize) for i in range(len(pair))]
    return elements
