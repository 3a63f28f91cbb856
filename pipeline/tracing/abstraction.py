"""From the values that a trace recorded to a `Graph` with symbolic extents, and its hash."""

import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, cast

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Error
from warpfuse.dialects.expr import Expr, row_major_strides
from warpfuse.dialects.graph import Argument, Graph, Node, Result, Shape, Store, in_order
from warpfuse.tracing.extents import symbolic_shapes
from warpfuse.tracing.spec import TensorSpec, dense_strides
from warpfuse.tracing.stores import Write
from warpfuse.tracing.values import Value

type Strides = Sequence[int | None]


class Returned(NamedTuple):
    value: Value
    dtype: DType
    strides: Strides


def abstract(
    name: str,
    arguments: Sequence[tuple[Value, TensorSpec]],
    returned: Sequence[Returned],
    writes: Sequence[Write],
    symbolic: Collection[tuple[int, int]] | None,
) -> tuple[Graph, str]:
    """The graph that is exactly the traced one when its symbols take their examples; its key."""
    inputs = [value for value, _ in arguments]
    stored = [(write.value, write.target) for write in writes]
    roots = [*inputs, *(each.value for each in returned), *(v for pair in stored for v in pair)]
    order = cast(list[Value], in_order(cast(Any, roots)))
    for value in order[len(inputs) :]:
        if value.op == "argument":
            raise Error(
                value.source,
                "a tensor of this traced call was kept, and used in another.",
                "Pass every array that a function uses as an argument.",
            )
    shapes, symbols = symbolic_shapes(inputs, order, stored, symbolic)
    nodes: dict[Value, Node] = {}
    for value in order:
        op, attributes, shape = value.op, value.attributes, shapes[value]
        operands = tuple(nodes[operand] for operand in value.operands)
        if op == "fusion.iota":
            index = attributes["index"](operands[0].shape if operands else shape)
            operands, attributes = (), {"index": index}
            if index.is_constant and not shape:
                op, attributes = "arith.constant", {"value": int(index)}
        nodes[value] = Node(op, operands, shape, value.dtype, attributes, value.source)

    def strides_of(value: Value, strides: Strides) -> Shape:
        return _symbolic_strides(value.shape, shapes[value], strides, symbols)

    graph = Graph(
        name,
        tuple(
            Argument(
                nodes[value],
                spec.dtype,
                strides_of(value, spec.strides),
                spec.align,
                spec.overlaps,
                spec.by_value,
            )
            for value, spec in arguments
        ),
        tuple(Result(nodes[value], dtype, strides_of(value, at)) for value, dtype, at in returned),
        tuple(Store(nodes[value], nodes[target]) for value, target in stored),
        symbols,
    )
    return graph, _key(graph, nodes.values())


_row_major_strides = functools.lru_cache(maxsize=1024)(row_major_strides)


def _symbolic_strides(
    extents: tuple[int, ...], shape: Shape, strides: Strides, symbols: dict[str, int]
) -> Shape:
    """A stride that steps over the whole of another axis grows with it. Adds to `symbols`."""
    dense, written = dense_strides(extents), list(_row_major_strides(shape))
    if tuple(strides) == dense or 0 in extents:
        return tuple(written)
    spans: dict[int, Expr] = {}
    significant = [axis for axis, extent in enumerate(extents) if extent > 1]
    for axis in sorted(significant, key=lambda axis: abs(strides[axis] or 0)):
        if (stride := strides[axis]) is None:
            name = f"s{sum(name.startswith('s') for name in symbols)}"
            symbols[name], written[axis] = dense[axis], Expr.of(name)
        else:
            written[axis] = spans.get(stride, Expr.of(stride))
            spans[stride * extents[axis]] = written[axis] * shape[axis]
    return tuple(written)


@functools.lru_cache(maxsize=1024)
def _text(shape: Shape) -> str:
    return str(shape)


def graph_key(graph: Graph) -> str:
    """A hash of everything but the source lines and the symbols' examples."""
    return _key(graph, [*(argument.node for argument in graph.arguments), *graph.nodes()])


def _key(graph: Graph, nodes: Iterable[Node]) -> str:
    numbers: dict[Node, int] = {}
    lines = [graph.name]
    for node in nodes:
        if node not in numbers:
            numbers[node] = len(numbers)
            operands = [numbers[operand] for operand in node.operands]
            lines.append(
                f"{node.op}{operands}{_text(node.shape)}{node.dtype.name}{node.attributes}"
            )
    for each in graph.arguments:
        lines.append(f"{each.dtype}{_text(each.strides)}{each.align}{each.overlaps}{each.by_value}")
    lines += [f"{numbers[each.node]}:{each.dtype}{_text(each.strides)}" for each in graph.results]
    lines += [f"{numbers[each.node]}>{numbers[each.target]}" for each in graph.stores]
    return hashlib.blake2b("\n".join(lines).encode(), digest_size=16).hexdigest()
