"""Turn AOTAutograd's functional updates back into writes of only the elements that change.

`x[a:b] = v` arrives as `copy_(x, slice_scatter(x, v, ...))`, which reads and writes all of x.
It leaves as `updated(x, copy_(slice(x, ...), v))`, and later readers read x itself.
"""

from typing import Any

import torch
from torch import fx

from warpfuse.pytorch.nodes import (
    base_of,
    insert_before,
    is_tensor,
    operand,
    same_elements,
    users_of_memory,
)

aten = torch.ops.aten

# `scatter(base, part, *where)` replaces `view(base, *where)`.
_VIEW_OF_SCATTER = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
_IN_PLACE = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter.value: aten.scatter_.value,
    aten.scatter_add.default: aten.scatter_add_.default,
}


def is_write(node: fx.Node) -> bool:
    """Whether the node changes its first operand."""
    is_mutable = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
    return is_mutable and bool(node.args) and isinstance(node.args[0], fx.Node)


def updated(buffer: torch.Tensor, write: object) -> torch.Tensor:
    """The buffer, as a value that its readers can only have after the write."""
    return buffer


def is_written(node: fx.Node) -> bool:
    buffer = base_of(node)
    writes = filter(is_write, users_of_memory(buffer))
    return any(base_of(operand(write)) is buffer for write in writes)


def reads_a_changing_tensor(node: fx.Node) -> bool:
    """Whether the graph overwrites one of the node's operands, so that it must run on time."""
    return any(map(is_written, filter(is_tensor, node.all_input_nodes)))


def write_in_place(graph: fx.Graph, *, keeps_outputs_for_backward: bool) -> None:
    position = {node: index for index, node in enumerate(graph.nodes)}
    for final in graph.find_nodes(op="call_function", target=aten.copy_.default):
        buffer = operand(final)
        for update in _partial_updates(operand(final, 1), buffer):
            if any(
                position.get(reader, 0) > position[update] and reader is not final
                for reader in users_of_memory(buffer)
            ):
                break
            # A saved value must outlive later changes to the buffer.
            if keeps_outputs_for_backward and graph.output_node() in users_of_memory(update):
                break
            if update.target in _IN_PLACE and _reads_twice(update, buffer):
                break
            buffer = _replace_by_write(update, buffer)
        value = operand(final, 1)
        if value is not buffer:
            final.update_arg(0, buffer)
            buffer = insert_before(final.next, updated, buffer, final)
        final.replace_all_uses_with(buffer, lambda user: user.target is not updated)
        if value is buffer:
            graph.erase_node(final)
        elif not keeps_outputs_for_backward:
            graph.output_node().replace_input_with(value, buffer)


def _partial_updates(value: fx.Node, buffer: fx.Node) -> list[fx.Node]:
    """The updates that lead from the buffer to the value, in order, if nothing else does."""
    updates = []
    while value.target in _VIEW_OF_SCATTER or value.target in _IN_PLACE:
        updates.append(value)
        value = operand(value)
    return updates[::-1] if value is buffer else []


def _reads_twice(update: fx.Node, buffer: fx.Node) -> bool:
    """Whether the indices or the new values lie in the buffer, which PyTorch's kernels refuse."""
    others: list[fx.Node] = []
    fx.node.map_arg(update.args[1:], others.append)
    return any(base_of(other) is buffer for other in others)


def _replace_by_write(update: fx.Node, buffer: fx.Node) -> fx.Node:
    write: fx.Node | None
    if update.target in _IN_PLACE:
        write = insert_before(update, _IN_PLACE[update.target], *update.args, **update.kwargs)
    else:
        target, part = buffer, update
        while part.target in _VIEW_OF_SCATTER and same_elements(operand(part), target):
            view: Any = _VIEW_OF_SCATTER[part.target]
            target = insert_before(update, view, target, *part.args[2:], **part.kwargs)
            part = operand(part, 1)
        # Python ends `x[i] += y` by assigning x[i] to itself.
        is_idle = part.target is aten.copy.default and same_elements(operand(part, 1), target)
        write = None if is_idle else insert_before(update, aten.copy_.default, target, part)
    result = insert_before(update, updated, buffer, write) if write else buffer
    update.replace_all_uses_with(result)
    update.graph.erase_node(update)
    return result
