"""The `tile` dialect: one thread block's program.

A tile is a builtin tensor with its layout as the encoding, so `arith` and `math` apply. A shared
buffer is a memref whose memory space says where its elements lie. Positions are `Expr`s of the
plan's symbols, the block's number and the counters of the enclosing loops.
"""

from warpfuse.dialects.tile.control import (
    Index,
    Kernel,
    Loop,
    Role,
    Sync,
    enclosing_loops,
    iteration,
    threads_of,
)
from warpfuse.dialects.tile.registers import (
    STATE_SIZES,
    Broadcast,
    Checked,
    Coordinate,
    Fold,
    Inside,
    Load,
    Merge,
    Placed,
    Reduce,
    Relayout,
    Store,
    Transfer,
)
from warpfuse.dialects.tile.shared import (
    Acquire,
    Alloc,
    Arrive,
    Barriers,
    Channel,
    Copy,
    CopyIn,
    CopyOut,
    Fence,
    Handoff,
    Release,
    SharedAccess,
    SharedLoad,
    SharedStore,
    Wait,
    WaitForCopies,
)
from warpfuse.dialects.tile.types import Buffer, Occupant, Tile

__all__ = [
    "STATE_SIZES", "Acquire", "Alloc", "Arrive", "Barriers", "Broadcast", "Buffer", "Channel",
    "Checked", "Coordinate", "Copy", "CopyIn", "CopyOut", "Fence", "Fold", "Handoff", "Index",
    "Inside", "Kernel", "Load", "Loop", "Merge", "Occupant", "Placed", "Reduce", "Relayout",
    "Release", "Role", "SharedAccess", "SharedLoad", "SharedStore", "Store", "Sync", "Tile",
    "Transfer", "Wait", "WaitForCopies", "enclosing_loops", "iteration", "threads_of",
]  # fmt: skip
