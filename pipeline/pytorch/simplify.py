"""Rewrites of an ATen graph that save work on both sides of the cut into regions."""

import zlib
from collections.abc import Collection, Hashable
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from warpfuse.pytorch.mutation import is_write
from warpfuse.pytorch.nodes import (
    example,
    insert_before,
    is_users_cast,
    is_view,
    named_arguments,
    operand,
    origin_of,
    same_elements,
    users_of_memory,
)
from warpfuse.pytorch.operators import CASTS, POINTWISE, RULES, VIEWS
from warpfuse.pytorch.support import has_one_index_per_row

aten = torch.ops.aten

_NORMALISATIONS = ("native_layer_norm", "native_layer_norm_backward")
_COMMUTATIVE = (aten.add.Tensor, aten.mul.Tensor)
_LOSSES = ("nll_loss_backward", "nll_loss2d_backward")


def drop_idle_views(graph: fx.Graph) -> None:
    """Such as a transpose of a transpose, which would hide that two operands are the same."""
    output = graph.output_node()
    for node in graph.nodes:
        if node.target in VIEWS and output not in node.users:
            ancestor = node
            while is_view(ancestor):
                ancestor = operand(ancestor)
                if same_elements(node, ancestor):
                    node.replace_all_uses_with(ancestor)


def merge_duplicates(graph: fx.Graph) -> None:
    """Autocast, for one, casts an input again for each of its users."""
    output = graph.output_node()
    first: dict[Hashable, fx.Node] = {}
    for node in graph.nodes:
        if is_write(node):
            first.clear()
        # Two results must not become one tensor.
        if node.target in RULES and output not in users_of_memory(node):
            # The text tells 0.0 from -0.0, and 1 from True.
            key = node.target, repr((node.args, node.kwargs)), is_users_cast(node)
            if first.setdefault(key, node) is not node:
                node.replace_all_uses_with(first[key])
                graph.erase_node(node)


def canonical_order(nodes: Collection[fx.Node]) -> list[fx.Node]:
    """Orders the nodes, and the operands of sums and products, by what they compute.

    `x + f(x)` in one half of a layer and `g(x) + x` in the other then share a kernel.
    """
    ranks: dict[fx.Node, tuple[int, int]] = {}

    def rank(node: Any) -> tuple[int, int]:
        return ranks.get(node) or (0, getattr(example(node), "ndim", 0))

    for node in nodes:
        is_plain = not node.kwargs and len(node.args) == len(node.all_input_nodes) == 2
        if node.target in _COMMUTATIVE and is_plain:
            node.args = tuple(sorted(node.args, key=rank))
        depth = 1 + max((rank(each)[0] for each in node.all_input_nodes), default=0)
        outline = f"{node.target}{fx.node.map_arg(node.args, rank)}"
        ranks[node] = depth, zlib.crc32(outline.encode())
    return sorted(nodes, key=rank)


def read_sizes_from_symbols(graph: fx.Graph) -> None:
    """To ask a tensor for its size, it would have to be written to memory."""
    known: dict[Hashable, fx.Node] = {}
    for node in graph.nodes:
        if isinstance(example(node), torch.SymInt):
            earlier = known.setdefault(example(node).node.expr, node)
            if earlier is not node and node.target is aten.sym_size.int:
                node.replace_all_uses_with(earlier)


def recompute_inside_normalisations(joint: fx.Graph) -> None:
    """Save a normalisation's input, which is often in memory anyway, not its centred copy."""
    for node in joint.nodes:
        if node.target not in POINTWISE or origin_of(node) not in _NORMALISATIONS:
            continue
        if all(origin_of(user) == origin_of(node) for user in node.users):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE


def skip_sums_of_one_hot_rows(graph: fx.Graph) -> None:
    """The backward pass of cross entropy sums a row that holds one number among zeros."""
    for total in graph.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        casts, row = [], operand(total)
        while row.target in CASTS:
            casts.append(row)
            row = operand(row)
        if _is_one_hot_along(row, named_arguments(total)["dim"]):
            value = operand(row, 3)
            for cast in [*reversed(casts), total]:
                value = insert_before(
                    total, aten._to_copy.default, value, dtype=example(cast).dtype
                )
                value.meta["original_aten"] = cast.meta.get("original_aten")
            if example(value).ndim == example(total).ndim:
                total.replace_all_uses_with(value)


def _is_one_hot_along(row: fx.Node, dims: list[int] | None) -> bool:
    """Only the loss's own scatter qualifies: its forward pass has checked the indices."""
    if row.target is not aten.scatter.src or origin_of(row) not in _LOSSES:
        return False
    rank = example(row).ndim
    is_along = [dim % rank for dim in dims or ()] == [named_arguments(row)["dim"]]
    return is_along and has_one_index_per_row(row)
