"""Integer arithmetic."""

from collections.abc import Callable

import numpy as np

from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Action, Group
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.table import INTEGERS, decodes, decodes_each
from warpfuse.simulator.values import PAIRS, TYPES, Array, bits, pack, unpack

type Function = Callable[..., Array]

CARRY = "carry flag"  # Declared for every kernel, under a name that no PTX can spell.


def pairwise(function: Function, type_name: str) -> Function:
    """Applies a function to both halves, if the type is a pair."""
    if type_name not in PAIRS:
        return function
    element = TYPES[PAIRS[type_name]]
    return lambda *values: pack(function(*(unpack(value, element) for value in values)))


def quotient(a: Array, b: Array) -> Array:
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, ~np.zeros_like(a), np.fmod(a, b))


def wide_product(a: Array, b: Array) -> Array:
    return np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")


def high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (wide_product(a, b) >> 8 * a.itemsize).astype(a.dtype)
    (a_high, a_low), (b_high, b_low) = (np.divmod(bits(value), 2**32) for value in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    high = a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 2**32 - 1) >> 32)
    return high.view(a.dtype) - (a < 0) * b - (b < 0) * a


PLAIN: dict[str, tuple[Function, int]] = {
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "div": (quotient, 2),
    "rem": (remainder, 2),
    "abs": (np.abs, 1),
    "neg": (np.negative, 1),
}
PRODUCTS: dict[str, Function] = {"lo": np.multiply, "hi": high_product, "wide": wide_product}
PACKED = INTEGERS | {"s16x2", "u16x2"}


@decodes_each(PLAIN, PACKED)
def plain(row: tuple[Function, int], instruction: Instruction) -> Action:
    (function, arity), name = row, instruction.choice(PACKED)
    if instruction.flag("relu"):
        function = lambda *values: np.maximum(row[0](*values), 0)  # noqa: E731
    return instruction.compute(pairwise(function, name), name, *[name] * arity)


def product(instruction: Instruction) -> tuple[Function, str, str]:
    """The function, its operands' type and its result's."""
    mode, name = instruction.choice(PRODUCTS), instruction.choice(INTEGERS)
    result = f"{name[0]}{2 * int(name[1:])}" if mode == "wide" else name
    require(result in INTEGERS, "there is no wide product of 64-bit integers")
    return PRODUCTS[mode], name, result


@decodes("mul", types=INTEGERS)
def multiply(instruction: Instruction) -> Action:
    function, name, result = product(instruction)
    return instruction.compute(function, result, name, name)


@decodes_each({"mad": False, "madc": True}, INTEGERS)
def multiply_add(carry_in: bool, instruction: Instruction) -> Action:
    function, name, result = product(instruction)
    if carry_in or "cc" in instruction.modifiers:
        types = [name, name, result]
        return with_carry(instruction, np.add, lambda a, b, c: (function(a, b), c), types, carry_in)
    return instruction.compute(lambda a, b, c: function(a, b) + c, result, name, name, result)


SUMS = {
    "add": (np.add, False),
    "addc": (np.add, True),
    "sub": (np.subtract, False),
    "subc": (np.subtract, True),
}


@decodes_each(SUMS, PACKED)
def add(row: tuple[Function, bool], instruction: Instruction) -> Action:
    (function, carry_in), name = row, instruction.choice(PACKED)
    if carry_in or "cc" in instruction.modifiers:
        return with_carry(instruction, function, lambda a, b: (a, b), [name, name], carry_in)
    return instruction.compute(pairwise(function, name), name, name, name)


def with_carry(
    instruction: Instruction,
    function: Function,
    terms: Callable[..., tuple[Array, Array]],
    types: list[str],
    carry_in: bool,
) -> Action:
    instruction.pure = True
    write = instruction.target(types[-1])
    readers = [instruction.source(name) for name in types]
    read_carry = instruction.source("pred", CARRY if carry_in else "0")
    write_carry = instruction.target("pred", CARRY if instruction.flag("cc") else "_")

    def run(group: Group) -> None:
        a, b = map(bits, terms(*(read(group) for read in readers)))
        partial = function(a, b)
        total = function(partial, read_carry(group))
        wrapped = np.less if function is np.add else np.greater
        write_carry(group, wrapped(partial, a) | wrapped(total, partial))
        write(group, total)

    return run
