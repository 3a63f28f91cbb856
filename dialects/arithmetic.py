"""Reads integer arithmetic in Python's syntax, without running it."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

_OPERATORS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def read_arithmetic[T](
    text: str,
    leaf: Callable[[int | str], T],
    minimum: Callable[[T, T], T],
    checked: Callable[[T], T],
) -> T:
    """`leaf` gives the value of a number or a name, and `checked` sees each operator's result."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() as given) | ast.Name(given):
                return leaf(given)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return checked(_OPERATORS[type(sign)](value(left), value(right)))
            case ast.Call(ast.Name("min"), [left, right], []):
                return minimum(value(left), value(right))
        raise SyntaxError

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ZeroDivisionError, RecursionError, MemoryError) as error:
        raise ValueError(f"{text[:80]!r} is not an integer expression") from error
