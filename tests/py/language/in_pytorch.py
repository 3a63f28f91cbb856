"""Runs a random program's text with PyTorch's operators in float64, and so without the tracer.

Each result's type, and the bits of a dropout mask, are all that it takes from warpfuse.
"""

import functools
import operator
import re
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F

import warpfuse as wf
from language.running import evaluated
from warpfuse.dialects.dtypes import BY_NAME, E4M3_MAX


class NotInPyTorchError(Exception):
    """PyTorch has no arithmetic on uint64, so int64 stands in while the top bit is clear."""


class Twin:
    """A tensor of float64, int64 or bool that stands for one of `dtype`."""

    def __init__(self, data, dtype):
        if dtype.kind in ("signed", "unsigned"):
            data = data.to(getattr(torch, dtype.name)).long()
            if dtype is wf.uint64 and (data < 0).any():
                raise NotInPyTorchError
        self.data, self.dtype, self.shape = data, dtype, tuple(data.shape)

    @property
    def mT(self):
        return Twin(self.data.mT, self.dtype)

    def __getitem__(self, key):
        data = self.data
        for axis, item in reversed(list(enumerate(key if isinstance(key, tuple) else [key]))):
            if item is None:
                data = data.unsqueeze(axis)
            elif item is not ...:
                places = np.arange(data.shape[axis])[item].copy()  # PyTorch has no step of -1.
                data = data[(slice(None),) * axis + (torch.tensor(places),)]
        return Twin(data, self.dtype)

    def __matmul__(self, other):
        dtype = joint_type(self, other)
        left, right = astype(self, dtype).data, astype(other, dtype).data
        return Twin(left.long() @ right.long() > 0 if dtype is wf.bool else left @ right, dtype)


def joint_type(*operands):
    return wf.result_type(*(getattr(each, "dtype", each) for each in operands))


def data_as(x, dtype):
    """Only a change of kind rounds, and to no fewer than 32 bits."""
    if not isinstance(x, Twin):
        x = Twin(torch.tensor(np.asarray(x)), BY_NAME[np.asarray(x).dtype.name])
    if not dtype.is_float:
        return x.data.bool() if dtype is wf.bool else x.data.long()
    is_exact = dtype is wf.float64 or (x.dtype.is_float and x.dtype is not wf.float64)
    return x.data.double() if is_exact else x.data.float().double()


def astype(x, dtype):
    data = data_as(x, dtype)
    if dtype.is_float and dtype is not wf.float64:
        limit = E4M3_MAX if dtype is wf.float8_e4m3fn else np.inf
        data = data.clamp(-limit, limit).float().to(getattr(torch, dtype.name)).double()
    return Twin(data, dtype)


def lifted(function, *least):
    """`function` on twins and numbers. With 0.0 for `least`, other types become floats."""

    def call(*operands, **keywords):
        dtype = joint_type(*operands, *least)
        result = function(*(data_as(each, dtype) for each in operands), **keywords)
        return Twin(result, wf.bool if result.dtype is torch.bool else dtype)

    return call


def moving(function):
    return lambda x, *args, **keywords: Twin(function(x.data, *args, **keywords), x.dtype)


def joining(function):
    return lambda parts, axis=0: lifted(lambda *data: function(data, axis))(*parts)


def reduction(function, type_of=lambda dtype: dtype):
    """`function` reduces the last axis, into which all of the reduced ones are merged."""

    def call(x, axis=None, keepdims=False):
        rank, dtype = len(x.shape), type_of(x.dtype)
        axes = sorted(range(rank) if axis is None else np.atleast_1d(axis) % rank)
        kept = [each for each in range(rank) if each not in axes]
        rows = data_as(x, dtype).permute([*kept, *axes])[..., None].flatten(len(kept))
        result = function(rows, -1)
        if keepdims:
            result = result.reshape([1 if at in axes else n for at, n in enumerate(x.shape)])
        return Twin(result, wf.int64 if function in (torch.argmax, torch.argmin) else dtype)

    return call


def over_axes(function):
    def call(data, axis):
        axes = sorted(range(data.ndim) if axis is None else np.atleast_1d(axis) % data.ndim)
        ends = list(range(-len(axes), 0))
        moved = data.movedim(axes, ends)
        rows = moved[..., None].flatten(data.ndim - len(axes))
        return function(rows, -1).reshape(moved.shape).movedim(ends, axes)

    return lambda x, axis=-1: lifted(call, 0.0)(x, axis=axis)


