import inspect

import numpy as np
import pytest

import warpfuse as wf
from warpfuse.compiler import ir_text, read_graph
from warpfuse.dialects import fusion
from warpfuse.reference import evaluate


def built(body, *arguments, **keywords):
    with fusion.module() as module:
        fusion.function(*arguments, **keywords)(body)
    return module


def test_builders_infer_types_and_mean_what_they_say():
    def body(x, out):
        product = fusion.matmul(x, fusion.permute(out, [1, 0]))
        joined = fusion.concat([x, product, x], axis=1)
        picked = fusion.gather(joined, fusion.iota(("n", 3), "2*d1 + 1"), axis=1)
        flipped = fusion.slice(picked, ("n", 3), starts=[0, 2], steps=[1, -1])
        padded = fusion.pad(flipped, fusion.constant(9, np.float32), ("n", 4), lows=[0, 1])
        doubled = fusion.elementwise("arith.mulf", padded, fusion.constant(2, wf.float32, ("n", 4)))
        fusion.store(fusion.elementwise("arith.negf", out), out)
        return doubled, fusion.reduce(doubled, "max", [0])

    x, out = np.float32([[1, 2], [3, 4], [5, 6]]), np.float32([[1, 0], [1, 1]])
    module = built(body, fusion.argument(("n", 2), wf.float32), fusion.argument((2, 2), "float32"))
    doubled, largest = evaluate(read_graph(module), [x, out], {"n": 3})
    assert doubled.tolist() == [[18, 4, 6, 4], [18, 8, 14, 8], [18, 12, 22, 12]]
    assert largest.tolist() == [18, 12, 22, 12]
    assert out.tolist() == [[-1, 0], [-1, -1]]


def test_facts_about_arguments_survive_the_text():
    strided = fusion.argument(("n", 4), wf.uint8, strides=("s", 1), align=2, overlaps=(1,))
    number = fusion.argument((), wf.float64, by_value=True)
    graph = read_graph(ir_text(built(lambda x, y: x, strided, number, symbols={"n": 7})))
    first, second = graph.arguments
    assert (first.dtype, first.strides, first.align) == (wf.uint8, strided.strides, 2)
    assert first.overlaps == (1,) and second.by_value and not first.by_value
    assert graph.symbols == {"n": 7, "s": 4}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda x: fusion.permute(x, [0, 2]), "once in 'order'"),
        (lambda x: fusion.matmul(x, x), "axis 1 of its left is 3 and axis 0 of its right is 2"),
        (lambda x: fusion.reshape(x, [5]), "cannot turn (2, 3) into (5)"),
        (lambda x: fusion.reshape(x, ["3 +"]), "is not an integer expression"),
        (lambda x: fusion.reduce(x, "mean", [0]), "expected one of"),
        (lambda x: fusion.concat([x, fusion.permute(x, [1, 0])], 0), "needs equal extents"),
        (lambda x: fusion.concat([], 0), "at least one tensor"),
        (lambda x: fusion.elementwise("arith.addi", x, x), "must be signless-integer-like"),
        (lambda x: fusion.elementwise("arith.cmpf", x, x), "needs a predicate"),
        (lambda x: fusion.elementwise("arith.addf", x), "of 1 operands"),
        (lambda x: fusion.elementwise("math.exp", x, fastmath="quick"), "fastmath"),
        (lambda x: fusion.elementwise("math.exp", 2.0), "takes values"),
        (lambda x: fusion.store(x, fusion.elementwise("math.exp", x)), "cannot write into"),
    ],
)
def test_a_mistake_names_the_callers_line(body, words):
    with pytest.raises(wf.Error) as raised:
        built(body, fusion.argument((2, 3), wf.float32))
    assert words in raised.value.cause
    assert raised.value.source[:2] == (__file__, inspect.getsourcelines(body)[1])


def test_building_outside_a_module_is_an_error():
    with pytest.raises(wf.Error, match=r"inside `with fusion\.module\(\)"):
        fusion.constant(1, wf.float32)
