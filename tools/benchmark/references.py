"""Each workload in PyTorch: what the peers run, and in float64 the right answer."""

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-5
LARGEST_E4M3 = 448.0

type Tensors = tuple[Tensor, ...]


def _widened(*tensors: Tensor) -> list[Tensor]:
    return [each.to(torch.promote_types(each.dtype, torch.float32)) for each in tensors]


def _as_e4m3(values: Tensor) -> Tensor:
    """The right answer stays unrounded, like those of the other types."""
    return values if values.dtype == torch.float64 else values.to(torch.float8_e4m3fn)


def _row_mean(values: Tensor) -> Tensor:
    return values.mean(dim=-1, keepdim=True)


def _standardised(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    variance, mean = torch.var_mean(values, axes, correction=0, keepdim=True)
    return (values - mean) * (variance + EPSILON).rsqrt()


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(torch.add(*_widened(x, bias)), approximate="tanh").type_as(x)


def swiglu(x: Tensor) -> Tensor:
    gate, up = _widened(*x.chunk(2, dim=-1))
    return (gate.sigmoid() * gate * up).type_as(x)


def rope(q: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    by_head, cos, sin = _widened(q.transpose(1, 2), cos, sin)
    first, second = by_head.chunk(2, dim=-1)
    return (by_head * cos + torch.cat([-second, first], dim=-1) * sin).type_as(q).contiguous()


def row_sum(x: Tensor) -> Tensor:
    return _widened(x)[0].sum(dim=1)


def column_sum(x: Tensor) -> Tensor:
    return _widened(x)[0].sum(dim=0)


def bias_relu_bwd(grad: Tensor, x: Tensor, bias: Tensor) -> Tensors:
    passed = _widened(grad)[0] * (torch.add(*_widened(x, bias)) > 0)
    return passed.type_as(x), passed.sum(dim=0)


def rmsnorm(x: Tensor, weight: Tensor) -> Tensor:
    rows, weight = _widened(x, weight)
    return (rows * (_row_mean(rows * rows) + EPSILON).rsqrt() * weight).type_as(x)


def add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensors:
    total = torch.add(*_widened(x, residual))
    return rmsnorm(total, weight).type_as(x), total.type_as(x)


def rmsnorm_fp8(x: Tensor, weight: Tensor) -> Tensors:
    normed = rmsnorm(*_widened(x, weight))
    scale = normed.abs().amax(dim=-1, keepdim=True) / LARGEST_E4M3 + 1e-12
    return _as_e4m3(normed / scale), scale


def layernorm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows, weight, bias = _widened(x, weight, bias)
    return functional.layer_norm(rows, weight.shape, weight, bias, EPSILON).type_as(x)


def softmax(x: Tensor) -> Tensor:
    return _widened(x)[0].softmax(dim=-1).type_as(x)


def softmax_bwd(grad: Tensor, y: Tensor) -> Tensor:
    grad, shares = _widened(grad, y)
    return (shares * (grad - (grad * shares).sum(dim=-1, keepdim=True))).type_as(y)


def cross_entropy_and_grad(logits: Tensor, target: Tensor) -> Tensors:
    log_shares = _widened(logits)[0].log_softmax(dim=-1)
    is_target = target.unsqueeze(1) == torch.arange(logits.shape[1], device=logits.device)
    grad = log_shares.exp() - is_target.type_as(log_shares)
    return -(log_shares * is_target).sum(dim=-1), grad.type_as(logits)


def rmsnorm_bwd(grad: Tensor, x: Tensor, weight: Tensor, rstd: Tensor) -> Tensors:
    grad, rows, weight = _widened(grad, x, weight)
    normed, scaled = rows * rstd, grad * weight
    grad_x = rstd * (scaled - normed * _row_mean(scaled * normed))
    return grad_x.type_as(x), (grad * normed).sum(dim=0)


def layernorm_bwd(grad: Tensor, x: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor) -> Tensors:
    grad, rows, weight = _widened(grad, x, weight)
    normed, scaled = (rows - mean) * rstd, grad * weight
    grad_x = rstd * (scaled - _row_mean(scaled) - normed * _row_mean(scaled * normed))
    return grad_x.type_as(x), (grad * normed).sum(dim=0), grad.sum(dim=0)


def batchnorm_relu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    values, weight, bias = _widened(x, weight, bias)
    return (_standardised(values, (0,)) * weight + bias).relu().type_as(x)


def groupnorm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    values, weight, bias = _widened(x, weight, bias)
    normed = _standardised(values, (2, 3)) * weight + bias
    return (normed.sigmoid() * normed).type_as(x)


def transpose_add(a: Tensor, b: Tensor) -> Tensor:
    return torch.add(*_widened(a, b)).relu().type_as(a).mT.contiguous()


def cast_transpose_fp8(x: Tensor, scale: Tensor) -> Tensors:
    [values] = _widened(x)
    narrow = _as_e4m3(values * scale)
    return narrow, narrow.mT.contiguous(), values.abs().amax()


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(functional.linear(x, weight, bias), approximate="tanh")


def linear_residual(x: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
    return residual + x @ weight.mT


def gated_mlp(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(x @ gate.mT) * (x @ up.mT)


def train_rmsnorm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def train_layernorm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def train_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(_widened(logits)[0], target)
