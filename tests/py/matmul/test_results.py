"""Matmuls against float64: shapes, types, operands and epilogues, on every target."""

import numpy as np
import pytest
from matmul.harness import EVERYWHERE, HOPPER, checked, normal, target_of, unit_of

import warpfuse as wf
from warpfuse.tools.benchmark import fusions

everywhere = pytest.mark.parametrize("place", EVERYWHERE)
on_hopper = pytest.mark.parametrize("place", HOPPER)
M, N, K = 200, 136, 168
SLOW_MEMORY = {"bytes_per_ns": 1, "sms": 2}  # No second kernel pays.


def linear(x, weight):
    return x @ weight.T


@everywhere
@pytest.mark.parametrize(
    ("workload", "third"),
    [("linear_gelu", (N,)), ("linear_residual", (M, N)), ("gated_mlp", (N, K))],
)
def test_a_workload_is_one_kernel_on_the_targets_own_unit(workload, third, place):
    arrays = normal((M, K), (N, K), third)
    program = checked(getattr(fusions, workload), arrays, place, {"sms": 2})
    [kernel] = program.kernels
    assert unit_of(program) == target_of(place).mma
    assert kernel.spill_bytes == 0
    assert place == "gpu" or program.counters.bank_conflicts == 0


@everywhere
def test_both_factors_may_be_transposed(place):
    arrays = normal((K, M), (K, N), dtype=wf.float16)
    program = checked(lambda x, y: x.T @ y, arrays, place)
    assert "threads, because" not in program.explain()


@everywhere
def test_odd_sizes_are_loaded_by_threads(place):
    program = checked(wf.matmul, normal((131, 77), (77, 69)), place, SLOW_MEMORY)
    assert unit_of(program) == target_of(place).mma
    assert "cp.async.bulk" not in program.kernels[0].ptx


@on_hopper
@pytest.mark.parametrize("dtype", [wf.bfloat16, wf.float8_e4m3fn], ids=str)
def test_odd_factors_that_are_read_often_are_copied_first(dtype, place):
    arrays = normal((2, 261, 531), (531, 277), dtype=dtype)
    program = checked(lambda x, y: wf.astype(x @ y, wf.bfloat16), arrays, place, {"sms": 1})
    assert program.explain().count("cut: copies") == 2
    assert "cp.async.bulk.tensor" in program.kernels[2].ptx


@everywhere
def test_odd_rows_of_the_epilogue_are_moved_by_neighbouring_lanes(place):
    arrays = normal((M, 64), (131, 64), (M, 131))
    program = checked(accumulate, arrays, place, {"sms": 1}, {"swapped": False})
    assert program.ir("lower-to-tile").count("tile.relayout") == 2


@everywhere
def test_what_lies_past_the_summed_axis_stays_out(place):
    x, weight = normal((70, 96), (72, 67))
    x[:, 67:] = np.nan
    program = checked(lambda x, weight: x[:, :67] @ weight.T, [x, weight], place, SLOW_MEMORY)
    assert "read arg0: TMA" in program.explain()
    assert "read arg1: threads" in program.explain()
    checked(lambda x, weight: x[:, :67] @ weight.T, [x, weight], place, tma=False)


@everywhere
def test_one_role_can_do_it_all(place):
    arrays = normal((M, K), (N, K), (M, N))
    program = checked(fusions.linear_residual, arrays, place, warp_specialize=False)
    assert unit_of(program)
    assert program.kernels[0].launch.block == 128


@everywhere
@pytest.mark.parametrize("dtype", [wf.float8_e4m3fn, wf.float8_e5m2], ids=str)
def test_fp8_is_transposed_on_its_way(dtype, place):
    arrays = normal((80, 272), (272, 96), dtype=dtype)
    program = checked(lambda x, y: wf.astype(x @ y, wf.bfloat16), arrays, place, SLOW_MEMORY)
    assert unit_of(program) == target_of(place).mma
    assert "read arg1: threads, because the tensor cores read fp8" in program.explain()


@on_hopper
def test_a_long_sum_of_fp8_keeps_its_small_terms(place):
    arrays = [np.abs(each) for each in normal((16, 16384), (32, 16384), dtype=wf.float8_e4m3fn)]
    program = checked(lambda x, w: wf.astype(x @ w.T, wf.bfloat16), arrays, place, {"sms": 1})
    assert len(program.kernels) == 1
    assert unit_of(program) == target_of(place).mma


@on_hopper
def test_fp8_with_a_float32_result_is_summed_in_all_its_bits(place):
    arrays = normal((40, 512), (48, 512), dtype=wf.float8_e4m3fn)
    program = checked(lambda x, w: wf.astype(x @ w.T, wf.float32), arrays, place)
    assert unit_of(program) in ("mma.sync", "tcgen05")


