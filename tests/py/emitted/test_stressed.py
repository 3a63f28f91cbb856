"""The programs that a GPU is stressed with reach what they are meant to."""

import functools

import pytest
from emitted.features import FEATURES, features_of
from emitted.harness import as_tuple, random_inputs
from emitted.stressed import STRESSED

from warpfuse import simulator


@functools.cache
def small_program(name):
    return STRESSED[name].compiled(STRESSED[name].small)


def test_together_they_have_every_feature():
    reached = set().union(*(features_of(small_program(name).plan) for name in STRESSED))
    assert reached == set(FEATURES)


QUICK = "wide row", "outer reduction, default", "inner-outer normalisation, default"


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in STRESSED],
)
def test_none_hangs_with_only_one_cluster_resident(name, monkeypatch):
    program, inputs = small_program(name), random_inputs(STRESSED[name].small)
    expected = program.simulate(*inputs)
    monkeypatch.setattr(simulator, "launch", functools.partial(simulator.launch, resident_blocks=1))
    for got, wanted in zip(as_tuple(program.simulate(*inputs)), as_tuple(expected), strict=True):
        assert got.tobytes() == wanted.tobytes()
