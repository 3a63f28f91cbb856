"""Each check reports a kernel with one thing broken. test_programs.py runs them unbroken."""

import re
from pathlib import Path

import numpy as np
import pytest
from simulator import cases, matmul_cases

from warpfuse.simulator import Fault

BROKEN = {
    cases.ring: {
        "NO_FULL_WAIT": r"race: nothing orders .* the copy that signals|uninitialised",
        "NO_EMPTY_WAIT": r"race|before any wait has seen phase 0 end",
        "NO_READ_FENCE": r"this write .* no proxy fence orders it after the read by warp",
        "NO_WRITE_FENCE": r"this read .* no proxy fence orders it after the write by warp",
        "NO_STORE_WAIT": r"race: nothing orders this write .* after the read by the bulk store",
        "NO_LAST_WAIT": r"may exit while the bulk store of warp 0 still uses its shared memory",
        "FLIPPED_PARITY": r"race|deadlock|uninitialised",
        "FEW_BYTES": r"deadlock.*got 16 bytes more than expect_tx announced",
        "MANY_BYTES": r"deadlock.*16 of the bytes that expect_tx announced",
        "NO_INIT_BARRIER": r"may not be initialised yet",
        "SPLIT_WARP": r"split across roles",
        "GREEDY": r"deadlock.*224 registers each, but the block's pool has only 11264 to spare",
        "SHIFTED_COPY": r"misaligned bulk copy",
        "NO_CONSUMER_BARRIER": r"race: nothing orders this read .* after the write by warp 1",
    },
    cases.rotate: {
        "NO_FIRST_BARRIER": r"race: nothing orders this read .* after the write by warp 1",
        "NO_SECOND_BARRIER": r"race: nothing orders this write .* after the read by warp",
        "SAME_SLOT": r"race: warp 1 writes another value",
        "UNWRITTEN": r"stored to global memory depends on uninitialised.*in thread 5 of",
        "PAST_SHARED": r"out-of-bounds access of 4 bytes at shared address 1536.*in thread 63 of",
        "PAST_GLOBAL": r"out-of-bounds read of 4 bytes at offset 256 of argument 0.*thread 63",
        "MISALIGNED": r"misaligned access",
        "HALF_ARRIVE": r"deadlock.*waiting for 1 more warps at barrier 1",
        "JUNK_ADDRESS": r"an address depends on uninitialised",
        "JUNK_BRANCH": r"a branch or a predicate depends on uninitialised",
    },
    cases.cluster_sum: {
        "NO_START_BARRIER": r"may not be initialised yet",
        "NO_EXIT_BARRIER": r"may exit while warp 0 of rank 1 still uses its shared memory",
        "NO_RECEIVE_WAIT": r"race: nothing orders this read .* the copy that signals",
    },
    cases.swap_rows: {
        "EARLY_POKE": r"a block that may not have started",
        "NO_THANKS": r"may exit while warp 0 of rank 1 still uses its shared memory",
        "OVER_MBARRIER": r"this write of shared memory at address \d+ hits an mbarrier",
    },
    matmul_cases.wgmma: {
        "NO_FENCE": r"no proxy fence orders it after the write",
        "NO_WAIT": r"a register is read while .*wgmma.mma_async.* may still be writing it",
        "EARLY_REFILL": r"race: nothing orders this write .* the read by the wgmma of warpgroup 0",
        "NO_MMA_FENCE": r"wgmma.fence must come",
    },
    matmul_cases.tcgen05: {
        "NO_FENCE": r"no proxy fence orders it after the write",
        "NO_WAIT": r"race: nothing orders this read of column 480 .* by the tcgen05.mma",
        "EARLY_REFILL": r"race: nothing orders this write .* the read by the tcgen05.mma",
        "NO_FENCE_AFTER": r"race: nothing orders this read of column 480",
        "NO_FENCE_BEFORE": r"race: nothing orders this write .* the read by the tcgen05.ld",
        "NO_LOAD_WAIT": r"a register is read while .*tcgen05.ld.* may still be writing it",
        "ADDRESS_ZERO": r"columns 0 to 31 of tensor memory.*not all are allocated",
        "WRONG_LANES": r"reaches lanes 32 to 63 of tensor memory, not 0 to 31",
        "NO_FREE": r"exits without freeing these 32 columns",
    },
}


def switch(file, name):
    """The value of an enumerator in a CUDA file."""
    enums = re.findall(r"enum \{(.*?)\}", Path(__file__).with_name(file).read_text(), re.DOTALL)
    lists = [re.findall(r"[A-Z_]+", enum) for enum in enums]
    return next(names.index(name) + 1 for names in lists if name in names)


