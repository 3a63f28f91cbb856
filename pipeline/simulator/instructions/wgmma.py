"""Hopper's warpgroup MMA. It computes at once, and its registers stay in flight until the wait."""

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Group, InFlight, Steps, landed
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.mma import ACCUMULATORS, INPUTS, fragments
from warpfuse.simulator.instructions.table import decodes
from warpfuse.simulator.instructions.warp import converge_warpgroup
from warpfuse.simulator.ordering import ASYNC, MAX_PENDING_GROUPS, Access
from warpfuse.simulator.tensor_cores import (
    K_BYTES,
    Descriptor,
    from_fragments,
    read_matrix,
    to_fragments,
    truncated,
    widened,
)
from warpfuse.simulator.values import TYPES, WARP, Array, bits, settle, stack

QUEUE, WAIT = "wgmma", "wgmma.commit_group and wgmma.wait_group"
WARPGROUP = 4 * WARP
SHAPES = {f"m64n{n}k{k}": (n, k) for n in range(8, 257, 8) for k in (8, 16, 32)}
FP8_FRACTION_BITS = 13  # All that Hopper keeps of a sum of fp8 products.


def by_warpgroup(group: Group, value: Array) -> Array:
    """From a register to (world, warpgroup, warp, lane, ...)."""
    picked = group.lanes.pick(value)
    return picked.reshape(len(picked), -1, 4, WARP, *picked.shape[2:])


def one_per_warpgroup(group: Group, value: Array) -> Array:
    values = group.lanes.flat(value).reshape(-1, WARPGROUP)
    require((values == values[:, :1]).all(), "the threads of a warpgroup give different operands")
    return values[:, 0]


def shared_operand(group: Group, word: Array, rows: int, name: str, transposed: bool) -> Array:
    """As (world, warpgroup, row, k)."""
    wave, matrices = group.wave, []
    firsts = group.lanes.threads[::WARPGROUP].tolist()
    for thread, encoded in zip(firsts, one_per_warpgroup(group, word).tolist(), strict=True):
        by = Access(thread, wave.ordering.queue_column(QUEUE, thread // WARP), ASYNC)
        descriptor = Descriptor.decode(encoded, "wgmma")
        matrices.append(read_matrix(wave, by, descriptor, rows, name, transposed))
    return np.stack(np.broadcast_arrays(*matrices), axis=1)


@decodes("wgmma.mma_async.sync.aligned")
def warpgroup_product(instruction: Instruction) -> Steps:
    n, k = SHAPES[instruction.choice(SHAPES)]
    d, a, b = map(instruction.choice, (ACCUMULATORS, INPUTS, INPUTS))
    itemsize = TYPES[a].itemsize
    legal = k * itemsize == K_BYTES and (a == b or TYPES[b].itemsize == itemsize == 1)
    require(legal, f"there is no product of .{a} and .{b} with k = {k}")
    accumulators = instruction.result_registers(n * TYPES[d].itemsize // 8)
    instruction.reads += accumulators
    in_registers = "".join(instruction.operands[:1]).startswith("{")
    read_a = fragments(instruction, a, k // 2) if in_registers else instruction.source("b64")
    read_b, accumulates = instruction.source("b64"), instruction.source("pred")
    sign = instruction.constant({1, -1}) * instruction.constant({1, -1})
    transpose_a = itemsize == 2 and not in_registers and instruction.constant({0, 1}) == 1
    transpose_b = itemsize == 2 and instruction.constant({0, 1}) == 1

    def run(group: Group) -> None:
        held = [group.registers[number] for number in accumulators]
        if not (group.fenced or all(isinstance(value, InFlight) for value in held)):
            raise Violation("wgmma.fence must come between other work on registers and this MMA")
        group.wave.ordering.tick(group.lanes)
        right = shared_operand(group, read_b(group), n, b, transpose_b)
        if in_registers:
            left = from_fragments(widened(by_warpgroup(group, read_a(group)), a), 4 // itemsize)
        else:
            left = shared_operand(group, read_a(group), 64, a, transpose_a)
        product = sign * left.reshape(*left.shape[:2], 64, k) @ right.mT
        total = to_fragments(product.reshape(*product.shape[:2], 4, 16, n))
        if (keeps := one_per_warpgroup(group, accumulates(group))).any():
            old = by_warpgroup(group, stack([bits(landed(value)) for value in held])).view(TYPES[d])
            total = total + (old if keeps.all() else np.where(keeps[:, None, None, None], old, 0))
        total = total.astype(TYPES[d], order="C")
        if itemsize == 1 and d == "f32":
            total = truncated(total, FP8_FRACTION_BITS)
        words = group.lanes.spread(
            settle(total.view(np.uint32)).reshape(-1, len(group.lanes.threads), len(held))
        )
        for index, number in enumerate(accumulators):
            group.registers[number] = InFlight(words[..., index], instruction.line, WAIT)

    return [converge_warpgroup(), run]


@decodes("wgmma.fence.sync.aligned")
def fence(instruction: Instruction) -> Steps:
    def run(group: Group) -> None:
        group.fenced = True

    return [converge_warpgroup(), run]


@decodes("wgmma.commit_group.sync.aligned")
def commit(instruction: Instruction) -> Steps:
    def run(group: Group) -> None:
        group.wave.ordering.commit_group(QUEUE, group.lanes)
        for number, (value, line, wait, commits) in group.in_flight(WAIT):
            group.registers[number] = InFlight(value, line, wait, commits + 1)

    return [converge_warpgroup(), run]


@decodes("wgmma.wait_group.sync.aligned")
def wait(instruction: Instruction) -> Steps:
    pending = instruction.constant(range(MAX_PENDING_GROUPS))

    def run(group: Group) -> None:
        group.wave.ordering.wait_group(QUEUE, group.lanes, pending)
        group.fenced = False
        for number, result in group.in_flight(WAIT):
            if result.commits > pending:
                group.registers[number] = result.value

    return [converge_warpgroup(), run]
