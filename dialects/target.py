"""What the compiler knows about a GPU."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from warpfuse.dialects.errors import Error

WARP = 32
WARPGROUP = 128
MAX_THREADS = 1024
MAX_REGISTERS = 255
REGISTERS_PER_SM = 65536
SHARED_RESERVED_PER_BLOCK = 1024
VECTOR_BYTES = 16

type MmaUnit = Literal["wgmma", "tcgen05", "mma.sync", "fma"]


@dataclass(frozen=True)
class Target:
    """An architecture, with the figures of a typical card until a real one overrides them."""

    arch: str
    mma: MmaUnit
    sms: int
    bytes_per_ns: int  # Of a copy, reads and writes together.
    l2_bytes: int
    shared_per_sm: int = 233472
    threads_per_sm: int = 2048
    blocks_per_sm: int = 32
    max_cluster: int = 8
    multicast: bool = True
    ptx_version: int = 87  # Ten times that of the PTX which is emitted.

    @property
    def shared_per_block(self) -> int:
        return self.shared_per_sm - SHARED_RESERVED_PER_BLOCK


_HOPPER = Target("sm_90a", "wgmma", sms=132, bytes_per_ns=3000, l2_bytes=50 << 20)
TARGETS: Mapping[str, Target] = {
    "sm_90a": _HOPPER,
    "sm_100a": Target("sm_100a", "tcgen05", sms=148, bytes_per_ns=7000, l2_bytes=126 << 20),
    "sm_120a": replace(
        Target("sm_120a", "mma.sync", sms=170, bytes_per_ns=1600, l2_bytes=96 << 20),
        shared_per_sm=102400,
        threads_per_sm=1536,
        blocks_per_sm=24,
        multicast=False,
    ),
}


def target_named(arch: str) -> Target:
    if arch not in TARGETS:
        raise Error(None, f"arch={arch!r} is not supported.", f"Use one of {', '.join(TARGETS)}.")
    return TARGETS[arch]
