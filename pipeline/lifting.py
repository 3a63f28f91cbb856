"""Turns the constants that change between a function's calls into kernel parameters.

The function is traced anew for each value of a Python number, so whatever it does with the number
is right: branching on it, `math.sqrt`, using it as an axis. Two traces that then differ only in
some constants' values share their code.
"""

import threading
from dataclasses import replace

import numpy as np

from warpfuse.dialects.graph import Argument, Graph, Node
from warpfuse.dialects.nodes import rewrite
from warpfuse.runtime.arguments import scalar_bits
from warpfuse.runtime.tables import remember
from warpfuse.tracing import graph_key


class Lifter:
    def __init__(self) -> None:
        # By the key of a graph without its constants: their bits, or None once they have changed.
        self._seen: dict[str, list[int | None]] = {}
        self._lock = threading.Lock()

    def lift(self, graph: Graph) -> tuple[Graph, tuple[int, ...]]:
        """The graph with a last argument for each constant that has changed, and their bits."""
        constants = [node for node in graph.nodes() if node.op == "arith.constant"]
        bits = [_bits(node) for node in constants]
        outline = graph_key(_with_arguments(graph, constants))
        with self._lock:
            earlier = zip(bits, self._seen.get(outline, bits), strict=True)
            steady = [now if now == then else None for now, then in earlier]
            remember(self._seen, outline, steady)
        changing = [index for index, each in enumerate(steady) if each is None]
        if not changing:
            return graph, ()
        lifted = _with_arguments(graph, [constants[index] for index in changing])
        return lifted, tuple(bits[index] for index in changing)


def _bits(constant: Node) -> int:
    return scalar_bits(np.array(constant.attributes["value"], constant.dtype.numpy))


def _with_arguments(graph: Graph, constants: list[Node]) -> Graph:
    new = {
        node: replace(node, op="argument", attributes={"position": position})
        for position, node in enumerate(constants, len(graph.arguments))
    }
    added = [Argument(node, node.dtype, (), by_value=True) for node in new.values()]
    substituted = rewrite(graph, new, lambda constant, _: new[constant])
    return replace(substituted, arguments=(*graph.arguments, *added))
