"""Each promise of docs/numerics.md, through the whole compiler."""

import math
import re

import numpy as np
import pytest

import warpfuse as wf
from language.running import sample, simulated
from warpfuse.reference import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PATHS = [{"tma": False}, {"tma": True, "warp_specialize": True}]


def ptx_of(function, *specs):
    return "".join(kernel.ptx for kernel in wf.fuse(function).compile(*specs).kernels)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"])
def test_narrow_floats_are_computed_in_float32(dtype):
    x = np.array([1, 1.5, -3], dtype)
    got = simulated(lambda x: (((x + 2**-20) - x) * 2**20, x * 1e6 / 1e6), x)
    np.testing.assert_array_equal(got[0], np.ones_like(x), strict=True)
    np.testing.assert_array_equal(got[1], x, strict=True)


def test_an_explicit_cast_rounds():
    def function(x):
        return wf.astype(x + 2**-9, x.dtype) - x, x + 2**-9 - x

    assert [each.tolist() for each in simulated(function, np.ones(1, "bfloat16"))] == [[0], [2**-9]]


def test_a_matmuls_operands_round_and_its_result_does_not():
    def function(x, identity):
        return (x + 2**-9) @ identity - x, x @ (identity + 2**-14) - x

    rounded, unrounded = simulated(
        function, np.ones((16, 16), "bfloat16"), np.eye(16, dtype="bfloat16")
    )
    assert (rounded == 0).all()
    assert (unrounded == 15 * 2**-14).all()


def test_a_cut_between_kernels_does_not_round():
    def function(x):
        centred = x - wf.mean(x, axis=0)  # The means lie between two bfloat16 numbers.
        return centred - wf.min(centred), wf.sum(centred * centred, axis=1)

    x = np.full((2048, 64), 256, "bfloat16")
    x[::2] = 258
    assert len(wf.fuse(function).compile(x).kernels) > 1
    shifted, squares = simulated(function, x)
    np.testing.assert_array_equal(shifted, x - x.min())
    assert (squares == 64).all()


@pytest.mark.parametrize("width", [100, 300_000])
def test_a_product_with_another_use_is_not_contracted(width):
    def function(x):
        return wf.max(x * 1.7e14 - wf.max(x * 1.7e14, axis=1, keepdims=True), axis=1)

    assert simulated(function, sample(2, width)).tolist() == [0, 0]


def test_nan_propagates_as_in_pytorch():
    def function(x):
        pointwise = wf.maximum(x, 0), wf.minimum(9, x), wf.relu(x), wf.clip(x, -1, 1)
        return *pointwise, wf.max(x, axis=1), wf.min(x, axis=0), wf.softmax(x), wf.fmax(x, 0)

    x = sample(3, 700, dtype="float16")
    x[1, 613] = math.nan
    assert [np.isnan(each).sum() for each in simulated(function, x)] == [1, 1, 1, 1, 1, 1, 700, 0]


@pytest.mark.parametrize("options", PATHS, ids=str)
def test_padding_never_reaches_a_result(options):
    def function(x):
        inner = wf.max(x, axis=1), wf.min(-x, axis=1), wf.sum(1 / x, axis=1), wf.var(x, axis=1)
        return *inner, wf.max(x, axis=0), wf.softmax(x)

    x = -200 - abs(sample(13, 1000))
    wide = x.astype(np.float64)
    weights = np.exp(wide + 200)
    inner = wide.max(1), (-wide).min(1), (1 / wide).sum(1), wide.var(1)
    expected = *inner, wide.max(0), weights / weights.sum(1, keepdims=True)
    for got, precise in zip(wf.fuse(function, simulate=True, **options)(x), expected, strict=True):
        assert_close(got, precise)


@pytest.mark.parametrize(("shape", "axis"), [((4, 1000), 1), ((2, 300_000), 1), ((20_000, 8), 0)])
def test_variance_is_accurate_at_a_large_mean(shape, axis):
    x = sample(*shape) + np.float32(1000)
    assert_close(simulated(lambda x: wf.var(x, axis=axis), x), x.astype(np.float64).var(axis))


def test_sums_across_blocks_use_no_float_atomics():
    def function(x):
        return wf.sum(x, axis=0), wf.sum(x)

    x = sample(4096, 64)
    assert not re.search(r"\b(atom|red|cp\.reduce)\.\S*f(16|32|64)", ptx_of(function, x))
    for first, second in zip(simulated(function, x), simulated(function, x), strict=True):
        assert first.tobytes() == second.tobytes()


def test_addresses_widen_to_64_bits(tmp_path):
    memory = np.memmap(tmp_path / "sparse", np.int8, "w+", shape=(3, 2**31 + 64))
    x = np.asarray(memory[:, :64])
    x[...] = sample(3, 64, dtype="int8")
    np.testing.assert_array_equal(simulated(lambda x: x + 1, x), x + 1)


def test_indices_widen_to_64_bits():
    got = simulated(lambda: wf.arange(2**40)[2**39 :: 2**35])
    assert got.tolist() == list(range(2**39, 2**40, 2**35))


def test_coordinates_widen_to_64_bits_in_a_small_kernel():
    got = simulated(lambda: wf.arange(0, -100 * 2**26, -(2**26)))
    assert got.tolist() == list(range(0, -100 * 2**26, -(2**26)))


def test_e4m3_saturates_and_e5m2_overflows():
    def function(x):
        return wf.astype(x, wf.float8_e4m3fn), wf.astype(x, wf.float8_e5m2)

    inf, nan = math.inf, math.nan
    e4m3, e5m2 = simulated(function, np.float32([500, 61439, 61440, -1e9, inf, nan]))
    np.testing.assert_array_equal(e4m3.astype(np.float32), [448, 448, 448, -448, 448, nan])
    np.testing.assert_array_equal(e5m2.astype(np.float32), [512, 57344, inf, -inf, inf, nan])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_approximations_stay_below_the_results_rounding(dtype):
    names = "exp", "log", "log1p", "expm1", "tanh", "sin", "cos", "sqrt", "reciprocal"
    x = np.concat([np.geomspace(1e-4, 10, 2000), np.linspace(0.99, 1.01, 48)]).astype(dtype)
    results = simulated(lambda x: [getattr(wf, name)(x) for name in names], x)
    ulps = 4 if dtype == "float32" else 1
    for name, got in zip(names, results, strict=True):
        precise = getattr(np, name)(x.astype(np.float64))
        error = abs(got.astype(np.float64) - precise)
        assert (error <= ulps * float(wf.finfo(dtype).eps) * abs(precise)).all(), name
