"""A region: some nodes of an ATen graph, as a function that `wf.fuse` can trace."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._prims_common import is_contiguous_or_false

import warpfuse as wf
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Source
from warpfuse.fused import Fused
from warpfuse.pytorch.nodes import (
    example,
    is_dense,
    is_static,
    is_symbolic,
    is_users_cast,
    operand,
    origin_of,
    source_of,
)
from warpfuse.pytorch.operators import CASTS, RULES, VIEWS
from warpfuse.pytorch.partition import Group, Partition
from warpfuse.pytorch.rules import OUR_TYPE, Number, clone
from warpfuse.pytorch.simplify import canonical_order
from warpfuse.tracing import Tensor, Trace, located, promote, trace

aten = torch.ops.aten

# These take a number as a `Scalar`, yet need to know it when they are traced.
_NUMBERS_ARE_CONSTANTS = (aten.arange, aten.var, aten.addmm, aten.baddbmm, aten.addmv)


@dataclass(frozen=True)
class Slot:
    """Stands for an input or for a step's value; the inputs are numbered first."""

    index: int
    is_number: bool = False


class Input(NamedTuple):
    node: fx.Node
    by_value: bool = False  # A symbolic number that is an operand, not an extent or a position.


@dataclass(frozen=True)
class Step:
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dtype: DType
    is_stored: bool  # Then it is rounded, so that its readers here agree with those elsewhere.
    is_silent_cast: bool  # It changes the type and does not round.
    source: Source | None = field(repr=False)


@dataclass(frozen=True)
class Output:
    slot: Slot
    order: tuple[int, ...]  # The axes, from the innermost.
    strides: tuple[int, ...] | None  # If they are known before the call.

    def strides_for(self, shape: Sequence[int]) -> tuple[int, ...]:
        strides, step = [0] * len(shape), 1
        for axis in self.order:
            strides[axis], step = step, step * max(shape[axis], 1)
        return self.strides or tuple(strides)


@dataclass(frozen=True, eq=False)
class Region:
    """Holds no nodes and no shapes of inputs. Its `repr` tells it from every other region."""

    arity: int
    steps: tuple[Step, ...]
    outputs: tuple[Output, ...]
    __name__: str

    def __call__(self, *inputs: Any) -> tuple[Tensor, ...]:
        values, writes = list(inputs[: self.arity]), []

        def filled(each: Any) -> Any:
            if not isinstance(each, Slot):
                return each
            value = values[each.index]
            return Number(value.value, value.dtype) if each.is_number else value

        for step in self.steps:
            args, kwargs = fx.node.map_aggregate((step.args, step.kwargs), filled)
            with located(step.source):
                if step.operator is aten.copy_.default:
                    writes.append((args[0], wf.asarray(args[1], copy=True)))
                    values.append(None)
                else:
                    values.append(_apply(step, args, kwargs))
        results = [wf.asarray(values[output.slot.index], copy=True) for output in self.outputs]
        for target, value in writes:  # Last, because no step may see them.
            target[...] = value
        return tuple(results)


