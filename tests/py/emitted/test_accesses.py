"""Prefetches, wide loads, and maxima that stay packed."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from emitted.harness import checked, random_inputs

import warpfuse as wf
from warpfuse.compiler import ir_text
from warpfuse.dialects.target import TARGETS
from warpfuse.tools.benchmark import fusions
from warpfuse.tools.benchmark.cases import matrix_case

# On it, small arrays take the schedules of large ones.
SMALL_CARD = replace(TARGETS["sm_90a"], sms=2, bytes_per_ns=64, l2_bytes=1 << 18)


@pytest.mark.parametrize(
    ("workload", "width", "large_inputs"),
    [("softmax", 2048, 1), ("softmax", 2047, 1), ("rmsnorm_bwd", 1024, 2)],
)
def test_prefetches_ask_for_the_lines_of_the_large_inputs_and_no_others(
    workload, width, large_inputs
):
    arrays = random_inputs(matrix_case(workload, 200, width))
    function = getattr(fusions, workload)
    specs = [wf.TensorSpec(each.shape, each.dtype.name) for each in arrays]
    graph = wf.tracing.trace(function, *specs).graph
    program = wf.compile(ir_text(graph, SMALL_CARD, "schedule", warp_specialize=False))
    assert "ahead" in program.explain()
    program.simulate(*arrays)
    lines, asked = large_inputs * -(-arrays[0].nbytes // 128), program.counters.prefetched_lines
    # A few tiles come between the head start and the first look ahead.
    assert 0.8 * lines <= len(asked) <= lines
    assert asked.total() <= 1.1 * lines


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
@pytest.mark.parametrize("skipped", [1, 3, 5, 15])
def test_a_slice_at_any_offset_is_read_in_whole_vectors_up_to_its_last_element(dtype, skipped):
    x = np.random.default_rng(0).integers(100, size=(37, 512 + skipped))
    x = x.astype(wf.TensorSpec((), dtype).dtype.numpy)
    program = checked(lambda x: x[:, skipped:] + 1, [x])
    assert "each cut out of two aligned ones" in program.explain()
    moved = {width: width * count for width, count in program.counters.global_accesses.items()}
    assert moved[16] > 0.95 * sum(moved.values())


def test_the_weights_of_odd_rows_are_read_in_whole_vectors():
    program = checked(fusions.layernorm, random_inputs(matrix_case("layernorm", 19, 5001)))
    assert "16 bytes for arg1, each cut out of two aligned ones" in program.explain()


PER_CHANNEL = {
    "copied": lambda x, a: (x, wf.broadcast_to(a, x.shape)),
    "computed with": lambda x, a: wf.where(a > 0, x, a + 1) * wf.astype(wf.abs(a) > 20, x.dtype),
    "reduced": lambda x, a: wf.max(wf.where(x > a, x, a), axis=(1, 2), keepdims=True) > x,
}


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("pixels", [17, 49, 1089])
@pytest.mark.parametrize("use", PER_CHANNEL)
def test_a_value_for_each_odd_channel_is_loaded_twice_a_vector(dtype, pixels, use):
    random = np.random.default_rng(0)
    x, a = (random.integers(-50, 50, shape).astype(dtype) for shape in [(3, 13, pixels), (13, 1)])
    program = checked(PER_CHANNEL[use], [x, a])
    assert "16 bytes for arg1, each filled from its first and last element" in program.explain()


LONG_ODD_ROWS = {
    "a value for each row": lambda x, a: x * a,
    "the column's number": lambda x, a: wf.where(wf.arange(x.shape[1]) == 7, 0, x),
}


@pytest.mark.parametrize("use", LONG_ODD_ROWS)
def test_long_odd_rows_take_a_head_and_a_tail_rather_than_divisions(use):
    random = np.random.default_rng(0)
    x, a = (random.standard_normal(shape, np.float32) for shape in [(9, 5001), (9, 1)])
    assert "a head and a tail" in checked(LONG_ODD_ROWS[use], [x, a]).explain()


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("before", [lambda x: x, abs], ids=["plain", "abs"])
def test_extremes_of_packed_pairs_are_exact_and_keep_nan(dtype, name, before):
    x = np.random.default_rng(0).standard_normal((16, 4096)).astype(dtype)
    x[0, 1], x[1, 4094], x[2, 77], x[3, 78] = np.nan, np.nan, np.inf, -np.inf
    x[4] = ml_dtypes.finfo(dtype).smallest_subnormal
    program = wf.fuse(lambda x: getattr(wf, name)(before(x), axis=1)).compile(x)
    assert "f16x2" in program.kernels[0].ptx.split(f"{name}.NaN.")[1].split()[0]
    expected = getattr(np, name)(before(x.astype(np.float32)), axis=1)
    np.testing.assert_array_equal(program.simulate(x).astype(np.float32), expected)
