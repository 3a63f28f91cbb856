"""Random graphs, shapes, layouts, types, targets and options. `fuzz.py` does long runs."""

import ctypes

import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

import warpfuse as wf
from language.checking import check, on_gpu
from language.placement import Operand
from language.programs import Program, draw_program
from warpfuse.reference import Mismatch
from warpfuse.runtime.binding import buffers_of
from warpfuse.runtime.simulation import Simulation
from warpfuse.runtime.views import View

# `fuzz.shrunk` needs far fewer compilations to shrink a program than Hypothesis would.
quick = settings(
    database=None, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)


@seed(0)
@settings(quick, max_examples=40)
@given(st.randoms(use_true_random=True).map(draw_program))
def test_on_the_simulator(program):
    note(program)
    check(program)


@pytest.mark.gpu
@seed(0)
@settings(quick, max_examples=60)
@given(st.randoms(use_true_random=True).map(lambda random: draw_program(random, on_gpu=True)))
def test_on_the_gpu(program):
    note(program)
    check(program, on_gpu)


SCRATCH = Program(
    [Operand((64, 33), "float32")],
    [
        "v0 = a0 - wf.mean(a0, axis=0)",
        "v1 = v0 - wf.mean(v0, axis=1)[:, None]",
        "v1 = wf.sum(v1.mT @ v1)",
    ],
    ["v1"],
)


def on_fenced_tensors(function, arena):
    return on_gpu(function, arena, device="cpu")


@pytest.mark.parametrize("role", ["result", "scratch"])
def test_a_write_past_a_buffer_shows(role, monkeypatch):
    def one_byte_too_many(simulation, values, stream):
        launch(simulation, values, stream)
        bound = simulation._bound
        buffer = buffers_of(bound.plan, role)[0]
        size = len(View.of_buffer(buffer, bound.symbols).span)
        ctypes.memset(values[bound.slots.index(buffer.name)] + size, 0, 1)

    launch = Simulation.launch
    check(SCRATCH, on_fenced_tensors)
    monkeypatch.setattr(Simulation, "launch", one_byte_too_many)
    with pytest.raises(AssertionError, match="lie outside"):
        check(SCRATCH, on_fenced_tensors)


def test_pytorch_sees_a_wrong_formula_that_the_oracle_shares(monkeypatch):
    program = Program([Operand((64,), "float32")], ["v0 = wf.silu(a0)"], ["v0"])
    assert check(program)["PyTorch"] == 1
    monkeypatch.setattr(wf, "silu", wf.gelu)
    with pytest.raises(Mismatch):
        check(program)
