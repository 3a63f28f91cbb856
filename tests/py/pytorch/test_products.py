"""Which matmuls are taken from cuBLAS."""

import contextlib
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import DEVICE, Reached, check, compiled, normal, trace_of

from warpfuse.pytorch import support
from warpfuse.runtime.driver import target_for


def relu_of_product(x, weight):
    return (x @ weight.mT).relu()


def also_returned(x, weight):
    return (y := x @ weight.mT), y.relu()


def normalised(x, weight):
    return F.rms_norm(relu_of_product(x, weight), weight.shape[:1])


@pytest.mark.parametrize(
    ("function", "sides", "dtype", "reason"),
    [
        (relu_of_product, (4096, 4096, 2048), torch.bfloat16, None),
        (lambda x, w: relu_of_product(x, w).view(-1, 8).mT, (4096, 4096, 64), torch.half, None),
        (relu_of_product, (4096, 4096, 8192), torch.bfloat16, "sum is so long"),
        (also_returned, (4096, 4096, 256), torch.half, "one result"),
        (normalised, (4096, 4096, 256), torch.bfloat16, "one result"),
        (lambda x, w: (x @ w.mT).view(-1).cumsum(0), (4096, 4096, 256), torch.half, "one result"),
        (relu_of_product, (64, 4096, 256), torch.bfloat16, "too small"),
        (relu_of_product, (4096, 4096, 100), torch.bfloat16, "not aligned"),
        (relu_of_product, (4096, 4096, 256), torch.float32, "16-bit"),
    ],
)
def test_the_choice_and_its_reason(function, sides, dtype, reason, stayed, caplog, first_region):
    m, n, k = sides
    factors = [torch.empty(rows, k, dtype=dtype, device=DEVICE) for rows in (m, n)]
    ours = compiled(lambda x, weight: function(x * 2, weight), fallback=True)
    with contextlib.suppress(Reached):
        ours(*factors)
    assert ("mm" in stayed()) == bool(reason)
    assert (reason or "") in caplog.text


def test_without_fallback_every_product_is_ours(stayed, on_evaluator):
    check(lambda *args: F.linear(*args).relu(), (normal(8, 16), normal(4, 16), normal(4)))
    assert not stayed()


def test_layers_share_one_kernel_for_their_gated_products(regions, stayed, monkeypatch):
    small_gpu = replace(target_for(None), sms=1, bytes_per_ns=20)
    monkeypatch.setattr(support, "target_for", lambda arch: small_gpu)

    def layers(x, gate, up):
        return [F.silu(y @ gate.mT) * (y @ up.mT) for y in (x.abs(), x.relu())]

    check(layers, [normal(128, 32, dtype=torch.bfloat16) for _ in range(3)], fallback=True)
    assert not stayed()
    _, first, second = (trace_of(*call).key for call in regions)
    assert first == second
