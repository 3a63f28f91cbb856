"""The shape of a launch, checked as the driver checks it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.names import round_up
from warpfuse.simulator.values import WARP

if TYPE_CHECKING:
    from warpfuse.simulator.linker import Kernel

RESERVED_SHARED_BYTES = 1024  # The system's part of each block; the kernel's own starts after it.
REGISTERS_PER_SM = 65536
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_LOCAL_BYTES = 16384
DIRECTIVES = {
    *("reqntid", "maxntid", "minnctapersm", "maxnreg"),
    *("explicitcluster", "reqnctapercluster", "maxclusterrank"),
}


class Device(NamedTuple):
    sms: int
    shared_bytes: int
    threads: int
    blocks: int
    cluster: int


DEVICES = {
    "sm_80": Device(108, 167936, 2048, 32, 1),
    "sm_90": Device(132, 233472, 2048, 32, 16),
    "sm_100": Device(148, 233472, 2048, 32, 16),
    "sm_120": Device(170, 102400, 1536, 24, 8),
}

type Dimensions = tuple[int, ...]


@dataclass(frozen=True)
class Geometry:
    kernel: "Kernel"
    grid: Dimensions
    block: Dimensions
    cluster: Dimensions
    dynamic_bytes: int

    @property
    def device(self) -> Device:
        if not (device := DEVICES.get(self.kernel.target.rstrip("af"))):
            raise Violation(f"the target is {self.kernel.target!r}, not one of {[*DEVICES]}")
        return device

    @property
    def clusters(self) -> Dimensions:
        return tuple(grid // cluster for grid, cluster in zip(self.grid, self.cluster, strict=True))

    @property
    def warps(self) -> int:
        return -(-math.prod(self.block) // WARP)

    @property
    def dynamic_start(self) -> int:
        storage = self.kernel.storage
        return round_up(
            RESERVED_SHARED_BYTES + storage.sizes.get("shared", 0), storage.dynamic_align
        )

    @property
    def shared_end(self) -> int:
        return self.dynamic_start + self.dynamic_bytes

    @property
    def entry_registers(self) -> int | None:
        """The most that the assembler gives a thread, where the directives bound it."""
        directives = self.kernel.entry.directives
        bounds = directives.get("maxnreg", [])[:1]
        threads = directives.get("reqntid") or directives.get("maxntid")
        if threads and (blocks := directives.get("minnctapersm")):
            warps_per_quarter = -(-round_up(math.prod(threads), WARP) // WARP * blocks[0] // 4)
            bounds = [*bounds, REGISTERS_PER_SM // (4 * WARP) // warps_per_quarter // 8 * 8]
        return min(bounds, default=None)

    @property
    def resident_blocks(self) -> int:
        device = self.device
        limits = (device.shared_bytes // self.shared_end, device.threads // (self.warps * WARP))
        return device.sms * min(device.blocks, *limits)

    def check(self) -> None:
        directives, device = self.kernel.entry.directives, self.device
        for name, numbers in directives.items():
            require(name in DIRECTIVES, f"unknown directive .{name[:40]}")
            require(min(numbers, default=1) > 0, f".{name} must be positive")
        shapes = ("grid", self.grid, MAX_GRID), ("block", self.block, MAX_BLOCK)
        for name, shape, limits in (*shapes, ("cluster", self.cluster, self.grid)):
            fits = len(shape) == 3 and all(0 < a <= b for a, b in zip(shape, limits, strict=True))
            require(fits, f"the {name} is {shape}, outside (1, 1, 1) to {limits}")
        for name, shape in ("reqntid", self.block), ("reqnctapercluster", self.cluster):
            wanted = (*directives.get(name, shape), 1, 1)[:3]
            require(shape == wanted, f"the kernel has .{name} {wanted}, but the launch has {shape}")
        for name, shape, limit in (
            ("block", self.block, min(1024, math.prod(directives.get("maxntid", [1024])))),
            ("cluster", self.cluster, min([device.cluster, *directives.get("maxclusterrank", [])])),
        ):
            require(math.prod(shape) <= limit, f"the {name} {shape} passes the limit of {limit}")
        require(
            math.prod(self.clusters) * math.prod(self.cluster) == math.prod(self.grid),
            f"the grid {self.grid} is not a multiple of the cluster {self.cluster}",
        )
        require(
            self.dynamic_bytes >= 0 and self.shared_end <= device.shared_bytes,
            f"a block asks for {self.shared_end - RESERVED_SHARED_BYTES} shared bytes, and"
            f" {self.kernel.target} has {device.shared_bytes - RESERVED_SHARED_BYTES}",
        )
        require(
            self.kernel.storage.sizes.get("local", 0) <= MAX_LOCAL_BYTES,
            f"local memory is limited to {MAX_LOCAL_BYTES} bytes per thread",
        )
