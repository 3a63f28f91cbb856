"""Where a function's tensors lie in global memory, and which writes in place are safe."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from dataclasses import replace

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.expr import row_major_strides
from warpfuse.dialects.graph import Graph, Node, Shape
from warpfuse.dialects.nest import DOT, FOLD, READ, WRITE, Nest, Scalars, reduced_axes
from warpfuse.dialects.plan import Buffer
from warpfuse.passes.segment.dissolve import Home
from warpfuse.passes.segment.views import behind_views


class Memory:
    """Gives each tensor that is written a home: a result, a part of an argument, or scratch."""

    def __init__(self, graph: Graph) -> None:
        self.homes: dict[Node, Home] = {}
        self.buffers: dict[str, Buffer] = {}
        self.outputs: list[Node] = []
        written = {behind_views(store.target) for store in graph.stores}
        for position, each in enumerate(graph.arguments):
            buffer = Buffer(
                f"arg{position}",
                "number" if each.by_value else "argument",
                each.dtype,
                each.node.shape,
                each.strides,
                each.align,
                written=each.node in written,
                overlaps=tuple(f"arg{other}" for other in each.overlaps),
            )
            self._add(each.node, buffer)
        for position, result in enumerate(graph.results):
            node = alias(result.node) if result.node in self.homes else result.node
            name = f"out{position}"
            self._add(node, Buffer(name, "result", result.dtype, node.shape, result.strides))
            self.outputs.append(node)
        for store in graph.stores:
            node = alias(store.node)
            self.homes[node] = Home(self.homes[behind_views(store.target)].buffer, store.target)
            self.outputs.append(node)
        self.outputs = [node for node in self.outputs if node.size != 0]
        self.interface = list(self.buffers.values())

    def home(self, node: Node) -> Home:
        if node not in self.homes:
            name, strides = f"tmp{len(self.buffers)}", row_major_strides(node.shape)
            self._add(node, Buffer(name, "scratch", node.dtype, node.shape, strides))
        return self.homes[node]

    def postpone(self, store: Node) -> Node:
        """Sends a store to scratch, and returns the copy that completes it."""
        copy = alias(store)
        self.homes[copy] = self.homes.pop(store)
        return copy

    def clobbers(self, store: Node, nest: Nest, later: Iterable[Nest]) -> bool:
        """Whether a write into an argument could change what a read has yet to see."""
        buffer = self.homes[store].buffer
        if buffer.role != "argument":
            return False
        sharing = {each.name for each in self.interface if buffer.name in each.overlaps}
        sharing |= {buffer.name, *buffer.overlaps}

        def reads(kernel: Nest) -> list[Node]:
            return [each for each in kernel.of_kind(READ) if each.attributes["buffer"] in sharing]

        # A thread that writes an element that only it reads has read it before. An element that
        # depends on no axis is read by every thread.
        used = frozenset().union(*map(nest.spanned, nest.of_kind(FOLD, WRITE)))
        summed = frozenset().union(*map(reduced_axes, nest.of_kind(DOT))) - used
        spread = sum(extent != 1 and axis not in summed for axis, extent in enumerate(nest.extents))
        own = [
            {**write.attributes, "where": ()}
            for write in nest.writes
            if 0 < len(nest.axes[write]) == spread
            if not write.attributes["index"].calls()  # A division may give threads one element.
        ]
        return any(map(reads, later)) or any(read.attributes not in own for read in reads(nest))

    def _add(self, node: Node, buffer: Buffer) -> None:
        self.homes[node] = Home(buffer)
        self.buffers[buffer.name] = buffer


def alias(node: Node) -> Node:
    """The same tensor as a new value, so that it can have a home of its own."""
    return Node("fusion.reshape", (node,), node.shape, node.dtype, {}, node.source)


def share_scratch(nests: Sequence[Nest], memory: Memory) -> tuple[list[Nest], list[Buffer]]:
    """Lets a scratch buffer serve again once its last reader has run."""
    last_use = {
        access.attributes["buffer"]: number
        for number, nest in enumerate(nests)
        for access in nest.of_kind(READ, WRITE)
    }
    free: dict[tuple[DType, Shape], list[Buffer]] = collections.defaultdict(list)
    scratch: list[Buffer] = []
    assigned: dict[str, Buffer] = {}
    scalars, renamed = Scalars(), []

    def rename(node: Node, operands: list[Node]) -> Node:
        buffer = assigned.get(node.attributes.get("buffer", ""))
        return scalars.copy(node, operands, **({"buffer": buffer.name} if buffer else {}))

    for number, nest in enumerate(nests):
        names = dict.fromkeys(each.attributes["buffer"] for each in nest.of_kind(READ, WRITE))
        used = [memory.buffers[name] for name in names if memory.buffers[name].role == "scratch"]
        for buffer in used:
            if buffer.name not in assigned:
                if not free[buffer.dtype, buffer.shape]:
                    scratch.append(replace(buffer, name=f"tmp{len(scratch)}"))
                    free[buffer.dtype, buffer.shape].append(scratch[-1])
                assigned[buffer.name] = free[buffer.dtype, buffer.shape].pop()
        renamed.append(nest.mapped(rename) if used else nest)
        for buffer in used:
            if last_use[buffer.name] == number:
                free[buffer.dtype, buffer.shape].append(assigned[buffer.name])
    return renamed, scratch
