"""Moves arithmetic on 16- and 8-bit floats to float32.

Each narrow value gets two forms, and those that nothing uses fall away. The wide form of a
computed value is not rounded. Results, stores, casts, bitcasts and matmul take the narrow form.
"""

from warpfuse.dialects.dtypes import float32
from warpfuse.dialects.graph import Graph, Node
from warpfuse.dialects.nodes import like, with_operands, with_outputs
from warpfuse.passes.simplify.approximate import APPROXIMABLE

_VIEWS = ("broadcast", "reshape", "permute", "slice", "pad", "concat", "gather")
_MOVES = frozenset([*(f"fusion.{name}" for name in _VIEWS), "arith.select"])
_AS_STORED = frozenset(["argument", "arith.constant", "arith.bitcast", "fusion.matmul"])
_FLOAT_CASTS = frozenset(["arith.extf", "arith.truncf"])
_INTEGER_TO_FLOAT = frozenset(["arith.sitofp", "arith.uitofp"])


def widen_arithmetic(graph: Graph) -> Graph:
    forms = _Forms()
    for node in graph.nodes():
        forms.add(_with_known_flags(node), node)
    return with_outputs(graph, forms.declared.__getitem__)


class _Forms:
    def __init__(self) -> None:
        self.declared: dict[Node, Node] = {}  # In the type that the node declares.
        self.unrounded: dict[Node, Node] = {}  # In float32, for narrow values that are computed.

    def wide(self, node: Node) -> Node:
        if node in self.unrounded:
            return self.unrounded[node]
        value = self.declared[node]
        return like(value, "arith.extf", value, dtype=float32) if _is_narrow(node) else value

    def add(self, node: Node, key: Node) -> None:
        as_declared = with_operands(node, [self.declared[each] for each in node.operands])
        only_moves = node.op in _MOVES and self.unrounded.keys().isdisjoint(node.operands)
        if node.op in _AS_STORED or only_moves:
            self.declared[key] = as_declared
            return
        operands = [self.wide(each) for each in node.operands]
        if node.op in _FLOAT_CASTS:
            self.declared[key] = _cast(node, operands[0])
        elif not _is_narrow(node):
            self.declared[key] = with_operands(node, operands)
        else:
            wide = with_operands(node, operands, dtype=float32)
            is_view = node.op in _MOVES and node.op != "arith.select"
            self.declared[key] = as_declared if is_view else _cast(node, wide)
            if node.op not in _INTEGER_TO_FLOAT:
                self.unrounded[key] = wide


def _is_narrow(node: Node) -> bool:
    return node.dtype.is_narrow_float


def _cast(node: Node, value: Node) -> Node:
    """`value`, of float32 or float64, in the type of `node`."""
    if value.dtype is node.dtype:
        return value
    return like(node, "arith.extf" if node.dtype.bits > value.dtype.bits else "arith.truncf", value)


def _with_known_flags(node: Node) -> Node:
    """Of the fast-math flags that written IR may have, only `afn` means something to us."""
    attributes = dict(node.attributes)
    flags = attributes.pop("fastmath", None)
    if flags is None:
        return node
    if {"afn", "fast"} & set(flags.split(",")) and node.op in APPROXIMABLE:
        attributes["fastmath"] = "afn"
    return like(node, node.op, *node.operands, **attributes)
