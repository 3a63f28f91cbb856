"""Which operators are rewritten into those of the table, before the backward pass is split off.

An operator is listed only if all its parts are in the table. Others are faster left whole.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._inductor import inductor_prims
from torch.fx.experimental.symbolic_shapes import statically_known_true

from warpfuse.options import Options
from warpfuse.pytorch.padding import PADDING
from warpfuse.pytorch.randomness import random_decompositions

aten = torch.ops.aten

type Decompositions = dict[Any, Callable[..., Any]]

_BY_PYTORCH = """
    _softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data
    native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward
    _fused_rms_norm _fused_rms_norm_backward native_batch_norm native_batch_norm_backward
    _native_batch_norm_legit _native_batch_norm_legit_functional _weight_norm_interface
    _native_batch_norm_legit_no_training cudnn_batch_norm cudnn_batch_norm_backward

    nll_loss_forward nll_loss2d_forward mse_loss mse_loss_backward huber_loss huber_loss_backward
    smooth_l1_loss smooth_l1_loss_backward binary_cross_entropy_with_logits

    celu elu elu_backward gelu_backward glu glu_backward hardshrink hardsigmoid hardsigmoid_backward
    hardswish hardswish_backward hardtanh_backward leaky_relu leaky_relu_backward
    log_sigmoid_forward log_sigmoid_backward logit logit_backward mish mish_backward
    _prelu_kernel _prelu_kernel_backward sigmoid_backward silu silu_backward softplus
    softplus_backward softshrink tanh_backward threshold threshold_backward native_dropout_backward

    addcdiv addcmul deg2rad frac heaviside isneginf isposinf lerp logaddexp logaddexp2 masked_fill
    nan_to_num rad2deg rsub sgn special_entr special_xlog1py xlogy tril triu

    all aminmax count_nonzero linalg_vector_norm logsumexp nansum std std_mean

    eye fill new_full new_ones new_zeros ones ones_like zero zeros zeros_like
    empty_like new_empty detach transpose _unsafe_view _unsafe_index
    pixel_shuffle pixel_unshuffle select_backward slice_backward stack
"""

_OURS: Decompositions = {}


def decompositions(options: Options, device_type: str) -> Decompositions:
    theirs = get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()])
    padding = PADDING if options.fallback else {}
    return {**theirs, **_OURS, **random_decompositions(device_type), **padding}


def _decomposes[F: Callable[..., Any]](*operators: Any) -> Callable[[F], F]:
    def register(rule: F) -> F:
        _OURS.update(dict.fromkeys(operators, rule))
        return rule

    return register


# Each node of a region has one result, so operators with several are taken apart.


@_decomposes(aten.split_with_sizes.default)
def _split_with_sizes(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    ends = accumulate(sizes)
    return [aten.slice(x, dim, end - size, end) for size, end in zip(sizes, ends, strict=True)]


@_decomposes(aten.split.Tensor)
def _split(x: Tensor, size: int, dim: int = 0) -> Any:
    if statically_known_true(size == 0):
        return NotImplemented
    count = max(1, int((x.shape[dim] + size - 1) // size))
    return [aten.slice(x, dim, part * size, (part + 1) * size) for part in range(count)]


@_decomposes(aten.unbind.int)
def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@_decomposes(aten.var_mean.correction)
def _var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return aten.var(x, dim, correction=correction, keepdim=keepdim), aten.mean(x, dim, keepdim)


@_decomposes(aten.max.dim)
def _max(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return x.amax(dim, keepdim), _orderable(x).argmax(dim, keepdim)


@_decomposes(aten.min.dim)
def _min(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return x.amin(dim, keepdim), _orderable(x).argmin(dim, keepdim)


def _orderable(x: Tensor) -> Tensor:
    return x.to(torch.uint8) if x.dtype == torch.bool else x


@_decomposes(aten.bmm.default)
def _outer_products(a: Tensor, b: Tensor) -> Any:
    """As in rotary embeddings. With nothing to sum, they fuse into their users."""
    return (a * b).contiguous() if statically_known_true(a.shape[2] == 1) else NotImplemented


def _for_each(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """An optimiser's step then makes one pass over each parameter."""

    def rule(*args: Any, **kwargs: Any) -> list[Tensor]:
        count = next(len(each) for each in args if isinstance(each, list))
        columns = (each if isinstance(each, list) else [each] * count for each in args)
        return [function(*row, **kwargs) for row in zip(*columns, strict=True)]

    return rule


_FOR_EACH: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "pow", "lerp")},
    **{name: getattr(torch, name) for name in ("neg", "abs", "sign", "sqrt", "reciprocal")},
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
}
_OURS.update(
    (getattr(packet, overload), _for_each(function))
    for name, function in _FOR_EACH.items()
    for packet in [getattr(aten, f"_foreach_{name}")]
    for overload in packet.overloads()
    if overload in ("default", "List", "Scalar", "ScalarList", "ScalarAndTensor")
)


@_decomposes(inductor_prims.fma)
def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Dynamo's form of `addcmul_` and `addcdiv_`."""
    return c + a * b


@_decomposes(aten.arange.start, aten.arange.start_step)
def _arange_from_zero(start: Any, end: Any, step: Any = 1, **options: Any) -> Any:
    """Positions that continue a sequence start somewhere new on every call."""
    is_integral = options.get("dtype") in (None, torch.int64) and isinstance(step, int)
    if not (
        isinstance(start, torch.SymInt) and isinstance(end, int | torch.SymInt) and is_integral
    ):
        return NotImplemented
    return aten.arange.start_step(0, end - start, step, **options) + start


@_decomposes(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def _nll_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: Tensor,
) -> Tensor:
    """As one scatter, so that the sum that log-softmax takes of it needs no reduction."""
    classes = min(1, x.ndim - 1)
    target = target.reshape(x.shape[:classes] + x.shape[classes + 1 :]).long()
    counts = target != ignore_index
    target = torch.where(counts, target, 0)
    if reduction == torch.nn._reduction.get_enum("mean"):
        grad = grad / total_weight
    if weight is not None:
        grad = grad * aten.index(weight, [target])
    picked = torch.where(counts, -grad, 0).reshape(target.shape).unsqueeze(classes)
    return x.new_zeros(x.shape).scatter(classes, target.unsqueeze(classes), picked)
