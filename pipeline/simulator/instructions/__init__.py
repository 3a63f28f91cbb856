"""The instruction set. Each module adds its rows to the table as it is imported."""

from warpfuse.simulator.instructions import (  # noqa: F401
    atomics,
    bitwise,
    conversions,
    copies,
    floats,
    integers,
    loads,
    mbarrier,
    mma,
    moves,
    synchronization,
    tcgen05,
    warp,
    wgmma,
)
from warpfuse.simulator.instructions.table import find_decoder

__all__ = ["find_decoder"]
