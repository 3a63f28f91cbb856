"""The benchmark's workloads, written in PyTorch and compiled with no fallback."""

import re
from collections import Counter
from dataclasses import replace

import pytest
import torch
from pytorch.harness import DEVICE, OPTIONS, Reached

import warpfuse as wf
from warpfuse.options import Options
from warpfuse.tools.benchmark import contenders, fusions
from warpfuse.tools.benchmark.cases import CASES

FIRST_OF_EACH = list({case.workload: case for case in reversed(CASES)}.values())
SMALLER = {16: 2, 20: 5, 32: 4, 128: 16, 256: 24, 4096: 64, 8192: 128, 16384: 12, 50257: 301}


def names(case):
    return case.name


@pytest.mark.parametrize("case", FIRST_OF_EACH, ids=names)
def test_a_small_one_is_right(case):
    shapes = (tuple(SMALLER.get(n, min(n, 40)) for n in each.shape) for each in case.inputs)
    case = replace(
        case, inputs=[x._replace(shape=s) for x, s in zip(case.inputs, shapes, strict=True)]
    )
    inputs = contenders.make_inputs(case, DEVICE)
    results = contenders.as_list(contenders.backend(case, Options.of(OPTIONS))(*inputs))
    assert contenders.error_share(results, contenders.right_answers(case, inputs)) <= 1


def outline(program):
    """Each kernel's launch and its count of each instruction. Registers and order may differ."""
    symbols = program._code.symbols
    return [
        (
            (launch.grid.evaluate(symbols), launch.block, launch.cluster, launch.shared_bytes),
            Counter(re.findall(r"^\s*(?:@!?%\w+ )?([a-z][\w.:]+)", kernel.ptx, re.MULTILINE)),
        )
        for kernel in program.kernels
        for launch in [kernel.launch]
    ]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=() if case in FIRST_OF_EACH else pytest.mark.slow)
        for case in CASES
        if not case.trains
    ],
    ids=names,
)
def test_at_full_size_it_has_the_kernels_of_wf_fuse(case, first_region):
    inputs = [torch.empty(x.shape, dtype=getattr(torch, x.dtype.name)) for x in case.inputs]
    with pytest.raises(Reached) as reached:
        contenders.backend(case, Options(simulate=True))(*inputs)
    region, args = reached.value.args
    direct = wf.fuse(getattr(fusions, case.workload)).compile(*inputs)
    assert all(instructions["ret"] for _, instructions in outline(direct))
    assert outline(region.compile(*args)) == outline(direct)
    # The one region takes the caller's own tensors, so nothing ran before it.
    assert {each.data_ptr() for each in args} == {each.data_ptr() for each in inputs}
