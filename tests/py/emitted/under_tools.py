"""What `compute-sanitizer` and Nsight Compute watch. It imports no PyTorch, to start quickly."""

import sys

import numpy as np
from emitted.harness import KINDS, OPTIONS, random_inputs, transposes

import warpfuse as wf
from warpfuse.tools.benchmark import fusions
from warpfuse.tools.benchmark.cases import matrix_case


def each_kind():
    sizes = [(200, 776, "threads"), (600, 776, "roles"), (101, 777, "default")]
    runs = [(workload, *size) for workload in KINDS.values() for size in sizes]
    for workload, rows, width, options in [*runs, ("softmax", 4, 128256, "default")]:
        inputs = random_inputs(matrix_case(workload, rows, width))
        wf.fuse(getattr(fusions, workload), **OPTIONS[options])(*inputs)
    wf.synchronize()


def both_transposes():
    x, *programs = transposes(np.float16)
    for program in programs:
        program(x)


if __name__ == "__main__":
    {"each-kind": each_kind, "transposes": both_transposes}[sys.argv[1]]()
