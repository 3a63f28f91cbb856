"""Checks random programs against the NumPy oracle, and shrinks those that fail.

PYTHONPATH=tests/py python -m language.fuzz FIRST_SEED COUNT [--gpu]
"""

import argparse
import functools
import random
import re
import sys
from dataclasses import replace
from unittest import mock

import numpy as np

import warpfuse as wf
from language.placement import Arena, Operand
from language.programs import Program, draw_program
from language.running import traced
from warpfuse import compiler
from warpfuse.compiler import compile_plan
from warpfuse.reference import Oracle
from warpfuse.runtime.views import alignment

__all__ = ["Operand", "Program", "check"]


def on_simulator(function, arena):
    return function(*arena.arrays())


def on_gpu(function, arena):
    import torch

    def to_numpy(tensor):
        raw = tensor.reshape(-1).contiguous().view(torch.uint8).cpu().numpy()
        return raw.view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)

    memory = torch.from_numpy(arena.bytes).cuda()
    results = function(*arena.tensors(memory))
    wf.synchronize()
    arena.bytes[...] = memory.cpu().numpy()
    return [to_numpy(result) for result in results]


def compiled_without_strides(fused, arena):
    specs = [
        wf.TensorSpec(x.shape, x.dtype, x.strides, min(alignment(offset), 16))
        for x, offset in zip(arena.operands, arena.offsets, strict=True)
    ]
    specs[0] = replace(specs[0], strides=(None,) * len(specs[0].shape))
    return fused.compile(*specs)


def check_call(program, fused, runner):
    arena = Arena(program.operands, seed=len(program.lines))
    oracle = Oracle(traced(fused.function, *arena.arrays()).graph, arena.arrays())
    before = arena.bytes.copy()
    function = compiled_without_strides(fused, arena) if program.unknown_strides else fused
    doubtful = oracle.check(runner(function, arena), arena.arrays())
    for store in oracle.evaluation.graph.stores:
        position, places = oracle.evaluation.destination(store.target)
        for memory in (before, arena.bytes):
            arena.arrays(memory)[position].flat[places.ravel()] = 0
    stray = np.flatnonzero(before != arena.bytes)
    assert not stray.size, f"bytes {stray[:4]} changed; the arguments are at {arena.offsets}"
    return doubtful


def compile_as_drawn(program, source, target, choices, **options):
    if program.sms:
        bandwidth = target.bytes_per_ns * program.sms // target.sms
        target = replace(target, sms=program.sms, bytes_per_ns=bandwidth)
    return compile_plan(
        source, target, choices=[program.rank] * 64 if program.rank else choices, **options
    )


def check(program, runner=on_simulator):
    """Returns the share of elements that the oracle could not hold to the usual tolerance."""
    fused = wf.fuse(program.function(), simulate=runner is on_simulator, **program.options)
    with mock.patch.object(compiler, "compile_plan", functools.partial(compile_as_drawn, program)):
        doubtful = check_call(program, fused, runner)
        if program.other_rows and is_valid(other := program.with_rows(program.other_rows)):
            check_call(other, fused, runner)
    return doubtful


def is_valid(program):
    try:
        arrays = Arena(program.operands, seed=len(program.lines)).arrays()
        graph = traced(program.function(), *arrays).graph
        Oracle(graph, arrays)
    except (wf.Error, NameError):
        return False
    return len(graph.results) == len(program.results)


def failure(program, runner, shares):
    try:
        shares.append(check(program, runner))
    except Exception as error:
        return f"{type(error).__name__}: {getattr(error, 'cause', error)}"
    return None


def without_dead_lines(program):
    needed, lines = set(program.results), []
    for line in reversed(program.lines):
        if not line.startswith("v") or line.split()[0] in needed:
            needed.update(re.findall(r"\b[av]\d+", line))
            lines.insert(0, line)
    last = max((int(name[1:]) for name in needed if name[0] == "a"), default=0)
    return replace(program, lines=lines, operands=program.operands[: last + 1])


def simpler(program):
    values = [line for line in program.lines if line.startswith("v")]
    for name in dict.fromkeys(line.split()[0] for line in values):
        yield replace(program, lines=values, results=[name])
    for result in program.results:
        yield replace(program, results=[name for name in program.results if name != result])
    for number, line in enumerate(values):
        if used := re.search(r"= .*?\b([av]\d+)", line):
            bypass = f"{line.split()[0]} = {used[1]}"
            yield replace(
                program, lines=[*program.lines[:number], bypass, *program.lines[number + 1 :]]
            )
    yield replace(program, options={})
    yield replace(program, rank=0)
    yield replace(program, sms=None)
    yield replace(program, unknown_strides=False, other_rows=None)
    yield replace(
        program, operands=[Operand(x.shape, x.dtype, below=x.below) for x in program.operands]
    )


def shrunk(program, runner):
    tried = [program]
    while True:
        for candidate in map(without_dead_lines, simpler(program)):
            if candidate not in tried and is_valid(candidate):
                tried.append(candidate)
                if failure(candidate, runner, []):
                    program = candidate
                    break
        else:
            return program


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    flags = parser.parse_args()
    runner, failures, shares = on_gpu if flags.gpu else on_simulator, 0, []
    for seed in range(flags.first_seed, flags.first_seed + flags.count):
        program = draw_program(random.Random(seed), flags.gpu)
        if message := failure(program, runner, shares):
            failures += 1
            if flags.shrink:
                program = shrunk(program, runner)
                message = failure(program, runner, [])
            print(f"seed {seed}: {message}\n    {program}", flush=True)
        if (done := seed + 1 - flags.first_seed) % 10 == 0 or done == flags.count:
            bounded = f"{np.mean(shares or 0):.1%} of elements were held to their own error bound"
            print(f"{done - failures} of {done} programs are right; {bounded}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
