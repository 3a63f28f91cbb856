"""The launch plan: all that leaves the compiler, as plain data.

Every `Expr` here is over the plan's symbols. A call binds them by matching the arguments' shapes
and strides, and may use the plan only if all of those then agree and every guard holds.
"""

from dataclasses import dataclass, replace
from typing import Literal

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.expr import Expr


@dataclass(frozen=True)
class Buffer:
    """Global memory, or a number passed by value.

    Arguments and numbers come first, in the call's order, then results in theirs. Results and
    scratch are fresh memory aligned to 256 bytes. The `flag` is one int32 that the host can see;
    a kernel sets it to 1 on a gather index out of range.
    """

    name: str
    role: Literal["argument", "number", "result", "scratch", "flag"]
    dtype: DType
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]  # In elements. That of an axis of extent 1 means nothing.
    align: int = 256
    written: bool = False
    overlaps: tuple[str, ...] = ()  # A written argument shares memory with no others than these.


@dataclass(frozen=True)
class TensorMap:
    """A tiled tensor map with zero fill. Dimensions are innermost first."""

    buffer: str
    offset: Expr  # Bytes from the buffer's address.
    element_bytes: int
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]  # In bytes, for all dimensions but the first.
    box: tuple[int, ...]
    swizzle: int = 0  # 0, 32, 64 or 128.


@dataclass(frozen=True)
class Parameter:
    """One kernel parameter. Exactly one field is set."""

    buffer: str | None = None  # Its address; for a number, its value in its own type.
    symbol: str | None = None  # Its value, as int64.
    tensor_map: TensorMap | None = None


@dataclass(frozen=True)
class Launch:
    """One kernel launch. Grids, blocks and clusters are one-dimensional.

    Every kernel waits with `griddepcontrol` before it touches global memory, so each may be
    launched with programmatic stream serialization.
    """

    name: str
    grid: Expr  # In blocks; a multiple of `cluster`.
    block: int
    cluster: int
    shared_bytes: int
    parameters: tuple[Parameter, ...]
    notes: tuple[str, ...] = ()  # Each decision and its reason, for `explain()`.
    registers: int = 0  # What each thread must start with, where roles share a pool.


@dataclass(frozen=True)
class Kernel:
    """A launch with its code."""

    launch: Launch
    ptx: str
    cubin: bytes
    registers: int
    spill_bytes: int


@dataclass(frozen=True)
class Plan:
    arch: str
    buffers: tuple[Buffer, ...]
    guards: tuple[Expr, ...]  # Each must be at least 0.
    kernels: tuple[Kernel, ...]  # In the order in which they run.
    choices: tuple[int, ...] = ()  # The schedule candidates taken, after any retries for spills.
    origins: tuple[int, ...] = ()  # For each kernel, its index in `choices`.

    def part(self, choice: int) -> "Plan":
        """With only the kernel that one of the `choices` is for, and those that finish it."""
        pairs = zip(self.origins, self.kernels, strict=True)
        return replace(self, kernels=tuple(kernel for origin, kernel in pairs if origin == choice))
