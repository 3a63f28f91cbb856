"""A matmul's candidates, as schedules."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import DOT, FOLD, Nest, Scalars, axis_name
from warpfuse.dialects.schedule import Product, Schedule
from warpfuse.passes.axes import reindexed
from warpfuse.passes.matmul.cost import START_NS, Candidate
from warpfuse.passes.matmul.geometry import piece_layout, row_layout
from warpfuse.passes.matmul.problem import problem_of
from warpfuse.passes.matmul.search import candidates

MAX_OPTIONS = 64


@dataclass(frozen=True)
class ProductOption:
    whole: Nest
    candidate: Candidate

    @functools.cached_property
    def nest(self) -> Nest:
        parts, axes = self.candidate.placement.spread.parts, self.candidate.problem.axes
        return _with_split_sum(self.whole, axes, parts) if parts > 1 else self.whole

    def schedule(self) -> Schedule:
        chosen, rank = self.candidate, self.nest.rank
        problem, tile, (blocks, parts) = chosen.problem, chosen.tile, chosen.placement.spread
        m, n, k = axes = tuple(range(rank)[-3:]) if parts > 1 else problem.axes
        across = next((axis for axis, count in zip(axes, blocks, strict=True) if count > 1), None)
        unrolled = tile.unit != "tcgen05" and across != k and not problem.has_long_epilogue
        turns = parts == 1 and any(each.is_turned for each in problem.operands)
        return Schedule(
            piece_layout(tile.unit, m, n, tile.rows, tile.width, tile.threads, problem.transposed),
            inner=n,
            cross=row_layout(m, n, tile.rows, tile.width, tile.threads) if turns else None,
            cluster=math.prod(blocks),
            loop=tuple(axis for axis in range(rank) if axis != k),
            splits=chosen.placement.clusters,
            budget=chosen.budget,
            product=Product(
                tile.unit, axes, tile.depth, tile.pieces, chosen.placement.band, across, unrolled
            ),
        )

    def notes(self) -> list[str]:
        chosen = self.candidate
        problem, tile, (blocks, parts) = chosen.problem, chosen.tile, chosen.placement.spread
        notes = [
            f"schedule: {tile.unit} on tiles of {tile.rows} x {tile.columns}, in steps of "
            f"{tile.depth}; the epilogue takes {tile.width} columns at a time"
        ]
        if blocks[2] > 1:
            notes.append(f"schedule: K is split over a cluster of {blocks[2]} blocks for each tile")
        else:
            notes.append(
                f"schedule: persistent; the tiles are dealt out {chosen.placement.clusters} ways"
            )
        if band := chosen.placement.band:
            notes.append(f"schedule: bands of {band} tiles across keep the factors in L2")
        if parts > 1:
            notes.append(f"schedule: too few tiles for all SMs, so K is split {parts} ways")
        estimate = f"{problem.bytes:,} bytes moved in about {chosen.time / 1000:.1f} us"
        return [*notes, f"model: {estimate}, at the typical extents {list(problem.sizes)}"]


def product_price(nest: Nest, facts: Facts) -> tuple[float, float] | None:
    """The best time, and the part that a cut could shorten, at the extents of all other prices."""
    for best in product_options(nest, facts):
        problem = best.candidate.problem
        scale = math.prod(map(facts.typical, nest.extents)) / math.prod(problem.sizes)
        time = START_NS + (best.candidate.time - START_NS) * scale
        # Many products make tiles small, and one that lacks an axis is computed again along it.
        dots = nest.of_kind(DOT)
        is_plain = len(dots) <= 2 and all(len(nest.spanned(dot)) == nest.rank for dot in dots)
        return time, 0 if is_plain and not problem.has_long_epilogue else time
    return None


def product_options(nest: Nest, facts: Facts) -> list[ProductOption]:
    """Fastest first. There are none for a kernel that is no matmul to tile."""
    if not (problem := problem_of(nest, facts)):
        return []
    ranked = candidates(problem, facts.settings)
    return [ProductOption(nest, each) for each in ranked[:MAX_OPTIONS]]


def _with_split_sum(nest: Nest, axes: tuple[int, ...], parts: int) -> Nest:
    """Each product as the sum of its parts. The axes become: part, batch, rows, columns, summed."""
    order, k = [*(a for a in range(nest.rank) if a not in axes), *axes], axes[2]
    length = nest.extents[k] // parts
    mapping = {old: Expr.of(axis_name(new)) for new, old in enumerate(order, start=1)}
    mapping[k] += Expr.of(axis_name(0)) * length
    extents = [Expr.of(parts), *(nest.extents[axis] for axis in order[:-1]), length]
    scalars = Scalars()

    def rewrite(node: Node, operands: list[Node]) -> Node:
        if node.op != DOT:
            return scalars.copy(node, operands)
        part = scalars.copy(node, operands, axes=(nest.rank,))
        fold = {"kind": "sum", "component": 0, "partial": False, "axes": (0,)}
        return scalars.make(FOLD, [part], node.dtype, node.source, **fold)

    return reindexed(nest, extents, mapping).mapped(rewrite)
