"""Which extents become symbols, what a key depends on, and what bad input is told."""

import collections
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import warpfuse as wf
from language.running import INTEGERS, evaluated, sample, traced
from warpfuse.reference import assert_close, evaluate
from warpfuse.tools.benchmark import fusions
from warpfuse.tracing import trace


def spec(*shape, dtype=wf.float32, **facts):
    return wf.TensorSpec(shape, dtype, **facts)


def shapes_of(graph):
    return " ".join(str(list(each.node.shape)) for each in (*graph.arguments, *graph.results))


def merged_and_split(x):
    return wf.reshape(wf.reshape(x, (-1, 8)) * 2, x.shape)


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (fusions.rmsnorm, [(100, 8), (8,)], "[n0, 8] [8] [n0, 8]"),
        (wf.negative, [(100,)], "[n0] [n0]"),
        (wf.negative, [(1, 100, 0, 8)], "[1, n0, 0, 8] [1, n0, 0, 8]"),
        (wf.negative, [(2, 63, 64, 100)], "[n0, 63, n1, 100] [n0, 63, n1, 100]"),
        (lambda x: x + x.T, [(8, 8)], "[8, 8] [8, 8]"),
        (lambda x: x.T, [(100, 8)], "[n0, 8] [8, n0]"),
        (lambda x: x[1:], [(100, 8)], "[100, 8] [99, 8]"),
        (lambda x: x[:, 1:], [(100, 8)], "[n0, 8] [n0, 7]"),
        (lambda x: wf.flip(x, axis=0), [(100, 8)], "[100, 8] [100, 8]"),
        (lambda x: wf.concat([x, x]), [(100, 8)], "[100, 8] [200, 8]"),
        (lambda x: wf.pad(x, ((0, 0), (1, 1))), [(100, 8)], "[n0, 8] [n0, 10]"),
        (lambda x: wf.sum(x, axis=0), [(100, 8)], "[n0, 8] [8]"),
        (lambda x: wf.sum(x, axis=1), [(4, 100, 8)], "[n0, 100, 8] [n0, 8]"),
        (lambda x: wf.reshape(x, (-1, 4)), [(100, 8)], "[n0, 8] [2*n0, 4]"),
        (lambda x: wf.reshape(x, (-1, 4, 8)), [(100, 8)], "[4*n0, 8] [n0, 4, 8]"),
        (lambda x: wf.reshape(x, (-1, 4)), [(100, 6)], "[100, 6] [150, 4]"),
        (merged_and_split, [(4, 100, 8)], "[n0, n1, 8] [n0, n1, 8]"),
        (wf.matmul, [(4, 100, 8), (8, 6)], "[n0, n1, 8] [8, 6] [n0, n1, 6]"),
        (lambda x, w: x @ w.T, [(100, 8), (70, 8)], "[n0, 8] [70, 8] [n0, 70]"),
        (lambda x, i: x[wf.astype(i, wf.int32)], [(50, 8), (100,)], "[50, 8] [n0] [n0, 8]"),
        (lambda x: wf.arange(len(x)), [(100, 8)], "[n0, 8] [100]"),
    ],
)
def test_which_extents_are_symbols(function, shapes, expected):
    assert shapes_of(trace(function, *(spec(*shape) for shape in shapes)).graph) == expected


def test_the_caller_may_say_which_axes_vary():
    assert shapes_of(trace(wf.exp, spec(9, 8), symbolic=[(0, 1)]).graph) == "[9, n0] [9, n0]"


def test_strides_are_written_with_the_symbols():
    arguments = spec(4, 100, 8, strides=(2400, 24, 1)), spec(4, 100, 8, strides=(None, 0, None))
    graph = trace(wf.add, *arguments, result_strides=[(1, 4, 400)]).graph
    strides = [str(each.strides) for each in (*graph.arguments, *graph.results)]
    assert strides == ["(24*n1, 24, 1)", "(s0, 0, s1)", "(1, n0, n0*n1)"]


