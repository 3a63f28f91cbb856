"""The copy engine: tensor copies and 1-D bulk copies, in and out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from mlir import ir
from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr, minimum
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.nest import axis_name
from warpfuse.dialects.plan import Parameter, TensorMap
from warpfuse.passes.copy_engine import Strided, as_strided
from warpfuse.passes.lower_to_nvvm.barriers import RANK, barrier_of
from warpfuse.passes.lower_to_nvvm.packing import Registers
from warpfuse.passes.lower_to_nvvm.state import State


def tensor_map(op: tile.Copy, kernel: tile.Kernel, facts: Facts) -> Parameter:
    array, buffer = _array(op, facts), op.shared
    size, layout = buffer.dtype.itemsize, buffer.arranged
    return Parameter(
        tensor_map=TensorMap(
            op.buffer,
            array.offset * size,
            size,
            tuple(kernel.extents[axis] for axis in array.axes),
            tuple(stride * size for stride in array.strides[1:]),
            (layout.box, *(_part(op)[axis] for axis in array.axes[1:])),
            layout.swizzle.span if layout.swizzle.mask else 0,
        )
    )


def prefetch_tensor_maps(state: State) -> None:
    """The maps are then at hand once the barriers are set up and the kernel before has ended."""
    if maps := [value for each, value in state.parameters.items() if each.tensor_map]:
        with state.emit.only_if(state.is_leader):
            for descriptor in maps:
                nvvm.PrefetchOp(descriptor, tensormap=True)


def lower_copy_in(state: State, op: tile.CopyIn) -> list[Registers]:
    emit = state.emit
    with emit.only_if(state.is_leader):
        barrier = state.shared(barrier_of(op.operands[1], op.stage))
        if op.engine == "bulk":
            for shared, source, size in _runs(state, op):
                nvvm.MBarrierExpectTxOp(barrier, size)
                nvvm.CpAsyncBulkGlobalToSharedClusterOp(shared, source, barrier, size)
        else:
            nvvm.MBarrierExpectTxOp(
                barrier, emit.word(math.prod(op.shared.shape) * op.shared.dtype.itemsize)
            )
            for shared, descriptor, corner in _boxes(state, op):
                copy = nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp
                if op.blocks == 1:
                    copy(shared, descriptor, corner, barrier, [], isCTAOnly=True)
                else:
                    shared = emit.op("llvm.addrspacecast", shared, to=emit.type("!llvm.ptr<7>"))
                    everyone = emit.constant((1 << op.blocks) - 1, emit.i16)
                    copy(shared, descriptor, corner, barrier, [], multicastMask=everyone)
    return []


def lower_copy_out(state: State, op: tile.CopyOut) -> list[Registers]:
    used = _array(op, state.facts).axes
    copies = (-origin for axis, origin in enumerate(op.origin) if axis not in used)
    with state.emit.only_if(state.is_leader):
        with state.emit.only_if(state.when(*copies)):
            if op.engine == "bulk":
                for shared, target, size in _runs(state, op):
                    nvvm.CpAsyncBulkSharedCTAToGlobalOp(target, shared, size)
            else:
                for shared, descriptor, corner in _boxes(state, op):
                    nvvm.CpAsyncBulkTensorSharedCTAToGlobalOp(descriptor, shared, corner)
        nvvm.CpAsyncBulkCommitGroupOp()
    return []


def lower_wait_for_copies(state: State, op: tile.WaitForCopies) -> list[Registers]:
    with state.emit.only_if(state.is_leader):
        nvvm.CpAsyncBulkWaitGroupOp(op.pending, read=True)
    return []


def _array(op: tile.Copy, facts: Facts) -> Strided:
    return as_strided(op.access, facts) or op.fail("has no fixed strides")


def _part(op: tile.Copy) -> list[int]:
    """The shape of what this block moves. Blocks that share a tile split its outermost axis."""
    shape = list(op.shared.shape)
    if isinstance(op, tile.CopyIn) and op.blocks > 1:
        shape[next(axis for axis in op.shared.arranged.order if shape[axis] > 1)] //= op.blocks
    return shape


def _place(state: State, op: tile.Copy, point: Sequence[Expr | int]) -> ir.Value:
    buffer = op.shared
    inside = buffer.arranged.offset(buffer.shape, point) * buffer.dtype.itemsize
    return state.shared(op.stage * buffer.bytes + op.alloc.offset + inside)


def _boxes(state: State, op: tile.Copy) -> Iterator[tuple[ir.Value, ir.Value, list[ir.Value]]]:
    """Each box's place in shared memory, the tensor map, and the box's first coordinates."""
    axes, layout, shape = _array(op, state.facts).axes, op.shared.arranged, op.shared.shape
    descriptor = state.parameters[tensor_map(op, state.kernel, state.facts)]
    for start in range(0, shape[layout.inner], layout.box):
        point = [Expr.of(RANK) * side * (side < shape[axis]) for axis, side in enumerate(_part(op))]
        point[layout.inner] += start
        corner = [state.emit.word(op.origin[axis] + point[axis]) for axis in axes]
        yield _place(state, op, point), descriptor, corner


def _runs(state: State, op: tile.Copy) -> Iterator[tuple[ir.Value, ir.Value, ir.Value]]:
    """Each row's place in shared and global memory, and its bytes. A run clips nothing itself."""
    emit, extents, shape = state.emit, state.kernel.extents, op.shared.shape
    axes, size = _array(op, state.facts).axes, op.shared.dtype.itemsize
    left = extents[axes[0]] - op.origin[axes[0]]
    length = Expr.of(shape[axes[0]])
    length = length if emit.ranges.holds(left - length) else minimum(left, length)
    rows = (range(1 if axis == axes[0] else extent) for axis, extent in enumerate(shape))
    for point in itertools.product(*rows):
        first = [origin + by for origin, by in zip(op.origin, point, strict=True)]
        with emit.only_if(state.when(*(extents[axis] - 1 - first[axis] for axis in axes))):
            index = op.index.substitute({axis_name(axis): first[axis] for axis in axes})
            offset = emit.by(
                "arith.muli", emit.resize(emit.expr(index), emit.i64, signed=True), size
            )
            pointer = state.advanced(state.argument(op.buffer), offset)
            yield _place(state, op, list(point)), pointer, emit.word(length * size)