@pytest.mark.parametrize(
    ("make", "bug"),
    [(make, bug) for make, bugs in BROKEN.items() for bug in bugs],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_broken_kernel_is_reported(make, bug):
    with pytest.raises(Fault, match=re.compile(BROKEN[make][bug], re.DOTALL)):
        make(bug=switch(make().file, bug)).simulate()


def test_thread_copy_is_read_before_its_wait():
    with pytest.raises(Fault, match=r"race: .* the write by the cp\.async of warp"):
        cases.thread_copy(bug=1).simulate()


def test_padding_is_still_known_after_it_has_steered_branches():
    with pytest.raises(Fault, match="a value stored to global memory depends on uninitialised"):
        cases.padded_sine(stored=128).simulate()


def test_fault_names_the_users_line_the_ptx_line_and_the_threads():
    case = cases.rotate(bug=switch("programs.cu", "PAST_GLOBAL"))
    with pytest.raises(Fault) as caught:
        case.simulate()
    text = str(caught.value)
    assert Path(caught.value.source.file).name == "programs.cu"
    assert "= data[t + (bug == PAST_GLOBAL)];" in text
    assert "in thread 63 of block (0, 0, 0)" in text
    number = int(re.search(r"PTX line (\d+)", text)[1])
    assert "ld.global" in case.ptx.splitlines()[number - 1]


def test_waiting_for_a_block_that_is_not_resident_is_a_deadlock():
    with pytest.raises(Fault, match="memory that no running block will change"):
        cases.grid_barrier().simulate(resident_blocks=8)


def test_endless_loop_stops_at_the_limit():
    with pytest.raises(Fault, match="still running"):
        cases.collatz().simulate(max_steps=100)


def test_write_to_a_read_only_array():
    case = cases.saxpy()
    case.args[0].flags.writeable = False
    with pytest.raises(Fault, match="write to argument 0, which is read-only"):
        case.simulate()


def test_box_must_start_on_16_bytes():
    with pytest.raises(Fault, match="innermost start in bytes, 6, is not a multiple of 16"):
        cases.move_box(0, 3, 0).simulate()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"strides": (72,)}, "strides .* are not all multiples of 16"),
        ({"box": (4, 16)}, "a box row has 8 bytes"),
        ({"box": (8, 257)}, "box sides"),
        ({"swizzle": 32}, "more than the swizzle"),
        ({"extents": (0, 20)}, "extents"),
        ({"element_bytes": 3}, "elements have 3 bytes"),
        ({"strides": ()}, "one stride fewer"),
        ({"array": np.zeros(900, np.int16)[1:]}, "base is not aligned"),
        ({"strides": (8000,)}, "out-of-bounds read"),
    ],
)
def test_bad_tensor_map(change, message):
    case = cases.move_box(0, 0, 0)
    case.args[2] = type(case.args[2])(**vars(case.args[2]) | change)
    with pytest.raises(Fault, match=message):
        case.simulate()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cluster": 2}, r"has .reqnctapercluster \(4, 1, 1\)"),
        ({"grid": 6}, "not a multiple of the cluster"),
        ({"block": (32, 33)}, "passes the limit of 1024"),
        ({"block": 0}, "the block is"),
        ({"shared_bytes": 232448}, "sm_90a has 232448"),
        ({"args": []}, "takes 3 arguments, but 0 are given"),
        ({"args": [np.zeros(1), np.zeros(1), 0]}, "argument 2 has type int"),
        ({"args": [np.zeros(1), np.zeros(1), np.int64(0)]}, "has 8 bytes, but its parameter has 4"),
        ({"kernel": "absent"}, "0 kernels named absent"),
    ],
)
def test_bad_launch(change, message):
    case = cases.cluster_sum()
    vars(case).update(change)
    with pytest.raises(Fault, match=message):
        case.simulate()


@pytest.mark.parametrize("shift", [1, 96, -96])
def test_in_place_kernel_reads_what_another_warp_writes(shift):
    case, data = cases.saxpy(), np.ones(1200, np.float32)
    case.args[:2] = data[100:1100], data[100 + shift : 1100 + shift]
    with pytest.raises(Fault, match=r"race: nothing orders this read .* of argument 1"):
        case.simulate()


def test_blocks_may_write_the_same_bytes_only_with_the_same_value():
    case = cases.move_box(0, 0, 0)
    case.grid = 2
    case.simulate()
    case = cases.transpose(33)
    case.grid, case.args[1] = (2, 3), cases.normal(96, 64)  # The third row of tiles wraps around.
    case.args[0] = np.zeros((65, 64), np.float32)
    with pytest.raises(Fault, match=r"race: nothing orders this write .* of argument 0"):
        case.simulate()
