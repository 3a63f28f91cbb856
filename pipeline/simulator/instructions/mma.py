"""A warp's own matrix instructions: `mma.sync`, `ldmatrix` and `stmatrix`."""

import numpy as np

from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Group, Reader, Steps
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.addresses import aligned_addresses
from warpfuse.simulator.instructions.table import decodes
from warpfuse.simulator.instructions.warp import across_lanes, converge, require_whole_warps
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.tensor_cores import from_fragments, to_fragments, widened
from warpfuse.simulator.values import LANE, TYPES, WARP, Array, stack

INPUTS = {"f16", "bf16", "tf32", "e4m3", "e5m2"}
ACCUMULATORS = {"f16", "f32"}
SHAPES = {"m16n8k4": 4, "m16n8k8": 8, "m16n8k16": 16, "m16n8k32": 32}
MATRIX_COUNTS = {"x1": 1, "x2": 2, "x4": 4}
ROW_BYTES = 16


def fragments(instruction: Instruction, type_name: str, values: int) -> Reader:
    """Reads a vector of registers as (world, block, warp, lane, value)."""
    dtype = TYPES[type_name]
    readers = instruction.sources("b32", values * dtype.itemsize // 4)
    return lambda group: across_lanes(stack([read(group) for read in readers])).view(dtype)


@decodes("mma.sync.aligned")
def warp_product(instruction: Instruction) -> Steps:
    k = SHAPES[instruction.choice(SHAPES)]
    instruction.choice({"row"})
    instruction.choice({"col"})
    instruction.flag("kind::f8f6f4")
    d, a, b, c = map(instruction.choice, (ACCUMULATORS, INPUTS, INPUTS, ACCUMULATORS))
    run_length = 4 // TYPES[a].itemsize
    legal = TYPES[a].itemsize == TYPES[b].itemsize and k // run_length in (4, 8)
    require(legal, f"there is no product of .{a} and .{b} with k = {k}")
    write = instruction.targets("b32", TYPES[d].itemsize)
    read_a, read_b = fragments(instruction, a, k // 2), fragments(instruction, b, k // 4)
    read_c = fragments(instruction, c, 4)

    def run(group: Group) -> None:
        require_whole_warps(group)
        left, right = (
            from_fragments(widened(read_a(group), a), run_length),
            widened(read_b(group), b),
        )
        outer = right.shape[:3]
        right = right.reshape(*outer, 8, 4, -1, run_length).swapaxes(4, 5).reshape(*outer, 8, k)
        total = to_fragments(left @ right.mT) + read_c(group)
        write(group, total.astype(TYPES[d], order="C").view(np.uint32))

    return [converge(), run]


class Matrices:
    """The 8 × 8 matrices of `ldmatrix` and `stmatrix`. The first lanes each name one row."""

    def __init__(self, instruction: Instruction) -> None:
        instruction.choice({"m8n8"})
        instruction.choice({"b16"})
        instruction.ignore({"shared", "shared::cta"})
        self.count = MATRIX_COUNTS[instruction.choice(MATRIX_COUNTS)]
        self.transposed = instruction.flag("trans")

    def rows(self, group: Group, address: Reader) -> tuple[Lanes, Array]:
        require_whole_warps(group)
        lanes = group.lanes.where(8 * self.count > LANE)
        return lanes, aligned_addresses(lanes, address(group), ROW_BYTES)

    def oriented(self, data: Array) -> Array:
        """As (world, warp, matrix, lane), between the order of memory and that of registers."""
        matrices = np.ascontiguousarray(data).view(np.uint16).reshape(len(data), -1, 8, 8)
        matrices = np.ascontiguousarray(matrices.mT) if self.transposed else matrices
        return matrices.view(np.uint32).reshape(len(data), -1, self.count, WARP)


@decodes("ldmatrix.sync.aligned")
def load_matrices(instruction: Instruction) -> Steps:
    matrices = Matrices(instruction)
    write, address = instruction.targets("b32", matrices.count), instruction.address()

    def run(group: Group) -> None:
        data = matrices.oriented(group.wave.shared.load(*matrices.rows(group, address), ROW_BYTES))
        write(group, group.lanes.spread(data.mT.reshape(len(data), -1, matrices.count)))

    return [converge(), run]


@decodes("stmatrix.sync.aligned")
def store_matrices(instruction: Instruction) -> Steps:
    matrices = Matrices(instruction)
    address, read = instruction.address(), fragments(instruction, "b32", matrices.count)

    def run(group: Group) -> None:
        lanes, addresses = matrices.rows(group, address)
        values = group.lanes.pick(read(group))
        data = matrices.oriented(values.reshape(len(values), -1, WARP, matrices.count).mT)
        group.wave.shared.store(
            lanes, addresses, data.view(np.uint8).reshape(len(data), -1, ROW_BYTES)
        )

    return [converge(), run]
