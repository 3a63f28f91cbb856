"""Random sizes, layouts, epilogues and options, on a random one of the best schedules."""

import random

import pytest
from matmul.harness import EVERYWHERE, checked, normal

import warpfuse as wf

DTYPES = [wf.bfloat16, wf.bfloat16, wf.float16, wf.float8_e4m3fn, wf.float8_e5m2, wf.float32]
OPTIONS = [{}, {}, {}, {"tma": False}, {"warp_specialize": False}]
EPILOGUES = [
    lambda y, other, full, row: y,
    lambda y, other, full, row: wf.relu(y + row),
    lambda y, other, full, row: y * other() + full,
    lambda y, other, full, row: (y - full[:, :1]).T,
]


@pytest.mark.parametrize("place", EVERYWHERE)
@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 60))]
)
def test_a_random_matmul(seed, place):
    draw = random.Random(f"{seed} {place}")
    m, n, k = (draw.randint(2, 20) * 16 + draw.choice([0, 0, 0, 8, 3]) for _ in range(3))
    m = draw.choice([m, m, draw.randint(2, 40)])
    k *= draw.choice([1, 1, 4])
    left, right = draw.random() < 0.3, draw.random() < 0.5
    epilogue, result = draw.choice(EPILOGUES), draw.choice([wf.bfloat16, wf.float32])
    shapes = (k, m) if left else (m, k), *[(n, k) if right else (k, n)] * 2
    arrays = [*normal(*shapes, dtype=draw.choice(DTYPES)), *normal((m, n), (n,))]

    def function(x, first, second, full, row):
        def times(weight):
            return wf.astype((x.T if left else x) @ (weight.T if right else weight), wf.float32)

        return wf.astype(epilogue(times(first), lambda: times(second), full, row), result)

    card, rank = {"sms": draw.choice([1, 2, 5, 16])}, draw.choice([0, draw.randrange(64)])
    checked(function, arrays, place, card, rank=rank, **draw.choice(OPTIONS))
