"""Operations on register tiles: global accesses, coordinates and reductions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from mlir import ir

from warpfuse.dialects.access import Access
from warpfuse.dialects.definition import SEGMENTS, Attribute, Op, nested
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import REDUCTIONS
from warpfuse.dialects.kernel import Addressed, Conditional, PlanOp
from warpfuse.dialects.nest import axis_name
from warpfuse.dialects.settings import Settings
from warpfuse.dialects.tile.control import threads_of
from warpfuse.dialects.tile.products import Mma
from warpfuse.dialects.tile.types import Occupant, Tile
from warpfuse.dialects.vectors import global_vector, realigned_vector, step_within

type Engine = Literal["threads", "bulk", "tensor"]
# A vector is loaded at once, cut out of two aligned ones, or filled from its two ends.
type Form = Literal["aligned", "realigned", "stepped"]

# `exponentials` is (max, Σ exp(x - max)), and `moments` is (count, pivot, Σ d, Σ d²) about it.
STATE_SIZES: Mapping[str, int] = dict.fromkeys(REDUCTIONS, 1) | {"exponentials": 2, "moments": 4}
MBARRIER_BYTES = 8


class Placed(Op):
    """An operation on the tile that starts at `origin`. Elements past the extents are left out."""

    origin = Attribute(tuple[Expr, ...])

    @property
    def tile(self) -> Tile:
        return Tile.of(self.result)

    def verify(self) -> None:
        if len(self.origin) != len(self.tile.shape):
            self.fail(
                f"has an origin of {len(self.origin)} axes for a tile of {len(self.tile.shape)}"
            )
        needed, threads = self.tile.layout.threads, threads_of(self)
        # A product's factors are laid out for the role that will load them.
        if needed != threads and all(e.name != Mma.NAME for e in nested(self.operation.parent)):
            self.fail(f"has a layout of {needed} threads, but {threads} run it")


class Transfer(Placed, Addressed):
    """A move between global memory and registers."""

    engine: Attribute[Engine] = Attribute(Engine, "threads")
    reason = Attribute(str, "")
    # Threads move `vector` elements at once, neighbours `along` an axis. 0 until `allocate`.
    vector = Attribute(int, 0)
    along = Attribute(int, 0)

    @property
    def access(self) -> Access:
        raise NotImplementedError

    def _facts(self) -> Facts:
        plan = PlanOp.around(self)
        return Facts(Settings(), plan.buffers, plan.symbols, plan.guards)

    def widest_vector(self, axis: int, facts: Facts) -> int:
        run = self.tile.layout.run(axis) if axis in self.tile.axes else 1
        interleaved = {
            axis_name(each): self.origin[each] + Expr.of(axis_name(each)) * size
            for level, size, each in self.tile.layout.digits
            if level == "block"
        }
        access = replace(self.access, index=self.index.substitute(interleaved))
        return global_vector(access, axis, run, facts, self.origin[axis])

    def verify(self) -> None:
        super().verify()
        facts = self._facts()
        if (held := facts.buffers[self.buffer].dtype).signless is not self.tile.dtype:
            self.fail(f"moves {self.tile.dtype.mlir}, but '{self.buffer}' holds {held}")
        if self.vector > 1 and (widest := self.widest_vector(self.along, facts)) % self.vector:
            self.fail(
                f"moves {self.vector} elements at once along axis {self.along}, "
                f"but the layout of '{self.buffer}' allows {widest}"
            )


class Load(Transfer, Conditional, name="tile.load", operands="indices...", results="tile"):
    form: Attribute[Form] = Attribute(Form, "aligned")

    def widest_vector(self, axis: int, facts: Facts) -> int:
        return self.vector_in(self.form, axis, facts)

    def verify(self) -> None:
        super().verify()
        if self.form == "aligned":
            return
        if not 1 < self.vector == self.widest_vector(self.along, self._facts()):
            self.fail(f"is {self.form}, which needs the widest vector that this form allows")

    def vector_in(self, form: Form, axis: int, facts: Facts) -> int:
        run = self.tile.layout.run(axis) if axis in self.tile.axes else 1
        if form == "stepped":
            return run if step_within(self.access, axis, run, facts) else 1
        if form == "realigned":
            return realigned_vector(self.access, axis, run, facts)
        return super().widest_vector(axis, facts)

    @property
    def access(self) -> Access:
        gathered = Tile.of(self.operands[0]).axes if self.operands else None
        return Access(self.buffer, self.index, self.where, gathered=gathered)


class Store(Transfer, name="tile.store", operands="tile"):
    """Along an axis that `index` lacks, only what lies at coordinate 0 is stored."""

    @property
    def tile(self) -> Tile:
        return Tile.of(self.operands[0])

    @property
    def access(self) -> Access:
        return Access(self.buffer, self.index, writes=True)


class Prefetch(Addressed, Conditional, name="tile.prefetch"):
    """Each thread has L2 fetch the line that holds an element. It changes no result."""


class Coordinate(Placed, name="tile.coordinate", operands="indices...", results="tile"):
    index = Attribute(Expr)


class Inside(Placed, Conditional, name="tile.inside", operands="indices...", results="tile"):
    pass


class Checked(Placed, Conditional, name="tile.checked", operands="indices...", results="tile"):
    limit = Attribute(int)


class Broadcast(Op, name="tile.broadcast", operands="input", results="tile"):
    """Grows a scalar, or a tile's axes of extent 1. No data move."""

    def verify(self) -> None:
        result, [source] = Tile.of(self.result), self.operands
        if isinstance(source.type, ir.ShapedType):
            tile = Tile.of(source)
            if tile.layout != result.layout or not tile.axes <= result.axes:
                self.fail(f"cannot grow {source.type} to {self.result.type}")


