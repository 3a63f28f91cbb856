"""The `warp-specialize` pass."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.definition import view
from warpfuse.dialects.settings import settings_of
from warpfuse.passes.base import Pass
from warpfuse.passes.matmul.roles import split_product
from warpfuse.passes.roles import RoleBudget, role_budget, split_warp
from warpfuse.passes.staging import move_over


@dataclass(frozen=True)
class WarpSpecialize(Pass):
    """Give the producer's side of the channels warps of its own, so that it runs ahead.

    Requires: `tile` IR with its channels.
    Ensures: roles are whole warps, and their registers fit the block's pool.
    """

    name: ClassVar[str] = "warp-specialize"
    warp_specialize: bool | None = None

    def run(self, module: ir.Operation) -> None:
        wanted = self.warp_specialize
        wanted = settings_of(module).warp_specialize if wanted is None else wanted
        for kernel in tile.Kernel.within(module):
            if tile.Role.within(kernel):
                continue
            if kernel.budget.roles and tile.Mma.within(kernel):
                if wanted is False:
                    kernel.fail("has a schedule that needs roles", "Set the option before it.")
                kernel.note(f"roles: {split_product(kernel)}")
            else:
                budget, reason = self.decide(kernel, wanted)
                if (note := f"roles: {reason}") not in kernel.notes:
                    kernel.note(note)
                if budget:
                    _split(kernel, budget)

    def decide(self, kernel: tile.Kernel, wanted: bool | None) -> tuple[RoleBudget | None, str]:
        if wanted is False:
            return None, "none, because the options say warp_specialize=False"
        if not tile.Channel.within(kernel):
            return None, "none, because no operand is loaded with TMA"
        # A schedule that counts on one role has left no room for another.
        is_scheduled = "budget" in kernel.operation.attributes and self.warp_specialize is None
        if not kernel.budget.roles and (is_scheduled or not wanted):
            why = "a producer and its ring do not fit" if wanted else "one role is at least as fast"
            return None, f"none, because {why}"
        if not (budget := role_budget(kernel.threads, kernel.budget.blocks_per_sm)):
            return None, f"none, because {kernel.threads} threads leave no room for a producer"
        if obstacle := split_warp(kernel.block, budget.producer_threads):
            kernel.fail(f"cannot have roles: {obstacle}", "Use a one-dimensional block.")
        return budget, (
            f"{kernel.threads} consumer threads with {budget.consumer_registers} registers, "
            f"{budget.producer_threads} producer threads with {budget.producer_registers}"
        )


def _split(kernel: tile.Kernel, budget: RoleBudget) -> None:
    program = [
        each.operation
        for each in list(kernel.body.operations)[:-1]
        if not isinstance(view(each), tile.Alloc | tile.Channel)
    ]
    shares = budget.shares_registers
    with kernel.inside(), kernel.operation.location:
        consumer = tile.Role.create(
            name="consumer", threads=kernel.threads, registers=budget.consumer_registers * shares
        )
        producer = tile.Role.create(
            name="producer",
            threads=budget.producer_threads,
            registers=budget.producer_registers * shares,
            elected=True,
        )
    end = consumer.body.operations[0]
    for operation in program:
        operation.move_before(end)
    move_over(consumer.body, producer.body, _is_producer_side)
    kernel.block = (math.prod(kernel.block) + budget.producer_threads,)
    kernel.registers = budget.entry_registers * shares


def _is_producer_side(operation: ir.Operation) -> bool:
    op = view(operation)
    return isinstance(op, tile.CopyIn) or (isinstance(op, tile.Handoff) and op.side == "producer")
