"""Keep attention in PyTorch's fastest kernel.

Run eagerly, a model looks at its mask and passes `is_causal`, or no mask at all, where it can.
It cannot look while it is traced, so it builds the mask in full, which rules out FlashAttention.
This works on Dynamo's graph, because PyTorch picks the kernel when AOTAutograd traces.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode

from warpfuse.pytorch.nodes import is_static

_POSITIONAL = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


def simplify_attention_masks(module: fx.GraphModule) -> None:
    """Replace each mask that depends on no input by the arguments that mean the same."""
    equivalent = functools.cache(_equivalent_arguments)
    for call in module.graph.find_nodes(op="call_function", target=scaled_dot_product_attention):
        arguments = {**dict(zip(_POSITIONAL, call.args, strict=False)), **call.kwargs}
        mask, query, key = (arguments.get(name) for name in ("attn_mask", "query", "key"))
        if not isinstance(mask, fx.Node) or arguments.get("is_causal"):
            continue
        lengths = (_example(query).shape[-2], _example(key).shape[-2])
        is_known = all(isinstance(length, int) for length in lengths)
        if is_known and (replacement := equivalent(mask, lengths)):
            call.args, call.kwargs = (), {**arguments, **replacement}
        elif any(statically_known_true(step == 0) for step in _example(mask).stride()[-1:]):
            # No fused kernel takes a mask that is broadcast along the keys.
            with module.graph.inserting_before(call):
                call.replace_input_with(mask, module.graph.call_method("contiguous", (mask,)))
    module.recompile()


def _example(node: Any) -> Any:
    return node.meta.get("example_value")


def _equivalent_arguments(mask: fx.Node, lengths: tuple[int, int]) -> dict[str, Any] | None:
    try:
        with unset_fake_temporarily(), _OnlyRepeatableOperators():
            values = _evaluate(mask, {})
    except _NotConstant:
        return None
    with unset_fake_temporarily():
        allowed = values if values.dtype == torch.bool else values == 0
        if allowed.all():
            return {"attn_mask": None}
        causal = torch.ones(lengths, dtype=torch.bool, device=values.device).tril()
        if values.dtype != torch.bool:
            causal = torch.where(causal, 0, -torch.inf)
        return {"attn_mask": None, "is_causal": True} if (values == causal).all() else None


class _NotConstant(Exception):
    """The value could differ between calls."""


def _evaluate(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    if node not in known:
        traced = _example(node)
        if node.op not in ("call_function", "call_method") or not isinstance(traced, torch.Tensor):
            raise _NotConstant
        # A write in place, through any view, is no edge of this graph but shows in the version.
        if not is_static(traced) or traced.is_inference() or traced._version:
            raise _NotConstant
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda x: _evaluate(x, known))
        function: Any = node.target
        if node.op == "call_method":
            function = getattr(torch.Tensor, function)
        known[node] = function(*args, **kwargs)
    return known[node]


class _OnlyRepeatableOperators(TorchDispatchMode):
    """Stops at an operator that is random, or that is not PyTorch's and so may have state."""

    def __torch_dispatch__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        assert isinstance(function, torch._ops.OpOverload)
        if function.namespace != "aten" or torch.Tag.nondeterministic_seeded in function.tags:
            raise _NotConstant
        return function(*args, **(kwargs or {}))
