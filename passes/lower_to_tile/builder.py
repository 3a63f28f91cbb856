"""The tile program of a kernel, phase by phase."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator, Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.attributes import to_location, to_type
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.fusion.upstream import build_elementwise
from warpfuse.dialects.graph import Node, in_order
from warpfuse.dialects.layout import Layout
from warpfuse.dialects.nest import (
    CHECKED,
    CONSTANT,
    COORDINATE,
    FOLD,
    INSIDE,
    READ,
    WRITE,
    Axes,
    Nest,
    reduced_axes,
)
from warpfuse.dialects.schedule import CHUNK, TRIP, Schedule
from warpfuse.dialects.tile import Tile
from warpfuse.passes.axes import stride
from warpfuse.passes.lower_to_tile.prefetch import prefetch_ahead, prefetch_own
from warpfuse.passes.matmul.geometry import geometry_of

PLACED = {READ: tile.Load, COORDINATE: tile.Coordinate, INSIDE: tile.Inside, CHECKED: tile.Checked}

# The nodes that are components of one reduction's state.
type Reduction = list[Node]
type States = list[list[ir.Value]]


class Builder:
    def __init__(self, nest: Nest, schedule: Schedule, facts: Facts) -> None:
        self.nest, self.schedule, self.facts = nest, schedule, facts
        self.geometry = geometry_of(schedule, nest.extents)
        self.values: collections.ChainMap[Node, ir.Value] = collections.ChainMap()
        self.in_loop = False
        self.axes = nest.axes
        self.reductions = nest.reductions

    def build(self) -> None:
        prefetch_own(self.nest, self.geometry, self.facts)
        if not self.schedule.loop:
            return self._build_tile(self.reductions, self.nest.writes)
        accumulates = self.geometry.accumulates
        carried = [each for each in self.reductions if accumulates(reduced_axes(each[0]))]
        late = [each for each in self.nest.writes if any(each.operands[0] in r for r in carried)]
        self._read(frozenset(self.schedule.loop) | self._streamed_axes())
        self.in_loop = True
        with self._loop(TRIP, self.geometry.trips, carried) as states:
            rest = [each for each in self.reductions if each not in carried]
            self._build_tile(rest, [each for each in self.nest.writes if each not in late])
        self.in_loop = False
        self._reduce(carried, states)
        for write in late:
            self._write(write)
        return None

    def _build_tile(self, reductions: Sequence[Reduction], writes: Sequence[Node]) -> None:
        """Phase by phase. A streamed row is gone over once for each, and once more to write."""
        streamed, phase_of = self._streamed_axes(), self.nest.phase
        self._read(streamed, among=self._early_reads())
        prefetch_ahead(self.nest, self.geometry, self.facts)
        along = [each for each in writes if self.axes[each] & streamed]
        last = max((phase_of[each] for each in along), default=0)
        if any(self.facts.buffers[each.attributes["buffer"]].role == "argument" for each in along):
            # A later pass over the row would read what a write in place has changed.
            passes = (each[0] for each in reductions if self.nest.spanned(each[0]) & streamed)
            last = max([last, *(phase_of[fold] for fold in passes)])
        for phase in range(max(phase_of.values()) + 1):
            due = [each for each in reductions if phase_of[each[0]] == phase]
            chunked = [each for each in due if self.nest.spanned(each[0]) & streamed]
            late = along if phase == last else []
            if phase and self.schedule.recompute:
                self._forget_row()
                due_now = (n for n in self.nest.nodes if phase in self.nest.needed_in[n])
                self._read(streamed, among=due_now)
            whole = [each for each in due if each not in chunked]
            folded = [self._fold(each) for each in whole]
            for write in writes:
                if phase_of[write] == phase and write not in along:
                    self._write(write)
            if chunked or late:
                needed = self._needed([*late, *(each[0] for each in chunked)])
                for node in needed:
                    if node.op != FOLD and not self.axes[node] & streamed:
                        self._value(node)
                with self._loop(CHUNK, self.geometry.steps[min(streamed)], chunked) as states:
                    self._read(frozenset(), among=needed)
                    for write in late:
                        self._write(write)
                self._reduce(chunked, states)
            self._reduce(whole, folded)

    def _early_reads(self) -> list[Node]:
        """To save registers, a broadcast operand waits for the phase that needs it."""
        if not self.schedule.recompute:
            return self.nest.nodes
        return [each for each in self.nest.nodes if not self.nest.can_wait(each)]

    def _forget_row(self) -> None:
        """Drops what was computed along the row, and hides that its reads were used before."""
        known = self.values.maps[0]
        stale = [n for n in known if self.schedule.row in self.axes[n] and n.op not in (READ, FOLD)]
        for read in dict.fromkeys(each for node in stale for each in node.operands):
            if read.op == READ and read in known:
                known[read] = tile.Refresh.create([known[read]], [known[read].type]).result
        for node in stale:
            del known[node]

    def _streamed_axes(self) -> Axes:
        row = self.schedule.row
        return frozenset([row] if row is not None and self.schedule.streamed else [])

    def _needed(self, users: Iterable[Node]) -> list[Node]:
        operands = (operand for user in users for operand in user.operands)
        return in_order(operands, stop=self.values.__contains__)

    def _read(self, varying: Axes, among: Iterable[Node] | None = None) -> None:
        """Starts all reads that can be made here, largest first, so that their waits overlap."""
        reads = [
            node
            for node in (self.nest.nodes if among is None else among)
            if node.op == READ and not self.nest.phase[node]
            if not any(self.axes[each] & varying for each in in_order([node]))
        ]
        for read in sorted(reads, key=lambda node: (bool(node.operands), -len(self.axes[node]))):
            self._value(read)

    @contextlib.contextmanager
    def _loop(self, counter: str, count: Expr, reductions: Sequence[Reduction]) -> Iterator[States]:
        """A loop that ends by folding into the reductions. Their states are filled in after it."""
        neutral = [self._neutral(each) for each in reductions]
        loop = tile.Loop.create(counter, count, [value for state in neutral for value in state])
        states: States = []
        self.values = self.values.new_child()
        with loop.inside():
            yield states
            carried, folded = iter(loop.carried), []
            for reduction, state in zip(reductions, neutral, strict=True):
                folded += self._fold(reduction, [next(carried) for _ in state])
        self.values = self.values.parents
        results = iter(loop.carry(folded))
        states += [[next(results) for _ in state] for state in neutral]

    def _tile(self, node: Node, axes: Axes | None = None, layout: Layout | None = None) -> Tile:
        layout, axes = layout or self.schedule.layout, self.axes[node] if axes is None else axes
        shape = tuple(layout.extent(a) if a in axes else 1 for a in range(self.nest.rank))
        return Tile(shape, node.dtype, layout)

    def _origin(self, axes: Axes) -> tuple[Expr, ...]:
        schedule = self.schedule
        origin = self.geometry.origin(self.in_loop, schedule.row in axes)
        shift = self.geometry.shift if schedule.inner in axes and schedule.shift else ZERO
        return tuple(each - shift * (axis == schedule.inner) for axis, each in enumerate(origin))

    def _value(self, wanted: Node) -> ir.Value:
        for node in in_order([wanted], stop=self.values.__contains__):
            if node not in self.values:
                with to_location(node.source):
                    self.values[node] = self._compute(node)
        return self.values[wanted]

    def _grown(self, node: Node, axes: Axes) -> ir.Value:
        value, type_ = self._value(node), self._tile(node, axes).type
        return value if value.type == type_ else tile.Broadcast.create([value], [type_]).result

    def _compute(self, node: Node) -> ir.Value:
        axes, type_ = self.axes[node], self._tile(node).type
        if node.op == CONSTANT:
            return build_elementwise(CONSTANT, [], to_type(node.dtype), node.attributes)
        if node.op not in PLACED:
            operands = [self._grown(each, axes) for each in node.operands]
            return build_elementwise(node.op, operands, type_, node.attributes)
        common = frozenset().union(*(self.axes[each] for each in node.operands))
        indices = [self._grown(each, common) for each in node.operands]
        loaded = self._tile(node, layout=self._layout_for(node)).type
        value = PLACED[node.op].create(
            indices, [loaded], origin=self._origin(axes), **node.attributes
        )
        return (
            value.result
            if loaded == type_
            else tile.Relayout.create([value.result], [type_]).result
        )

    def _layout_for(self, access: Node) -> Layout:
        """The cross layout for what is contiguous along its axis, else the kernel's own."""
        cross, axes = self.schedule.cross, self.axes[access]
        if cross and (access.op == WRITE or (access.op == READ and not access.operands)):
            axis = cross.digits[0].axis
            if {axis, self.schedule.inner} <= axes and stride(access, axis, self.facts) == 1:
                return cross
        return self.schedule.layout

    def _write(self, write: Node) -> None:
        [operand], axes = write.operands, self.axes[write]
        # Each tile along a partly reduced axis writes a part of its own.
        apart = reduced_axes(operand) - {self.schedule.row} if operand.op == FOLD else frozenset()
        origin = [ZERO if axis in apart else each for axis, each in enumerate(self._origin(axes))]
        with to_location(write.source):
            value, stored = (
                self._grown(operand, axes),
                self._tile(write, layout=self._layout_for(write)),
            )
            if value.type != stored.type:
                value = tile.Relayout.create([value], [stored.type]).result
            tile.Store.create([value], origin=origin, **write.attributes)

    def _folded(self, reduction: Reduction) -> tuple[list[ir.Type], tuple[str]]:
        fold = reduction[0]
        layout = self.schedule.layout.folded(reduced_axes(fold))
        type_ = self._tile(fold, self.nest.spanned(fold), layout).type
        return [type_] * len(fold.operands), (fold.attributes["kind"],)

    def _fold(self, reduction: Reduction, before: Sequence[ir.Value] = ()) -> list[ir.Value]:
        fold, (types, kinds) = reduction[0], self._folded(reduction)
        spanned = self.nest.spanned(fold)
        details = {"kinds": kinds, "axes": fold.attributes["axes"], "origin": self._origin(spanned)}
        with to_location(fold.source):
            state = [self._grown(each, spanned) for each in fold.operands]
            return list(tile.Fold.of(state, before, types, **details).operation.results)

    def _neutral(self, reduction: Reduction) -> list[ir.Value]:
        types, kinds = self._folded(reduction)
        return list(tile.Neutral.create([], types, kinds=kinds).operation.results)

    def _reduce(self, reductions: Sequence[Reduction], states: States) -> None:
        """Reductions of one shape share their exchange."""
        alike = collections.defaultdict(list)
        for reduction, state in zip(reductions, states, strict=True):
            fold = reduction[0]
            alike[fold.attributes["axes"], self.nest.axes[fold], fold.dtype].append(
                (reduction, state)
            )
        for (axes, kept, _), members in alike.items():
            first, operands = members[0][0][0], [value for _, state in members for value in state]
            with to_location(first.source):
                reduce = tile.Reduce.create(
                    operands,
                    [self._tile(first, kept).type] * len(operands),
                    kinds=tuple(reduction[0].attributes["kind"] for reduction, _ in members),
                    axes=axes,
                    blocks=self.schedule.cluster if self.schedule.row in axes else 1,
                )
            results = iter(reduce.operation.results)
            for reduction, state in members:
                components = [next(results) for _ in state]
                self.values |= {
                    each: components[each.attributes["component"]] for each in reduction
                }