@everywhere
def test_few_rows_split_the_sum(place):
    arrays = normal((8, 4096), (64, 4096), (64, 4096))
    program = checked(fusions.gated_mlp, arrays, place, {"sms": 8})
    assert "K is split" in program.explain()


def attention_scores(q, k):
    return wf.moveaxis(q, 1, 2) @ wf.moveaxis(k, 1, 3)


def two_results(x, weight, scale, bias):
    y = (x @ weight.T) * scale[:, None] + bias
    return wf.astype(y, wf.float32), wf.relu(y).T


def causal(x, weight):
    rows, columns = wf.arange(x.shape[0])[:, None], wf.arange(weight.shape[0])
    return wf.where(rows >= columns, x @ weight.T, -1.0)


def by_head(x, weight):
    return wf.moveaxis(wf.reshape(x @ weight, (M, 4, 24)), 1, 0)


def accumulate(x, weight, total):
    total[...] = total + x @ weight.T


FUSED = {
    "batches": (wf.matmul, [(3, 70, 80), (3, 80, 72)]),
    "a batch that one factor lacks": (wf.matmul, [(2, 1, 24, 32), (3, 32, 40)]),
    "heads between the rows": (attention_scores, [(2, 72, 3, 32), (2, 40, 3, 32)]),
    "a transposed result": (lambda x, w: (x @ w.T).T, [(M, 64), (N, 64)]),
    "two results": (two_results, [(M, 64), (N, 64), (M,), (N,)]),
    "coordinates": (causal, [(M, 64), (N, 64)]),
    "a write in place": (accumulate, [(M, 64), (N, 64), (M, N)]),
    "heads split off": (by_head, [(M, 64), (64, 96)]),
    "a factor times itself": (lambda x: x @ x.T, [(N, 64)]),
    "a strided factor": (lambda x, w: x[:, ::2] @ w.T, [(72, 128), (40, 64)]),
}  # fmt: skip


@on_hopper
@pytest.mark.parametrize("name", FUSED)
def test_these_are_one_kernel(name, place):
    function, shapes = FUSED[name]
    program = checked(function, normal(*shapes), place)
    assert len(program.kernels) == 1
    assert unit_of(program)


@on_hopper
def test_a_long_epilogue_is_written_out_once(place):
    arrays = normal((M, 64), (N, 64))
    program = checked(lambda x, w: wf.cos(wf.sin(x @ w.T)), arrays, place, SLOW_MEMORY)
    assert len(program.kernels) == 1
    assert "tile.unrolled" not in program.ir("lower-to-tile")


@on_hopper
def test_a_reduction_after_it_is_cut_off(place):
    arrays = normal((256, 256), (256, 256))
    program = checked(lambda x, w: wf.softmax(x @ w.T, axis=1), arrays, place)
    assert len(program.kernels) == 2
    assert unit_of(program)


@on_hopper
@pytest.mark.parametrize("sizes", [(1, 40, 64), (40, 1, 64), (40, 40, 1), (40, 40, 0), (0, 8, 32)])
def test_degenerate_shapes_need_no_tensor_cores(sizes, place):
    m, n, k = sizes
    program = checked(linear, normal((m, k), (n, k)), place)
    assert not program.kernels or not unit_of(program)


WIDE = {
    "x @ w.T": (linear, [(70, 52), (72, 52)], wf.float32),
    "x.T @ w": (lambda x, w: x.T @ w, [(52, 68), (52, 72)], wf.float32),
    "odd sizes": (wf.matmul, [(13, 41), (41, 27)], wf.float32),
    "two products": (fusions.gated_mlp, [(40, 36), (40, 36), (40, 36)], wf.float32),
    "float64": (wf.matmul, [(2, 36, 40), (2, 40, 50)], wf.float64),
}


@on_hopper
@pytest.mark.parametrize("name", WIDE)
def test_wide_floats_keep_their_precision(name, place):
    function, shapes, dtype = WIDE[name]
    program = checked(function, normal(*shapes, dtype=dtype), place, SLOW_MEMORY)
    assert not unit_of(program)
    assert "fma on tiles" in program.explain()


def test_other_row_counts_use_the_same_code():
    fused = wf.fuse(linear, simulate=True)
    programs = []
    for rows in 130, 191:
        x, weight = normal((rows, 64), (40, 64))
        wf.reference.assert_close(
            fused(x, weight), (x.astype(float) @ weight.astype(float).T).astype(x.dtype)
        )
        programs.append(fused.compile(x, weight))
    assert programs[0].kernels[0].cubin == programs[1].kernels[0].cubin
