"""Every elementwise function and cast, against NumPy and PyTorch."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
import torch

import warpfuse as wf
from language.running import EVERY_TYPE, FLOATS, INTEGERS, evaluated, sample
from warpfuse.reference import RELATIVE_ERROR, assert_close
from warpfuse.tracing import elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 3.0, 20.0, math.inf, -math.inf, math.nan]
COMPARISONS = "equal not_equal less less_equal greater greater_equal "
LOGIC = "logical_and logical_or logical_xor "
CLASSES = "isfinite isinf isnan logical_not "
UNARY_FLOAT = (
    CLASSES
    + "abs acos acosh asin asinh atan atanh cbrt ceil conj cos cosh erf erfc exp exp2 expm1 floor "
    "log log10 log1p log2 negative positive real reciprocal relu "
    "round rsqrt sigmoid sign signbit silu sin sinh sqrt square tan tanh trunc"
).split()
BINARY_FLOAT = (
    COMPARISONS + LOGIC + "add atan2 copysign divide floor_divide fmax fmin fmod hypot logaddexp "
    "maximum minimum multiply pow remainder subtract trunc_divide"
).split()
UNARY_INTEGER = (
    CLASSES + "abs bitwise_invert ceil floor negative positive relu round sign square trunc"
).split()
BINARY_INTEGER = (
    COMPARISONS + LOGIC + "add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift "
    "bitwise_xor floor_divide fmax fmin fmod maximum minimum multiply remainder subtract"
).split()
BINARY_BOOL = (
    COMPARISONS + LOGIC + "add bitwise_and bitwise_or bitwise_xor maximum minimum multiply"
).split()

NOT_IN_NUMPY = {
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: torch.sigmoid(torch.from_numpy(x)).numpy(),
    "silu": lambda x: torch.nn.functional.silu(torch.from_numpy(x)).numpy(),
    "trunc_divide": lambda x, y: np.trunc(x / y),
}


def all_of(names):
    """One function for many operations, which keeps the number of compilations down."""
    return lambda *operands: {name: getattr(wf, name)(*operands) for name in names}


def in_numpy(name, *operands):
    return (NOT_IN_NUMPY.get(name) or getattr(np, name))(*operands)


def rounded(array, dtype):
    if dtype == "float8_e4m3fn":
        array = np.clip(array, -448, 448)
    return array.astype(dtype)


def assert_each_element_close(got, precise, name):
    """To the type's relative error alone: large neighbours excuse nothing."""
    expected = rounded(precise, got.dtype.name).astype(np.float64)
    rtol = RELATIVE_ERROR.get(getattr(wf, got.dtype.name), 0)
    atol = float(ml_dtypes.finfo(got.dtype).smallest_normal) if rtol else 0
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol, atol, err_msg=name)


def check_floats(run, names, dtype, *operands):
    operands = [rounded(np.array(operand), dtype) for operand in operands]
    for name, got in run(all_of(names), *operands).items():
        precise = in_numpy(name, *(operand.astype(np.float64) for operand in operands))
        if precise.dtype == np.bool_:
            np.testing.assert_array_equal(got, precise, name, strict=True)
        else:
            assert got.dtype == dtype, name
            assert_each_element_close(got, precise, name)


def check_exact(run, names, *operands):
    for name, got in run(all_of(names), *operands).items():
        np.testing.assert_array_equal(got, in_numpy(name, *operands), name, strict=True)


def test_every_row_of_the_table_is_tested():
    rows = {name for name in vars(elementwise) if not name.startswith("_")}
    assert rows <= {*UNARY_FLOAT, *BINARY_FLOAT, *UNARY_INTEGER, *BINARY_INTEGER}


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_float(run, dtype):
    check_floats(run, UNARY_FLOAT, dtype, [*EDGES, 1e-4, -1e-4, 0.999, 1.001, *sample(46) * 2])


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_functions_of_two_floats(run, dtype):
    pairs = [*itertools.product(EDGES, EDGES), *sample(60, 2) * 3]
    check_floats(run, BINARY_FLOAT, dtype, *zip(*pairs, strict=True))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions_of_integers(run, dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, 1, 2, 7, limits.bits - 1, limits.bits], dtype)
    edges = np.concat([edges, -edges[2:5], sample(5, dtype=dtype)])
    x, y = (
        grid.ravel() for grid in np.meshgrid(np.append(edges, edges[:1] * 0), edges[edges != 0])
    )
    got = run(lambda x, y: all_of(UNARY_INTEGER)(x) | all_of(BINARY_INTEGER)(x, y), x, y)
    for name in got:
        expected = in_numpy(name, *([x] if name in UNARY_INTEGER else [x, y]))
        np.testing.assert_array_equal(got[name], expected, name, strict=True)


def test_functions_of_bools(run):
    x, y = np.array([[False, False, True, True], [False, True, False, True]])
    check_exact(run, BINARY_BOOL, x, y)
    check_exact(run, ["bitwise_invert", "logical_not", "abs"], x)


