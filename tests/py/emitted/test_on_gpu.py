"""The kernels on real hardware."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from emitted.harness import KINDS, OPTIONS, transposes
from emitted.stressed import STRESSED

import warpfuse as wf
from warpfuse.options import Options
from warpfuse.tools.benchmark import contenders
from warpfuse.tools.benchmark.cases import matrix_case

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("options", ["default", "threads", "roles"])
@pytest.mark.parametrize("shape", [(16384, 4096), (1000, 776), (1001, 777)], ids=str)
@pytest.mark.parametrize("workload", KINDS.values())
def test_it_matches_pytorch_in_float64(workload, shape, options):
    case = matrix_case(workload, *shape)
    inputs = contenders.make_inputs(case)
    results = contenders.as_list(contenders.fused(case, Options.of(OPTIONS[options]))(*inputs))
    assert contenders.error_share(results, contenders.right_answers(case, inputs)) <= 1


@pytest.mark.parametrize("name", STRESSED)
def test_1000_runs_give_the_same_bits_also_beside_other_work(name):
    """A large product holds every SM's shared memory, so that few of our blocks are resident."""
    kind = STRESSED[name]
    inputs = contenders.make_inputs(kind.large)
    program = kind.compiled(kind.large, arch=None)
    first = contenders.as_list(program(*inputs))
    assert contenders.error_share(first, contenders.right_answers(kind.large, inputs)) <= 1
    differs = torch.zeros((), dtype=torch.bool, device="cuda")
    other, busy = torch.cuda.Stream(), torch.zeros(2048, 2048, dtype=torch.half, device="cuda")
    other.wait_stream(torch.cuda.current_stream())
    for run in range(2000):
        if run >= 1000:
            with torch.cuda.stream(other):
                busy.sin_() if run % 2 else busy @ busy
        for result, expected in zip(contenders.as_list(program(*inputs)), first, strict=True):
            differs |= (result.view(torch.uint8) != expected.view(torch.uint8)).any()
    torch.cuda.synchronize()
    assert not differs


@pytest.mark.parametrize("options", ["threads", "roles"])
def test_more_than_2_to_the_31_elements(options):
    x = torch.randint(0, 4, (2**19 + 16, 4096), dtype=torch.uint8, device="cuda")
    fuse = wf.fuse(**OPTIONS[options])
    assert torch.equal(fuse(lambda x: x + 1)(x), x + 1)
    assert torch.equal(fuse(lambda x: x.T)(x), x.T)
    for axis in 0, 1:
        total = fuse(lambda x, axis: wf.sum(x, axis=axis, dtype=wf.uint8))(x, axis)
        assert torch.equal(total, x.sum(axis, dtype=torch.uint8))


def under(tool, *flags, run):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [tool, *flags, sys.executable, "-m", "emitted.under_tools", run]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert finished.returncode == 0, finished.stdout[:3000] + finished.stderr[-1000:]
    return finished.stdout


@pytest.mark.parametrize("check", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(check):
    # The runtime asks for the device of a thread that may have no context, and expects the error.
    flags = f"--tool={check}", "--error-exitcode=1", "--report-api-errors=no"
    printed = under(
        "compute-sanitizer", *flags, "--target-processes=application-only", run="each-kind"
    )
    assert f"ran {len(STRESSED)} programs" in printed and re.search(r"\b0 errors", printed)


def test_nsight_compute_counts_the_bank_conflicts_that_the_simulator_does():
    metrics = [f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")]
    flags = "--csv", "--clock-control=none", "--metrics", ",".join(metrics)
    printed = under("ncu", *flags, run="transposes")
    measured = [0, 0]
    for row in csv.DictReader(line for line in printed.splitlines() if line.startswith('"')):
        measured[int(row["ID"])] += int(row["Metric Value"].replace(",", ""))
    x, *programs = transposes(np.float16)
    for program in programs:
        program.simulate(x)
    simulated = [program.counters.bank_conflicts for program in programs]
    print(f"measured {measured}, simulated {simulated}")
    # The hardware also counts an access that loses its turn to a fill of L1.
    assert measured == pytest.approx(simulated, abs=0.05 * max(simulated))
