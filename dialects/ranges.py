"""What follows for an expression from the ranges of its variables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from warpfuse.dialects.expr import CALLS, ONE, ZERO, Call, Expr


class Ranges:
    """Variables that run from 0 to below an extent. Every other name is at least 0."""

    def __init__(self, extents: Mapping[str, Expr]) -> None:
        self.extents = dict(extents)
        self._bounds: dict[tuple[str, bool], Expr | None] = {}
        self._simplified: dict[str, Expr] = {}
        # A thread's elements ask about expressions that differ only in their constant term.
        self._least: dict[Expr, Expr | None] = {}
        self._simplest: dict[Expr, Expr] = {}

    def extended(self, extents: Mapping[str, Expr]) -> Ranges:
        return Ranges({**self.extents, **extents})

    def holds(self, condition: Expr) -> bool:
        """Whether `condition >= 0` is certain."""
        varying = condition - condition.offset
        if varying not in self._least:
            self._least[varying] = self.bound(varying, upper=False)
        if (least := self._least[varying]) is None or least.offset + condition.offset < 0:
            return False
        return all(factor >= 0 for monomial, factor in least.terms.items() if monomial)

    def undecided(self, conditions: Iterable[Expr]) -> tuple[Expr, ...] | None:
        """The conditions that may or may not hold, or None if one never does."""
        remaining: dict[Expr, None] = {}
        for condition in map(self.simplify, conditions):
            if self.holds(-condition - 1):
                return None
            if not self.holds(condition):
                # In lowest terms, the elements of an aligned vector share one condition.
                remaining[condition // condition.step] = None
        return tuple(remaining)

    def bound(self, expr: Expr, upper: bool) -> Expr | None:
        """The greatest or least value, in terms of the names that have no extent."""
        total = Expr.of(expr.offset)
        for monomial, factor in expr.terms.items():
            if not monomial:
                continue
            if len(monomial) > 1 and not all(self.holds(Expr.of(part)) for part in monomial):
                return None
            term = Expr.of(factor)
            for part in monomial:
                key = part, upper == (factor > 0)
                if key not in self._bounds:
                    self._bounds[key] = self._bound_of(*key)
                if (limit := self._bounds[key]) is None:
                    return None
                term *= limit
            total += term
        return total

    def simplify(self, expr: Expr) -> Expr:
        """Removes the divisions and remainders that the ranges decide, or that cancel."""
        if not expr.calls():
            return expr
        varying = expr - expr.offset
        if varying not in self._simplest:
            self._simplest[varying] = self._simplify_calls(varying)
        return self._simplest[varying] + expr.offset

    def simplify_where(self, expr: Expr, conditions: Iterable[Expr]) -> Expr:
        """As `simplify`, for a value that matters only where all conditions are at least 0."""
        expr = self.simplify(expr)
        if not expr.calls():
            return expr
        starts, ends = {}, {}
        for condition in conditions:
            if len(names := condition.names.intersection(self.extents)) == 1:
                [name] = names
                slope, variable = condition.coefficient(name), Expr.of(name)
                if slope == -1:
                    ends[name] = condition + variable + 1
                elif slope == 1 and (start := variable - condition).is_constant:
                    starts[name] = start
        if not (bounded := sorted({*starts, *ends})):
            return expr
        sizes = {name: ends.get(name, self.extents[name]) - starts.get(name, 0) for name in bounded}
        shifted = expr.substitute({name: Expr.of(name) + start for name, start in starts.items()})
        simple = self.extended(sizes).simplify(shifted)
        return simple.substitute({name: Expr.of(name) - start for name, start in starts.items()})

    def _simplify_calls(self, expr: Expr) -> Expr:
        expr = expr.rewrite(self._simplify_part)
        remainders = [part for part in expr.factors() if _is_remainder(part)]
        for chosen in [remainders, *([each] for each in remainders if len(remainders) > 1)]:
            expanded = without_remainders(expr, chosen)
            if _outer_calls(expanded) < _outer_calls(expr):
                return self.simplify(expanded)
        return expr

    def _bound_of(self, part: str, upper: bool) -> Expr | None:
        if not isinstance(part, Call):
            if part not in self.extents:
                return Expr.of(part)
            return self.extents[part] - 1 if upper else ZERO
        if part.function == "%":
            return part.right - 1 if upper else ZERO
        left = self.bound(part.left, upper)
        if left is None:
            return None
        if part.function == "//" and part.right.is_constant and (upper or left.is_constant):
            return left // part.right
        if not upper:
            return ZERO if self.holds(part.left) and self.holds(part.right) else None
        if part.function == "min":
            return left
        quotient = (left + 1).divided_exactly(part.right)
        return None if quotient is None else quotient - 1

    def _simplify_part(self, part: str) -> Expr:
        if not isinstance(part, Call):
            return ZERO if self.extents.get(part) == 1 else Expr.of(part)
        if part not in self._simplified:
            left, right = self.simplify(part.left), self.simplify(part.right)
            if part.function == "min":
                self._simplified[part] = CALLS["min"](left, right)
            else:
                self._simplified[part] = self._divide(left, right)[part.function == "%"]
        return self._simplified[part]

    def _divide(self, dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
        whole, rest = dividend.split(divisor)
        for guess in 0, -1:
            if self._below(rest - divisor * guess, divisor):
                return whole + guess, rest - divisor * guess
        for unit in self._units(rest, divisor):
            coarse, fine = rest.split(unit)
            if (smaller := divisor.divided_exactly(unit)) and self._below(fine, unit):
                quotient, remainder = self._divide(coarse, smaller)
                return whole + quotient, remainder * unit + fine
        return divmod(dividend, divisor)

    def _below(self, value: Expr, limit: Expr) -> bool:
        return self.holds(value) and self.holds(limit - 1 - value)

    def _units(self, dividend: Expr, divisor: Expr) -> list[Expr]:
        """The strides in `dividend` that may divide `divisor`."""
        scale = math.gcd(*divisor.terms.values())
        units = (
            Expr({tuple(part for part in monomial if part in divisor.names): math.gcd(each, scale)})
            for monomial, each in dividend.terms.items()
            if monomial
        )
        return [unit for unit in units if unit != ONE]


def without_remainders(expr: Expr, chosen: Iterable[str] | None = None) -> Expr:
    """Writes `x % d` as `x - d * (x // d)`, so that sums of both cancel."""
    expanded = set(expr.factors() if chosen is None else chosen)

    def replace(part: str) -> Expr:
        if isinstance(part, Call) and _is_remainder(part) and part in expanded:
            dividend = without_remainders(part.left) if chosen is None else part.left
            return dividend - part.right * (part.left // part.right)
        return Expr.of(part)

    return expr.rewrite(replace)


def divided_first(expr: Expr) -> Expr:
    """Writes `x % (a * b) // b` as `x // b % a`, which shows the quotient that it goes by."""

    def replace(part: str) -> Expr:
        if isinstance(part, Call) and part.function == "//":
            for inner in part.left.calls()[-1:]:
                times = inner.right.divided_exactly(part.right)
                if _is_remainder(inner) and part.left == Expr.of(inner) and times:
                    return inner.left // part.right % times
        return Expr.of(part)

    return expr.rewrite(replace)


def _outer_calls(expr: Expr) -> int:
    return len({part for part in expr.factors() if isinstance(part, Call)})


def _is_remainder(part: str) -> bool:
    return isinstance(part, Call) and part.function == "%"
