"""One of two processes that train a model together. Arguments: its rank, and a file to meet at."""

import copy
import sys

import torch
from torch import distributed, nn
from torch._dynamo.utils import counters


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = (nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512)) for _ in range(3))
        self.blocks = nn.ModuleList(blocks)

    def forward(self, x):
        for block in self.blocks:
            x = block(x).tanh()
        return x


def main(rank, meeting_file):
    distributed.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model, batches = Model(), torch.randn(2, 2, 4, 512)
    alone = copy.deepcopy(model)
    # A bucket holds one layer, which makes Dynamo split the graph between the layers.
    parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    compiled = torch.compile(parallel, backend="warpfuse", options={"simulate": True})
    for batch in batches:
        compiled(batch[rank]).square().mean().backward()
        alone(batch).square().mean().backward()
        for ours, expected in zip(model.parameters(), alone.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, expected.grad, rtol=2e-5, atol=1e-7)
    assert counters["aot_autograd"]["ok"] > 1, counters
    distributed.destroy_process_group()


if __name__ == "__main__":
    assert "warpfuse" not in sys.modules, "PyTorch must find the backend by its entry point"
    main(int(sys.argv[1]), sys.argv[2])
