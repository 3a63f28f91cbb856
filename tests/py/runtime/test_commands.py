"""`fusion-run`, `fusion-bench` and the example."""

import json
import runpy
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from runtime.samples import ROW_SUM_IR, double, look_up, whole

import warpfuse as wf
from warpfuse import simulator
from warpfuse.options import Options
from warpfuse.tools import fusion_run
from warpfuse.tools.benchmark import cases, command, contenders
from warpfuse.tools.benchmark.results import Measurement, Row, Run


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """`fusion-run` on some IR, in a folder of its own. Gives the status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fusion_run, "run_isolated", lambda function: function())

    def on_text(text, *flags):
        Path("in.mlir").write_text(text)
        return fusion_run.main(["in.mlir", *flags]), "".join(capsys.readouterr())

    return on_text


def test_fusion_run_checks_random_inputs(run):
    status, printed = run(ROW_SUM_IR, "--simulate", "--explain", "--arch=sm_120a")
    assert status == 0
    assert "row_sum is right on the simulator (sm_120a)" in printed
    assert "8,192 bytes read, 256 written" in printed and "registers" in printed


def test_fusion_run_draws_indices_that_are_in_range(run):
    text = wf.fuse(look_up).compile(whole(3, 8), np.zeros(40, np.int32)).ir()
    assert run(text, "--simulate")[0] == 0


def test_fusion_run_reads_and_writes_npy_files(run):
    x = whole(70, 16).astype(ml_dtypes.bfloat16)
    np.save("x.npy", x.view("V2"))
    text = wf.fuse(double).compile(wf.TensorSpec((8, 16), wf.bfloat16, strides=(24, 1))).ir()
    assert run(text, "x.npy", "--simulate", "--save", "out")[0] == 0
    [saved] = Path("out").iterdir()
    assert_array_equal(np.load(saved).view(x.dtype), x * 2)


def test_fusion_run_fails_on_a_wrong_result(run, monkeypatch):
    monkeypatch.setattr(simulator, "launch", lambda *args: simulator.Counters())
    status, printed = run(ROW_SUM_IR, "--simulate")
    assert status == 1 and "wrong in 64 of 64 elements" in printed


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["x.npy"], "takes 2 arguments"),
        (["x.npy", "missing.npy"], "No such file"),
        (["x.npy", "in.mlir"], "not a .npy file"),
        (["x.npy", "x.npy"], "has shape (4, 32), not ()"),
    ],
)
def test_fusion_run_refuses_bad_inputs(files, words, run):
    np.save("x.npy", whole(4, 32))
    status, printed = run(ROW_SUM_IR, *files, "--simulate")
    assert status == 1 and printed.startswith("error: ") and words in printed


def test_fusion_run_without_a_gpu_names_the_flag(run, without_gpu):
    status, printed = run(ROW_SUM_IR)
    assert status == 1 and "--simulate" in printed


def test_fusion_run_times_on_a_gpu(run, fake_gpu):
    fake_gpu.cost = lambda kernel: 0.001
    status, printed = run(ROW_SUM_IR)
    assert status == 0 and "1.0 µs for 8,448 bytes: 8 GB/s" in printed


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/rmsnorm.py"), run_name="__main__")
    assert "agree with NumPy" in capsys.readouterr().out


@pytest.mark.parametrize("workload", ["rmsnorm_fp8", "layernorm_bwd"])
def test_the_benchmarks_check_passes_right_results_and_no_others(workload):
    torch.manual_seed(0)
    case = cases.matrix_case(workload, 8, 16)
    inputs = contenders.make_inputs(case, "cpu")
    results = contenders.eager(case, Options())(*inputs)
    answers = contenders.right_answers(case, inputs)
    assert contenders.error_share(results, answers) <= 1
    for factor in 1.2, torch.nan:
        assert contenders.error_share(results, [factor * answers[0], *answers[1:]]) > 1


def test_the_benchmarks_check_passes_the_nearest_subnormal_and_not_the_next():
    step = 2**-24
    answers = [torch.tensor([2.4 * step], dtype=torch.float64)]
    nearest, next_nearest = (torch.tensor([n * step], dtype=torch.float16) for n in (2, 3))
    assert contenders.error_share([nearest], answers) <= 1
    assert contenders.error_share([next_nearest], answers) > 1


def test_fresh_cases_follow_the_seed_and_cover_every_workload():
    assert cases.fresh_cases(1) == cases.fresh_cases(1) != cases.fresh_cases(2)
    assert {case.workload for case in cases.fresh_cases(3)} == {c.workload for c in cases.CASES}


def test_fusion_bench_reports_a_saved_run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times = {"fuse": Measurement(100.0, 7.0), "eager": Measurement(400.0)}
    wrong = {"fuse": Measurement(1.0, failure="wrong")}
    rows = Row("a[1]", "norm", 90.0, times), Row("b[1]", "norm", 90.0, wrong)
    Run("fusion-bench", "A GPU", "2", 3000, rows).save(Path("run.json"))
    Path("peers.csv").write_text("case,floor_us,other_us\na[1],1,150\n")
    assert command.main(["--load", "run.json", "--recorded", "peers.csv", "--chart", "c.svg"]) == 1
    printed = capsys.readouterr().out
    assert "fuse: floor ÷ time 0.900 [1]" in printed and "best peer ÷ ours 1.500" in printed
    assert "other (recorded): floor ÷ time 0.600" in printed
    assert "FAILED fuse: wrong" in printed and "<svg" in Path("c.svg").read_text()


@pytest.mark.gpu
def test_fusion_bench_measures(tmp_path):
    path = tmp_path / "run.json"
    subprocess.run(
        ["fusion-bench", "row_sum[16384", "--peers", "eager", "--json", path], check=True
    )
    [row] = json.loads(path.read_text())["rows"]
    assert row["measurements"]["fuse"]["error_share"] <= 1
    assert row["floor_us"] / 2 < row["measurements"]["fuse"]["kernel_us"]
