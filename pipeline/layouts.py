"""Finds the layouts that a program's kernels use."""

from mlir import ir

from warpfuse.compiler import loaded
from warpfuse.dialects.pictures import Picture, Pictures, banks_picture, threads_picture
from warpfuse.dialects.tile.types import Buffer, Tile


def pictures_of(text: str) -> Pictures:
    """Of each kernel's register layouts and shared buffers, in IR from after `allocate`."""
    pictures: dict[object, Picture] = {}
    kernel = ""

    def visit(op: ir.Operation) -> ir.WalkResult:
        nonlocal kernel
        if op.name == "tile.kernel":
            kernel = op.attributes["name"].value
        for value in op.results:
            if isinstance(value.type, ir.RankedTensorType):
                if (kernel, layout := Tile.of(value).layout) not in pictures:
                    pictures[kernel, layout] = threads_picture(layout, f"{kernel}: registers")
            elif isinstance(value.type, ir.MemRefType):
                buffer, name = Buffer.of(value), f"{kernel}: shared"
                if buffer.layout and (kernel, buffer) not in pictures:
                    form = buffer.layout, buffer.shape, buffer.dtype.itemsize
                    pictures[kernel, buffer] = banks_picture(*form, f"{name} {buffer.dtype}")
        return ir.WalkResult.ADVANCE

    with loaded(text) as (module, _):
        module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return Pictures(pictures.values())
