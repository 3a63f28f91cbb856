"""How our operations are defined: one class gives the IRDL, a typed view and the verifier.

    class Permute(Op, name="fusion.permute", operands="input", results="output"):
        order = Attribute(tuple[int, ...])

Operands and results are named in a string. The last may end in `...`: it is variadic, and its
values all have one type, which is a limit of IRDL.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self, overload

from mlir import ir

from warpfuse.dialects.attributes import from_attribute, source_of, to_attribute
from warpfuse.dialects.errors import Error, Source

_REQUIRED: Any = object()
DEFINITIONS: dict[str, type[Op]] = {}

SEGMENTS = "operandSegmentSizes"  # MLIR's, for an operation with several lists of operands.


class Attribute[T]:
    """A typed attribute of an operation. It is absent from the IR while it has its default."""

    @overload
    def __init__(self, kind: type[T], default: T = ...) -> None: ...
    @overload
    def __init__(self: Attribute[Any], kind: Any, default: Any = ...) -> None: ...
    def __init__(self, kind: Any, default: Any = _REQUIRED) -> None:
        self.kind, self.default = kind, default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: Op, owner: type) -> T:
        attributes = op.operation.attributes
        if self.name not in attributes:
            if self.default is _REQUIRED:
                op.fail(f"needs the attribute '{self.name}'")
            return self.default
        try:
            return from_attribute(self.kind, attributes[self.name])
        except ValueError as error:
            op.fail(f"has a wrong attribute '{self.name}': {error}")

    def __set__(self, op: Op, value: T) -> None:
        if value != self.default:
            op.operation.attributes[self.name] = to_attribute(value)
        elif self.name in op.operation.attributes:
            del op.operation.attributes[self.name]


class Op:
    """A typed view of one operation."""

    NAME: ClassVar[str]
    OPERANDS: ClassVar[list[str]]
    RESULTS: ClassVar[list[str]]
    REGIONS: ClassVar[int]
    ATTRIBUTES: ClassVar[dict[str, Attribute[Any]]] = {}

    def __init_subclass__(
        cls, name: str = "", operands: str = "", results: str = "", regions: int = 0
    ) -> None:
        members = (member for base in reversed(cls.__mro__) for member in vars(base).items())
        cls.ATTRIBUTES = {key: each for key, each in members if isinstance(each, Attribute)}
        cls.NAME, cls.REGIONS = name, regions
        cls.OPERANDS, cls.RESULTS = operands.split(), results.split()
        if name:
            DEFINITIONS[name] = cls

    def __init__(self, operation: ir.Operation) -> None:
        self.operation = operation.operation

    @classmethod
    def create(
        cls, operands: Sequence[ir.Value] = (), results: Sequence[ir.Type] = (), **attributes: Any
    ) -> Self:
        """Builds the operation at the current insertion point. Each region gets one block."""
        encoded = {
            name: to_attribute(value)
            for name, value in attributes.items()
            if value != cls.ATTRIBUTES[name].default
        }
        operation = ir.Operation.create(
            cls.NAME, list(results), list(operands), encoded, regions=cls.REGIONS
        )
        for region in operation.regions:
            with ir.InsertionPoint(region.blocks.append()):
                ir.Operation.create("gpu.yield")  # IRDL cannot define a terminator.
        return cls(operation)

    @classmethod
    def within(cls, parent: ir.Operation | Op) -> list[Self]:
        """Every operation of this class inside `parent`, in the order of the text."""
        kinds = {name: each for name, each in DEFINITIONS.items() if issubclass(each, cls)}
        return [kinds[each.name](each) for each in nested(parent.operation) if each.name in kinds]

    @property
    def operands(self) -> list[ir.Value]:
        return list(self.operation.operands)

    @property
    def result(self) -> ir.Value:
        return self.operation.results[0]

    @property
    def body(self) -> ir.Block:
        return self.operation.regions[0].blocks[0]

    @property
    def source(self) -> Source | None:
        return source_of(self.operation.location)

    def inside(self) -> ir.InsertionPoint:
        """The end of the body."""
        return ir.InsertionPoint.at_block_terminator(self.body)

    def verify(self) -> None:
        """Checks what IRDL cannot. Subclasses call `fail`."""

    def fail(self, cause: str, remedy: str = "") -> NoReturn:
        raise Error(self.source, f"'{self.NAME}' {cause}", remedy)


def nested(parent: ir.Operation) -> list[ir.Operation]:
    """Every operation inside `parent`, each before those that it holds."""
    found = []

    def note(operation: ir.Operation) -> ir.WalkResult:
        found.append(operation)
        return advance

    advance = ir.WalkResult.ADVANCE
    parent.operation.walk(note, ir.WalkOrder.PRE_ORDER)  # Five times as fast as iterating.
    return found[1:]


def view(operation: ir.Operation) -> Op | None:
    """The typed view, if the operation is one of ours."""
    definition = DEFINITIONS.get(operation.operation.name)
    return definition(operation) if definition else None


def verify_nested(parent: ir.Operation) -> None:
    """Runs our verifiers, after MLIR's own have passed. Raises `Error`."""
    for op in filter(None, map(view, nested(parent))):
        for name in op.ATTRIBUTES:
            getattr(op, name)
        for name in op.operation.attributes:
            # With a dot, it is someone else's.
            if name not in (*op.ATTRIBUTES, SEGMENTS) and "." not in name:
                op.fail(f"has no attribute '{name}'", f"It takes {list(op.ATTRIBUTES)}.")
        try:
            op.verify()
        except ValueError as error:
            op.fail(str(error))


def irdl_text() -> str:
    """The definitions of all our dialects."""
    dialects: dict[str, list[str]] = {}
    for name, definition in DEFINITIONS.items():
        dialect, _, short_name = name.partition(".")
        lines = [f"irdl.operation @{short_name} {{"]
        for clause, names in ("operands", definition.OPERANDS), ("results", definition.RESULTS):
            groups = []
            for group in names:
                bare = group.removesuffix("...")
                lines.append(f"%{bare} = irdl.any")
                groups.append(f"{bare}: {'variadic' * (bare != group)} %{bare}")
            lines += [f"irdl.{clause}({', '.join(groups)})"] * bool(groups)
        if definition.REGIONS:
            lines += ["%body = irdl.region() with size 1", "irdl.regions(body: %body)"]
        dialects.setdefault(dialect, []).extend([*lines, "}"])
    return "\n".join(
        "\n".join([f"irdl.dialect @{name} {{", *lines, "}"]) for name, lines in dialects.items()
    )
