"""Creation, manipulation, indexing, reductions and products, against NumPy's own."""

import math

import numpy as np
import pytest
import torch

import warpfuse as wf
from language.running import EVERY_TYPE, FLOATS, sample
from warpfuse.reference import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(run, function, *arrays):
    """`function` takes the namespace first. NumPy computes floats in float64."""
    got = run(function, wf, *arrays)
    wide = [x.astype(np.float64) if x.dtype.name in FLOATS else x for x in arrays]
    for number, (ours, theirs) in enumerate(zip(got, function(np, *wide), strict=True)):
        assert ours.dtype == theirs.dtype or theirs.dtype == np.float64, number
        assert_close(ours, theirs, f"result {number}")


def shapes(xp, x):
    return (
        xp.reshape(x, (10, -1)),
        xp.reshape(xp.permute_dims(x, (2, 0, 1)), (-1,)),
        xp.moveaxis(x, (0, 1), (2, 0)),
        xp.squeeze(xp.expand_dims(x, axis=-2), axis=2),
        xp.broadcast_to(x[:, :1], (2, 4, 3, 6)),
        *xp.broadcast_arrays(x[0, 0], x[1, :, :1]),
        x.mT,
        x[1].T,
    )


def subscripts(xp, x):
    return x[1], x[-1, 2, 3], x[..., None, 1::2], x[::-1, 4:0:-3], x[None, :9, ..., -2], x[2:2]


def joins(xp, x):
    return (
        xp.concat([x, x[:1] * 2, x[:0]]),
        xp.concat([x, x[..., 1:3]], axis=-1),
        xp.concat([x[0], x[1, 0]], axis=None),
        xp.stack([x, -x], axis=2),
        *xp.unstack(x, axis=1)[3:],
        xp.pad(x, ((0, 1), (2, 0), (1, 3))),
    )


def rearrangements(xp, x):
    return (
        xp.flip(x),
        xp.flip(x, axis=1),
        xp.roll(x, 7),
        xp.roll(x, (1, -8), axis=(0, 2)),
        xp.repeat(x, 3, axis=1),
        xp.tile(x, (2, 1, 1, 3)),
        xp.tril(x, k=1),
        xp.triu(x),
        xp.diff(x, n=2, axis=1, prepend=x[:, :1]),
    )


def creations(xp, x):
    return (
        xp.arange(3, 40, 7),
        xp.arange(5, -5, -3, dtype=xp.int8),
        xp.arange(0.5, 2, 0.25),
        xp.arange(4, 2),
        xp.linspace(-1, 2, 7),
        xp.eye(3, 5, k=1),
        xp.full((2, 3), 7),
        xp.zeros((), dtype=xp.bool) | xp.ones(3, dtype=xp.bool),
        xp.full_like(x, 2.5) + xp.ones_like(x) + xp.zeros_like(x),
        xp.asarray([[1, 2], [3, 4]]),
        *xp.meshgrid(x[0, 0], x[0, :, 0]),
    )


def statistics(xp, x):
    return (
        xp.mean(x, axis=(0, 2)),
        xp.mean(x),
        xp.var(x, axis=1, keepdims=True),
        xp.std(x, axis=-1, correction=1),
        xp.sum(x, axis=()),
        xp.vecdot(x, x[0]),
    )


@pytest.mark.parametrize(
    "function", [shapes, subscripts, joins, rearrangements, creations, statistics]
)
def test_agrees_with_numpy(run, function):
    check(run, function, sample(4, 5, 6))


@pytest.mark.parametrize("dtype", sorted(set(EVERY_TYPE) - {"float8_e4m3fn", "float8_e5m2"}))
def test_reductions_of_each_type(run, dtype):
    def reductions(xp, x):
        names = "sum", "min", "max", "argmin", "argmax", "any", "all", "count_nonzero"
        return [xp.prod(x[:, :5], axis=1), *(getattr(xp, name)(x, axis=1) for name in names)]

    x = sample(6, 37, dtype=dtype)
    x[0], x[1, 20:] = 0, x[1, :17]  # Ties go to the first.
    check(run, reductions, x)


def test_reductions_over_any_axes(run):
    def reductions(xp, x):
        sums = [xp.sum(x, axis=axes) for axes in (None, 0, 1, (0, 2), (2, 1))]
        return *sums, xp.argmax(x), xp.argmin(x, axis=0, keepdims=True), xp.max(x, keepdims=True)

    check(run, reductions, sample(4, 5, 6))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_argmax_finds_the_first_nan_and_takes_zeros_as_equal(run, dtype):
    nan, inf = math.nan, math.inf
    rows = [
        [1, inf, nan, nan],
        [-0.0, 0.0, -0.0, 0.0],
        [0.0, -0.0, 0.0, 0],
        [-inf] * 4,
        [-nan, 2, nan, 3],
    ]
    check(run, lambda xp, x: (xp.argmax(x, axis=1), xp.argmin(x, axis=1)), np.array(rows, dtype))


def test_reductions_of_nothing(run):
    def reductions(xp, x):
        names = "sum", "prod", "any", "all", "mean"
        return xp.max(x, axis=0), *(getattr(xp, name)(x, axis=1) for name in names)

    check(run, reductions, sample(3, 0))


def test_softmax_family(run):
    x = sample(5, 40) * 30
    x[0, :35], x[1], x[2, 3] = -math.inf, -math.inf, math.inf
    names = [(name, axis) for name in ("softmax", "log_softmax", "logsumexp") for axis in (0, 1)]
    got = run(lambda x: [getattr(wf, name)(x, axis) for name, axis in names], x)
    for ours, (name, axis) in zip(got, names, strict=True):
        assert_close(ours, getattr(torch, name)(torch.from_numpy(x).double(), axis).numpy(), name)


def test_gathers(run):
    def gathers(xp, x, rows, picks):
        return (
            xp.take(x, rows, axis=0),
            xp.take(x, picks, axis=1),
            xp.take(x, rows),
            xp.take_along_axis(x, picks, axis=1),
            x[rows],
            x[1:3, ..., rows],
            x[rows, picks[:, 0]],
        )

    rows = np.int32([3, -1, 0, 0, 2, -5])
    check(run, gathers, sample(6, 9), rows, sample(6, 4, dtype="uint8") % 9)


def test_embedding(run):
    table, tokens = sample(50, 24, dtype="bfloat16"), sample(3, 7, dtype="int64") % 50
    np.testing.assert_array_equal(run(wf.embedding, table, tokens), table[tokens], strict=True)


def test_pad_with_a_value(run):
    x = sample(3, 4, dtype="float16")
    got = run(lambda x: (wf.pad(x, 1, -math.inf), wf.pad(x * 2, ((0, 0), (2, 0)), x[0, 0])), x)
    assert_close(got[0], np.pad(x, 1, constant_values=-math.inf))
    assert_close(got[1], np.pad(x * 2, ((0, 0), (2, 0)), constant_values=x[0, 0]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int32"])
def test_matrix_products(run, dtype):
    def products(xp, a, b):
        vectors = a[0, 0] @ b, a @ b[0, :, 0], a[0, 0] @ a[1, 1]
        return a @ b[0], a[:, None] @ b, *vectors, xp.tensordot(a, b, axes=((0, 2), (0, 1)))

    check(run, products, sample(2, 5, 16, dtype=dtype), sample(2, 16, 8, dtype=dtype))
