"""Assignment behaves as NumPy's does."""

import numpy as np
import pytest

import warpfuse as wf
from language.running import sample, traced
from warpfuse.tracing import trace


def into_a_slice(xp, out, x):
    out[1:5, 2:] = x[:4, :6] + 1


def later_reads_see_it(xp, out, x):
    earlier_view, earlier_value = out[::2], out * 2
    out[4:0:-2, 1::3] = x[0, :3]
    return out + 1, earlier_view, earlier_value


def through_views(xp, out, x):
    xp.reshape(out, (2, 3, 8))[1].T[2:4] = 7
    out[0] = x[5]
    return xp.max(out, axis=0)


def shifted_in_place(xp, out, x):
    out[1:] = out[:-1]


def with_operators(xp, out, x):
    out[1:3] += x[:2]
    out *= 2
    out -= x
    return out


def interleaved(xp, out, x):
    out[:, ::2], out[:, 1::2] = x[:, :4], x[:, 4:]


def into_a_new_tensor(xp, out, x):
    built = xp.zeros_like(x)
    built[:4] = x[2:]
    built[2:, 3] = -1
    return built


@pytest.mark.parametrize(
    "function",
    [
        into_a_slice,
        later_reads_see_it,
        through_views,
        shifted_in_place,
        with_operators,
        interleaved,
        into_a_new_tensor,
    ],
)
def test_agrees_with_numpy(run, function):
    out, x = sample(6, 8, dtype="int32"), sample(6, 8, dtype="int32", seed=1)
    twin = out.copy()
    np.testing.assert_equal(run(function, wf, out, x), function(np, twin, x))
    np.testing.assert_array_equal(out, twin)


def test_a_returned_buffer_is_itself_and_not_a_copy(run):
    out = sample(6, 8)
    assert run(with_operators, wf, out, sample(6, 8)) is out


def test_a_later_read_sees_the_rounded_value(run):
    def function(out, x):
        out[...] = x
        return x - out

    assert run(function, np.zeros(1, "bfloat16"), np.float32([1 + 2**-9])).tolist() == [2**-9]


def test_overlapping_writes_are_refused():
    def function(out):
        out[:4] = 1
        out.T[2] = 2

    with pytest.raises(wf.Error, match=r"(?s)overlaps an earlier one.*out.T\[2\] = 2"):
        traced(function, sample(6, 8))


def test_reading_an_alias_after_the_write_is_refused():
    def function(out, x):
        out[...] = x * 2
        return x + 1

    out, x = (wf.TensorSpec((8,), wf.float32, overlaps=(other,)) for other in (1, 0))
    with pytest.raises(wf.Error, match="share memory"):
        trace(function, out, x)
