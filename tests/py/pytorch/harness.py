"""Compiles PyTorch functions, and compares them with eager. On a GPU if there is one."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import warpfuse as wf
from warpfuse.pytorch.rules import OUR_TYPE
from warpfuse.reference import RELATIVE_ERROR, evaluate

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
OPTIONS = {"simulate": DEVICE == "cpu"}


class Reached(Exception):
    """Holds a region and its arguments, in place of running it."""


def compiled(function, *, dynamic=None, **options):
    options = {**OPTIONS, "fallback": False, **options}
    # Through a new function, since Dynamo skips PyTorch's own.
    return torch.compile(
        lambda *args, **kwargs: function(*args, **kwargs),
        backend="warpfuse",
        fullgraph=True,
        dynamic=dynamic,
        options=options,
    )


def normal(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape).to(DEVICE, dtype).requires_grad_(grad)


def integers(low, high, *shape, dtype=torch.int64):
    return torch.randint(low, high, shape).to(DEVICE, dtype)


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def whole_storage(x):
    return torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage())


def twins(args, widen=False):
    """Copies with the same strides, offsets and sharing of memory."""
    storages = {}

    def twin(x):
        dtype = torch.float64 if widen and x.is_floating_point() else x.dtype
        key = x.untyped_storage()._cdata
        storage = storages.setdefault(key, whole_storage(x.detach()).to(dtype, copy=True))
        copy = storage.as_strided(x.shape, x.stride(), x.storage_offset())
        return copy.detach().requires_grad_() if x.requires_grad else copy

    return tree_map_only(torch.Tensor, twin, args)


def assert_same_kind(got, eager):
    assert (got.dtype, got.shape, got.device) == (eager.dtype, eager.shape, eager.device)
    axes = [axis for axis, extent in enumerate(eager.shape) if extent > 1 and eager.numel()]
    assert [got.stride(axis) for axis in axes] == [eager.stride(axis) for axis in axes]


def assert_near(got, precise, slack=1):
    """Within the type's relative error of each element's size plus the mean size."""
    error = slack * RELATIVE_ERROR[OUR_TYPE[got.dtype]]
    got, precise = got.detach().double(), precise.detach().double()
    typical = precise.nan_to_num(0, 0, 0).abs().sum().item() / max(precise.numel(), 1)
    torch.testing.assert_close(got, precise, rtol=error, atol=error * typical, equal_nan=True)


def outputs_and_gradients(function, args):
    outputs = [each for each in tree_leaves(function(*args)) if each is not None]
    inputs = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor) and x.requires_grad]
    differentiable = [y for y in outputs if y.requires_grad]
    if not differentiable:
        return outputs
    # Small multiples of 1/4, which every float type holds.
    weights = [
        torch.arange(y.numel()).view(y.shape).mul(5).remainder(7) - 2 for y in differentiable
    ]
    weights = [weight.to(y) / 4 for weight, y in zip(weights, differentiable, strict=True)]
    gradients = torch.autograd.grad(differentiable, inputs, weights)
    return [*outputs, *(gradient.contiguous() for gradient in gradients)]


def check(function, *calls, exact=False, slack=1, **options):
    """Makes each call of one compiled function, so that a stale kernel shows.

    Results and gradients have eager's types and strides, and its bits if `exact`, or else are near
    those of float64. The same goes for the whole storage of each argument afterwards.
    """
    ours = compiled(function, **options)
    for args in calls:
        sides = [(ours, args), (function, twins(args)), (function, twins(args, widen=True))]
        outcomes = []
        for run, given in sides[: 2 if exact else 3]:
            results = outputs_and_gradients(run, given)
            tensors = [x.detach() for x in tree_leaves(given) if isinstance(x, torch.Tensor)]
            outcomes.append([*results, *map(whole_storage, tensors)])
        for got, eager, *precise in zip(*outcomes, strict=True):
            assert_same_kind(got, eager)
            if precise and eager.is_floating_point():
                assert_near(got, *precise, slack)
            else:
                torch.testing.assert_close(got, eager, rtol=0, atol=0, equal_nan=True)
    return ours


def trace_of(fused, args):
    def spec(x):
        if isinstance(x, torch.Tensor):
            return wf.TensorSpec(tuple(x.shape), OUR_TYPE[x.dtype], x.stride())
        return wf.TensorSpec((), x.dtype.name, by_value=True) if isinstance(x, np.generic) else x

    return fused.trace(fused.function, list(map(spec, args)), {})


def evaluate_call(call, args):
    def as_array(x):
        if isinstance(x, np.generic):
            return np.array(x)
        flat = torch.empty(x.numel(), dtype=x.dtype).copy_(x.detach().flatten())
        return flat.view(torch.uint8).numpy().view(OUR_TYPE[x.dtype].numpy).reshape(x.shape)

    def as_tensor(array):
        flat = torch.empty(array.size, dtype=getattr(torch, array.dtype.name))
        flat.view(torch.uint8).numpy()[:] = array.reshape(-1).view(np.uint8)
        return flat.view(array.shape)

    traced = trace_of(call.fused, args)
    operands = [each for each in args if isinstance(each, torch.Tensor | np.generic)]
    arrays = list(map(as_array, operands))
    results = map(as_tensor, evaluate(traced.graph, arrays))
    for position in traced.written:
        operands[position].copy_(as_tensor(arrays[position]))
    return [
        torch.empty_strided(
            x.shape, output.strides_for(x.shape), dtype=x.dtype, device=DEVICE
        ).copy_(x)
        for x, output in zip(results, call.fused.function.outputs, strict=True)
    ]
