"""Instructions that start asynchronous copies, and those that wait for their groups."""

from collections.abc import Callable

import numpy as np

from warpfuse.simulator.copy_engine import APART, QUEUE, BoxCopies, Copies, LinearCopies, PeerCopies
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

COMPLETE_TX = "mbarrier::complete_tx::bytes"
RANKS = {f"{rank}d": rank for rank in range(1, 6)}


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
    # What the far end needs: first what copies must share to run as a batch, then the rest.
    if not boxed:
        first, second = instruction.address(), instruction.address()
        near, far = (second, first) if stores else (first, second)
        common, *details = instruction.source("u32"), far
    elif stores:
        (common, *details), near = box_operand(instruction, rank), instruction.address()
    else:
        near, (common, *details) = instruction.address(), box_operand(instruction, rank)
    signal = near if stores else instruction.address()
    multicasts = not stores and instruction.flag("multicast::cluster")
    receivers = instruction.source("u16", None if multicasts else "0")
    skip_cache_policy(instruction)
    kind: Callable[..., Copies] = BoxCopies if boxed else LinearCopies
    kind = kind if "global" in (source, destination) else PeerCopies

    def run(group: Group) -> None:
        wave, lanes = group.wave, group.lanes
        wave.ordering.tick(lanes)
        readers = [common, receivers, signal, near, *details]
        operands = np.array([lanes.flat(read(group)) for read in readers], np.int64)
        for key, ranks in dict.fromkeys(zip(*operands[:2].tolist(), strict=True)):
            batch = (operands[0] == key) & (operands[1] == ranks)
            signals, addresses, *rest = operands[2:, batch]
            copies = kind(wave, lanes.threads[batch], addresses, key, *rest)
            if stores:
                copies.store()
            else:
                copies.load(signals, ranks, peers=destination == "shared::cluster")

    return run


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
        teams, team_of = lanes.teams(barrier_address(group))
        barriers = [mbarriers.find(thread, where, peers=True) for thread, _, where in teams]
        owners = [(barrier.block, mbarriers.agent(barrier)) for barrier in barriers]
        blocks, columns = np.array(owners)[team_of].T
        require((blocks == offsets // shared.pitch).all(), APART)
        data = as_bytes(lanes, [read(group) for read in readers])
        shared.write(offsets, data, Access(lanes.threads[:, None], columns[:, None], GENERIC))
        senders, counts, _ = zip(*teams, strict=True)
        mbarriers.deliver(barriers, senders, [count * width for count in counts])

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
        for length in np.unique(sizes[sizes > 0]).tolist():
            part = sizes == length
            data[:, part, :length] = wave.memory.read(
                lanes.threads[part], sources[part], length, counted=True
            )
        addresses = aligned_addresses(lanes, destination(group), width)
        offsets, by = wave.shared.by_threads(lanes, addresses, width, peers=False)
        columns = [wave.ordering.queue_column("cp.async", warp) for warp in lanes.distinct_warps]
        column = np.take(columns, np.searchsorted(lanes.distinct_warps, lanes.warps))
        wave.shared.write(offsets, data, by._replace(column=column[:, None]))

    return run


QUEUES = {"cp.async": "cp.async", "cp.async.bulk": QUEUE}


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
