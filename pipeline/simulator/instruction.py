"""One statement while it is decoded: its modifiers, and closures for its operands."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Action, Group, Reader, Writer
from warpfuse.simulator.names import Names, Register, Symbol
from warpfuse.simulator.parser import Statement, integer, literal, split_operands
from warpfuse.simulator.special_registers import SPECIAL_REGISTERS
from warpfuse.simulator.values import TYPES, UNSIGNED, Array


class Instruction:
    """A decoder takes the modifiers and operands that it understands; any left over is an error."""

    def __init__(self, statement: Statement, modifiers: list[str], names: Names) -> None:
        self.line, self.names, self.storage = statement.line, names, names.storage
        self.modifiers = modifiers
        self.operands = list(statement.operands)
        self.reads: list[int] = []
        self.writes: list[int] = []
        self.polls = False  # It may see what a thread that runs at the same time does.
        self.pure = False  # It only computes registers, so it may run in idle threads too.

    def option(self, choices: Container[str], default: str = "") -> str:
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return default

    def choice(self, choices: Container[str]) -> str:
        if not (chosen := self.option(choices)):
            left = "".join(f" .{modifier}" for modifier in self.modifiers)
            raise Violation(f"a type or modifier is unknown or missing{left and ' among'}{left}")
        return chosen

    def flag(self, name: str) -> bool:
        return bool(self.option((name,)))

    def ignore(self, *hints: Container[str]) -> None:
        """Takes one modifier from each set, of those that change no result."""
        for choices in hints:
            self.option(choices)

    def finish(self) -> None:
        if self.modifiers:
            raise Violation(f"unknown modifier .{self.modifiers[0][:40]}")
        require(not self.operands, "too many operands")

    def next(self) -> str:
        require(self.operands, "too few operands")
        return self.operands.pop(0)

    def items(self, count: int | None = None) -> list[str]:
        """The next operand, as a vector."""
        text = self.next()
        items = split_operands(text[1:-1]) if text[0] + text[-1] == "{}" else [text]
        require(items and count in (None, len(items)), f"a vector of {count} is needed here")
        return items

    def constant(self, allowed: Container[int]) -> int:
        value = integer(self.next())
        require(value in allowed, f"{value} is out of range here")
        return value

    def register(self, text: str, type_name: str) -> Register:
        register = self.names.get(text, Register)
        size = 0 if type_name == "pred" else TYPES[type_name].itemsize
        if register.size < size or (register.size and not size):
            raise Violation(f"register {text} cannot hold a .{type_name}")
        return register

    def source(self, type_name: str, text: str | None = None) -> Reader:
        """Reads the next operand, or `text`. A wider register gives its low bits."""
        text = self.next() if text is None else text
        dtype = TYPES[type_name]
        if text[:1] == "!" and type_name == "pred":
            positive = self.source(type_name, text.lstrip("!"))
            return lambda group: ~positive(group)
        if text[:1] in "-0123456789":
            value = literal(text, type_name)
            return lambda group: value
        if isinstance(self.names.find(text), Register):
            number, size = self.register(text, type_name)
            self.reads.append(number)
            if size <= dtype.itemsize:
                return lambda group: group.registers[number].view(dtype)
            wide, narrow = UNSIGNED[size], UNSIGNED[dtype.itemsize]
            return lambda group: group.registers[number].view(wide).astype(narrow).view(dtype)
        if special := SPECIAL_REGISTERS.get(text):
            return lambda group: np.array(special(group.wave), ndmin=4).astype(dtype)
        address = self.displaced(text, bare_register=False)
        return lambda group: address(group).astype(dtype)

    def sources(self, type_name: str, count: int | None = None) -> list[Reader]:
        return [self.source(type_name, item) for item in self.items(count)]

    def target(self, type_name: str, text: str | None = None) -> Writer:
        """Writes the next operand, or `text`. A wider register gets the value extended."""
        text = self.next() if text is None else text
        if text == "_":
            return lambda group, value: None
        number, size = self.register(text, type_name)
        self.writes.append(number)
        dtype = TYPES[type_name]
        if size <= dtype.itemsize:
            return lambda group, value: group.registers.__setitem__(number, value)
        narrow = dtype if dtype.kind == "i" else UNSIGNED[dtype.itemsize]
        return lambda group, value: group.registers.__setitem__(
            number, value.view(narrow).astype(UNSIGNED[size])
        )

    def targets(self, type_name: str, count: int | None = None) -> Writer:
        """Writes a vector from an array with one more axis."""
        writers = [self.target(type_name, item) for item in self.items(count)]

        def write(group: Group, value: Array) -> None:
            for index, writer in enumerate(writers):
                writer(group, value[..., index])

        return write

    def result_registers(self, count: int) -> list[int]:
        """A vector of 32-bit registers that an asynchronous instruction writes."""
        registers = [self.register(item, "b32") for item in self.items(count)]
        require(all(register.size == 4 for register in registers), "32-bit registers are needed")
        self.writes += [register.number for register in registers]
        return self.writes[-count:]

    def target_pair(self, first: str, second: str) -> tuple[Writer, Writer]:
        """Writes `a|b`, of which the second may be left out."""
        left, _, right = self.next().partition("|")
        return self.target(first, left.strip()), self.target(second, right.strip() or "_")

    def bracketed(self) -> str:
        text = self.next()
        require(text[0] + text[-1] == "[]", "an address in brackets is needed here")
        return text[1:-1]

    def address(self) -> Reader:
        return self.displaced(self.bracketed())

    def displaced(self, text: str, bare_register: bool = True) -> Reader:
        """Reads `base+offset` as int64."""
        name, _, displacement = (part.strip() for part in text.partition("+"))
        offset = literal(displacement or "0", "s64")
        if bare_register and isinstance(register := self.names.find(name), Register):
            base = self.source("s64" if register.size == 8 else "u32", name)
            return lambda group: base(group) + offset
        space, start = self.names.get(name, Symbol)
        offset = offset + start
        return lambda group: group.wave.bases[space] + offset

    def compute(self, function: Callable[..., Any], result: str, *types: str) -> Action:
        """An instruction of the form `result = function(sources)`."""
        self.pure = True
        write = self.target(result)
        match [self.source(type_name) for type_name in types]:
            case [a]:
                return lambda group: write(group, function(a(group)))
            case [a, b]:
                return lambda group: write(group, function(a(group), b(group)))
            case readers:
                return lambda group: write(group, function(*[read(group) for read in readers]))
