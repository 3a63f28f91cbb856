"""Prints how the simulator's time grows with the rows of a warp-specialized RMSNorm."""

import time

import numpy as np

import warpfuse as wf
from warpfuse.tools.benchmark import fusions


def main():
    for rows in (256, 1024, 4096):
        x = np.random.default_rng(0).standard_normal((rows, 4096)).astype(wf.bfloat16.numpy)
        options = {"arch": "sm_90a", "tma": True, "warp_specialize": True}
        program = wf.fuse(fusions.rmsnorm).compile(x, x[0].copy(), **options)
        start = time.process_time()
        program.simulate(x, x[0].copy())
        print(f"{rows} × 4096: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
