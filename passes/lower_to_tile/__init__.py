"""The `lower-to-tile` pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.facts import facts_of
from warpfuse.dialects.kernel import KernelOp, PlanOp
from warpfuse.passes.base import Pass
from warpfuse.passes.lower_to_tile.builder import Builder
from warpfuse.passes.lower_to_tile.products import ProductBuilder


@dataclass(frozen=True)
class LowerToTile(Pass):
    """Apply each kernel's schedule. It decides nothing.

    Requires: scheduled `fusion.kernel`s.
    Ensures: `tile.kernel`s in which threads make every global access.
    """

    name: ClassVar[str] = "lower-to-tile"

    def run(self, module: ir.Operation) -> None:
        for plan in PlanOp.within(module):
            with facts_of(plan, module) as facts:
                for kernel in KernelOp.within(plan):
                    schedule = kernel.schedule or kernel.fail("has no schedule", "Run --schedule.")
                    kind = ProductBuilder if schedule.product else Builder
                    builder = kind(kernel.nest(), schedule, facts)
                    with ir.InsertionPoint(kernel.operation), kernel.operation.location:
                        lowered = tile.Kernel.create(
                            name=kernel.name,
                            extents=kernel.extents,
                            notes=kernel.notes,
                            grid=builder.geometry.grid,
                            block=(schedule.layout.threads,),
                            cluster=schedule.cluster,
                            backwards=schedule.backwards,
                            budget=schedule.budget,
                            ragged=builder.geometry.ragged,
                        )
                        with lowered.inside():
                            builder.build()
                    kernel.operation.erase()
