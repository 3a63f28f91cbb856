"""Layouts as pictures, which a notebook displays: who holds an element, and in which bank."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from warpfuse.dialects.target import VECTOR_BYTES, WARP

if TYPE_CHECKING:
    from warpfuse.dialects.layout import Layout
    from warpfuse.dialects.shared_layout import SharedLayout

MAX_ROWS, MAX_COLUMNS = 32, 40  # A larger tile shows its first corner.
CELL_WIDTH, CELL_HEIGHT, LETTER_WIDTH = 26, 16, 6.1
BANKS, BANK_BYTES = 32, 4
GOLDEN_ANGLE = 137  # Steps of it keep any few hues apart.


class Cell(NamedTuple):
    number: int
    family: int  # Sets the colour.


@dataclass(frozen=True, repr=False)
class Picture:
    title: str
    legend: str
    rows: tuple[tuple[Cell, ...], ...]

    def __repr__(self) -> str:
        rows = ("".join(f"{cell.number:5}" for cell in row) for row in self.rows)
        return "\n".join([self.title, self.legend, *rows])

    def _repr_svg_(self) -> str:
        return _svg([self])


class Pictures(tuple[Picture, ...]):
    """Displays and prints as its pictures, one below another."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self))

    def _repr_svg_(self) -> str:
        return _svg(self)


def threads_picture(layout: Layout, name: str = "registers") -> Picture:
    shape = layout.shape(1 + max(digit.axis for digit in layout.digits))
    across = len(shape) - 1
    run = layout.run(across)

    def cell(point: Sequence[int]) -> Cell:
        digits = (digit for digit in layout.placed if digit.level in ("lane", "warp"))
        thread = sum(point[d.axis] // d.stride % d.size * d.place for d in digits)
        return Cell(thread, thread // WARP)

    rows = tuple(tuple(map(cell, row)) for row in _corner(shape, range(len(shape)), run))
    legend = f"The thread that holds each run of {run} along axis {across}; a colour is a warp."
    if (turns := layout.count("block")) > 1:
        legend += f" {turns} blocks take the rows in turn."
    return Picture(f"{name} {list(shape)}: {layout}", legend, rows)


def banks_picture(
    layout: SharedLayout, shape: Sequence[int], itemsize: int, name: str = "shared"
) -> Picture:
    def cell(point: Sequence[int]) -> Cell:
        bank = layout.swizzle(layout.offset(shape, point) * itemsize) // BANK_BYTES % BANKS
        return Cell(bank, bank * BANK_BYTES // VECTOR_BYTES)

    corner = _corner(shape, layout.order, VECTOR_BYTES // itemsize)
    form = f"{layout.swizzle.span}-byte swizzle" if layout.swizzle.mask else "linear"
    form += f", rows padded by {layout.padding}" * bool(layout.padding)
    legend = f"The first bank of each {VECTOR_BYTES} bytes along axis {layout.inner}."
    rows = tuple(tuple(map(cell, row)) for row in corner)
    return Picture(f"{name} {list(shape)}: {form}", legend, rows)


def _corner(shape: Sequence[int], order: Sequence[int], step: int) -> Iterator[list[list[int]]]:
    """Rows of points. The last axis of `order` runs across, and the others down."""
    *down, across = order
    for outer in itertools.islice(itertools.product(*(range(shape[a]) for a in down)), MAX_ROWS):
        columns = range(0, shape[across], step)[:MAX_COLUMNS]
        places = (dict(zip(order, (*outer, column), strict=True)) for column in columns)
        yield [[place[axis] for axis in range(len(shape))] for place in places]


def _svg(pictures: Sequence[Picture]) -> str:
    parts, width, top = [], 0.0, 0
    for picture in pictures:
        for line, weight in (picture.title, "bold"), (picture.legend, "normal"):
            top += CELL_HEIGHT
            width = max(width, len(line) * LETTER_WIDTH)
            parts.append(f'<text y="{top - 5}" font-weight="{weight}">{html.escape(line)}</text>')
        for row in picture.rows:
            parts += [_cell(cell, index * CELL_WIDTH, top) for index, cell in enumerate(row)]
            width, top = max(width, len(row) * CELL_WIDTH), top + CELL_HEIGHT
        top += CELL_HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{top}"'
        ' font-family="monospace" font-size="10"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(parts)}</svg>"
    )


def _cell(cell: Cell, left: int, top: int) -> str:
    return (
        f'<rect x="{left}" y="{top}" width="{CELL_WIDTH - 1}" height="{CELL_HEIGHT - 1}"'
        f' fill="hsl({cell.family * GOLDEN_ANGLE % 360},70%,82%)"/>'
        f'<text x="{left + CELL_WIDTH // 2}" y="{top + CELL_HEIGHT - 5}" text-anchor="middle">'
        f"{cell.number}</text>"
    )
