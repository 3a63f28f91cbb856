"""Kernels of one instruction, and awkward inputs for them."""

import itertools
import re

import ml_dtypes
import numpy as np

from warpfuse.simulator import launch

HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"
DTYPES = {
    **{
        f"{k}{8 * n}": np.dtype(f"{'i' if k == 's' else 'u'}{n}")
        for k in "bus"
        for n in (1, 2, 4, 8)
    },
    **{f"f{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)},
    "pred": np.dtype("u2"),
    "tf32": np.dtype("f4"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}


def dtype_of(name):
    return DTYPES[name.removesuffix("x2")]


def size_of(name):
    return dtype_of(name).itemsize * (2 if name.endswith("x2") else 1)


def is_float(name):
    return dtype_of(name).kind not in "iu"


def expand(pattern):
    """As a shell expands braces."""
    parts = [part.split(",") for part in re.split("[{}]", pattern)]
    return ["".join(choice) for choice in itertools.product(*parts)]


def entry(name, opcode, types):
    """Thread i applies the opcode to element i of each input. `types` are the result's first."""
    lines = ["mov.u32 %i, %ctaid.x;", "mad.lo.u32 %i, %i, 32, %lane;"]
    for index, kind in enumerate(types):
        lines += [
            f".reg .b64 %p{index}; .reg .b{max(16, 8 * size_of(kind))} %x{index};",
            f"ld.param.u64 %p{index}, [p{index}];",
            f"mad.wide.u32 %p{index}, %i, {size_of(kind)}, %p{index};",
            f"ld.global.b{8 * size_of(kind)} %x{index}, [%p{index}];",
        ]
    sources = ", ".join(f"%x{index}" for index in range(1, len(types)))
    if types[0] == "pred":
        lines += [f"{opcode} %q, {sources};", "selp.b16 %x0, 1, 0, %q;"]
    else:
        lines.append(f"{opcode} %x0, {sources};")
    lines.append(f"st.global.b{8 * size_of(types[0])} [%p0], %x0;")
    parameters = ", ".join(f".param .u64 p{index}" for index in range(len(types)))
    start = ".reg .b32 %i, %lane; .reg .pred %q; mov.u32 %lane, %tid.x;"
    return "\n".join([f".visible .entry {name}({parameters}) {{", start, *lines, "ret; }\n"])


def arguments(types, inputs):
    """The result's array, then the inputs, all repeated up to whole warps."""
    count = -(-inputs[0].nbytes // size_of(types[1]) // 32) * 32
    arrays = [np.zeros(1, dtype_of(types[0])), *inputs]
    lengths = [count * size_of(kind) // dtype_of(kind).itemsize for kind in types]
    return count // 32, [np.resize(array, n) for array, n in zip(arrays, lengths, strict=True)]


def simulate(opcode, types, inputs):
    grid, args = arguments(types, inputs)
    launch(HEADER + entry("one", opcode, types), grid, 32, args)
    return args[0]


@np.errstate(all="ignore")
def awkward(name, count, seed):
    """Edge values, values near each other, and random bits, shuffled."""
    dtype, rng = dtype_of(name), np.random.default_rng(seed)
    count *= size_of(name) // dtype.itemsize
    noise = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if is_float(name):
        info = ml_dtypes.finfo(dtype)
        edges = [0, 1, 0.5, 1.5, 2.5, 448, 465, 65520, 2.0**31, 2.0**63, np.inf, np.nan]
        edges += map(float, [info.max, info.smallest_normal, info.smallest_subnormal, info.eps])
        edges = rng.choice(edges, count) * rng.choice([-1, 1], count)
        near = np.where(
            rng.random(count) < 0.5, rng.integers(-4096, 4096, count) / 64, rng.normal(size=count)
        )
    else:
        info = np.iinfo(dtype)
        edges = rng.choice(np.array([0, 1, info.min, info.max, info.max - 1], dtype), count)
        near = rng.integers(-4, 70, count)
    return np.choose(rng.integers(0, 3, count), [noise, edges.astype(dtype), near.astype(dtype)])
