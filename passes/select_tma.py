"""The `select-tma` pass."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.facts import Facts, facts_of
from warpfuse.dialects.kernel import PlanOp
from warpfuse.dialects.tile.registers import Engine
from warpfuse.passes.base import Pass
from warpfuse.passes.copy_engine import (
    ALIGNMENT,
    MIN_COPY_BYTES,
    as_strided,
    staging_bytes,
    tma_obstacle,
)
from warpfuse.passes.matmul import engines

# A few long rows are cheaper as plain runs of bytes than through a tensor map.
MAX_BULK_ROWS = 8
SLACK_BYTES = 1024  # For each buffer's alignment and its barriers.


class Choice(NamedTuple):
    engine: Engine
    reason: str


@dataclass(frozen=True)
class SelectTma(Pass):
    """Choose between the copy engine and threads for each global operand.

    Requires: `tile` IR in which threads make every global access.
    Ensures: each operand given to the copy engine is proved legal, and each carries its reason.
    """

    name: ClassVar[str] = "select-tma"
    tma: bool | None = None

    def run(self, module: ir.Operation) -> None:
        for plan in PlanOp.within(module):
            with facts_of(plan, module) as facts:
                for kernel in tile.Kernel.within(plan):
                    self._choose(kernel, facts)

    def decide(self, op: tile.Transfer, kernel: tile.Kernel, facts: Facts, room: int) -> Choice:
        wanted = facts.settings.tma if self.tma is None else self.tma
        if wanted is False:
            return Choice("threads", "the options say tma=False")
        if obstacle := tma_obstacle(op.access, kernel.extents, facts, op.tile.shape, op.origin):
            return Choice("threads", obstacle)
        if op.tile.layout.count("block", op.tile.axes) > 1:
            return Choice(
                "threads", "its rows are dealt out to blocks in turn, so a tile is no box"
            )
        if tile.Mma.within(kernel):
            is_copied, reason = engines.decide(op, kernel, facts)
            return Choice("tensor" if is_copied else "threads", reason)
        is_prefetched = (
            isinstance(op, tile.Load) and kernel.budget.roles and tile.enclosing_loops(op)
        )
        if wanted:
            reason = "the options say tma=True"
        elif is_prefetched and _tile_bytes(op) >= MIN_COPY_BYTES:
            reason = "a ring keeps later tiles on their way while this one is worked on"
        else:
            return Choice("threads", "TMA is legal, but threads are at least as fast here")
        if _staging_bytes(op, kernel) > room:
            return Choice("threads", "shared memory has no room left to stage it")
        return Choice("bulk" if _is_few_long_rows(op, kernel, facts) else "tensor", reason)

    def _choose(self, kernel: tile.Kernel, facts: Facts) -> None:
        taken = [op.footprint()[0] for op in tile.Reduce.within(kernel)]
        taken += [_tile_bytes(op) * 9 // 8 + SLACK_BYTES for op in tile.Relayout.within(kernel)]
        room, notes = facts.target.shared_per_block - sum(taken), []
        for op in tile.Transfer.within(kernel):
            if op.reason or facts.buffers[op.buffer].role == "number":
                continue
            op.engine, op.reason = self.decide(op, kernel, facts, room)
            room -= _staging_bytes(op, kernel) * (op.engine != "threads")
            how = {
                "threads": "threads",
                "bulk": "TMA (1-D bulk copy)",
                "tensor": "TMA (tensor map)",
            }
            verb = "read" if isinstance(op, tile.Load) else "write"
            notes.append(f"{verb} {op.buffer}: {how[op.engine]}, because {op.reason}")
        kernel.note(*dict.fromkeys(notes))


def _tile_bytes(op: tile.Transfer | tile.Relayout) -> int:
    moved = op.tile if isinstance(op, tile.Transfer) else tile.Tile.of(op.result)
    return math.prod(moved.shape) * moved.dtype.itemsize


def _staging_bytes(op: tile.Transfer, kernel: tile.Kernel) -> int:
    is_ring = isinstance(op, tile.Load) and tile.enclosing_loops(op)
    stages = max(1, kernel.budget.stages) if is_ring else 1
    return staging_bytes(_tile_bytes(op), stages) + SLACK_BYTES


def _is_few_long_rows(op: tile.Transfer, kernel: tile.Kernel, facts: Facts) -> bool:
    array = as_strided(op.access, facts)
    assert array
    inner, size = array.axes[0], op.tile.dtype.itemsize
    row_bytes = op.tile.shape[inner] * size
    is_long = row_bytes >= MIN_COPY_BYTES and _tile_bytes(op) <= MAX_BULK_ROWS * row_bytes
    return is_long and facts.is_multiple(kernel.extents[inner] * size, ALIGNMENT, new_guards=False)
