"""Rule 4: how many elements one instruction may move, given the memory as it really lies."""

import math
from collections.abc import Sequence

from warpfuse.dialects.access import Access
from warpfuse.dialects.expr import ZERO, Call, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.layout import Layout
from warpfuse.dialects.nest import axis_name
from warpfuse.dialects.ranges import divided_first
from warpfuse.dialects.shared_layout import SharedLayout
from warpfuse.dialects.target import VECTOR_BYTES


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


def pays_for_two_loads(width: int, aligned_width: int) -> bool:
    """Whether a vector of two loads takes the place of enough aligned ones."""
    return width >= 4 * aligned_width


def realigned_vector(access: Access, axis: int, run: int, facts: Facts) -> int:
    """The widest vector that a read can cut out of two aligned ones, wherever its rows start."""
    buffer = facts.buffers[access.buffer]
    if not _may_see_more(access, facts) or access.index.coefficient(axis_name(axis)) != 1:
        return 1
    sizes = {w: w * buffer.dtype.itemsize for w in widths(run, buffer.dtype.itemsize)}
    return next((w for w, size in sizes.items() if size >= 4 and buffer.align % size == 0), 1)


def step_within(access: Access, axis: int, run: int, facts: Facts) -> Call | None:
    """The quotient that a read goes by along `axis`, if a run meets at most two of its values."""
    name, index = axis_name(axis), divided_first(access.index)
    calls = [each for each in index.calls() if name in each.left.factors()]
    if run <= 2 or not calls or name in index.factors() or not _may_see_more(access, facts):
        return None
    if any(each.function != "//" or not each.right.is_constant for each in calls):
        return None
    if any(name in each.right.names for each in index.calls()):
        return None
    step = min(calls, key=lambda each: int(each.right))
    is_alike = all(e.left == step.left and e.right.divided_exactly(step.right) for e in calls)
    is_slow = step.left.coefficient(name) == 1 and int(step.right) >= run
    return step if is_alike and is_slow else None


def _may_see_more(access: Access, facts: Facts) -> bool:
    """Whether a read may take any element of its buffer, beside those that it wants."""
    buffer = facts.buffers[access.buffer]
    if any(e.written and buffer.name in (e.name, *e.overlaps) for e in facts.buffers.values()):
        return False
    is_forwards = all(factor >= 0 for each in buffer.strides for factor in each.terms.values())
    return is_forwards and not (access.writes or access.where) and access.gathered is None


def shared_vector(layout: Layout, shape: Sequence[int], shared: SharedLayout, itemsize: int) -> int:
    """The widest vector between registers and a shared buffer, along the buffer's inner axis."""
    run = layout.run(shared.inner) if shape[shared.inner] > 1 else 1
    return next(iter(widths(math.gcd(run, shared.box, shared.padding), itemsize)), 1)
