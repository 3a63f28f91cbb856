"""Functions that start as too many kernels for `segment` to compare all its steps."""

import numpy as np
import pytest

import warpfuse as wf
from warpfuse import compiler
from warpfuse.passes.segment.cuts import MAX_COMPARED, Cuts
from warpfuse.tools.benchmark import scaling
from warpfuse.tracing import trace


@pytest.mark.parametrize("family", ["shared", "layers"])
def test_a_deep_stack_is_cut_into_few_kernels_with_little_pricing(family, monkeypatch):
    priced, group = [], Cuts.group

    def counted(*args):
        priced.append(made := group(*args))
        return made

    monkeypatch.setattr(Cuts, "group", counted)
    spec = wf.TensorSpec(scaling.SHAPE, wf.float32)
    graph = trace(lambda x: scaling.FAMILIES[family](x, 600), spec).graph
    assert 2 <= compiler.ir_text(graph, after="segment").count('"fusion.kernel"') <= 4
    assert sum(len(each.inside) for each in priced) < 20 * len(graph.nodes())


def test_kernels_that_cannot_merge_run_in_an_order_that_gives_the_right_result():
    def stack(x, xp=wf):
        earlier = [x, x, x]
        for step in range(MAX_COMPARED // 2 + 2):
            centered = earlier[-1] - xp.mean(earlier[-1], axis=step % 2, keepdims=True)
            earlier.append(centered * 0.5 + earlier[-3] * 0.5)
        return earlier[-1]

    x = np.random.default_rng(0).standard_normal((24, 40), np.float32)
    result = wf.fuse(stack, simulate=True)(x)
    np.testing.assert_allclose(result, stack(x.astype(np.float64), np), atol=1e-5)
