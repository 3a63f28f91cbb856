"""Which extents of a traced graph are symbols.

Every axis of every value belongs to a class of axes that must be equal. A class is pinned to its
traced extent, or else is a symbol. Reshapes add equations between products of classes, which are
solved by substitution, or by pinning where that cannot be done.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.graph import Shape
from warpfuse.tracing.values import Extents, Value

type Axes = tuple[int, ...]  # A class for each axis.
type Monomial = tuple[int, list[int]]  # A constant, times the extents of some classes.

# An inner axis that is shorter than this is taken for a part of the model, such as its heads.
SHORTEST_INNER_SYMBOL = 64


class Classes:
    """A union-find structure over axes."""

    def __init__(self) -> None:
        self.parent: list[int] = []
        self.example: list[int] = []
        self.pinned: list[int] = []
        self.equations: list[tuple[Axes, Axes]] = []

    def new(self, extent: int) -> int:
        axis = len(self.parent)
        self.parent.append(axis)
        self.example.append(extent)
        if extent < 2:
            self.pinned.append(axis)
        return axis

    def find(self, axis: int) -> int:
        parent = self.parent
        while parent[axis] != axis:
            parent[axis] = parent[parent[axis]]
            axis = parent[axis]
        return axis

    def tie(self, left: int, right: int) -> None:
        left, right = self.find(left), self.find(right)
        self.parent[max(left, right)] = min(left, right)

    def changed(self, value: Value, operands: Sequence[Axes], along: Collection[int]) -> Axes:
        """The axes of a value that keeps its operands', except `along` some constant ones."""
        axes = [self.new(extent) for extent in value.shape]
        for place, axis in enumerate(axes):
            if place in along:
                self.pinned += [axis, *(operand[place] for operand in operands)]
            else:
                for operand in operands:
                    self.tie(axis, operand[place])
        return tuple(axes)


