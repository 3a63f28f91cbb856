"""What the lowering of one kernel has at hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.layout import THREAD, Point
from warpfuse.dialects.plan import Parameter
from warpfuse.dialects.target import WARP
from warpfuse.passes.lower_to_nvvm.emit import Emitter, Predicate
from warpfuse.passes.lower_to_nvvm.packing import Registers

GROUP = "_group"  # The number of a thread's warpgroup in its team, where products need it.

type Slices = Sequence[Sequence[Point]]  # A thread's elements, in the turns that they take.


@dataclass
class State:
    emit: Emitter
    kernel: tile.Kernel
    facts: Facts
    parameters: dict[Parameter, ir.Value]
    shared_base: ir.Value
    # The threads of the current role, and the named barrier that they share.
    threads: int
    barrier: Expr = ZERO
    unrolled: dict[str, int] = field(default_factory=dict)  # The counters of unrolled loops.
    tiles: dict[ir.Value, Registers] = field(default_factory=dict)

    def argument(self, buffer: str) -> ir.Value:
        return self.parameters[Parameter(buffer=buffer)]

    def address(
        self, buffer: str, index: Expr, gathered: Mapping[str, ir.Value] = {}
    ) -> tuple[ir.Value, int]:
        """A pointer that a thread's vectors can share, and the bytes from it to this element."""
        emit, size = self.emit, self.facts.buffers[buffer].dtype.itemsize
        near = index.offset if abs(index.offset) < 1 << 19 else 0
        elements = emit.resize(emit.expr(index - near, gathered), emit.i64, signed=True)
        pointer = self.advanced(self.argument(buffer), emit.by("arith.muli", elements, size))
        return pointer, near * size

    def shared(self, offset: Expr | int | ir.Value) -> ir.Value:
        """A pointer to a byte of shared memory."""
        if not isinstance(offset, ir.Value):
            offset = self.emit.word(offset)
        return self.advanced(self.shared_base, offset)

    def advanced(self, pointer: ir.Value, offset: ir.Value) -> ir.Value:
        def build() -> ir.Value:
            attributes = {
                "rawConstantIndices": self.emit.attribute("array<i32: -2147483648>"),
                "elem_type": self.emit.attribute("i8"),
            }
            operands = [pointer, offset]
            return ir.Operation.create(
                "llvm.getelementptr", [pointer.type], operands, attributes
            ).result

        return self.emit.once(("advanced", pointer, offset), build)

    def uniform(self, value: ir.Value) -> ir.Value:
        """A value that a warp's lanes agree on, in a form that shows the assembler so."""
        emit = self.emit
        operands = emit.word(-1), emit.resize(value, emit.i32), emit.word(0), emit.word(WARP - 1)
        shared = emit.intrinsic("llvm.nvvm.shfl.sync.idx.i32", emit.i32, *operands)
        return emit.resize(shared, value.type)

    def when(self, *conditions: Expr) -> Predicate:
        """Whether each is at least 0."""
        return self.emit.all_of(self.emit.ranges.undecided(conditions))

    @property
    def is_leader(self) -> Predicate:
        return self.when(-Expr.of(THREAD))
