"""Builds the Python function that runs a cut graph, with as little host time as it can."""

from collections.abc import Callable, Sequence
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from warpfuse.options import Options
from warpfuse.pytorch.mutation import is_written, updated
from warpfuse.pytorch.nodes import (
    base_of,
    example,
    has_tensors,
    is_dense,
    is_static,
    is_tensor,
    operand,
)
from warpfuse.pytorch.operators import VIEWS
from warpfuse.pytorch.partition import Group, Partition
from warpfuse.pytorch.region import FusedRegion, Input, extract

aten = torch.ops.aten

# The same operators behind PyTorch's quicker argument parser.
CUBLAS: dict[Any, Any] = {aten.mm.default: torch.mm, aten.addmm.default: torch.addmm}
_METHODS = {getattr(aten, name).default: name for name in ("t", "permute", "view", "unsqueeze")}
_METHODS[aten._local_scalar_dense.default] = "item"
# What Inductor's code takes its views with: a chain of any length costs a fifth of one ATen call.
_reinterpret = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]
_NUMPY_SCALAR = {torch.SymInt: np.int64, torch.SymFloat: np.float64, torch.SymBool: np.bool_}


class Role(NamedTuple):
    """What a graph's caller promises and expects."""

    inputs_are_guarded: bool  # Then they have the layouts that were traced.
    outputs_are_saved: bool  # For the backward pass.


FORWARD = Role(inputs_are_guarded=True, outputs_are_saved=True)
BACKWARD = Role(inputs_are_guarded=False, outputs_are_saved=False)
INFERENCE = Role(inputs_are_guarded=True, outputs_are_saved=False)
NESTED = Role(inputs_are_guarded=False, outputs_are_saved=True)


class Call:
    """One use of a region. If its inputs' layouts are fixed, it looks at them only once."""

    def __init__(self, fused: FusedRegion, *, layouts_are_fixed: bool) -> None:
        self.fused, self.layouts_are_fixed = fused, layouts_are_fixed

    def run(self, args: Sequence[Any]) -> Any:
        if not self.layouts_are_fixed:
            return self.fused(*args)
        self.run = specialized = self.fused.specialize(args)  # type: ignore[method-assign,assignment]
        return specialized(args)


class Linked:
    """A compiled graph. It takes a list and empties it, so that inputs are freed once used."""

    def __init__(self, attributes: dict[str, Any], graph: fx.Graph, *, is_all_ours: bool) -> None:
        self.attributes, self.graph = attributes, graph
        self.is_all_ours = is_all_ours  # Then neither autocast nor autograd has a say in it.
        self._forward, self._boxed_call = self._generate(fx.graph._BoxedCodeGen()), True

    def __call__(self, args: list[Any]) -> Any:
        return self._forward(args)

    def unboxed(self) -> Callable[..., Any]:
        return self._generate(fx.graph.CodeGen())

    def _generate(self, style: fx.graph.CodeGen) -> Callable[..., Any]:
        self.graph.set_codegen(style)
        return fx.GraphModule(self.attributes, self.graph).forward


class Linker:
    def __init__(self, cut: Partition, options: Options, role: Role) -> None:
        self.cut, self.options, self.role = cut, options, role
        self.graph = fx.Graph()
        self.values: dict[fx.Node, fx.Node] = {}
        self.functions: dict[str, FusedRegion] = {}
        self.calls: dict[str, Call] = {}

    def link(self, module: fx.GraphModule) -> Linked:
        for group in self.cut.groups:
            if group[0] in self.cut.fused:
                self._call_region(group)
            elif group[0].target is updated:
                self.values[group[0]] = self._value(operand(group[0]))
            else:
                self._copy(group[0])
        theirs = (node for node, *_ in self.cut.groups if node not in self.cut.fused)
        is_all_ours = not any(node.op == "call_function" and has_tensors(node) for node in theirs)
        names = (str(node.target) for node in self.graph.find_nodes(op="get_attr"))
        attributes = {name: self.calls.get(name) or attrgetter(name)(module) for name in names}
        return Linked(attributes, self.graph, is_all_ours=is_all_ours)

    def _copy(self, node: fx.Node) -> None:
        copy = self.values[node] = self.graph.node_copy(node, self._value)
        if node.target in _METHODS:
            copy.op, copy.target = "call_method", _METHODS[node.target]
        else:
            copy.target = CUBLAS.get(node.target, node.target)

    def _value(self, node: fx.Node) -> fx.Node:
        """Views are taken when they are first needed."""
        if node not in self.values:
            base = base_of(node)
            is_returned = any(user.op == "output" for user in node.users)
            if not is_returned and self._has_traced_layout(base) and self._has_fixed_layout(node):
                view, offset = example(node), example(base).storage_offset()
                layout = tuple(view.shape), view.stride(), view.storage_offset() - offset
                arguments = self._value(base), *layout
                self.values[node] = self.graph.call_function(_reinterpret, arguments)
            else:
                self._copy(node)
        return self.values[node]

    def _has_traced_layout(self, node: fx.Node) -> bool:
        """PyTorch's kernels do not all give the strides that their tracing rules promise."""
        if node.op == "placeholder":
            return self.role.inputs_are_guarded
        return node.target in CUBLAS or (node in self.cut.fused and is_dense(example(node)))

    def _has_fixed_layout(self, node: fx.Node) -> bool:
        """Whether its shape and strides are certain to be the same on every call."""
        if not is_tensor(node) or not is_static(example(node)):
            return False
        if node.target in VIEWS or node.target is updated:
            return self._has_fixed_layout(operand(node))
        return self._has_traced_layout(node)

    def _call_region(self, group: Group) -> None:
        region, inputs, results = extract(
            group, self.cut, outputs_are_saved=self.role.outputs_are_saved
        )
        if (key := repr(region)) not in self.functions:
            self.functions[key] = FusedRegion(region, self.options)
        is_fixed = all(each.by_value or self._has_fixed_layout(each.node) for each in inputs)
        arguments = list(map(self._argument, inputs))
        device = example(group[-1]).device
        if not any(is_tensor(node) and example(node).device == device for node, _ in inputs):
            # Nothing else would say where the results belong.
            arguments.append(self.graph.call_function(torch.empty, (0,), {"device": device}))
        name = f"region{len(self.calls)}_{region.__name__}"
        self.calls[name] = Call(self.functions[key], layouts_are_fixed=is_fixed)
        call = self.graph.create_node("get_attr", name)
        outcome = self.graph.call_method("run", (call, tuple(arguments)))
        for index, node in enumerate(results):
            self.values[node] = self.graph.call_function(getitem, (outcome, index))

    def _argument(self, given: Input) -> fx.Node:
        value = self._value(given.node)
        if given.by_value:
            return self.graph.call_function(_NUMPY_SCALAR[type(example(given.node))], (value,))
        if self.options.simulate and is_tensor(given.node) and not is_written(given.node):
            return self.graph.call_function(_aligned, (value,))
        return value


def _aligned(tensor: torch.Tensor) -> torch.Tensor:
    """Weights that are mapped from a file can start at any byte, which a GPU's never do."""
    if tensor.data_ptr() % tensor.itemsize == 0 or not tensor.numel():
        return tensor
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided([last + 1], [1]).clone().as_strided(tensor.shape, tensor.stride())
