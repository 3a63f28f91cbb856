"""Types, roundings and special values."""

import math

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import check, compiled, integers, normal, tensor, trace_of

import warpfuse as wf

BF16 = torch.bfloat16


def test_nan_wins_every_minimum_and_maximum():
    def extremes(x, y):
        return x.minimum(y), x.clamp(-1, 1), F.relu(x), x.max(), x.min(), x.argmax()

    x, y = tensor([2, -3, math.nan, 0.5], BF16), tensor([1, math.nan, 0, 4], BF16)
    check(extremes, (x, y), exact=True)


def test_infinities_are_data():
    check(lambda x: x.amax(0) / 3, (tensor([-math.inf] * 5),), exact=True)
    scores = normal(3, 20000)
    scores[0, :-2], scores[2] = -math.inf, -math.inf
    check(lambda x: x.softmax(1), (scores,))


def test_softmax_of_a_huge_multiple_stays_finite():
    check(lambda x: torch.softmax(x * 3e15, 1), (normal(6, 12),))


@pytest.mark.parametrize("training", [False, True])
def test_a_users_cast_rounds(training):
    x = tensor([1 + 2**-12] * 40).requires_grad_(training)
    check(lambda x: x - x.half().float(), (x,), exact=True)


def test_a_decompositions_cast_does_not_round(regions):
    check(lambda x: F.silu(F.layer_norm(x, (64,))).softmax(1) * 3, (normal(4, 64, dtype=BF16),))
    [call] = regions
    assert [node.op for node in trace_of(*call).graph.nodes()].count("arith.truncf") == 1


def test_the_gradient_finds_a_maximum_that_was_saved_rounded():
    x = normal(8, 64, dtype=BF16, grad=True)
    ours = compiled(lambda x: (x * 1.7).amax(1))
    (got,), (expected,) = (torch.autograd.grad(y.sum(), x) for y in (ours(x), (x * 1.7).amax(1)))
    torch.testing.assert_close(got, expected)


def test_a_number_is_compared_in_the_tensors_type():
    check(lambda x: (x == 0.1, x > 0.1), (tensor([0.1, 0.2, 0.0], BF16),), exact=True)


def test_integer_division_with_every_pair_of_signs():
    def divisions(x, y):
        return x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc")

    check(divisions, (integers(-50, 50, 4, 16), tensor([[-7], [-2], [3], [5]], torch.int64)))


def test_floats_truncate_towards_zero():
    check(lambda x: (x.to(torch.int16), x.bool()), (normal(50, dtype=BF16) * 20,), exact=True)


def test_counts_of_booleans_do_not_wrap():
    check(lambda x: F.pad((x >= 0).sum(1), (0, 2), value=7), (integers(0, 9, 2, 9000),))


def test_a_tensor_without_axes_does_not_widen_the_result():
    check(lambda x, s: x * s, (normal(9, dtype=BF16), tensor(2.0, torch.float64)), exact=True)
    check(lambda x, s: x + s, (integers(0, 99, 9, dtype=torch.uint8), tensor(200, torch.int64)))


@pytest.mark.parametrize(
    "options", [{}, {"ignore_index": 2, "reduction": "none"}, {"label_smoothing": 0.1}]
)
def test_cross_entropy_and_its_gradient_fuse(options, regions):
    targets = tensor([3, 2, 0, options.get("ignore_index", -100), 100, 2], torch.int64)
    check(lambda x, t: F.cross_entropy(x, t, **options), (normal(6, 101, grad=True), targets))
    assert len(regions) == 2


def test_cross_entropy_with_class_weights_and_positions():
    call = normal(2, 5, 3, grad=True), integers(0, 5, 2, 3), normal(5).abs()
    check(F.cross_entropy, call)


def test_the_gradient_of_cross_entropy_sums_no_row(on_evaluator, regions):
    check(F.cross_entropy, (normal(6, 101, grad=True), integers(0, 101, 6)))
    sums = [node for node in trace_of(*regions[1]).graph.nodes() if node.op == "fusion.reduce"]
    assert all(len(node.operands[0].shape) == 1 for node in sums)


@pytest.mark.parametrize(
    "function",
    [F.cross_entropy, lambda x, t: x.scatter(1, t[:, None], 1.0), lambda x, t: F.embedding(t, x)],
)
def test_an_index_out_of_range_is_an_error(function):
    with pytest.raises(wf.Error, match="index"):
        compiled(function)(normal(2, 4), tensor([1, 4], torch.int64))
        wf.synchronize()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: F.layer_norm(x, x.shape[-1:], w[:, None].expand(6, 16).sum(0)),
        lambda x, w: F.group_norm(x, 2, w, w * 2),
        lambda x, w: F.batch_norm(x, None, None, w, w * 2, training=True),
        lambda x, w: F.gelu(x * w[:, None]).softmax(1),
    ],
)
def test_gradients_of_normalisations(function):
    check(function, (normal(3, 6, 16, grad=True), normal(6, grad=True)))


def test_autocast_gives_eagers_types():
    def block(x, weight):
        with torch.autocast(x.device.type, BF16):
            hidden = F.gelu(F.linear(x, weight))
            return hidden, F.mse_loss(hidden, x)

    x, weight = normal(8, 32), normal(32, 32, grad=True)
    got, expected = compiled(block, fallback=True)(x, weight), block(x, weight)
    torch.testing.assert_close(got[0], expected[0])
    torch.testing.assert_close(got[1], expected[1], rtol=8e-3, atol=0)
