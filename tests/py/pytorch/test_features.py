"""What else PyTorch lets a compiled function hold: control flow, subclasses, optimisers."""

import copy

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import DEVICE, OPTIONS, check, compiled, normal
from torch._dynamo.utils import counters
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

from warpfuse.options import Options
from warpfuse.pytorch.partition import partition
from warpfuse.pytorch.support import supported_nodes

pytestmark = pytest.mark.usefixtures("on_evaluator")


def branches(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: F.silu(x), (x,))


def loops(x):
    start = torch.zeros((), device=x.device), x.detach()
    return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.softmax(0)), start)[1]


@torch.compiler.nested_compile_region
def layer(x):
    return F.layer_norm(x.sin(), (4,))


@pytest.mark.parametrize(
    ("function", "inner"),
    [(branches, "sin"), (loops, "exp"), (lambda x: layer(layer(x)), "rsqrt")],
)
def test_graphs_inside_control_flow_are_compiled(function, inner, regions):
    check(function, (normal(3, 4).abs().requires_grad_(),), fallback=True)
    steps = [step for fused, _ in regions for step in fused.function.steps]
    assert getattr(torch.ops.aten, inner).default in {step.operator for step in steps}


def test_a_cast_inside_control_flow_rounds():
    nested = torch.compiler.nested_compile_region(lambda x: x.bfloat16().float() - x)
    check(nested, (normal(8),), exact=True, fallback=True)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (torch.compiler.nested_compile_region(lambda x: F.dropout(x, 0.5)), (512,)),
        (lambda x: F.dropout(x, 0.5), (2,) * 9),
    ],
)
def test_dropout_keeps_its_mask_wherever_it_runs(function, shape):
    x = torch.ones(shape, device=DEVICE, requires_grad=True)
    y = compiled(function, fallback=True)(x)
    y.sum().backward()
    assert torch.equal(x.grad, y)
    assert y.mean().item() == pytest.approx(1, abs=0.2)


def test_nothing_moves_across_an_event():
    def function(x):
        y = x * 2
        torch.ops.streams.record_event(0, 0)
        return y + 1

    graph = make_fx(function, tracing_mode="fake")(normal(3)).graph
    cut = partition(graph, supported_nodes(graph, Options.of(OPTIONS)), DEVICE)
    names = [[node.name for node in group] for group in cut.groups]
    assert names[1:-1] == [["mul"], ["record_event"], ["add"]]


@torch.library.custom_op("warpfuse_tests::count", mutates_args=["x"])
def count(x: torch.Tensor) -> None:
    x.add_(1)


def test_a_custom_operator_that_writes():
    def function(x):
        y = x * 2
        count(x), count(y)
        return x + y

    check(function, (normal(4),), fallback=True)


def test_function_transforms():
    check(torch.vmap(torch.func.grad(lambda row: row.softmax(0)[0])), (normal(3, 4),))


def test_a_tensor_subclass():
    pair = TwoTensor(normal(3), normal(3))
    got = compiled(lambda x: x.sin() + 1)(pair)
    torch.testing.assert_close((got.a, got.b), (pair.a.sin() + 1, pair.b.sin() + 1))


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_an_optimiser_follows_its_schedule_without_compiling(kind):
    ours = [normal(5, grad=True), normal(2, 3, grad=True)]
    eager = copy.deepcopy(ours)
    optimisers = [kind(each, weight_decay=0.1, foreach=True) for each in (ours, eager)]
    step = torch.compile(lambda: optimisers[0].step(), backend="warpfuse", options=OPTIONS)
    graphs = []
    for rate in (0.1, 0.05, 0.02, 0.01):
        for one, other in zip(ours, eager, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for each in optimisers:
            each.param_groups[0]["lr"] = rate
        step(), optimisers[1].step()
        torch.testing.assert_close(ours, eager)
        graphs.append(counters["stats"]["unique_graphs"])
    assert graphs[1] == graphs[-1]
