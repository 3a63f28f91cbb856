"""The `segment` pass."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from mlir import ir

from warpfuse.dialects.dtypes import int32
from warpfuse.dialects.expr import ONE, Expr
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.fusion.conversion import functions, to_graph
from warpfuse.dialects.graph import Graph, Node
from warpfuse.dialects.kernel import FLAG, KernelOp, PlanOp
from warpfuse.dialects.nest import CHECKED, Nest
from warpfuse.dialects.nodes import rewrite
from warpfuse.dialects.plan import Buffer
from warpfuse.dialects.settings import Settings, settings_of
from warpfuse.passes.axes import normalize_axes
from warpfuse.passes.base import Pass
from warpfuse.passes.schedule.cost import LAUNCH_NS
from warpfuse.passes.schedule.search import Price, price
from warpfuse.passes.segment.cuts import Cuts
from warpfuse.passes.segment.dissolve import dissolve
from warpfuse.passes.segment.groups import Group, total_time
from warpfuse.passes.segment.memory import Memory, share_scratch
from warpfuse.passes.segment.placement import CONTRACT, Unfusable

# A single kernel whose accesses are within this factor of the function's own is not cut.
GOOD_ENOUGH = 1.4


@dataclass(frozen=True)
class Segment(Pass):
    """Cut each function into kernels over named axes, so that few bytes move.

    Requires: simplified `fusion` functions.
    Ensures: a `fusion.plan` in place of each, with no views left and no write that a read minds.
    """

    name: ClassVar[str] = "segment"

    def run(self, module: ir.Operation) -> None:
        for function in functions(module):
            graph = _with_contractions(to_graph(function))
            segmenter = _Segmenter(graph, settings_of(module))
            groups, notes = segmenter.decide()
            nests, scratch = share_scratch([group.nest for group in groups], segmenter.memory)
            buffers = [*segmenter.memory.interface, *scratch]
            if any(nest.of_kind(CHECKED) for nest in nests):
                buffers.append(Buffer(FLAG, "flag", int32, (), (), align=4))
            prefix = _kernel_prefix(graph, module)
            with ir.InsertionPoint(function), function.location:
                plan = PlanOp.create(function=graph.name, buffers=buffers, symbols=graph.symbols)
                with plan.inside():
                    for number, (nest, note) in enumerate(zip(nests, notes, strict=True)):
                        KernelOp.of(nest, name=f"{prefix}_{number}", notes=note)
            function.erase()


class _Segmenter:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.memory = Memory(graph)
        # Only to estimate with: `schedule` guards what the chosen kernels rely on. The options
        # are left out, so that they never change where the cuts are.
        self.facts = Facts(Settings(settings.target), self.memory.interface, graph.symbols)
        self.facts.buffers = self.memory.buffers
        self.cuts = Cuts(self.memory.outputs, self._build)

    def decide(self) -> tuple[list[Group], list[tuple[str, ...]]]:
        """The kernels in order, and for each why it does not share one with those before."""
        groups = self._fastest() if self.memory.outputs else []
        notes = [tuple(dict.fromkeys(self._explain(group))) for group in groups]
        for number, group in enumerate(list(groups)):
            later = [each.nest for each in groups[number + 1 :]]
            unsafe = [root for root in group.roots if self.memory.clobbers(root, group.nest, later)]
            if unsafe:
                copies = [self.memory.postpone(root) for root in unsafe]
                groups[number] = replace(group, nest=self._build(group.inside, group.roots)[0])
                for copy in copies:
                    groups.append(Group((copy,), (copy,), (), *self._build([copy], [copy])))
                    notes.append(("cut: a write into an argument waits until all have read it",))
        return groups, notes

    def _fastest(self) -> list[Group]:
        options = []
        with contextlib.suppress(Unfusable):
            whole = self.cuts.group(self.memory.outputs, lambda node: False)
            ends = (*whole.inputs, *whole.roots)
            least = sum(self._size(node) * node.dtype.itemsize for node in ends)
            enough = GOOD_ENOUGH * least / self.facts.target.bytes_per_ns + 2 * LAUNCH_NS
            # No cut makes arithmetic quicker.
            if whole.price.memory_time <= enough:
                return [whole]
            options.append([whole])
        options.append(self.cuts.search())
        return min(options, key=total_time)

    def _build(self, inside: Sequence[Node], roots: Sequence[Node]) -> tuple[Nest, Price]:
        nest = normalize_axes(dissolve(inside, roots, self.memory.home, self._size), self.facts)
        if (found := price(nest, self.facts)) is None:
            raise Unfusable("their reductions do not fit one schedule")
        return nest, found

    def _size(self, node: Node) -> int:
        return self.facts.typical(node.size)

    def _explain(self, group: Group) -> list[str]:
        otherwise = "another kernel has to run between its writer and this one"
        return [
            f"cut: reads the {node.dtype} {list(node.shape)} from {node.source or node.op}, "
            f"because {self.cuts.refusals.get(node, otherwise)}"
            for node in group.inputs
            if node.op != "argument"
        ]


def _kernel_prefix(graph: Graph, module: ir.Operation) -> str:
    """A name that PTX accepts, and that no other function's kernel has."""
    plain = "".join(c if c.isascii() and c.isalnum() else "_" for c in graph.name[:48])
    earlier_plans = len(PlanOp.within(module))
    return f"wf{earlier_plans or ''}_{plain}"


def _with_contractions(graph: Graph) -> Graph:
    """Spreads the operands of each matmul over [batch, M, N, K], like those of a reduction."""
    matmuls = {node for node in graph.nodes() if node.op == "fusion.matmul"}
    return rewrite(graph, matmuls, lambda _, matmul: _contraction(matmul, *matmul.operands))


def _contraction(matmul: Node, left: Node, right: Node) -> Node:
    *batch, m, n = matmul.shape
    k, rank = left.shape[-1], len(matmul.shape)

    def view(op: str, node: Node, *shape: Expr, **attributes: object) -> Node:
        extents = (*batch, *shape)
        return Node(f"fusion.{op}", (node,), extents, node.dtype, attributes, matmul.source)

    right = view("permute", right, n, k, order=(*range(rank - 2), rank - 1, rank - 2))
    operands = view("reshape", left, m, ONE, k), view("reshape", right, ONE, n, k)
    spread = tuple(view("broadcast", each, m, n, k) for each in operands)
    return Node(CONTRACT, spread, matmul.shape, matmul.dtype, {"axes": (rank,)}, matmul.source)
