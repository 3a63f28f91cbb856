"""Compiles a matmul for a card of few SMs, so that small sizes take several trips."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import warpfuse as wf
from warpfuse.compiler import ir_text
from warpfuse.dialects.target import TARGETS
from warpfuse.passes.matmul import search
from warpfuse.passes.matmul.search import candidates
from warpfuse.passes.schedule import matmul
from warpfuse.reference import Oracle
from warpfuse.runtime import driver
from warpfuse.tracing import trace

GPU = pytest.param("gpu", marks=pytest.mark.gpu)
HOPPER, EVERYWHERE = ["sm_90a", GPU], [*TARGETS, GPU]
INSTRUCTIONS = {"wgmma": "wgmma.mma_async", "tcgen05": "tcgen05.mma", "mma.sync": "mma.sync"}


def normal(*shapes, dtype=wf.bfloat16):
    random = np.random.default_rng(0)
    return [(random.standard_normal(shape) / 2).astype(dtype.numpy) for shape in shapes]


def target_of(place):
    return driver.device().target if place == "gpu" else TARGETS[place]


def checked(function, arrays, place, card=None, wanted=None, rank=0, **options):
    """`wanted` are fields that the schedule must have, whatever the cost model thinks of it."""
    target = dataclasses.replace(target_of(place), **{"sms": 4, **(card or {})})
    graph = trace(function, *(wf.TensorSpec(a.shape, a.dtype.name) for a in arrays)).graph

    def those_wanted(problem, settings):
        def fits(each):
            fields = vars(each) | vars(each.budget) | each.tile._asdict()
            fields |= each.placement.spread._asdict() | {"swapped": each.problem != problem}
            return fields | wanted == fields

        with mock.patch.multiple(search, SHORTLIST=None, _ranked=search._ranked.__wrapped__):
            found = [each for each in candidates(problem, settings) if fits(each)]
        assert found, f"no schedule has {wanted}"
        return found

    cut = ir_text(graph, target, "segment", **options)
    with mock.patch.object(matmul, "candidates", those_wanted if wanted else candidates):
        program = wf.compile(ir_text(cut, after="schedule", choices=[rank] * 8))
    oracle = Oracle(graph, arrays)
    results = program(*arrays) if place == "gpu" else program.simulate(*arrays)
    oracle.check(
        results if isinstance(results, tuple) else [results] * (results is not None), arrays
    )
    return program


def unit_of(program):
    """Which tensor cores the first kernel uses, if any."""
    ptx = program.kernels[0].ptx
    return next((unit for unit, instruction in INSTRUCTIONS.items() if instruction in ptx), None)
