"""Makes, matches and replaces the nodes of a graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.graph import Graph, Node, Result, Shape, Store, splat

type Rule = Callable[[Node], Node | None]  # Gives an equal node, or None if it does not apply.


def like(
    node: Node,
    op: str,
    *operands: Node,
    shape: Shape | None = None,
    dtype: DType | None = None,
    **attributes: Any,
) -> Node:
    """A new node on the line of `node`, and of its shape and type unless told otherwise."""
    shape = node.shape if shape is None else shape
    return Node(op, operands, shape, dtype or node.dtype, attributes, node.source)


def with_operands(
    node: Node, operands: Sequence[Node], shape: Shape | None = None, dtype: DType | None = None
) -> Node:
    if shape is None and dtype is None and tuple(operands) == node.operands:
        return node
    return like(node, node.op, *operands, shape=shape, dtype=dtype, **node.attributes)


def filled(node: Node, value: float) -> Node:
    return splat(value, node.shape, node.dtype, node.source)


def constant_of(node: Node) -> float | None:
    """The number that a canonical node holds everywhere, if it is a constant."""
    for op in "fusion.broadcast", "fusion.reshape":
        node = node.operands[0] if node.op == op else node
    return node.attributes["value"] if node.op == "arith.constant" else None


def is_empty(node: Node) -> bool:
    return not all(node.shape)


def outputs(graph: Graph) -> list[Node]:
    return [each.node for each in graph.results] + [each.node for each in graph.stores]


def with_outputs(graph: Graph, new: Callable[[Node], Node]) -> Graph:
    results = tuple(Result(new(each.node), each.dtype, each.strides) for each in graph.results)
    stores = tuple(Store(new(each.node), new(each.target)) for each in graph.stores)
    return replace(graph, results=results, stores=stores)


def rewrite(graph: Graph, chosen: Collection[Node], rule: Callable[[Node, Node], Node]) -> Graph:
    """Replaces each chosen node by `rule(node, the node with its new operands)`."""
    if not chosen:
        return graph
    new: dict[Node, Node] = {}
    for node in graph.nodes():
        rebuilt = with_operands(node, [new[each] for each in node.operands])
        new[node] = rule(node, rebuilt) if node in chosen else rebuilt
    return with_outputs(graph, new.__getitem__)
