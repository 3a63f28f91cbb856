"""Cuts a graph into regions for the compiler, and the operators that PyTorch runs between them.

Time is counted in stages. In each, PyTorch's operators run first and the regions after them, so
the nodes of one stage can be grouped at will. It takes linear time, and equal layers of a model
are cut alike and so share their kernels.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import networkx  # type: ignore[import-untyped]
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from warpfuse.pytorch.mutation import is_write, reads_a_changing_tensor
from warpfuse.pytorch.nodes import base_of, example, is_tensor, operand, users_of_memory
from warpfuse.pytorch.operators import CASTS, MATRIX_PRODUCTS, REDUCTIONS, VIEWS

type Group = tuple[fx.Node, ...]  # A region's nodes in the graph's order, or one of PyTorch's.
type Edges = Mapping[fx.Node, Iterable[fx.Node]]


@dataclass(frozen=True)
class Partition:
    groups: list[Group]  # In the order in which they run.
    fused: set[fx.Node]  # The nodes of regions.
    repeated: set[fx.Node]  # In no group: whoever needs one of these computes it again.
    readers: Mapping[fx.Node, list[fx.Node]]  # Users, seen through the repeated nodes.


def partition(graph: fx.Graph, supported: set[fx.Node], device_type: str) -> Partition:
    repeated = {node for node in supported if _is_free(node, supported, device_type)}
    fused = supported - repeated

    sources: dict[fx.Node, dict[fx.Node, None]] = {}
    for node in graph.nodes:
        behind = (sources[each] if each in repeated else [each] for each in node.all_input_nodes)
        sources[node] = {source: None for each in behind for source in each}
    sources = {node: each for node, each in sources.items() if node not in repeated}

    needs = _with_effects_in_order(sources, fused)
    groups = _groups(needs, _stages(needs, fused), fused)
    return Partition(_in_order(groups, needs), fused, repeated, _inverse(sources))


def _is_free(node: fx.Node, supported: set[fx.Node], device_type: str) -> bool:
    """Whether computing it in each region that uses it never moves more bytes than storing it."""
    is_number_on_host = example(node).device.type != device_type
    if node.target in VIEWS or is_number_on_host:
        return True
    inputs = [example(each) for each in node.all_input_nodes if is_tensor(each)]
    is_cheap = not inputs or (node.target in CASTS and example(node).itemsize >= inputs[0].itemsize)
    return (
        is_cheap
        and supported.issuperset(users_of_memory(node))
        and not reads_a_changing_tensor(node)
    )


def _inverse(edges: Edges) -> dict[fx.Node, list[fx.Node]]:
    inverse: dict[fx.Node, list[fx.Node]] = {node: [] for node in edges}
    for node, others in edges.items():
        for other in others:
            inverse[other].append(node)
    return inverse


def _with_effects_in_order(sources: Edges, fused: set[fx.Node]) -> Edges:
    """A write follows the reads of what it overwrites, and PyTorch's effects keep their order.

    Nothing moves across an operation on streams or events.
    """
    needs: dict[fx.Node, list[fx.Node]] = {}
    last_effect: list[fx.Node] = []
    fence: list[fx.Node] = []
    since_fence: list[fx.Node] = []
    for node, own in sources.items():
        earlier = [*own, *fence]
        if getattr(node.target, "namespace", None) == "streams":
            earlier, fence, since_fence = earlier + since_fence, [node], []
        since_fence.append(node)
        if is_write(node):
            earlier += [each for each in users_of_memory(base_of(operand(node))) if each in needs]
        if node.op == "call_function" and node not in fused and node.is_impure():
            earlier, last_effect = earlier + last_effect, [node]
        needs[node] = list(dict.fromkeys(earlier))
    return needs


def _starts_a_region(node: fx.Node) -> bool:
    """A matmul takes long to compile, so what precedes it must not make each layer's differ."""
    return node.target in MATRIX_PRODUCTS


def _stages(needs: Edges, fused: set[fx.Node]) -> dict[fx.Node, int]:
    """Our nodes wait for their first user, unless they end the graph or shrink their input."""

    def gap(before: fx.Node, after: fx.Node) -> int:
        return int(before in fused and (after not in fused or _starts_a_region(after)))

    stage: dict[fx.Node, int] = {}
    for node, earlier in needs.items():
        stage[node] = max((stage[each] + gap(each, node) for each in earlier), default=0)
    for node, users in reversed(_inverse(needs).items()):
        is_last = not users or any(user.op == "output" for user in users)
        if node in fused and not is_last and node.target not in REDUCTIONS:
            deadlines = {stage[user] - gap(node, user) for user in users}
            # A table that several layers broadcast, such as rotary angles, is no part of the first.
            is_table = len(deadlines) > 1 and not any(
                user in fused and _is_main_input(node, user) for user in users
            )
            stage[node] = max(stage[node], min(deadlines) - is_table)
    return stage


def _groups(needs: Edges, stage: Mapping[fx.Node, int], fused: set[fx.Node]) -> list[Group]:
    """Joins the nodes of a stage that feed each other, or that read all of the same tensor."""
    joined = networkx.utils.UnionFind()
    for node in filter(fused.__contains__, needs):
        for source in needs[node]:
            if source in fused and stage[source] == stage[node]:
                joined.union(node, source)
            elif is_tensor(source) and _is_main_input(source, node) and not _starts_a_region(node):
                joined.union(node, (source, stage[node]))
    groups = defaultdict(list)
    for node in needs:
        groups[joined[node]].append(node)
    return list(map(tuple, groups.values()))


def _is_main_input(source: fx.Node, node: fx.Node) -> bool:
    given, result = example(source), example(node)
    return given.device == result.device and statically_known_true(given.numel() >= result.numel())


def _in_order(groups: list[Group], needs: Edges) -> list[Group]:
    """As near to the graph's own order as the groups allow, which keeps its peak of memory."""
    position = {node: index for index, node in enumerate(needs)}
    group_of = {node: index for index, group in enumerate(groups) for node in group}
    order = networkx.DiGraph()
    order.add_nodes_from(range(len(groups)))
    edges = ((group_of[each], group_of[node]) for node in needs for each in needs[node])
    order.add_edges_from((before, after) for before, after in edges if before != after)
    ranked = networkx.lexicographical_topological_sort(order, lambda at: position[groups[at][-1]])
    return [groups[index] for index in ranked]
