"""A `Graph` to a `func.func` and back."""

import contextlib
from collections.abc import Iterator, Sequence, Set
from typing import Any

from mlir import ir

from warpfuse.dialects.attributes import dtype_of, encodable, source_of, to_location
from warpfuse.dialects.definition import DEFINITIONS, view
from warpfuse.dialects.elementwise import ELEMENTWISE
from warpfuse.dialects.errors import Error, Source
from warpfuse.dialects.fusion import ops
from warpfuse.dialects.fusion.signature import Signature
from warpfuse.dialects.fusion.stores import check_stores
from warpfuse.dialects.fusion.types import shape_of, show, tensor_type
from warpfuse.dialects.fusion.upstream import CONSTANT, build_elementwise, elementwise_attributes
from warpfuse.dialects.graph import MAX_OPERATIONS, Graph, Node, Store, splat


def functions(module: ir.Operation | ir.Module) -> list[ir.Operation]:
    body = module.operation.regions[0].blocks[0]
    return [each.operation for each in body.operations if each.operation.name == "func.func"]


def is_tensor_level(function: ir.Operation) -> bool:
    """Whether the function is still a graph: it holds none of our later operations."""
    blocks = function.regions[0].blocks
    ours = (DEFINITIONS.get(each.operation.name) for block in blocks for each in block.operations)
    return all(issubclass(each, ops.TensorOp) for each in ours if each)


def check_size(count: int, source: Source | None) -> None:
    if count > MAX_OPERATIONS:
        cause = f"the function has {count:,} operations, and the limit is {MAX_OPERATIONS:,}."
        raise Error(source, cause, "Split it into several functions.")


@contextlib.contextmanager
def blaming(subject: str, source: Source | None) -> Iterator[None]:
    """Turns a `ValueError`, whose text continues a sentence about `subject`, into an `Error`."""
    try:
        yield
    except ValueError as error:
        raise Error(source, f"{subject} {error}") from None


def to_function(graph: Graph) -> ir.Operation:
    """Builds the function at the current insertion point."""
    nodes = graph.nodes()
    source = next((node.source for node in nodes if node.source), None)
    check_size(len(nodes), source)
    with blaming(repr(graph.name), source), to_location(source):
        signature = new_function(graph.name, [each.node for each in graph.arguments])
        signature.write_arguments(graph.arguments, graph.symbols)
        signature.write_results(graph.results)
        arguments = list(signature.body.arguments)
        values: dict[Node, ir.Value] = {}
        with ir.InsertionPoint(signature.body):
            for node in nodes:
                if node.op == "argument":
                    values[node] = arguments[node.attributes["position"]]
                    continue
                with to_location(node.source):
                    values[node] = _build(node, [values[each] for each in node.operands])
            for store in graph.stores:
                with to_location(store.node.source):
                    ops.Store.create([values[store.node], values[store.target]])
            ir.Operation.create("func.return", [], [values[each.node] for each in graph.results])
    return signature.function


def new_function(name: str, arguments: Sequence[Node]) -> Signature:
    """A function with these arguments and an empty body."""
    attributes = {"sym_name": ir.StringAttr.get(encodable(name))}
    function = ir.Operation.create("func.func", attributes=attributes, regions=1).operation
    types = [tensor_type(node.shape, node.dtype) for node in arguments]
    locations = [to_location(node.source) for node in arguments]
    function.regions[0].blocks.append(*types, arg_locs=locations)
    signature = Signature(function)
    signature.write_type([])
    return signature


