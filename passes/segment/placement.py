"""Names the axes of a kernel, and says which of them each tensor's dimensions are made of.

The largest tensor gives the axes. They spread from it to its neighbours through every operation
that maps elements one to one, and an axis is split where a reshape needs it. A placement is only
ever a numbering of a tensor's elements, so a poor one costs speed and never correctness.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence

from warpfuse.dialects.expr import Expr, dot, product, row_major_strides
from warpfuse.dialects.graph import Node, Shape

type Placement = tuple[tuple[str, ...], ...]
type Index = tuple[Expr, ...]

REDUCE, CONTRACT = "fusion.reduce", "contract"
RESIZING = ("fusion.broadcast", "fusion.slice", "fusion.pad", "fusion.concat", "fusion.gather")


class Unfusable(Exception):
    """Says why some operations cannot share a kernel."""


class Domain:
    """The axes of one kernel."""

    def __init__(self, shape: Shape) -> None:
        self._extents: dict[str, Expr] = {}
        self._halves: dict[str, tuple[str, str]] = {}
        self.whole: Placement = tuple(() if size == 1 else (self._new(size),) for size in shape)

    @property
    def extents(self) -> dict[str, Expr]:
        return {name: self._extents[name] for name in self.axes(self.whole)}

    def axes(self, dimensions: Iterable[Sequence[str]]) -> list[str]:
        """The axes that the dimensions are made of after all splits, outermost first."""
        return [
            axis
            for dimension in dimensions
            for name in dimension
            for axis in (self.axes([self._halves[name]]) if name in self._halves else [name])
        ]

    def index(self, placement: Placement) -> Index:
        dimensions = (self.axes([dimension]) for dimension in placement)
        return tuple(
            dot(map(Expr.of, axes), row_major_strides(self._extents[axis] for axis in axes))
            for axes in dimensions
        )

    def regroup(self, axes: Sequence[str], shape: Shape, use_all: bool = True) -> Placement | None:
        """Deals the axes out to the dimensions of `shape`, in row-major order."""
        if use_all and product(self._extents[axis] for axis in axes) != product(shape):
            return None
        pending = collections.deque(axes)
        placement = []
        for needed in shape:
            dimension = []
            while needed != 1:
                if not pending:
                    return None
                axis = pending.popleft()
                if (inner := self._extents[axis].divided_exactly(needed)) and inner != 1:
                    halves = self._halves[axis] = self._new(needed), self._new(inner)
                    axis = halves[0]
                    pending.appendleft(halves[1])
                if not (rest := needed.divided_exactly(self._extents[axis])):
                    return None
                dimension.append(axis)
                needed = rest
            placement.append(tuple(dimension))
        return tuple(placement)

    def fill(
        self, known: Sequence[tuple[str, ...] | None], shape: Shape, use_all: bool
    ) -> Placement | None:
        """Completes a placement with axes that it does not use yet."""
        used = self.axes(dimension for dimension in known if dimension)
        free = [axis for axis in self.axes(self.whole) if axis not in used]
        missing = tuple(size for size, each in zip(shape, known, strict=True) if each is None)
        found = self.regroup(free, missing, use_all and any(size != 1 for size in missing))
        if found is None:
            return None
        filled = iter(found)
        return tuple(next(filled) if each is None else each for each in known)

    def _new(self, extent: Expr) -> str:
        name = f"_a{len(self._extents)}"
        self._extents[name] = extent
        return name


def place(
    inside: Sequence[Node], roots: Sequence[Node], size: Callable[[Node], int]
) -> tuple[Domain, dict[Node, Placement]]:
    """Places the roots, what the reductions consume, and whatever lies between them."""
    reduced = [node.operands[0] for node in inside if node.op in (REDUCE, CONTRACT)]
    anchor = max([*reduced, *roots], key=size)
    domain = Domain(anchor.shape)
    neighbours = collections.defaultdict(list)
    for node in inside:
        for operand in node.operands:
            if len(operand.shape) == len(node.shape) or node.op not in RESIZING:
                neighbours[node].append((operand, node))
                neighbours[operand].append((node, node))

    placements: dict[Node, Placement] = {}
    pending: collections.deque[tuple[Node, Node, Node]] = collections.deque()

    def spread(start: Node, placement: Placement | None) -> None:
        node = start
        while True:
            if placement is not None:
                placements[node] = placement
                for other, link in neighbours[node]:
                    # A step to a tensor of another size may have to guess, so it goes last.
                    certain = link.op not in (*RESIZING, REDUCE, CONTRACT)
                    (pending.appendleft if certain else pending.append)((node, other, link))
            if not pending:
                return
            source, node, link = pending.popleft()
            known = node in placements
            placement = None if known else _across(domain, link, source, node, placements[source])

    spread(anchor, domain.whole)
    for node in [*reduced, *roots]:
        if node not in placements:
            spread(node, domain.fill([None] * len(node.shape), node.shape, use_all=True))
        if node not in placements:
            shapes = f"{list(node.shape)} and {list(anchor.shape)}"
            raise Unfusable(f"the shapes {shapes} have no axes in common")
    return domain, placements


def _across(
    domain: Domain, link: Node, source: Node, target: Node, placement: Placement
) -> Placement | None:
    """Carries a placement between the operation `link` and one of its operands."""
    forward = target is link
    if link.op == "fusion.reshape":
        return domain.regroup(domain.axes(placement), target.shape)
    if link.op == "fusion.permute":
        order = link.attributes["order"]
        return tuple(placement[each if forward else order.index(i)] for i, each in enumerate(order))
    if link.op in (REDUCE, CONTRACT):
        reduced = link.attributes["axes"]
        if forward:
            return tuple(each for i, each in enumerate(placement) if i not in reduced)
        kept = iter(placement)
        known = [None if i in reduced else next(kept) for i in range(len(target.shape))]
        return domain.fill(known, target.shape, use_all=True)
    if link.op in RESIZING:
        sizes = zip(placement, source.shape, target.shape, strict=True)
        known = [each if old == new else None for each, old, new in sizes]
        return domain.fill(known, target.shape, use_all=link.op != "fusion.broadcast")
    return placement
