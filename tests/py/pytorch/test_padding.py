"""Matmuls with an odd side are padded for cuBLAS."""

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import check, normal, trace_of

import warpfuse as wf
from warpfuse.pytorch import linking


@pytest.mark.parametrize(("features", "classes", "padded"), [(256, 261, 264), (259, 256, 264)])
def test_all_three_products_of_a_layer_are_aligned(
    features, classes, padded, monkeypatch, on_evaluator, regions
):
    operands = []

    def noting(product):
        return lambda *args: operands.extend(args[-2:]) or product(*args)

    products = {operator: noting(product) for operator, product in linking.CUBLAS.items()}
    monkeypatch.setattr(linking, "CUBLAS", products)
    shapes = (256, features), (classes, features), (classes,)
    check(F.linear, [normal(*s, dtype=torch.bfloat16, grad=True) for s in shapes], fallback=True)
    assert len(operands) == 6
    assert {max(each.stride()) for each in operands} == {256, padded}
    assert len({each.data_ptr() for each in operands}) == 3, "each is padded once"
    nodes = [node for call in regions for node in trace_of(*call).graph.nodes()]
    [total] = [node for node in nodes if node.op == "fusion.reduce"]
    assert total.operands[0].shape[1] == classes + -classes % 8


def test_the_copy_that_drops_the_padding_writes_whole_vectors(regions):
    padded = normal(19, 1008, dtype=torch.bfloat16)
    check(lambda x: x[:, :1001].contiguous(), (padded,), exact=True)
    [(region, _)] = regions
    large = wf.TensorSpec((4096, 1008), wf.bfloat16)
    assert "16 bytes for out0" in region.compile(large).explain()
