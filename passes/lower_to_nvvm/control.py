"""Walks a kernel: loops, roles, and a table with the rule for every other operation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlir import ir
from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.definition import DEFINITIONS, nested
from warpfuse.dialects.elementwise import ELEMENTWISE
from warpfuse.dialects.errors import Error
from warpfuse.dialects.expr import ONE, Expr
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.target import WARP
from warpfuse.passes.lower_to_nvvm import barriers, copies, global_memory, reductions, shared_memory
from warpfuse.passes.lower_to_nvvm.arithmetic import lower_elementwise
from warpfuse.passes.lower_to_nvvm.global_memory import element_at
from warpfuse.passes.lower_to_nvvm.packing import Registers, scalar
from warpfuse.passes.lower_to_nvvm.state import State

NO_UNROLLING = "#llvm.loop_annotation<unroll = <disable = true>>"


def _lower_broadcast(state: State, op: tile.Broadcast) -> list[Registers]:
    [source], points = op.operands, tile.Tile.of(op.result).registers
    registers = state.tiles[source]
    if not isinstance(source.type, ir.ShapedType):
        return [dict.fromkeys(points, registers[()])]
    held = tile.Tile.of(source)
    return [{point: element_at(registers, held, point) for point in points}]


RULES: Mapping[str, Callable[[State, Any], list[Registers]]] = {
    tile.Broadcast.NAME: _lower_broadcast,
    tile.Load.NAME: global_memory.lower_load,
    tile.Store.NAME: global_memory.lower_store,
    tile.Coordinate.NAME: global_memory.lower_coordinate,
    tile.Inside.NAME: global_memory.lower_inside,
    tile.Checked.NAME: global_memory.lower_checked,
    tile.Fold.NAME: reductions.lower_fold,
    tile.Merge.NAME: reductions.lower_merge,
    tile.Reduce.NAME: reductions.lower_reduce,
    tile.SharedLoad.NAME: shared_memory.lower_shared_load,
    tile.SharedStore.NAME: shared_memory.lower_shared_store,
    tile.CopyIn.NAME: copies.lower_copy_in,
    tile.CopyOut.NAME: copies.lower_copy_out,
    tile.WaitForCopies.NAME: copies.lower_wait_for_copies,
    tile.Sync.NAME: barriers.lower_sync,
    tile.Fence.NAME: barriers.lower_fence,
    tile.Wait.NAME: barriers.lower_wait,
    tile.Arrive.NAME: barriers.lower_arrive,
}
# Their users read their attributes, so they need no code.
DECLARATIONS = (tile.Alloc.NAME, tile.Barriers.NAME, tile.Index.NAME, "gpu.yield", "scf.yield")


def lower_kernel_body(state: State) -> None:
    barriers.initialize(state)
    nvvm.GriddepcontrolOp(nvvm.GridDepActionKind.wait)
    nvvm.GriddepcontrolOp(nvvm.GridDepActionKind.launch_dependents)
    operations = [each.operation for each in state.kernel.body.operations]
    roles = tile.Role.within(state.kernel)
    # Peers need be ready only at the first exchange, and the loads before it can be under way.
    first = next((n for n, each in enumerate(operations) if _needs_peers(each)), len(operations))
    lower_all(state, operations[:first])
    if state.kernel.cluster > 1:
        barriers.join_cluster()
    lower_all(state, [each for each in operations[first:] if each.name != tile.Role.NAME])
    if roles:
        _lower_roles(state, roles, first_thread=0)


def lower_all(state: State, operations: Sequence[ir.Operation]) -> None:
    for operation in (each.operation for each in operations):
        name = operation.name
        if name in DECLARATIONS:
            continue
        with operation.location:
            if name in RULES:
                results = RULES[name](state, DEFINITIONS[name](operation))
            elif name == tile.Loop.NAME:
                results = _lower_loop(state, tile.Loop(operation))
            elif name in ELEMENTWISE or name == "arith.constant":
                results = [_lower_elementwise(state, operation)]
            else:
                cause = f"'{name}' cannot be lowered to NVVM."
                raise Error(source_of(operation.location), cause, "Run the passes before this one.")
        state.tiles |= zip(operation.results, results, strict=True)


def _needs_peers(operation: ir.Operation) -> bool:
    names = {operation.name, *(each.name for each in nested(operation))}
    return bool(names & {tile.Role.NAME, tile.Reduce.NAME})


def _lower_elementwise(state: State, operation: ir.Operation) -> Registers:
    is_tile = isinstance(operation.result.type, ir.ShapedType)
    points = tile.Tile.of(operation.result).registers if is_tile else [()]
    operands = [[state.tiles[each][point] for point in points] for each in operation.operands]
    elements = lower_elementwise(state.emit, operation, operands)
    return dict(zip(points, elements if operands else elements * len(points), strict=True))


def _lower_loop(state: State, loop: tile.Loop) -> list[Registers]:
    emit, tiles = state.emit, [tile.Tile.of(each) for each in loop.carried]

    def flatten(values: Sequence[ir.Value]) -> list[ir.Value]:
        pairs = zip(values, tiles, strict=True)
        return [
            scalar(emit, state.tiles[v][p], held.dtype) for v, held in pairs for p in held.registers
        ]

    def unflatten(scalars: Sequence[ir.Value]) -> list[Registers]:
        rest = iter(scalars)
        return [{point: next(rest) for point in held.registers} for held in tiles]

    initial = flatten(list(loop.operation.operands)[3:])
    bounds = [emit.expr(Expr.of(each)) for each in (0, loop.count, 1)]
    types, attributes = (
        [each.type for each in initial],
        {"loop_annotation": emit.attribute(NO_UNROLLING)},
    )
    lowered = ir.Operation.create("scf.for", types, [*bounds, *initial], attributes, regions=1)
    body = lowered.regions[0].blocks.append(emit.index, *types)
    counter, *carried = body.arguments
    with (
        ir.InsertionPoint(body),
        emit.scope(
            {loop.counter: (counter, emit.ranges.bound(loop.count, upper=True) or loop.count)}
        ),
    ):
        state.tiles |= zip(loop.carried, unflatten(carried), strict=True)
        lower_all(state, list(loop.body.operations))
        ir.Operation.create("scf.yield", [], flatten(list(loop.terminator.operands)))
    return unflatten(list(lowered.results))


def _lower_roles(state: State, roles: Sequence[tile.Role], first_thread: int) -> None:
    """One chain of if and else: the assembler drops `setmaxnreg` from any other shape."""
    emit, (role, *others) = state.emit, roles
    if not others:
        return _lower_role(state, role, first_thread)
    is_mine = emit.compare("ult", emit.variables[THREAD], first_thread + role.threads)
    branch = ir.Operation.create("scf.if", [], [is_mine], regions=2)
    with emit.region(branch.regions[0]):
        _lower_role(state, role, first_thread)
    with emit.region(branch.regions[1]):
        return _lower_roles(state, others, first_thread + role.threads)


def _lower_role(state: State, role: tile.Role, first_thread: int) -> None:
    emit, entry = state.emit, state.kernel.registers
    if role.registers and role.registers != entry:
        action = nvvm.SetMaxRegisterAction
        nvvm.SetMaxRegisterOp(
            role.registers, action.increase if role.registers > entry else action.decrease
        )
    thread = emit.by("arith.subi", emit.variables[THREAD], first_thread)
    names = [each.operation for each in tile.Role.within(state.kernel)]
    own = dataclasses.replace(state, threads=role.threads, barrier=names.index(role.operation) + 1)
    with emit.only_if(emit.compare("ult", thread, WARP) if role.elected else None):
        elected = nvvm.ElectSyncOp(emit.i1).result if role.elected else None
        extent = ONE if role.elected else Expr.of(role.threads)
        with emit.only_if(elected), emit.scope({THREAD: (thread, extent)}):
            lower_all(own, list(role.body.operations))
