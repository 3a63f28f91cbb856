"""For `insert-channels`: a matmul's factors stay in their stage until the tensor cores are done."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.attributes import to_type
from warpfuse.dialects.dtypes import bool_
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.fusion.upstream import build_elementwise
from warpfuse.dialects.nest import CONSTANT, SELECT, axis_name
from warpfuse.dialects.schedule import BLOCK
from warpfuse.passes.staging import copied, new_buffer

ACCUMULATOR_STAGES = 2  # In tensor memory: one is summed into while the other is read.


def stage_factors(kernel: tile.Kernel, stages: int) -> None:
    products = [op for op in tile.Mma.within(kernel) if isinstance(op.factors[0], tile.Tile)]
    if not products:
        return
    first, (tiles, steps) = products[0], tile.enclosing_loops(products[0])
    factors = dict.fromkeys(value for op in products for value in op.operands[:2])
    loads, step = [tile.Load(value.owner) for value in factors], tile.iteration(first)
    by_threads = [load for load in loads if load.engine == "threads"]
    sharing = {load.result: 1 if by_threads else _sharing(load, kernel) for load in loads}
    stages = max(stages, 1 + first.is_left_running)
    with kernel.at_start():
        ring = tile.Channel.of(stages)
    ring.blocks, channel = max(sharing.values()), ring.result
    buffers = {load.result: new_buffer(kernel, load, stages) for load in loads}

    with ir.InsertionPoint(first.operation), first.operation.location:
        filled = [_zeroed_past_the_end(load, first.axes[2], kernel) for load in by_threads]
        tile.Acquire.create([channel], side="producer", step=step)
        for load in (each for each in loads if each.engine != "threads"):
            details = {"stage": step % stages, "blocks": sharing[load.result], **copied(load)}
            tile.CopyIn.create([buffers[load.result], channel], **details)
        for load, value in zip(by_threads, filled, strict=True):
            tile.SharedStore.create([buffers[load.result], value], stage=step % stages)
        after = "accesses" if by_threads else None
        tile.Release.create([channel], side="producer", step=step, after=after)
        tile.Acquire.create([channel], side="consumer", step=step)
    for op in products:
        op.stage = step % stages
        for number, value in enumerate(op.operands[:2]):
            op.operation.operands[number] = buffers[value]
    with first.operation.location:
        _release(products, channel, steps)
        if first.unit == "tcgen05":
            _pass_accumulators(kernel, tiles, steps)
        if ring.blocks > 1:
            # A block may end only once its peers have released all that it sent them.
            with kernel.inside():
                for last in range(stages):
                    end = tiles.count * steps.count + last
                    tile.Acquire.create([channel], side="producer", step=end)

    labels = ", ".join(load.buffer for load in loads)
    kernel.note(f"channel: {labels} through a ring of depth {stages} to {first.unit}")
    for load in loads:
        if sharing[load.result] > 1:
            kernel.note(f"channel: each of {ring.blocks} blocks sends all a part of {load.buffer}")
        if load.engine != "threads":
            load.operation.erase()


def _sharing(load: tile.Load, kernel: tile.Kernel) -> int:
    """How many blocks of the cluster read the same tile."""
    rank = (Expr.of(BLOCK) % kernel.cluster).factors()
    differs = any(part in rank for axis in load.tile.axes for part in load.origin[axis].factors())
    return 1 if differs else kernel.cluster


def _zeroed_past_the_end(load: tile.Load, summed: int, kernel: tile.Kernel) -> ir.Value:
    """The copy engine fills in zeros by itself. Threads may read anything there."""
    if summed not in kernel.ragged:
        return load.result
    edge, type_ = kernel.extents[summed] - 1 - Expr.of(axis_name(summed)), load.result.type
    mask = replace(load.tile, dtype=bool_).type
    inside = tile.Inside.create([], [mask], origin=load.origin, where=(edge,)).result
    zero = build_elementwise(CONSTANT, [], to_type(load.tile.dtype), {"value": 0.0})
    zeros = tile.Broadcast.create([zero], [type_]).result
    return build_elementwise(SELECT, [inside, load.result, zeros], type_, {})


def _release(products: Sequence[tile.Mma], channel: ir.Value, steps: tile.Loop) -> None:
    first, counter = products[0], Expr.of(steps.counter)
    step = tile.iteration(first)
    after = {"wgmma": "waits", "tcgen05": "products"}.get(first.unit, "accesses")
    if not first.is_left_running:
        with steps.inside():
            tile.Release.create([channel], side="consumer", step=step, after=after)
        return
    # One step's products stay in flight, so a stage is released a step late.
    with steps.inside():
        tile.WaitForMma.create(pending=len(products))
        tile.Release.create(
            [channel], side="consumer", step=step - 1, where=(counter - 1,), after=after
        )
    sums = list(steps.operation.results)
    with ir.InsertionPoint.after(steps.operation):
        wait = tile.WaitForMma.create(sums, [each.type for each in sums]).operation
        last = step.substitute({steps.counter: steps.count - 1})
        tile.Release.create([channel], side="consumer", step=last, after=after)
    for running, ready in zip(sums, wait.results, strict=True):
        running.replace_all_uses_except(ready, wait)


def _pass_accumulators(kernel: tile.Kernel, tiles: tile.Loop, steps: tile.Loop) -> None:
    """Tensor memory is a second ring, from the tensor cores to the epilogue."""
    step = Expr.of(tiles.counter)
    with kernel.at_start():
        channel = tile.Channel.of(ACCUMULATOR_STAGES).result
    with ir.InsertionPoint(steps.operation):
        tile.Acquire.create([channel], side="producer", step=step)
    with ir.InsertionPoint.after(steps.operation):
        tile.Release.create([channel], side="producer", step=step, after="products")
        tile.Acquire.create([channel], side="consumer", step=step)
    with tiles.inside():
        tile.Release.create([channel], side="consumer", step=step, after="waits")
