"""Matches arrays against the facts that a plan was compiled for."""

from collections.abc import Iterator, Mapping, Sequence

from warpfuse.dialects.errors import Error
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.plan import Buffer, Parameter, Plan
from warpfuse.runtime.views import ALLOCATION_ALIGN, View, alignment


def buffers_of(plan: Plan, *roles: str) -> list[Buffer]:
    return [buffer for buffer in plan.buffers if buffer.role in roles]


def inputs_of(plan: Plan) -> list[Buffer]:
    return buffers_of(plan, "argument", "number")


def buffer_behind(parameter: Parameter) -> str | None:
    return parameter.tensor_map.buffer if parameter.tensor_map else parameter.buffer


def broken_guard(plan: Plan, symbols: Mapping[str, int]) -> Expr | None:
    return next((guard for guard in plan.guards if guard.evaluate(symbols) < 0), None)


def guard_in_words(guard: Expr) -> str:
    """`rows - 64` reads "rows >= 64", and `-(rows % 8)` reads "(rows%8) <= 0"."""
    gains = Expr({term: factor for term, factor in guard.terms.items() if factor > 0})
    losses = gains - guard
    return f"{losses} <= {gains}" if gains.is_constant else f"{gains} >= {losses}"


def bind(plan: Plan, views: Sequence[View], examples: Mapping[str, int]) -> dict[str, int]:
    """The symbols' values for these arrays. A symbol that none of them fixes keeps its example."""
    inputs = list(zip(inputs_of(plan), views, strict=False))  # The runtime supplies the rest.
    for buffer, view in inputs:
        if view.dtype is not buffer.dtype:
            raise mismatch(buffer, f"is {view.dtype}, not {buffer.dtype}")
        if len(view.shape) != len(buffer.shape):
            raise mismatch(buffer, f"has shape {view.shape}, not {buffer.shape}")
    symbols = {**examples, **_solve([pair for each in inputs for pair in _equations(*each)])}
    for buffer, view in inputs:
        expected = View.of_buffer(buffer, symbols)
        if expected.shape != view.shape:
            raise mismatch(buffer, f"has shape {view.shape}, not {expected.shape}")
        if any(known.evaluate(symbols) != real for known, real in _equations(buffer, view)):
            raise mismatch(buffer, f"has strides {view.strides}, not {expected.strides}")
        if any(symbols[name] < 1 for extent in buffer.shape for name in extent.names):
            raise mismatch(buffer, f"has shape {view.shape}, but a symbolic extent is at least 1")
        if any(symbols[name] < 0 for stride in buffer.strides for name in stride.names):
            raise mismatch(buffer, f"has strides {view.strides}, but an unknown one is at least 0")
    return symbols


def check_alignment(buffer: Buffer, view: View, address: int) -> None:
    needed = min(max(buffer.align, buffer.dtype.itemsize), ALLOCATION_ALIGN)
    if view.size and alignment(address) < needed:
        raise mismatch(buffer, f"is aligned to {alignment(address)} bytes, not {needed}")


def mismatch(buffer: Buffer, difference: str) -> Error:
    cause = f"Argument {buffer.name} is not what the program was compiled for: it {difference}."
    return Error(None, cause, "Compile for these arrays, or call the fused function, which does.")


def _equations(buffer: Buffer, view: View) -> Iterator[tuple[Expr, int]]:
    yield from zip(buffer.shape, view.shape, strict=True)
    if view.size:
        axes = zip(view.shape, buffer.strides, view.strides, strict=True)
        yield from ((known, real) for extent, known, real in axes if extent > 1)


def _solve(equations: list[tuple[Expr, int]]) -> dict[str, int]:
    """Takes each symbol from an equation in which it is the only unknown. `bind` checks them."""
    symbols: dict[str, int] = {}
    solved = -1
    while solved < len(symbols):
        solved = len(symbols)
        for expression, value in equations:
            if len(unknown := expression.names.difference(symbols)) == 1:
                [name] = unknown
                at_zero, at_one = (expression.evaluate({**symbols, name: x}) for x in (0, 1))
                if slope := at_one - at_zero:
                    symbols[name] = (value - at_zero) // slope
    return symbols
