"""Builds scalar operations, each at most once where an earlier copy is in reach."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mlir import ir

from warpfuse.dialects.expr import Call, Expr
from warpfuse.dialects.fusion.upstream import build_elementwise
from warpfuse.dialects.ranges import Ranges

# A condition, or None for one that always holds.
type Predicate = ir.Value | None


class Emitter:
    def __init__(self, index_bits: int) -> None:
        self.type = functools.cache(ir.Type.parse)
        self.attribute = functools.cache(ir.Attribute.parse)
        self.i1, self.i16, self.i32, self.i64 = map(self.type, ("i1", "i16", "i32", "i64"))
        self.f32, self.f64 = self.type("f32"), self.type("f64")
        self.index = self.type(f"i{index_bits}")
        self.variables: dict[str, ir.Value] = {}
        self.ranges = Ranges({})
        self._known: dict[Any, Any] = {}

    @contextlib.contextmanager
    def scope(self, variables: Mapping[str, tuple[ir.Value, Expr]] = {}) -> Iterator[None]:
        """A nested region, with new variables and their extents. What it builds stays inside."""
        outer = len(self._known), self.variables, self.ranges
        if variables:
            self.variables = self.variables | {name: each[0] for name, each in variables.items()}
            self.ranges = self.ranges.extended({name: each[1] for name, each in variables.items()})
        yield
        while len(self._known) > outer[0]:
            self._known.popitem()
        _, self.variables, self.ranges = outer

    def once[T](self, key: Any, build: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = build()
        return self._known[key]

    def op(
        self, name: str, *operands: ir.Value, to: ir.Type | None = None, **details: Any
    ) -> ir.Value:
        """An `arith` or `math` operation. Its type is that of the last operand, or `to`."""
        key = name, operands, to, *details.values()
        value = self._known.get(key)
        if value is None:
            type_ = to or operands[-1].type
            value = self._known[key] = build_elementwise(name, operands, type_, details)
        return value

    def constant(self, value: float, type_: ir.Type) -> ir.Value:
        build = functools.partial(build_elementwise, "arith.constant", [], type_, {"value": value})
        return self.once((repr(value), type_), build)

    def by(self, name: str, value: ir.Value, number: float) -> ir.Value:
        """An operation with a constant on the right."""
        return self.op(name, value, self.constant(number, value.type))

    def compare(self, predicate: str, left: ir.Value, right: ir.Value | float) -> ir.Value:
        name = "arith.cmpf" if left.type in (self.f32, self.f64) else "arith.cmpi"
        right = right if isinstance(right, ir.Value) else self.constant(right, left.type)
        return self.op(name, left, right, to=self.i1, predicate=predicate)

    def select(self, condition: Predicate, chosen: ir.Value, otherwise: ir.Value) -> ir.Value:
        return (
            chosen if condition is None else self.op("arith.select", condition, chosen, otherwise)
        )

    def bitcast(self, value: ir.Value, type_: ir.Type) -> ir.Value:
        return value if value.type == type_ else self.op("llvm.bitcast", value, to=type_)

    def resize(self, value: ir.Value, type_: ir.Type, signed: bool = False) -> ir.Value:
        if value.type == type_:
            return value
        extend = "arith.extsi" if signed else "arith.extui"
        return self.op(
            extend if type_.width > value.type.width else "arith.trunci", value, to=type_
        )

    def intrinsic(
        self, name: str, result: ir.Type, *operands: ir.Value, pure: bool = True
    ) -> ir.Value:
        def build() -> ir.Value:
            return self.call(name, [result], *operands).result

        return self.once((name, operands), build) if pure else build()

    def call(self, intrinsic: str, results: list[ir.Type], *operands: ir.Value) -> ir.Operation:
        attributes = {
            "intrin": ir.StringAttr.get(intrinsic),
            "op_bundle_sizes": self.attribute("array<i32>"),
            "operandSegmentSizes": self.attribute(f"array<i32: {len(operands)}, 0>"),
        }
        return ir.Operation.create("llvm.call_intrinsic", results, operands, attributes)

    def member(self, aggregate: ir.Value, position: int, type_: ir.Type) -> ir.Value:
        attributes = {"position": self.attribute(f"array<i64: {position}>")}
        return ir.Operation.create("llvm.extractvalue", [type_], [aggregate], attributes).result

    def lane_of(self, vector: ir.Value, position: int, type_: ir.Type) -> ir.Value:
        return self.op("llvm.extractelement", vector, self.constant(position, self.i32), to=type_)

    def expr(self, expr: Expr, extra: Mapping[str, ir.Value] = {}) -> ir.Value:
        """The value in the kernel's index type. `extra` binds the names of gathered indices."""
        total = None
        for monomial, factor in expr.terms.items():
            if monomial:
                factors = [self._factor(part, extra) for part in monomial]
                term = functools.reduce(functools.partial(self.op, "arith.muli"), factors)
                term = term if factor == 1 else self.by("arith.muli", term, factor)
                total = term if total is None else self.op("arith.addi", total, term)
        if total is None:
            return self.constant(expr.offset, self.index)
        return self.by("arith.addi", total, expr.offset) if expr.offset else total

    def word(self, expr: Expr | int) -> ir.Value:
        """The value as an int32."""
        return self.resize(self.expr(self.ranges.simplify(Expr.of(expr))), self.i32)

    def all_of(
        self, conditions: Sequence[Expr] | None, extra: Mapping[str, ir.Value] = {}
    ) -> Predicate:
        """Whether each is at least 0. None, as from `Ranges.undecided`, never holds."""
        if conditions is None:
            return self.constant(0, self.i1)
        # Comparing without the constant term lets a thread's elements share the rest.
        tests = (self.compare("sge", self.expr(c - c.offset, extra), -c.offset) for c in conditions)
        return self.both(*tests)

    def both(self, *conditions: Predicate) -> Predicate:
        real = [each for each in conditions if each is not None]
        return functools.reduce(functools.partial(self.op, "arith.andi"), real) if real else None

    def negate(self, condition: Predicate) -> ir.Value:
        return (
            self.constant(0, self.i1) if condition is None else self.by("arith.xori", condition, 1)
        )

    @contextlib.contextmanager
    def only_if(self, condition: Predicate) -> Iterator[None]:
        if condition is None:
            yield
            return
        branch = ir.Operation.create("scf.if", [], [condition], regions=2)
        with self.region(branch.regions[0]):
            yield

    @contextlib.contextmanager
    def region(self, region: ir.Region, results: Sequence[ir.Value] = ()) -> Iterator[None]:
        """Fills a branch of an `scf.if`. It yields what `results` holds at the end."""
        with ir.InsertionPoint(region.blocks.append()), self.scope():
            yield
            ir.Operation.create("scf.yield", [], list(results))

    def _factor(self, part: str, extra: Mapping[str, ir.Value]) -> ir.Value:
        if not isinstance(part, Call):
            return extra[part] if part in extra else self.variables[part]
        left, right = self.expr(part.left, extra), self.expr(part.right, extra)
        return self.once((part.function, left, right), lambda: self._call(part, left, right))

    def _call(self, call: Call, left: ir.Value, right: ir.Value) -> ir.Value:
        if call.function == "min":
            return self.op("arith.minsi", left, right)
        is_quotient, divisor = call.function == "//", call.right.offset
        if call.right.is_constant and divisor.bit_count() == 1:
            if is_quotient:
                return self.by("arith.shrsi", left, divisor.bit_length() - 1)
            return self.by("arith.andi", left, divisor - 1)
        if self.ranges.holds(call.left):
            return self.op("arith.divui" if is_quotient else "arith.remui", left, right)
        # Below zero, rounding down is the complement of dividing the complement.
        sign = self.by("arith.shrsi", left, self.index.width - 1)
        magnitude = self.op("arith.divui", self.op("arith.xori", left, sign), right)
        quotient = self.op("arith.xori", magnitude, sign)
        return (
            quotient
            if is_quotient
            else self.op("arith.subi", left, self.op("arith.muli", quotient, right))
        )
