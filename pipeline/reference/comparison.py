"""Whether computed values are right."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from warpfuse.dialects.dtypes import DType, bfloat16, float16, float32, float64
from warpfuse.dialects.graph import Graph
from warpfuse.reference.arithmetic import Array, held, stored
from warpfuse.reference.doubt import Estimate, estimate, rounded
from warpfuse.reference.evaluation import Evaluation

# Other types must be exact.
RELATIVE_ERROR: Mapping[DType, float] = {
    bfloat16: 8e-3,
    float16: 1e-3,
    float32: 2e-5,
    float64: 1e-12,
}
_NEGLIGIBLE = 1e-30


class Mismatch(AssertionError):
    """A computed value is wrong."""


@np.errstate(all="ignore")
def assert_close(got: Any, expected: Any, name: str = "the result", doubt: Any = 0.0) -> int:
    """Raises `Mismatch` unless `got` is right for its type.

    An element may be off by the type's `RELATIVE_ERROR` of its own size plus the mean size, or
    by its `doubt` if that is more. Returns the number of elements for which it is more.
    """
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise Mismatch(f"{name} has shape {got.shape}, not {expected.shape}")
    dtype, tolerance = DType.parse(got.dtype.name), np.zeros(got.shape)
    if dtype.is_float:
        got, expected = got.astype(np.float64), expected.astype(np.float64)
        size = np.where(np.isfinite(expected) & np.isfinite(doubt), abs(expected), 0)
        tolerance = RELATIVE_ERROR.get(dtype, 0) * (size + (size / max(size.size, 1)).sum())
        close = abs(got - expected) <= np.maximum(tolerance, doubt)
        right = close | (got == expected) | (np.isnan(got) & np.isnan(expected))
    else:
        right = got == expected
    if len(wrong := np.argwhere(~(right | np.isinf(doubt)))):
        first = tuple(wrong[0].tolist())
        raise Mismatch(
            f"{name} is wrong in {len(wrong)} of {got.size} elements: "
            f"at {list(first)} it is {got[first]}, not {expected[first]}"
        )
    return int(np.sum(doubt > tolerance + _NEGLIGIBLE))


class Oracle:
    """Evaluates a graph on the arrays as they are now, to check a run of it later."""

    def __init__(
        self, graph: Graph, arrays: Sequence[Any], symbols: Mapping[str, int] | None = None
    ) -> None:
        self.evaluation = Evaluation(graph, arrays, symbols)
        self.results, self.stores = self.evaluation.outputs(
            functools.partial(estimate, self.evaluation)
        )

    def check(self, results: Sequence[Any], arguments: Sequence[Any] = ()) -> float:
        """Raises `Mismatch` unless the results, and what was stored in `arguments`, are right.

        Returns the share of the elements that float32 arithmetic leaves too uncertain for the
        usual tolerance. Those are held to their own error bound.
        """
        graph = self.evaluation.graph
        if len(results) != len(graph.results):
            raise Mismatch(f"there are {len(results)} results, not {len(graph.results)}")
        outputs = [
            (f"result {number}", np.asarray(got), result.dtype)
            for number, (got, result) in enumerate(zip(results, graph.results, strict=True))
        ]
        for store in graph.stores:
            position, places = self.evaluation.destination(store.target)
            got = np.asarray(arguments[position]).ravel()[places]
            outputs.append(
                (f"the write into argument {position}", got, graph.arguments[position].dtype)
            )
        expected = self.results + self.stores
        loose = sum(_check(*output, each) for output, each in zip(outputs, expected, strict=True))
        return loose / max(sum(got.size for _, got, _ in outputs), 1)


@np.errstate(all="ignore")
def _check(name: str, got: Array, dtype: DType, expected: Estimate) -> int:
    if got.dtype != dtype.numpy:
        raise Mismatch(f"{name} is {got.dtype}, not {dtype}")
    if dtype.is_float:
        expected = rounded(expected, functools.partial(held, dtype=dtype))
    return assert_close(got, stored(expected.value, dtype), name, expected.doubt)
