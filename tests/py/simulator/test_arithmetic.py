"""Single instructions against exact fractions and against values from the PTX manual."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from simulator.opcodes import awkward, dtype_of, expand, simulate

INF, NAN = math.inf, math.nan
EXACT = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "fma": (3, lambda a, b, c: a * b + c),
    "cvt": (1, lambda a: a),
}
ROUND = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def round_fraction(value, dtype, mode):
    info = ml_dtypes.finfo(dtype)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result = ROUND[mode](value / step) * step
    if abs(result) <= float(info.max):
        return float(result)
    sign = 1 if value > 0 else -1
    return sign * (INF if mode in ("rn", "rp" if sign > 0 else "rm") else float(info.max))


@pytest.mark.parametrize(
    "opcode",
    [
        *expand("{add,sub,mul,div,fma}.{rn,rz,rm,rp}.{f32,f64}"),
        *expand("{add,mul,fma}.rn.{f16,bf16}"),
        *expand("cvt.{rn,rz,rm,rp}.{f32.f64,f16.f32,bf16.f32,f16.f64,bf16.f64}"),
        *expand("cvt.{rn,rz,rm,rp}.{f32.s32,f32.u64,f64.s64,f16.s32,bf16.s64}"),
    ],
)
def test_result_is_rounded_once(opcode):
    name, mode, result, *source = opcode.split(".")
    arity, exact = EXACT[name]
    types = [result, *(source or [result] * arity)]
    inputs = [awkward(kind, 384, seed) for seed, kind in enumerate(types[1:])]
    got = simulate(opcode, types, inputs).tolist()
    rows = zip(got, *(array.tolist() for array in inputs), strict=True)
    rows = [row for row in rows if all(map(math.isfinite, row[1:])) and (name != "div" or row[2])]
    assert len(rows) > 200
    for value, *operands in rows:
        expected = round_fraction(exact(*map(Fraction, operands)), dtype_of(result), mode)
        assert value == expected, operands


KNOWN = [
    # Rounding to float64 first would land on a tie.
    ("fma.rn.f32", "f32 f32 f32 f32", [1 + 2**-12, 1 + 2**-12, 2**-70], 1 + 2**-11 + 2**-23),
    ("cvt.rn.bf16.f64", "bf16 f64", [1 + 2**-8 + 2**-40], 1 + 2**-7),
    ("fma.rn.f32.bf16", "f32 bf16 bf16 f32", [1 + 2**-7, 3, 2**-20], 3 + 3 * 2**-7 + 2**-20),
    ("add.rm.f32", "f32 f32 f32", [1, -1], -0.0),
    ("fma.rn.f64", "f64 f64 f64 f64", [1e200, 1e200, -INF], -INF),
    ("mul.ftz.f32", "f32 f32 f32", [-(2.0**-100), 2.0**-30], -0.0),
    ("add.sat.f32", "f32 f32 f32", [NAN, 1], 0),
    ("max.f32", "f32 f32 f32", [NAN, -3], -3),
    ("max.NaN.f32", "f32 f32 f32", [NAN, -3], NAN),
    ("max.f32", "f32 f32 f32", [0.0, -0.0], 0.0),
    ("min.bf16x2", "bf16x2 bf16x2 bf16x2", [[0.0, 2], [-0.0, NAN]], [-0.0, 2]),
    ("copysign.f32", "f32 f32 f32", [-1, 5], -5),
    ("sqrt.rp.f32", "f32 f32", [2], 1.4142136573791504),
    ("ex2.approx.ftz.f32", "f32 f32", [-130], 0),
    ("div.approx.f32", "f32 f32 f32", [2.0**127, 2.0**127], 0),
    ("setp.ne.f32", "pred f32 f32", [NAN, 1], 0),
    ("setp.geu.f32", "pred f32 f32", [NAN, 1], 1),
    ("set.lt.u32.s32", "u32 s32 s32", [-1, 0], 2**32 - 1),
    ("testp.subnormal.f32", "pred f32", [1e-40], 1),
    ("cvt.rn.satfinite.e4m3x2.f32", "e4m3x2 f32 f32", [INF, -17], [-16, 448]),
    ("cvt.rn.satfinite.e5m2x2.f32", "e5m2x2 f32 f32", [NAN, -1e9], [-57344, NAN]),
    ("cvt.rn.f16x2.e4m3x2", "f16x2 e4m3x2", [[2**-9, -448]], [2**-9, -448]),
    ("cvt.rn.relu.bf16x2.f32", "bf16x2 f32 f32", [-1, 3], [3, 0]),
    ("cvt.rna.tf32.f32", "tf32 f32", [1 + 2**-11], 1 + 2**-10),
    ("cvt.rni.f32.f32", "f32 f32", [2.5], 2),
    ("cvt.rzi.s32.f32", "s32 f32", [3e9], 2**31 - 1),
    ("cvt.rzi.u32.f32", "u32 f32", [-5], 0),
    ("cvt.rzi.s32.f32", "s32 f32", [NAN], 0),
    ("cvt.rzi.s64.f32", "s64 f32", [NAN], -(2**63)),
    ("cvt.rmi.s64.f64", "s64 f64", [2.0**63], 2**63 - 1),
    ("cvt.sat.u8.s32", "u8 s32", [300], 255),
    ("cvt.s64.s8", "s64 s8", [-3], -3),
    ("div.s32", "s32 s32 s32", [-7, 2], -3),
    ("rem.s32", "s32 s32 s32", [-7, 2], -1),
    ("mul.hi.s64", "s64 s64 s64", [-(2**63), 3], -2),
    ("mul.wide.u32", "u64 u32 u32", [2**32 - 1, 2**32 - 1], (2**32 - 1) ** 2),
    ("shr.s32", "s32 s32 u32", [-8, 99], -1),
    ("shl.b16", "b16 b16 u32", [1, 65536], 0),
    ("shf.l.wrap.b32", "b32 b32 b32 b32", [0xF0000000, 1, 36], 0x1F),
    ("shf.r.clamp.b32", "b32 b32 b32 b32", [5, 6, 36], 6),
    ("bfe.s32", "s32 s32 u32 u32", [0xF0, 4, 4], -1),
    ("bfe.u32", "u32 u32 u32 u32", [0xF0000000, 28, 9], 15),
    ("bfi.b32", "b32 b32 b32 u32 u32", [0xAB, 0x1111, 4, 4], 0x11B1),
    ("bfind.s32", "u32 s32", [-1], 2**32 - 1),
    ("clz.b64", "u32 b64", [1], 63),
    ("brev.b32", "b32 b32", [6], 0x60000000),
    ("prmt.b32", "b32 b32 b32 b32", [0x33221180, 0x77665544, 0x8714], 0xFF771144),
    ("prmt.b32.f4e", "b32 b32 b32 b32", [0x33221180, 0x77665544, 7], 0x66554433),
]


@pytest.mark.parametrize(
    ("opcode", "types", "operands", "expected"), KNOWN, ids=[k[0] for k in KNOWN]
)
def test_known_value(opcode, types, operands, expected):
    types = types.split()
    inputs = [
        np.array(x, dtype_of(kind), ndmin=1) for x, kind in zip(operands, types[1:], strict=True)
    ]
    expected = np.array(expected, dtype_of(types[0]), ndmin=1)
    got = simulate(opcode, types, inputs)[: len(expected)]
    assert repr(got.tolist()) == repr(expected.tolist())  # Tells -0 from 0, and NaN equals NaN.
