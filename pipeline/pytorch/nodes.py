"""Questions about, and small edits to, the nodes of an ATen graph."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch._guards import detect_fake_mode
from torch._prims_common import is_contiguous_or_false, is_non_overlapping_and_dense_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from warpfuse.dialects.errors import Source


def example(node: fx.Node) -> Any:
    """The fake tensor or symbolic number that the node gave when it was traced."""
    return node.meta.get("val")


def is_tensor(node: fx.Node) -> bool:
    return isinstance(example(node), torch.Tensor)


def has_tensors(node: fx.Node) -> bool:
    return any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(example(node)))


def is_symbolic(node: fx.Node) -> bool:
    return isinstance(example(node), torch.SymInt | torch.SymFloat | torch.SymBool)


def operand(node: fx.Node, position: int = 0) -> fx.Node:
    argument = node.args[position]
    assert isinstance(argument, fx.Node)
    return argument


def named_arguments(node: fx.Node) -> dict[str, Any]:
    """An ATen call's arguments by their names in its schema, defaults included."""
    assert isinstance(node.target, torch._ops.OpOverload)
    parameters = node.target._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), node.args, strict=False))
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    return {**defaults, **given, **node.kwargs}


def is_view(node: fx.Node) -> bool:
    """Whether the node shares the memory of its first operand."""
    if node.target is operator.getitem:
        return is_view(operand(node))
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def base_of(node: fx.Node) -> fx.Node:
    while is_view(node):
        node = operand(node)
    return node


def users_of_memory(node: fx.Node) -> Iterator[fx.Node]:
    """All that use the node or a view of it, those views included."""
    for user in node.users:
        yield user
        if is_view(user) and user.args[0] is node:
            yield from users_of_memory(user)


def layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.stride(), tensor.storage_offset())


def is_static(tensor: torch.Tensor) -> bool:
    return all(isinstance(number, int) for number in layout(tensor))


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the elements fill the storage from its start, in some order of the axes."""
    starts_at_zero = statically_known_true(tensor.storage_offset() == 0)
    # The first test is only a short cut: the second takes a millisecond.
    return starts_at_zero and (
        is_contiguous_or_false(tensor) or is_non_overlapping_and_dense_or_false(tensor)
    )


def same_elements(a: fx.Node, b: fx.Node) -> bool:
    """Whether two nodes are known to be the same view of the same memory."""
    x, y = example(a), example(b)
    if base_of(a) is not base_of(b) or not (is_tensor(a) and is_tensor(b)):
        return False
    if (x.ndim, x.dtype, x.is_conj(), x.is_neg()) != (y.ndim, y.dtype, y.is_conj(), y.is_neg()):
        return False
    return all(statically_known_true(m == n) for m, n in zip(layout(x), layout(y), strict=True))


def insert_before(place: fx.Node, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """Add a call that takes over `place`'s line of source and its side of the autograd graph."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    fake_args, fake_kwargs = fx.node.map_arg((args, kwargs), example)
    mode = detect_fake_mode(example(place))
    assert mode is not None
    with mode:
        node.meta = {**place.meta, "val": target(*fake_args, **fake_kwargs)}
    return node


def origin_of(node: fx.Node) -> str:
    """The name of the operator that was decomposed into the node, or else the node's own."""
    origin = node.meta.get("original_aten")
    # Inside control flow, the origin of every node is the control flow.
    named = origin if isinstance(origin, torch._ops.OpOverload) else node.target
    return str(named).partition(".")[2].partition(".")[0]


def is_users_cast(node: fx.Node) -> bool:
    """As opposed to one that a decomposition made for its own float32 arithmetic."""
    return node.target is torch.ops.aten._to_copy.default and origin_of(node) == "_to_copy"


def source_of(node: fx.Node) -> Source | None:
    """The innermost line of the user's code that led to the node."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [(file, line) for file, line in frames if not file.startswith(torch.__path__[0] + "/")]
    return Source(own[-1][0], int(own[-1][1])) if own else None
