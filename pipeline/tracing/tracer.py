"""Runs a Python function on stand-ins for its arrays, and keeps what it computes."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from warpfuse.dialects.dtypes import float64, int64
from warpfuse.dialects.errors import Source
from warpfuse.dialects.graph import Graph
from warpfuse.tracing import values
from warpfuse.tracing.abstraction import Returned, abstract
from warpfuse.tracing.checks import error, located
from warpfuse.tracing.complaints import explained
from warpfuse.tracing.spec import TensorSpec, dense_strides
from warpfuse.tracing.stores import Memory
from warpfuse.tracing.structure import Rebuild, flatten
from warpfuse.tracing.tensor import Tensor, WeakFloat, value_as


@dataclass(frozen=True)
class Trace:
    graph: Graph
    key: str  # Equal for calls whose graphs differ only in their symbols' values.
    needs_seed: bool  # If so, the graph's last argument is a seed that the caller must supply.
    written: tuple[int, ...]  # The positions of the arguments that it writes into.
    origins: tuple[int | None, ...]  # For each returned tensor, the written argument that it is.
    rebuild: Rebuild

    def pack(self, results: Sequence[Any], arguments: Sequence[Any] = ()) -> Any:
        """What the function returns, from the arrays of the graph's results and arguments."""
        fresh = iter(results)
        return self.rebuild([next(fresh) if at is None else arguments[at] for at in self.origins])


def trace(
    function: Callable[..., Any],
    *args: Any,
    keywords: Mapping[str, Any] | None = None,
    result_strides: Sequence[Sequence[int] | None] | None = None,
    symbolic: Collection[tuple[int, int]] | None = None,
    name: str | None = None,
) -> Trace:
    """Calls `function` with a tensor for each `TensorSpec`, and other arguments as they are.

    Results are row-major unless `result_strides` says otherwise. `symbolic` lists the axes that
    may become symbols, as (position among the tensors, axis); by default the outer ones may.
    """
    specs, with_tensors = flatten((args, dict(keywords or {})), lambda x: isinstance(x, TensorSpec))
    recording = values.Recording()
    token = values.RECORDING.set(recording)
    try:
        with located(_definition(function)):
            tensors = _arguments(specs)
        positional, named = with_tensors(tensors)
        outcome = function(*positional, **named)
        with located(_definition(function)):
            results, rebuild = flatten(outcome, _is_result)
            written = {id(x): position for position, x in enumerate(tensors) if x.memory.writes}
            if any(specs[position].by_value for position in written.values()):
                raise error(
                    "the function writes into a number that was passed by value.",
                    "Write n = n + 1 in place of n += 1, or pass an array on the device.",
                )
            origins = tuple(written.get(id(x)) for x in results)
            layouts = zip(results, result_strides or [None] * len(results), strict=True)
            returned = [_returned(x, strides) for x, strides in layouts if id(x) not in written]
    except (AttributeError, TypeError) as fault:
        raise explained(fault) from fault
    finally:
        values.RECORDING.reset(token)
    if recording.seed:
        specs.append(TensorSpec((), int64))
    graph, key = abstract(
        re.sub(r"\W+", "_", name or getattr(function, "__name__", ""), flags=re.ASCII).strip("_")
        or "fused",
        list(zip(recording.arguments, specs, strict=True)),
        returned,
        [write for tensor in tensors for write in tensor.memory.writes],
        symbolic,
    )
    needs_seed = recording.seed is not None
    return Trace(graph, key, needs_seed, tuple(written.values()), origins, rebuild)


def _definition(function: Callable[..., Any]) -> Source | None:
    code = getattr(function, "__code__", None)
    return Source(code.co_filename, code.co_firstlineno) if code else None


def _arguments(specs: Sequence[TensorSpec]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for position, spec in enumerate(specs):
        value = values.argument(spec.shape, spec.dtype)
        kind = WeakFloat if spec.by_value and spec.dtype is float64 else Tensor
        tensors.append(kind(value, spec.dtype, Memory(value, position)))
    for tensor, spec in zip(tensors, specs, strict=True):
        if not all(position in range(len(specs)) for position in spec.overlaps):
            raise error(
                f"overlaps={spec.overlaps} names a tensor argument that does not exist.",
                f"Give positions from 0 to {len(specs) - 1}.",
            )
        others = [tensors[position] for position in spec.overlaps]
        tensor.memory.aliases = tuple(other.memory for other in others if other is not tensor)
    return tensors


def _is_result(item: Any) -> bool:
    if item is None or isinstance(item, Tensor | int | float | str):
        return isinstance(item, Tensor)
    raise error(
        f"a fused function cannot return {type(item).__name__}.",
        "Return tensors, alone or in tuples, lists and dicts.",
    )


def _returned(tensor: Tensor, strides: Sequence[int] | None) -> Returned:
    with located(tensor.value.source):
        rounded = value_as(tensor, tensor.dtype)
    return Returned(rounded, tensor.dtype, strides or dense_strides(tensor.shape))
