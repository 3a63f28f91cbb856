"""Checks many random programs, and shrinks those that fail.

PYTHONPATH=tests/py python -m language.fuzz FIRST_SEED COUNT [--gpu] [--jobs N]
"""

import argparse
import functools
import multiprocessing
import random
import re
import sys
from collections import Counter
from dataclasses import replace

import torch
from emitted.features import FEATURES

from language.checking import check, is_valid, on_gpu, on_simulator
from language.placement import Operand
from language.programs import draw_program

PATIENCE_SECONDS = 600


def failure(program, runner, counts):
    try:
        counts.update(check(program, runner), right=1)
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
                if failure(candidate, runner, Counter()):
                    program = candidate
                    break
        else:
            return program


def outcome(flags, seed):
    runner, counts = on_gpu if flags.gpu else on_simulator, Counter()
    program = draw_program(random.Random(seed), flags.gpu)
    if message := failure(program, runner, counts):
        if flags.shrink:
            program = shrunk(program, runner)
            message = failure(program, runner, Counter())
        print(f"seed {seed}: {message}\n    {program}", flush=True)
    return counts


def summary(total, done):
    features = ", ".join(f"{total[name]} {name}" for name in FEATURES)
    return (
        f"{total['right']} of {done} programs are right, {total['PyTorch']} also by PyTorch. "
        f"{total['doubtful'] / done:.1%} of elements were held to their own error bound. {features}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    flags = parser.parse_args()
    seeds, total = range(flags.first_seed, flags.first_seed + flags.count), Counter()
    with multiprocessing.get_context("fork").Pool(flags.jobs, torch.set_num_threads, [1]) as pool:
        outcomes = pool.imap_unordered(functools.partial(outcome, flags), seeds)
        for done in range(1, flags.count + 1):
            total += outcomes.next(PATIENCE_SECONDS)  # A hang or a crash ends here.
            if done % 50 == 0 or done == flags.count:
                print(summary(total, done), flush=True)
    return int(total["right"] < flags.count)


if __name__ == "__main__":
    sys.exit(main())
