"""Reductions that blocks share: each writes a partial result, and a small kernel finishes them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping, Sequence

from warpfuse.dialects.expr import Expr, dot, row_major_strides
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import FOLD, READ, WRITE, Axes, Nest, Scalars, axis_name, reduced_axes
from warpfuse.dialects.plan import Buffer
from warpfuse.dialects.schedule import Geometry
from warpfuse.passes.axes import normalize_axes


def possible_rows(nest: Nest) -> list[int | None]:
    """The axes that could be reduced within a cluster, with all other reductions left partial.

    A reduction must be complete if the kernel goes on to reduce its result, or spreads it back.
    """
    required: set[Axes] = set()
    for user in nest.of_kind(FOLD, WRITE):
        needed = set(map(reduced_axes, nest.folds_before[user]))
        if len(needed) > 1:
            return []
        required |= {axes for axes in needed if user.op == FOLD or axes & nest.axes[user]}
    if required:
        return [*required.pop()] if len(required) == 1 == len(next(iter(required))) else []
    reduced = set(map(reduced_axes, nest.of_kind(FOLD)))
    return [*sorted(axis for axes in reduced if len(axes) == 1 for axis in axes), None]


def is_partial(fold: Node, row: int | None) -> bool:
    return reduced_axes(fold) != {row}


def split_partials(nest: Nest, geometry: Geometry, facts: Facts) -> tuple[Nest, list[Nest]]:
    """The kernel with its partial results written out, and the kernels that finish them."""
    writes: dict[Axes | None, list[Node]] = collections.defaultdict(list)
    for write in nest.writes:
        shared = (
            each for each in nest.folds_before[write] if is_partial(each, geometry.schedule.row)
        )
        writes[next(map(reduced_axes, shared), None)].append(write)
    own = writes.pop(None, [])
    scalars, finishers = Scalars(), []
    for reduced, epilogue in writes.items():
        part, parts = geometry.part(reduced or ())
        needed = frozenset().union(*(nest.folds_before[write] for write in epilogue))
        finished: dict[Node, Node] = {}
        for folds in (each for each in nest.reductions if needed.intersection(each)):
            stores, state = _through_memory(nest, folds[0], part, parts, scalars, facts)
            own += stores
            finished |= {fold: scalars.copy(fold, state, axes=(nest.rank,)) for fold in folds}
        rewrite = functools.partial(_replaced, finished, scalars)
        finisher = Nest((*nest.extents, parts), tuple(epilogue)).mapped(rewrite)
        finishers.append(normalize_axes(finisher, facts))
    return Nest(nest.extents, tuple(own)), finishers


def _replaced(
    replacements: Mapping[Node, Node], scalars: Scalars, node: Node, operands: list[Node]
) -> Node:
    return replacements.get(node) or scalars.copy(node, operands)


def _through_memory(
    nest: Nest, fold: Node, part: Expr, parts: Expr, scalars: Scalars, facts: Facts
) -> tuple[list[Node], list[Node]]:
    """Writes of each component of a partial state, and the reads that get them back."""
    kept: Sequence[int] = sorted(nest.axes[fold])
    shape = (parts, *(nest.extents[axis] for axis in kept))
    strides = row_major_strides(shape)
    written, read = (
        dot([first, *(Expr.of(axis_name(axis)) for axis in kept)], strides)
        for first in (part, Expr.of(axis_name(nest.rank)))
    )
    stores, loads = [], []
    details = fold.dtype, fold.source
    for component in range(len(fold.operands)):
        name = f"parts{len(facts.buffers)}"
        facts.buffers[name] = Buffer(name, "scratch", fold.dtype, shape, strides)
        value = scalars.copy(fold, fold.operands, component=component, partial=True)
        stores.append(scalars.make(WRITE, [value], *details, buffer=name, index=written))
        loads.append(scalars.make(READ, [], *details, buffer=name, index=read, where=()))
    return stores, loads
