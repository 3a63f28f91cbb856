"""Register tiles and shared buffers, as Python values and as MLIR types."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from mlir import ir

from warpfuse.dialects.attributes import dtype_of, from_attribute, ir_cache, to_attribute, to_type
from warpfuse.dialects.definition import Attribute, Op
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.layout import Layout, Point
from warpfuse.dialects.nest import Axes
from warpfuse.dialects.shared_layout import SharedLayout


@dataclass(frozen=True)
class Tile:
    shape: Point
    dtype: DType
    layout: Layout

    @staticmethod
    def of(value: ir.Value) -> Tile:
        return _tile_of(value.type)

    @property
    def type(self) -> ir.Type:
        encoding = ir.StringAttr.get(str(self.layout))
        return ir.RankedTensorType.get(self.shape, to_type(self.dtype), encoding)

    @property
    def axes(self) -> Axes:
        """The axes along which it varies."""
        return frozenset(axis for axis, extent in enumerate(self.shape) if extent > 1)

    @functools.cached_property
    def registers(self) -> list[Point]:
        return self.layout.registers(self.shape)


@dataclass(frozen=True)
class Buffer:
    """One stage of a shared buffer. It has no layout until `assign-swizzle`."""

    shape: Point
    dtype: DType
    layout: SharedLayout | None = None

    @staticmethod
    def of(value: ir.Value) -> Buffer:
        type_ = value.type
        if not isinstance(type_, ir.MemRefType):
            raise ValueError(f"needs a shared buffer, not {type_}")
        space = type_.memory_space
        layout = None if space is None else from_attribute(SharedLayout, space)
        if layout and (sorted(layout.order) != list(range(type_.rank)) or layout.box < 1):
            raise ValueError(f"has the shared layout {space}, which does not fit {type_.shape}")
        return Buffer(tuple(type_.shape), dtype_of(type_), layout)

    @property
    def type(self) -> ir.Type:
        space = to_attribute(self.layout) if self.layout else None
        return ir.MemRefType.get(self.shape, to_type(self.dtype), memory_space=space)

    @property
    def arranged(self) -> SharedLayout:
        if not self.layout:
            raise ValueError("has a shared buffer with no layout yet: run assign-swizzle first")
        return self.layout

    @property
    def bytes(self) -> int:
        return self.arranged.stage_bytes(self.shape, self.dtype.itemsize)


class Occupant(Op):
    """An operation that needs shared memory. `allocate` gives it an offset."""

    offset = Attribute(int, -1)

    def footprint(self) -> tuple[int, int]:
        """Its bytes and their alignment."""
        raise NotImplementedError


@ir_cache
def _tile_of(type_: ir.Type) -> Tile:
    encoding = getattr(type_, "encoding", None)
    if not isinstance(encoding, ir.StringAttr):
        raise ValueError(f"needs a tensor with a layout, not {type_}")
    tile = Tile(tuple(type_.shape), dtype_of(type_), Layout.parse(encoding.value))
    whole = tile.layout.shape(len(tile.shape))
    if any(extent not in (1, full) for extent, full in zip(tile.shape, whole, strict=True)):
        raise ValueError(f"has the layout '{tile.layout}', which covers {list(whole)}, on {type_}")
    return tile
