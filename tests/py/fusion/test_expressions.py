"""Index arithmetic, against plain integers at every point of small ranges."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.ranges import Ranges, without_remainders

EXTENTS = {"i": Expr.of(4), "j": Expr.of(6), "k": Expr.of("n")}
POINTS = [
    {"i": i, "j": j, "k": k, "n": n}
    for n in (1, 3, 8)
    for i, j, k in itertools.product(range(4), range(6), range(n))
]

numbers = st.sampled_from([-8, -3, -1, 1, 2, 3, 4, 6, 8, 24])
divisors = st.sampled_from([2, 3, 4, 6, 8, 12, 24, "n", (operator.mul, "n", 6)])
trees = st.recursive(
    st.sampled_from(["i", "j", "k", "n"]) | numbers,
    lambda inner: (
        st.tuples(st.sampled_from([operator.add, operator.sub]), inner, inner)
        | st.tuples(st.just(operator.mul), inner, numbers | st.just("n"))
        | st.tuples(st.sampled_from([operator.floordiv, operator.mod]), inner, divisors)
    ),
    max_leaves=8,
)
seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def fold(tree, leaf):
    return tree[0](*(fold(each, leaf) for each in tree[1:])) if type(tree) is tuple else leaf(tree)


def values(tree):
    return [fold(tree, lambda leaf, point=point: point.get(leaf, leaf)) for point in POINTS]


@seeded
@given(trees)
def test_every_form_of_an_expression_has_its_value(tree):
    expr = fold(tree, Expr.of)
    assert Expr.parse(str(expr)) == expr
    for form in expr, Ranges(EXTENTS).simplify(expr), without_remainders(expr):
        assert [form.evaluate(point) for point in POINTS] == values(tree)


@seeded
@given(trees)
def test_bounds_and_decided_conditions_hold_everywhere(tree):
    expr, ranges = fold(tree, Expr.of), Ranges(EXTENTS)
    low, high = ranges.bound(expr, upper=False), ranges.bound(expr, upper=True)
    left = ranges.undecided([expr])
    for point, value in zip(POINTS, values(tree), strict=True):
        assert low is None or low.evaluate(point) <= value
        assert high is None or high.evaluate(point) >= value
        assert (left is not None and all(c.evaluate(point) >= 0 for c in left)) == (value >= 0)


def test_a_reshape_and_its_inverse_cancel():
    i, j, k, n = map(Expr.of, "ijkn")
    flat, simplify = (i * 6 + j) * n + k, Ranges(EXTENTS).simplify
    assert [simplify(each) for each in (flat // (6 * n), flat // n % 6, flat % n)] == [i, j, k]
    assert simplify(flat // 5 * 5 + flat % 5) == flat


@seeded
@given(trees, st.lists(st.sampled_from(["j - 2", "4 - j", "1 - i", "k - 1", "n - 3 - k", "i - j"])))
def test_a_simpler_form_has_the_value_where_its_conditions_hold(tree, texts):
    conditions = list(map(Expr.parse, texts))
    simple = Ranges(EXTENTS).simplify_where(fold(tree, Expr.of), conditions)
    for point, value in zip(POINTS, values(tree), strict=True):
        if all(each.evaluate(point) >= 0 for each in conditions):
            assert simple.evaluate(point) == value


def test_a_reshape_cancels_inside_its_padding():
    i, j = map(Expr.of, "ij")
    flat, ranges = i * 3 + (j - 2), Ranges(EXTENTS)
    assert ranges.simplify(flat // 3) != i
    assert ranges.simplify_where(flat // 3, [j - 2, 4 - j]) == i
