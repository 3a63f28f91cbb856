"""PyTorch's own samples for the operators of the table, and for those that we decompose.

Each sample is run eagerly, forward and backward, and every ATen call that it makes is one case.
"""

import collections
import contextlib
import functools
import itertools
import random
from typing import Any, NamedTuple

import pytest
import torch
from pytorch.harness import (
    DEVICE,
    OPTIONS,
    assert_near,
    assert_same_kind,
    integers,
    normal,
    tensor,
    twins,
)
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from warpfuse.options import Options
from warpfuse.pytorch.backend import compile_aten_graph
from warpfuse.pytorch.decompositions import decompositions
from warpfuse.pytorch.linking import INFERENCE
from warpfuse.pytorch.operators import RULES, SCATTERS, VIEWS

aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore")

SETTINGS = Options.of({**OPTIONS, "fallback": False})
DECOMPOSITIONS = decompositions(SETTINGS, DEVICE)
TYPES = (
    *(torch.float32, torch.int64, torch.bfloat16, torch.float64),
    *(torch.uint8, torch.bool, torch.float16, torch.int32),
)
UNDEFINED = {aten.empty, aten.empty_strided, aten.empty_permuted, aten.empty_like, aten.new_empty}
SUMS = (aten.sum.default, aten.sum.dim_IntList, aten.mean.default, aten.mean.dim)
CHECKED = {
    operator
    for operator in (*RULES, *DECOMPOSITIONS)
    if operator.namespace == "aten"
    and operator.overloadpacket not in UNDEFINED
    and torch.Tag.nondeterministic_seeded not in operator.tags
    and not operator._schema.is_mutable
}
NAMES = {operator.overloadpacket.__name__.strip("_") for operator in CHECKED} | {
    *("batch_norm", "cross_entropy", "getitem", "group_norm", "layer_norm", "nll_loss"),
    *("logsigmoid", "prelu", "rms_norm", "to"),
}
OPINFOS = {
    info.formatted_name: info for info in op_db if info.name.split(".")[-1].strip("_") in NAMES
}


class Case(NamedTuple):
    operator: Any
    args: tuple
    kwargs: dict


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.cases = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        is_plain = all(x.layout is torch.strided and not x._is_zerotensor() for x in leaves)
        if operator in CHECKED and is_plain:
            outline = tree_map_only(torch.Tensor, lambda x: (x.shape, x.stride(), x.dtype), args)
            key = repr((operator, outline, kwargs))
            self.cases.setdefault(key, Case(operator, *twins((args, kwargs))))
        return operator(*args, **kwargs)


@functools.cache
def cases_of(name, dtype, limit=None):
    info, recorder = OPINFOS[name], Recorder()
    if not info.supports_dtype(dtype, DEVICE):
        return []
    differentiable = dtype is torch.float32 and info.supports_autograd
    samples = info.sample_inputs(DEVICE, dtype, requires_grad=differentiable)
    for sample in itertools.islice(samples, limit):
        # A few samples for CUDA mix types, which eager itself refuses.
        with recorder, contextlib.suppress(RuntimeError):
            results = tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
            for result in results:
                if getattr(result, "requires_grad", False):
                    result.backward(torch.rand_like(result), retain_graph=True)
    recorded = tree_map_only(torch.Tensor, torch.Tensor.detach, list(recorder.cases.values()))
    return [each for case in recorded for each in spellings(case) if is_ours(each)]


def spellings(case):
    """The case, and the same call of each overload that Python's functions never reach."""
    yield case
    packet = case.operator.overloadpacket
    for other in (getattr(packet, overload) for overload in packet.overloads()):
        if other in RULES and other is not case.operator:
            numbers = tuple(
                x.item() if torch.is_tensor(x) and not x.ndim and "number" in str(each.type) else x
                for x, each in zip(case.args, other._schema.arguments, strict=False)
            )
            with contextlib.suppress(RuntimeError, IndexError, TypeError):
                other(*numbers, **case.kwargs)
                yield Case(other, numbers, case.kwargs)


def is_ours(case):
    operator, args, kwargs = case
    leaves = tree_leaves((args, kwargs, operator(*args, **kwargs)))
    tensors = [x for x in leaves if torch.is_tensor(x)]
    if any(x.is_complex() or x.device.type != DEVICE for x in tensors):
        return False
    if operator in SCATTERS:
        x, dim, indices = args[:3]
        return x.ndim > 0 and indices.shape == x.sum(dim, keepdim=True).shape
    if operator is aten.index.Tensor:
        return not any(x is not None and x.dtype in (torch.bool, torch.uint8) for x in args[1])
    return not any(isinstance(x, complex) for x in leaves)


def run(case):
    leaves, structure = tree_flatten((case.args, case.kwargs))
    places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(place, leaf) for place, leaf in enumerate(leaves)]
        args, kwargs = tree_unflatten(filled, structure)
        results = [x for x in tree_leaves(case.operator(*args, **kwargs)) if x is not None]
        # A view that nothing reads would be left to PyTorch.
        return [x.clone() for x in results] if case.operator in VIEWS else results

    tensors = [leaves[place] for place in places]
    with enable_python_dispatcher():
        functional = torch.func.functionalize(function)
        module = make_fx(functional, DECOMPOSITIONS, tracing_mode="fake")(*tensors)
    ours = compile_aten_graph(SETTINGS, INFERENCE, module, tensors)(list(twins(tensors)))
    eager = function(*twins(tensors))
    assert len(ours) == len(eager)
    for position, (got, expected) in enumerate(zip(ours, eager, strict=True)):
        assert_same_kind(got, expected)
        if not got.is_floating_point():
            torch.testing.assert_close(got, expected, rtol=0, atol=0)
            continue
        try:
            assert_near(got, expected)
        except AssertionError:  # Eager rounds too, and more often.
            precise = function(*twins(tensors, widen=True))[position]
            if any(node.target in SUMS for node in module.graph.nodes):
                doubt = effect_of_rounding(lambda *xs, at=position: function(*xs)[at], tensors)
                # As near to `got` as that doubt reaches. It shows only where a sum cancels.
                precise = precise + (got - precise).nan_to_num(0, 0, 0).clamp(-doubt, doubt)
            assert_near(got, precise)


