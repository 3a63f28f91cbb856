"""Random graphs, shapes, layouts, types, targets and options. `fuzz.py` does long runs."""

import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

from language.fuzz import check, on_gpu
from language.programs import draw_program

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
