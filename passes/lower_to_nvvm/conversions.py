"""Between float32 and the 16- and 8-bit floats, two elements to an instruction."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from warpfuse.dialects.dtypes import DType, bfloat16, float8_e4m3fn, float8_e5m2, float16
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import Element, Packed, packed

# The intrinsic that rounds two floats, and the type of the pair that it gives.
NARROWING = {
    bfloat16: ("llvm.nvvm.ff2bf16x2.rn", "vector<2xbf16>"),
    float16: ("llvm.nvvm.ff2f16x2.rn", "vector<2xf16>"),
    float8_e4m3fn: ("llvm.nvvm.ff.to.e4m3x2.rn", "i16"),
    float8_e5m2: ("llvm.nvvm.ff.to.e5m2x2.rn", "i16"),
}
WIDENING_FP8 = {
    float8_e4m3fn: "llvm.nvvm.e4m3x2.to.f16x2.rn",
    float8_e5m2: "llvm.nvvm.e5m2x2.to.f16x2.rn",
}
E5M2_OVERFLOW = 61440.0  # Halfway from the largest finite value to the next power of two.


def widen(emit: Emitter, element: Element, dtype: DType) -> ir.Value:
    word, byte = packed(emit, element)
    if dtype is bfloat16:
        bits = emit.by("arith.andi", word, -1 << 16) if byte else emit.by("arith.shli", word, 16)
        return emit.bitcast(bits, emit.f32)
    pair_type = emit.type("vector<2xf16>")
    if dtype is float16:
        pair, position = emit.bitcast(word, pair_type), byte // 2
    else:
        half = emit.resize(emit.by("arith.shrui", word, 16) if byte >= 2 else word, emit.i16)
        pair, position = emit.intrinsic(WIDENING_FP8[dtype], pair_type, half), byte % 2
    return emit.op("arith.extf", emit.lane_of(pair, position, emit.type("f16")), to=emit.f32)


def narrow(emit: Emitter, values: Sequence[ir.Value], dtype: DType) -> list[Element]:
    """float64 goes through float32, as in PyTorch."""
    singles = [v if v.type == emit.f32 else emit.op("arith.truncf", v, to=emit.f32) for v in values]
    intrinsic, pair_type = NARROWING[dtype]
    elements: list[Element] = []
    for start in range(0, len(singles), 2):
        pair = singles[start : start + 2]
        rounded = emit.intrinsic(intrinsic, emit.type(pair_type), pair[-1], pair[0])
        word = (emit.resize if dtype.itemsize == 1 else emit.bitcast)(rounded, emit.i32)
        # The instruction can only saturate. Infinity is the code after the largest finite value.
        for byte, value in enumerate(pair if dtype is float8_e5m2 else ()):
            size = emit.intrinsic("llvm.fabs", emit.f32, value)
            over = emit.resize(emit.compare("oge", size, E5M2_OVERFLOW), emit.i32)
            word = emit.op("arith.addi", word, emit.by("arith.shli", over, 8 * byte))
        elements += [Packed(word, i * dtype.itemsize) for i in range(len(pair))]
    return elements
