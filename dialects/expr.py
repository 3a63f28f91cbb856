"""Integer expressions over named variables: extents, strides, addresses and guards.

An `Expr` is a polynomial in normal form, so equal polynomials compare equal. Division and
remainder round down, as in Python. Its text is Python syntax, and is how IR and plans store it.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from warpfuse.dialects.arithmetic import read_arithmetic

MAX_PARSED_TERMS = 256  # A short product of sums can have billions.


class Call(str):
    """A factor that is no variable: `//`, `%` or `min`. It hashes and sorts as its text."""

    function: str
    left: Expr
    right: Expr

    def __new__(cls, function: str, left: Expr, right: Expr) -> Call:
        infix = f"({left.bracketed()}{function}{right.bracketed()})"
        call = super().__new__(cls, f"min({left}, {right})" if function == "min" else infix)
        call.function, call.left, call.right = function, left, right
        return call

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.function, self.left, self.right)


type Monomial = tuple[str, ...]
type ExprLike = Expr | int


class Expr:
    """A sum of terms, each an integer times a product of variables and calls."""

    __slots__ = ("_calls", "_hash", "_names", "_text", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in sorted(terms.items()) if factor}
        self._hash: int | None = None
        self._names: frozenset[str] | None = None
        self._calls: tuple[Call, ...] | None = None
        self._text: str | None = None

    @staticmethod
    def of(value: Expr | int | str) -> Expr:
        """Wraps a number, or the name of a variable."""
        return value if isinstance(value, Expr) else _atom(value)

    @staticmethod
    @functools.lru_cache(maxsize=8192)
    def parse(text: str) -> Expr:
        """Reads what `str` wrote. Raises `ValueError` on anything else."""
        return read_arithmetic(text, Expr.of, minimum, _within_limit)

    @property
    def is_constant(self) -> bool:
        return not self.terms or (len(self.terms) == 1 and () in self.terms)

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def names(self) -> frozenset[str]:
        """Every variable, inside calls too."""
        if self._names is None:
            self._names = frozenset().union(*map(_names_in, self.factors()))
        return self._names

    @property
    def step(self) -> int:
        """What the value moves in multiples of; 0 for a constant."""
        return math.gcd(*(factor for monomial, factor in self.terms.items() if monomial))

    def factors(self) -> list[str]:
        return [part for monomial in self.terms for part in monomial]

    def calls(self) -> tuple[Call, ...]:
        """Every call, inner ones first."""
        if self._calls is None:
            outer = [part for part in self.factors() if isinstance(part, Call)]
            nests = ((*call.left.calls(), *call.right.calls(), call) for call in outer)
            self._calls = tuple(itertools.chain.from_iterable(nests))
        return self._calls

    def coefficient(self, name: str) -> Expr | None:
        """How much the value grows per unit of `name`, or None if that is not uniform."""
        slope = {}
        for monomial, factor in self.terms.items():
            rest = list(monomial)
            if name in rest:
                rest.remove(name)
                slope[tuple(rest)] = factor
            if any(name in _names_in(part) for part in rest):
                return None
        return Expr(slope)

    def rewrite(self, replace: Callable[[str], Expr]) -> Expr:
        """Replaces each variable and each outermost call."""
        total: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            term = functools.reduce(operator.mul, map(replace, monomial)) if monomial else ONE
            for new, scale in term.terms.items():
                total[new] = total.get(new, 0) + scale * factor
        return Expr(total)

    def substitute(self, values: Mapping[str, ExprLike]) -> Expr:
        """Replaces variables, all at once."""

        def replace(part: str) -> Expr:
            if not isinstance(part, Call):
                return Expr.of(values.get(part, part))
            return CALLS[part.function](part.left.substitute(values), part.right.substitute(values))

        return self if self.names.isdisjoint(values) else self.rewrite(replace)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """Computes the value. Without `min`, variables may be NumPy arrays."""
        total = 0
        for monomial, term in self.terms.items():
            for part in monomial:
                if isinstance(part, Call):
                    left, right = part.left.evaluate(values), part.right.evaluate(values)
                    term = term * _ON_NUMBERS[part.function](left, right)
                else:
                    term = term * values[part]
            total = total + term
        return total

    def split(self, divisor: ExprLike) -> tuple[Expr, Expr]:
        """Returns `q, r` with `self == q * divisor + r`, where `q` takes the terms that divide."""
        divisor = Expr.of(divisor)
        if len(divisor.terms) != 1:
            return (ONE, ZERO) if self == divisor else (ZERO, self)
        [(needed, scale)] = divisor.terms.items()
        quotient: dict[Monomial, int] = {}
        remainder: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            rest = _without(monomial, needed)
            if rest is not None and factor % scale == 0:
                quotient[rest] = factor // scale
            elif not monomial and not needed:
                quotient[()], remainder[()] = divmod(factor, scale)
            else:
                remainder[monomial] = factor
        return Expr(quotient), Expr(remainder)

    def divided_exactly(self, divisor: ExprLike) -> Expr | None:
        quotient, remainder = self.split(divisor)
        return None if remainder.terms else quotient

    @functools.lru_cache(maxsize=8192)  # noqa: B019  (a value, and the cache is bounded)
    def __divmod__(self, divisor: ExprLike) -> tuple[Expr, Expr]:
        divisor = Expr.of(divisor)
        if not divisor.terms:
            raise ZeroDivisionError(f"{self} is divided by zero")
        whole, rest = self.split(divisor)
        if not rest.terms or (rest.is_constant and divisor.is_constant):
            return whole, rest
        if divisor.is_constant and (common := math.gcd(rest.step, divisor.offset)) > 1:
            coarse, fine = rest.split(common)
            quotient, remainder = divmod(coarse, divisor.offset // common)
            return whole + quotient, remainder * common + fine
        quotient = Expr.of(Call("//", rest, divisor))
        match list(rest.terms.items()):
            case [((Call(function="//") as inner,), 1)]:
                quotient = inner.left // (inner.right * divisor)
        return whole + quotient, Expr.of(Call("%", rest, divisor))

    def __floordiv__(self, divisor: ExprLike) -> Expr:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: ExprLike) -> Expr:
        return divmod(self, divisor)[1]

    def __add__(self, other: ExprLike) -> Expr:
        if not other:
            return self
        total = dict(self.terms)
        for monomial, factor in Expr.of(other).terms.items():
            total[monomial] = total.get(monomial, 0) + factor
        return Expr(total)

    def __mul__(self, other: ExprLike) -> Expr:
        if isinstance(other, int):
            return Expr({monomial: factor * other for monomial, factor in self.terms.items()})
        total: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in other.terms.items():
                monomial = tuple(sorted(left + right))
                total[monomial] = total.get(monomial, 0) + left_factor * right_factor
        return Expr(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: ExprLike) -> Expr:
        return self + -other

    def __rsub__(self, other: ExprLike) -> Expr:
        return -self + other

    def __int__(self) -> int:
        if not self.is_constant:
            raise ValueError(f"{self} is not a constant")
        return self.offset

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self.terms == other.terms
        return isinstance(other, int) and self.is_constant and self.offset == other

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.terms,)  # Without the cached hash, which is this process's alone.

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.offset if self.is_constant else tuple(self.terms.items()))
        return self._hash

    def __repr__(self) -> str:
        if self._text is None:
            text = ""
            for monomial, factor in sorted(self.terms.items(), key=lambda term: not term[0]):
                parts = monomial if abs(factor) == 1 and monomial else (str(abs(factor)), *monomial)
                text += f" {'-' if factor < 0 else '+'} {'*'.join(parts)}"
            self._text = "-" + text[3:] if text.startswith(" -") else text[3:] or "0"
        return self._text

    def bracketed(self) -> str:
        text = str(self)
        return text if text.isalnum() or text in self.factors() else f"({text})"


@functools.lru_cache(maxsize=8192, typed=True)
def _atom(value: int | str) -> Expr:
    return Expr({(value,): 1} if isinstance(value, str) else {(): int(value)})


ZERO, ONE = Expr.of(0), Expr.of(1)


def minimum(left: ExprLike, right: ExprLike) -> Expr:
    left, right = Expr.of(left), Expr.of(right)
    if (gap := right - left).is_constant:
        return left if gap.offset >= 0 else right
    return Expr.of(Call("min", left, right))


def ceil_div(dividend: ExprLike, divisor: int) -> Expr:
    return (Expr.of(dividend) + (divisor - 1)) // divisor


def product(values: Iterable[ExprLike]) -> Expr:
    return functools.reduce(operator.mul, values, ONE)


def dot(left: Iterable[ExprLike], right: Iterable[ExprLike]) -> Expr:
    return sum((Expr.of(a) * b for a, b in zip(left, right, strict=True)), ZERO)


def row_major_strides(shape: Iterable[ExprLike]) -> tuple[Expr, ...]:
    extents = list(shape)
    return tuple(product(extents[axis + 1 :]) for axis in range(len(extents)))


CALLS: Mapping[str, Callable[[Expr, Expr], Expr]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "min": minimum,
}
_ON_NUMBERS: Mapping[str, Callable[[Any, Any], Any]] = {**CALLS, "min": min}


def _names_in(part: str) -> frozenset[str]:
    return part.left.names | part.right.names if isinstance(part, Call) else frozenset([part])


def _without(monomial: Monomial, parts: Monomial) -> Monomial | None:
    rest = list(monomial)
    for part in parts:
        if part not in rest:
            return None
        rest.remove(part)
    return tuple(rest)


def _within_limit(expr: Expr) -> Expr:
    if len(expr.terms) > MAX_PARSED_TERMS:
        raise ValueError(f"an expression is beyond the limit of {MAX_PARSED_TERMS} terms")
    return expr
