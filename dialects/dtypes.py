"""Element types."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and fp8)
import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. `name` is NumPy's and PyTorch's; `mlir` is the signless type in IR."""

    name: str
    mlir: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    itemsize: int

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_narrow_float(self) -> bool:
        """Stored in fewer than 32 bits, and computed in float32."""
        return self.is_float and self.itemsize < 4

    @property
    def bits(self) -> int:
        return 1 if self.kind == "bool" else 8 * self.itemsize

    @property
    def signless(self) -> DType:
        """The type that stands for this one inside IR, where operations carry the sign."""
        return BY_MLIR_NAME[self.mlir]

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @staticmethod
    def parse(named: object) -> DType:
        """From a name, or from NumPy's or PyTorch's type of that name."""
        if (name := type_name(named)) not in BY_NAME:
            raise ValueError(f"{name!r} is not one of the types {', '.join(BY_NAME)}")
        return BY_NAME[name]

    def __eq__(self, other: object) -> bool:
        """Also with a namesake, or `x.dtype == torch.float32` would silently be false."""
        return self is other if isinstance(other, DType) else self.name == type_name(other)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return DType.parse, (self.name,)  # Types compare by identity, so a copy is the original.


def type_name(dtype: object) -> str:
    """What NumPy's, PyTorch's or our own type is called."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


ALL = (
    bool_ := DType("bool", "i1", "bool", 1),
    int8 := DType("int8", "i8", "signed", 1),
    int16 := DType("int16", "i16", "signed", 2),
    int32 := DType("int32", "i32", "signed", 4),
    int64 := DType("int64", "i64", "signed", 8),
    uint8 := DType("uint8", "i8", "unsigned", 1),
    uint16 := DType("uint16", "i16", "unsigned", 2),
    uint32 := DType("uint32", "i32", "unsigned", 4),
    uint64 := DType("uint64", "i64", "unsigned", 8),
    float8_e4m3fn := DType("float8_e4m3fn", "f8E4M3FN", "float", 1),
    float8_e5m2 := DType("float8_e5m2", "f8E5M2", "float", 1),
    float16 := DType("float16", "f16", "float", 2),
    bfloat16 := DType("bfloat16", "bf16", "float", 2),
    float32 := DType("float32", "f32", "float", 4),
    float64 := DType("float64", "f64", "float", 8),
)
BY_NAME = {dtype.name: dtype for dtype in ALL}
BY_MLIR_NAME = {dtype.mlir: dtype for dtype in ALL if dtype.kind != "unsigned"}

E4M3_MAX = 448.0  # Where a cast to `float8_e4m3fn` saturates.
