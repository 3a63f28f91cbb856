"""The benchmark's workloads in warpfuse's own operations, ready for `wf.fuse`."""

import warpfuse as wf
from warpfuse import Tensor
from warpfuse.dialects.dtypes import E4M3_MAX

EPSILON = 1e-5


def _precise(x: Tensor) -> Tensor:
    """`x` in a type of at least 32 bits, which its sums then have too."""
    return wf.astype(x, wf.result_type(x, wf.float32))


def _row_mean(x: Tensor) -> Tensor:
    return wf.mean(x, axis=-1, keepdims=True)


def _standardized(x: Tensor, axis: int | tuple[int, ...]) -> Tensor:
    centred = x - wf.mean(x, axis=axis, keepdims=True)
    return centred * wf.rsqrt(wf.mean(centred * centred, axis=axis, keepdims=True) + EPSILON)


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return wf.gelu(x + bias, approximate="tanh")


def swiglu(gate_up: Tensor) -> Tensor:
    width = gate_up.shape[1] // 2
    return wf.silu(gate_up[:, :width]) * gate_up[:, width:]


def rope(q: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary embedding, which also moves the heads in front of the sequence."""
    by_head, middle = wf.moveaxis(q, 2, 1), q.shape[3] // 2
    turned = wf.concat([-by_head[..., middle:], by_head[..., :middle]], axis=3)
    return by_head * cos + turned * sin


def row_sum(x: Tensor) -> Tensor:
    return wf.sum(_precise(x), axis=1)


def column_sum(x: Tensor) -> Tensor:
    return wf.sum(_precise(x), axis=0)


def bias_relu_bwd(grad: Tensor, x: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    passed = grad * (x + bias > 0)
    return passed, column_sum(passed)


def rmsnorm(x: Tensor, weight: Tensor) -> Tensor:
    return x * wf.rsqrt(_row_mean(x * x) + EPSILON) * weight


def add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    stream = x + residual
    return rmsnorm(stream, weight), stream


def rmsnorm_fp8(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    normed = rmsnorm(_precise(x), weight)
    scale = wf.max(abs(normed), axis=-1, keepdims=True) / E4M3_MAX + 1e-12
    return wf.astype(normed / scale, wf.float8_e4m3fn), scale


def layernorm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _standardized(x, -1) * weight + bias


def softmax(x: Tensor) -> Tensor:
    return wf.softmax(x, axis=-1)


def softmax_bwd(grad: Tensor, y: Tensor) -> Tensor:
    return y * (grad - wf.sum(grad * y, axis=-1, keepdims=True))


def cross_entropy_and_grad(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    is_target = wf.arange(logits.shape[1]) == target[:, None]
    log_probability = wf.log_softmax(logits, axis=-1)
    return -row_sum(log_probability * is_target), wf.exp(log_probability) - is_target


def rmsnorm_bwd(grad: Tensor, x: Tensor, weight: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    normed, weighted = x * rstd, grad * weight
    x_grad = (weighted - normed * _row_mean(weighted * normed)) * rstd
    return wf.astype(x_grad, x.dtype), column_sum(grad * normed)


def layernorm_bwd(
    grad: Tensor, x: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    normed, weighted = (x - mean) * rstd, grad * weight
    x_grad = (weighted - _row_mean(weighted) - normed * _row_mean(weighted * normed)) * rstd
    return wf.astype(x_grad, x.dtype), column_sum(grad * normed), column_sum(grad)


def batchnorm_relu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Each column is a channel."""
    return wf.relu(_standardized(x, 0) * weight + bias)


def groupnorm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A group is the last two axes: its channels and their pixels."""
    return wf.silu(_standardized(x, (2, 3)) * weight + bias)


def transpose_add(a: Tensor, b: Tensor) -> Tensor:
    return wf.relu(a + b).T


def cast_transpose_fp8(x: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    quantized = wf.astype(x * scale, wf.float8_e4m3fn)
    return quantized, quantized.T, wf.max(abs(_precise(x)))


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return bias_gelu(x @ weight.T, bias)


def linear_residual(x: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
    return x @ weight.T + residual


def gated_mlp(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return wf.silu(x @ gate.T) * (x @ up.T)
