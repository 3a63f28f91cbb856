"""From Dynamo's graph to a function of warpfuse's kernels and PyTorch's operators."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from warpfuse.dialects.errors import Error
from warpfuse.options import Options
from warpfuse.pytorch import simplify
from warpfuse.pytorch.attention import simplify_attention_masks
from warpfuse.pytorch.decompositions import decompositions
from warpfuse.pytorch.linking import Linker
from warpfuse.pytorch.mutation import write_in_place
from warpfuse.pytorch.padding import sum_the_padded_copies
from warpfuse.pytorch.partition import partition
from warpfuse.pytorch.randomness import draw_seeds_together, recompute_masks
from warpfuse.pytorch.support import device_type, supported_nodes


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
    simplify_attention_masks(module)
    return aot_autograd(
        decompositions=decompositions(settings, device_type(settings)),
        partition_fn=_split_forward_from_backward,
        fw_compiler=functools.partial(compile_aten_graph, settings, "forward"),
        bw_compiler=functools.partial(compile_aten_graph, settings, "backward"),
        inference_compiler=functools.partial(compile_aten_graph, settings, "inference"),
        keep_inference_input_mutations=True,
    )(module, example_inputs)


def _split_forward_from_backward(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    simplify.drop_idle_views(joint.graph)
    simplify.merge_duplicates(joint.graph, [torch.ops.aten.constant_pad_nd.default])
    simplify.skip_sums_of_one_hot_rows(joint.graph)
    simplify.recompute_inside_normalisations(joint.graph)
    recompute_masks(joint.graph)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def compile_aten_graph(
    options: Options, role: str, module: fx.GraphModule, example_inputs: Sequence[Any]
) -> Callable[[list[Any]], Any]:
    # AOTAutograd compiles a backward graph again if it is run with retain_graph.
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    simplify.drop_idle_views(graph)
    simplify.merge_duplicates(graph)
    simplify.read_sizes_from_symbols(graph)
    sum_the_padded_copies(graph)
    draw_seeds_together(graph)
    write_in_place(graph, keeps_outputs_for_backward=role == "forward")
    graph.eliminate_dead_code()
    cut = partition(graph, supported_nodes(graph, options), device_type(options))
    return Linker(cut, options, role).link(module)
