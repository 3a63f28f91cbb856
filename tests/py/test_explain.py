"""`explain()` tells a user why a kernel is slow, and what to change."""

import re

import pytest

import warpfuse as wf
from warpfuse.dialects.expr import Expr
from warpfuse.explain import conditions_in_words


@pytest.mark.parametrize(
    ("guards", "words"),
    [
        (["n - 4", "2*n - 15", "127 - n", "1000 - 3*n"], ["8 <= n <= 127"]),
        (
            ["n - 4", "-(n%8)", "m%2 - 1"],
            ["n >= 4", "n is a multiple of 8", "m is no multiple of 2"],
        ),
        (["n - 4", "127 - n", "9000 - 64*n - (n + 15)//16"], ["4 <= n <= 127"]),
        (["127 - n", "99 - m", "12000 - m*n"], ["0 <= m <= 99", "0 <= n <= 127", "m*n <= 12000"]),
    ],
)
def test_only_the_guards_that_bind_are_shown(guards, words):
    assert conditions_in_words([Expr.parse(guard) for guard in guards]) == words


def centred_softmax(x):
    return wf.softmax(x - wf.mean(x, axis=0))


def test_a_second_pass_over_an_input_shows_with_its_cause():
    text = wf.fuse(centred_softmax).compile(wf.TensorSpec((4096, 4096), wf.float32)).explain()
    line = centred_softmax.__code__.co_firstlineno + 1
    assert "hold 134,217,728 bytes, and the kernels' buffers 1.5" in text
    assert re.search(rf"cut: .*test_explain.py:{line}, because", text)


def test_each_kernel_has_every_kind_of_line():
    aligned = wf.TensorSpec((1024, 1488), wf.bfloat16)
    odd = wf.TensorSpec((1024, 1488), wf.bfloat16, strides=(1493, 1))
    fused = wf.fuse(lambda a, b: (a + b).T, tma=True, warp_specialize=True)
    text = fused.compile(aligned, odd).explain()
    for pattern in (
        r"source: .*test_explain.py:\d+",
        r"schedule: tiles of",
        r"read arg0: TMA .*, because",
        r"read arg1: threads, because row pitch 1493 is not a multiple of 16 bytes: pad it",
        r"shared .* swizzle, 0 bank conflicts",
        r"roles: \d+ consumer threads",
        r"resources: \d+ registers a thread, .* bytes of shared memory",
        r"model: [\d,]+ bytes moved",
    ):
        assert re.search(pattern, text), pattern
