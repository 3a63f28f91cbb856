"""The benchmark's workloads, written in PyTorch and compiled with no fallback."""

from dataclasses import replace

import pytest
import torch
from pytorch.harness import DEVICE, OPTIONS

import warpfuse as wf
from warpfuse.options import Options
from warpfuse.pytorch.linking import Call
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


class Reached(Exception):
    pass


def launches(program):
    symbols = program._code.symbols
    each = (kernel.launch for kernel in program.kernels)
    return [(x.grid.evaluate(symbols), x.block, x.cluster, x.shared_bytes) for x in each]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=() if case in FIRST_OF_EACH else pytest.mark.slow)
        for case in CASES
        if not case.trains
    ],
    ids=names,
)
def test_at_full_size_it_has_the_kernels_of_wf_fuse(case, monkeypatch):
    def stop(call, *args):
        raise Reached(call.fused, args)

    monkeypatch.setattr(Call, "__call__", stop)
    # Memory that is never touched costs nothing.
    inputs = [torch.empty(x.shape, dtype=getattr(torch, x.dtype.name)) for x in case.inputs]
    with pytest.raises(Reached) as reached:
        contenders.backend(case, Options(simulate=True))(*inputs)
    region, args = reached.value.args
    direct = wf.fuse(getattr(fusions, case.workload)).compile(*inputs)
    assert launches(region.compile(*args)) == launches(direct)
