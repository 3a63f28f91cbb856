"""Logic, shifts, bit fields and byte permutes."""

import numpy as np

from warpfuse.simulator.group import Action
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.integers import Function
from warpfuse.simulator.instructions.table import BITS, INTEGERS, decodes, decodes_each
from warpfuse.simulator.parser import integer
from warpfuse.simulator.values import Array, bits, pack, stack, unpack

WORDS = {"b32", "b64"}
REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)

LOGIC: dict[str, tuple[Function, int]] = {
    "and": (np.bitwise_and, 2),
    "or": (np.bitwise_or, 2),
    "xor": (np.bitwise_xor, 2),
    "not": (np.invert, 1),
}


@decodes_each(LOGIC)
def logic(row: tuple[Function, int], instruction: Instruction) -> Action:
    name = instruction.choice(BITS | {"pred"})
    return instruction.compute(row[0], name, *[name] * row[1])


@decodes_each({"shl": np.left_shift, "shr": np.right_shift})
def shift(function: Function, instruction: Instruction) -> Action:
    """NumPy, like PTX, shifts everything out when the amount passes the width."""
    name = instruction.choice(BITS | INTEGERS)
    return instruction.compute(
        lambda a, amount: function(a, np.minimum(amount, 64).astype(a.dtype)), name, name, "u32"
    )


@decodes_each({"shf.l": True, "shf.r": False})
def funnel_shift(left: bool, instruction: Instruction) -> Action:
    clamps, name = instruction.choice({"clamp", "wrap"}) == "clamp", instruction.choice({"b32"})

    def function(low: Array, high: Array, amount: Array) -> Array:
        amount = np.minimum(amount, 32) if clamps else amount & 31
        return high << amount | low >> 32 - amount if left else low >> amount | high << 32 - amount

    return instruction.compute(function, name, name, name, name)


def bit_length(a: Array) -> Array:
    for distance in (1, 2, 4, 8, 16, 32):
        a = a | a >> distance
    return np.bitwise_count(a).astype(np.uint32)


COUNTS: dict[str, Function] = {
    "popc": lambda a: np.bitwise_count(a).astype(np.uint32),
    "clz": lambda a: 8 * a.itemsize - bit_length(a),
}


@decodes_each(COUNTS)
def count(function: Function, instruction: Instruction) -> Action:
    return instruction.compute(function, "u32", instruction.choice(WORDS))


@decodes("bfind")
def find_top_bit(instruction: Instruction) -> Action:
    from_top = instruction.flag("shiftamt")

    def function(a: Array) -> Array:
        length = bit_length(bits(np.where(a < 0, ~a, a)))
        return np.where(from_top & (length > 0), 8 * a.itemsize - length, length - 1)

    return instruction.compute(function, "u32", instruction.choice(INTEGERS))


@decodes("brev")
def reverse(instruction: Instruction) -> Action:
    name = instruction.choice(WORDS)
    return instruction.compute(
        lambda a: pack(REVERSED_BYTES[unpack(a, "u1")][..., ::-1]), name, name
    )


@decodes("bfe")
def extract_field(instruction: Instruction) -> Action:
    def function(a: Array, start: Array, length: Array) -> Array:
        width = 8 * a.itemsize
        start, length = (np.minimum(x & 255, width).astype(a.dtype) for x in (start, length))
        field = a >> start << width - length >> width - length
        return np.where(length == 0, 0, field)

    name = instruction.choice(INTEGERS)
    return instruction.compute(function, name, name, "u32", "u32")


@decodes("bfi")
def insert_field(instruction: Instruction) -> Action:
    def function(field: Array, base: Array, start: Array, length: Array) -> Array:
        start, length = ((x & 255).astype(base.dtype) for x in (start, length))
        mask = (1 << length) - 1 << start
        return base & ~mask | field << start & mask

    name = instruction.choice(WORDS)
    return instruction.compute(function, name, name, name, "u32", "u32")


@decodes("lop3")
def lookup_logic(instruction: Instruction) -> Action:
    name = instruction.choice({"b32"})
    table = integer(instruction.operands.pop() if instruction.operands else "")

    def function(a: Array, b: Array, c: Array) -> Array:
        result = a & 0
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                    c if row & 1 else ~c
                )
        return result

    return instruction.compute(function, name, name, name, name)


def permute_bytes(low: Array, high: Array, selector: Array) -> Array:
    pool = unpack(pack(stack([low, high])), np.uint8)
    nibbles = selector[..., None] >> np.arange(0, 16, 4)
    if selector.size == 1:
        chosen = pool.take(nibbles.ravel() & 7, axis=-1)
    else:
        chosen = np.take_along_axis(pool, nibbles & 7, axis=-1)
    if (signs := nibbles & 8).any():
        chosen = np.where(signs, bits(chosen.view(np.int8) >> 7), chosen)
    return pack(chosen)


def extract_forward(low: Array, high: Array, skipped: Array) -> Array:
    return permute_bytes(low, high, 0x3210 + 0x1111 * (skipped & 3))


@decodes("prmt")
def permute(instruction: Instruction) -> Action:
    name = instruction.choice({"b32"})
    function = extract_forward if instruction.flag("f4e") else permute_bytes
    return instruction.compute(function, name, name, name, name)
