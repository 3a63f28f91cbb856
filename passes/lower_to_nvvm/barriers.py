"""Named barriers, mbarriers and fences."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import nvvm

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.target import WARP
from warpfuse.dialects.tile.registers import MBARRIER_BYTES
from warpfuse.passes.lower_to_nvvm.packing import Registers
from warpfuse.passes.lower_to_nvvm.state import State

RANK = "_rank"
PATIENCE_NS = 10_000_000  # Before a waiting thread wakes to try again.


def synchronize(state: State) -> None:
    """By the intrinsics, as MLIR cannot parse the `nvvm.barrier` that it prints."""
    form = "count" if state.barrier else "all"
    operands: list[Expr | int] = [state.barrier, state.threads] if state.barrier else [0]
    state.emit.call(
        f"llvm.nvvm.barrier.cta.sync.aligned.{form}", [], *map(state.emit.word, operands)
    )


def wait(state: State, barrier: Expr, parity: Expr) -> None:
    nvvm.MBarrierTryWaitParityOp(
        state.shared(barrier), state.emit.word(parity), state.emit.word(PATIENCE_NS)
    )


def arrive(state: State, barrier: Expr, expecting: int = 0) -> None:
    if expecting:
        nvvm.MBarrierArriveExpectTxOp(None, state.shared(barrier), state.emit.word(expecting))
    else:
        nvvm.MBarrierArriveOp(None, state.shared(barrier))


def in_block(state: State, offset: Expr, rank: Expr) -> ir.Value:
    """The 32-bit address of a byte in the shared memory of a block of the cluster."""
    emit = state.emit
    remote = nvvm.MapaOp(emit.type("!llvm.ptr<7>"), state.shared(offset), emit.word(rank)).result
    return emit.op("llvm.ptrtoint", remote, to=emit.i32)


def barrier_of(barriers: ir.Value, stage: Expr) -> Expr:
    return stage * MBARRIER_BYTES + tile.Barriers(barriers.owner).offset


def initialize(state: State) -> None:
    """Sets up every mbarrier. In a cluster, `join_cluster` must follow before peers are touched."""
    kernel = state.kernel
    own = [(each.offset, each.count, each.arrivals) for each in tile.Barriers.within(kernel)]
    exchanged = [(each.offset, 2, 1) for each in tile.Reduce.within(kernel) if each.blocks > 1]
    if own or exchanged:
        with state.emit.only_if(state.is_leader):
            for offset, count, arrivals in own + exchanged:
                for number in range(count):
                    barrier = state.shared(offset + number * MBARRIER_BYTES)
                    nvvm.MBarrierInitOp(barrier, state.emit.word(arrivals))
            nvvm.FenceMbarrierInitOp()
    if own:
        synchronize(state)
    if kernel.cluster > 1:
        nvvm.ClusterArriveRelaxedOp(aligned=True)


def join_cluster() -> None:
    nvvm.ClusterWaitOp(aligned=True)


def lower_sync(state: State, op: tile.Sync) -> list[Registers]:
    synchronize(state)
    return []


def lower_fence(state: State, op: tile.Fence) -> list[Registers]:
    attribute = state.emit.attribute
    nvvm.FenceProxyOp(
        attribute("#nvvm.proxy_kind<async.shared>"), space=attribute("#nvvm.shared_space<cta>")
    )
    return []


def lower_wait(state: State, op: tile.Wait) -> list[Registers]:
    wait(state, barrier_of(op.operands[0], op.stage), op.parity)
    return []


def lower_arrive(state: State, op: tile.Arrive) -> list[Registers]:
    thread = Expr.of(THREAD)
    if op.once_per == "warp":
        nvvm.SyncWarpOp(state.emit.word(-1))
    first = {"warp": thread % WARP, "thread": thread * 0}.get(op.once_per, thread)
    emit, barrier = state.emit, barrier_of(op.operands[0], op.stage)
    with emit.only_if(state.when(op.blocks - 1 - first, *op.where)):
        if op.once_per == "tensor cores":
            nvvm.Tcgen05CommitOp(state.shared(barrier))
        elif op.blocks > 1:
            remote = nvvm.MapaOp(emit.type("!llvm.ptr<7>"), state.shared(barrier), emit.word(first))
            nvvm.MBarrierArriveOp(None, remote.result)
        else:
            arrive(state, barrier)
    return []