class Refresh(Op, name="tile.refresh", operands="input", results="tile"):
    """The same tile. What is computed from it is computed anew, not kept from before."""

    def verify(self) -> None:
        if Tile.of(self.operands[0]) != Tile.of(self.result):
            self.fail("must keep its operand's type")


class Relayout(Op, name="tile.relayout", operands="input", results="tile"):
    """Moves a tile to other threads, through shared memory."""

    def verify(self) -> None:
        source, result = Tile.of(self.operands[0]), Tile.of(self.result)
        if (source.shape, source.dtype) != (result.shape, result.dtype):
            self.fail("must keep the shape and the element type")


class Combining(Op):
    """Takes the states of reductions, one after another, and gives as many values."""

    kinds = Attribute(tuple[str, ...])

    def verify(self) -> None:
        super().verify()
        if unknown := set(self.kinds) - STATE_SIZES.keys():
            self.fail(f"has the kind '{min(unknown)}', not one of {', '.join(STATE_SIZES)}")
        if (size := sum(STATE_SIZES[kind] for kind in self.kinds)) != len(self.operation.results):
            self.fail(f"must give {size} values for its kinds")


class Fold(Combining, Placed, name="tile.fold", operands="terms... before...", results="state..."):
    """Combines each thread's own elements along the axes, and any folded state after them."""

    axes = Attribute(tuple[int, ...])

    @classmethod
    def of(
        cls, state: list[ir.Value], before: Sequence[ir.Value], types: list[ir.Type], **details: Any
    ) -> Fold:
        fold = cls.create([*state, *before], types, **details)
        sizes = ir.DenseI32ArrayAttr.get([len(state), len(before)])
        fold.operation.attributes[SEGMENTS] = sizes
        return fold

    @property
    def tile(self) -> Tile:
        return Tile.of(self.operands[0])

    def verify(self) -> None:
        super().verify()
        results = [each.type for each in self.operation.results]
        if len(self.operands) < len(results):
            self.fail(f"needs {len(results)} values for its kinds")
        if [each.type for each in self.operands[len(results) :]] not in ([], results):
            self.fail("can only go on from a state of the type that it gives")


class Neutral(Combining, name="tile.neutral", results="state..."):
    """The state of a reduction that has seen nothing."""


class Reduce(Combining, Occupant, name="tile.reduce", operands="states...", results="reduced..."):
    """Combines folded states across lanes, warps and `blocks` of a cluster. All get the result."""

    axes = Attribute(tuple[int, ...])
    blocks = Attribute(int, 1)

    @property
    def senders(self) -> int:
        """How many warps hold a part of each result."""
        return Tile.of(self.operands[0]).layout.count("warp", self.axes) * self.blocks

    @property
    def round_bytes(self) -> int:
        """What the senders put into one block's shared memory."""
        tile = Tile.of(self.operands[0])
        spread = math.prod(tile.layout.count(level, self.axes) for level in ("lane", "warp"))
        slots = len(self.operands) * len(tile.registers) * tile.layout.threads // spread
        return slots * self.senders * max(4, tile.dtype.itemsize)

    def footprint(self) -> tuple[int, int]:
        # Two rounds alternate, each with an mbarrier, so that one wait a round is enough.
        return 2 * (MBARRIER_BYTES + self.round_bytes) * (self.senders > 1), 16
