"""Rule 4: how many elements one instruction may move, given the memory as it really lies."""

import math
from collections.abc import Sequence

from warpfuse.dialects.access import Access
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.layout import Layout
from warpfuse.dialects.nest import axis_name
from warpfuse.dialects.shared_layout import SharedLayout
from warpfuse.dialects.target import VECTOR_BYTES

REALIGNING_GAIN = 4  # How many times wider a vector must become to pay for being cut out of two.


def widths(run: int, itemsize: int) -> list[int]:
    """The vector widths above 1 that a thread's run of neighbours allows, widest first."""
    return [w for w in (16, 8, 4, 2) if run % w == 0 and w * itemsize <= VECTOR_BYTES]


def global_vector(access: Access, axis: int, run: int, facts: Facts, start: Expr = ZERO) -> int:
    """The widest vector along `axis`, for runs that begin at `start` plus multiples of `run`.

    Only the addresses count. Registers are laid out by the loop that fills them, so how a result
    is permuted elsewhere has no bearing.
    """
    buffer, name = facts.buffers[access.buffer], axis_name(axis)
    if name not in access.index.names or axis in (access.gathered or ()):
        return 1
    if any(condition.coefficient(name) is None for condition in access.where):
        return 1
    options = widths(run, buffer.dtype.itemsize)
    for width in options:
        first = start + Expr.of("_vector") * width
        index = access.index.substitute({name: first})
        contiguous = access.index.coefficient(name) == 1 or all(
            access.index.substitute({name: first + step}) == index + step
            for step in range(1, width)
        )
        aligned = buffer.align % (width * buffer.dtype.itemsize) == 0
        # One guard for the widest vector only, so that extents fall into few classes.
        if contiguous and aligned and facts.is_multiple(index, width, width == options[0]):
            return width
    return 1


def realigned_vector(access: Access, axis: int, run: int, facts: Facts) -> int:
    """The widest vector that a read can cut out of two aligned ones, wherever its rows start.

    It sees elements beside its own, so nothing may write the buffer.
    """
    buffer = facts.buffers[access.buffer]
    if any(e.written and buffer.name in (e.name, *e.overlaps) for e in facts.buffers.values()):
        return 1
    if access.writes or access.where or access.gathered is not None:
        return 1
    is_forwards = all(factor >= 0 for each in buffer.strides for factor in each.terms.values())
    if not is_forwards or access.index.coefficient(axis_name(axis)) != 1:
        return 1
    sizes = {w: w * buffer.dtype.itemsize for w in widths(run, buffer.dtype.itemsize)}
    return next((w for w, size in sizes.items() if size >= 4 and buffer.align % size == 0), 1)


def shared_vector(layout: Layout, shape: Sequence[int], shared: SharedLayout, itemsize: int) -> int:
    """The widest vector between registers and a shared buffer, along the buffer's inner axis."""
    run = layout.run(shared.inner) if shape[shared.inner] > 1 else 1
    return next(iter(widths(math.gcd(run, shared.box, shared.padding), itemsize)), 1)
