import pytest
from fusion.random_graphs import Generator, make

from warpfuse.compiler import ir_text, read_graph
from warpfuse.dialects.dtypes import float32, float64
from warpfuse.dialects.elementwise import ELEMENTWISE
from warpfuse.dialects.graph import Graph, Result
from warpfuse.passes.simplify import Simplify
from warpfuse.reference import Oracle, evaluate

MOVES_ONLY = ("arith.select", "arith.bitcast", "arith.extf", "arith.truncf")


def check_guarantees(node):
    types = [each.dtype for each in (node, *node.operands)]
    if node.op == "fusion.reduce" or (node.op in ELEMENTWISE and node.op not in MOVES_ONLY):
        assert not any(dtype.is_narrow_float for dtype in types)
    if node.op == "arith.extf":
        assert (node.dtype is float64) == (node.operands[0].dtype is float32)
    if node.size:
        assert all(operand.size for operand in node.operands)
    if node.op == "fusion.reduce":
        assert node.size != node.operands[0].size
    if node.op in ELEMENTWISE and all(each.op == "fusion.broadcast" for each in node.operands):
        for axis, extent in enumerate(node.shape):
            assert any(each.operands[0].shape[axis] == extent for each in node.operands)


def check_seed(seed):
    generator = Generator(seed)
    graph = generator.graph(steps=4 + seed % 12)
    text = ir_text(graph, after="simplify")
    simplified = read_graph(text)
    for node in simplified.nodes():
        check_guarantees(node)
    arrays = generator.arrays()
    results = evaluate(simplified, arrays)
    rows = zip(results, graph.results, strict=True)
    Oracle(graph, arrays).check([got.astype(result.dtype.numpy) for got, result in rows])
    assert len(Simplify().simplified(simplified).nodes()) == len(simplified.nodes())


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_graphs_keep_their_values_and_gain_the_guarantees(first):
    for seed in range(first, first + 100):
        check_seed(seed)


@pytest.mark.slow
def test_many_more_random_graphs():
    for seed in range(400, 20_000):
        check_seed(seed)


def test_a_chain_far_deeper_than_the_stack():
    """A shift register, whose oldest element is found by looking through every step."""
    generator = Generator(0)
    state, new = generator.argument([3000], float32), generator.argument([1], float32)
    for _ in range(2500):
        rest = make("fusion.slice", [state], [2999], starts=(1,), steps=(1,))
        state = make("fusion.concat", [rest, new], [3000], axis=0)
    oldest = make("fusion.slice", [state], [1], starts=(0,), steps=(1,))
    graph = Graph("shift", tuple(generator.arguments), (Result(oldest, float32, new.shape),))
    argument, picked = Simplify().simplified(graph).nodes()
    assert argument is generator.arguments[0].node
    assert picked.attributes["starts"] == (2500,)
