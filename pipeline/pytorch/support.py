"""Which nodes we compile, and why the others stay in PyTorch."""

import logging
import operator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from warpfuse.dialects.errors import Error
from warpfuse.options import Options
from warpfuse.pytorch.mutation import reads_a_changing_tensor, updated
from warpfuse.pytorch.nodes import (
    example,
    has_tensors,
    is_dense,
    is_symbolic,
    is_tensor,
    is_view,
    named_arguments,
    source_of,
    users_of_memory,
)
from warpfuse.pytorch.operators import PRODUCTS, RULES, SCATTERS, VIEWS
from warpfuse.pytorch.products import why_cublas
from warpfuse.pytorch.randomness import is_seed
from warpfuse.pytorch.rules import OUR_TYPE
from warpfuse.runtime.driver import target_for
from warpfuse.tracing.checks import MAX_RANK

aten = torch.ops.aten
log = logging.getLogger("warpfuse.pytorch")

_READ_THE_STORAGE = (aten.as_strided.default, aten.as_strided_scatter.default)


def device_type(options: Options) -> str:
    return "cpu" if options.simulate else "cuda"


def supported_nodes(graph: fx.Graph, options: Options) -> set[fx.Node]:
    """Reports each other operator that computes something."""
    calls = [node for node in graph.nodes if node.op == "call_function"]
    obstacles = {node: obstacle(node, options) for node in calls}
    if options.fallback:
        possible = {node for node in calls if not obstacles[node]}
        others = {node for node in possible if node.target not in PRODUCTS}
        for node in possible - others:
            obstacles[node] = why_cublas(node, others, target_for(options.arch))
    ours = {node for node in calls if not obstacles[node]}
    # Arithmetic on a Python number is cheaper in the kernel that uses it than on the host.
    for node in reversed(calls):
        can_move = node.target in RULES and not is_view(node) and ours.issuperset(node.users)
        if can_move and _is_on_numbers(node, options) and not reads_a_changing_tensor(node):
            ours.add(node)
    for node in calls:
        if node not in ours and _computes(node, options):
            report(node, str(obstacles[node]), options)
    return ours


def report(node: fx.Node, reason: str, options: Options) -> None:
    if not options.fallback:
        raise Error(
            source_of(node),
            f"cannot compile {node.target}: {reason}.",
            "Leave out fallback=False, and PyTorch will run this operator.",
        )
    if log.isEnabledFor(logging.INFO):
        log.info("%s: %s stays in PyTorch: %s.", source_of(node) or "?", node.target, reason)


def obstacle(node: fx.Node, options: Options) -> str | None:
    """Why we cannot compile the node."""
    if node.target not in RULES and node.target is not aten.copy_.default:
        return "warpfuse has no such operation"
    if not is_tensor(node):
        return "tracing did not record its result"
    result = example(node)
    if result.device.type != device_type(options):
        wanted = "simulate=True takes CPU tensors" if options.simulate else "simulate is off"
        return f"its result is on {result.device}, and {wanted}"
    for each in (node, *node.all_input_nodes):
        if is_tensor(each) and (reason := _obstacle_in(example(each), result.device)):
            return reason
    if any(isinstance(leaf, complex) for leaf in tree_leaves((node.args, node.kwargs))):
        return "warpfuse has no complex numbers"
    if node.target in SCATTERS and not has_one_index_per_row(node):
        return "only a scatter with one index for each row is fused"
    if node.target is aten.index.Tensor and _has_mask(node):
        return "the result's shape depends on a mask"
    if node.kwargs.get("pin_memory"):
        return "warpfuse does not allocate pinned memory"
    if node.target not in VIEWS and _gaps_are_read(node):
        return "as_strided may read the gaps between its elements"
    return None


def _obstacle_in(tensor: torch.Tensor, device: torch.device) -> str | None:
    if tensor.dtype not in OUR_TYPE:
        return f"warpfuse has no type {tensor.dtype}"
    if tensor.ndim > MAX_RANK:
        return f"a tensor has more than {MAX_RANK} axes"
    if tensor.layout is not torch.strided or tensor.is_neg():
        return "a tensor is sparse or lazily negated"
    if tensor.device != device and (tensor.device.type != "cpu" or tensor.ndim):
        return f"it moves data from {tensor.device} to {device}"
    return None


def has_one_index_per_row(scatter: fx.Node) -> bool:
    arguments = named_arguments(scatter)
    shape, indices = list(example(scatter).shape), example(arguments["index"]).shape
    if not shape or len(shape) != len(indices):
        return False
    shape[arguments["dim"]] = 1
    return all(statically_known_true(m == n) for m, n in zip(shape, indices, strict=True))


def _has_mask(index: fx.Node) -> bool:
    indices: Any = index.args[1]
    return any(each and example(each).dtype in (torch.bool, torch.uint8) for each in indices)


def _gaps_are_read(node: fx.Node) -> bool:
    """Our results are dense, and PyTorch's updated copy of a slice keeps all of its storage."""
    is_read = any(user.target in _READ_THE_STORAGE for user in users_of_memory(node))
    if not is_read or node.target is aten.copy_.default:
        return False
    stored = example(node).untyped_storage().nbytes()
    is_whole = statically_known_true(stored == example(node).numel() * example(node).itemsize)
    return not (is_whole and is_dense(example(node)))


def _is_number(node: fx.Node, options: Options) -> bool:
    """Whether it is a symbolic number, or one that waits on the host to be passed to a GPU."""
    value = example(node)
    if not isinstance(value, torch.Tensor):
        return is_symbolic(node)
    on_host = value.device.type == "cpu" and not options.simulate
    return on_host and value.ndim == 0 and value.dtype in OUR_TYPE


def _is_on_numbers(node: fx.Node, options: Options) -> bool:
    return all(_is_number(each, options) for each in (node, *node.all_input_nodes))


def _computes(node: fx.Node, options: Options) -> bool:
    """False for views, sizes, assertions, seeds, and sums of numbers on the host."""
    if node.target in (operator.getitem, updated) or is_view(node) or is_seed(node):
        return False
    return has_tensors(node) and not _is_on_numbers(node, options)
