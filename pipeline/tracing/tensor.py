"""The tensor that a traced function sees, and conversions between its types."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

import warpfuse as wf
from warpfuse.dialects.dtypes import DType
from warpfuse.tracing import values
from warpfuse.tracing.checks import DTypeLike, as_dtype, error
from warpfuse.tracing.promotion import computed_as, integer_range, joint_type
from warpfuse.tracing.stores import Memory, replay
from warpfuse.tracing.values import Extents, Value

type Operand = Tensor | float
type Operator = Callable[[Tensor, Operand], Tensor]


def _operator(name: str) -> Operator:
    return lambda self, other: getattr(wf, name)(self, other)


def _operators(name: str) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place operators that stand for `wf.<name>`."""
    plain = _operator(name)

    def in_place(self: Tensor, other: Operand) -> Tensor:
        result = plain(self, other)
        if isinstance(self, WeakFloat):  # A number is rebound, not changed.
            return result
        if result.dtype.is_float and not self.dtype.is_float:
            raise error(
                f"an in-place {name} cannot put a {result.dtype} result in a {self.dtype} tensor.",
                "Assign the result to a name instead: x = x / 2.",
            )
        self[...] = result
        return self

    return plain, lambda self, other: getattr(wf, name)(other, self), in_place


class Tensor:
    """Stands for an array while its function is traced.

    Arithmetic on a narrow float type does not round, so such a tensor's value may be float32.
    Slices, permutations and reshapes are views, as in NumPy: they share their parent's `memory`.
    """

    __slots__ = ("_seen", "_value", "dtype", "memory")
    __array_ufunc__ = None  # Makes a NumPy scalar on the left defer to our reflected operators.

    def __init__(self, value: Value, dtype: DType, memory: Memory | None = None) -> None:
        self.dtype = dtype
        self.memory = memory or Memory(value)
        self._value, self._seen = value, self.memory.contents

    @property
    def value(self) -> Value:
        """What the tensor holds now."""
        self.memory.check_readable()
        return self._place()

    def _place(self) -> Value:
        if self._seen is not self.memory.contents:
            self._value = replay(self._value, self._seen, self.memory.contents)
            self._seen = self.memory.contents
        return self._value

    def view(self, operation: Callable[..., Value], *arguments: Any) -> Tensor:
        return Tensor(operation(self._place(), *arguments), self.dtype, self.memory)

    @property
    def shape(self) -> Extents:
        return self._value.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Tensor:
        if self.ndim != 2:
            raise error(
                f".T needs a matrix, and the shape is {self.shape}.",
                "Use .mT for the last two axes, or wf.permute_dims.",
            )
        return self.mT

    @property
    def mT(self) -> Tensor:
        return wf.matrix_transpose(self)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return wf.equal(self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return wf.not_equal(self, other)

    def __neg__(self) -> Tensor:
        return wf.negative(self)

    def __pos__(self) -> Tensor:
        return wf.positive(self)

    def __abs__(self) -> Tensor:
        return wf.abs(self)

    def __invert__(self) -> Tensor:
        return wf.bitwise_invert(self)

    def __getitem__(self, key: Any) -> Tensor:
        return wf.tracing.indexing.read(self, key)

    def __setitem__(self, key: Any, new: Operand) -> None:
        target = wf.tracing.indexing.view(self, key)
        # An argument holds what its type can. Any other tensor is no result yet: no rounding.
        held = self.dtype if self.memory.position is not None else computed_as(self.dtype)
        new = wf.broadcast_to(wf.asarray(new, dtype=held), target.shape)
        self.memory.write(target._place(), new.value)

    def __len__(self) -> int:
        if not self.shape:
            raise error("a 0-D tensor has no length.", "Use it as it is.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise error(
            "Python control flow cannot depend on a tensor: its values are unknown while tracing.",
            "Choose with wf.where(condition, a, b), and combine conditions with &, | and ~.",
        )

    def __index__(self) -> NoReturn:
        raise error(
            "a tensor cannot become a Python number: its values are unknown while tracing.",
            "Use warpfuse's operations on it, or pass the number as a plain argument.",
        )

    __int__ = __float__ = __index__

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise error(
            "a tensor cannot become a NumPy array: its values are unknown while tracing.",
            "Use warpfuse's operation of the same name.",
        )

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return sys.modules["warpfuse"]

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"


class WeakFloat(Tensor):
    """A Python float that arrives at run time. It is a float64 that promotes as a number does."""

    __slots__ = ()


def as_operand(operand: Any) -> Operand:
    """A tensor or a Python number."""
    if type(operand) in (Tensor, float, int, bool, WeakFloat):
        return operand
    if isinstance(operand, np.generic) and type(operand.item()) in (float, int, bool):
        return operand.item()
    if isinstance(operand, float | int):
        return float(operand) if isinstance(operand, float) else int(operand)
    raise error(
        f"expected a traced tensor or a number, and got {type(operand).__name__}.",
        "Pass every array that the function uses as an argument.",
    )


def as_tensor(operand: Any) -> Tensor:
    operand = as_operand(operand)
    return operand if type(operand) is Tensor else promote(operand, result_type(operand))


def result_type(*operands: Operand | DType) -> DType:
    """The type that tensors, types and Python numbers promote to together."""
    dtypes, numbers = [], []
    for operand in operands:
        if isinstance(operand, DType | np.dtype | type):
            dtypes.append(as_dtype(operand))
        elif type(operand := as_operand(operand)) is Tensor:
            dtypes.append(operand.dtype)
        else:
            numbers.append(0.0 if isinstance(operand, Tensor) else operand)
    return joint_type(dtypes, numbers)


def value_as(operand: Operand, dtype: DType) -> Value:
    """The operand in exactly this type."""
    if isinstance(operand, Tensor):
        return values.convert(operand.value, operand.dtype, dtype)
    if dtype.is_float:
        fits = isinstance(operand, float) or operand.bit_length() < sys.float_info.max_exp
    else:
        fits = dtype.kind == "bool" or (
            abs(operand) < math.inf and int(operand) in integer_range(dtype)
        )
    if not fits:
        raise error(
            f"the number {operand} does not fit in {dtype}.",
            "Convert the tensor to a wider type with wf.astype.",
        )
    return values.constant(operand, dtype)


def promote(operand: Operand, dtype: DType) -> Tensor:
    """Changes the type as arithmetic does, which never rounds to fewer than 32 bits."""
    if isinstance(operand, Tensor) and operand.dtype is dtype:
        return Tensor(operand.value, dtype)
    return Tensor(value_as(operand, computed_as(dtype)), dtype)


def widened(x: Tensor) -> Tensor:
    """`x` in the type that its arithmetic is done in."""
    return promote(x, computed_as(x.dtype))


def astype(x: Tensor, dtype: DTypeLike, /, *, copy: bool = True) -> Tensor:
    """Converts, and rounds to nearest even. Floats truncate to integers; e4m3 saturates."""
    dtype = as_dtype(dtype)
    converted = value_as(as_operand(x), dtype)
    unchanged = isinstance(x, Tensor) and x.dtype is dtype and x.value is converted
    return x if unchanged and not copy else Tensor(converted, dtype)


def bitcast(x: Tensor, dtype: DTypeLike, /) -> Tensor:
    """Reads the bits of each element as another type of the same size."""
    x, dtype = as_tensor(x), as_dtype(dtype)
    if x.dtype.bits != dtype.bits:
        raise error(
            f"cannot read {x.dtype} as {dtype}: they have {x.dtype.bits} and {dtype.bits} bits.",
            "Choose a type of the same size, or convert with wf.astype.",
        )
    value = value_as(x, x.dtype)
    if value.dtype is not dtype.signless:
        value = values.apply("arith.bitcast", value, dtype=dtype)
    return Tensor(value, dtype)
