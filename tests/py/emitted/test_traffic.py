"""The memory-bound workloads compile to the fewest kernels, and read their large inputs once."""

import math
from dataclasses import replace

import pytest
from emitted.harness import checked_case

import warpfuse as wf
from warpfuse.runtime.binding import buffer_behind
from warpfuse.tools.benchmark import fusions
from warpfuse.tools.benchmark.cases import CASES

BOUND_BY_MEMORY = [case for case in CASES if case.family not in ("matmul", "autograd")]


def is_second_size(case):
    return case.inputs[0].shape[-1] % 14336 == 0


for_each_case = pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] * is_second_size(case))
        for case in BOUND_BY_MEMORY
    ],
)


def check_kernel_count(case, plan):
    """One kernel, and at most one more that takes nothing large but partial results."""
    if case.workload == "batchnorm_relu":
        assert len(plan.kernels) <= 3
        return
    assert len(plan.kernels) <= 2
    for finishing in plan.kernels[1:]:
        assert "arg0" not in map(buffer_behind, finishing.launch.parameters)


@for_each_case
def test_at_full_size_it_is_one_kernel_and_a_finishing_one(case):
    check_kernel_count(case, wf.fuse(getattr(fusions, case.workload)).compile(*case.specs).plan)


def with_fewer_rows(case):
    """About half a million elements, at the case's own width."""
    rows, *inner = case.inputs[0].shape
    fewer = {rows: max(2, 500_000 // math.prod(inner))}
    if case.workload == "rope":
        fewer[inner[0]] = 64
    if case.workload == "groupnorm_silu":
        fewer = {16: 1, 32: 6}

    def cut(shape):
        is_rows = len(shape) > 1 or shape == (rows,)
        outer = 2 if len(shape) == 4 else is_rows
        return (*(fewer.get(extent, extent) for extent in shape[:outer]), *shape[outer:])

    return replace(case, inputs=tuple(x._replace(shape=cut(x.shape)) for x in case.inputs))


@for_each_case
def test_with_fewer_rows_it_is_right_and_reads_large_inputs_once(case):
    case = with_fewer_rows(case)
    program = checked_case(case)
    check_kernel_count(case, program.plan)
    for position, each in enumerate(case.inputs):
        if each.shape == case.inputs[0].shape and case.workload != "batchnorm_relu":
            size = math.prod(each.shape) * each.dtype.itemsize
            # An odd row's ends may be read by both of the vectors that hold them.
            assert size <= program.counters.bytes_read[position] <= size * 1.001


@pytest.mark.parametrize("shape", [(26450, 128), (95662, 384)], ids=str)
def test_a_few_long_columns_are_not_left_to_a_few_clusters(shape):
    x, weight = wf.TensorSpec(shape, wf.float32), wf.TensorSpec(shape[1:], wf.float32)
    program = wf.fuse(fusions.batchnorm_relu).compile(x, weight, weight)
    assert "is streamed through a cluster" not in program.explain()
