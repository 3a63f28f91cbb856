"""Instructions that start asynchronous copies, and those that wait for their groups."""

from collections.abc import Callable

import numpy as np

from warpfuse.simulator import copy_engine
from warpfuse.simulator.copy_engine import Copy
from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Action, Group, Reader
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.addresses import (
    SHARED_SPACES,
    aligned_addresses,
    note_shared_access,
)
from warpfuse.simulator.instructions.loads import (
    PREFETCH_SIZES,
    as_bytes,
    skip_cache_policy,
    vector_shape,
)
from warpfuse.simulator.instructions.table import decodes, decodes_each
from warpfuse.simulator.ordering import GENERIC, MAX_PENDING_GROUPS, Access
from warpfuse.simulator.parser import split_operands
from warpfuse.simulator.wave import Wave

COMPLETE_TX = "mbarrier::complete_tx::bytes"
RANKS = {f"{rank}d": rank for rank in range(1, 6)}


def for_each_thread(readers: list[Reader], issue: Callable[..., None]) -> Action:
    def run(group: Group) -> None:
        group.wave.ordering.tick(group.lanes)
        for operands in group.lanes.each(*(read(group) for read in readers)):
            issue(group.wave, *operands)

    return run


def box_operand(instruction: Instruction, rank: int) -> list[Reader]:
    """Reads `[map, {coordinates}]`."""
    parts = split_operands(instruction.bracketed())
    require(len(parts) == 2, "a tensor map and coordinates are needed here")
    instruction.operands.insert(0, parts[1])
    return [instruction.displaced(parts[0]), *instruction.sources("s32", rank)]


@decodes_each({"cp.async.bulk": False, "cp.async.bulk.tensor": True})
def bulk_copy(boxed: bool, instruction: Instruction) -> Action:
    destination, source = (instruction.choice(SHARED_SPACES | {"global"}) for _ in range(2))
    stores, rank = destination == "global", RANKS[instruction.choice(RANKS)] if boxed else 0
    require(stores != (source == "global") or not (stores or boxed), "there is no such copy")
    instruction.choice({"bulk_group" if stores else COMPLETE_TX})
    instruction.ignore({"tile"}, {"cta_group::1"})
    if not boxed:
        first, second, size = (
            instruction.address(),
            instruction.address(),
            instruction.source("u32"),
        )
        near, far = (second, [first, size]) if stores else (first, [second, size])
    elif stores:
        far, near = box_operand(instruction, rank), instruction.address()
    else:
        near, far = instruction.address(), box_operand(instruction, rank)
    signal = [] if stores else [instruction.address()]
    if not stores:
        signal.append(
            instruction.source("u16", None if instruction.flag("multicast::cluster") else "0")
        )
    skip_cache_policy(instruction)
    kind = copy_engine.BoxCopy if boxed else copy_engine.LinearCopy
    kind = kind if "global" in (source, destination) else copy_engine.PeerCopy

    def issue(wave: Wave, thread: int, address: int, *operands: int) -> None:
        copy: Copy = kind(wave, thread, address, *operands[: len(far)])
        if stores:
            copy.store()
        else:
            barrier, receivers = operands[len(far) :]
            copy.load(barrier, receivers, peers=destination == "shared::cluster")

    return for_each_thread([near, *far, *signal], issue)


@decodes("cp.async.bulk.prefetch")
def bulk_prefetch(instruction: Instruction) -> Action:
    instruction.ignore({"L2"}, {"global"}, {"tile"})
    if instruction.flag("tensor"):
        box_operand(instruction, RANKS[instruction.choice(RANKS)])
    else:
        instruction.address()
        instruction.source("u32")
    skip_cache_policy(instruction)
    return lambda group: None


