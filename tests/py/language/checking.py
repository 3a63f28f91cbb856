"""Runs one random program, and holds it against two references and its guard bytes."""

import copy
import warnings
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import torch
from emitted.features import features_of

import warpfuse as wf
from language import in_pytorch
from language.fences import Fences
from language.placement import Arena
from language.running import traced
from warpfuse import compiler
from warpfuse.compiler import compile_plan
from warpfuse.reference import Oracle
from warpfuse.reference.doubt import Estimate
from warpfuse.runtime.views import alignment


def on_simulator(function, arena):
    return function(*arena.arrays())


def on_gpu(function, arena, device="cuda"):
    def to_numpy(tensor):
        raw = tensor.reshape(-1).contiguous().view(torch.uint8).cpu().numpy()
        return raw.view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)

    memory = torch.from_numpy(arena.bytes).to(device)
    with Fences().standing() as fences:
        results = function(*arena.tensors(memory))
    wf.synchronize()
    fences.check(results)
    arena.bytes[...] = memory.cpu().numpy()
    return [to_numpy(result) for result in results]


def compiled_without_strides(fused, arena):
    specs = [
        wf.TensorSpec(x.shape, x.dtype, x.strides, min(alignment(offset), 16))
        for x, offset in zip(arena.operands, arena.offsets, strict=True)
    ]
    specs[0] = replace(specs[0], strides=(None,) * len(specs[0].shape))
    return fused.compile(*specs)


def with_pytorchs_values(oracle, program, arrays):
    """PyTorch may round as far to one side of the oracle's value as the kernels to the other."""

    def in_place_of(estimates, values):
        return [Estimate(new, 2 * old.doubt) for old, new in zip(estimates, values, strict=True)]

    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of an empty axis's variance.
            results, stored = in_pytorch.outputs(program, arrays)
    except in_pytorch.NotInPyTorchError:
        return None
    other = copy.copy(oracle)
    other.results = in_place_of(oracle.results, results)
    other.stores = in_place_of(oracle.stores, stored) if oracle.stores else []
    return other


def check_call(program, fused, runner):
    arena = Arena(program.operands, seed=len(program.lines))
    oracle = Oracle(traced(fused.function, *arena.arrays()).graph, arena.arrays())
    pytorch = with_pytorchs_values(oracle, program, arena.arrays())
    before = arena.bytes.copy()
    function = compiled_without_strides(fused, arena) if program.unknown_strides else fused
    results = runner(function, arena)
    doubtful = oracle.check(results, arena.arrays())
    if pytorch:
        pytorch.check(results, arena.arrays())
    for store in oracle.evaluation.graph.stores:
        position, places = oracle.evaluation.destination(store.target)
        for memory in (before, arena.bytes):
            arena.arrays(memory)[position].flat[places.ravel()] = 0
    stray = np.flatnonzero(before != arena.bytes)
    assert not stray.size, f"bytes {stray[:4]} changed; the arguments are at {arena.offsets}"
    return Counter({"doubtful": doubtful, "PyTorch": int(pytorch is not None)})


def check(program, runner=on_simulator):
    """Counts its plans' features, and the share of its elements that are "doubtful"."""
    features = set()

    def compile_as_drawn(source, target, choices, **options):
        if program.sms:
            bandwidth = target.bytes_per_ns * program.sms // target.sms
            cache = target.l2_bytes * program.sms // target.sms
            target = replace(target, sms=program.sms, bytes_per_ns=bandwidth, l2_bytes=cache)
        choices = [program.rank] * 64 if program.rank else choices
        plan = compile_plan(source, target, choices=choices, **options)
        features.update(features_of(plan))
        return plan

    fused = wf.fuse(program.function(), simulate=runner is not on_gpu, **program.options)
    with mock.patch.object(compiler, "compile_plan", compile_as_drawn):
        counts = check_call(program, fused, runner)
        if program.other_rows and is_valid(other := program.with_rows(program.other_rows)):
            check_call(other, fused, runner)
    return counts + Counter(features)


def is_valid(program):
    try:
        arrays = Arena(program.operands, seed=len(program.lines)).arrays()
        graph = traced(program.function(), *arrays).graph
        Oracle(graph, arrays)
    except (wf.Error, NameError):
        return False
    return len(graph.results) == len(program.results)
