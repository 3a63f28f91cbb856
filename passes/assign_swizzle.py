"""The `assign-swizzle` pass."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import view
from warpfuse.dialects.facts import Facts, facts_of
from warpfuse.dialects.kernel import PlanOp
from warpfuse.dialects.shared_layout import SharedLayout, Swizzle
from warpfuse.passes.banks import Unit, choose_layout
from warpfuse.passes.base import Pass
from warpfuse.passes.copy_engine import as_strided


@dataclass(frozen=True)
class AssignSwizzle(Pass):
    """Give each relayout a shared buffer, and each shared buffer a layout.

    Requires: `tile` IR with its channels.
    Ensures: every buffer's type has the layout with the fewest conflicts that its users allow.
    """

    name: ClassVar[str] = "assign-swizzle"
    linear: bool = False  # Leaves relayouts unswizzled, to measure what the swizzle gains.

    def run(self, module: ir.Operation) -> None:
        for plan in PlanOp.within(module):
            with facts_of(plan, module) as facts:
                for kernel in tile.Kernel.within(plan):
                    for relayout in tile.Relayout.within(kernel):
                        _through_shared_memory(kernel, relayout)
                    for alloc in tile.Alloc.within(kernel):
                        buffer = tile.Buffer.of(alloc.result)
                        if not buffer.layout:
                            layout, note = self.decide(alloc, facts)
                            alloc.result.set_type(replace(buffer, layout=layout).type)
                            kernel.note(f"shared {alloc.label} {list(buffer.shape)}: {note}")

    def decide(self, alloc: tile.Alloc, facts: Facts) -> tuple[SharedLayout, str]:
        buffer, users = tile.Buffer.of(alloc.result), [view(use.owner) for use in alloc.result.uses]
        layouts = [each.tile.layout for each in users if isinstance(each, tile.SharedAccess)]
        axes = range(len(buffer.shape))
        long_axes = [axis for axis in reversed(axes) if buffer.shape[axis] > 1] or [axes[-1]]
        inner_axes: list[tuple[int, ...]] = [(axis,) for axis in long_axes]
        unit: Unit = "threads"
        for copy in (each for each in users if isinstance(each, tile.Copy)):
            array = as_strided(copy.access, facts) or copy.fail("has no fixed strides")
            unit, inner_axes = copy.engine, [array.axes[::-1]]
        for product in (each for each in users if isinstance(each, tile.Mma)):
            if unit == "threads" and buffer.dtype.itemsize == 1:
                inner_axes = [product.axes[2:]]  # The only way that the tensor cores read fp8.
            unit = "mma"
        orders = [(*(axis for axis in axes if axis not in last), *last) for last in inner_axes]
        layout, conflicts = choose_layout(
            buffer.shape, buffer.dtype.itemsize, orders, unit, layouts
        )
        if self.linear and unit == "threads":
            return replace(layout, swizzle=Swizzle(), padding=0), "linear, as asked"
        how = f"rows padded by {layout.padding}" if layout.padding else "linear"
        how = f"{layout.swizzle.span}-byte XOR swizzle" if layout.swizzle.mask else how
        return layout, f"{how}, {conflicts} bank conflicts a tile"


def _through_shared_memory(kernel: tile.Kernel, relayout: tile.Relayout) -> None:
    moved = tile.Tile.of(relayout.result)
    with kernel.at_start():
        type_ = tile.Buffer(moved.shape, moved.dtype).type
        buffer = tile.Alloc.create([], [type_], label="transpose").result
    with ir.InsertionPoint(relayout.operation), relayout.operation.location:
        if tile.enclosing_loops(relayout):
            tile.Sync.create()
        tile.SharedStore.create([buffer, *relayout.operands])
        tile.Sync.create()
        relayout.result.replace_all_uses_with(tile.SharedLoad.create([buffer], [moved.type]).result)
    relayout.operation.erase()
