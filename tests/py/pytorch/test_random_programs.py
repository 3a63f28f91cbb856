"""Seeded programs that mix views, writes and PyTorch's own operators, to test the cut."""

import random

import pytest
import torch
from pytorch.harness import check, integers

# Each takes two 4 × 4 tensors. Small integers keep all of the arithmetic exact.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a.maximum(b) - 1,
    lambda a, b: a - b.sum(1, keepdim=True),
    lambda a, b: a.clone(),
    lambda a, b: a.double().float(),
    lambda a, b: torch.cat([a[2:], b[:2]]),
    lambda a, b: a.t(),
    lambda a, b: a[:],
    lambda a, b: a.cumsum(0),
    lambda a, b: (a % 3) @ (b % 3),
    lambda a, b: a.diagonal()[:, None] + b,
]
WRITES = [
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a.copy_(b + 1),
    lambda a, b: (a[1:3].copy_(b[2:].clone()), a)[1],
    lambda a, b: (a[0, 1:].zero_(), a)[1],
    lambda a, b: (a[:, 2].sub_(b.amax(0)), a)[1],
    lambda a, b: a.index_copy_(0, torch.arange(2, device=a.device), b[1:3].clone()),
]


def program(seed, steps):
    draw = random.Random(seed)
    lines = [(draw.choice(steps), draw.randrange(n), draw.randrange(n)) for n in range(3, 13)]
    returned = draw.sample(range(13), 3)

    def run(*arguments):
        values = list(arguments)
        for step, first, second in lines:
            values.append(step(values[first], values[second]))
        return [values[index] for index in returned]

    return run


def seeds(quick):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, 200))]


@pytest.mark.parametrize("seed", seeds(12))
def test_with_writes(seed, on_evaluator):
    arguments = [integers(-4, 4, 4, 4).float() for _ in range(3)]
    check(program(seed, STEPS + WRITES * 2), arguments, exact=True, fallback=True)


@pytest.mark.parametrize("seed", seeds(4))
def test_with_gradients(seed, on_evaluator):
    weights = [integers(-4, 4, 4, 4).float().requires_grad_() for _ in range(3)]
    run = program(seed, STEPS)
    check(lambda *xs: [y + sum(xs) for y in run(*xs)], weights, exact=True, fallback=True)
