"""Kernels, roles and loops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from mlir import ir

from warpfuse.dialects.definition import Attribute, Op, nested
from warpfuse.dialects.expr import ONE, ZERO, Expr
from warpfuse.dialects.kernel import Explained
from warpfuse.dialects.schedule import Budget
from warpfuse.dialects.target import MAX_THREADS, REGISTERS_PER_SM, WARP, WARPGROUP

TEAM = "_team"


class Kernel(Explained, name="tile.kernel", regions=1):
    grid = Attribute(Expr, ONE)
    block = Attribute(tuple[int, ...])
    cluster = Attribute(int, 1)
    backwards = Attribute(bool, False)  # Blocks are numbered from the last to start.
    budget = Attribute(Budget, Budget())
    registers = Attribute(int, 0)  # Of each thread at entry, where roles pass them on.
    shared_bytes = Attribute(int, 0)
    ragged = Attribute(tuple[int, ...], ())  # Where tiles stick out by more than layouts show.

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    def at_start(self) -> ir.InsertionPoint:
        return ir.InsertionPoint.at_block_begin(self.body)

    def verify(self) -> None:
        if self.threads % WARP or not 0 < self.threads <= MAX_THREADS:
            self.fail(f"has the block {self.block}, which is not 1 to 32 whole warps")
        roles = Role.within(self)
        if roles and sum(role.threads for role in roles) != self.threads:
            self.fail(f"has roles that do not add up to its {self.threads} threads")
        pool = self.registers * self.threads
        if (wanted := sum(role.registers * role.threads for role in roles)) > pool:
            self.fail(f"has roles that want {wanted} registers from a pool of {pool}")
        if pool * self.budget.blocks_per_sm > REGISTERS_PER_SM:
            self.fail(f"starts with {pool} registers, too many for an SM's blocks")


class Role(Op, name="tile.role", regions=1):
    """What some warps do. Roles take the block's threads in order, and number them from 0."""

    name = Attribute(str)
    threads = Attribute(int)
    registers = Attribute(int, 0)
    elected = Attribute(bool, False)  # One thread does the work.
    teams = Attribute(int, 1)  # Equal parts that each run the body, numbered by `_team`.

    def verify(self) -> None:
        unit, units = (WARPGROUP, "warpgroups") if self.registers else (WARP, "warps")
        # Small roles can make up a warpgroup together.
        alike = (each for each in Role.within(self.operation.parent) if each.elected)
        shared = sum(each.threads for each in alike if each.registers == self.registers)
        together = shared if self.elected and self.threads % WARP == 0 else self.threads
        if self.teams < 1 or together % (unit * self.teams) or self.threads < 1:
            self.fail(f"has {self.threads} threads, which are not whole {units}")
        if self.registers and self.registers not in range(24, 257, 8):
            self.fail(f"asks for {self.registers} registers, not a multiple of 8 from 24 to 256")


class Sync(Op, name="tile.sync"):
    """Waits for all threads of the role, or of the block if it has no roles."""


class Index(Op, name="tile.index", results="result"):
    value = Attribute(Expr)


class Loop:
    """An `scf.for` from 0 to a count. Expressions inside name its counter."""

    NAME, COUNTER, UNROLLED = "scf.for", "tile.counter", "tile.unrolled"

    def __init__(self, operation: ir.Operation) -> None:
        self.operation = operation.operation

    @staticmethod
    def create(counter: str, count: Expr, carried: Sequence[ir.Value] = ()) -> Loop:
        """The loop passes its carried values on unchanged until `carry` is called."""
        index, types = ir.IndexType.get(), [each.type for each in carried]
        bounds = [Index.create([], [index], value=each).result for each in (ZERO, count, ONE)]
        attributes = {Loop.COUNTER: ir.StringAttr.get(counter)}
        loop = ir.Operation.create(Loop.NAME, types, [*bounds, *carried], attributes, regions=1)
        body = loop.regions[0].blocks.append(index, *types)
        with ir.InsertionPoint(body):
            ir.Operation.create("scf.yield", [], list(body.arguments)[1:])
        return Loop(loop)

    @staticmethod
    def within(parent: Op) -> Iterator[Loop]:
        return (Loop(each) for each in nested(parent.operation) if each.name == Loop.NAME)

    @property
    def counter(self) -> str:
        return str(self.operation.attributes[self.COUNTER].value)

    @property
    def count(self) -> Expr:
        return Index(self.operation.operands[1].owner).value

    @property
    def bounds(self) -> list[Expr]:
        """Its start, its end and its step."""
        return [Index(each.owner).value for each in list(self.operation.operands)[:3]]

    @property
    def is_unrolled(self) -> bool:
        return self.UNROLLED in self.operation.attributes

    def unroll(self) -> None:
        """Has each trip written out, so that the counter can choose registers."""
        self.operation.attributes[self.UNROLLED] = ir.UnitAttr.get()

    def deal_out(self, teams: int) -> None:
        """Has a role's teams take the trips in turn."""
        with ir.InsertionPoint(self.operation):
            for number, bound in (0, Expr.of(TEAM)), (2, Expr.of(teams)):
                index = Index.create([], [ir.IndexType.get()], value=bound)
                self.operation.operands[number] = index.result

    @property
    def body(self) -> ir.Block:
        return self.operation.regions[0].blocks[0]

    @property
    def carried(self) -> list[ir.Value]:
        return list(self.body.arguments)[1:]

    @property
    def terminator(self) -> ir.Operation:
        return self.body.operations[len(self.body.operations) - 1].operation

    def inside(self) -> ir.InsertionPoint:
        return ir.InsertionPoint.at_block_terminator(self.body)

    def carry(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        """Sets what the next trip gets, and returns the loop's results."""
        for number, value in enumerate(values):
            self.terminator.operands[number] = value
        return list(self.operation.results)


def enclosing_loops(op: Op) -> list[Loop]:
    """Outermost first."""
    loops: list[Loop] = []
    parent = op.operation.parent
    while parent.name != Kernel.NAME:
        if parent.name == Loop.NAME:
            loops.insert(0, Loop(parent))
        parent = parent.parent
    return loops


def threads_of(op: Op) -> int:
    """How many threads run the operation: those of its team, or else of its kernel."""
    parent = op.operation.parent
    while parent is not None and parent.name not in (Role.NAME, Kernel.NAME):
        parent = parent.parent
    if parent is None:
        op.fail("must be inside a 'tile.kernel'")
    if parent.name == Role.NAME:
        return Role(parent).threads // Role(parent).teams
    return Kernel(parent).threads


def iteration(op: Op) -> Expr:
    """How many times the operation has run before."""
    count = ZERO
    for loop in enclosing_loops(op):
        count = count * loop.count + Expr.of(loop.counter)
    return count
