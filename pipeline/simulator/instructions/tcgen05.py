"""Blackwell's MMA into tensor memory, for one block at a time (`cta_group::1`)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Action, Group, InFlight, Reader, Steps
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.addresses import (
    aligned_addresses,
    note_shared_access,
    shared_address,
)
from warpfuse.simulator.instructions.mma import fragments
from warpfuse.simulator.instructions.table import decodes, decodes_each
from warpfuse.simulator.instructions.warp import converge, require_whole_warps
from warpfuse.simulator.ordering import ASYNC, Access
from warpfuse.simulator.shared_memory import multicast
from warpfuse.simulator.tensor_cores import Descriptor, bit_fields, read_matrix
from warpfuse.simulator.values import LANE, WARP, Array
from warpfuse.simulator.wave import Wave

MMA, LOAD, STORE = "tcgen05.mma", "tcgen05.ld", "tcgen05.st"
KINDS = {
    "kind::f16": {0: "f16", 1: "bf16"},
    "kind::tf32": {2: "tf32"},
    "kind::f8f6f4": {0: "e4m3", 1: "e5m2"},
}
INSTRUCTION_FIELDS = {
    "d_type": (4, 2),
    "a_type": (7, 3),
    "b_type": (10, 3),
    "negate_a": (13, 1),
    "negate_b": (14, 1),
    "transpose_a": (15, 1),
    "transpose_b": (16, 1),
    "n": (17, 6),
    "m": (24, 5),
}
# By shape: registers for .x1, and the lane and column of register j in the warp's thread t.
FRAGMENTS: dict[str, tuple[int, Callable[[Array, Array], tuple[Array, Array]]]] = {
    "32x32b": (1, lambda t, j: (t, j)),
    "16x64b": (1, lambda t, j: (t // 4 + 8 * (t % 2), 2 * j + t // 2 % 2)),
    "16x128b": (2, lambda t, j: (t // 4 + 8 * (j % 2), 4 * (j // 2) + t % 4)),
    "16x256b": (4, lambda t, j: (t // 4 + 8 * (j // 2 % 2), 8 * (j // 4) + 2 * (t % 4) + j % 2)),
}
REPEATS = {f"x{1 << power}": 1 << power for power in range(8)}


def lane_and_column(address: int) -> tuple[int, int]:
    return address >> 16 & 0xFFFF, address & 0xFFFF


def by_each_thread(readers: list[Reader], issue: Callable[..., None]) -> Action:
    def run(group: Group) -> None:
        group.wave.ordering.tick(group.lanes)
        for operands in group.lanes.each(*(read(group) for read in readers)):
            issue(group.wave, *operands)

    return run


def by_each_warp(readers: list[Reader], act: Callable[..., None]) -> Steps:
    def run(group: Group) -> None:
        require_whole_warps(group)
        group.wave.ordering.tick(group.lanes)
        for operands in group.lanes.per_warp(*(read(group) for read in readers)):
            act(group.wave.tensor_memory, *operands)

    return [converge(), run]


@decodes("tcgen05.alloc.cta_group::1.sync.aligned")
def allocate(instruction: Instruction) -> Steps:
    instruction.choice({"b32"})
    note_shared_access(instruction, 4)
    (address, _), count = shared_address(instruction), instruction.source("u32")

    def run(group: Group) -> None:
        require_whole_warps(group)
        wave, firsts = group.wave, group.lanes.where(LANE == 0)
        starts = [wave.tensor_memory.allocate(*row) for row in group.lanes.per_warp(count(group))]
        data = np.array(starts, np.uint32).view(np.uint8).reshape(1, -1, 4)
        wave.shared.store(firsts, aligned_addresses(firsts, address(group), 4), data)

    return [converge(), run]


@decodes("tcgen05.dealloc.cta_group::1.sync.aligned.b32")
def free(instruction: Instruction) -> Steps:
    readers = [instruction.source("u32"), instruction.source("u32")]
    return by_each_warp(readers, lambda memory, *operands: memory.free(*operands))


@decodes("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned")
def relinquish(instruction: Instruction) -> Steps:
    return by_each_warp([], lambda memory, warp: memory.relinquish(warp))


@decodes("tcgen05.fence::before_thread_sync")
def fence_before(instruction: Instruction) -> Action:
    return lambda group: group.wave.tensor_memory.fence_before_sync(group.lanes)


@decodes("tcgen05.fence::after_thread_sync")
def fence_after(instruction: Instruction) -> Action:
    return lambda group: group.wave.tensor_memory.fence_after_sync(group.lanes)


class Product(NamedTuple):
    """What an instruction descriptor says."""

    m: int
    n: int
    a_type: str
    b_type: str
    transpose_a: bool
    transpose_b: bool
    sign: int

    @classmethod
    def decode(cls, word: int, kind: str) -> "Product":
        fields = bit_fields(word, INSTRUCTION_FIELDS, "instruction descriptor")
        m, n = 16 * fields["m"], 8 * fields["n"]
        a, b = KINDS[kind].get(fields["a_type"]), KINDS[kind].get(fields["b_type"])
        if not a or not b or fields["d_type"] != 1 or (kind == "kind::f16" and a != b):
            raise Violation(f"instruction descriptor {word:#x} is no float32 product of .{kind}")
        require(m in (64, 128) and 8 <= n <= 256, f"there is no product with M = {m} and N = {n}")
        transposes = fields["transpose_a"] == 1, fields["transpose_b"] == 1
        require(a != "tf32" or not any(transposes), "MN-major .tf32 is not simulated")
        return cls(m, n, a, b, *transposes, -1 if fields["negate_a"] != fields["negate_b"] else 1)


@decodes("tcgen05.mma.cta_group::1")
def multiply(instruction: Instruction) -> Action:
    kind = instruction.choice(KINDS)
    instruction.flag("collector::a::discard")
    readers = [instruction.address(), *map(instruction.source, ("b64", "b64", "b32"))]
    masks = instruction.sources("b32", 4) if len(instruction.operands) > 1 else []
    readers += [instruction.source("pred"), *masks]

    def issue(
        wave: Wave, thread: int, d: int, a: int, b: int, word: int, keeps: bool, *off: int
    ) -> None:
        require(not any(off), "disabled output lanes are not simulated")
        product, memory = Product.decode(word, kind), wave.tensor_memory
        by = memory.issue(MMA, thread, in_order=True)
        reader = Access(thread, by.column, ASYNC)
        left, right = (
            read_matrix(wave, reader, Descriptor.decode(operand, "tcgen05"), rows, name, transposed)
            for operand, rows, name, transposed in (
                (a, product.m, product.a_type, product.transpose_a),
                (b, product.n, product.b_type, product.transpose_b),
            )
        )
        lane, column = lane_and_column(d)
        require(lane in (0, 16 * (product.m == 64)), f"an accumulator cannot start at lane {lane}")
        rows, columns = np.ogrid[: product.m, column : column + product.n]
        lanes = rows if product.m == 128 else 32 * (rows // 16) + rows % 16 + lane
        total = product.sign * left @ right.mT
        if keeps:
            total = total + memory.read(by, lanes, columns).view(np.float32)
        memory.write(by, lanes, columns, total.astype(np.float32).view(np.uint32))

    return by_each_thread(readers, issue)


@decodes("tcgen05.commit.cta_group::1.mbarrier::arrive::one")
def commit(instruction: Instruction) -> Action:
    instruction.choice({"b64"})
    address, _ = shared_address(instruction)
    receivers = instruction.source("u16", None if instruction.flag("multicast::cluster") else "0")

    def issue(wave: Wave, thread: int, where: int, ranks: int) -> None:
        column = wave.ordering.queue_column(MMA, thread // WARP)
        for signal in multicast(where, ranks):
            wave.mbarriers.arrive(
                wave.mbarriers.find(thread, signal, peers=True), thread, 1, column
            )

    return by_each_thread([address, receivers], issue)


class Fragment:
    """The part of tensor memory that a warp's load or store touches."""

    def __init__(self, instruction: Instruction) -> None:
        instruction.choice({"b32"})
        registers, position = FRAGMENTS[instruction.choice(FRAGMENTS)]
        self.count = registers * REPEATS[instruction.choice(REPEATS)]
        self.lanes, self.columns = position(*np.ogrid[:WARP, : self.count])

    def places(self, group: Group, queue: str, address: Array) -> list[tuple[Access, Array, Array]]:
        require_whole_warps(group)
        wave, places = group.wave, []
        wave.ordering.tick(group.lanes)
        for warp, where in group.lanes.per_warp(address):
            lane, column = lane_and_column(where)
            lanes, first = lane + self.lanes, WARP * (warp % wave.warps % 4)
            if lane % 16 or lane < first or lanes.max() >= first + WARP:
                cause = f"this warp reaches lanes {first} to {first + 31} of tensor memory"
                raise Violation(f"{cause}, not {lane} to {lanes.max()}", threads=warp * WARP)
            places.append(
                (wave.tensor_memory.issue(queue, warp * WARP), lanes, column + self.columns)
            )
        return places


