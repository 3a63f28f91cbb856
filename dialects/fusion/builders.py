"""Builders that infer each result's type, check the operation and note the caller's line."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mlir import ir

from warpfuse.dialects import dtypes
from warpfuse.dialects.attributes import dtype_of, source_of, to_location
from warpfuse.dialects.context import session
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.elementwise import ELEMENTWISE, PREDICATES
from warpfuse.dialects.errors import Error, caller
from warpfuse.dialects.expr import Expr, row_major_strides
from warpfuse.dialects.fusion import ops
from warpfuse.dialects.fusion.conversion import blaming, build_concat, new_function, verify_function
from warpfuse.dialects.fusion.types import Extents, as_shape, shape_of, show, tensor_type
from warpfuse.dialects.fusion.upstream import CONSTANT, build_elementwise
from warpfuse.dialects.graph import Argument, Node, Reduction
from warpfuse.dialects.settings import Settings, write_settings

type Body = Callable[..., ir.Value | Sequence[ir.Value] | None]


@contextlib.contextmanager
def module() -> Iterator[ir.Module]:
    """A new module, into which `function` builds."""
    with session():
        built = ir.Module.create()
        write_settings(built, Settings())
        with ir.InsertionPoint(built.body):
            yield built


def argument(
    shape: Extents, dtype: DType, strides: Extents | None = None, **facts: Any
) -> Argument:
    """Describes an argument. The other facts are `align`, `overlaps` and `by_value`."""
    with blaming("the argument's type", caller()):
        dtype = DType.parse(dtype)
    with blaming("the argument's extent or stride", caller()):
        extents = as_shape(shape)
        steps = row_major_strides(extents) if strides is None else as_shape(strides)
    return Argument(
        Node("argument", (), extents, dtype.signless, {}, caller()), dtype, steps, **facts
    )


def function(
    *arguments: Argument, symbols: Mapping[str, int] | None = None
) -> Callable[[Body], ir.Operation]:
    """Decorates a Python function of values, which builds the body and returns the results."""

    def build(body: Body) -> ir.Operation:
        with _building(f"@{body.__name__}"):
            signature = new_function(body.__name__, [each.node for each in arguments])
            signature.write_arguments(arguments, symbols or {})
        with ir.InsertionPoint(signature.body):
            returned = body(*signature.body.arguments)
            returned = () if returned is None else returned
            results: list[ir.Value] = [*returned] if isinstance(returned, Sequence) else [returned]
            with _building("func.return", *results):
                ir.Operation.create("func.return", [], results)
        signature.write_type([each.type for each in results])
        verify_function(signature.function)
        return signature.function

    return build


def constant(value: float, dtype: DType, shape: Extents = ()) -> ir.Value:
    with _building(CONSTANT):
        extents, dtype = as_shape(shape), DType.parse(dtype)
        number = build_elementwise(CONSTANT, [], tensor_type((), dtype), {"value": value})
    return broadcast(reshape(number, [1] * len(extents)), extents) if extents else number


def elementwise(
    name: str, *operands: ir.Value, dtype: DType | None = None, **attributes: str
) -> ir.Value:
    """An `arith` or `math` operation. A cast needs `dtype`, and a comparison `predicate`."""
    with _building(name, *operands):
        if name not in ELEMENTWISE or len(operands) != ELEMENTWISE[name].arity:
            raise ValueError(f"is not an elementwise operation of {len(operands)} operands")
        if name in PREDICATES and attributes.get("predicate") not in PREDICATES[name]:
            raise ValueError(f"needs a predicate: one of {', '.join(PREDICATES[name])}")
        if attributes.get("fastmath", "afn") != "afn":
            raise ValueError("knows only fastmath='afn'")
        shapes = [shape_of(each.type) for each in operands]
        if len(set(shapes)) > 1:
            raise ValueError(f"needs one shape, not {' and '.join(map(show, shapes))}")
        usual = dtypes.bool_ if name in PREDICATES else dtype_of(operands[-1].type)
        result_type = tensor_type(shapes[0], DType.parse(dtype or usual))
        result = build_elementwise(name, operands, result_type, attributes)
        try:
            result.owner.verify()
        except ir.MLIRError as error:
            result.owner.erase()
            raise ValueError(error.error_diagnostics[0].message.partition(" op ")[2]) from None
        return result


def iota(shape: Extents, index: Expr | str) -> ir.Value:
    """int64 values of an expression in the coordinates `d0`, `d1`, ... and symbols."""
    with _building(ops.Iota.NAME):
        [expression] = as_shape([index])
    return _build(ops.Iota, [], shape, dtypes.int64, index=expression)


def broadcast(x: ir.Value, shape: Extents) -> ir.Value:
    return _build(ops.Broadcast, [x], shape)


def reshape(x: ir.Value, shape: Extents) -> ir.Value:
    return _build(ops.Reshape, [x], shape)


def permute(x: ir.Value, order: Sequence[int]) -> ir.Value:
    return _build(ops.Permute, [x], None, order=tuple(order))


def slice(
    x: ir.Value, shape: Extents, starts: Sequence[int], steps: Sequence[int] | None = None
) -> ir.Value:
    every = (1,) * len(starts) if steps is None else tuple(steps)
    return _build(ops.Slice, [x], shape, starts=tuple(starts), steps=every)


def pad(x: ir.Value, fill: ir.Value, shape: Extents, lows: Sequence[int]) -> ir.Value:
    return _build(ops.Pad, [x, fill], shape, lows=tuple(lows))


def concat(parts: Sequence[ir.Value], axis: int) -> ir.Value:
    with _building(ops.Concat.NAME, *parts):
        if not parts or not all(0 <= axis < len(shape_of(each.type)) for each in parts):
            raise ValueError(f"needs at least one tensor, and the axis {axis} in each")
        return build_concat(parts, axis)


def gather(x: ir.Value, indices: ir.Value, axis: int) -> ir.Value:
    return _build(ops.Gather, [x, indices], None, axis=axis)


def reduce(x: ir.Value, kind: Reduction, axes: Sequence[int]) -> ir.Value:
    return _build(ops.Reduce, [x], None, kind=kind, axes=tuple(axes))


def matmul(left: ir.Value, right: ir.Value) -> ir.Value:
    with _building(ops.Matmul.NAME, left):
        dtype = ops.product_dtype(dtype_of(left.type))
    return _build(ops.Matmul, [left, right], None, dtype)


def store(value: ir.Value, target: ir.Value) -> None:
    """Writes `value` into an argument, or into slices, permutes and reshapes of one."""
    with _building(ops.Store.NAME, value, target):
        op = ops.Store.create([value, target])
        with _erased_on_error(op):
            op.verify()


def _build(
    definition: type[ops.TensorOp],
    operands: Sequence[ir.Value],
    shape: Extents | None,
    dtype: DType | None = None,
    **attributes: Any,
) -> ir.Value:
    """Without a shape, the result's extents are those of the operands' axes with its labels."""
    with _building(definition.NAME, *operands):
        shapes = [shape_of(each.type) for each in operands]
        dtype = dtype or dtype_of(operands[0].type)
        op = definition.create(operands, [tensor_type(shape or (), dtype)], **attributes)
        with _erased_on_error(op):
            if shape is None:
                *given, wanted = op.labels()
                rows = zip(given, shapes, strict=True)
                extents = {key: each for row in rows for key, each in zip(*row, strict=False)}
                op.result.set_type(tensor_type([extents.get(key, 1) for key in wanted], dtype))
            op.verify()
        return op.result


@contextlib.contextmanager
def _erased_on_error(op: ops.TensorOp) -> Iterator[None]:
    try:
        yield
    except Exception:
        op.operation.erase()
        raise


@contextlib.contextmanager
def _building(subject: str, *operands: ir.Value) -> Iterator[None]:
    if ir.Context.current is None:
        raise Error(caller(), f"'{subject}' can only be built inside `with fusion.module():`")
    source = source_of(ir.Location.current) or caller()
    with to_location(source), blaming(f"'{subject}'", source):
        if others := [each for each in operands if not isinstance(each, ir.Value)]:
            raise ValueError(f"takes values, not {others[0]!r:.40}; fusion.constant makes one")
        yield
