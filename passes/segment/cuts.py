"""Chooses which tensors are written to memory, and which of those share a kernel.

It starts from many small kernels. Then it takes whichever step saves most time, until none does:
merging two kernels, or recomputing a tensor in its readers in place of storing it. Last, it tries
each result in the other kernels that read the same tensors.
Comparing steps means pricing them all, so a large function takes the smallest that saves any.
A small one tries both orders, since the step that saves most can rule out two that save more.
"""

from __future__ import annotations

import collections
import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from warpfuse.dialects.graph import Node, in_order
from warpfuse.dialects.nest import Nest
from warpfuse.passes.schedule.search import Price
from warpfuse.passes.segment.groups import Group, Groups, Step, total_time
from warpfuse.passes.segment.placement import CONTRACT, REDUCE, Unfusable
from warpfuse.passes.segment.views import VIEWS, behind_views

MAX_OPERATIONS = 512  # In one kernel: the assembler's time grows faster than the code.
NEAREST_READERS = 3
MAX_COMPARED = 32  # Kernels at the start, up to which the best step is taken.

type Build = Callable[[Sequence[Node], Sequence[Node]], tuple[Nest, Price]]


class Attempt(NamedTuple):
    """A step that has not been priced. `make` gives None where it is not possible."""

    old: tuple[Group, ...]
    make: Callable[[], Step | None]

    def priced(self) -> Step | None:
        """The step, if it saves time."""
        step = self.make()
        return step if step and step.saving > 0 else None


