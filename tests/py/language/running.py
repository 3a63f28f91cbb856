"""Ways to run a function of warpfuse's operations on NumPy arrays, and arrays to run it on."""

import numpy as np

import warpfuse as wf
from warpfuse.dialects.dtypes import ALL
from warpfuse.reference import evaluate
from warpfuse.tracing import trace

FLOATS = [dtype.name for dtype in ALL if dtype.is_float]
INTEGERS = [dtype.name for dtype in ALL if dtype.kind in ("signed", "unsigned")]
EVERY_TYPE = [dtype.name for dtype in ALL]


def traced(function, *args):
    specs = [wf.TensorSpec(x.shape, x.dtype) if isinstance(x, np.ndarray) else x for x in args]
    return trace(function, *specs)


def evaluated(function, *args):
    """Through the tracer and the NumPy evaluator."""
    result, arrays = traced(function, *args), [x for x in args if isinstance(x, np.ndarray)]
    return result.pack(evaluate(result.graph, arrays), arrays)


def simulated(function, *args):
    """Through the whole compiler and the simulator."""
    return wf.fuse(function, simulate=True)(*args)


def sample(*shape, dtype="float32", seed=0):
    """Normal floats, or integers from the type's whole range."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.name in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    normal = np.asarray(rng.standard_normal(shape))
    return np.asarray(normal > 0) if dtype == np.bool_ else normal.astype(dtype)
