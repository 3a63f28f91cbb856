"""The kinds of kernel, and how one is run and checked."""

import numpy as np

import warpfuse as wf
from warpfuse.reference import Oracle
from warpfuse.tools.benchmark import fusions

KINDS = {
    "pointwise": "bias_gelu",
    "inner reduction": "row_sum",
    "outer reduction": "column_sum",
    "inner normalisation": "rmsnorm",
    "inner-outer normalisation": "layernorm_bwd",
    "transpose": "transpose_add",
}
OPTIONS = {
    "default": {},
    "threads": {"tma": False, "warp_specialize": False},
    "tma": {"tma": True, "warp_specialize": False},
    "roles": {"tma": True, "warp_specialize": True},
}


def random_inputs(case):
    random = np.random.default_rng(0)

    def drawn(spec):
        if not spec.dtype.is_float:
            return random.integers(case.inputs[0].shape[-1], size=spec.shape)
        if spec.positive:
            return random.uniform(0.5, 1.5, spec.shape)
        return random.standard_normal(spec.shape, np.float32)

    return [np.asarray(drawn(spec), spec.dtype.numpy) for spec in case.inputs]


def as_tuple(outcome):
    return outcome if isinstance(outcome, tuple) else (outcome,)


def checked(function, arrays, specs=None, **options):
    """Simulates the function, holds its results against float64, and returns the program."""
    program = wf.fuse(function).compile(*(specs or arrays), **options)
    dense = [wf.TensorSpec(array.shape, array.dtype.name) for array in arrays]
    oracle = Oracle(wf.tracing.trace(function, *dense).graph, arrays)
    oracle.check(as_tuple(program.simulate(*arrays)), arrays)
    return program


def checked_case(case, **options):
    return checked(getattr(fusions, case.workload), random_inputs(case), **options)


def transpose(x):
    return x.T


def transposes(dtype, arch="sm_90a"):
    """An input, and the program that transposes it: as the compiler lays it out, and linearly."""
    from warpfuse import compiler, manager
    from warpfuse.passes.assign_swizzle import AssignSwizzle

    x = np.random.default_rng(0).integers(100, size=(512, 512)).astype(dtype)
    swizzled = wf.fuse(transpose).compile(x, arch=arch)
    with compiler.loaded(swizzled.ir("insert-channels")) as (module, _):
        manager.run_steps(module, [AssignSwizzle(linear=True)])
        linear = wf.compile(module, arch=arch)
    return x, swizzled, linear
