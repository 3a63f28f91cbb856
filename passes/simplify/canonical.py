"""Applies the rules until none fits, and merges equal nodes. What no output needs falls away."""

from collections.abc import Hashable
from dataclasses import replace

from warpfuse.dialects.elementwise import ELEMENTWISE
from warpfuse.dialects.graph import Graph, Node
from warpfuse.dialects.nodes import filled, is_empty, with_operands, with_outputs
from warpfuse.passes.simplify.algebra import ELEMENTWISE_RULES, is_commutative
from warpfuse.passes.simplify.views import VIEW_RULES


def canonicalize(graph: Graph) -> Graph:
    graph = with_outputs(graph, _Canonicalizer().canonical)
    stores = (each for each in graph.stores if not is_empty(each.node))
    return replace(graph, stores=tuple(each for each in stores if each.node is not each.target))


class _Canonicalizer:
    """A rule sees canonical operands and may return any nodes, which are then made canonical.

    The work waits on a stack of our own, as graphs are deeper than Python's.
    """

    def __init__(self) -> None:
        self.done: dict[Node, Node] = {}
        self.replacements: dict[Node, Node] = {}
        self.by_key: dict[Hashable, Node] = {}

    def canonical(self, root: Node) -> Node:
        done, stack = self.done, [root]
        while stack:
            node = stack[-1]
            needed = [self.replacements[node]] if node in self.replacements else node.operands
            if node in done:
                stack.pop()
            elif waiting := [each for each in reversed(needed) if each not in done]:
                stack += waiting
            elif node in self.replacements:
                done[node] = done[needed[0]]
            else:
                self._visit(node)
        return done[root]

    def _visit(self, node: Node) -> None:
        rebuilt = with_operands(node, [self.done[each] for each in node.operands])
        key = _key(rebuilt)
        if key in self.by_key:
            self.done[node] = self.by_key[key]
        elif replacement := _first_replacement(rebuilt):
            self.replacements[node] = replacement
        else:
            self.done[node] = self.done[rebuilt] = self.by_key[key] = rebuilt


def _first_replacement(node: Node) -> Node | None:
    if is_empty(node) and node.op != "argument":
        is_splat = node.op == "fusion.broadcast" and _is_spread_constant(node.operands[0])
        return None if is_splat else filled(node, 0.0 if node.dtype.is_float else 0)
    rules = ELEMENTWISE_RULES if node.op in ELEMENTWISE else VIEW_RULES.get(node.op, ())
    return next(filter(None, (rule(node) for rule in rules)), None)


def _is_spread_constant(node: Node) -> bool:
    return node.op == "fusion.reshape" and node.operands[0].op == "arith.constant"


def _key(node: Node) -> Hashable:
    operands = frozenset(node.operands) if is_commutative(node) else node.operands
    # As text, -0.0 differs from 0.0 and NaN equals itself.
    return node.op, operands, node.shape, node.dtype, repr(sorted(node.attributes.items()))
