"""Sums of products, in the form that threads compute them: a fold of fused multiply-adds."""

from __future__ import annotations

import collections

from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import DOT, FOLD, Nest, Scalars


def without_dots(nest: Nest) -> Nest:
    """The kernel with each matmul as a plain sum of products."""
    scalars = Scalars()

    def rewrite(node: Node, operands: list[Node]) -> Node:
        if node.op != DOT:
            return scalars.copy(node, operands)
        details = node.dtype, node.source
        wide = [
            each if each.dtype is node.dtype else scalars.make("arith.extf", [each], *details)
            for each in operands
        ]
        term = scalars.make("arith.mulf", wide, *details)
        fold = {"kind": "sum", "component": 0, "partial": False, **node.attributes}
        return scalars.make(FOLD, [term], *details, **fold) if fold["axes"] else term

    return nest.mapped(rewrite) if nest.of_kind(DOT) else nest


def with_fused_products(nest: Nest) -> Nest:
    """The kernel with each product that is only summed free to join its addition."""
    uses = collections.Counter(each for node in nest.nodes for each in node.operands)
    sums = (each for each in nest.of_kind(FOLD) if each.attributes["kind"] == "sum")
    terms = (each.operands[0] for each in sums)
    fused = {each for each in terms if each.op == "arith.mulf" and uses[each] == 1}
    scalars = Scalars()

    def rewrite(node: Node, operands: list[Node]) -> Node:
        return scalars.copy(node, operands, **({"fastmath": "contract"} if node in fused else {}))

    return nest.mapped(rewrite) if fused else nest