def floating(dtype):
    return dtype if dtype.is_float else wf.float32


def summed(dtype):
    return dtype if dtype.is_float else wf.uint64 if dtype.kind == "unsigned" else wf.int64


def dropout(x, p, seed):
    mask = evaluated(lambda: wf.dropout(wf.ones(x.shape), p, seed=seed) != 0)
    return lifted(lambda data: data * torch.tensor(mask) / (1 - p), 0.0)(x)


def gelu(x, approximate="none"):
    """PyTorch's 1 + tanh(u) cancels to 0 below -7, which a later floor or sign would show."""
    u = (2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)
    return x * torch.sigmoid(2 * u) if approximate == "tanh" else F.gelu(x)


def take(x, indices, axis):
    return moving(torch.index_select)(x, axis, indices.data)


def population(function):
    return functools.partial(function, correction=0)


OPERATORS = "add sub mul mod floordiv and or xor rshift lt gt eq neg invert"
for name in OPERATORS.split():
    setattr(Twin, f"__{name}__", lifted(getattr(operator, f"__{name}__")))
Twin.__truediv__ = lifted(torch.div, 0.0)
Twin.__abs__ = lifted(lambda x: x if x.dtype is torch.bool else x.abs())

OF_FLOATS = "sigmoid tanh sin exp log rsqrt sqrt logaddexp isnan"
LANGUAGE = SimpleNamespace(
    **BY_NAME,
    **{name: lifted(getattr(torch, name)) for name in ("relu", "floor", "maximum", "minimum")},
    **{name: lifted(getattr(torch, name), 0.0) for name in OF_FLOATS.split()},
    silu=lifted(F.silu, 0.0),
    gelu=lifted(gelu, 0.0),
    sign=lifted(lambda x: x.sign().where(x == x, x)),  # The array API keeps a NaN.
    clip=lifted(torch.clamp),
    where=lambda condition, x, y: lifted(functools.partial(torch.where, condition.data))(x, y),
    dropout=dropout,
    astype=astype,
    asarray=lambda x, copy: x,
    arange=lambda count: Twin(torch.arange(count), wf.int64),
    sum=reduction(torch.sum, summed),
    prod=reduction(torch.prod, summed),
    max=reduction(torch.amax),
    min=reduction(torch.amin),
    any=reduction(torch.any, lambda _: wf.bool),
    all=reduction(torch.all, lambda _: wf.bool),
    argmax=reduction(torch.argmax, summed),
    argmin=reduction(torch.argmin, summed),
    mean=reduction(torch.mean, floating),
    var=reduction(population(torch.var), floating),
    std=reduction(population(torch.std), floating),
    logsumexp=reduction(torch.logsumexp, floating),
    softmax=over_axes(torch.softmax),
    log_softmax=over_axes(torch.log_softmax),
    tril=moving(torch.tril),
    permute_dims=moving(torch.permute),
    reshape=moving(torch.reshape),
    broadcast_to=moving(torch.broadcast_to),
    roll=moving(lambda x, count, axis: x.roll(count, axis)),
    repeat=moving(lambda x, count, axis: x.repeat_interleave(count, axis)),
    pad=moving(lambda x, widths, value: F.pad(x, sum(widths[::-1], ()), value=value)),
    concat=joining(torch.cat),
    stack=joining(torch.stack),
    take=take,
    take_along_axis=lambda x, at, axis: moving(torch.take_along_dim)(x, at.data, axis),
)


def outputs(program, arrays):
    """The program's results, and the values that it stores, as NumPy arrays."""
    scope, stored = {"wf": LANGUAGE}, []
    for position, array in enumerate(arrays):
        dtype = BY_NAME[array.dtype.name]
        wide = np.float64 if dtype.is_float else None
        scope[f"a{position}"] = Twin(torch.from_numpy(np.array(array, wide)), dtype)
    for line in program.lines:
        target, _, expression = line.partition(" = ")
        value = eval(expression, scope)
        if argument := re.match(r"a\d+", target):
            stored.append(astype(value, scope[argument[0]].dtype))
        else:
            scope[target] = value
    # Rounded, since the doubt that they are given is that of a rounded result.
    results = [astype(scope[name], scope[name].dtype) for name in program.results]
    return [[each.data.numpy() for each in group] for group in (results, stored)]
