"""Sums about a centre that is itself reduced, in a form that goes over the row once less."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import FOLD, Nest, Scalars, reduced_axes

type Rule = Callable[[_Arithmetic, Node, Node], Node]


class _Arithmetic:
    """Builds scalars in the type, and at the source line, of one reduction."""

    def __init__(self, scalars: Scalars, fold: Node) -> None:
        self.scalars, self.fold = scalars, fold

    def __call__(self, op: str, *operands: Node | float) -> Node:
        return self.scalars.make(op, self._nodes(operands), self.fold.dtype, self.fold.source)

    def reduce(self, kind: str, *state: Node | float) -> list[Node]:
        nodes = self._nodes(state)
        return [
            self.scalars.copy(self.fold, nodes, kind=kind, component=i) for i in range(len(state))
        ]

    def _nodes(self, values: Sequence[Node | float]) -> list[Node]:
        constant = self.scalars.constant
        return [v if isinstance(v, Node) else constant(v, self.fold.dtype) for v in values]


def _sum_of_exponentials(make: _Arithmetic, x: Node, centre: Node) -> Node:
    """Σ exp(x - c) = exp(max - c) · Σ exp(x - max)."""
    largest, total = make.reduce("exponentials", x, 1.0)
    return make("arith.mulf", total, make("math.exp", make("arith.subf", largest, centre)))


def _sum_of_squares(make: _Arithmetic, x: Node, centre: Node) -> Node:
    """Σ (x - c)² from the sums of (x - p) and its square, for a pivot p close to the mean."""
    count, pivot, first, second = make.reduce("moments", 1.0, x, -0.0, -0.0)
    gap = make("arith.subf", pivot, centre)
    slope = make("math.fma", count, gap, make("arith.addf", first, first))
    return make("math.fma", gap, slope, second)


def _rule_for(term: Node) -> Rule | None:
    if term.op == "math.exp":
        return _sum_of_exponentials
    is_square = term.op == "arith.mulf" and term.operands[0] is term.operands[1]
    return _sum_of_squares if is_square else None


def online(nest: Nest) -> Nest | None:
    """The kernel with sums about a reduced centre taken in one pass, if it has any."""
    rules = {}
    for fold in nest.of_kind(FOLD):
        term = fold.operands[0]
        rule = _rule_for(term) if fold.attributes["kind"] == "sum" else None
        if rule and term.operands[0].op == "arith.subf":
            x, centre = term.operands[0].operands
            later = nest.phase[centre] + (centre.op == FOLD) > nest.phase[x] + (x.op == FOLD)
            if (
                later
                and not nest.axes[centre] & reduced_axes(fold)
                and nest.axes[centre] <= nest.axes[x]
            ):
                rules[fold] = rule
    scalars = Scalars()
    exponents = {
        (fold.operands[0].operands[0].operands[:1], reduced_axes(fold))
        for fold, rule in rules.items()
        if rule is _sum_of_exponentials
    }

    def rewrite(node: Node, operands: list[Node]) -> Node:
        is_max = node.attributes.get("kind") == "max"
        if is_max and (node.operands, reduced_axes(node)) in exponents:
            return _Arithmetic(scalars, node).reduce("exponentials", *operands, 1.0)[0]
        if node not in rules:
            return scalars.copy(node, operands)
        return rules[node](_Arithmetic(scalars, node), *operands[0].operands[0].operands)

    return nest.mapped(rewrite) if rules else None