class FusedRegion(Fused):
    """Gives its results the strides that they have in PyTorch."""

    function: Region

    def trace(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Trace:
        strides: list[tuple[int, ...]] = []

        def noting_strides(*inputs: Any) -> Any:
            results = function(*inputs)
            pairs = zip(self.function.outputs, results, strict=True)
            strides.extend(output.strides_for(result.shape) for output, result in pairs)
            return results

        return trace(noting_strides, *args, result_strides=strides, name=self.function.__name__)


def _apply(step: Step, args: Any, kwargs: Any) -> Tensor:
    rule = clone if step.is_silent_cast else RULES[step.operator]
    result = rule(step.dtype, *args, **kwargs)
    if step.is_stored:
        return wf.astype(result, step.dtype)
    return result if result.dtype is step.dtype else promote(result, step.dtype)


def extract(
    group: Group, cut: Partition, *, outputs_are_saved: bool
) -> tuple[Region, list[Input], list[fx.Node]]:
    """The region for a group, what it takes, and what it gives."""
    members = set(group)
    nodes = dict.fromkeys(canonical_order(_with_repeated_operands(group, cut.repeated)))
    inputs = [
        each for node in nodes for each in _inputs_of(node).values() if each.node not in nodes
    ]
    inputs = list(dict.fromkeys(inputs))
    values = [*inputs, *map(Input, nodes)]
    slots = {each: Slot(index, each.by_value) for index, each in enumerate(values)}

    outside = {
        node: [reader for reader in cut.readers[node] if reader not in members]
        for node in nodes
        if node in members and node.target is not aten.copy_.default
    }
    results = [node for node, readers in outside.items() if readers]
    stored = {
        node
        for node in results
        if outputs_are_saved or any(reader.op != "output" for reader in outside[node])
    }
    steps = tuple(_step(node, slots, node in stored) for node in nodes)
    outputs = tuple(_output(slots[Input(node)], example(node)) for node in results)
    return (
        Region(len(inputs), steps, outputs, _name([node for node in nodes if node in members])),
        inputs,
        results,
    )


def _with_repeated_operands(group: Group, repeated: Collection[fx.Node]) -> dict[fx.Node, None]:
    members = set(group)

    def is_computed_here(node: fx.Node) -> bool:
        if node.target in VIEWS and node in repeated:
            return is_computed_here(operand(node))
        return node in members or node in repeated

    def belongs(node: fx.Node) -> bool:
        # A position that differs between layers or between calls is better part of an address.
        is_fixed = node.target is not aten.select.int and len(node.all_input_nodes) == 1
        return is_computed_here(node) or (node in repeated and is_fixed)

    nodes: dict[fx.Node, None] = {}

    def visit(node: fx.Node) -> None:
        for each in node.all_input_nodes:
            if each not in nodes and each in repeated and belongs(each):
                visit(each)
        nodes[node] = None

    for node in group:
        visit(node)
    return nodes


def _inputs_of(node: fx.Node) -> dict[fx.Node, Input]:
    assert isinstance(node.target, torch._ops.OpOverload)
    parameters = node.target._schema.arguments
    given = dict(zip((each.name for each in parameters), node.args, strict=False)) | node.kwargs
    operands = [
        given.get(each.name)
        for each in parameters
        if str(each.type) in ("Tensor", "number", "Optional[number]")
        and node.target.overloadpacket not in _NUMBERS_ARE_CONSTANTS
    ]
    shapes: list[fx.Node] = []
    fx.node.map_arg([each for each in given.values() if isinstance(each, list)], shapes.append)
    return {
        each: Input(each, by_value=is_symbolic(each) and each in operands and each not in shapes)
        for each in node.all_input_nodes
    }


def _step(node: fx.Node, slots: dict[Input, Slot], is_stored: bool) -> Step:
    own: dict[fx.Node, Any] = {each: slots[given] for each, given in _inputs_of(node).items()}
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), own.__getitem__)
    is_silent = node.target in CASTS and not is_users_cast(node)
    dtype = OUR_TYPE[example(node).dtype]
    return Step(node.target, args, kwargs, dtype, is_stored, is_silent, source_of(node))


def _output(slot: Slot, tensor: torch.Tensor) -> Output:
    order = list(reversed(range(tensor.ndim)))
    if not is_contiguous_or_false(tensor):
        order.sort(key=lambda axis: (_typical(tensor.stride()[axis]), _typical(tensor.shape[axis])))
    is_known = is_static(tensor) and is_dense(tensor)
    return Output(slot, tuple(order), tensor.stride() if is_known else None)


def _typical(number: Any) -> int:
    """Its value in the traced call, with 1024 for any size that depends on data."""
    if isinstance(number, int):
        return number
    expression = number.node.expr.xreplace(number.node.shape_env.backed_var_to_val)
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, 1024)))


def _name(nodes: Sequence[fx.Node]) -> str:
    """What profilers show: the first few of the user's operators."""
    names = dict.fromkeys(origin_of(node).strip("_").removeprefix("native_") for node in nodes)
    return "_".join(list(names)[:4])
