"""A function cut into kernels: who writes and reads each tensor, and what must run first."""

from __future__ import annotations

import collections
import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import Nest
from warpfuse.passes.schedule.search import Price

CALL_NS = 3500  # Each launch also costs the host's time.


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


def total_time(groups: Iterable[Group]) -> float:
    return sum(group.time for group in groups)


@dataclass(frozen=True)
class Step:
    old: tuple[Group, ...]
    new: tuple[Group, ...]
    joined: tuple[Group, ...] = ()  # Those of the old that become one.

    @property
    def saving(self) -> float:
        return total_time(self.old) - total_time(self.new)


class Groups:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.position = {node: number for number, node in enumerate(nodes)}
        self.writer: dict[Node, Group] = {}
        self.readers: dict[Node, dict[Group, None]] = collections.defaultdict(dict)
        # Above that of every kernel that it waits for, which keeps the search for cycles local.
        self._level: dict[Group, int] = {}

    def all(self) -> list[Group]:
        return list(dict.fromkeys(self.writer.values()))

    def __contains__(self, group: Group) -> bool:
        return group in self._level

    def rank(self, group: Group) -> int:
        return self.position[group.roots[-1]]

    def apply(self, step: Step) -> None:
        for group in step.old:
            del self._level[group]
            for root in group.roots:
                del self.writer[root]
            for node in group.inputs:
                del self.readers[node][group]
        for group in step.new:
            self._level[group] = self.position[group.roots[0]]
            self.writer |= dict.fromkeys(group.roots, group)
            for node in group.inputs:
                self.readers[node][group] = None
        for group in step.new:
            writers = (self.writer[node] for node in group.inputs if node in self.writer)
            self._lift([*((each, group) for each in writers), *self._edges_from(group)])

    def is_complete(self, step: Step) -> bool:
        """Whether, after other steps, all that would be read would still be written."""
        written = {root for group in step.new for root in group.roots}
        dropped = {root for group in step.old for root in group.roots} - written
        inputs = {node for group in step.new for node in group.inputs if node.op != "argument"}
        return all(node in self.writer and node not in dropped for node in inputs) and all(
            reader in step.old for node in dropped for reader in self.readers[node]
        )

    def has_third_between(self, pair: Collection[Group]) -> bool:
        """Whether another kernel must run after one of the two and before the other."""
        highest = max(self._level[group] for group in pair)
        seen = {each for group in pair for each in self._consumers(group)}.difference(pair)
        pending = list(seen)
        while pending:
            if self._level[group := pending.pop()] < highest:
                consumers = self._consumers(group)
                if any(each in pair for each in consumers):
                    return True
                pending += [each for each in consumers if each not in seen]
                seen.update(consumers)
        return False

    def in_running_order(self) -> list[Group]:
        groups = self.all()
        waits = collections.Counter(each for group in groups for each in self._consumers(group))
        ready = sorted((self.rank(group), group) for group in groups if not waits[group])
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for consumer in self._consumers(order[-1]):
                waits[consumer] -= 1
                if not waits[consumer]:
                    heapq.heappush(ready, (self.rank(consumer), consumer))
        return order

    def _consumers(self, group: Group) -> Collection[Group]:
        return {reader: None for root in group.roots for reader in self.readers[root]}

    def _edges_from(self, group: Group) -> Iterable[tuple[Group, Group]]:
        return ((group, consumer) for consumer in self._consumers(group))

    def _lift(self, edges: list[tuple[Group, Group]]) -> None:
        while edges:
            before, after = edges.pop()
            if self._level[after] <= self._level[before]:
                self._level[after] = self._level[before] + 1
                edges += self._edges_from(after)
