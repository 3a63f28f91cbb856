import numpy as np
import pytest

import warpfuse as wf
from language.running import evaluated, sample, simulated, traced


def philox(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def test_bits_are_philoxs(run):
    assert philox((0, 0, 0, 0), (0, 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    seed = 0x8234_5678_9ABC_DEF0
    expected = [
        word for block in range(6) for word in philox((block, 0, 0, 0), divmod(seed, 2**32)[::-1])
    ]
    both = lambda given: [wf.random_bits((3, 7), seed=each) for each in (seed, given)]  # noqa: E731
    for bits in run(both, np.array([seed], np.uint64).view(np.int64)):
        assert bits.ravel().tolist() == expected[:21]


@pytest.mark.parametrize("dtype", [wf.bfloat16, wf.float32, wf.float64])
def test_uniform_stays_below_one(dtype):
    drawn = evaluated(lambda: wf.uniform(20_000, dtype=dtype, seed=5)).astype(np.float64)
    counts, _ = np.histogram(drawn, bins=8, range=(0, 1))
    assert 0 <= drawn.min() <= drawn.max() < 1
    assert abs(counts - 2500).max() < 200


def test_dropout_zeroes_a_share_and_scales_the_rest(run):
    x = sample(40, 256)
    dropped = run(lambda x: wf.dropout(x, 0.2, seed=1), x)
    assert (dropped == 0).mean() == pytest.approx(0.2, abs=0.015)
    np.testing.assert_array_equal(dropped[dropped != 0], (x * 1.25)[dropped != 0])


def test_only_an_unseeded_draw_needs_the_hidden_seed():
    assert not traced(lambda x: wf.dropout(x, seed=3), sample(8)).needs_seed
    assert traced(wf.dropout, sample(8)).needs_seed


def test_unseeded_draws_differ_within_a_call_and_between_calls():
    def draw(x):
        return wf.dropout(x), wf.dropout(x)

    draws = [*simulated(draw, sample(128)), *simulated(draw, sample(128))]
    assert len({each.tobytes() for each in draws}) == 4


def test_positions_past_32_bits_reach_the_counter():
    bits = simulated(lambda: wf.random_bits((2**20, 2**20), seed=1)[-1, -4:])
    assert bits.tolist() == philox((2**32 - 1, 2**6 - 1, 0, 0), (1, 0))
