"""Walks a kernel: loops, roles, and a table with the rule for every other operation."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlir import ir
from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.definition import DEFINITIONS, nested
from warpfuse.dialects.errors import Error
from warpfuse.dialects.expr import ONE, Expr
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.target import WARP, WARPGROUP
from warpfuse.dialects.tile.control import TEAM
from warpfuse.passes.lower_to_nvvm import (
    barriers,
    copies,
    global_memory,
    matrices,
    products,
    ptx,
    reductions,
    sites,
)
from warpfuse.passes.lower_to_nvvm.packing import Registers, scalar
from warpfuse.passes.lower_to_nvvm.slices import SLICED, lower_in_slices
from warpfuse.passes.lower_to_nvvm.state import GROUP, State

NO_UNROLLING = "#llvm.loop_annotation<unroll = <disable = true>>"


RULES: Mapping[str, Callable[[State, Any], list[Registers]]] = {
    tile.Load.NAME: global_memory.lower_load,
    tile.Prefetch.NAME: global_memory.lower_prefetch,
    tile.Checked.NAME: sites.lower_checked,
    tile.Neutral.NAME: reductions.lower_neutral,
    tile.Reduce.NAME: reductions.lower_reduce,
    tile.SharedLoad.NAME: matrices.lower_shared_load,
    tile.SharedStore.NAME: matrices.lower_shared_store,
    tile.CopyIn.NAME: copies.lower_copy_in,
    tile.CopyOut.NAME: copies.lower_copy_out,
    tile.WaitForCopies.NAME: copies.lower_wait_for_copies,
    tile.Sync.NAME: barriers.lower_sync,
    tile.Fence.NAME: barriers.lower_fence,
    tile.Wait.NAME: barriers.lower_wait,
    tile.Arrive.NAME: barriers.lower_arrive,
    **products.RULES,
}
# Their users read their attributes, so they need no code.
DECLARATIONS = (tile.Alloc.NAME, tile.Barriers.NAME, tile.Index.NAME, "gpu.yield", "scf.yield")
EARLY = (*DECLARATIONS, tile.Prefetch.NAME)


def lower_kernel_body(state: State) -> None:
    copies.prefetch_tensor_maps(state)
    barriers.initialize(state)
    operations = [each.operation for each in state.kernel.body.operations]
    # L2 is coherent, so it can be filled while the kernel before is still at work.
    hints = list(itertools.takewhile(lambda each: each.name in EARLY, operations))
    lower_all(state, hints)
    del operations[: len(hints)]
    nvvm.GriddepcontrolOp(nvvm.GridDepActionKind.wait)
    nvvm.GriddepcontrolOp(nvvm.GridDepActionKind.launch_dependents)
    roles = tile.Role.within(state.kernel)
    # Peers need be ready only at the first exchange, and the loads before it can be under way.
    first = next((n for n, each in enumerate(operations) if _needs_peers(each)), len(operations))
    lower_all(state, operations[:first])
    if state.kernel.cluster > 1:
        barriers.join_cluster()
    lower_all(state, [each for each in operations[first:] if each.name != tile.Role.NAME])
    if roles:
        _lower_roles(state, roles, 0, state.kernel.registers)


def lower_all(state: State, operations: Sequence[ir.Operation]) -> None:
    run: list[ir.Operation] = []
    for operation in (each.operation for each in operations):
        if operation.name in SLICED and not any(_awaits(each, run) for each in operation.operands):
            run.append(operation)
        elif operation.name not in DECLARATIONS:
            lower_in_slices(state, run)
            run = [operation] if operation.name in SLICED else []
            if not run:
                with operation.location:
                    state.tiles |= zip(operation.results, _lower(state, operation), strict=True)
    lower_in_slices(state, run)


def _awaits(value: ir.Value, run: Sequence[ir.Operation]) -> bool:
    """Whether it is the result of a fold, which is whole only once its run has ended."""
    return getattr(value.owner, "name", "") == tile.Fold.NAME and value.owner in run


def _lower(state: State, operation: ir.Operation) -> list[Registers]:
    if (name := operation.name) in RULES:
        return RULES[name](state, DEFINITIONS[name](operation))
    if name == tile.Loop.NAME:
        loop = tile.Loop(operation)
        return (_unroll if loop.is_unrolled else _lower_loop)(state, loop)
    cause = f"'{name}' cannot be lowered to NVVM."
    raise Error(source_of(operation.location), cause, "Run the passes before this one.")


def _needs_peers(operation: ir.Operation) -> bool:
    names = {operation.name, *(each.name for each in nested(operation))}
    return bool(names & {tile.Role.NAME, tile.Reduce.NAME})


def _unroll(state: State, loop: tile.Loop) -> list[Registers]:
    emit = state.emit
    for trip in range(int(loop.count)):
        with emit.scope({loop.counter: (emit.constant(trip, emit.index), loop.count)}):
            own = dataclasses.replace(state, unrolled=state.unrolled | {loop.counter: trip})
            lower_all(own, list(loop.body.operations))
    return []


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
    if tile.WaitForMma.within(loop.operation):
        initial = [ptx.pin(emit, each) for each in initial]
    bounds = list(map(emit.expr, loop.bounds))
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


def _lower_roles(
    state: State, roles: Sequence[tile.Role], first_thread: int, registers: int
) -> None:
    """One chain of if and else: the assembler drops `setmaxnreg` from any other shape."""
    emit, (role, *others) = state.emit, roles
    # All warps of a warpgroup must run the same `setmaxnreg`, whatever their roles.
    if role.registers not in (0, registers) and all(e.registers == role.registers for e in others):
        action = nvvm.SetMaxRegisterAction
        nvvm.SetMaxRegisterOp(
            role.registers, action.increase if role.registers > registers else action.decrease
        )
        registers = role.registers
    if not others:
        return _lower_role(state, role, first_thread)
    warp = state.uniform(emit.by("arith.divui", emit.variables[THREAD], WARP))
    is_mine = emit.compare("ult", warp, (first_thread + role.threads) // WARP)
    branch = ir.Operation.create("scf.if", [], [is_mine], regions=2)
    with emit.region(branch.regions[0]):
        _lower_roles(state, [role], first_thread, registers)
    with emit.region(branch.regions[1]):
        return _lower_roles(state, others, first_thread + role.threads, registers)


def _lower_role(state: State, role: tile.Role, first_thread: int) -> None:
    emit, threads = state.emit, role.threads // role.teams
    thread = emit.by("arith.subi", emit.variables[THREAD], first_thread)
    roles = tile.Role.within(state.kernel)
    earlier = roles[: [each.operation for each in roles].index(role.operation)]
    barrier, variables = Expr.of(1 + sum(each.teams for each in earlier)), {}
    if role.teams > 1:
        variables[TEAM] = (
            state.uniform(emit.by("arith.divui", thread, threads)),
            Expr.of(role.teams),
        )
        thread, barrier = emit.by("arith.remui", thread, threads), barrier + Expr.of(TEAM)
    if threads > WARPGROUP and tile.Mma.within(role):
        group = state.uniform(emit.by("arith.divui", thread, WARPGROUP))
        variables[GROUP] = group, Expr.of(threads // WARPGROUP)
    variables[THREAD] = thread, ONE if role.elected else Expr.of(threads)
    own = dataclasses.replace(state, threads=threads, barrier=barrier)
    with emit.only_if(emit.compare("ult", thread, WARP) if role.elected else None):
        elected = nvvm.ElectSyncOp(emit.i1).result if role.elected else None
        with emit.only_if(elected), emit.scope(variables):
            lower_all(own, list(role.body.operations))
