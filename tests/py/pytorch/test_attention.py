"""Masks that depend on no input become arguments of PyTorch's fused attention."""

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import DEVICE, normal

from warpfuse.pytorch.attention import simplify_attention_masks

CAUSAL, NO_MASK, KEPT = (False, True), (False, False), (True, False)


def everywhere():
    return torch.ones(6, 6, dtype=torch.bool, device=DEVICE)


def with_a_hole(x):
    mask = everywhere()
    mask[0].narrow(0, 2, 1).fill_(False)
    return mask


@pytest.mark.parametrize(
    ("mask_for", "expected"),
    [
        (lambda x: everywhere().tril(), CAUSAL),
        (lambda x: torch.where(everywhere().tril(), 0.0, -torch.inf), CAUSAL),
        (lambda x: (torch.arange(6, device=DEVICE)[:, None] >= 0).expand(2, 1, 6, 6), NO_MASK),
        (lambda x: everywhere().tril(1), KEPT),
        (lambda x: everywhere().tril().float(), KEPT),
        (lambda x: x[0, 0, :, :6] < 99, KEPT),
        (lambda x: torch.rand(6, 6, device=DEVICE) < 2, KEPT),
        (lambda x: (x[..., :1] < 99).expand(2, 2, 6, 6), KEPT),
        (with_a_hole, KEPT),
    ],
)
def test_which_masks_are_replaced(mask_for, expected):
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, mask_for(x))

    def backend(module, inputs):
        simplify_attention_masks(module)
        [call] = module.graph.find_nodes(op="call_function", target=F.scaled_dot_product_attention)
        mask = call.args[3] if call.args else call.kwargs["attn_mask"]
        assert (mask is not None, call.kwargs.get("is_causal", False)) == expected
        return module

    x = normal(2, 2, 6, 8)
    torch.testing.assert_close(torch.compile(attend, backend=backend, fullgraph=True)(x), attend(x))