def test_one_graph_serves_other_row_counts():
    def function(x):
        noise = wf.uniform(x.shape, seed=1) + wf.arange(len(x))[:, None]
        return wf.var(x, axis=0, correction=1), wf.argmax(x), wf.reshape(x + noise, (-1, 4))

    first, x = traced(function, sample(10, 8)), sample(33, 8)
    assert first.key == traced(function, x).key
    for ours, theirs in zip(
        evaluate(first.graph, [x], {"n0": 33}), evaluated(function, x), strict=True
    ):
        assert_close(ours, theirs)


def test_the_key_ignores_lines_and_nothing_else():
    def key(function=lambda x: x * 0.0, **facts):
        return trace(function, spec(10, 8, **facts)).key

    assert key() == key(lambda x: x * 0.0)
    functions = lambda x: x * -0.0, lambda x: x + 0.0, lambda x: x * len(x), lambda x: (x * 0.0, x)
    facts = {"align": 4}, {"strides": (16, 1)}, {"dtype": wf.int32}, {"dtype": wf.uint32}
    keys = [key(), *map(key, functions), *(key(**each) for each in facts)]
    assert len(set(keys)) == len(keys)


def test_arguments_and_results_may_be_nested():
    Pair = collections.namedtuple("Pair", "low high")

    def function(tensors, *, by):
        return {"pair": Pair(tensors["x"] - by, tensors["x"] + by), "rest": [None, by]}

    result = trace(function, {"x": spec(1)}, keywords={"by": 2})
    packed = result.pack(evaluate(result.graph, [np.float32([5])]))
    assert packed == {"pair": Pair([3], [7]), "rest": [None, 2]}


def test_a_float_passed_by_value_promotes_as_a_number_does():
    rate = spec(dtype=wf.float64, by_value=True)
    graph = trace(lambda x, rate: x * (1 - rate), spec(1, dtype=wf.float16), rate).graph
    [got] = evaluate(graph, [np.float16([2**15]), np.float64(1 - 2**-30)])
    np.testing.assert_array_equal(got, np.float16([2**-15]), strict=True)


def test_a_number_passed_by_value_is_never_written():
    def doubled(number):
        number *= 2
        return number

    assert not trace(doubled, spec(dtype=wf.float64, by_value=True)).written
    with pytest.raises(wf.Error, match="passed by value"):
        trace(doubled, spec(dtype=wf.int64, by_value=True))


def test_nodes_carry_the_users_line():
    def function(x):
        return wf.softmax(x)

    sources = {node.source for node in traced(function, sample(4, 8)).graph.nodes()[1:]}
    assert sources == {(__file__, function.__code__.co_firstlineno + 1, 0)}


def repeated(x, count):
    for _ in range(count):
        x = -x
    return x


def test_a_deep_graph_needs_no_recursion():
    assert evaluated(repeated, np.float32([1]), 5001).tolist() == [-1]


def test_too_many_operations_are_refused():
    with pytest.raises(wf.Error, match="more than 100,000 operations"):
        traced(repeated, sample(1), 10**9)


