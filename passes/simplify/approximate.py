"""Marks with `afn` the float32 operations whose error a later rounding hides."""

from warpfuse.dialects.dtypes import float32
from warpfuse.dialects.graph import Graph, Node
from warpfuse.dialects.nodes import like, outputs, rewrite


def _math(names: str) -> list[str]:
    return [f"math.{name}" for name in names.split()]


APPROXIMABLE = frozenset(["arith.divf", *_math("exp exp2 log log2 log10 sqrt rsqrt tanh erf")])
# A small error in an operand of these can be a large one in the result: they jump, have a long
# period or an edge to their domain.
_SENSITIVE = frozenset(
    [
        *("arith.cmpf", "arith.remf", "arith.fptosi", "arith.fptoui", "arith.bitcast"),
        *_math("ceil floor trunc round roundeven sin cos tan powf asin acos acosh atanh"),
    ]
)


def allow_approximations(graph: Graph) -> Graph:
    nodes, exact = graph.nodes(), set(outputs(graph))
    for node in reversed(nodes):
        hides_errors = node.op == "arith.truncf" and node.dtype.is_narrow_float
        if node.op in _SENSITIVE or (node in exact and not hides_errors):
            exact.update(node.operands)
    chosen = {node for node in nodes if node.op in APPROXIMABLE and node.dtype is float32} - exact
    return rewrite(graph, chosen, _marked)


def _marked(_: Node, node: Node) -> Node:
    return like(node, node.op, *node.operands, fastmath="afn")
