"""How the tensor cores find their operands in shared memory, and what they compute."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.ordering import Access
from warpfuse.simulator.shared_memory import RANK_SHIFT
from warpfuse.simulator.tensor_map import swizzled
from warpfuse.simulator.values import TYPES, WARP, Array, bits

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

CHUNK = 16
K_BYTES = 32  # One instruction always takes this much of each row.

# By field: the lowest bit and the number of bits.
ADDRESS_FIELDS = {"start": (0, 14), "leading": (16, 14), "stride": (32, 14)}
WGMMA_FIELDS = ADDRESS_FIELDS | {"swizzle": (62, 2)}
TCGEN05_FIELDS = ADDRESS_FIELDS | {"version": (46, 3), "swizzle": (61, 3)}
WGMMA_SWIZZLES = {0: 0, 1: 128, 2: 64, 3: 32}
TCGEN05_SWIZZLES = {0: 0, 2: 128, 4: 64, 6: 32}


def bit_fields(word: int, layout: dict[str, tuple[int, int]], what: str) -> dict[str, int]:
    """Bits outside the layout are reserved, or select a mode that is not simulated."""
    stray = word & ~sum((1 << width) - 1 << low for low, width in layout.values())
    require(not stray, f"{what} {word:#x} has bit {stray.bit_length() - 1} set, which must be 0")
    return {name: word >> low & (1 << width) - 1 for name, (low, width) in layout.items()}


class Descriptor(NamedTuple):
    """A matrix in shared memory. All fields are in bytes."""

    start: int
    leading: int
    stride: int
    swizzle: int

    @classmethod
    def decode(cls, word: int, unit: str) -> "Descriptor":
        hopper = unit == "wgmma"
        fields = bit_fields(word, WGMMA_FIELDS if hopper else TCGEN05_FIELDS, "matrix descriptor")
        swizzle = (WGMMA_SWIZZLES if hopper else TCGEN05_SWIZZLES).get(fields["swizzle"])
        if swizzle is None or fields.get("version", 1) != 1:
            raise Violation(f"matrix descriptor {word:#x} has a wrong version or swizzle")
        return cls(fields["start"] << 4, fields["leading"] << 4, fields["stride"] << 4, swizzle)

    def chunks(self, rows: int, itemsize: int, transposed: bool) -> Array:
        """Addresses before the swizzle: as (row, chunk of K), or transposed (k, chunk of rows)."""
        _, leading, stride, span = self
        if transposed:
            line, byte = np.ogrid[: K_BYTES // itemsize, : rows * itemsize : CHUNK]
            if not span:
                leading, stride = stride, leading
        else:
            line, byte = np.ogrid[:rows, :K_BYTES:CHUNK]
        pitch = span or CHUNK
        return (
            self.start
            + line // 8 * stride
            + line % 8 * pitch
            + byte // pitch * leading
            + byte % pitch
        )


def read_matrix(
    wave: "Wave", by: Access, descriptor: Descriptor, rows: int, type_name: str, transposed: bool
) -> Array:
    """The operand as (world, row, k). A row is along M for A, and along N for B."""
    dtype = TYPES[type_name]
    require(not transposed or rows * dtype.itemsize % CHUNK == 0, f"{rows} rows cannot be MN-major")
    chunks = swizzled(descriptor.chunks(rows, dtype.itemsize, transposed), descriptor.swizzle)
    rank = by.thread // (wave.warps * WARP) % wave.cluster_size
    offsets = wave.shared.locate(
        by.thread, chunks.ravel() + (rank << RANK_SHIFT), CHUNK, peers=False
    )
    wave.shared.keep_alive(offsets[:1], by)
    data = wave.shared.read(offsets, CHUNK, by)
    matrix = widened(data.reshape(len(data), len(chunks), -1).view(dtype), type_name)
    return matrix.mT if transposed else matrix


def widened(values: Array, type_name: str) -> Array:
    """Products are summed in float64 and rounded once. Hardware keeps a few bits fewer."""
    if type_name == "tf32":
        values = truncated(values, fraction_bits=10)
    return values.astype(np.float64)


def truncated(values: Array, fraction_bits: int) -> Array:
    return (bits(values) >> 23 - fraction_bits << 23 - fraction_bits).view(np.float32)


def from_fragments(fragments: Array, run: int) -> Array:
    """From (..., lane, value) to a warp's 16 rows, where a lane holds `run` neighbours at a time.

    A lane's values go along the run, then 8 rows down, then on to the next 4 runs of columns.
    """
    outer = fragments.shape[:-2]
    split = fragments.reshape(*outer, 8, 4, -1, 2, run)
    return np.einsum("...rqchv->...hrcqv", split).reshape(*outer, 16, -1)


def to_fragments(matrix: Array) -> Array:
    """The inverse of `from_fragments`, for an accumulator."""
    outer = matrix.shape[:-2]
    split = matrix.reshape(*outer, 2, 8, -1, 4, 2)
    return np.einsum("...hrcqv->...rqchv", split).reshape(*outer, WARP, -1)
