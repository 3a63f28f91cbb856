"""An access to global memory, as the questions about vectors and the copy engine see it."""

from __future__ import annotations

from dataclasses import dataclass

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import WRITE, Axes, Nest


@dataclass(frozen=True)
class Access:
    buffer: str
    index: Expr
    where: tuple[Expr, ...] = ()
    writes: bool = False
    gathered: Axes | None = None  # The axes along which its gathered indices vary, if it has any.

    @staticmethod
    def of(node: Node, nest: Nest) -> Access:
        writes, details = node.op == WRITE, node.attributes
        indices = [] if writes else [nest.axes[each] for each in node.operands]
        gathered = frozenset().union(*indices) if indices else None
        return Access(
            details["buffer"], details["index"], details.get("where", ()), writes, gathered
        )
