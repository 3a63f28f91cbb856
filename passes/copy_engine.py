"""Rule 1: whether the copy engine is proved able to move an operand, and how it would."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from warpfuse.dialects.access import Access
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.nest import axes_in, axis_name
from warpfuse.dialects.shared_layout import LINE_BYTES, round_up

ALIGNMENT = 16
MAX_RANK = 5
MAX_BOX = 256
MAX_COORDINATE = 2**31 - 1
MAX_STRIDE_BYTES = 2**40 - 1
MIN_COPY_BYTES = 512  # Below this, a copy is not worth its barrier.


@dataclass(frozen=True)
class Strided:
    """An operand as a strided array. Axes are innermost first, without the broadcast ones."""

    axes: tuple[int, ...]
    strides: tuple[Expr, ...]
    offset: Expr


def as_strided(access: Access, facts: Facts) -> Strided | None:
    slopes = {axis: access.index.coefficient(axis_name(axis)) for axis in axes_in([access.index])}
    strides = {axis: each for axis, each in slopes.items() if each and not axes_in([each])}
    if len(strides) < len(slopes):
        return None
    axes = sorted(strides, key=lambda axis: (abs(strides[axis].evaluate(facts.examples)), -axis))
    offset = access.index.substitute({axis_name(axis): ZERO for axis in axes})
    return Strided(tuple(axes), tuple(strides[axis] for axis in axes), offset)


def tma_obstacle(
    access: Access,
    extents: Sequence[Expr],
    facts: Facts,
    tile: Sequence[int] = (),
    origin: Sequence[Expr] = (),
) -> str | None:
    """Why the copy engine cannot move the operand, in tiles of this shape if one is given."""
    buffer = facts.buffers[access.buffer]
    size = buffer.dtype.itemsize
    if access.gathered is not None:
        return "its addresses come from data"
    if access.where:
        return "it is padded or joined, so only part of a tile is read"
    if (array := as_strided(access, facts)) is None:
        return "its addresses do not advance by fixed strides"
    if not array.axes:
        return "it is a single element"
    if not array.offset.names <= facts.examples.keys():
        return "each block has a part of its own to write"
    if not all(map(facts.is_known, (*array.strides, array.offset))):
        which = "inner stride" if not facts.is_known(array.strides[0]) else "row pitch or start"
        return f"its {which} is unknown when compiling: state it to use TMA"
    if array.strides[0] != 1:
        return f"its inner stride is {array.strides[0]}, not 1: make it contiguous to use TMA"
    if buffer.align % ALIGNMENT or not facts.is_multiple(array.offset * size, ALIGNMENT):
        return f"it is not known to start on a multiple of {ALIGNMENT} bytes: align it to use TMA"
    for pitch in array.strides[1:]:
        if not facts.is_multiple(pitch * size, ALIGNMENT):
            return f"row pitch {pitch} is not a multiple of {ALIGNMENT} bytes: pad it to use TMA"
    if access.writes and not facts.is_multiple(extents[array.axes[0]] * size, ALIGNMENT):
        return (
            f"its rows do not end on {ALIGNMENT} bytes, so a store would overwrite their neighbours"
        )
    if len(array.axes) > MAX_RANK:
        return f"it has {len(array.axes)} strided axes, and the copy engine takes {MAX_RANK}"
    for (axis, below), (_, above) in itertools.pairwise(
        zip(array.axes, array.strides, strict=True)
    ):
        if not facts.holds(above - below * extents[axis]):
            return "its rows overlap or run backwards"
    if not facts.holds(MAX_STRIDE_BYTES - array.strides[-1] * size) or not all(
        facts.holds(MAX_COORDINATE // 2 - extents[axis]) for axis in array.axes
    ):
        return "it is too large for the copy engine's coordinates"
    if tile and (obstacle := tile_obstacle([tile[axis] for axis in array.axes], size)):
        return obstacle
    if origin and not facts.is_multiple(origin[array.axes[0]] * size, ALIGNMENT):
        return f"its tiles follow another operand's rows, which do not start on {ALIGNMENT} bytes"
    # Wider elements can be on 16 bytes even so. A vector has at most 16 elements.
    if origin and not facts.is_multiple(origin[inner := array.axes[0]], math.gcd(tile[inner], 16)):
        return "its tiles follow another operand's rows, and may start before its own"
    return None


def staging_bytes(tile_bytes: int, stages: int) -> int:
    """The shared memory that a copy's stages take, each starting on a line."""
    return round_up(tile_bytes, LINE_BYTES) * stages


def tile_obstacle(sides: Sequence[int], itemsize: int) -> str | None:
    """`sides` are the tile's extents along the operand's axes, innermost first."""
    if sides[0] * itemsize % ALIGNMENT:
        return f"a tile's rows are {sides[0] * itemsize} bytes, not a multiple of {ALIGNMENT}"
    if max(sides[1:], default=1) > MAX_BOX or not box_width(sides, itemsize):
        return f"a tile cannot be cut into boxes of at most {MAX_BOX} elements a side"
    return None


def box_width(sides: Sequence[int], itemsize: int) -> int:
    """The widest box that a tile's rows can be cut into, or 0. Each box starts on a line."""
    if sides[0] <= MAX_BOX:
        return sides[0]
    rows = math.prod(sides[1:])
    options = range(MAX_BOX, 0, -ALIGNMENT // itemsize)
    return next((w for w in options if not sides[0] % w + w * rows * itemsize % LINE_BYTES), 0)
