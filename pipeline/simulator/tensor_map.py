"""The description of a tensor that the copy engine reads, and the boxes that it moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpfuse.simulator.values import Array


@dataclass(frozen=True, eq=False)
class TensorMap:
    """What `cuTensorMapEncodeTiled` takes, for a map that fills with zero.

    The tensor starts at the first element of `array`. `extents` and `box` count elements,
    innermost first. `strides` are in bytes, for all dimensions but the innermost.
    """

    array: Array
    element_bytes: int
    extents: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    swizzle: int = 0

    def refusal(self) -> str | None:
        """Why the driver would not encode it."""
        rank = len(self.extents)
        if not 1 <= rank <= 5 or len(self.box) != rank or len(self.strides) != rank - 1:
            return "it needs 1 to 5 extents, as many box sides, and one stride fewer"
        row = self.box[0] * self.element_bytes
        rules = {
            f"elements have {self.element_bytes} bytes": self.element_bytes in (1, 2, 4, 8),
            f"there is no swizzle of {self.swizzle} bytes": self.swizzle in (0, 32, 64, 128),
            "its base is not aligned to 16 bytes": self.array.ctypes.data % 16 == 0,
            f"extents {self.extents} are not all from 1 to 2^32": all(
                1 <= extent <= 2**32 for extent in self.extents
            ),
            f"strides {self.strides} are not all multiples of 16 below 2^40": all(
                0 <= stride < 2**40 and stride % 16 == 0 for stride in self.strides
            ),
            f"box sides {self.box} are not all from 1 to 256": all(
                1 <= side <= 256 for side in self.box
            ),
            f"a box row has {row} bytes, not a multiple of 16": row % 16 == 0,
            f"a box row has {row} bytes, more than the swizzle": row <= (self.swizzle or row),
        }
        return next((broken for broken, holds in rules.items() if not holds), None)

    @property
    def box_shape(self) -> tuple[int, ...]:
        """Outermost first, and the innermost side in bytes."""
        return (*self.box[:0:-1], self.box[0] * self.element_bytes)

    @property
    def box_bytes(self) -> int:
        return math.prod(self.box_shape)

    def clip(self, corner: Sequence[int], store: bool) -> tuple[int, tuple[slice, ...]]:
        """The byte offset of the box's first element inside the tensor, and the part inside.

        A store clips in units of 16 bytes, so it runs over the end of a ragged row.
        """
        row = self.extents[0] * self.element_bytes
        extents = (*self.extents[:0:-1], row + (-row % 16 if store else 0))
        starts = (*corner[:0:-1], corner[0] * self.element_bytes)
        inside = tuple(
            slice(min(side, max(0, -start)), max(0, min(side, extent - start)))
            for start, side, extent in zip(starts, self.box_shape, extents, strict=True)
        )
        offset = sum(max(0, a) * b for a, b in zip(starts, self.byte_strides, strict=True))
        return offset, inside

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return (*self.strides[::-1], 1)


def swizzled(addresses: Array, span: int) -> Array:
    """Where the copy engine and the tensor cores really put a shared address."""
    return addresses ^ (addresses >> 3 & np.int64(max(0, span - 16)))