def test_integer_powers(run):
    base, exponent = np.meshgrid(np.arange(-4, 5, dtype=np.int8), np.int8([-3, -2, 0, 1, 5, 33]))
    got = run(lambda x, y: (x**y, x**0, x**11, 2**y), base, exponent)
    x, y = torch.from_numpy(base), torch.from_numpy(exponent)
    for ours, theirs in zip(got, (x**y, x**0, x**11, torch.full_like(y, 2) ** y), strict=True):
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)


def test_constant_powers_of_floats(run):
    x, exponents = np.float32([*EDGES, *sample(20)]), (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 2.5)
    for got, exponent in zip(run(lambda x: [x**e for e in exponents], x), exponents, strict=True):
        assert_each_element_close(got, (torch.from_numpy(x).double() ** exponent).numpy(), exponent)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nextafter_steps_in_its_own_type(run, dtype):
    check_exact(run, ["nextafter"], *np.array([*itertools.product(EDGES, EDGES)], dtype).T)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(run, approximate):
    x = np.float32([-1e4, -30, 0, 30, 1e4, *sample(200) * 3])
    expected = torch.nn.functional.gelu(torch.from_numpy(x).double(), approximate=approximate)
    got = run(lambda x: wf.gelu(x, approximate=approximate), x)
    np.testing.assert_allclose(got, expected.numpy(), rtol=2e-5, atol=1e-6)


def test_where_and_clip_broadcast_and_keep_nan(run):
    x, low = np.float32([EDGES] * 3), np.float32([[-1], [0.75], [math.nan]])

    def limited(xp, x, low):
        return xp.clip(x, low, 2), xp.clip(x, max=0.25), xp.where(x > low, 1, low)

    for got, expected in zip(run(limited, wf, x, low), limited(np, x, low), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_operators_are_the_functions():
    def operators(x, y):
        arithmetic = x + y, 3 - x, x * y, x // y, 100 % y, x**2, -x, +x, abs(x), ~x
        bits = x & y, 5 | y, x ^ y, x << 2, 1 << y, x >> y
        return *arithmetic, *bits, x < y, x <= 2, x > y, x >= y, x == y, x != y, np.int32(2) * x

    x, y = np.arange(-6, 6, dtype=np.int32), np.arange(1, 13, dtype=np.int32)
    for got, expected in zip(evaluated(operators, x, y), operators(x, y), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("source", EVERY_TYPE)
def test_casts_between_all_types(run, source):
    # A float that does not fit its integer type has no defined result.
    x = abs(sample(64) * 20).astype(source) if source in FLOATS else sample(64, dtype=source)
    casts = run(lambda x: {name: wf.astype(x, name) for name in EVERY_TYPE}, x)
    for name, got in casts.items():
        by_way_of = np.float32 if name in FLOATS[:-1] else np.float64 if source in FLOATS else name
        expected = rounded(x.astype(by_way_of), name)
        assert got.dtype == name
        np.testing.assert_array_equal(got.astype(by_way_of), expected.astype(by_way_of), name)


def test_negative_floats_truncate_towards_zero(run):
    x = np.float32([-2.9, -0.5, -127.99, 2.9])
    assert run(lambda x: wf.astype(x, wf.int8), x).tolist() == [-2, 0, -127, 2]


def test_bitcast_keeps_the_bits(run):
    x = sample(40, dtype="bfloat16")
    bits, back = run(lambda x: (b := wf.bitcast(x, wf.uint16), wf.bitcast(b ^ 0x8000, x.dtype)), x)
    np.testing.assert_array_equal(bits, x.view(np.uint16), strict=True)
    assert_close(back, -x)


def test_promotion_within_a_kind_is_the_standards():
    kinds = [INTEGERS[:-1], INTEGERS[4:], ["float16", "float32", "float64"]]
    for left, right in (pair for kind in kinds for pair in itertools.product(kind, kind)):
        got = evaluated(wf.add, sample(3, dtype=left), sample(dtype=right))
        assert got.dtype == np.result_type(left, right)


@pytest.mark.parametrize(
    ("left", "right", "joint"),
    [
        ("bfloat16", "float16", "float32"),
        ("float8_e4m3fn", "float8_e5m2", "float16"),
        ("float8_e4m3fn", "bfloat16", "bfloat16"),
        ("int64", "bfloat16", "bfloat16"),
        ("bool", "uint8", "uint8"),
        ("bool", 2, "int64"),
        ("int8", 2, "int8"),
        ("int8", 2.5, "float32"),
        ("float16", 2.5, "float16"),
    ],
)
def test_promotion_beyond_the_standard(left, right, joint):
    other = sample(3, dtype=right) if isinstance(right, str) else right
    assert evaluated(wf.multiply, sample(3, dtype=left), other).dtype == joint


def test_float_functions_take_integers_as_float32():
    quotient, root = evaluated(lambda x: (x / 2, wf.sqrt(x)), np.int16([1, 9]))
    np.testing.assert_array_equal(quotient, np.float32([0.5, 4.5]), strict=True)
    np.testing.assert_array_equal(root, np.float32([1, 3]), strict=True)


def test_a_stored_narrow_float_equals_the_number_it_was_made_from(run):
    x = np.array([0.1, 0.2], "bfloat16")
    assert run(lambda x: x == 0.1, x).tolist() == [True, False]
