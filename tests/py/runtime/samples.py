"""Small functions and arrays that the runtime's tests share."""

import numpy as np

import warpfuse as wf

ROW_SUM_IR = """
func.func @row_sum(%x: tensor<?x32xf32, "rows">, %scale: tensor<f32> {fusion.by_value})
    -> tensor<?xf32, "rows"> attributes {fusion.symbols = {rows = 64}} {
  %0 = "fusion.reshape"(%scale) : (tensor<f32>) -> tensor<1x1xf32>
  %1 = "fusion.broadcast"(%0) : (tensor<1x1xf32>) -> tensor<?x32xf32, "rows">
  %2 = arith.mulf %x, %1 : tensor<?x32xf32, "rows">
  %3 = "fusion.reduce"(%2) {axes = [1], kind = "sum"}
      : (tensor<?x32xf32, "rows">) -> tensor<?xf32, "rows">
  return %3 : tensor<?xf32, "rows">
}
"""


def whole(*shape, seed=0):
    """Whole numbers in float32, on which sums and products are exact."""
    return np.random.default_rng(seed).integers(-50, 50, shape).astype(np.float32)


def simulated(function, **options):
    return wf.fuse(function, simulate=True, **options)


def add(x, y):
    return x + y


def double(x):
    return x * 2


def scale(x, factor):
    return x * factor


def add_into(out, x):
    out[...] = out + x


def copy_into(out, x):
    out[...] = x


def column_sum(x):
    return wf.sum(x, axis=0)


def look_up(table, indices):
    return wf.embedding(table, indices)


def noisy(x):
    return x + wf.uniform(x.shape)


class Foreign:
    """An array of a library that offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()
