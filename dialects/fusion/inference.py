"""Names for the extents that hand-written IR leaves as a bare `?`."""

import itertools
from collections.abc import Hashable, Iterator

from mlir import ir

from warpfuse.dialects.attributes import dtype_of, source_of
from warpfuse.dialects.definition import view
from warpfuse.dialects.expr import Expr, product
from warpfuse.dialects.fusion import ops
from warpfuse.dialects.fusion.conversion import blaming
from warpfuse.dialects.fusion.signature import Signature
from warpfuse.dialects.fusion.types import extents_of, tensor_type

type Axis = tuple[ir.Value, int]


def name_extents(function: ir.Operation) -> None:
    """Rewrites the types in place. Arguments get as many new symbols as the operations allow."""
    if len(function.regions[0].blocks) != 1:
        return
    signature = Signature(function)
    operations = [each.operation for each in signature.body.operations]
    arguments = list(signature.body.arguments)
    values = [*arguments, *(result for each in operations for result in each.results)]
    if not any(map(_has_bare_extent, {value.type for value in values})):
        return
    extents = _Extents()
    for value in values:
        with blaming("the function", source_of(value.location)):
            extents.declare(value)
    for operation in operations[:-1]:
        extents.tie(operation)
    fresh = _fresh_symbols(function)
    for axis in (axis for value in arguments for axis in _axes(value)):
        if extents.get(axis) is None:
            extents.set(axis, next(fresh))
    for operation in operations:
        if operation.name == ops.Reshape.NAME:
            extents.solve_reshape(operation.operands[0], operation.result)
    for value in values:
        shape = [extent for extent in extents.shape(value) if extent is not None]
        if _has_bare_extent(value.type) and len(shape) == value.type.rank:
            with blaming("the function", source_of(value.location)):
                value.set_type(tensor_type(shape, dtype_of(value.type)))
    signature.write_type([value.type for value in operations[-1].operands])


class _Extents:
    """Sets of axes that must be equal, each with its extent once that is known."""

    def __init__(self) -> None:
        self.parents: dict[Axis, Axis] = {}
        self.known: dict[Axis, Expr | None] = {}

    def declare(self, value: ir.Value) -> None:
        self.known.update(zip(_axes(value), extents_of(value.type), strict=True))

    def root(self, axis: Axis) -> Axis:
        while axis in self.parents:
            parent = self.parents[axis]
            self.parents[axis] = self.parents.get(parent, parent)
            axis = parent
        return axis

    def get(self, axis: Axis) -> Expr | None:
        return self.known[self.root(axis)]

    def set(self, axis: Axis, extent: Expr | None) -> None:
        self.known[self.root(axis)] = extent

    def shape(self, value: ir.Value) -> list[Expr | None]:
        return [self.get(axis) for axis in _axes(value)]

    def tie(self, operation: ir.Operation) -> None:
        """Joins the axes that share a label. The verifier reports those that disagree."""
        op, values = view(operation), [*operation.operands, *operation.results]
        elementwise = [range(value.type.rank) for value in values]
        labels = op.labels() if isinstance(op, ops.TensorOp) else elementwise
        first: dict[Hashable, Axis] = {}
        for value, own in zip(values, labels, strict=True):
            for axis, label in zip(_axes(value), own, strict=False):
                one, other = self.root(axis), self.root(first.setdefault(label, axis))
                if one != other and self.known[one] is None:
                    self.parents[one] = other
                elif one != other and self.known[other] is None:
                    self.parents[other] = one

    def solve_reshape(self, before: ir.Value, after: ir.Value) -> None:
        size = product(extent for extent in self.shape(before) if extent is not None)
        rest = product(extent for extent in self.shape(after) if extent is not None)
        unknown = [axis for axis in _axes(after) if self.get(axis) is None]
        if len(unknown) == 1 and rest:
            self.set(unknown[0], size.divided_exactly(rest))


def _axes(value: ir.Value) -> list[Axis]:
    return [(value, axis) for axis in range(getattr(value.type, "rank", 0))]


def _has_bare_extent(type_: ir.Type) -> bool:
    is_plain = isinstance(type_, ir.RankedTensorType) and type_.encoding is None
    return is_plain and not type_.has_static_shape


def _fresh_symbols(function: ir.Operation) -> Iterator[Expr]:
    """n0, n1, ..., without those that the arguments have."""
    attributes = function.attributes
    taken = "".join(
        str(attributes[key]) for key in ("function_type", "arg_attrs") if key in attributes
    )
    return (Expr.of(name) for name in map("n{}".format, itertools.count()) if name not in taken)
