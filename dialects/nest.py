"""A kernel over named axes, as Python values: scalar arithmetic between reads and writes.

A scalar stands for its value at every point of the axes that it depends on, so there are no
views and no broadcasts. The axes are `i0`, `i1`, ..., outermost first.

| op | operands | attributes | meaning |
|---|---|---|---|
| `fusion.read` | indices | `buffer`, `index`, `where` | Anything where `where` fails. |
| `fusion.write` | value | `buffer`, `index` | |
| `fusion.coordinate` | indices | `index` | The value of `index`, as int64. |
| `fusion.inside` | indices | `where` | Whether every condition is at least 0. |
| `fusion.checked` | indices | `limit`, `where` | The first operand, kept inside `[0, limit)`. |
| `fusion.fold` | state | `kind`, `axes`, `component`, `partial` | One value of a reduction. |
| `fusion.dot` | a, b | `axes` | The sum of products, in float32. |

In `index` and `where`, `g0`, `g1`, ... stand for the operands. A `partial` fold covers only the
part of its axes that one block sees.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Source
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.graph import Node, in_order

READ, WRITE = "fusion.read", "fusion.write"
COORDINATE, INSIDE, CHECKED = "fusion.coordinate", "fusion.inside", "fusion.checked"
FOLD, DOT = "fusion.fold", "fusion.dot"
CONSTANT, SELECT = "arith.constant", "arith.select"

type Axes = frozenset[int]


def axis_name(axis: int) -> str:
    return f"i{axis}"


def axes_in(expressions: Iterable[Expr]) -> Axes:
    names = (name for expr in expressions for name in expr.names)
    return frozenset(int(name[1:]) for name in names if name[0] == "i" and name[1:].isdigit())


def expressions_of(node: Node) -> list[Expr]:
    index = [node.attributes["index"]] if "index" in node.attributes else []
    return [*index, *node.attributes.get("where", ())]


def reduced_axes(node: Node) -> Axes:
    return frozenset(node.attributes.get("axes", ()))


class Scalars:
    """Makes scalar nodes, each only once."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], Node] = {}

    def __len__(self) -> int:
        return len(self._known)

    def make(
        self,
        op: str,
        operands: Sequence[Node],
        dtype: DType,
        source: Source | None = None,
        **attributes: Any,
    ) -> Node:
        if op == SELECT and operands[0].op == CONSTANT:
            return operands[1 if operands[0].attributes["value"] else 2]
        # As text, a constant -0.0 differs from 0.0, and NaN equals itself.
        details = repr(attributes) if op == CONSTANT else tuple(sorted(attributes.items()))
        key = op, tuple(operands), dtype, details
        if key not in self._known:
            self._known[key] = Node(op, tuple(operands), (), dtype, attributes, source)
        return self._known[key]

    def constant(self, value: float, dtype: DType) -> Node:
        return self.make(CONSTANT, (), dtype, value=float(value) if dtype.is_float else int(value))

    def copy(self, node: Node, operands: Sequence[Node], **changes: Any) -> Node:
        return self.make(
            node.op, operands, node.dtype, node.source, **{**node.attributes, **changes}
        )


@dataclass(frozen=True)
class Nest:
    extents: tuple[Expr, ...]
    writes: tuple[Node, ...]

    @property
    def rank(self) -> int:
        return len(self.extents)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return in_order(self.writes)

    def of_kind(self, *ops: str) -> list[Node]:
        return [node for node in self.nodes if node.op in ops]

    @functools.cached_property
    def axes(self) -> Mapping[Node, Axes]:
        """The axes that each value depends on."""
        axes: dict[Node, Axes] = {}
        for node in self.nodes:
            used = axes_in(expressions_of(node)).union(*(axes[each] for each in node.operands))
            axes[node] = used - reduced_axes(node)
        return axes

    @functools.cached_property
    def reduced(self) -> Axes:
        """The axes that some reduction or matmul sums over."""
        return frozenset().union(*map(reduced_axes, self.nodes))

    @functools.cached_property
    def reductions(self) -> list[list[Node]]:
        """For each reduction, the folds that are components of its state."""
        states: dict[tuple[Any, ...], list[Node]] = {}
        for fold in self.of_kind(FOLD):
            key = fold.attributes["kind"], fold.operands, reduced_axes(fold)
            states.setdefault(key, []).append(fold)
        return list(states.values())

    @functools.cached_property
    def folds_before(self) -> Mapping[Node, frozenset[Node]]:
        """The reductions that each value needs, without those that only they need."""
        before: dict[Node, frozenset[Node]] = {}
        for node in self.nodes:
            before[node] = frozenset().union(
                *([each] if each.op == FOLD else before[each] for each in node.operands)
            )
        return before

    @functools.cached_property
    def phase(self) -> Mapping[Node, int]:
        """How many reductions must finish, one after another, before each value's operands."""
        phase: dict[Node, int] = {}
        for node in self.nodes:
            phase[node] = max(
                (phase[each] + (each.op == FOLD) for each in node.operands), default=0
            )
        return phase

    @functools.cached_property
    def needed_in(self) -> Mapping[Node, frozenset[int]]:
        """The phases whose reductions and writes need each value."""
        phases: dict[Node, frozenset[int]] = {}
        for node in reversed(self.nodes):
            if node.op in (FOLD, WRITE):
                phases[node] = frozenset([self.phase[node]])
            for operand in node.operands:
                phases[operand] = phases[node] | phases.get(operand, frozenset())
        return phases

    def can_wait(self, node: Node) -> bool:
        """Whether it is a read that all rows share, so likely cached, and needed only later."""
        is_shared = node.op == READ and len(self.axes[node]) < self.rank
        return is_shared and bool(self.axes[node] & self.reduced) and 0 not in self.needed_in[node]

    def spanned(self, fold: Node) -> Axes:
        """The axes of what a reduction consumes."""
        return self.axes[fold] | reduced_axes(fold)

    def mapped(self, rewrite: Callable[[Node, list[Node]], Node]) -> Nest:
        """Rebuilds each node from itself and its rebuilt operands."""
        rebuilt: dict[Node, Node] = {}
        for node in self.nodes:
            rebuilt[node] = rewrite(node, [rebuilt[each] for each in node.operands])
        return replace(self, writes=tuple(rebuilt[write] for write in self.writes))