def to_graph(function: ir.Operation) -> Graph:
    """Reads a function whose operations have been verified, and checks it as a whole."""
    signature, source = Signature(function.operation), source_of(function.location)
    subject = f"@{signature.name}"
    if len(function.regions[0].blocks) != 1:
        raise Error(source, f"{subject} needs a body of one block")
    *operations, last = (each.operation for each in signature.body.operations)
    check_size(len(operations), source)
    if last.name != "func.return":
        raise Error(source_of(last.location), f"{subject} must end in 'func.return'")
    with blaming(subject, source):
        arguments = signature.read_arguments()
        symbols = signature.read_symbols(arguments)
    nodes = dict(zip(signature.body.arguments, (each.node for each in arguments), strict=True))
    stores = []
    for operation in operations:
        with blaming(f"'{operation.name}'", source_of(operation.location)):
            if operation.name == ops.Store.NAME:
                stores.append(Store(*(nodes[each] for each in operation.operands)))
            else:
                node = _read(operation, [nodes[each] for each in operation.operands])
                _check_symbols(node, symbols.keys())
                nodes[operation.result] = node
    with blaming(subject, source):
        results = signature.read_results([nodes[each] for each in last.operands])
        for stride in (stride for each in results for stride in each.strides):
            if not stride.names <= symbols.keys():
                raise ValueError(f"has a result with the stride {stride}, which no argument gives")
    return Graph(signature.name, arguments, results, tuple(stores), symbols)


def verify_function(function: ir.Operation) -> None:
    """The checks on a function as a whole."""
    check_stores(to_graph(function), [each.source for each in ops.Store.within(function)])


def _build(node: Node, operands: Sequence[ir.Value]) -> ir.Value:
    if node.op == ops.Concat.NAME:
        return build_concat(operands, node.attributes["axis"])
    result_type = tensor_type(node.shape, node.dtype)
    if node.op in DEFINITIONS:
        return DEFINITIONS[node.op].create(operands, [result_type], **node.attributes).result
    return build_elementwise(node.op, operands, result_type, node.attributes)


def build_concat(parts: Sequence[ir.Value], axis: int) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    left, right = build_concat(parts[:middle], axis), build_concat(parts[middle:], axis)
    shape = list(shape_of(left.type))
    shape[axis] += shape_of(right.type)[axis]
    result_type = tensor_type(shape, dtype_of(left.type))
    concat = ops.Concat.create([left, right], [result_type], axis=axis)
    concat.verify()
    return concat.result


def _read(operation: ir.Operation, operands: list[Node]) -> Node:
    name, op, source = operation.name, view(operation), source_of(operation.location)
    attributes: dict[str, Any]
    if isinstance(op, ops.TensorOp):
        attributes = {key: getattr(op, key) for key in op.ATTRIBUTES}
    elif name in ELEMENTWISE or name == CONSTANT:
        attributes = elementwise_attributes(operation)
    else:
        raise ValueError("is not an operation that a fusion function can hold")
    result_type = operation.result.type
    shape, dtype = shape_of(result_type), dtype_of(result_type)
    if name == CONSTANT:
        return splat(attributes["value"], shape, dtype, source)
    if isinstance(op, ops.Concat):
        operands = _joined_parts(op, operands)
    elif not op and (other := next((each for each in operands if each.shape != shape), None)):
        raise ValueError(f"needs one shape, not {show(other.shape)} and {show(shape)}")
    return Node(name, tuple(operands), shape, dtype, attributes, source)


def _joined_parts(concat: ops.Concat, operands: Sequence[Node]) -> list[Node]:
    """Undoes the tree that `build_concat` makes."""
    parts: list[Node] = []
    for value, node in zip(concat.operands, operands, strict=True):
        is_branch = node.op == concat.NAME and node.attributes["axis"] == concat.axis
        parts += node.operands if is_branch and len(list(value.uses)) == 1 else [node]
    return parts


def _check_symbols(node: Node, known: Set[str]) -> None:
    names = frozenset().union(*(extent.names for extent in node.shape))
    if node.op == ops.Iota.NAME:
        names |= node.attributes["index"].names - {f"d{axis}" for axis in range(len(node.shape))}
    if unknown := names - known:
        raise ValueError(f"uses {min(unknown)}, which no argument's shape or strides give")
