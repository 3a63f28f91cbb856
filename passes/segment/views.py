"""Views as index maps: which element of its operand each element of a view is."""

from collections.abc import Callable, Mapping

from warpfuse.dialects.expr import ZERO, dot, row_major_strides
from warpfuse.dialects.graph import Node
from warpfuse.passes.segment.placement import Index


def _broadcast(view: Node, index: Index) -> Index:
    sizes = view.operands[0].shape
    return tuple(ZERO if size == 1 else each for each, size in zip(index, sizes, strict=True))


def _permute(view: Node, index: Index) -> Index:
    order = view.attributes["order"]
    return tuple(index[order.index(axis)] for axis in range(len(index)))


def _slice(view: Node, index: Index) -> Index:
    starts, steps = view.attributes["starts"], view.attributes["steps"]
    return tuple(
        each * step + start for each, start, step in zip(index, starts, steps, strict=True)
    )


def _reshape(view: Node, index: Index) -> Index:
    shape = view.operands[0].shape
    flat = dot(index, row_major_strides(view.shape))
    outermost = next((axis for axis, size in enumerate(shape) if size != 1), None)
    return tuple(
        flat // stride if axis == outermost else flat // stride % size
        for axis, (size, stride) in enumerate(zip(shape, row_major_strides(shape), strict=True))
    )


VIEWS: Mapping[str, Callable[[Node, Index], Index]] = {
    "fusion.broadcast": _broadcast,
    "fusion.permute": _permute,
    "fusion.slice": _slice,
    "fusion.reshape": _reshape,
}


def behind_views(node: Node) -> Node:
    while node.op in VIEWS:
        node = node.operands[0]
    return node
