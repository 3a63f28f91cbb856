"""Cuts steps into basic blocks, orders them for reconvergence, and finds dead registers."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from warpfuse.simulator.faults import Line
from warpfuse.simulator.group import Action, Gate, Reader
from warpfuse.simulator.names import Label


class Jump(NamedTuple):
    label: Label
    condition: Reader | None


class Step(NamedTuple):
    line: Line
    part: Action | Gate | Jump
    reads: list[int]
    writes: list[int]


@dataclass(eq=False)
class BasicBlock:
    """A gate, then actions, then a jump; each may be absent. The exit has no successor."""

    steps: list[Step]
    gate: Gate | None = None
    actions: list[tuple[Line, Action, list[int]]] = field(default_factory=list)  # With who dies.
    condition: Reader | None = None
    successors: list["BasicBlock"] = field(default_factory=list)  # The jump's target is first.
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
    at = {start: BasicBlock(steps[start:end], order=start) for start, end in spans}
    at[len(steps)] = BasicBlock([], order=len(steps))
    for start, end in spans:
        block, first, last = at[start], steps[start].part, steps[end - 1].part
        block.gate = first if isinstance(first, Gate) else None
        block.successors = [at[end]]
        if isinstance(last, Jump):
            block.condition = last.condition
            block.successors = [at[last.label.position], *([at[end]] if last.condition else [])]
    blocks = reverse_postorder(at[0])
    for order, block in enumerate(blocks):
        block.order = order
    find_live_registers(blocks)
    return blocks


def reverse_postorder(entry: BasicBlock) -> list[BasicBlock]:
    """A join follows both its arms, so running the earliest block first brings threads together.

    Later text is visited first, which puts a loop's exit after its body.
    """
    finished: list[BasicBlock] = []
    seen, path = {entry}, [entry]
    while path:
        if fresh := [block for block in path[-1].successors if block not in seen]:
            path.append(max(fresh, key=lambda block: block.order))
            seen.add(path[-1])
        else:
            finished.append(path.pop())
    return finished[::-1]


def find_live_registers(blocks: list[BasicBlock]) -> None:
    """PTX names thousands of registers. Dropping each at its last use keeps the rest in cache."""
    predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    summaries = {block: summarize(block) for block in blocks}
    pending = dict.fromkeys(blocks)
    while pending:
        block, _ = pending.popitem()
        needed, written = summaries[block]
        live = needed | live_after(block) & ~written
        if live != block.live:
            block.live = live
            pending |= dict.fromkeys(predecessors[block])
    for block in blocks:
        after, seen = live_after(block), set[int]()
        for line, part, reads, writes in reversed(block.steps):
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
