"""Compiles RMSNorm, prints the compiler's decisions, and checks the result against float64."""

import ml_dtypes
import numpy as np

import warpfuse as wf
from warpfuse.reference import assert_close
from warpfuse.runtime.driver import gpu_obstacle

EPSILON = 1e-5


@wf.fuse
def rmsnorm(x, weight):
    y = wf.astype(x, wf.float32)
    y = y * wf.rsqrt(wf.mean(y * y, axis=-1, keepdims=True) + EPSILON)
    return wf.astype(y * weight, x.dtype)


def main():
    no_gpu = gpu_obstacle()
    random = np.random.default_rng(0)
    x = random.standard_normal((256 if no_gpu else 4096, 4096)).astype(ml_dtypes.bfloat16)
    weight = random.standard_normal(4096).astype(ml_dtypes.bfloat16)

    program = rmsnorm.compile(x, weight)
    print(program.explain(), end="\n\n")

    if no_gpu:
        print(no_gpu, "The simulator runs the PTX instead.")
        result = program.simulate(x, weight)
    else:
        result = program(x, weight)  # NumPy arrays are copied to the GPU and back.

    wide = x.astype(np.float64)
    rms = np.sqrt(np.mean(wide * wide, axis=-1, keepdims=True) + EPSILON)
    assert_close(result, wide / rms * weight.astype(np.float64))
    print(f"All {result.size:,} results agree with NumPy in float64.")


if __name__ == "__main__":
    main()
