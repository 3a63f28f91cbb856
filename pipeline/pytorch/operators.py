"""The table from ATen's operators to ours.

A rule takes the result's element type and then the operator's own arguments, with a traced tensor
for each tensor. Its result is brought to that type without rounding.
"""

from collections.abc import Mapping
from typing import Any

import torch

import warpfuse as wf
from warpfuse.dialects.dtypes import DType
from warpfuse.pytorch import rules
from warpfuse.pytorch.randomness import RANDOM
from warpfuse.pytorch.rules import Rule, arithmetic, comparison, plain, reduction


def _rows(rule_of: Mapping[str, Rule]) -> dict[Any, Rule]:
    """A key is an ATen operator's name and then its overloads, if not just the default one."""
    table = {}
    for key, rule in rule_of.items():
        name, *overloads = key.split()
        for overload in overloads or ["default"]:
            table[getattr(getattr(torch.ops.aten, name), overload)] = rule
    return table


def _same_name(names: str, overloads: str = "") -> dict[str, Rule]:
    return {f"{name} {overloads}": arithmetic(getattr(wf, name)) for name in names.split()}


POINTWISE = _rows(
    {
        **_same_name("abs ceil floor round trunc reciprocal sqrt rsqrt relu sigmoid gelu"),
        **_same_name("exp exp2 expm1 log log2 log10 log1p erf erfc"),
        **_same_name("sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"),
        **_same_name("maximum minimum fmax fmin hypot"),
        **_same_name("floor_divide", "default Scalar"),
        **_same_name("fmod copysign", "Tensor Scalar"),
        **_same_name("remainder bitwise_and bitwise_or bitwise_xor", "Tensor Scalar Scalar_Tensor"),
        **_same_name("bitwise_left_shift bitwise_right_shift", "Tensor Tensor_Scalar"),
        "__lshift__ Tensor Scalar": arithmetic(wf.bitwise_left_shift),
        "__rshift__ Tensor Scalar": arithmetic(wf.bitwise_right_shift),
        "bitwise_not": arithmetic(wf.bitwise_invert),
        "add Tensor Scalar": rules.scaled(wf.add),
        "sub Tensor Scalar": rules.scaled(wf.subtract),
        "mul Tensor Scalar": arithmetic(wf.multiply),
        "div Tensor Scalar Tensor_mode Scalar_mode": arithmetic(rules.divide),
        "true_divide Tensor": arithmetic(wf.divide),
        "neg": arithmetic(wf.negative),
        "sign": arithmetic(rules.sign),
        "pow Tensor_Scalar Tensor_Tensor Scalar": rules.power,
        "clamp default Tensor": rules.clamp,
        "clamp_min default Tensor": rules.clamp,
        "clamp_max default Tensor": lambda dtype, x, high: rules.clamp(dtype, x, None, high),
        "hardtanh": lambda dtype, x, low=-1, high=1: rules.clamp(dtype, x, low, high),
        "where self": rules.where,
        "eq Tensor Scalar": comparison(wf.equal),
        "ne Tensor Scalar": comparison(wf.not_equal),
        "lt Tensor Scalar": comparison(wf.less),
        "le Tensor Scalar": comparison(wf.less_equal),
        "gt Tensor Scalar": comparison(wf.greater),
        "ge Tensor Scalar": comparison(wf.greater_equal),
        "isnan": comparison(wf.isnan),
        "isinf": comparison(wf.isinf),
        "signbit": plain(wf.signbit),
        "logical_and": plain(wf.logical_and),
        "logical_or": plain(wf.logical_or),
        "logical_xor": plain(wf.logical_xor),
        "logical_not": plain(wf.logical_not),
    }
)

REDUCTIONS = _rows(
    {
        "sum default dim_IntList": rules.accumulation(wf.sum),
        "prod default dim_int": rules.accumulation(wf.prod),
        "mean default dim": rules.accumulation(lambda x, dtype, **where: wf.mean(x, **where)),
        "var correction": reduction(rules.variance),
        "amax": reduction(wf.max),
        "amin": reduction(wf.min),
        "max": reduction(wf.max),
        "min": reduction(wf.min),
        "any default dim dims": rules.any_true,
        "argmax": rules.position_of(wf.argmax),
        "argmin": rules.position_of(wf.argmin),
    }
)

# Other views, such as `as_strided` and `diagonal`, are taken by PyTorch between two regions.
VIEWS = _rows(
    {
        "alias": plain(lambda x: x),
        "view": plain(wf.reshape),
        "permute": plain(wf.permute_dims),
        "t": plain(lambda x: x.mT if x.ndim == 2 else x),
        "expand": plain(rules.expand),
        "squeeze default dim dims": plain(rules.squeeze),
        "unsqueeze": plain(wf.expand_dims),
        "select int": plain(rules.select),
        "slice Tensor": plain(rules.slice_of),
    }
)

CASTS = {
    **_rows({"_to_copy": rules.cast, "clone": rules.clone, "lift_fresh_copy": rules.clone}),
    # What PyTorch inserts around a Python number that it has turned into a tensor.
    torch.ops.prims.convert_element_type.default: rules.clone,
}

MOVES = _rows(
    {
        "copy": lambda dtype, old, new, non_blocking=False: wf.full(old.shape, new, dtype=dtype),
        "cat": rules.concatenate,
        "flip": plain(lambda x, dims: wf.flip(x, axis=tuple(dims)) if x.ndim else x),
        "repeat": plain(wf.tile),
        "roll": plain(lambda x, shifts, dims=(): wf.roll(x, shifts, axis=tuple(dims) or None)),
        "constant_pad_nd": plain(rules.pad),
        "slice_scatter": plain(rules.replacing(rules.slice_of)),
        "select_scatter": plain(rules.replacing(rules.select)),
        "embedding": plain(lambda table, indices, *_: wf.embedding(table, indices)),
        "gather": plain(rules.gather),
        "index Tensor": plain(rules.index),
        "index_select": plain(rules.index_select),
    }
)

# Only with one index for each row.
SCATTERS = _rows(
    {
        "scatter src value": rules.scatter(lambda old, new: new),
        "scatter_add": rules.scatter(wf.add),
    }
)


def _zeros(dtype: DType, shape: Any, /, *_: Any, **__: Any) -> Any:
    return wf.zeros(shape, dtype=dtype)


GENERATORS = {
    **_rows(
        {
            "full": rules.full,
            "full_like": lambda dtype, x, value, /, **_: rules.full(dtype, x.shape, value),
            "scalar_tensor": lambda dtype, value, /, **_: rules.full(dtype, (), value),
            "arange default start start_step": rules.arange,
            "empty memory_format": _zeros,
            "empty_permuted": _zeros,
            "empty_strided": _zeros,
        }
    ),
    RANDOM: rules.random,
}

MATRIX_PRODUCTS = _rows({"mm": plain(wf.matmul), "addmm": rules.product_with_bias})
PRODUCTS = MATRIX_PRODUCTS | _rows(
    {
        **dict.fromkeys(["bmm", "mv", "dot"], plain(wf.matmul)),
        **dict.fromkeys(["baddbmm", "addmv"], rules.product_with_bias),
    }
)

RULES: Mapping[Any, Rule] = (
    POINTWISE | REDUCTIONS | VIEWS | CASTS | MOVES | SCATTERS | GENERATORS | PRODUCTS
)
