"""Edited IR gives a result or a diagnostic, at every stage."""

import subprocess
import sys

import pytest
from fusion.mutation import mutate
from fusion.samples import ARGUMENTS, FORCED, sample
from fusion.test_format import STORED

from warpfuse.compiler import ir_text
from warpfuse.order import ORDER

MARKER = "// -----\n"


def check_mutants(text, seeds, *flags):
    """One process takes them all, so a crash would leave out the later pieces."""
    mutants = f"\n{MARKER}".join([text, *(mutate(text, seed) for seed in seeds)])
    command = [sys.executable, "-m", "warpfuse.tools.fusion_opt", "--split-input-file", *flags]
    run = subprocess.run(command, input=mutants, capture_output=True, text=True, timeout=900)
    assert run.returncode == 1 and "Traceback" not in run.stderr, run.stderr[-2000:]
    unchanged, *outputs = run.stdout.split(MARKER)
    assert unchanged and len(outputs) == len(seeds), run.stderr[-2000:]
    assert outputs.count("") <= run.stderr.count("error: ")
    return outputs


def test_edits_of_fusion_ir():
    assert any(check_mutants(ir_text(STORED.read_text()), range(600), "--simplify"))


@pytest.mark.parametrize("after", ["segment", "schedule", "select-tma", "allocate"])
def test_edits_after_a_pass(after):
    check_mutants(ir_text(sample("rmsnorm"), after=after, **FORCED), range(25), "--emit=ptx")


@pytest.mark.slow
@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("after", [None, *ORDER[:-1]])
def test_many_more_edits(name, after):
    text = ir_text(sample(name), after=after, **FORCED)
    outputs = check_mutants(text, range(100, 200), "--emit=ptx")
    print(f"{sum(map(bool, outputs))} of {len(outputs)} mutants compiled")