def _fresh(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    return tuple(map(classes.new, value.shape))


def _elementwise(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    for other in operands[1:]:
        for left, right in zip(operands[0], other, strict=True):
            classes.tie(left, right)
    return operands[0] if operands else ()


def _broadcast(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    pairs = zip(operands[0], value.shape, strict=True)
    return tuple(
        axis if classes.example[axis] == size else classes.new(size) for axis, size in pairs
    )


def _permute(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    return tuple(operands[0][axis] for axis in value.attributes["order"])


def _resized(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    starts = value.attributes.get("starts") or value.attributes["lows"]
    axes = enumerate(zip(value.shape, value.operands[0].shape, starts, strict=True))
    along = [axis for axis, (new, old, start) in axes if new != old or start]
    return classes.changed(value, operands[:1], along)


def _concat(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    return classes.changed(value, operands, [value.attributes["axis"]])


def _gather(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    for place, (source, index) in enumerate(zip(*operands, strict=True)):
        if place == value.attributes["axis"]:
            classes.pinned.append(source)
        else:
            classes.tie(source, index)
    return operands[1]


def _reduce(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    kept: list[int] = []
    for place, axis in enumerate(operands[0]):
        if place not in value.attributes["axes"]:
            kept.append(axis)
        elif any(classes.example[outer] > 1 for outer in kept):
            classes.pinned.append(axis)  # A row's width decides its whole schedule.
    return tuple(kept)


def _matmul(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    left, right = operands
    classes.pinned += [left[-1], *right[-2:]]
    return (*_elementwise(classes, value, [left[:-2], right[:-2]]), left[-2], right[-1])


def _reshape(classes: Classes, value: Value, operands: Sequence[Axes]) -> Axes:
    axes = _fresh(classes, value, operands)
    if 0 in value.shape:
        classes.pinned += [*operands[0], *axes]
        return axes
    for old, new in _equal_runs(operands[0], axes, classes.example):
        if len(old) == len(new) == 1:
            classes.tie(*old, *new)
        else:
            classes.equations.append((old, new))
    return axes


def _equal_runs(old: Axes, new: Axes, example: Sequence[int]) -> Iterator[tuple[Axes, Axes]]:
    """The shortest runs of axes from both sides of a reshape that hold as many elements."""
    pending = [iter([axis for axis in side if example[axis] > 1]) for side in (old, new)]
    for first in pending[0]:
        runs: list[list[int]] = [[first], []]
        sizes = [example[first], 1]
        while sizes[0] != sizes[1]:
            side = int(sizes[1] < sizes[0])
            runs[side].append(next(pending[side]))
            sizes[side] *= example[runs[side][-1]]
        yield tuple(runs[0]), tuple(runs[1])


# Each gives the classes of a value's axes, from those of its operands.
_RULES: Mapping[str, Callable[[Classes, Value, Sequence[Axes]], Axes]] = {
    "argument": _fresh,
    "fusion.iota": _fresh,
    "fusion.broadcast": _broadcast,
    "fusion.reshape": _reshape,
    "fusion.permute": _permute,
    "fusion.slice": _resized,
    "fusion.pad": _resized,
    "fusion.concat": _concat,
    "fusion.gather": _gather,
    "fusion.reduce": _reduce,
    "fusion.matmul": _matmul,
}


class Solution:
    """Each class as a monomial of the classes that remain free."""

    def __init__(self, classes: Classes) -> None:
        self.classes, self.example = classes, classes.example
        self.known: dict[int, Monomial] = {}
        for axis in classes.pinned:
            self.pin(classes.find(axis))
        for left, right in classes.equations:
            while not self.equate(self.expand(left), self.expand(right)):
                pass

    def pin(self, root: int) -> None:
        self.known[root] = (self.example[root], [])

    def expand(self, axes: Sequence[int]) -> Monomial:
        factor, free, pending = 1, [], list(map(self.classes.find, axes))
        while pending:
            root = pending.pop()
            if root in self.known:
                factor *= self.known[root][0]
                pending += self.known[root][1]
            else:
                free.append(root)
        return factor, sorted(free)

    def equate(self, left: Monomial, right: Monomial) -> bool:
        """Makes the two equal, or else removes one free class and returns False."""
        for root in list(left[1]):
            if root in right[1]:
                left[1].remove(root)
                right[1].remove(root)
        # The newer class is the one to replace, so that the first arguments name the symbols.
        sides = sorted([left, right], key=lambda side: side[1], reverse=True)
        for (scale, single), (factor, free) in (sides, sides[::-1]):
            if len(single) == 1 and factor % scale == 0:
                self.known[single[0]] = (factor // scale, free)
                return True
        if not left[1] and not right[1]:
            return True
        for pair in itertools.product(left[1], right[1]):
            if self.example[pair[0]] == self.example[pair[1]]:  # Axes were merged and split again.
                self.known[max(pair)] = (1, [min(pair)])
                return False
        self.pin(max(left[1] + right[1]))
        return False

    def solvable(self, argument_axes: Sequence[int]) -> list[int]:
        """The free classes that a call's extents determine, once enough of the rest are pinned."""
        solved: list[int] = []
        while True:
            monomials = [self.expand([axis])[1] for axis in argument_axes]
            unknown = [[root for root in free if root not in solved] for free in monomials]
            if alone := [roots[0] for roots in unknown if len(roots) == 1]:
                solved += dict.fromkeys(alone)
            elif any(unknown):
                self.pin(max(next(filter(None, unknown))))
            else:
                return solved


def _varies_by_default(shape: Extents, axis: int) -> bool:
    return axis == 0 or (axis < len(shape) - 1 and shape[axis] >= SHORTEST_INNER_SYMBOL)


def symbolic_shapes(
    arguments: Sequence[Value],
    order: Sequence[Value],
    equal: Sequence[tuple[Value, Value]],
    symbolic: Collection[tuple[int, int]] | None,
) -> tuple[dict[Value, Shape], dict[str, int]]:
    """The shape of each value in `order`, and an example of each symbol.

    The pairs in `equal` get one shape. `symbolic` lists the (position, axis) that may vary.
    """
    classes = Classes()
    axes: dict[Value, Axes] = {}
    for value in order:
        operands = [axes[operand] for operand in value.operands]
        axes[value] = _RULES.get(value.op, _elementwise)(classes, value, operands)
    for left, right in equal:
        _elementwise(classes, left, [axes[left], axes[right]])
    for position, value in enumerate(arguments):
        for place, axis in enumerate(axes[value]):
            by_default = _varies_by_default(value.shape, place)
            if not (by_default if symbolic is None else (position, place) in symbolic):
                classes.pinned.append(axis)

    solution = Solution(classes)
    solved = solution.solvable([axis for value in arguments for axis in axes[value]])
    names = {root: f"n{number}" for number, root in enumerate(solved)}
    extents: dict[int, Expr] = {}
    for root in {classes.find(axis) for axis in range(len(classes.parent))}:
        factor, free = solution.expand([root])
        factor *= math.prod(classes.example[each] for each in free if each not in names)
        extents[root] = Expr({tuple(sorted(names[each] for each in free if each in names)): factor})
    shapes = {each: tuple(extents[classes.find(a)] for a in each) for each in set(axes.values())}
    examples = {name: classes.example[root] for root, name in names.items()}
    return {value: shapes[axes[value]] for value in order}, examples
