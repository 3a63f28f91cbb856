import numpy as np
import pytest
from simulator import cases
from simulator.opcodes import HEADER

from warpfuse.simulator import Counters, Fault, launch


@pytest.mark.parametrize(
    ("kind", "stride", "conflicts"),
    [
        *[("b8", 1, 0), ("b32", 0, 0), ("b32", 4, 0), ("b32", 8, 1), ("b32", 128, 31)],
        *[("b32", 132, 0), ("b64", 8, 0), ("b64", 16, 2), ("b64", 128, 30)],
        *[("v2.b64", 16, 0), ("v2.b64", 32, 4), ("v2.b64", 128, 28), ("v2.b64", 144, 0)],
    ],
)
def test_bank_conflicts_of_a_strided_load(kind, stride, conflicts):
    ptx = f"""{HEADER}.extern .shared .align 16 .b8 all[]; .visible .entry k() {{
        .reg .b32 %r<2>; .reg .b64 %x; mov.u32 %r0, %tid.x; mov.u32 %r1, all;
        mad.lo.u32 %r0, %r0, {stride}, %r1;
        ld.shared.{kind} {"{%x, _}" if "v2" in kind else "%x"}, [%r0]; ret; }}"""
    assert launch(ptx, 3, 32, [], shared_bytes=8192).bank_conflicts == 3 * conflicts


def test_padding_removes_the_conflicts_of_a_transpose():
    assert cases.transpose(32).simulate().bank_conflicts == 128 * 31
    assert cases.transpose(33).simulate().bank_conflicts == 0


def test_bytes_are_counted_by_argument_and_add_up():
    counters = sum([cases.saxpy().simulate(), cases.saxpy().simulate()], Counters())
    assert (counters.bytes_read, counters.bytes_written) == ({0: 8000, 1: 8000}, {0: 8000})
    assert (counters.global_bytes_read, counters.global_bytes_written) == (16000, 8000)
    assert counters.global_accesses == {4: 6000}


def test_a_clipped_box_counts_only_what_lies_inside():
    assert cases.move_box(64, 24, 9).simulate().bytes_read == {2: 11 * 13 * 2}


def test_arguments_may_be_views_of_one_array():
    case = cases.saxpy()
    x = case.args[1]
    case.args[0], case.expected = x[:], [2.5 * x.astype(float)]
    case.simulate()
    case.check()


def test_a_view_ends_where_its_span_does():
    case = cases.saxpy()
    case.args[1] = case.args[1][:-1]
    with pytest.raises(Fault, match="offset 3996 of argument 1, which spans 3996 bytes"):
        case.simulate()


def test_a_view_keeps_its_misalignment():
    case = cases.halves()
    case.args[3] = np.zeros(257, np.float32)[1:]
    with pytest.raises(Fault, match="not a multiple of 8"):
        case.simulate()


@pytest.mark.parametrize("name", ["ring", "cluster_sum", "histogram"])
def test_order_and_residency_change_no_result(name):
    for seed in range(3):
        case = cases.CASES[name]()
        case.simulate(seed=seed, resident_blocks=1 + seed)
        case.check()
