"""How a row of the elementwise table becomes operations."""

from collections.abc import Callable
from dataclasses import dataclass

from warpfuse.dialects.dtypes import E4M3_MAX, DType, bool_, float32, float64
from warpfuse.tracing import values
from warpfuse.tracing.checks import broadcast_shapes, error
from warpfuse.tracing.promotion import computed_as
from warpfuse.tracing.tensor import (
    Operand,
    Tensor,
    WeakFloat,
    as_operand,
    promote,
    result_type,
    value_as,
)

# An upstream operation, with its predicate after a space, or a formula of other functions.
type Rule = str | Callable[..., Tensor] | None


@dataclass(frozen=True)
class Function:
    """An elementwise function, with a rule for each kind of type that it takes.

    Operands are promoted and broadcast first, and narrow floats are widened. A function of floats
    alone takes other types as float32. The `signed` rule is also the default for `unsigned`.
    """

    name: str
    arity: int
    floats: Rule = None
    signed: Rule = None
    unsigned: Rule = None
    bools: Rule = None
    compares: bool = False

    def __call__(self, *given: Operand) -> Tensor:
        if len(given) != self.arity:
            raise error(
                f"{self.name} takes {self.arity} operand{'s' * (self.arity > 1)}, "
                f"and got {len(given)}.",
                "Give each by position. It returns a new tensor, and has no `out`.",
            )
        operands = [as_operand(operand) for operand in given]
        kinds = set(map(type, operands))
        if WeakFloat in kinds and Tensor not in kinds:
            result = self(*(promote(operand, float64) for operand in operands))
            return WeakFloat(result.value, float64) if result.dtype is float64 else result
        dtype = result_type(*operands)
        if not (dtype.is_float or self.signed or self.bools):
            dtype = float32
        rule = self._rule(dtype)
        if self.compares and dtype.is_narrow_float:
            operands = _with_numbers_as_stored(operands, dtype)
        inputs = aligned(operands, computed_as(dtype), self.name)
        if isinstance(rule, str):
            op, _, predicate = rule.partition(" ")
            if predicate:
                return Tensor(values.apply(op, *inputs, dtype=bool_, predicate=predicate), bool_)
            return Tensor(values.apply(op, *inputs), dtype)
        result = rule(*(Tensor(value, computed_as(dtype)) for value in inputs))
        return Tensor(result.value, bool_ if result.dtype is bool_ else dtype)

    def _rule(self, dtype: DType) -> str | Callable[..., Tensor]:
        rules = {
            "float": self.floats,
            "signed": self.signed,
            "unsigned": self.unsigned or self.signed,
            "bool": self.bools,
        }
        if rule := rules[dtype.kind]:
            return rule
        kinds = " or ".join(kind for kind, rule in rules.items() if rule)
        raise error(
            f"{self.name} does not take {dtype}.", f"Convert to a {kinds} type with wf.astype."
        )

    def __repr__(self) -> str:
        return f"<function warpfuse.{self.name}>"


def aligned(operands: list[Operand], dtype: DType, verb: str) -> list[values.Value]:
    """The operands in one type and one shape."""
    converted = [value_as(operand, dtype) for operand in operands]
    if len({value.shape for value in converted}) == 1:
        return converted
    shape = broadcast_shapes(*(value.shape for value in converted), verb=verb)
    return [values.broadcast(value, shape) for value in converted]


def _with_numbers_as_stored(operands: list[Operand], dtype: DType) -> list[Operand]:
    """Rounds a number that is compared with rounded values, so that `x == 0.1` can hold."""
    if any(type(each) is Tensor and each.value.dtype is not dtype for each in operands):
        return operands
    # Past the type's range the exact number compares right, and e4m3 would saturate it.
    return [
        each
        if dtype.bits == 8 and not isinstance(each, Tensor) and abs(each) > E4M3_MAX
        else Tensor(value_as(each, dtype), dtype)
        for each in operands
    ]


def comparison(name: str, floats: str, signed: str, unsigned: str) -> Function:
    """A row for a comparison, from MLIR's predicates."""
    rules = f"arith.cmpf {floats}", f"arith.cmpi {signed}", f"arith.cmpi {unsigned}"
    return Function(name, 2, *rules, bools=rules[-1], compares=True)


def of_truth(name: str, arity: int, formula: Callable[..., Tensor]) -> Function:
    """A row for a logical function, to which any nonzero value is true."""

    def rule(*operands: Tensor) -> Tensor:
        return formula(*(Tensor(value_as(operand, bool_), bool_) for operand in operands))

    return Function(name, arity, rule, rule, bools=rule)
