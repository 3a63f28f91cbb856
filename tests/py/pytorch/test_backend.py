"""Fallback, recompilation, randomness and the cut into regions."""

import contextlib
import logging
import math
import traceback

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import (
    DEVICE,
    check,
    compiled,
    evaluate_call,
    integers,
    normal,
    tensor,
    trace_of,
)
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

from warpfuse import cache
from warpfuse.pytorch.linking import Call

RATES = [0.1, 0.2, 0.7, 0.8]


def sorts(x):
    return (x * 2).sort().values + 1


def test_the_rest_fuses_around_what_stays(stayed, regions, caplog):
    check(sorts, (normal(3, 9),), exact=True, fallback=True)
    assert stayed() == {"sort"}
    assert len(regions) == 2
    line = sorts.__code__.co_firstlineno + 1
    assert f"test_backend.py:{line}: aten.sort.default stays in PyTorch: " in caplog.text


def test_the_log_is_off_by_default():
    assert not logging.getLogger("warpfuse.pytorch").isEnabledFor(logging.INFO)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (sorts, r"test_backend.py:\d+: cannot compile aten.sort"),
        (lambda x: x.view(3, 9, *[1] * 7) + 1, "more than 8 axes"),
        (lambda x: x * 1j, "no type torch.complex64"),
        (lambda x: x.scatter(1, (x > 0).long(), 1), "one index for each row"),
    ],
)
def test_without_fallback_the_error_names_the_cause(function, cause):
    with pytest.raises(BackendCompilerFailed, match=cause):
        compiled(function)(normal(3, 9))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"options": {"simulated": True}}, "no option"), ({"mode": "max-autotune"}, "Inductor's")],
)
def test_unknown_settings_are_refused(settings, cause):
    with pytest.raises(BackendCompilerFailed, match=cause):
        torch.compile(sorts, backend="warpfuse", **settings)(normal(3))


def test_cpu_tensors_stay_in_pytorch_without_the_simulator(stayed):
    x = torch.randn(5)
    got = torch.compile(lambda x: F.dropout(x.exp(), 0.0), backend="warpfuse")(x)
    assert torch.equal(got, x.exp())
    assert "exp" in stayed()


def test_convolutions_train_around_our_kernels(on_evaluator):
    def block(x, weight, gain):
        y = F.batch_norm(F.conv2d(x, weight), None, None, gain, training=True)
        return F.max_pool2d(y.relu(), 2).flatten(1)

    image = normal(2, 4, 8, 8).contiguous(memory_format=torch.channels_last)
    check(block, (image, normal(6, 4, 3, 3, grad=True), normal(6, grad=True)), fallback=True)


def test_equal_layers_share_their_regions(on_evaluator, regions):
    def layers(x, *weights):
        for weight in weights:
            x = x + F.silu(F.rms_norm(x, (16,), eps=1e-5) @ weight)
        return x

    counts = []
    for depth in (4, 8):
        regions.clear()
        weights = [(normal(16, 16) / 4).requires_grad_() for _ in range(depth)]
        check(layers, (normal(8, 16), *weights), fallback=True)
        assert len(regions) == 2 * depth + 1
        counts.append(len({trace_of(*call).key for call in regions}))
    assert counts[0] == counts[1]


def test_the_order_of_operands_makes_no_new_region(on_evaluator, regions):
    def function(x, weight):
        x = (x + (x @ weight).sin()).cumsum(0)
        return (x @ weight).sin() + x

    check(function, (normal(4, 4), normal(4, 4)), fallback=True)
    first, second = (trace_of(*call).key for call in regions)
    assert first == second


@pytest.mark.parametrize("dynamic", [True, None])
def test_new_batch_sizes_compile_nothing(dynamic):
    def function(x, gain):
        flat = x.transpose(0, 1).reshape(-1, 64)
        return (F.layer_norm(flat, (64,), gain) / x.shape[0]).mean(1), x.transpose(1, 2) * 2

    def call(batch):
        return normal(batch, 2, 64, grad=True), normal(64)

    ours = check(function, call(17), call(19), dynamic=dynamic)
    before = counters["stats"]["unique_graphs"], cache.statistics.compilations
    for batch in (21, 23):
        args = call(batch)
        torch.testing.assert_close(ours(*args), function(*args))
    assert (counters["stats"]["unique_graphs"], cache.statistics.compilations) == before


def test_sizes_that_depend_on_data(on_evaluator):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        calls = [(normal(9, 4),), (normal(9, 4) + 1,)]
        check(lambda x: (x[x[:, 0] > 0].t() * 2).cos(), *calls, fallback=True)


@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        (lambda x, rate: x * rate, RATES),
        (lambda x, rate: x.clone().sub_(x, alpha=rate), RATES),
        (lambda x, rate: x.lerp(x.sin(), rate), RATES),
        (lambda x, rate: x.mul(1 - rate / 10).addcdiv_(x, x.exp(), value=-rate), RATES),
        (lambda x, rate: torch._foreach_add([x, x.sin()], [x, x], alpha=-rate), RATES),
        (lambda x, rate: x.clamp(-rate, rate).masked_fill(x > 1, math.sqrt(rate)), RATES),
        (lambda x, rate: torch.where(x < rate, x.abs() ** rate, torch.full_like(x, rate)), RATES),
        (lambda x, step: x / (1 - 0.9**step), [2, 3, 4, 5]),
        (lambda x, step: x + torch.arange(step, step + 8, device=x.device), [2, 3, 4, 5]),
        (lambda x, rate: x * rate.sqrt(), [torch.tensor(n / 8) for n in range(1, 5)]),
    ],
)
def test_a_changing_number_compiles_nothing(function, numbers):
    x = normal(8)
    ours = check(function, *((x, number) for number in numbers[:2]))
    before = counters["stats"]["unique_graphs"], cache.statistics.compilations
    for number in numbers[2:]:
        torch.testing.assert_close(ours(x, number), function(x, number))
    assert (counters["stats"]["unique_graphs"], cache.statistics.compilations) == before


