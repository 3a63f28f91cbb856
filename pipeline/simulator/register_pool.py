"""The registers that `setmaxnreg` passes between the warpgroups of a block."""

from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.barriers import warp_mask
from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Blocked
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.values import WARP

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave


class RegisterPool:
    def __init__(self, wave: "Wave") -> None:
        if (entry := wave.geometry.entry_registers) is None:
            raise Violation(
                "the assembler ignores setmaxnreg here, because the count at entry is not known",
                "Give the kernel .maxnreg, or .minnctapersm with .reqntid or .maxntid.",
            )
        self.entry = min(entry, 256)
        self.held = np.full((wave.blocks, wave.warps), self.entry)

    def blocked(self, lanes: Lanes, count: int) -> Blocked | None:
        """Warpgroups take registers one after another, while the block has enough."""
        asking = warp_mask(lanes, lanes.distinct_warps.tolist()).reshape(self.held.shape)
        free = (self.entry - self.held).sum(axis=1, keepdims=True)
        wanted = np.where(asking, count - self.held, 0).cumsum(axis=1)
        last_of_group = np.minimum(np.arange(self.held.shape[1]) | 3, self.held.shape[1] - 1)
        short = asking & (wanted[:, last_of_group] > free)
        if not short.any():
            return None
        spare = free[short.any(axis=1)][0, 0] * WARP
        reason = f"{count} registers each, but the block's pool has only {spare} to spare"
        return Blocked(short[None, :, :, None], lambda: reason)

    def resize(self, lanes: Lanes, count: int, grows: bool) -> None:
        held = self.held.take(lanes.distinct_warps)
        # The assembler starts a kernel lower than its bound if no warp asks for that much.
        legal = (held <= count) | (held == self.entry) if grows else held >= count
        require(legal.all(), f"this cannot take a warp from {held[0]} to {count} registers")
        self.held.put(lanes.distinct_warps, count)
