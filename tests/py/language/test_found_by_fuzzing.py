"""The faults that random programs have found, each at its smallest."""

from unittest import mock

import numpy as np
import pytest

import warpfuse as wf
from language.checking import check, on_gpu, on_simulator
from language.placement import Operand
from language.programs import Program
from language.running import sample, simulated
from warpfuse.passes import segment

PROGRAMS = {
    "the smallest tile of a float64 factor has an element for each thread": Program(
        [Operand((130, 257), "float64"), Operand((257, 64), "float64")],
        ["v0 = a0 @ a1"],
        ["v0"],
        sms=2,
        rank=36,
    ),
    "a saturated result of doubtful sign is no mismatch with PyTorch": Program(
        [Operand(s, "float8_e4m3fn") for s in [(64, 257), (100, 257), (100, 32), *[(64, 32)] * 2]],
        ["v0 = a0 @ a1.mT", "v1 = v0 @ a2", "v2 = wf.silu(v1 @ a3.mT) * (v1 @ a4.mT)"],
        ["v2"],
    ),
    "a constant NaN cast to an integer is some number": Program(
        [Operand((0,), "float32")],
        ["v0 = wf.astype(wf.clip(wf.std(a0, keepdims=True) * 9, 0, 100), wf.int32)"],
        ["v0"],
    ),
    "an element that several threads reach is not written in place": Program(
        [Operand((192, 12), "bfloat16")],
        ["v0 = wf.dropout(a0, 0.3, seed=7)", "v1 = wf.repeat(v0, 12, axis=0)", "a0[...] = v0"],
        ["v1"],
        sms=2,
    ),
    "rows that blocks take in turn are not copied as a box": Program(
        [Operand((17, 257), "float16"), Operand((16, 257), "float16", step=2)],
        ["v0 = a0 @ a1.mT", "v1 = wf.mean(v0, axis=-1)"],
        ["v1", "v0"],
        {"tma": True},
        sms=1,
    ),
    "a bulk copy does not start before its array": Program(
        [Operand((264,), "float32")],
        ["v0 = a0[:, None] < a0"],
        ["v0"],
        {"tma": True},
    ),
    "an array may be copied onto itself": Program(
        [Operand((4, 8), "float32"), Operand((4, 8), "float32", alias_of=0)], ["a1[...] = a0"], []
    ),
    "a tcgen05 descriptor is a plain register": Program(
        [Operand((3, 16, 24), "float8_e4m3fn"), Operand((3, 24, 32), "float8_e4m3fn")],
        ["v0 = a0 @ a1", "v1 = wf.concat([-v0, v0 * 2, v0])"],
        ["v1"],
        {"arch": "sm_100a"},
        sms=1,
    ),
    "a write at an odd offset leaves what comes before it": Program(
        [Operand((128,), "float16")], ["a0[90:] = a0[90:] + 1"], []
    ),
    "a streamed row is overwritten only in its last pass": Program(
        [Operand((2, 600_000), "float32")],
        ["v0 = wf.sum(abs(a0 - wf.mean(a0, axis=1, keepdims=True)), axis=1)", "a0[...] = a0 + 1"],
        ["v0"],
        sms=2,
    ),
    "a vector does not stray into a row that another block writes": Program(
        [Operand((20, 3001), "bfloat16")], ["a0[...] = wf.softmax(a0)"], []
    ),
    "a matmul of depth one sums nothing": Program(
        [Operand((5, 1), "float16"), Operand((1, 33), "float16")], ["v0 = a0 @ a1"], ["v0"]
    ),
    "a written argument may be given as a spec": Program(
        [Operand((3, 8), "float32"), Operand((3, 8), "float32")],
        ["a1[...] = a0"],
        [],
        unknown_strides=True,
    ),
    "every thread reads a scalar before one overwrites it": Program(
        [Operand((), "float32")], ["v0 = a0 * 2", "a0[...] = a0 + 1"], ["v0"], {"tma": False}
    ),
}


@pytest.mark.parametrize("claim", PROGRAMS)
def test_program(claim):
    check(PROGRAMS[claim])


def test_all_bits_of_a_shift_count_matter():
    x, counts = sample(4, dtype="uint64"), np.uint64([3, 2**32, 2**32 + 1, 2**63])
    np.testing.assert_equal(
        simulated(lambda x, n: (x << n, x >> n), x, counts), (x << counts, x >> counts)
    )


def test_the_rounds_of_random_bits_are_no_candidates_for_cuts(monkeypatch):
    priced = mock.Mock(wraps=segment.price)
    monkeypatch.setattr(segment, "price", priced)
    wf.fuse(lambda x: (wf.dropout(x), wf.dropout(x, 0.1))).compile(sample(64, 1024))
    assert 0 < priced.call_count < 50


def test_a_finishing_kernel_takes_no_choice_of_its_own():
    plan = wf.fuse(wf.sum).compile(wf.TensorSpec((2**24,), wf.float32)).plan
    assert (plan.choices, plan.origins) == ((0,), (0, 0))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "m", "n", "k", "step", "sms"),
    [
        ("float8_e5m2", 48, 12, 2048, 1, 2),
        ("float16", 12, 128, 520, 1, 8),
        ("bfloat16", 24, 96, 1000, 3, 1),
    ],
)
def test_the_assembler_keeps_the_high_word_of_a_descriptor(dtype, m, n, k, step, sms):
    operands = [Operand((m, k), dtype, step=step), Operand((n, k), dtype)]
    options = {"tma": True, "warp_specialize": True}
    check(Program(operands, ["v0 = a0 @ a1.mT"], ["v0"], options, sms=sms), on_gpu)


NEGATED = ["wf.max(-a0, axis=-1)", "wf.min(~a0 + 1, axis=0)", "wf.max(abs(a0), axis=-1)"]


@pytest.mark.parametrize("run", [on_simulator, pytest.param(on_gpu, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint32", "int64"])
def test_the_assembler_keeps_the_sign_of_what_it_compares(dtype, run):
    lines = [f"v{number} = {text}" for number, text in enumerate(NEGATED)]
    check(Program([Operand((96, 512), dtype)], lines, ["v0", "v1", "v2"]), run)


def test_no_integer_negation_reaches_the_assembler():
    fused = wf.fuse(lambda x: wf.max(-x, axis=-1))
    [kernel] = fused.compile(wf.TensorSpec((96, 512), wf.int32)).kernels
    assert "max.s32" in kernel.ptx and "neg.s" not in kernel.ptx
