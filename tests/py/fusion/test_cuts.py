"""`segment` against all ways to cut a small graph.

It may move over 10% more bytes than the leanest cut only where that cut's kernels are slower.
"""

import graphlib
import itertools
import random

import pytest

import warpfuse as wf
from warpfuse import compiler
from warpfuse.dialects.graph import in_order
from warpfuse.passes import segment
from warpfuse.passes.segment.groups import total_time
from warpfuse.passes.segment.placement import Unfusable
from warpfuse.passes.segment.views import VIEWS
from warpfuse.tracing import trace

SIDE = 4096  # Large, so that bytes outweigh launches.
MOVES = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a.T + b,
    lambda a, b: wf.exp(a),
    lambda a, b: wf.sum(a, axis=0, keepdims=True),
    lambda a, b: wf.max(a, axis=1, keepdims=True),
    lambda a, b: a - wf.sum(b, axis=1, keepdims=True),
    lambda a, b: a * wf.max(b, axis=0, keepdims=True),
]


def random_graph(seed):
    rng = random.Random(seed)

    def function(*arguments):
        values, unused = list(arguments), set()
        for _ in range(rng.randint(3, 5)):
            a, b = rng.choice(range(len(values))[-3:]), rng.randrange(len(values))
            values.append(rng.choice(MOVES)(values[a], values[b]))
            unused = unused - {a, b} | {len(values) - 1}
        return [values[index] for index in sorted(unused)]

    specs = [wf.TensorSpec((SIDE, SIDE), rng.choice([wf.bfloat16, wf.float32])) for _ in range(2)]
    return trace(function, *specs, symbolic=()).graph


def size(nodes):
    return sum(int(node.size) * node.dtype.itemsize for node in nodes)


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for index, part in enumerate(rest):
            yield [*rest[:index], [items[0], *part], *rest[index + 1 :]]


def inputs(roots, stored):
    def is_input(node):
        return node.op == "argument" or (node in stored and node not in roots)

    return list(filter(is_input, in_order(roots, stop=is_input)))


def time_of(cuts, kernels, stored):
    """By the compiler's model; None if the kernels cannot be built, or wait for each other."""
    writer = {root: index for index, roots in enumerate(kernels) for root in roots}
    waits = [{writer[x] for x in inputs(roots, stored) if x in writer} for roots in kernels]
    try:
        graphlib.TopologicalSorter(dict(enumerate(waits))).prepare()
        return sum(cuts.group(roots, stored.__contains__).time for roots in kernels)
    except (graphlib.CycleError, Unfusable):
        return None


def cheaper_cuts(cuts, limit):
    """The time of each choice of stored tensors and kernels that moves under `limit` bytes."""
    computed = [node for node in cuts.nodes if node.operands and node.op not in VIEWS]
    optional = [node for node in computed if node not in cuts.outputs]
    outputs = [node for node in cuts.nodes if node in cuts.outputs]
    least = size(outputs) + size(inputs(outputs, ()))
    for count in range(len(optional) + 1):
        for extra in itertools.combinations(optional, count):
            if least + 2 * size(extra) >= limit:  # Each is written, and read at least once.
                continue
            stored = {*outputs, *extra}
            for kernels in partitions([*outputs, *extra]):
                moved = size(stored) + sum(size(inputs(roots, stored)) for roots in kernels)
                if moved < limit and (time := time_of(cuts, kernels, stored)):
                    yield time


def segmented(seed, monkeypatch):
    """The search's state, and the kernels that it chose."""
    found, decide = [], segment._Segmenter.decide

    def spy(self):
        groups, notes = decide(self)
        found.append((self.cuts, groups))
        return groups, notes

    monkeypatch.setattr(segment._Segmenter, "decide", spy)
    compiler.ir_text(random_graph(seed), after="segment")
    return found[0]


@pytest.mark.parametrize("seed", [*range(40), 121])  # The last needs a result to change kernels.
def test_no_faster_cut_moves_ten_percent_fewer_bytes(seed, monkeypatch):
    cuts, groups = segmented(seed, monkeypatch)
    moved = sum(size(each.inputs + each.roots) for each in groups)
    chosen = total_time(groups)
    assert all(time >= chosen for time in cheaper_cuts(cuts, moved / 1.1))
    assert any(cheaper_cuts(cuts, 1.001 * moved))  # The enumeration reaches as good a cut.
