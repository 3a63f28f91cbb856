"""Runs PTX on the CPU, more strictly than a GPU does.

`parser` and `linker` turn the text into closures, one per instruction. `scheduler` steps them
over a `wave` of blocks, with each register as one NumPy array. Nothing here knows the compiler.
"""

from warpfuse.simulator.counters import Counters
from warpfuse.simulator.faults import Fault
from warpfuse.simulator.grid import launch
from warpfuse.simulator.tensor_map import TensorMap

__all__ = ["Counters", "Fault", "TensorMap", "launch"]
