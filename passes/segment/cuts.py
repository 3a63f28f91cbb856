"""Chooses which tensors are written to memory, and which of those share a kernel.

It starts from many small kernels. Then it takes whichever step saves most time, until none does:
merging two kernels, or recomputing a tensor in its readers in place of storing it.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from warpfuse.dialects.graph import Node, in_order
from warpfuse.dialects.nest import Nest
from warpfuse.passes.schedule.search import Price
from warpfuse.passes.segment.placement import CONTRACT, REDUCE, Unfusable
from warpfuse.passes.segment.views import VIEWS, behind_views

MAX_OPERATIONS = 512  # In one kernel: the assembler's time grows faster than the code.
NEAREST_READERS = 3
CALL_NS = 2000  # Each launch also costs the host's time.

type Build = Callable[[Sequence[Node], Sequence[Node]], tuple[Nest, Price]]


@dataclass(frozen=True, eq=False)
class Group:
    """One kernel: it reads `inputs`, computes `inside` and writes `roots`."""

    roots: tuple[Node, ...]
    inside: tuple[Node, ...]
    inputs: tuple[Node, ...]
    nest: Nest
    price: Price

    @property
    def time(self) -> float:
        return self.price.time + CALL_NS


@dataclass(frozen=True)
class Step:
    old: tuple[Group, ...]
    new: tuple[Group, ...]

    @property
    def saving(self) -> float:
        return sum(group.time for group in self.old) - sum(group.time for group in self.new)


class Cuts:
    def __init__(self, outputs: Sequence[Node], build: Build) -> None:
        self.outputs, self.build = set(outputs), build
        self.nodes = in_order(outputs)
        self.position = {node: number for number, node in enumerate(self.nodes)}
        self.writer: dict[Node, Group] = {}
        self.readers: dict[Node, dict[Group, None]] = collections.defaultdict(dict)
        self.refusals: dict[Node, str] = {}  # Why a tensor's writer and reader stay apart.

    def group(self, roots: Iterable[Node], stored: Callable[[Node], bool]) -> Group:
        """The kernel that writes `roots`, and reads the other tensors that are `stored`."""
        written = sorted(set(roots), key=self.position.__getitem__)

        def is_input(node: Node) -> bool:
            return node.op == "argument" or (stored(node) and node not in written)

        reached = in_order(written, stop=is_input)
        inside = tuple(node for node in reached if not is_input(node))
        if len(inside) > MAX_OPERATIONS:
            raise Unfusable(f"a kernel holds at most {MAX_OPERATIONS} operations")
        operands = (each for node in inside if node.op == CONTRACT for each in node.operands)
        if not all(is_input(behind_views(operand)) for operand in operands):
            raise Unfusable("a matmul reads each element of its operands many times")
        inputs = tuple(filter(is_input, reached))
        return Group(tuple(written), inside, inputs, *self.build(inside, written))

    def search(self) -> list[Group]:
        """The kernels, in an order in which they can run."""
        self._start()
        tickets = itertools.count()
        queue: list[tuple[float, int, Callable[[], Step | None], Step]] = []

        def offer(attempts: Iterable[Callable[[], Step | None]]) -> None:
            for attempt in attempts:
                if (step := attempt()) and step.saving > 0:
                    heapq.heappush(queue, (-step.saving, next(tickets), attempt, step))

        groups = list(dict.fromkeys(self.writer.values()))
        offer(attempt for group in groups for attempt in self._attempts(group, first=True))
        while queue:
            *_, attempt, step = heapq.heappop(queue)
            if not all(self.writer.get(group.roots[0]) is group for group in step.old):
                continue
            if not self._is_complete(step):
                offer([attempt])
            elif not self._closes_cycle(step):
                self._apply(step)
                offer(each for group in step.new for each in self._attempts(group))
        return self._in_running_order()

    def _start(self) -> None:
        """One kernel for each output, each reduction and each tensor that two kernels need."""
        stored = set(self.outputs)
        # What comes of numbers and positions alone, such as random bits, each kernel makes anew.
        generated: set[Node] = set()
        for node in self.nodes:
            if node.op in (REDUCE, CONTRACT):
                stored.add(node)
            elif generated.issuperset(node.operands) and (node.op != "argument" or node.size == 1):
                generated.add(node)
            if node.op == CONTRACT:
                stored.update(map(behind_views, node.operands))
        owners: dict[Node, set[Node]] = collections.defaultdict(set)
        sizes: collections.Counter[Node] = collections.Counter()
        for node in reversed(self.nodes):
            is_free = node.op in VIEWS or not node.operands
            is_full = any(sizes[owner] >= MAX_OPERATIONS // 2 for owner in owners[node])
            is_shared = len(owners[node]) > 1 and node not in generated
            if node in stored or (not is_free and (is_shared or is_full)):
                stored.add(node)
                owners[node] = {node}
            sizes.update(owners[node])
            for operand in node.operands:
                owners[operand] |= owners[node]
        pending = [node for node in self.nodes if node in stored and node.op != "argument"]
        while pending:
            root = pending.pop()
            try:
                self._apply(Step((), (self.group([root], stored.__contains__),)))
            except Unfusable:
                own = in_order(root.operands, stop=stored.__contains__)
                if not (parts := [each for each in own if each not in stored and each.operands]):
                    raise
                stored.update(parts)
                pending += [*parts, root]

    def _attempts(self, group: Group, first: bool = False) -> Iterator[Callable[[], Step | None]]:
        """The steps that involve a kernel. At `first`, each step is offered by only one."""
        partners: dict[Group, None] = {}
        for node in (*group.inputs, *group.roots):
            near = sorted(self.readers[node], key=lambda other: self._distance(group, other))
            writer = [self.writer[node]] if node in self.writer else []
            partners |= dict.fromkeys([*writer, *near[: NEAREST_READERS + 1]])
            if writer and node not in self.outputs and (node in group.roots or not first):
                yield lambda node=node: self._recompute(node)  # type: ignore[misc]
        for other in partners:
            if other is not group and (not first or self._rank(other) < self._rank(group)):
                yield lambda other=other: self._merge(group, other)  # type: ignore[misc]

    def _merge(self, first: Group, second: Group) -> Step | None:
        pair, both = (first, second), (*first.roots, *second.roots)
        if self._closes_cycle(Step(pair, (first,))):
            return None
        roots = [
            root
            for root in both
            if root in self.outputs or any(reader not in pair for reader in self.readers[root])
        ]
        inputs = {*first.inputs, *second.inputs}.difference(both)
        try:
            step = Step(pair, (self.group(roots, inputs.__contains__),))
            reason = "one kernel would be slower" if step.saving <= 0 else ""
        except Unfusable as refusal:
            step, reason = None, str(refusal)
        for root in both if reason else ():
            if root in first.inputs or root in second.inputs:
                self.refusals[root] = reason
        return step

    def _recompute(self, node: Node) -> Step | None:
        if node not in self.writer or len(self.readers[node]) > 2 * NEAREST_READERS:
            return None
        old = (self.writer[node], *self.readers[node])
        remaining = [[root for root in group.roots if root is not node] for group in old]
        try:
            new = [
                self.group(roots, lambda each: each in self.writer and each is not node)
                for roots in remaining
                if roots
            ]
        except Unfusable:
            return None
        return Step(old, tuple(new))

    def _is_complete(self, step: Step) -> bool:
        """Whether, after other steps, all that would be read would still be written."""
        written = {root for group in step.new for root in group.roots}
        dropped = {root for group in step.old for root in group.roots} - written
        inputs = {node for group in step.new for node in group.inputs if node.op != "argument"}
        return all(node in self.writer and node not in dropped for node in inputs) and all(
            reader in step.old for node in dropped for reader in self.readers[node]
        )

    def _closes_cycle(self, step: Step) -> bool:
        """Whether a third kernel must run between two that would merge."""
        if len(step.old) != 2 or len(step.new) != 1:
            return False
        seen = {each for group in step.old for each in self._consumers(group)} - set(step.old)
        pending = list(seen)
        while pending:
            for consumer in self._consumers(pending.pop()):
                if consumer in step.old:
                    return True
                if consumer not in seen:
                    seen.add(consumer)
                    pending.append(consumer)
        return False

    def _apply(self, step: Step) -> None:
        for group in step.old:
            for root in group.roots:
                del self.writer[root]
            for node in group.inputs:
                del self.readers[node][group]
        for group in step.new:
            self.writer |= dict.fromkeys(group.roots, group)
            for node in group.inputs:
                self.readers[node][group] = None

    def _in_running_order(self) -> list[Group]:
        groups = list(dict.fromkeys(self.writer.values()))
        waits = collections.Counter(each for group in groups for each in self._consumers(group))
        ready = sorted((self._rank(group), group) for group in groups if not waits[group])
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for consumer in self._consumers(order[-1]):
                waits[consumer] -= 1
                if not waits[consumer]:
                    heapq.heappush(ready, (self._rank(consumer), consumer))
        return order

    def _consumers(self, group: Group) -> Collection[Group]:
        return {reader: None for root in group.roots for reader in self.readers[root]}

    def _rank(self, group: Group) -> int:
        return self.position[group.roots[-1]]

    def _distance(self, first: Group, second: Group) -> float:
        return math.fabs(self._rank(first) - self._rank(second))
