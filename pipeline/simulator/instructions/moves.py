"""Moves, comparisons and selects, which serve every type."""

from collections.abc import Callable

import numpy as np

from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Action, Group
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.floats import before
from warpfuse.simulator.instructions.integers import Function
from warpfuse.simulator.instructions.rounding import flush
from warpfuse.simulator.instructions.table import BITS, FLOATS, INTEGERS, decodes
from warpfuse.simulator.names import Register
from warpfuse.simulator.values import PAIRS, TYPES, Array, bits, pack, settle, stack, unpack

COMPARISONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
CONNECTIVES: dict[str, Function] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
COMPARABLE = BITS | INTEGERS | FLOATS


@decodes("mov")
def move(instruction: Instruction) -> Action:
    instruction.pure = True
    name = instruction.choice(COMPARABLE | {"pred"})
    require(len(instruction.operands) == 2, "a move has two operands")
    target, source = instruction.operands
    if "{" in (target[0], source[0]):
        count = (target if target[0] == "{" else source).count(",") + 1
        part = f"b{8 * TYPES[name].itemsize // count}"
        require(count in (1, 2, 4) and part in TYPES, f"a .{name} has no {count} parts")
        if target[0] == "{":
            write_parts, read = instruction.targets(part, count), instruction.source(name)
            return lambda group: write_parts(group, unpack(read(group), TYPES[part]))
        write, readers = instruction.target(name), instruction.sources(part, count)
        return lambda group: write(group, pack(stack([read(group) for read in readers])))
    action = instruction.compute(lambda value: value, name, name)
    new, old = instruction.names.find(target), instruction.names.find(source)
    if isinstance(new, Register) and isinstance(old, Register) and new.size == old.size:
        # The assembler merges the two registers, so this does not read a result in flight.
        return lambda group: group.registers.__setitem__(new.number, group.registers[old.number])
    return action


def comparison(instruction: Instruction, name: str) -> Callable[[Array, Array], Array]:
    """Pairs are compared along one more axis."""
    compare = COMPARISONS[instruction.choice(COMPARISONS)]
    if name in FLOATS and instruction.flag("ftz"):
        compare = before(compare, flush)
    if name in PAIRS:
        return lambda a, b: compare(unpack(a, TYPES[PAIRS[name]]), unpack(b, TYPES[PAIRS[name]]))
    return compare


@decodes("setp")
def set_predicate(instruction: Instruction) -> Action:
    name = instruction.choice(COMPARABLE)
    compare = comparison(instruction, name)
    connect = CONNECTIVES.get(instruction.option(CONNECTIVES))
    if not (connect or name in PAIRS or "|" in "".join(instruction.operands)):
        return instruction.compute(compare, "pred", name, name)
    instruction.pure = True
    writers = instruction.target_pair("pred", "pred")
    a, b = instruction.source(name), instruction.source(name)
    other = instruction.source("pred", None if connect else "1")

    def run(group: Group) -> None:
        result, also = compare(a(group), b(group)), other(group)
        outcomes = (result[..., 0], result[..., 1]) if name in PAIRS else (result, ~result)
        for write, outcome in zip(writers, outcomes, strict=True):
            write(group, (connect or np.bitwise_and)(outcome, also))

    return run


@decodes("set")
def set_value(instruction: Instruction) -> Action:
    result, name = instruction.choice(COMPARABLE), instruction.choice(COMPARABLE)
    compare = comparison(instruction, name)
    dtype = TYPES[PAIRS.get(result, result)]
    if name in PAIRS:
        require(TYPES[result].itemsize == 4 and result != "f32", "pairs give a pair")
        dtype = dtype if result in PAIRS else TYPES["u16"]
    require(name in PAIRS or result not in PAIRS, "only pairs give a pair")
    true = np.array(1 if result in FLOATS else -1).astype(dtype)

    def function(a: Array, b: Array) -> Array:
        chosen = compare(a, b) * bits(true)
        return pack(chosen) if name in PAIRS else chosen

    return instruction.compute(function, result, name, name)


@decodes("selp")
def select(instruction: Instruction) -> Action:
    name = instruction.choice(COMPARABLE)

    def function(a: Array, b: Array, condition: Array) -> Array:
        return settle(np.where(condition, a, b))  # This is how padding is dropped.

    return instruction.compute(function, name, name, name, "pred")
