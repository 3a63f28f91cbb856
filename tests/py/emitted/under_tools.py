"""What `compute-sanitizer` and Nsight Compute watch. It imports no PyTorch, to start quickly."""

import sys

import numpy as np
from emitted.harness import random_inputs, transposes
from emitted.stressed import STRESSED

import warpfuse as wf


def each_kind():
    for name, kind in STRESSED.items():
        print(name, flush=True)
        kind.compiled(kind.small, arch=None)(*random_inputs(kind.small))
    wf.synchronize()
    print(f"ran {len(STRESSED)} programs")


def both_transposes():
    x, *programs = transposes(np.float16)
    for program in programs:
        program(x)


if __name__ == "__main__":
    {"each-kind": each_kind, "transposes": both_transposes}[sys.argv[1]]()
