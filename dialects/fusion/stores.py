"""The rules for the stores of a function, which no single operation can check."""

from typing import Any

import numpy as np

from warpfuse.dialects.errors import Error, Source
from warpfuse.dialects.footprint import footprint
from warpfuse.dialects.graph import Graph, Node, in_order


def check_stores(graph: Graph, sources: list[Source | None]) -> None:
    """`sources` has the line of each store."""

    def example(node: Node) -> list[int]:
        return [extent.evaluate(graph.symbols) for extent in node.shape]

    written: dict[Node, list[np.ndarray[Any, Any]]] = {}
    for store, source in zip(graph.stores, sources, strict=True):
        root, *views = in_order([store.target])
        argument = graph.arguments[root.attributes["position"]]
        if argument.by_value:
            raise Error(source, "'fusion.store' cannot write into an argument passed by value")
        axes = zip(argument.strides, root.shape, strict=True)
        if root.size and any(not stride and extent != 1 for stride, extent in axes):
            raise Error(source, "'fusion.store' cannot write into an argument with a stride of 0")
        elements, _ = footprint(example(root), [(v.op, example(v), v.attributes) for v in views])
        if any(np.shares_memory(elements, earlier) for earlier in written.setdefault(root, [])):
            cause = "'fusion.store' writes elements that an earlier store writes too"
            raise Error(source, cause, "Write each once: choose the values with arith.select.")
        written[root].append(elements)
