"""For `warp-specialize`: a matmul's roles. Each channel's producer gets warps of its own."""

from __future__ import annotations

import itertools

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import view
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.schedule import PIECE
from warpfuse.dialects.target import WARP, WARPGROUP
from warpfuse.passes.roles import RoleBudget, registers_per_thread, role_budget
from warpfuse.passes.staging import move_over

SPARE_REGISTERS = 32  # That a consumer needs beside its sums.


def product_budget(
    consumers: int, sums: int, threads_load: bool, in_tensor_memory: bool
) -> RoleBudget:
    """Threads that load factors need their registers, so only copies leave any to share."""
    if threads_load or in_tensor_memory:
        producers = (WARPGROUP if threads_load else 2 * WARP) + WARP * in_tensor_memory
        each = registers_per_thread(consumers + producers, blocks_per_sm=1)
        return RoleBudget(producers, each, each, each)
    budget = role_budget(consumers, blocks_per_sm=1, wanted=sums + 2 * SPARE_REGISTERS)
    assert budget
    return budget


def split_product(kernel: tile.Kernel) -> str:
    """Makes the roles, and describes them."""
    product, teams = tile.Mma.within(kernel)[0], kernel.budget.teams
    tiles, steps = tile.enclosing_loops(product)
    threads_load = any(op.operation.parent == steps.operation for op in tile.Load.within(kernel))
    consumers = kernel.threads * teams
    sums = sum(
        len(each.registers) * each.dtype.bits // 32 for each in map(tile.Tile.of, steps.carried)
    )
    in_memory = product.unit == "tcgen05"
    budget = product_budget(consumers, sums, threads_load, in_memory)
    work = _producers_work(kernel, steps, in_memory)
    sizes = dict.fromkeys(work, WARP) | ({"loader": WARPGROUP} if threads_load else {})
    shares = budget.shares_registers
    if shares:
        sizes[list(sizes)[-1]] += budget.producer_threads - sum(sizes.values())

    declarations = tile.Alloc | tile.Channel | tile.TensorMemory
    program = [each.operation for each in list(kernel.body.operations)[:-1]]
    with kernel.inside(), kernel.operation.location:
        registers = budget.consumer_registers * shares
        consumer = tile.Role.create(
            name="consumer", threads=consumers, registers=registers, teams=teams
        )
        end = consumer.body.operations[0]
        for operation in (each for each in program if not isinstance(view(each), declarations)):
            operation.move_before(end)
        for name, threads in sizes.items():
            role = tile.Role.create(
                name=name,
                threads=threads,
                registers=budget.producer_registers * shares,
                elected=name != "loader" or not threads_load,
            )
            move_over(consumer.body, role.body, work[name].__contains__)
        if teams > 1:
            _take_turns(kernel, tiles, steps)
    kernel.block = (consumers + sum(sizes.values()),)
    kernel.registers = budget.entry_registers * shares

    turns = f" in {teams} teams that take the tiles in turn" * (teams > 1)
    others = ", ".join(f"{threads} {name} threads" for name, threads in sizes.items())
    return (
        f"{consumers} consumer threads with {budget.consumer_registers} registers{turns}; "
        f"{others} with {budget.producer_registers}"
    )


def _producers_work(
    kernel: tile.Kernel, steps: tile.Loop, in_tensor_memory: bool
) -> dict[str, set[ir.Operation]]:
    """By role: the factors' loads, the products into tensor memory, the epilogue's operands."""
    step = [each.operation for each in steps.body.operations][:-1]
    filling = list(itertools.takewhile(lambda each: _side(each) != "consumer", step))
    work = {"loader": set(filling)}
    if in_tensor_memory:
        work["multiplier"] = set(step[len(filling) :])
    for channel in tile.Channel.within(kernel):
        users = [use.owner.operation for use in channel.result.uses]
        if any(each.name == tile.ScatterSums.NAME for each in users):
            continue  # Consumers fill this one for each other.
        own = {each for each in users if _side(each) == "producer"}
        if not own.isdisjoint(filling):
            name = "loader"
        else:
            name = "prefetcher" if any(e.name == tile.CopyIn.NAME for e in own) else "multiplier"
        work.setdefault(name, set()).update(own)
    return work


def _side(operation: ir.Operation) -> str | None:
    op = view(operation)
    if isinstance(op, tile.CopyIn):
        return "producer"
    return op.side if isinstance(op, tile.Handoff) else None


def _take_turns(kernel: tile.Kernel, tiles: tile.Loop, steps: tile.Loop) -> None:
    """One team has the tensor cores while another has the epilogue's buffers."""
    tiles.deal_out(kernel.budget.teams)
    [pieces] = (
        loop for loop in tile.Loop.within(tile.Role.within(kernel)[0]) if loop.counter == PIECE
    )
    trip = Expr.of(tiles.counter)
    turn = _await_turn(kernel, steps, trip)
    # In the last step, because ptxas 13.0 may serialize `wgmma` unless its wait follows the loop.
    with steps.inside():
        is_last = Expr.of(steps.counter) + 1 - steps.count
        tile.Release.create([turn], side="consumer", step=trip, after="waits", where=(is_last,))
    if tile.SharedAccess.within(pieces.operation):
        turn = _await_turn(kernel, pieces, trip)
        with ir.InsertionPoint.after(pieces.operation):
            if tile.CopyOut.within(pieces.operation):
                tile.WaitForCopies.create()
            tile.Release.create([turn], side="consumer", step=trip, after="waits")


def _await_turn(kernel: tile.Kernel, loop: tile.Loop, trip: Expr) -> ir.Value:
    """A turn is a ring with a single free stage, which each trip frees for the next."""
    with kernel.at_start():
        turn = tile.Channel.of(2).result
    with ir.InsertionPoint(loop.operation):
        tile.Acquire.create([turn], side="producer", step=trip + 1)
    return turn