class Cuts:
    def __init__(self, outputs: Sequence[Node], build: Build) -> None:
        self.outputs, self.build = set(outputs), functools.lru_cache(256)(build)
        self.nodes = in_order(outputs)
        self.groups = Groups(self.nodes)
        self.refusals: dict[Node, str] = {}  # Why a tensor's writer and reader stay apart.

    def group(self, roots: Iterable[Node], stored: Callable[[Node], bool]) -> Group:
        """The kernel that writes `roots`, and reads the other tensors that are `stored`."""
        written = tuple(sorted(set(roots), key=self.groups.position.__getitem__))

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
        return Group(written, inside, inputs, *self.build(inside, written))

    def search(self) -> list[Group]:
        """The kernels, in an order in which they can run."""
        self._start()
        if len(self.groups.all()) > MAX_COMPARED:
            return self._descend(compares=False)
        found = self._descend(compares=True)
        self._start()
        return min(found, self._descend(compares=False), key=total_time)

    def _descend(self, compares: bool) -> list[Group]:
        starts = self.groups.all()
        first = [attempt for group in starts for attempt in self._attempts(group, first=True)]
        self._improve(first, compares)
        if compares:
            self._improve(list(self._moves()), compares)
        return self.groups.in_running_order()

    def _improve(self, first: Iterable[Attempt], compares: bool) -> None:
        """Takes those steps that save time, and then the ones that these open up."""
        groups, tickets = self.groups, itertools.count()
        queue: list[tuple[float, int, Attempt, Step | None]] = []

        def offer(attempts: Iterable[Attempt]) -> None:
            for attempt in attempts:
                if not compares:
                    size = sum(len(group.inside) for group in attempt.old)
                    heapq.heappush(queue, (size, next(tickets), attempt, None))
                elif step := attempt.priced():
                    heapq.heappush(queue, (-step.saving, next(tickets), attempt, step))

        offer(first)
        while queue:
            _, _, attempt, step = heapq.heappop(queue)
            is_current = all(group in groups for group in (step or attempt).old)
            if not is_current or not (step := step or attempt.priced()):
                continue
            if not groups.is_complete(step):
                offer([attempt] * compares)
            elif len(step.joined) < 2 or not groups.has_third_between(step.joined):
                groups.apply(step)
                offer(each for group in step.new for each in self._attempts(group))

    def _start(self) -> None:
        """One kernel for each output, each reduction and each tensor that two kernels need."""
        self.groups, stored = Groups(self.nodes), set(self.outputs)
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
            # A cut through random bits would leave dozens of small kernels to merge again.
            room = MAX_OPERATIONS * 7 // 8 if node in generated else MAX_OPERATIONS // 2
            is_full = any(sizes[owner] >= room for owner in owners[node])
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
                self.groups.apply(Step((), (self.group([root], stored.__contains__),)))
            except Unfusable:
                own = in_order(root.operands, stop=stored.__contains__)
                if not (parts := [each for each in own if each not in stored and each.operands]):
                    raise
                stored.update(parts)
                pending += [*parts, root]

    def _attempts(self, group: Group, first: bool = False) -> Iterator[Attempt]:
        """The steps that involve a kernel. At `first`, each step is offered by only one."""
        partners: dict[Group, None] = {}
        rank = self.groups.rank
        for node in (*group.inputs, *group.roots):
            readers = self.groups.readers[node]
            near = sorted(readers, key=lambda other: abs(rank(other) - rank(group)))
            writer = [self.groups.writer[node]] if node in self.groups.writer else []
            partners |= dict.fromkeys([*writer, *near[: NEAREST_READERS + 1]])
            if writer and node not in self.outputs and (node in group.roots or not first):
                yield Attempt((*writer, *readers), functools.partial(self._recompute, node))
        for other in partners:
            if other is not group and (not first or rank(other) < rank(group)):
                yield Attempt((group, other), functools.partial(self._merge, group, other))

    def _moves(self) -> Iterator[Attempt]:
        """Two kernels that read different tensors may gain by merging only with such a result."""
        for source in self.groups.all():
            free = [root for root in source.roots if not self.groups.readers[root]]
            others = {each: None for node in source.inputs for each in self.groups.readers[node]}
            near = [each for each in others if each is not source][:NEAREST_READERS]
            for targets in *itertools.combinations(near, 1), *itertools.combinations(near, 2):
                for root in free if len(source.roots) > 1 else ():
                    move = functools.partial(self._move, root, source, targets)
                    yield Attempt((source, *targets), move)

    def _move(self, root: Node, source: Group, targets: tuple[Group, ...]) -> Step | None:
        """The targets read only what they already waited for."""
        rest = [each for each in source.roots if each is not root]
        roots = [root, *(each for target in targets for each in target.roots)]
        inputs = {each for target in targets for each in target.inputs}
        try:
            smaller = self.group(rest, source.inputs.__contains__)
            larger = self.group(roots, inputs.__contains__)
        except Unfusable:
            return None
        return Step((source, *targets), (smaller, larger), joined=targets)

    def _merge(self, first: Group, second: Group) -> Step | None:
        pair, both, readers = (first, second), (*first.roots, *second.roots), self.groups.readers
        if self.groups.has_third_between(pair):
            return None
        roots = [
            root
            for root in both
            if root in self.outputs or any(reader not in pair for reader in readers[root])
        ]
        inputs = {*first.inputs, *second.inputs}.difference(both)
        try:
            step = Step(pair, (self.group(roots, inputs.__contains__),), joined=pair)
            reason = "one kernel would be slower" if step.saving <= 0 else ""
        except Unfusable as refusal:
            step, reason = None, str(refusal)
        for root in both if reason else ():
            if root in first.inputs or root in second.inputs:
                self.refusals[root] = reason
        return step

    def _recompute(self, node: Node) -> Step | None:
        writer, readers = self.groups.writer, self.groups.readers[node]
        if node not in writer or len(readers) > 2 * NEAREST_READERS:
            return None
        old, new = (writer[node], *readers), []
        upstream = {*writer[node].inputs, *writer[node].roots}
        try:
            for group in old:
                # Each reads only what it already waited for, so no cycle can come of it.
                stored = upstream.union(group.inputs) - {node}
                if roots := [root for root in group.roots if root is not node]:
                    new.append(self.group(roots, stored.__contains__))
        except Unfusable:
            return None
        return Step(old, tuple(new))
