"""Whether a kernel can count in 32 bits."""

from __future__ import annotations

import itertools

from warpfuse.dialects import tile
from warpfuse.dialects.expr import ONE, Call, Expr, product
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.kernel import Addressed, Conditional
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.nest import axis_name
from warpfuse.dialects.schedule import BLOCK

# The rest of the range is for the part of a tile that sticks out past an extent.
LIMIT = 2**31 - 2**24


def index_bits(kernel: tile.Kernel, facts: Facts) -> int:
    largest = {axis_name(axis): extent for axis, extent in enumerate(kernel.extents)}
    gathered = Expr.of(max((each.limit for each in tile.Checked.within(kernel)), default=0))
    sizes = dict.fromkeys(kernel.extents)

    def size(expr: Expr, record: bool = True) -> Expr:
        """An upper bound of the absolute value."""
        total = Expr({m: abs(factor) for m, factor in expr.terms.items()}).rewrite(part_size)
        sizes.update({total: None} if record else {})
        return total

    def part_size(part: str) -> Expr:
        if not isinstance(part, Call):
            return largest.get(part, Expr.of(part) if part in facts.examples else gathered)
        left, right = size(part.left), size(part.right)
        if part.function == "//":
            return left // right + ONE if right.is_constant or left.divided_exactly(right) else left
        return right

    largest[BLOCK], largest[THREAD] = size(kernel.grid), Expr.of(kernel.threads)
    for loop in tile.Loop.within(kernel):
        largest[loop.counter] = size(loop.count)
    accesses = Addressed.within(kernel)
    indices = [op.index for op in accesses] + [op.index for op in tile.Coordinate.within(kernel)]
    for index in indices:
        size(index)
    for condition in (each for op in Conditional.within(kernel) for each in op.where):
        size(condition)
    origins = [op.origin for op in tile.Placed.within(kernel)]
    origins += [op.origin for op in tile.Copy.within(kernel)]
    for coordinate in itertools.chain.from_iterable(origins):
        size(coordinate, record=False)
    buffers = (facts.buffers[name] for name in dict.fromkeys(op.buffer for op in accesses))
    for buffer in buffers:
        size(sum((product(pair) for pair in zip(buffer.shape, buffer.strides, strict=True)), ONE))
    # One guard for them all, or each would split the extents into classes of its own.
    envelope: dict[tuple[str, ...], int] = {}
    for monomial, factor in (term for each in sizes for term in each.terms.items()):
        envelope[monomial] = max(envelope.get(monomial, 0), factor)
    return 32 if facts.holds(LIMIT - Expr(envelope)) else 64
