"""From Dynamo's graph to a function of warpfuse's kernels and PyTorch's operators."""

import contextlib
import functools
import gc
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from warpfuse.dialects.errors import Error
from warpfuse.options import Options
from warpfuse.pytorch import simplify
from warpfuse.pytorch.attention import simplify_attention_masks
from warpfuse.pytorch.decompositions import decompositions
from warpfuse.pytorch.linking import BACKWARD, FORWARD, INFERENCE, NESTED, Linked, Linker, Role
from warpfuse.pytorch.mutation import write_in_place
from warpfuse.pytorch.padding import sum_the_padded_copies
from warpfuse.pytorch.partition import partition
from warpfuse.pytorch.randomness import draw_seeds_together, recompute_masks
from warpfuse.pytorch.support import device_type, supported_nodes

# These call their graphs on plain tensors. Others, such as flex attention, transform them first.
_CONTROL_FLOW = ("cond", "while_loop", "invoke_subgraph")
_TENSORIFY = "TENSORIFY_PYTHON_SCALARS"  # PyTorch's only switch for that pass.


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[torch.Tensor],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="warpfuse", options=...)` calls for each graph."""
    if mode is not None:
        remedy = 'Leave it out. To time candidate kernels, pass options={"autotune": True}.'
        raise Error(None, f"mode={mode!r} is one of Inductor's.", remedy)
    settings = Options.of(options)
    direct: list[Linked] = []

    def for_inference(graph: fx.GraphModule, inputs: Sequence[Any]) -> Linked:
        linked = compile_aten_graph(settings, INFERENCE, graph, inputs)
        if linked.is_all_ours and _needs_no_wrapper(inputs, example_inputs):
            direct.append(linked)
        return linked

    simplify_attention_masks(module)
    with _while_tracing():
        wrapped = aot_autograd(
            decompositions=decompositions(settings, device_type(settings)),
            partition_fn=_split_forward_from_backward,
            fw_compiler=functools.partial(compile_aten_graph, settings, FORWARD),
            bw_compiler=functools.partial(compile_aten_graph, settings, BACKWARD),
            inference_compiler=for_inference,
            keep_inference_input_mutations=True,
        )(module, example_inputs)
    return direct[0].unboxed() if direct else wrapped


@contextlib.contextmanager
def _while_tracing() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # PyTorch would compile in each changing float that it cannot turn into a tensor.
        if _TENSORIFY not in os.environ:
            os.environ[_TENSORIFY] = "0"
            stack.callback(os.environ.pop, _TENSORIFY)
        # `merge_duplicates` does this without importing all of Inductor.
        stack.enter_context(torch._functorch.config.patch(cse=False))
        if gc.isenabled():  # Collections would take a tenth of the time.
            gc.disable()
            stack.callback(gc.enable)
        yield


def _needs_no_wrapper(traced: Sequence[Any], given: Sequence[Any]) -> bool:
    """Whether AOTAutograd's wrapper, which takes as long as a launch, would do nothing."""
    context = torch._guards.TracingContext.try_get()
    # DistributedDataParallel makes the first call with fake tensors, which the wrapper answers.
    if context is None or context.fakify_first_call or len(traced) != len(given):
        return False
    if torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in given):
        return False
    facts: Any = context.fw_metadata
    return (
        not any(map(is_traceable_wrapper_subclass, given))
        and not any(each.mutates_data or each.mutates_metadata for each in facts.input_info)
        and not (facts.num_outputs_aliased or facts.num_intermediate_bases or facts.dynamic_outputs)
        and facts.grad_enabled_mutation is None
    )


def _split_forward_from_backward(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    simplify.drop_idle_views(joint.graph)
    simplify.merge_duplicates(joint.graph)
    simplify.skip_sums_of_one_hot_rows(joint.graph)
    simplify.recompute_inside_normalisations(joint.graph)
    recompute_masks(joint.graph)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def compile_aten_graph(
    options: Options, role: Role, module: fx.GraphModule, example_inputs: Sequence[Any]
) -> Linked:
    # AOTAutograd compiles a backward graph again if it is run with retain_graph.
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    _compile_nested_graphs(options, module, graph)
    simplify.drop_idle_views(graph)
    simplify.merge_duplicates(graph)
    simplify.read_sizes_from_symbols(graph)
    sum_the_padded_copies(graph)
    draw_seeds_together(graph)
    write_in_place(graph, keeps_outputs_for_backward=role.outputs_are_saved)
    graph.eliminate_dead_code()
    cut = partition(graph, supported_nodes(graph, options), device_type(options))
    return Linker(cut, options, role).link(module)


def _compile_nested_graphs(options: Options, module: fx.GraphModule, graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="get_attr"):
        nested = operator.attrgetter(str(node.target))(module)
        users = {getattr(user.target, "__name__", None) for user in node.users}
        if isinstance(nested, fx.GraphModule) and users.issubset(_CONTROL_FLOW):
            node.target = f"{node.target}_compiled"
            if not hasattr(module, node.target):
                linked = compile_aten_graph(options, NESTED, nested, ())
                setattr(module, node.target, linked.unboxed())