@decodes("tcgen05.ld.sync.aligned")
def load(instruction: Instruction) -> Steps:
    fragment = Fragment(instruction)
    numbers = instruction.result_registers(fragment.count)
    address = instruction.address()

    def run(group: Group) -> None:
        places = fragment.places(group, LOAD, address(group))
        parts = np.broadcast_arrays(*(group.wave.tensor_memory.read(*place) for place in places))
        words = group.lanes.spread(np.concatenate(parts, axis=1))
        for index, number in enumerate(numbers):
            group.registers[number] = InFlight(
                words[..., index], instruction.line, "tcgen05.wait::ld"
            )

    return [converge(), run]


@decodes("tcgen05.st.sync.aligned")
def store(instruction: Instruction) -> Steps:
    fragment = Fragment(instruction)
    address, read = instruction.address(), fragments(instruction, "b32", fragment.count)

    def run(group: Group) -> None:
        places, data = fragment.places(group, STORE, address(group)), group.lanes.pick(read(group))
        for place, part in zip(places, np.split(data, len(places), axis=1), strict=True):
            group.wave.tensor_memory.write(*place, part)

    return [converge(), run]


@decodes_each({"tcgen05.wait::ld.sync.aligned": LOAD, "tcgen05.wait::st.sync.aligned": STORE})
def wait(queue: str, instruction: Instruction) -> Steps:
    def run(group: Group) -> None:
        for warp in group.lanes.distinct_warps.tolist():
            group.wave.tensor_memory.complete(queue, warp)
        for number, result in group.in_flight(queue.replace(".", ".wait::")):
            group.registers[number] = result.value

    return [converge(), run]
