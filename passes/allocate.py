"""The `allocate` pass."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.facts import Facts, facts_of
from warpfuse.dialects.kernel import PlanOp
from warpfuse.dialects.shared_layout import round_up
from warpfuse.dialects.tile.registers import Form
from warpfuse.dialects.vectors import pays_for_two_loads
from warpfuse.passes.base import Pass

FORMS: Mapping[Form, str] = {
    "realigned": ", each cut out of two aligned ones",
    "stepped": ", each filled from its first and last element",
}


@dataclass(frozen=True)
class Allocate(Pass):
    """Place everything in shared memory, and fix the width of every thread access.

    Requires: each shared buffer has its layout.
    Ensures: nothing overlaps, all fits, and each vector suits the layout really allocated.
    """

    name: ClassVar[str] = "allocate"

    def run(self, module: ir.Operation) -> None:
        for plan in PlanOp.within(module):
            with facts_of(plan, module) as facts:
                for kernel in tile.Kernel.within(plan):
                    _place(kernel, facts.target.shared_per_block)
                    _vectorize(kernel, facts)


def _place(kernel: tile.Kernel, capacity: int) -> None:
    occupants = [(op, *op.footprint()) for op in tile.Occupant.within(kernel)]
    if not occupants:
        return
    end = 0
    for op, size, alignment in sorted(occupants, key=lambda each: -each[2]):
        if size:
            op.offset = round_up(end, alignment)
            end = op.offset + size
    if end > capacity:
        kernel.fail(f"needs {end} bytes of shared memory, and a block has {capacity}")
    kernel.shared_bytes = max(end, kernel.shared_bytes)


def _widen(op: tile.Load, facts: Facts) -> None:
    for form, axis in itertools.product(FORMS, sorted(op.tile.axes)):
        if pays_for_two_loads(width := op.vector_in(form, axis, facts), op.vector):
            op.vector, op.along, op.form = width, axis, form


def _vectorize(kernel: tile.Kernel, facts: Facts) -> None:
    notes = []
    for op in tile.Transfer.within(kernel):
        if not op.vector:
            widths = [(op.widest_vector(axis, facts), axis) for axis in range(len(op.origin))]
            op.vector, op.along = max(widths)
            if isinstance(op, tile.Load):
                _widen(op, facts)
            if op.tile.axes:
                size = op.vector * op.tile.dtype.itemsize
                how = FORMS.get(op.form, "") if isinstance(op, tile.Load) else ""
                notes.append(f"vectors: {size} bytes for {op.buffer}{how}")
    for access in tile.SharedAccess.within(kernel):
        access.vector = access.vector or access.widest_vector()
    kernel.note(*dict.fromkeys(notes))
