"""What is measured: each workload at the sizes of real models, or at sizes drawn from a seed."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warpfuse import TensorSpec
from warpfuse.dialects.dtypes import DType, bfloat16, float16, float32, int64
from warpfuse.tools.benchmark import fusions
from warpfuse.tracing import Trace, trace


class Input(NamedTuple):
    """Standard normal values; `positive` ones lie in [0.5, 1.5); integers index the first input."""

    shape: tuple[int, ...]
    dtype: DType
    positive: bool = False


@dataclass(frozen=True)
class Case:
    """`workload` names a function of `references.py`, and of `fusions.py` unless it trains."""

    family: str
    workload: str
    inputs: tuple[Input, ...]

    @property
    def name(self) -> str:
        shown = self.inputs[: 2 if self.family == "matmul" else 1]
        shapes = ",".join("x".join(map(str, each.shape)) for each in shown)
        dtype = self.inputs[0].dtype
        return f"{self.workload}[{shapes}]" + ("" if dtype is bfloat16 else f"/{dtype}")

    @property
    def trains(self) -> bool:
        """Runs forward and backward through autograd. The last input is the result's gradient."""
        return self.family == "autograd"

    @property
    def specs(self) -> list[TensorSpec]:
        return [TensorSpec(each.shape, each.dtype) for each in self.inputs]

    def traced(self) -> Trace:
        return trace(getattr(fusions, self.workload), *self.specs)


# Each letter is an input of an m × n case.
_INPUTS: Mapping[str, Callable[[int, int, DType], Input]] = {
    "x": lambda m, n, dtype: Input((m, n), dtype),
    "X": lambda m, n, dtype: Input((m, 2 * n), dtype),
    "w": lambda m, n, dtype: Input((n,), dtype),
    "s": lambda m, n, dtype: Input((m, 1), float32, positive=True),
    "k": lambda m, n, dtype: Input((), float32, positive=True),
    "t": lambda m, n, dtype: Input((m,), int64),
}
_MATRIX = (
    ("pointwise", "bias_gelu", "xw"),
    ("pointwise", "swiglu", "X"),
    ("reduction", "row_sum", "x"),
    ("reduction", "column_sum", "x"),
    ("reduction", "bias_relu_bwd", "xxw"),
    ("norm", "rmsnorm", "xw"),
    ("norm", "add_rmsnorm", "xxw"),
    ("norm", "rmsnorm_fp8", "xw"),
    ("norm", "layernorm", "xww"),
    ("norm", "softmax", "x"),
    ("norm", "softmax_bwd", "xx"),
    ("norm-bwd", "rmsnorm_bwd", "xxws"),
    ("norm-bwd", "layernorm_bwd", "xxwss"),
    ("transpose", "transpose_add", "xx"),
    ("transpose", "cast_transpose_fp8", "xk"),
)
_VOCABULARY = (("wide-row", "softmax", "x"), ("wide-row", "cross_entropy_and_grad", "xt"))
_TRAINED_NORMS = (("autograd", "train_rmsnorm", "xwx"), ("autograd", "train_layernorm", "xwwx"))
_TRAINED_LOSS = (("autograd", "train_cross_entropy", "xtk"),)

type _Rows = tuple[tuple[str, str, str], ...]


def _matrix(rows: _Rows, m: int, n: int, dtype: DType = bfloat16) -> list[Case]:
    return [
        Case(family, workload, tuple(_INPUTS[letter](m, n, dtype) for letter in letters))
        for family, workload, letters in rows
    ]


def matrix_case(workload: str, m: int, n: int, dtype: DType = bfloat16) -> Case:
    """A workload on `m` rows of `n` elements."""
    row = next(row for row in _MATRIX + _VOCABULARY if row[1] == workload)
    return _matrix((row,), m, n, dtype)[0]


def _case(family: str, workload: str, dtype: DType, *shapes: tuple[int, ...]) -> Case:
    return Case(family, workload, tuple(Input(shape, dtype) for shape in shapes))


def _rope(batch: int, length: int, heads: int, width: int, dtype: DType = bfloat16) -> Case:
    angles = length, width
    return _case("pointwise", "rope", dtype, (batch, length, heads, width), angles, angles)


def _batchnorm(m: int, n: int, dtype: DType = bfloat16) -> Case:
    return _case("norm", "batchnorm_relu", dtype, (m, n), (n,), (n,))


def _groupnorm(batch: int, channels: int, pixels: int, dtype: DType = bfloat16) -> Case:
    scale = 32, channels, 1
    return _case("norm", "groupnorm_silu", dtype, (batch, 32, channels, pixels), scale, scale)


def _matmuls(m: int, n: int, k: int, dtype: DType = bfloat16) -> list[Case]:
    thirds = {"linear_gelu": (n,), "linear_residual": (m, n), "gated_mlp": (n, k)}
    return [_case("matmul", name, dtype, (m, k), (n, k), third) for name, third in thirds.items()]


CASES = (
    *_matrix(_MATRIX, 16384, 4096),
    *_matrix(_MATRIX, 4096, 14336),
    *_matrix(_VOCABULARY, 4096, 50257),
    *_matrix(_VOCABULARY, 2048, 128256),
    _rope(4, 4096, 32, 128),
    _batchnorm(200704, 256),
    _groupnorm(16, 20, 4096),
    *_matmuls(8192, 4096, 4096),
    *_matmuls(16384, 3072, 768),
    *_matrix(_TRAINED_NORMS, 16384, 4096),
    *_matrix(_TRAINED_LOSS, 4096, 50257),
)


def fresh_cases(seed: int) -> list[Case]:
    """Every workload once, with 64 to 400,000 rows of 128 to 150,000 elements of a drawn type.

    Of the three matmuls, one has a small M and one a small K.
    """
    draw = random.Random(seed)

    def between(low: float, high: float, multiple: int = 1) -> int:
        drawn = math.exp(draw.uniform(math.log(low), math.log(high)))
        return max(math.ceil(low / multiple), int(drawn / multiple)) * multiple

    def dtype() -> DType:
        return draw.choice((bfloat16, bfloat16, float16, float32))

    def size(narrowest: int, widest: int) -> tuple[int, int, DType]:
        width = between(narrowest, widest, draw.choice((1, 8, 64, 128)))
        return min(max(between(2e6, 1e8) // width, 64), 400_000), width, dtype()

    def matmul(index: int, rows: tuple[int, int], depths: tuple[int, int]) -> Case:
        multiple = draw.choice((8, 64, 64))
        sides = between(*rows), between(512, 8192, multiple), between(*depths, multiple)
        return _matmuls(*sides, draw.choice((bfloat16, bfloat16, float16, dtype())))[index]

    small_m, small_k = ((1, 256), (512, 8192)), ((1024, 32768), (16, 256))
    forms = draw.sample([small_m, small_k, ((256, 16384), (256, 8192))], 3)
    widths = {
        _MATRIX + _TRAINED_NORMS: (128, 150_000),
        _VOCABULARY + _TRAINED_LOSS: (30_000, 150_000),
    }
    return [
        *(_matrix((row,), *size(*each))[0] for rows, each in widths.items() for row in rows),
        _rope(
            between(1, 9), between(512, 4096), between(8, 41), draw.choice((64, 96, 128)), dtype()
        ),
        _batchnorm(*size(128, 2048)),
        _groupnorm(between(2, 33), between(4, 25), between(16, 65) ** 2, dtype()),
        *(matmul(index, *form) for index, form in enumerate(forms)),
    ]
