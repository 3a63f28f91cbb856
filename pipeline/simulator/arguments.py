"""Arguments, parameters and module variables, each alone in its window of the address space."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import byte_bounds

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.tensor_map import TensorMap
from warpfuse.simulator.values import Array

if TYPE_CHECKING:
    from warpfuse.simulator.linker import Kernel

type Argument = Array | np.generic | TensorMap

WINDOW_SHIFT = 40  # A stray access lands in no other array, however close they are on the host.
TENSOR_MAP_BYTES = 128
PAGE = 4096


class Region:
    """A view of an array's whole byte span. Arrays that share memory still do."""

    def __init__(self, window: int, name: str, array: Array, position: int | None = None) -> None:
        self.name, self.position, self.array = name, position, array
        low, high = byte_bounds(array)
        span = {"data": (low, not array.flags.writeable), "shape": (high - low,), "typestr": "|u1"}
        self.bytes: Array = np.empty(0, np.uint8)
        if array.size:
            self.bytes = np.asarray(SimpleNamespace(__array_interface__=span | {"version": 3}))
        misalignment = 0 if position is None else low % PAGE
        self.start = (window << WINDOW_SHIFT) + (1 << WINDOW_SHIFT - 1) + misalignment
        self.host = low
        self.pointer = self.start + array.ctypes.data - low

    def overlaps(self, other: "Region") -> bool:
        return -len(other.bytes) < other.host - self.host < len(self.bytes)

    def check(self, addresses: Array, width: int, threads: Array, write: bool) -> None:
        verb = "write" if write else "read"
        last = self.start + len(self.bytes) - width
        if addresses.min() < self.start or addresses.max() > last:
            outside = (addresses < self.start) | (addresses > last)
            raise Violation(
                f"out-of-bounds {verb} of {width} bytes at offset"
                f" {addresses[outside][0] - self.start} of {self.name},"
                f" which spans {len(self.bytes)} bytes",
                threads=np.broadcast_to(threads, outside.shape)[outside],
            )
        require(
            not write or self.bytes.flags.writeable, f"write to {self.name}, which is read-only"
        )

    def ranges(self, length: int) -> Array:
        """An array whose element `i` is the `length` bytes from offset `i` on."""
        return np.ndarray(len(self.bytes) - length + 1, f"V{length}", self.bytes, strides=(1,))


class AddressSpace:
    def __init__(self, kernel: "Kernel", args: Sequence[Argument]) -> None:
        self.regions: dict[int, Region] = {}
        self.tensor_maps: dict[int, tuple[TensorMap, Region]] = {}
        declared = kernel.entry.parameters
        require(
            len(args) == len(declared),
            f"the kernel takes {len(declared)} arguments, but {len(args)} are given",
        )
        self.parameters = np.zeros(kernel.storage.sizes.get("param", 0), np.uint8)
        spaces = {"param": self.parameters.view()}
        spaces |= {space: np.array(image) for space, image in kernel.storage.images.items()}
        self.bases = {}
        for space, image in spaces.items():
            image.flags.writeable = space == "global"
            self.bases[space] = self.add(f"the kernel's {space} variables", image).start
        for position, (argument, offset) in enumerate(
            zip(args, kernel.parameter_offsets, strict=True)
        ):
            value, size = self.bind(argument, position, offset), declared[position].size
            require(
                len(value) == size,
                f"argument {position} has {len(value)} bytes, but its parameter has {size}",
            )
            self.parameters[offset : offset + size] = np.frombuffer(value, np.uint8)

    def add(self, name: str, array: Array, position: int | None = None) -> Region:
        window = len(self.regions) + 1
        return self.regions.setdefault(window, Region(window, name, array, position))

    def bind(self, argument: Argument, position: int, offset: int) -> bytes:
        name = f"argument {position}"
        if isinstance(argument, np.ndarray):
            return self.add(name, argument, position).pointer.to_bytes(8, "little")
        if isinstance(argument, TensorMap):
            region = self.add(name, argument.array, position)
            if refusal := argument.refusal():
                raise Violation(f"the driver would refuse the tensor map in {name}: {refusal}")
            require(offset % 64 == 0, f"the tensor map in {name} is not aligned to 64 bytes")
            self.tensor_maps[self.bases["param"] + offset] = argument, region
            return bytes(TENSOR_MAP_BYTES)
        require(
            isinstance(argument, np.generic),
            f"{name} has type {type(argument).__name__}, whose size in a kernel is not known",
            "Pass a NumPy array, a NumPy scalar such as np.int32(7), or a TensorMap.",
        )
        return argument.tobytes()

    def region(self, address: int) -> Region:
        if not (region := self.regions.get(address >> WINDOW_SHIFT)):
            raise Violation(f"out-of-bounds access at address {address:#x}, which is in no array")
        return region
