"""The `schedule` pass."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from mlir import ir

from warpfuse.dialects.facts import Facts, facts_of
from warpfuse.dialects.kernel import KernelOp, PlanOp
from warpfuse.dialects.nest import Nest, axis_name
from warpfuse.dialects.schedule import Geometry, Schedule
from warpfuse.passes.axes import large_accesses
from warpfuse.passes.base import Pass
from warpfuse.passes.matmul.geometry import geometry_of
from warpfuse.passes.matmul.packing import pack_factors
from warpfuse.passes.schedule.matmul import ProductOption, product_options
from warpfuse.passes.schedule.partials import split_partials
from warpfuse.passes.schedule.search import Option, options


@dataclass(frozen=True)
class ChooseSchedule(Pass):
    """Choose each kernel's tile, loop, cluster and budget, by the cost model.

    Requires: `fusion.kernel`s.
    Ensures: each has a schedule, and is followed by the kernels that finish its partial results.
    """

    name: ClassVar[str] = "schedule"

    def run(self, module: ir.Operation) -> None:
        for plan in PlanOp.within(module):
            with facts_of(plan, module) as facts:
                pack_factors(plan, facts)
                kernels = [kernel for kernel in KernelOp.within(plan) if not kernel.schedule]
                scheduler = _Scheduler(facts)
                for kernel in kernels:
                    with ir.InsertionPoint(kernel.operation):
                        scheduler.add(kernel, kernel.nest(), kernel.name, kernel.notes)
                    kernel.operation.erase()
            if origins := tuple(scheduler.origins):
                plan.candidates = tuple(scheduler.counts[origin] for origin in origins)
                plan.origins = origins


class _Scheduler:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.counts: list[int] = []  # Of each segmented kernel's candidates.
        self.origins: list[int] = []  # For each scheduled kernel, the one that it came of.
        self.cached: set[str] = set()  # The buffers whose far end is likely still in L2.

    def add(self, origin: KernelOp, nest: Nest, name: str, notes: tuple[str, ...]) -> None:
        """Builds the scheduled kernel, and then its finishers."""
        facts, finishing = self.facts, name != origin.name
        settings = facts.settings
        if finishing:
            # Too small to gain from the copy engine, whatever the options ask of the main kernel.
            facts.settings = replace(settings, tma=False, warp_specialize=False)
        ranked = product_options(nest, facts) or options(nest, facts, finishing)
        facts.settings = settings
        if not ranked:
            origin.fail("has reductions that no schedule can run together", "Cut it in two.")
        # Finishers come and go with the choice, so they have none of their own.
        chosen = ranked[0 if finishing else min(settings.choice(len(self.counts)), len(ranked) - 1)]
        self.counts += [] if finishing else [len(ranked)]
        self.origins.append(len(self.counts) - 1)
        schedule = chosen.schedule() if finishing else self._directed(chosen.schedule(), nest)
        geometry = geometry_of(schedule, chosen.nest.extents)
        main, finishers = split_partials(chosen.nest, geometry, facts)
        notes = (*notes, *_describe(chosen, geometry))
        KernelOp.of(main, name=name, schedule=schedule, notes=notes)
        for number, finisher in enumerate(finishers):
            note = f"cut: finishes the partial results of {name}, in a fixed order"
            self.add(origin, finisher, f"{name}_finish{number}", (note,))

    def _directed(self, schedule: Schedule, nest: Nest) -> Schedule:
        large = {each.attributes["buffer"] for each in large_accesses(nest, self.facts)}
        backwards = not schedule.loop and not large.isdisjoint(self.cached)
        self.cached = set() if backwards else large
        return replace(schedule, backwards=backwards)


def _describe(option: Option | ProductOption, geometry: Geometry) -> list[str]:
    nest, schedule = option.nest, geometry.schedule
    lines = sorted({(each.source.file, each.source.line) for each in nest.nodes if each.source})
    axes = ", ".join(f"{axis_name(axis)} < {size}" for axis, size in enumerate(nest.extents))
    notes = [
        "source: " + (", ".join(f"{file}:{line}" for file, line in lines) or "unknown"),
        f"axes: {axes}",
        f"schedule: tiles of {list(geometry.tile)} in the layout '{schedule.layout}'",
    ]
    if isinstance(option, ProductOption):
        return [*notes, *option.notes()]
    if schedule.row is not None:
        holder = f"a cluster of {schedule.cluster} blocks" if schedule.cluster > 1 else "one block"
        how = "is streamed through" if schedule.streamed else "stays on chip in"
        notes.append(f"schedule: the reduced axis {axis_name(schedule.row)} {how} {holder}")
    if schedule.loop:
        looped = ", ".join(map(axis_name, schedule.loop))
        notes.append(
            f"schedule: persistent; the steps along {looped} are dealt out {schedule.splits} ways"
        )
    if schedule.backwards:
        notes.append("schedule: runs backwards, to start with what the kernel before left in L2")
    if schedule.lookahead:
        unit = "trips" if schedule.loop else "blocks"
        notes.append(f"schedule: asks L2 for the tile that is {schedule.lookahead} {unit} ahead")
    if schedule.head_start:
        notes.append("schedule: asks L2 for its first tiles while the kernel before still runs")
    if schedule.cross:
        notes.append(f"schedule: transposed operands are moved in the layout '{schedule.cross}'")
    if schedule.shift:
        notes.append("schedule: rows start off a vector's edge, so each has a head and a tail")
    moved = sum(each.bytes for each in option.demands.streams)
    estimate = f"{moved:,} bytes moved in about {option.candidate.time / 1000:.1f} us"
    return [*notes, f"model: {estimate}, at the typical extents {list(option.demands.sizes)}"]
