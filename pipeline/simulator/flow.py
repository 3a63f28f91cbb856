"""Cuts steps into basic blocks, orders them for reconvergence, and finds dead registers."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from warpfuse.simulator.faults import Line, require
from warpfuse.simulator.group import Action, Gate, Reader
from warpfuse.simulator.names import Label

MAX_LOOPED_STEPS = 1_000_000  # A step counts once for each loop around it.


class Jump(NamedTuple):
    label: Label
    condition: Reader | None


class Step(NamedTuple):
    line: Line
    part: Action | Gate | Jump
    reads: list[int]
    writes: list[int]
    polls: bool = False


@dataclass(eq=False)
class BasicBlock:
    """A gate, then actions, then a jump; each may be absent. The exit has no successor."""

    steps: list[Step]
    gate: Gate | None = None
    actions: list[tuple[Line, Action, list[int]]] = field(default_factory=list)  # With who dies.
    condition: Reader | None = None
    successors: list["BasicBlock"] = field(default_factory=list)  # The jump's target is first.
    predecessors: list["BasicBlock"] = field(default_factory=list)
    spins: bool = False  # It ends a loop that looks for another thread's signal.
    order: int = 0
    live: int = 0  # The registers that are live on entry, as a bit set.


def basic_blocks(steps: list[Step]) -> list[BasicBlock]:
    """Returns the reachable blocks, the entry first."""
    starts = {0, len(steps)}
    for position, step in enumerate(steps):
        if isinstance(step.part, Jump):
            starts |= {step.part.label.position, position + 1}
        elif isinstance(step.part, Gate):
            starts.add(position)
    spans = list(pairwise(sorted(starts)))
    at = {start: BasicBlock(steps[start:end]) for start, end in spans}
    at[len(steps)] = BasicBlock([])
    for start, end in spans:
        block, first, last = at[start], steps[start].part, steps[end - 1].part
        block.gate = first if isinstance(first, Gate) else None
        block.successors = [at[end]]
        if isinstance(last, Jump):
            block.condition = last.condition
            block.successors = [at[last.label.position], *([at[end]] if last.condition else [])]
    blocks = ordered(at[0], {})
    for block in blocks:
        for successor in block.successors:
            successor.predecessors.append(block)
    exits, looped = {}, 0
    for latch in blocks:
        body = loop_body(latch)
        looped += sum(len(block.steps) for block in body)
        require(
            looped <= MAX_LOOPED_STEPS,
            f"loop bodies are limited to {MAX_LOOPED_STEPS} steps in all",
        )
        latch.spins = any(step.polls for block in body for step in block.steps)
        exits[latch] = [after for block in body for after in block.successors if after not in body]
    blocks = ordered(at[0], exits)  # Threads that leave a loop early wait for the others.
    find_live_registers(blocks)
    return blocks


def ordered(entry: BasicBlock, later: dict[BasicBlock, list[BasicBlock]]) -> list[BasicBlock]:
    """Numbers the blocks in reverse postorder, with each also ahead of those `later` than it.

    A join then follows both its arms, so running the earliest block first brings threads together.
    """
    finished: list[BasicBlock] = []
    seen, path = {entry}, [entry]
    while path:
        following = path[-1].successors + later.get(path[-1], [])
        if fresh := next((block for block in following if block not in seen), None):
            path.append(fresh)
            seen.add(fresh)
        else:
            finished.append(path.pop())
    finished.reverse()
    for order, block in enumerate(finished):
        block.order = order
    return finished


def loop_body(latch: BasicBlock) -> dict[BasicBlock, None]:
    """The loop that this block closes by jumping back, if it does, as an ordered set."""
    heads = [block for block in latch.successors if block.order <= latch.order]
    body, pending = dict.fromkeys(heads), [latch] if heads else []
    while pending:
        if (block := pending.pop()) not in body:
            body[block] = None
            pending += block.predecessors
    return body


def find_live_registers(blocks: list[BasicBlock]) -> None:
    """PTX names thousands of registers. Dropping each at its last use keeps the rest in cache."""
    summaries = {block: summarize(block) for block in blocks}
    pending = dict.fromkeys(blocks)
    while pending:
        block, _ = pending.popitem()
        needed, written = summaries[block]
        live = needed | live_after(block) & ~written
        if live != block.live:
            block.live = live
            pending |= dict.fromkeys(block.predecessors)
    for block in blocks:
        after, seen = live_after(block), set[int]()
        for line, part, reads, writes, _ in reversed(block.steps):
            dying = [key for key in reads + writes if key not in seen and not after >> key & 1]
            seen.update(reads, writes)
            if not isinstance(part, Gate | Jump):
                block.actions.append((line, part, dying))
        block.actions.reverse()


def live_after(block: BasicBlock) -> int:
    return block.successors[0].live | block.successors[-1].live if block.successors else 0


def summarize(block: BasicBlock) -> tuple[int, int]:
    """The registers that a block reads before writing them, and those that it writes."""
    needed, written = set[int](), set[int]()
    for step in reversed(block.steps):
        needed.difference_update(step.writes)
        needed.update(step.reads)
        written.update(step.writes)
    return sum(1 << key for key in needed), sum(1 << key for key in written)
