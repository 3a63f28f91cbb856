"""The `simplify` pass: everything that is decided on the whole graph, before it is cut."""

from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects.fusion.conversion import functions, is_tensor_level, to_function, to_graph
from warpfuse.dialects.graph import Graph
from warpfuse.passes.base import Pass
from warpfuse.passes.simplify.approximate import allow_approximations
from warpfuse.passes.simplify.canonical import canonicalize
from warpfuse.passes.simplify.contract import contract_products
from warpfuse.passes.simplify.widen import widen_arithmetic


@dataclass(frozen=True)
class Simplify(Pass):
    """Fold, remove duplicates and dead code, and fix where values round.

    Requires: `fusion` functions.
    Ensures:
    - 16- and 8-bit floats are only moved, cast and multiplied by `fusion.matmul`. `arith.extf`
      goes one step, to f32 or from f32 to f64. Integers convert to and from f32 and f64 only.
    - No empty tensor feeds one that is not, and no reduction is over axes of extent 1 alone.
    - Along no axis are all operands of an elementwise operation broadcast.
    - `afn` marks what may be approximated, and `math.fma` what is contracted. Later passes do
      neither on their own, so the cut into kernels never changes a result.
    """

    name: ClassVar[str] = "simplify"
    approximate: bool = True
    contract: bool = True

    def simplified(self, graph: Graph) -> Graph:
        graph = canonicalize(widen_arithmetic(graph))
        if self.approximate and (marked := allow_approximations(graph)) is not graph:
            graph = canonicalize(marked)
        if self.contract and (contracted := contract_products(graph)) is not graph:
            graph = canonicalize(contracted)
        return graph

    def run(self, module: ir.Operation) -> None:
        for function in filter(is_tensor_level, functions(module)):
            graph = self.simplified(to_graph(function))
            with ir.InsertionPoint(function):
                to_function(graph).location = function.location
            function.erase()
