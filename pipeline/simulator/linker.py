"""Turns a kernel into a flat list of decoded steps, with its calls inlined."""

import functools
from dataclasses import dataclass

import numpy as np

from warpfuse.simulator.faults import Fault, Violation, require
from warpfuse.simulator.flow import BasicBlock, Jump, Step, basic_blocks
from warpfuse.simulator.group import Action, Blocked, Gate, Group, Reader, blend
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions import find_decoder
from warpfuse.simulator.instructions.integers import CARRY
from warpfuse.simulator.names import Label, Names, Storage, Symbol
from warpfuse.simulator.parser import (
    MAX_NESTING,
    Function,
    Module,
    Scope,
    Statement,
    Variable,
    parse,
    split_operands,
)

MAX_STATEMENTS = 100_000


@dataclass(frozen=True)
class Kernel:
    target: str
    entry: Function
    parameter_offsets: list[int]
    storage: Storage
    blocks: list[BasicBlock]


@functools.lru_cache(maxsize=64)
@np.errstate(all="ignore")
def load(ptx: str, name: str | None) -> Kernel:
    module = parse(ptx)
    entries = [entry for key, entry in module.entries.items() if name in (None, key)]
    if len(entries) != 1:
        cause = f"the PTX has {len(entries)} kernels" + (f" named {name}" if name else "")
        raise Fault(None, cause, f"Pass kernel= one of {list(module.entries)[:20]}.")
    return Linker(module).link(entries[0])


class Linker:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.globals = Names(Storage())
        self.steps: list[Step] = []
        self.exit = Label()
        self.statements = 0

    def link(self, entry: Function) -> Kernel:
        names = Names(self.globals.storage, self.globals)
        self.globals.declare(Variable(CARRY, "reg", "pred", 1, 1, None, b""), "reg")
        try:
            for variable in self.module.variables:
                self.globals.declare(variable, variable.space)
            for variable in entry.parameters:
                names.declare(variable, "param")
            offsets = [names.get(variable.name, Symbol).offset for variable in entry.parameters]
            self.add_scope(entry.body, names, self.exit, depth=0)
            self.exit.position = len(self.steps)
            blocks = basic_blocks(self.steps)
        except Violation as violation:
            raise entry.line.fault(violation.cause, violation.remedy) from None
        return Kernel(self.module.target, entry, offsets, names.storage, blocks)

    def add_scope(self, scope: Scope, outer: Names, end: Label, depth: int) -> None:
        require(depth < MAX_NESTING, f"calls recurse, or nest deeper than {MAX_NESTING}")
        self.statements += len(scope)
        require(self.statements <= MAX_STATEMENTS, f"a kernel is limited to {MAX_STATEMENTS} lines")
        names = Names(outer.storage, outer)
        names.known |= {item: Label() for item in scope if isinstance(item, str)}
        for item in scope:
            if isinstance(item, Statement):
                try:
                    self.add_statement(item, names, end, depth)
                except Violation as violation:
                    raise item.line.fault(violation.cause, violation.remedy) from None
            elif isinstance(item, Variable):
                # The arguments of a call are the thread's own, like its stack.
                names.declare(item, "local" if item.space == "param" else item.space)
            elif isinstance(item, str):
                names.get(item, Label).position = len(self.steps)
            else:
                self.add_scope(item, names, end, depth + 1)

    def add_statement(self, statement: Statement, names: Names, end: Label, depth: int) -> None:
        name, *modifiers = statement.opcode.split(".")
        if name not in ("bra", "ret", "exit", "call"):
            self.add_instruction(statement, names)
            return
        instruction = Instruction(statement, modifiers, names)
        instruction.flag("uni")
        guard = instruction.source("pred", statement.guard) if statement.guard else None
        if name == "call":
            require(not guard, "a predicated call is not supported")
            self.add_call(instruction, depth)
        else:
            ends = {"ret": end, "exit": self.exit}
            label = ends.get(name) or names.get(instruction.next(), Label)
            self.steps.append(Step(statement.line, Jump(label, guard), instruction.reads, []))
        instruction.finish()

    def add_call(self, call: Instruction, depth: int) -> None:
        def symbols() -> list[Symbol]:
            listed = call.operands and call.operands[0][0] == "("
            items = split_operands(call.next()[1:-1]) if listed else []
            return [call.names.get(item, Symbol) for item in items]

        results, name, arguments = symbols(), call.next(), symbols()
        if not (function := self.module.functions.get(name)):
            raise Violation(f"function {name[:40]} has no body in this PTX")
        formal, actual = function.results + function.parameters, results + arguments
        require(len(formal) == len(actual), f"the call does not match the head of {name[:40]}")
        names, end = Names(call.storage, self.globals), Label()
        names.known |= {
            variable.name: bound for variable, bound in zip(formal, actual, strict=True)
        }
        self.add_scope(function.body, names, end, depth + 1)
        end.position = len(self.steps)

    def add_instruction(self, statement: Statement, names: Names) -> None:
        decoder, modifiers = find_decoder(statement.opcode)
        instruction = Instruction(statement, list(modifiers), names)
        decoded = decoder(instruction)
        instruction.finish()
        parts = decoded if isinstance(decoded, list) else [decoded]
        if statement.guard:
            guard = instruction.source("pred", statement.guard)
            instruction.reads += instruction.writes  # Threads that skip it keep the old value.
            parts = [
                guard_gate(part, guard)
                if isinstance(part, Gate)
                else guard_action(part, guard, instruction.writes, instruction.pure)
                for part in parts
            ]
        for part in parts:
            writes = instruction.writes if part is parts[-1] else []
            self.steps.append(
                Step(statement.line, part, instruction.reads, writes, instruction.polls)
            )


def guard_action(action: Action, guard: Reader, writes: list[int], pure: bool) -> Action:
    def run(group: Group) -> None:
        condition, lanes, registers = guard(group), group.lanes, group.registers
        chosen = lanes.where(condition)
        if not chosen:
            return
        if not (lanes.mask & ~condition).any():
            action(group)
            return
        before = [registers[number] for number in writes]
        group.lanes = lanes if pure else chosen
        action(group)
        group.lanes = lanes
        for number, old in zip(writes, before, strict=True):
            registers[number] = blend(condition, registers[number], old)

    return run


def guard_gate(gate: Gate, guard: Reader) -> Gate:
    def blocked(group: Group) -> Blocked | None:
        chosen = group.lanes.where(guard(group))
        return gate.blocked(Group(group.wave, chosen, group.registers)) if chosen else None

    return Gate(blocked)
