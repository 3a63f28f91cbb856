"""Each kind of kernel runs on each target, with and without the copy engine and roles."""

import re

import numpy as np
import pytest
from emitted.harness import KINDS, OPTIONS, checked, checked_case, random_inputs, transposes
from numpy.testing import assert_array_equal

import warpfuse as wf
from warpfuse.dialects.target import TARGETS
from warpfuse.tools.benchmark import fusions
from warpfuse.tools.benchmark.cases import matrix_case


@pytest.mark.parametrize("options", ["threads", "tma", "roles"])
@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_right_and_does_as_the_options_say(kind, arch, options):
    program = checked_case(matrix_case(KINDS[kind], 200, 776), arch=arch, **OPTIONS[options])
    ptx = program.kernels[0].ptx
    assert f".target {arch}" in ptx
    assert ("cp.async.bulk" in ptx) == (options != "threads")
    assert ("setmaxnreg.dec" in ptx and "setmaxnreg.inc" in ptx) == (options == "roles")
    assert (
        "roles: " in program.explain() and "producer" in program.explain()
    ) or options != "roles"


@pytest.mark.parametrize("kind", KINDS)
def test_odd_sizes_are_right_when_tma_is_asked_for(kind):
    checked_case(matrix_case(KINDS[kind], 101, 777), **OPTIONS["roles"])


def product_row_sum(a, b):
    return wf.sum(a * b, axis=1)


def product_column_sum(a, b):
    return wf.sum(a * b, axis=0)


def both_norms(a, b):
    return fusions.softmax_bwd(a, b), product_column_sum(a, b)


@pytest.mark.parametrize("stride", [None, 2])
@pytest.mark.parametrize(
    "function",
    [
        wf.add,
        product_row_sum,
        product_column_sum,
        fusions.softmax_bwd,
        both_norms,
        fusions.transpose_add,
    ],
    ids=list(KINDS),
)
def test_an_input_without_a_known_unit_stride_alone_loses_tma(function, stride):
    a, wide = random_inputs(matrix_case("transpose_add", 72, 1024, wf.float32))
    a, b = a[:, :512].copy(), wide[:, :: stride or 1][:, :512]
    specs = a, wf.TensorSpec(b.shape, wf.float32, strides=(1024, stride))
    text = checked(function, [a, b], specs, **OPTIONS["roles"]).explain()
    assert re.search(r"read arg0: TMA", text)
    assert re.search(r"read arg1: threads, because .*stride", text)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_a_transpose_has_no_bank_conflicts_unless_it_is_linear(dtype):
    x, swizzled, linear = transposes(dtype)
    for program in swizzled, linear:
        assert_array_equal(program.simulate(x), x.T)
    assert swizzled.counters.bank_conflicts == 0
    assert linear.counters.bank_conflicts >= x.nbytes // 128  # One more pass for each, at least.
