"""For `select-tma`: what moves each of a matmul's operands. The schedule has made room for it."""

from __future__ import annotations

from collections.abc import Sequence

from warpfuse.dialects import tile
from warpfuse.dialects.access import Access
from warpfuse.dialects.definition import view
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.passes.copy_engine import as_strided, tma_obstacle


def factor_obstacle(
    access: Access, axes: Sequence[int], extents: Sequence[Expr], facts: Facts
) -> str | None:
    """Why the copy engine cannot lay a factor out as the tensor cores read it."""
    if obstacle := tma_obstacle(access, extents, facts):
        return obstacle
    array = as_strided(access, facts)
    assert array
    if array.axes[0] not in axes:
        return "it is contiguous only along a batch axis"
    if facts.buffers[access.buffer].dtype.itemsize == 1 and array.axes[0] != axes[2]:
        return "the tensor cores read fp8 along the summed axis, so it is transposed on its way"
    return None


def users_of(load: tile.Transfer) -> list[tile.Mma]:
    users = (view(use.owner) for result in load.operation.results for use in result.uses)
    return [each for each in users if isinstance(each, tile.Mma)]


def decide(op: tile.Transfer, kernel: tile.Kernel, facts: Facts) -> tuple[bool, str]:
    """Whether an operand that rule 1 allows goes through a tensor map, and why."""
    if products := users_of(op):
        obstacle = factor_obstacle(op.access, products[0].axes, kernel.extents, facts)
        return not obstacle, obstacle or "a factor is multiplied from shared memory"
    if len(tile.enclosing_loops(op)) < 2:
        return False, "one read serves the whole tile"
    if isinstance(op, tile.Load) and kernel.budget.side_stages:
        return True, "it arrives while the tile is summed"
    if isinstance(op, tile.Store) and kernel.budget.store_stages:
        return True, "the accumulator's layout gives threads only short runs"
    return False, "the schedule leaves no room to stage it"
