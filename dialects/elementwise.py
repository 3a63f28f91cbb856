"""The upstream operations that may be applied to tensors, element by element.

Integers wrap. A division by zero, a shift by the width or more, and a float that does not fit
its integer type give some value and no fault. `arith.truncf` rounds to nearest even; to e4m3 it
saturates. Comparisons carry a `predicate` attribute, by MLIR's name for it.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

type Kind = Literal["float", "integer", "any"]


class Signature(NamedTuple):
    arity: int
    operands: Kind
    result: Literal["same", "bool", "float", "integer", "any"] = "same"


def _rows(dialect: str, names: str, signature: Signature) -> dict[str, Signature]:
    return {f"{dialect}.{name}": signature for name in names.split()}


ELEMENTWISE: Mapping[str, Signature] = {
    **_rows("arith", "negf", Signature(1, "float")),
    **_rows("arith", "addf subf mulf divf remf", Signature(2, "float")),
    **_rows("arith", "maximumf minimumf maxnumf minnumf", Signature(2, "float")),
    **_rows("math", "absf ceil floor trunc round roundeven sqrt rsqrt cbrt", Signature(1, "float")),
    **_rows("math", "exp exp2 expm1 log log2 log10 log1p erf erfc", Signature(1, "float")),
    **_rows("math", "sin cos tan asin acos atan", Signature(1, "float")),
    **_rows("math", "sinh cosh tanh asinh acosh atanh", Signature(1, "float")),
    **_rows("math", "atan2 copysign powf", Signature(2, "float")),
    **_rows("math", "fma", Signature(3, "float")),
    **_rows("math", "absi", Signature(1, "integer")),
    **_rows("arith", "addi subi muli divsi divui remsi remui", Signature(2, "integer")),
    **_rows("arith", "andi ori xori shli shrsi shrui", Signature(2, "integer")),
    **_rows("arith", "maxsi minsi maxui minui", Signature(2, "integer")),
    **_rows("arith", "cmpf", Signature(2, "float", "bool")),
    **_rows("arith", "cmpi", Signature(2, "integer", "bool")),
    **_rows("arith", "select", Signature(3, "any")),  # The first operand is bool.
    **_rows("arith", "extf truncf", Signature(1, "float", "float")),
    **_rows("arith", "extsi extui trunci", Signature(1, "integer", "integer")),
    **_rows("arith", "sitofp uitofp", Signature(1, "integer", "float")),
    **_rows("arith", "fptosi fptoui", Signature(1, "float", "integer")),
    **_rows("arith", "bitcast", Signature(1, "any", "any")),
}

# In the order of MLIR's enumerations.
PREDICATES: Mapping[str, tuple[str, ...]] = {
    "arith.cmpf": (
        *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
        *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
    ),
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
}
