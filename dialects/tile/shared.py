"""Shared memory: buffers, the copy engine, channels, and the mbarriers that channels become."""

from __future__ import annotations

from typing import Literal

from mlir import ir

from warpfuse.dialects.access import Access
from warpfuse.dialects.definition import Attribute, Op
from warpfuse.dialects.expr import ZERO, Expr
from warpfuse.dialects.kernel import Addressed, Conditional
from warpfuse.dialects.tile.registers import MBARRIER_BYTES, Engine
from warpfuse.dialects.tile.types import Buffer, Occupant, Tile
from warpfuse.dialects.vectors import shared_vector

type Side = Literal["producer", "consumer"]
type Party = Literal["leader", "warp", "thread", "tensor cores"]
type Work = Literal["copies", "accesses", "waits", "products"]


class Alloc(Occupant, name="tile.alloc", results="buffer"):
    label = Attribute(str, "")
    stages = Attribute(int, 1)

    def footprint(self) -> tuple[int, int]:
        if not (buffer := Buffer.of(self.result)).layout:
            self.fail("has no layout yet", "Run --assign-swizzle first.")
        return buffer.bytes * self.stages, buffer.arranged.alignment

    def verify(self) -> None:
        Buffer.of(self.result)


class Staged(Op):
    """Uses one stage of the buffer that is its first operand."""

    stage = Attribute(Expr, ZERO)

    @property
    def alloc(self) -> Alloc:
        return Alloc(self.operands[0].owner)

    @property
    def shared(self) -> Buffer:
        return Buffer.of(self.operands[0])


class SharedAccess(Staged):
    vector = Attribute(int, 0)  # 0 until `allocate`.

    @property
    def tile(self) -> Tile:
        raise NotImplementedError

    def widest_vector(self) -> int:
        tile = self.tile
        return shared_vector(tile.layout, tile.shape, self.shared.arranged, tile.dtype.itemsize)

    def verify(self) -> None:
        if (self.shared.shape, self.shared.dtype) != (self.tile.shape, self.tile.dtype):
            self.fail("needs a tile and a buffer of one shape and element type")
        if self.vector > 1 and (widest := self.widest_vector()) % self.vector:
            self.fail(
                f"moves {self.vector} elements at once, but the buffer's layout allows {widest}"
            )


class SharedLoad(SharedAccess, name="tile.shared_load", operands="buffer", results="tile"):
    @property
    def tile(self) -> Tile:
        return Tile.of(self.result)


class SharedStore(SharedAccess, name="tile.shared_store", operands="buffer tile"):
    @property
    def tile(self) -> Tile:
        return Tile.of(self.operands[1])


class Copy(Staged, Addressed):
    """One thread has the copy engine move the tile at `origin`."""

    origin = Attribute(tuple[Expr, ...])
    engine: Attribute[Engine] = Attribute(Engine)

    @property
    def access(self) -> Access:
        return Access(self.buffer, self.index, writes=isinstance(self, CopyOut))


class CopyIn(Copy, name="tile.copy_in", operands="buffer channel"):
    """The stage is full only once its bytes have landed."""

    blocks = Attribute(int, 1)  # So many of the cluster each send a part of the tile to all.


class CopyOut(Copy, name="tile.copy_out", operands="buffer"):
    pass


class WaitForCopies(Op, name="tile.wait_for_copies"):
    """The issuing thread waits until all but the newest `pending` copies out have read."""

    pending = Attribute(int, 0)


class Fence(Op, name="tile.fence"):
    """Orders this thread's shared accesses before later ones of the copy engine or tensor cores."""


class Channel(Occupant, name="tile.channel", results="channel"):
    """A ring of stages that a producer fills and consumers empty, in turn."""

    stages = Attribute(int, 1)
    blocks = Attribute(int, 1)  # So many of the cluster fill each other's stages.

    @classmethod
    def of(cls, stages: int) -> Channel:
        return cls.create([], [mbarriers_type(2 * stages)], stages=stages)

    def footprint(self) -> tuple[int, int]:
        return 2 * self.stages * MBARRIER_BYTES, MBARRIER_BYTES


class Handoff(Op):
    side: Attribute[Side] = Attribute(Side)
    step = Attribute(Expr, ZERO)  # How many stages this side has had before.


class Acquire(Handoff, name="tile.acquire", operands="channel"):
    """Waits until the step's stage is this side's."""


class Release(Handoff, Conditional, name="tile.release", operands="channel"):
    """Hands the step's stage to the other side, after this side's work on it.

    That is one thread's `copies`, all threads' `accesses`, work that each warp has seen end in
    `waits` of its own, or one thread's `products` into tensor memory.
    """

    after: Attribute[Work | None] = Attribute(Work | None, None)

    @property
    def work(self) -> Work:
        return self.after or ("copies" if self.side == "producer" else "accesses")


class Barriers(Op, name="tile.barriers", results="barriers"):
    """mbarriers, ready when the kernel starts. A phase ends after so many `arrivals`."""

    offset = Attribute(int)
    count = Attribute(int)
    arrivals = Attribute(int)


class Wait(Op, name="tile.wait", operands="barriers"):
    """Waits until the current phase does not have this parity."""

    stage = Attribute(Expr, ZERO)
    parity = Attribute(Expr)


class Arrive(Conditional, name="tile.arrive", operands="barriers"):
    stage = Attribute(Expr, ZERO)
    blocks = Attribute(int, 1)  # It arrives in so many blocks of the cluster.
    once_per: Attribute[Party] = Attribute(Party)


def mbarriers_type(count: int) -> ir.Type:
    return ir.MemRefType.get([count], ir.IntegerType.get_signless(64))
