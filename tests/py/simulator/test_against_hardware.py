"""The simulator and the GPU agree: bit for bit, but for NaN payloads and approximations."""

import functools
import itertools

import numpy as np
import pytest
from simulator import hardware, opcodes
from simulator.matmul_cases import CASES

pytestmark = pytest.mark.gpu

# Operand types, the result's first. A digit stands for that part of the opcode, from its end.
SIGNATURES = {
    "1 1": [
        "{abs,neg}.{s16,s32,s64,f16,bf16x2,f32,f64}",
        "{not,brev}.{b32,b64}",
        "{sqrt,rcp}.{rn,rz,rm,rp}.{f32,f64}",
    ],
    "1 1 1": [
        "{add,sub,min,max,mul.lo,mul.hi,div,rem}.{s16,u16,s32,u32,s64,u64}",
        "{add,sub,mul,div}.{rn,rz,rm,rp}.{f32,f64}",
        "{add,mul}.rn.{ftz,sat}.f32",
        "{add,sub,mul,min,max,max.NaN}.{f16,f16x2,bf16,bf16x2}",
        "{min,max,copysign}.{f32,f64}",
        "{min,max}.{NaN,ftz}.f32",
    ],
    "1 1 1 1": [
        "fma.{rn,rz,rm,rp}.{f32,f64}",
        "fma.rn{,.relu}.{f16,f16x2,bf16,bf16x2}",
        "mad.{lo,hi}.{s32,u64}",
        "{prmt,shf.l.wrap,shf.l.clamp,shf.r.wrap,shf.r.clamp}.b32",
    ],
    "1 1 u32": ["shl.{b16,b32,b64}", "shr.{u16,s16,u32,s32,u64,s64}"],
    "1 1 u32 u32": ["bfe.{u32,s32}"],
    "1 1 1 u32 u32": ["bfi.b32"],
    "u32 1": ["{popc,clz}.{b32,b64}", "bfind{,.shiftamt}.{u32,s32,s64}"],
    "pred 1": ["testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}"],
    "pred 1 1": [
        "setp.{eq,ne,lt,ge,equ,neu,ltu,geu,num,nan}.{f16,bf16,f32,f64}",
        "setp.{le,gt}.{s16,u32,s64}",
    ],
    "2 1": [
        "cvt.{rn,rz,rm,rp}.{f16,bf16,f32,f64}.{s16,s32,u32,s64,u64}",
        "cvt.{rn,rz,rm,rp}.{f32.f64,f16.f64,f16.f32,bf16.f32,bf16.f64}",
        "cvt.{rni,rzi,rmi,rpi}.{s16,u16,s32,u32,s64,u64}.{f16,f32,f64}",
        "cvt.{rni,rzi,rmi,rpi}.{f16.f16,f32.f32,f64.f64}",
        "cvt.rzi.{s8,u8}.{f32,f64}",
        "cvt.{f32.f16,f32.bf16,f64.f32,sat.f32.f32,ftz.f32.f32,rna.tf32.f32,rn.tf32.f32}",
        "cvt{,.sat}.{s8,u8,s16,u16}.{s32,u64}",
        "cvt.{s64,u64}.{s8,u8,s32,u32}",
        "cvt.rn.{f16x2.e4m3x2,f16x2.e5m2x2,satfinite.e4m3x2.f16x2,satfinite.e5m2x2.f16x2}",
    ],
    "2 1 1": [
        "cvt.rn.satfinite.{e4m3x2,e5m2x2,f16x2,bf16x2}.f32",
        "cvt.{rn,rz,rn.relu}.{f16x2,bf16x2}.f32",
        "set.{lt,geu}.{u32.f32,f32.f64,f16x2.f16x2,u32.bf16x2}",
    ],
}
# The manual's bounds, relative and absolute.
APPROXIMATE = {
    "ex2.approx.ftz.f32": (2**-22, 2**-126),
    "lg2.approx.f32": (2**-22, 2**-22),
    "rcp.approx.ftz.f32": (2**-23, 2**-126),
    "sqrt.approx.f32": (2**-23, 0),
    "rsqrt.approx.f32": (2**-22, 0),
    "tanh.approx.f32": (2**-11, 0),
    "div.full.f32": (2**-22, 2**-148),
}


def typed_opcodes():
    for signature, patterns in SIGNATURES.items():
        for opcode in itertools.chain(*map(opcodes.expand, patterns)):
            parts = opcode.split(".")
            yield opcode, [parts[-int(x)] if x.isdigit() else x for x in signature.split()]
    for opcode in APPROXIMATE:
        yield opcode, ["f32"] * (3 if "div" in opcode else 2)


TYPED = dict(typed_opcodes())


@functools.cache
def module():
    return opcodes.HEADER.replace("sm_90a", "sm_90") + "".join(
        opcodes.entry(opcode.replace(".", "_"), opcode, types) for opcode, types in TYPED.items()
    )


def assert_same(got, expected, operands, relative=0, absolute=0):
    with np.errstate(all="ignore"):
        a, b = got.astype(float), expected.astype(float)
        same = got.view(f"u{got.itemsize}") == expected.view(f"u{got.itemsize}")
        same |= np.isnan(a) & np.isnan(b)
        if relative:
            same |= np.abs(a - b) <= relative * np.abs(a) + absolute
    wrong = np.flatnonzero(~same)
    examples = [
        [x[i * len(x) // len(got)].item() for x in (got, expected, *operands)] for i in wrong[:4]
    ]
    assert not wrong.size, f"{wrong.size} differ; simulator, GPU, operands: {examples}"


@pytest.mark.parametrize("opcode", TYPED)
def test_instruction(opcode):
    types = TYPED[opcode]
    inputs = [opcodes.awkward(kind, 4096, seed) for seed, kind in enumerate(types[1:])]
    if opcode.startswith(("div", "rem")) and not opcodes.is_float(types[0]):
        inputs[1][inputs[1] == 0] = 7  # The result of dividing by zero is unspecified.
    grid, args = opcodes.arguments(types, inputs)
    hardware.launch(module(), grid, 32, args, kernel=opcode.replace(".", "_"))
    assert_same(
        opcodes.simulate(opcode, types, inputs), args[0], inputs, *APPROXIMATE.get(opcode, ())
    )


@pytest.mark.parametrize("name", CASES)
def test_program(name):
    simulated, real = CASES[name](), CASES[name]()
    if real.arch != hardware.native_arch():
        pytest.skip(f"needs {real.arch}")
    simulated.simulate()
    hardware.launch(
        real.ptx, real.grid, real.block, real.args, real.shared_bytes, kernel=real.kernel
    )
    simulated.check(real.outputs)