def test_a_changing_number_compiles_no_new_backward_pass(on_evaluator):
    def function(x, rate):
        return torch.add(x, F.leaky_relu(x, rate), alpha=1 - rate).clamp(max=rate)

    before = counters["stats"]["unique_graphs"]
    check(function, *((normal(8, grad=True), rate) for rate in RATES))
    assert counters["stats"]["unique_graphs"] == before + 2


def test_a_changing_number_promotes_as_a_python_number(on_evaluator):
    def function(x, small, rate, bound):
        return x == rate, small.clamp(max=bound), small * rate

    calls = (
        (tensor(rate), integers(0, 100, 9, dtype=torch.int8), rate, bound)
        for rate, bound in zip([0.1, 0.2, 0.3], [20, 30, 40], strict=True)
    )
    check(function, *calls, exact=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, rate: F.interpolate(x[None, None], scale_factor=10 * rate) * 2,
        lambda x, rate: torch.arange(0, 1, rate, device=DEVICE).sum() + x[: int(10 * rate)].sum(),
        lambda x, rate: F.layer_norm(x, (8,), eps=rate) * math.exp(rate),
    ],
)
def test_a_number_that_is_compiled_in_is_never_stale(function, on_evaluator):
    check(function, *((normal(8), rate) for rate in RATES), fallback=True)


@pytest.mark.parametrize(
    ("function", "is_wrapped"),
    [
        (lambda x: x.sin(), False),
        (lambda x: x.sin().sort().values, True),
        (lambda x: x.sin_() * 2, True),
        (lambda x: (x[1:], x.sin()), True),
    ],
)
def test_a_plain_graph_is_called_without_autograds_wrapper(function, is_wrapped, monkeypatch):
    callers = set()

    def noting(call, args):
        callers.update(frame.name for frame in traceback.extract_stack())
        return evaluate_call(call, args)

    monkeypatch.setattr(Call, "run", noting)
    check(function, (normal(5),), (normal(5),), fallback=True)
    assert ("runtime_wrapper" in callers) == is_wrapped


def test_a_result_without_a_gradient_of_an_input_with_one():
    check(torch.argmax, (normal(5, grad=True),), (normal(7, grad=True),), dynamic=True)


def test_a_graph_that_turns_gradients_off_leaves_them_off(on_evaluator):
    def function(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        compiled(function)(normal(3))
        assert not torch.is_grad_enabled()


@contextlib.contextmanager
def saved_tensors():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        yield saved


def test_a_layer_norm_saves_the_sum_that_is_stored_anyway(on_evaluator):
    ours = compiled(lambda x, y, gain: (total := x + y, F.layer_norm(total, (64,), gain, gain)))
    with saved_tensors() as saved:
        total, _ = ours(normal(8, 64, grad=True), normal(8, 64), normal(64, grad=True))
    assert [each.data_ptr() for each in saved if each.shape == (8, 64)] == [total.data_ptr()]


def test_dropout_saves_its_seed_and_no_mask():
    ours, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(64, 64, device=DEVICE)
    with saved_tensors() as saved:
        y = ours(x.requires_grad_())
    y.sum().backward()
    assert [(each.dtype, each.numel()) for each in saved] == [(torch.int64, 1)]
    assert torch.equal(x.grad, y)
    torch.testing.assert_close(y.unique(), torch.tensor([0, 4 / 3], device=DEVICE))
    assert (y == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)


def test_random_numbers_follow_the_seed_and_differ_between_draws(on_evaluator):
    ours = compiled(lambda x: (torch.rand_like(x), torch.rand_like(x), torch.randn_like(x)))
    x = normal(20000)
    torch.manual_seed(7)
    first, second = ours(x), ours(x)
    torch.manual_seed(7)
    assert all(map(torch.equal, ours(x), first))
    correlations = torch.stack([*first, *second]).corrcoef() - torch.eye(6, device=DEVICE)
    assert correlations.abs().max() < 0.03
    moments = [moment.item() for y in first[1:] for moment in (y.mean(), y.var())]
    assert moments == pytest.approx([0.5, 1 / 12, 0, 1], abs=0.03)


def test_checkpointing_draws_the_same_mask_again(on_evaluator):
    def block(x):
        return F.dropout(x, 0.5) * x

    x = torch.ones(500, device=DEVICE, requires_grad=True)
    y = compiled(lambda x: checkpoint(block, x, use_reentrant=False), fallback=True)(x)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)


def test_a_second_backward_pass(on_evaluator):
    x = normal(9, grad=True)
    loss = compiled(lambda x: x.sin().sum())(x)
    loss.backward(retain_graph=True)
    loss.backward()
    torch.testing.assert_close(x.grad, 2 * x.cos())


def test_a_function_of_no_tensors():
    check(lambda: torch.arange(5, device=DEVICE) * 3, (), exact=True)


def test_embeddings_fuse_and_their_gradient_stays(stayed, on_evaluator):
    call = integers(0, 7, 2, 3), normal(7, 8, grad=True)
    check(lambda ids, table: F.embedding(ids, table).tanh(), call, fallback=True)
    assert stayed() == {"embedding_dense_backward"}
