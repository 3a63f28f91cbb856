"""The compiler's own kernels: broken ones are caught, and whole ones run as on the GPU."""

import functools
import re

import ml_dtypes
import numpy as np
import pytest
from simulator import hardware

import warpfuse as wf
from warpfuse import simulator
from warpfuse.tools.benchmark import fusions

PIPELINED = {"tma": True, "warp_specialize": True}
# A function and its arguments' shapes.
WORKLOADS = {
    "bias_gelu": (fusions.bias_gelu, (300, 1024), (1024,)),
    "swiglu": (fusions.swiglu, (129, 1536)),
    "rope": (fusions.rope, (2, 65, 4, 64), (65, 64), (65, 64)),
    "row_sum": (fusions.row_sum, (67, 5120)),
    "column_sum": (fusions.column_sum, (2000, 256)),
    "bias_relu_bwd": (fusions.bias_relu_bwd, (700, 512), (700, 512), (512,)),
    "rmsnorm": (fusions.rmsnorm, (256, 4096), (4096,)),
    "add_rmsnorm": (fusions.add_rmsnorm, (100, 768), (100, 768), (768,)),
    "rmsnorm_fp8": (fusions.rmsnorm_fp8, (64, 2048), (2048,)),
    "layernorm": (fusions.layernorm, (77, 1000), (1000,), (1000,)),
    "softmax_odd": (fusions.softmax, (9, 50257)),
    "softmax_wide": (fusions.softmax, (4, 262144)),
    "softmax_bwd": (fusions.softmax_bwd, (500, 128), (500, 128)),
    "rmsnorm_bwd": (fusions.rmsnorm_bwd, (600, 1024), (600, 1024), (1024,), (600, 1)),
    "batchnorm_relu": (fusions.batchnorm_relu, (512, 128), (128,), (128,)),
    "transpose_add": (fusions.transpose_add, (264, 520), (264, 520)),
    "cast_transpose_fp8": (fusions.cast_transpose_fp8, (256, 384), ()),
    "linear_gelu": (fusions.linear_gelu, (200, 320), (264, 320), (264,)),
    "gated_mlp": (fusions.gated_mlp, (128, 256), (256, 256), (256, 256)),
}


def prepare(name, dtype=wf.bfloat16, **options):
    function, *shapes = WORKLOADS[name]
    rng = np.random.default_rng(0)
    arrays = [np.asarray(rng.standard_normal(shape), dtype.numpy) for shape in shapes]
    return wf.fuse(function).compile(*arrays, **options), arrays


@functools.cache
def unbroken(name, **options):
    program, arrays = prepare(name, **{"arch": "sm_90a"} | options)
    program.simulate(*arrays)
    return program, arrays


def drop(opcode):
    return lambda ptx: re.sub(rf"(@!?\S+\s+)?\b{opcode}[^;]*;", "", ptx)


def add_to_operand(pattern, amount):
    """Adds to the 32-bit operand in the pattern's second group."""
    edit = rf"{{ .reg .b32 edited; add.s32 edited, \2, {amount}; \1 edited \3; }}"
    return lambda ptx: re.sub(rf"((?:@!?\S+\s+)?{pattern}([^;]*);", edit, ptx)


def skip_waits(ptx):
    return re.sub(r"mbarrier\.try_wait\S*\s+([^,]+),[^;]*;", r"mov.pred \1, 1;", ptx)


def shift_shared_loads(amount):
    def shifted(match):
        return f"{match[1]}+{int(match[2] or 0) + amount}]"

    return lambda ptx: re.sub(
        r"(ld\.shared[^\[;]*\[\s*[\w%$]+)\s*(?:\+\s*(-?\d+))?\s*\]", shifted, ptx
    )


flip_parities = add_to_operand(r"mbarrier\.try_wait\.parity[^\]]*\],)\s*([\w%]+)", 1)
expect_more = add_to_operand(r"mbarrier\S*expect_tx[^\]]*\],)\s*([\w%]+)", 16)
BREAKAGES = {
    "no_wait": ("rmsnorm_bwd", PIPELINED, skip_waits, "race|uninitialised|before any wait"),
    "flipped_parity": ("rmsnorm_bwd", PIPELINED, flip_parities, "race|deadlock|uninitialised"),
    "wrong_byte_count": ("rmsnorm_bwd", PIPELINED, expect_more, "16 of the bytes that expect_tx"),
    "no_proxy_fence": ("rmsnorm_bwd", PIPELINED, drop(r"fence\.proxy"), "no proxy fence"),
    "misaligned": ("rmsnorm_bwd", PIPELINED, shift_shared_loads(2), "misaligned"),
    "shifted": ("rmsnorm_bwd", PIPELINED, shift_shared_loads(1 << 18), "out-of-bounds"),
    "no_barrier": ("transpose_add", {"tma": False}, drop(r"bar(rier)?(\.cta)?\.sync"), "race"),
    "no_cluster_barrier": ("softmax_wide", {}, drop(r"barrier\.cluster"), "not be initialised"),
    "no_mma_wait": ("linear_gelu", {}, drop(r"wgmma\.wait_group"), "race|may still be writing"),
    "no_tensor_fence": ("linear_gelu", {"arch": "sm_100a"}, drop("tcgen05.fence"), "race"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_broken_kernel_is_reported_at_the_users_line(breakage, monkeypatch):
    name, options, edit, message = BREAKAGES[breakage]
    program, arrays = unbroken(name, **options)
    launch = simulator.launch
    monkeypatch.setattr(simulator, "launch", lambda ptx, *rest: launch(edit(ptx), *rest))
    with pytest.raises(simulator.Fault, match=message) as caught:
        program.simulate(*arrays)
    assert caught.value.source.file == fusions.__file__


@pytest.mark.gpu
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize(
    ("dtype", "options"),
    [(wf.bfloat16, PIPELINED), (wf.float32, {"tma": False})],
    ids=["tma", "plain"],
)
def test_simulator_and_gpu_agree(name, dtype, options):
    program, arrays = prepare(name, dtype, arch=hardware.native_arch(), **options)
    runs = [run(*arrays) for run in (program.simulate, program)]
    # The assembler may also contract a product that has no rounding mode.
    inexact = r"\.approx|div\.full|mma|mul(\.ftz)?\.f(32|64)"
    exact = not any(re.search(inexact, kernel.ptx) for kernel in program.kernels)
    for simulated, real in zip(
        *(run if isinstance(run, tuple) else [run] for run in runs), strict=True
    ):
        if exact:
            assert simulated.tobytes() == real.tobytes()
        else:
            # An error of 2^-20 on the way, and then a rounding that may fall on either side.
            step, real = float(ml_dtypes.finfo(real.dtype).eps), real.astype(float)
            np.testing.assert_allclose(
                simulated.astype(float), real, step, 2**-20 * abs(real).max()
            )
