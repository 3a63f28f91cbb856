"""The comparison that other tests rely on fails when it should, and only then."""

import math

import numpy as np
import pytest

import warpfuse as wf
from language.running import sample, traced
from warpfuse.reference import Mismatch, Oracle, assert_close


def oracle(function, *arrays):
    return Oracle(traced(function, *arrays).graph, arrays)


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        (np.float32([1.0001]), [1.0]),
        (np.float32([math.nan]), [1.0]),
        (np.float32([1]), [math.nan]),
        (np.float32([3e38]), [math.inf]),
        (np.float32([1, 1]), [1.0]),
        (np.int64([2**60]), [2**60 + 1]),
        (np.array([1.125], "float8_e4m3fn"), [1.0]),
    ],
)
def test_wrong_values_are_refused(got, expected):
    with pytest.raises(Mismatch):
        assert_close(got, expected)


def test_one_missing_term_shows_in_a_long_sum():
    x = sample(2, 100_000)
    x[:, -1] = 0.5
    expected = oracle(lambda x: wf.sum(x, axis=1), x)
    expected.check([x.sum(1)])
    with pytest.raises(Mismatch, match="2 of 2 elements"):
        expected.check([x[:, :-1].sum(1)])


def test_only_an_element_at_a_discontinuity_may_go_either_way():
    expected = oracle(lambda x: x / 3 * 3 >= 1, np.float32([1, 1.001]))
    assert expected.check([np.array([False, True])]) == 0.5
    expected.check([np.array([True, True])])
    with pytest.raises(Mismatch, match=r"at \[1\]"):
        expected.check([np.array([True, False])])


def test_a_remainder_may_be_zero_where_the_dividend_rounds_to_a_multiple():
    expected = oracle(lambda x: wf.silu(x) % 5, np.float32([30, 31]))  # 29.999999999997, 31
    expected.check([np.float32([0, 1])])
    with pytest.raises(Mismatch, match=r"at \[1\]"):
        expected.check([np.float32([5, 0])])


def test_stores_are_checked():
    def fill(out):
        out[1:] = 2

    out = np.zeros(3, np.int32)
    expected = oracle(fill, out)
    expected.check([], [np.int32([0, 2, 2])])
    with pytest.raises(Mismatch, match="the write into argument 0"):
        expected.check([], [out])


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(wf.Error, match="index 5 is outside an axis of extent 5"):
        oracle(wf.embedding, sample(5, 2), np.int32([0, 5]))