def effect_of_rounding(function, tensors):
    """How far the exact result moves if each input is off by four last bits of the arithmetic."""
    is_double = any(x.dtype is torch.float64 for x in tensors)
    error = 4 * torch.finfo(torch.float64 if is_double else torch.float32).eps
    generator = torch.Generator(DEVICE).manual_seed(0)

    def nudged(x):
        signs = torch.randint(2, x.shape, generator=generator, device=DEVICE).to(x) * 2 - 1
        return x + x * signs * error if x.is_floating_point() else x

    wide = twins(tensors, widen=True)
    moves = [(function(*map(nudged, wide)) - function(*wide)).abs() for _ in range(8)]
    return torch.stack(moves).nan_to_num(0, 0, 0).amax(0)


def run_all(cases):
    failures = []
    for case in cases:
        try:
            run(case)
        except Exception as error:
            outline = tree_map_only(torch.Tensor, lambda x: (*x.shape, x.dtype), tuple(case))
            failures.append(f"{outline}: {' '.join(str(error).split())[:300]}")
    assert not failures, f"{len(failures)} of {len(cases)} failed:\n" + "\n".join(failures[:5])


def handmade_cases():
    """For the operators that no sample reaches, or only in a form that stays in PyTorch."""
    x, counts, rows = normal(3, 4), integers(0, 8, 3, 4), integers(0, 4, 3, 1)
    calls = [
        *((aten.alias.default, x), (aten.lift_fresh_copy.default, x)),
        (aten.true_divide.Tensor, counts, x),
        *((aten.copy.default, x, counts[0]), (aten.clamp.default, x, -0.5, 0.25)),
        *((aten.scatter.value, x, 1, rows, 2.5), (aten.scatter_add.default, x, 1, rows, x + 1)),
        *((shift.Tensor, counts * 99, counts) for shift in (aten.__lshift__, aten.__rshift__)),
        *((shift.Scalar, counts - 4, 2) for shift in (aten.__lshift__, aten.__rshift__)),
    ]
    return [Case(operator, tuple(args), {}) for operator, *args in calls]


@functools.cache
def cases_by_operator():
    """From the first few samples, in two types."""
    cases = collections.defaultdict(list)
    sampled = (
        case for name in OPINFOS for dtype in TYPES[:2] for case in cases_of(name, dtype, 12)
    )
    for case in (*sampled, *handmade_cases()):
        cases[case.operator].append(case)
    return cases


def drawn(operators, count):
    cases, generator = cases_by_operator(), random.Random(0)
    pools = [cases[operator] for operator in sorted(operators, key=str) if operator in cases]
    return [case for pool in pools for case in generator.sample(pool, min(count, len(pool)))]


def test_every_operator_of_the_table_has_samples():
    assert CHECKED & set(RULES) <= set(cases_by_operator())


def test_the_table_covers_the_pointwise_reduction_and_view_operators_of_core_aten():
    kinds = {torch.Tag.pointwise, torch.Tag.reduction}
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    parts = (name.partition(".") for namespace, _, name in names if namespace == "aten")
    operators = (getattr(getattr(aten, name), overload or "default") for name, _, overload in parts)
    missing = {
        operator
        for operator in operators
        if torch.Tag.core in operator.tags and (kinds & set(operator.tags) or operator.is_view)
        if operator not in {*RULES, *DECOMPOSITIONS} and not operator._schema.is_mutable
        if not operator.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    }
    # PyTorch takes these two views for us, which costs no kernel and is allowed without fallback.
    assert missing == {aten.as_strided.default, aten.diagonal.default}


def test_some_samples_of_each_operator_translate(on_evaluator):
    run_all(drawn(CHECKED, 2))


def test_some_samples_run():
    run_all(random.Random(0).sample(drawn(RULES, 1), 40))


def test_a_gradient_that_cancels_is_as_near_as_its_inputs_allow():
    x, grad = normal(1, 2) * 9, normal(1, 2)
    _, mean, rstd = aten.native_group_norm(x, None, None, 1, 2, 1, 1, 1e-5)
    args = grad, x, mean, rstd, None, 1, 2, 1, 1, [True, False, False]
    run(Case(aten.native_group_norm_backward.default, args, {}))


def test_the_allowance_for_cancelling_hides_no_wrong_sum(on_evaluator, monkeypatch):
    rule = RULES[aten.sum.default]
    monkeypatch.setitem(RULES, aten.sum.default, lambda *args: rule(*args) + 1e-5)
    with pytest.raises(AssertionError):
        run(Case(aten.sum.default, (tensor([1, -1]),), {}))


@pytest.mark.slow
@pytest.mark.parametrize("name", OPINFOS)
def test_every_sample_translates(name, on_evaluator):
    run_all([case for dtype in TYPES for case in cases_of(name, dtype)])


@pytest.mark.slow
@pytest.mark.parametrize("name", OPINFOS)
def test_every_sample_runs(name):
    run_all([case for dtype in TYPES for case in cases_of(name, dtype)])
