"""What follows a matmul in its kernel: the operands that it moves, and its instructions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpfuse.dialects.access import Access
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import CONSTANT, DOT, READ, WRITE, Nest
from warpfuse.dialects.shared_layout import LINE_BYTES
from warpfuse.passes.axes import stride
from warpfuse.passes.copy_engine import tma_obstacle

# For an element, where that is not 1. Other functions are library calls.
INSTRUCTIONS = {
    **dict.fromkeys([CONSTANT, "arith.bitcast"], 0),
    **dict.fromkeys(["math.fma", "math.absf"], 1),
    **dict.fromkeys(["arith.divf", "math.exp", "math.exp2", "math.sqrt", "math.rsqrt"], 4),
    **dict.fromkeys(["arith.divsi", "arith.divui", "arith.remsi", "arith.remui"], 24),
    **dict.fromkeys(["math.erf", "math.tanh", "math.log"], 20),
}
LIBRARY_CALL = 64


@dataclass(frozen=True)
class Operand:
    has_rows: bool
    has_columns: bool
    itemsize: int
    writes: bool
    copyable: bool
    is_turned: bool
    splits_lines: bool

    @staticmethod
    def of(access: Node, nest: Nest, axes: Sequence[int], facts: Facts) -> Operand:
        return Operand(
            has_rows=axes[0] in nest.axes[access],
            has_columns=axes[1] in nest.axes[access],
            itemsize=access.dtype.itemsize,
            writes=access.op == WRITE,
            copyable=_is_copyable(access, nest, facts),
            is_turned=is_turned(access, nest, axes, facts),
            splits_lines=splits_lines(access, axes, facts),
        )

    @property
    def is_staged(self) -> bool:
        """Threads read what is the same in all pieces, once for the tile."""
        return self.copyable and (self.writes or self.has_columns)

    def swapped(self) -> Operand:
        return replace(self, has_rows=self.has_columns, has_columns=self.has_rows, is_turned=False)


def is_turned(node: Node, nest: Nest, axes: Sequence[int], facts: Facts) -> bool:
    """Whether threads move its rows, for which the tensor cores' layout scatters them too much."""
    return (
        (node.op == WRITE or is_plain_read(node))
        and set(axes[:2]) <= nest.axes[node]
        and nest.of_kind(DOT)[0].operands[0].dtype.is_narrow_float
        and stride(node, axes[1], facts) == 1
        and not _is_copyable(node, nest, facts)
    )


def is_plain_read(node: Node) -> bool:
    return node.op == READ and not node.operands


def splits_lines(access: Node, axes: Sequence[int], facts: Facts) -> bool:
    """Whether its rows start within a cache line."""
    pitch = max(stride(access, axis, facts) for axis in axes)
    return pitch * access.dtype.itemsize % LINE_BYTES > 0


def instructions(node: Node) -> int:
    usual = LIBRARY_CALL if node.op.startswith("math.") else 1
    return INSTRUCTIONS.get(node.op, usual) * math.ceil(node.dtype.itemsize / 4) ** 2


def _is_copyable(access: Node, nest: Nest, facts: Facts) -> bool:
    obstacle = tma_obstacle(Access.of(access, nest), nest.extents, facts)
    return facts.settings.tma is not False and not obstacle
