"""One program for each way in which a kernel can run, for the sanitizers and for repeated runs."""

from typing import NamedTuple

from emitted.harness import KINDS, OPTIONS

import warpfuse as wf
from warpfuse.tools.benchmark import fusions
from warpfuse.tools.benchmark.cases import Case, Input, matrix_case


class Kind(NamedTuple):
    small: Case  # The sanitizers slow a kernel down a thousandfold.
    large: Case  # Gives every SM several tiles.
    options: str

    def compiled(self, case, arch="sm_90a"):
        function = wf.fuse(getattr(fusions, case.workload), **OPTIONS[self.options])
        return function.compile(*case.specs, arch=arch)


def rows(workload, options, small, large):
    return Kind(matrix_case(workload, *small), matrix_case(workload, *large), options)


def products(workload, options, *sizes, dtype=wf.bfloat16):
    def case(m, n, k):
        third = (n, k) if workload == "gated_mlp" else (m, n)
        return Case("matmul", workload, tuple(Input(s, dtype) for s in [(m, k), (n, k), third]))

    return Kind(*(case(*size) for size in sizes), options)


def groups(*shapes):
    def case(shape):
        scale = Input((*shape[1:3], 1), wf.bfloat16)
        return Case("norm", "groupnorm_silu", (Input(shape, wf.bfloat16), scale, scale))

    return Kind(*map(case, shapes), "default")


STRESSED = {
    **{
        f"{kind}, {options}": rows(workload, options, *sizes)
        for kind, workload in KINDS.items()
        for options, sizes in {
            "threads": [(200, 776), (2048, 2048)],
            "roles": [(600, 776), (4096, 2048)],
            "default": [(101, 777), (2001, 2049)],
        }.items()
    },
    "wide row": rows("softmax", "default", (4, 128256), (200, 128256)),
    "wide row, roles": rows("softmax", "roles", (4, 128256), (200, 128256)),
    "wide odd row": rows("cross_entropy_and_grad", "default", (4, 50257), (400, 50257)),
    "wide odd row, roles": rows("softmax", "roles", (4, 50257), (400, 50257)),
    "odd channels": groups((2, 4, 5, 49), (8, 32, 20, 1089)),
    "matmul": products("linear_residual", "default", (512, 512, 256), (4096, 2048, 1024)),
    "matmul, threads": products("linear_residual", "threads", (200, 136, 200), (1000, 1000, 520)),
    "two matmuls": products("gated_mlp", "default", (256, 256, 256), (4096, 1024, 1024)),
    "matmul of few rows": products("linear_residual", "default", (8, 512, 2048), (16, 4096, 4096)),
    "matmul of odd depth": products(
        "linear_residual", "default", (512, 512, 601), (2048, 2048, 1001)
    ),
    "matmul in float32": products(
        "linear_residual", "default", (256, 256, 256), (1024, 1024, 1024), dtype=wf.float32
    ),
}
