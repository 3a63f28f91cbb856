"""One of two processes that train a model together. Arguments: its rank, and a file to meet at."""

import copy
import sys

import torch
from torch import distributed, nn
from torch._dynamo.utils import counters


def main(rank, meeting_file):
    distributed.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=2)
    torch.manual_seed(0)
    layers = [layer for _ in range(3) for layer in (nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU())]
    model, batches = nn.Sequential(*layers), torch.randn(2, 2, 8, 32)
    alone = copy.deepcopy(model)
    # Buckets this small make Dynamo split the graph between the layers.
    parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.004)
    compiled = torch.compile(parallel, backend="warpfuse", options={"simulate": True})
    for batch in batches:
        compiled(batch[rank]).square().mean().backward()
        alone(batch).square().mean().backward()
        for ours, expected in zip(model.parameters(), alone.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, expected.grad, rtol=2e-5, atol=1e-7)
    assert counters["aot_autograd"]["ok"] > 1
    distributed.destroy_process_group()


if __name__ == "__main__":
    assert "warpfuse" not in sys.modules, "PyTorch must find the backend by its entry point"
    main(int(sys.argv[1]), sys.argv[2])
