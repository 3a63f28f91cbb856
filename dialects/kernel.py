"""The `fusion` dialect after `segment`: a launch plan that holds kernels over named axes.

`nest.py` says what the scalar operations mean.
"""

import re
from collections.abc import Mapping
from typing import Any

from mlir import ir

from warpfuse.dialects.attributes import dtype_of, source_of, to_location, to_type
from warpfuse.dialects.definition import DEFINITIONS, Attribute, Op, view
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.fusion.upstream import build_elementwise, elementwise_attributes
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import WRITE, Nest
from warpfuse.dialects.plan import Buffer, Launch
from warpfuse.dialects.schedule import Schedule

FLAG = "flag"


class PlanOp(Op, name="fusion.plan", regions=1):
    """One function's kernels in the order in which they run, until they become `launches`."""

    function = Attribute(str, "fusion")
    buffers = Attribute(tuple[Buffer, ...], ())
    symbols = Attribute(Mapping[str, int], {})  # An example value for each.
    guards = Attribute(tuple[Expr, ...], ())
    launches = Attribute(tuple[Launch, ...], ())
    # For each kernel: how many schedules it could take, and its place in `fusion.choices`.
    candidates = Attribute(tuple[int, ...], ())
    origins = Attribute(tuple[int, ...], ())

    @staticmethod
    def around(op: Op) -> "PlanOp":
        parent = op.operation.parent
        while parent is not None and parent.name != PlanOp.NAME:
            parent = parent.parent
        return PlanOp(parent) if parent is not None else op.fail("must be inside a 'fusion.plan'")

    def verify(self) -> None:
        known = {buffer.name for buffer in self.buffers}
        for access in Addressed.within(self):
            if access.buffer not in known:
                access.fail(f"names the buffer '{access.buffer}', which the plan does not have")
        for kernel in Explained.within(self):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", kernel.name):
                kernel.fail("needs a name of ASCII letters, digits and '_', as PTX does")


class Explained(Op):
    """A kernel, which collects the reasons for what the passes decide."""

    name = Attribute(str)
    extents = Attribute(tuple[Expr, ...])
    notes = Attribute(tuple[str, ...], ())

    def note(self, *lines: str) -> None:
        self.notes = (*self.notes, *lines)


class KernelOp(Explained, name="fusion.kernel", regions=1):
    schedule = Attribute(Schedule | None, None)

    @classmethod
    def of(cls, nest: Nest, **attributes: Any) -> "KernelOp":
        """Builds the kernel at the current insertion point."""
        with to_location(nest.writes[0].source):
            kernel = cls.create(extents=nest.extents, **attributes)
        values: dict[Node, ir.Value] = {}
        with kernel.inside():
            for node in nest.nodes:
                operands, result = [values[each] for each in node.operands], to_type(node.dtype)
                with to_location(node.source):
                    if node.op == WRITE:
                        Write.create(operands, **node.attributes)
                    elif definition := DEFINITIONS.get(node.op):
                        values[node] = definition.create(
                            operands, [result], **node.attributes
                        ).result
                    else:
                        values[node] = build_elementwise(node.op, operands, result, node.attributes)
        return kernel

    def nest(self) -> Nest:
        nodes: dict[ir.Value, Node] = {}
        writes = []
        for operation in (each.operation for each in list(self.body.operations)[:-1]):
            operands = tuple(nodes[each] for each in operation.operands)
            if op := view(operation):
                attributes = {name: getattr(op, name) for name in op.ATTRIBUTES}
            else:
                attributes = elementwise_attributes(operation)
            is_write = operation.name == WRITE
            dtype = operands[0].dtype if is_write else dtype_of(operation.result.type)
            node = Node(
                operation.name, operands, (), dtype, attributes, source_of(operation.location)
            )
            if is_write:
                writes.append(node)
            else:
                nodes[operation.result] = node
        return Nest(self.extents, tuple(writes))

    def verify(self) -> None:
        if not Write.within(self):
            self.fail("writes nothing")


class Conditional(Op):
    where = Attribute(tuple[Expr, ...], ())


class Addressed(Op):
    """An access to global memory. `index` counts elements."""

    buffer = Attribute(str)
    index = Attribute(Expr)


class Read(Addressed, Conditional, name="fusion.read", operands="indices...", results="value"):
    pass


class Write(Addressed, name="fusion.write", operands="value"):
    pass


class Coordinate(Op, name="fusion.coordinate", operands="indices...", results="value"):
    index = Attribute(Expr)


class Inside(Conditional, name="fusion.inside", operands="indices...", results="value"):
    pass


class Checked(Conditional, name="fusion.checked", operands="indices...", results="value"):
    limit = Attribute(int)


class Fold(Op, name="fusion.fold", operands="state...", results="value"):
    kind = Attribute(str)
    axes = Attribute(tuple[int, ...])
    component = Attribute(int, 0)
    partial = Attribute(bool, False)


class Dot(Op, name="fusion.dot", operands="left right", results="value"):
    axes = Attribute(tuple[int, ...])
