"""Contracts a product into the sum that is its only use.

A product with another use stays: `x * s - max(x * s)` must not rise above 0.
"""

from collections import Counter

from warpfuse.dialects.graph import Graph, Node
from warpfuse.dialects.nodes import like, outputs, rewrite


def contract_products(graph: Graph) -> Graph:
    nodes = graph.nodes()
    uses = Counter([*outputs(graph), *(each for node in nodes for each in node.operands)])
    sides = {
        node: side
        for node in nodes
        if node.op in ("arith.addf", "arith.subf")
        for side, operand in enumerate(node.operands)
        if operand.op == "arith.mulf" and uses[operand] == 1
    }
    return rewrite(graph, sides, lambda old, node: _fused(node, sides[old]))


def _fused(node: Node, side: int) -> Node:
    (left, right), addend = node.operands[side].operands, node.operands[1 - side]
    if node.op == "arith.subf" and side == 0:
        addend = like(node, "arith.negf", addend)
    elif node.op == "arith.subf":
        right = like(node, "arith.negf", right)
    return like(node, "math.fma", left, right, addend)
