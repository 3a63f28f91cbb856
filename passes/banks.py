"""Rules 2 and 3: the shared layout with the fewest bank conflicts under its real accesses."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from warpfuse.dialects.layout import THREAD, Layout
from warpfuse.dialects.shared_layout import HARDWARE_SHIFT, LINE_BYTES, SharedLayout, Swizzle
from warpfuse.dialects.target import VECTOR_BYTES, WARP
from warpfuse.dialects.vectors import shared_vector
from warpfuse.passes.copy_engine import box_width

# The hardware unit that also uses a buffer, and so limits its layout.
type Unit = Literal["threads", "bulk", "tensor", "mma"]

BANKS, BANK_BYTES = 32, 4
SPANS = (128, 64, 32)
ATOM_ROWS = 8


def choose_layout(
    shape: Sequence[int],
    itemsize: int,
    orders: Sequence[tuple[int, ...]],
    unit: Unit,
    users: Sequence[Layout],
) -> tuple[SharedLayout, int]:
    """The best layout in one of the axis orders, and its conflicts. There always is one."""

    def fewest_passes(order: tuple[int, ...]) -> int:
        first = next(_candidates(shape, itemsize, order, unit))
        return sum(operator.sub(*passes(user, shape, first, itemsize)) for user in users)

    best: list[tuple[int, int, SharedLayout]] = []
    floors = {order: fewest_passes(order) if len(orders) > 1 else 0 for order in orders}
    for order in sorted(orders, key=floors.__getitem__):
        if any(not conflicts and total <= floors[order] for total, conflicts, _ in best):
            break
        scored = []
        for candidate in _candidates(shape, itemsize, order, unit):
            counts = [passes(user, shape, candidate, itemsize) for user in users]
            scored.append(
                (sum(total for total, _ in counts), sum(extra for _, extra in counts), candidate)
            )
            if not scored[-1][1]:
                break
        best.append(min(scored, key=lambda each: each[0]))
    _, conflicts, layout = min(best, key=lambda each: (each[1], each[0]))
    return layout, conflicts


def _candidates(
    shape: Sequence[int], itemsize: int, order: tuple[int, ...], unit: Unit
) -> Iterator[SharedLayout]:
    """In order of preference: swizzles from wide to narrow, then padding, then linear."""
    width = shape[order[-1]]
    rows = math.prod(shape) // width
    box = box_width([width, rows], itemsize) if unit == "tensor" else width
    if unit != "mma":
        yield SharedLayout(order, box)
    if unit in ("tensor", "mma"):
        for span in SPANS:
            if width * itemsize % span == 0 and rows % ATOM_ROWS == 0:
                yield SharedLayout(order, span // itemsize, Swizzle(span))
        # Without a swizzle, tensor cores read 16-byte columns.
        yield SharedLayout(
            order, math.gcd(width, VECTOR_BYTES // itemsize) if unit == "mma" else box
        )
    if unit == "threads":
        size = rows * width * itemsize
        for span in (span for span in SPANS if size % (span * ATOM_ROWS) == 0):
            for shift in range(HARDWARE_SHIFT, min(14, (size // VECTOR_BYTES).bit_length())):
                yield SharedLayout(order, width, Swizzle(span, shift))
        for padding in (VECTOR_BYTES, 8, 4):
            if padding >= itemsize and width * itemsize >= 8 * padding:
                yield SharedLayout(order, width, padding=padding // itemsize)


def passes(
    user: Layout, shape: Sequence[int], shared: SharedLayout, itemsize: int
) -> tuple[int, int]:
    """How many passes the banks make for one access to the whole tile, and how many are extra."""
    vector = shared_vector(user, shape, shared, itemsize)
    registers = np.array(
        [each for each in user.registers(shape) if not each[shared.inner] % vector]
    )
    threads = np.arange(user.threads)
    point = [
        registers[:, axis, None]
        + (user.start(axis).evaluate({THREAD: threads}) + 0 * threads) * (extent > 1)
        for axis, extent in enumerate(shape)
    ]
    addresses = shared.swizzle(shared.offset(shape, point) * itemsize)
    # Threads are served in groups that move one line, and each of these units fills whole banks.
    unit = max(vector * itemsize, BANK_BYTES)
    groups = np.sort((addresses // unit).reshape(-1, min(WARP, LINE_BYTES // unit)), axis=1)
    is_new = np.diff(groups, axis=1, prepend=-1) != 0
    banks = np.arange(len(groups))[:, None] * BANKS + groups % (LINE_BYTES // unit)
    load = np.bincount(banks[is_new], minlength=len(groups) * BANKS).reshape(-1, BANKS)
    total = int(load.max(axis=1).sum())
    return total, total - len(groups)
