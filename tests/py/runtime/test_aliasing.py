"""Arguments that share memory."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from runtime.samples import add_into, copy_into, simulated, whole

import warpfuse as wf
from warpfuse.runtime.libraries.numpy import aligned_bytes
from warpfuse.runtime.views import View, intersections, overlaps_itself


def test_one_array_passed_twice_sees_its_own_write():
    @simulated
    def bump_then_read(out, x):
        out += 1
        return x * 2

    x, y = whole(2, 32)
    before = x.copy()
    assert_array_equal(bump_then_read(x, y), y * 2)
    assert_array_equal(bump_then_read(x, x[:]), (before + 2) * 2)


def test_a_copy_onto_itself_does_not_stand_for_other_copies():
    out, x = (aligned_bytes(256).view(np.float32) for _ in range(2))
    out[:], x[:], fused = 1, 2, simulated(copy_into)
    fused(out, out)
    fused(out, x)
    assert (out == 2).all()


def test_an_overlap_is_seen_though_the_signature_is_known():
    fused, memory = simulated(copy_into), whole(1100)
    fused(whole(1024), whole(1024))
    expected = memory.copy()
    for out, x in (slice(64, 1088), slice(1024)), (slice(1024), slice(64, 1088)):
        fused(memory[out], memory[x])
        expected[out] = expected[x].copy()
        assert_array_equal(memory, expected)


def test_interleaved_outputs_do_not_overlap():
    def fill(even, odd):
        even[...], odd[...] = 0, 1

    memory = whole(16)
    simulated(fill)(memory[::2], memory[1::2])
    assert_array_equal(memory, [0, 1] * 8)
    with pytest.raises(wf.Error, match="0 and 1 are both written, and they overlap"):
        simulated(fill)(memory[:8], memory[7:15])
    assert_array_equal(memory, [0, 1] * 8)


def test_an_output_that_overlaps_itself_or_is_read_only_is_refused():
    memory = np.zeros(8, np.float32)
    with pytest.raises(wf.Error, match="share an address"):
        simulated(add_into)(np.lib.stride_tricks.as_strided(memory, (2, 7), (4, 4)), whole(2, 7))
    memory.flags.writeable = False
    with pytest.raises(wf.Error, match="read-only"):
        simulated(add_into)(memory, whole(8))
    assert not memory.any()


def test_a_program_refuses_sharing_that_it_was_not_compiled_for():
    memory = whole(72)
    apart = simulated(add_into).compile(whole(64), whole(64))
    same = simulated(add_into).compile(memory[:64], memory[:64])
    for program, x in (apart, memory[:64]), (apart, memory[8:]), (same, whole(64)):
        with pytest.raises(wf.Error, match=r"shares memory|no longer the same"):
            program(memory[:64], x)
    assert_array_equal(memory, whole(72))
    same(memory[:64], memory[:64])
    assert_array_equal(memory[:64], 2 * whole(72)[:64])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-7, 7)), max_size=4))
def test_self_overlap_is_exact(axes):
    view = View(tuple(n for n, _ in axes), tuple(step for _, step in axes), wf.int16)
    offsets = [np.dot(index, view.strides) for index in np.ndindex(view.shape)]
    assert overlaps_itself(view.at(4096)) == (len(set(offsets)) < len(offsets))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(-5, 0), st.integers(1, 20)), max_size=6))
def test_intersections_are_all_found(arrays):
    spans, addresses = [range(low, high) for _, low, high in arrays], [at for at, *_ in arrays]
    covered = [{at + byte for byte in span} for at, span in zip(addresses, spans, strict=True)]
    pairs = itertools.combinations(range(len(arrays)), 2)
    found = {tuple(sorted(each[:2])) for each in intersections(spans, addresses)}
    assert found == {(i, j) for i, j in pairs if covered[i] & covered[j]}
