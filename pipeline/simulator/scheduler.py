"""Steps the groups of a wave until all have exited, or none can move."""

from typing import NamedTuple

import numpy as np

from warpfuse.simulator.faults import Fault, Violation, require
from warpfuse.simulator.flow import BasicBlock
from warpfuse.simulator.group import Blocked, Group, Registers, landed
from warpfuse.simulator.values import Array, bits
from warpfuse.simulator.wave import Wave


class Lap(NamedTuple):
    """The state in which a group last began a polling loop."""

    changes: int
    mask: Array
    registers: Registers

    def repeats(self, group: Group) -> bool:
        def same(old: Array, new: Array) -> bool:
            return not ((bits(landed(old)) != bits(landed(new))) & self.mask).any()

        return (
            self.changes == group.wave.changes
            and not (self.mask != group.lanes.mask).any()
            and all(same(old, group.registers[key]) for key, old in self.registers.items())
        )


class Scheduler:
    """Groups that reach the same basic block merge, so each instruction runs as wide as it can."""

    def __init__(self, wave: Wave, max_steps: int) -> None:
        self.wave, self.max_steps, self.steps = wave, max_steps, 0
        everyone = Group(wave, wave.alive, Registers(wave.kernel.storage.registers))
        self.running = {wave.kernel.blocks[0]: everyone}
        self.waiting: dict[BasicBlock, Group] = {}  # At a gate.
        self.spinning: dict[BasicBlock, Group] = {}  # At the head of a loop that polls memory.
        self.laps: dict[BasicBlock, Lap] = {}
        self.group = everyone

    def run(self) -> None:
        try:
            while self.running or self.waiting or self.spinning:
                if self.running:
                    block = min(self.running, key=lambda block: block.order)
                    group = self.running.pop(block)
                    if self.blocked(block, group):
                        self.waiting[block] = group
                    else:
                        self.execute(block, group)
                elif not (self.resume_waiting() or self.resume_spinning()):
                    raise self.deadlock()
            self.wave.finish()
        except Violation as violation:
            running = self.group.lanes.in_any_world().threads
            threads = violation.threads if violation.threads.size else running
            cause = f"{violation.cause}\n  in {self.wave.placement.describe(threads)}"
            raise self.wave.line.fault(cause, violation.remedy) from None

    def blocked(self, block: BasicBlock, group: Group) -> Blocked | None:
        if block.gate is None:
            return None
        self.group, self.wave.line = group, block.steps[0].line
        return block.gate.blocked(group)

    def execute(self, block: BasicBlock, group: Group) -> None:
        wave, discard = self.wave, group.registers.pop
        self.group = group
        for wave.line, action, dying in block.actions:
            action(group)
            for register in dying:
                discard(register, None)
        if not block.successors:
            wave.retire(group.lanes)
            return
        wave.line = block.steps[-1].line
        self.steps += len(block.steps)
        require(
            self.steps <= self.max_steps,
            "the kernel is still running at the limit of instructions",
            "If it is not in an endless loop, raise max_steps.",
        )
        taken, other = block.successors[0], block.successors[-1]
        if block.condition:
            condition = block.condition(group)
            staying = group.lanes.mask & ~condition
            if not (group.lanes.mask & condition).any():
                taken = other
            elif staying.any():
                self.send(group.fork(group.lanes.where(staying), other.live), block, other)
                group = group.fork(group.lanes.where(condition), taken.live)
        self.send(group, block, taken)

    def send(self, group: Group, origin: BasicBlock, block: BasicBlock) -> None:
        for queue in (self.running, self.waiting, self.spinning):
            if block in queue:
                group.absorb(queue.pop(block), block.live)
        yields = origin.spins and block.order <= origin.order
        (self.spinning if yields else self.running)[block] = group

    def resume_waiting(self) -> bool:
        """Lets a whole group pass its gate or, failing that, the part of one that can."""
        held = {}
        for block, group in self.waiting.items():
            if not (blocked := self.blocked(block, group)):
                self.execute(block, self.waiting.pop(block))
                return True
            held[block] = blocked.mask
        for block, mask in held.items():
            group = self.waiting[block]
            if free := group.lanes.where(~mask):
                group.lanes = group.lanes.where(mask)
                self.execute(block, group.fork(free, block.live))
                return True
        return False

    def resume_spinning(self) -> bool:
        """Runs one more lap of a loop, unless the last one changed nothing at all."""
        for block, group in self.spinning.items():
            if block not in self.laps or not self.laps[block].repeats(group):
                registers = group.fork(group.lanes, block.live).registers
                self.laps[block] = Lap(self.wave.changes, group.lanes.mask, registers)
                self.running[block] = self.spinning.pop(block)
                return True
        return False

    def deadlock(self) -> Fault:
        stuck = self.waiting | self.spinning
        report = ["deadlock: no thread can go on"]
        for block in sorted(stuck, key=lambda block: block.order):
            blocked = self.blocked(block, stuck[block])
            reason = blocked.reason() if blocked else "memory that no running block will change"
            threads = self.wave.placement.describe(stuck[block].lanes.in_any_world().threads)
            report.append(f"  {threads}: waiting for {reason}\n    at {block.steps[0].line}")
        sources = (block.steps[0].line.source for block in stuck)
        return Fault(next(filter(None, sources), None), "\n".join(report))


@np.errstate(all="ignore")
def run_wave(wave: Wave, max_steps: int) -> None:
    Scheduler(wave, max_steps).run()