MISTAKES = [
    (lambda x: x + x[:, 0], "cannot add shapes (8, 512) and (8,): the last axes are 512 and 8"),
    (lambda x: x if x > 0 else -x, "control flow cannot depend on a tensor"),
    (lambda x: float(x[0, 0]), "cannot become a Python number"),
    (lambda x: np.asarray(x), "cannot become a NumPy array"),
    (lambda x: x + np.ones(512), "Pass every array that the function uses as an argument"),
    (lambda x: x.sum(0), "no attribute 'sum'"),
    (lambda x: wf.sum(x, dim=0), "unexpected keyword argument 'dim'"),
    (lambda x: x.mean(), "Did you mean wf.mean(x, /, *, axis=None, keepdims=False)?"),
    (lambda x: wf.concatenate([x, x]), "Did you mean wf.concat("),
    (lambda x: wf.flip(x, 0), "Write wf.flip(x, /, *, axis=None)."),
    (lambda x: wf.diff(x, n=-1), "n cannot be -1"),
    (lambda x: wf.tensordot(x, x, axes=[[0]]), "the number of axes cannot be [[0]]"),
    (lambda x: wf.tril(x, k=0.5), "k cannot be 0.5"),
    (lambda x: wf.sum(x, axis=2), "no axis 2 in a tensor of rank 2"),
    (lambda x: wf.sum(x, axis=(1, -1)), "name an axis twice"),
    (lambda x: wf.astype(x, np.complex64), "complex64 is not supported"),
    (lambda x: x & 1, "bitwise_and does not take float32"),
    (lambda x: wf.astype(x, wf.int8) + 300, "300 does not fit in int8"),
    (lambda x: wf.astype(x, wf.uint64) + wf.arange(512), "no type holds both"),
    (lambda x: wf.reshape(x, (7, -1)), "cannot reshape (8, 512) to (7, -1)"),
    (lambda x: x[(None,) * 7], "9 axes; the limit is 8"),
    (lambda x: x[8], "index 8 is outside an axis of extent 8"),
    (lambda x: x[0, 0, 0], "too many indices"),
    (lambda x: x[x > 0], "indices cannot be bool"),
    (lambda x: x[1.5], "an index cannot be 1.5"),
    (lambda x: x @ x, "cannot multiply matrices of shapes (8, 512) and (8, 512)"),
    (lambda x: wf.concat([x, x.T]), "cannot join shapes"),
    (lambda x: wf.max(x[:0]), "has no largest or smallest element"),
    (lambda x: wf.pad(x, (1, 1)), "a pair (before, after)"),
    (lambda x: wf.dropout(x, 1.5), "1.5 is no probability"),
    (lambda x: wf.broadcast_to(x[0], x.shape).__setitem__(0, 1), "cannot write into a broadcast"),
    (lambda x: wf.TensorSpec((4,), wf.int8, strides=(2**70,)), "span more than 2**59"),
    (lambda x: {1, 2}, "cannot return set"),
    (lambda x: wf.TensorSpec((4,), wf.float32, align=2), "cannot be aligned to 2 bytes"),
]


@pytest.mark.parametrize(("function", "message"), MISTAKES, ids=[text[:30] for _, text in MISTAKES])
def test_a_mistake_gets_its_line_cause_and_remedy(function, message):
    with pytest.raises(wf.Error, match=re.escape(message)) as caught:
        trace(function, spec(8, 512))
    assert caught.value.source[:2] == (__file__, function.__code__.co_firstlineno)
    assert caught.value.remedy


def test_a_type_equals_its_namesakes():
    assert all(wf.float16 == each == wf.float16 for each in (np.float16, np.dtype("f2"), "float16"))
    assert wf.bfloat16 == torch.bfloat16 == wf.bfloat16
    assert not any(wf.float16 == each for each in (wf.float32, np.float32, torch.bfloat16, None))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "float32", "float64"])
def test_questions_about_types_get_the_standards_answers(dtype):
    ours, theirs = getattr(wf, dtype), np.dtype(dtype)
    for kind in "bool", "signed integer", "integral", "real floating", ("numeric", "bool"):
        assert wf.isdtype(ours, kind) == np.isdtype(theirs, kind)
    for other in map(np.dtype, ["bool", *INTEGERS, "float32", "float64"]):
        is_same_kind = {theirs.kind, other.kind} <= {"i", "u"} or theirs.kind == other.kind
        assert wf.can_cast(ours, other) == (is_same_kind and np.can_cast(theirs, other))


def test_operations_outside_a_trace_are_refused():
    with pytest.raises(wf.Error, match=r"@wf\.fuse"):
        wf.zeros(3)


def test_a_tensor_kept_from_another_trace_is_refused():
    kept = []
    trace(kept.append, spec(3))
    with pytest.raises(wf.Error, match="used in another"):
        trace(lambda x: x + kept[0], spec(3))


def test_the_manual_lists_every_operation():
    manual = (Path(__file__).parents[3] / "docs" / "python.md").read_text()
    operations = {
        name
        for name, value in vars(wf).items()
        if getattr(value, "__module__", "").startswith("warpfuse.tracing.") and name.islower()
    }
    assert len(operations) > 100
    assert operations <= set(re.findall(r"`(\w+)`", manual))
