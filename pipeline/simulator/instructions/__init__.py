"""The instruction set. Each module adds its rows to the table as it is imported."""

from warpfuse.simulator.instructions import (
    atomics,
    bitwise,
    conversions,
    copies,
    floats,
    integers,
    loads,
    mbarrier,
    moves,
    synchronization,
    warp,
)
from warpfuse.simulator.instructions.table import find_decoder

__all__ = [
    "atomics",
    "bitwise",
    "conversions",
    "copies",
    "find_decoder",
    "floats",
    "integers",
    "loads",
    "mbarrier",
    "moves",
    "synchronization",
    "warp",
]