@decodes("st.async")
def store_to_peer(instruction: Instruction) -> Action:
    instruction.ignore({"weak"}, {"shared::cluster"})
    instruction.choice({COMPLETE_TX})
    name, count, width = vector_shape(instruction, {f"{k}{n}" for k in "bsuf" for n in (32, 64)})
    require(width <= 16, "st.async moves at most 16 bytes")
    note_shared_access(instruction, width)
    address, readers = instruction.address(), instruction.sources(name, count)
    barrier_address = instruction.address()

    def run(group: Group) -> None:
        wave, lanes = group.wave, group.lanes
        mbarriers, shared = wave.mbarriers, wave.shared
        wave.ordering.tick(lanes)
        addresses = aligned_addresses(lanes, address(group), width)
        offsets = shared.locate(lanes.threads, addresses, width, peers=True)
        runs = lanes.runs(barrier_address(group))
        barriers = [mbarriers.find(thread, where, peers=True) for thread, _, where in runs]
        owners = [(barrier.block, mbarriers.agent(barrier)) for barrier in barriers]
        blocks, columns = np.repeat(owners, [run[1] for run in runs], axis=0).T
        require((blocks == offsets // shared.pitch).all(), copy_engine.APART)
        data = as_bytes(group, [read(group) for read in readers])
        shared.write(offsets, data, Access(lanes.threads[:, None], columns[:, None], GENERIC))
        for (thread, threads, _), barrier in zip(runs, barriers, strict=True):
            mbarriers.deliver(barrier, thread, threads * width)

    return run


@decodes("cp.async.ca", "cp.async.cg")
def thread_copy(instruction: Instruction) -> Action:
    instruction.choice({"shared", "shared::cta"})
    instruction.choice({"global"})
    instruction.ignore(PREFETCH_SIZES)
    destination, source = instruction.address(), instruction.address()
    width = instruction.constant({4, 8, 16})
    note_shared_access(instruction, width)
    is_partial = len(instruction.operands) > ("L2::cache_hint" in instruction.modifiers)
    size = instruction.source("u32", None if is_partial else str(width))
    skip_cache_policy(instruction)

    def run(group: Group) -> None:
        wave, lanes = group.wave, group.lanes
        sizes, sources = lanes.flat(size(group)), aligned_addresses(lanes, source(group), width)
        require(sizes.max() <= width, f"the source is longer than the copy's {width} bytes")
        data = np.zeros((1, len(sizes), width), np.uint8)
        if (whole := sizes == width).any():
            data[:, whole] = wave.memory.load(
                lanes.where(size(group)[:1] == width), sources[whole], width
            )
        for index in np.flatnonzero(~whole & (sizes > 0)):
            span = wave.memory.span(int(sources[index]), int(sizes[index]), lanes.threads[index])
            data[0, index, : len(span)] = span
        addresses = aligned_addresses(lanes, destination(group), width)
        offsets, by = wave.shared.by_threads(lanes, addresses, width, peers=False)
        columns = [wave.ordering.queue_column("cp.async", warp) for warp in lanes.distinct_warps]
        column = np.take(columns, np.searchsorted(lanes.distinct_warps, lanes.warps))
        wave.shared.write(offsets, data, by._replace(column=column[:, None]))

    return run


QUEUES = {"cp.async": "cp.async", "cp.async.bulk": copy_engine.QUEUE}


@decodes_each({f"{name}.commit_group": queue for name, queue in QUEUES.items()})
def commit_group(queue: str, instruction: Instruction) -> Action:
    return lambda group: group.wave.ordering.commit_group(queue, group.lanes)


@decodes_each({f"{name}.wait_group": queue for name, queue in QUEUES.items()})
def wait_group(queue: str, instruction: Instruction) -> Action:
    instruction.flag("read")
    pending = instruction.constant(range(MAX_PENDING_GROUPS))
    return lambda group: group.wave.ordering.wait_group(queue, group.lanes, pending)


@decodes("cp.async.wait_all")
def wait_all(instruction: Instruction) -> Action:
    def run(group: Group) -> None:
        group.wave.ordering.commit_group("cp.async", group.lanes)
        group.wave.ordering.wait_group("cp.async", group.lanes, 0)

    return run
