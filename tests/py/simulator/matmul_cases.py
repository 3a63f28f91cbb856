"""Launches of the programs in matmuls.cu. Small integers make every sum exact."""

import ml_dtypes
import numpy as np
from simulator.cases import CASES, Case, case, i32, integers

__all__ = ["CASES"]  # With those added here.

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "tf32": np.float32,
}
LAYOUTS = [(major, span) for major in ("k", "mn") for span in (0, 32, 64, 128)]
IMAGE_BYTES = 32768


def operands(m, n, k, name):
    both = integers(m + n, k, low=-3, high=4)
    return both[:m].astype(DTYPES[name]), both[m:].astype(DTYPES[name]), both[:m] @ both[m:].T


def boxes(matrix, span):
    """The bytes that tensor copies of `span` bytes' width leave, one box after another."""
    width = span or 16
    raw = np.ascontiguousarray(matrix).view(np.uint8)
    raw = np.pad(raw, ((0, 0), (0, -raw.shape[1] % width)))
    chunks = raw.reshape(len(raw), -1, width // 16, 16).swapaxes(0, 1)
    row, chunk = np.indices(chunks.shape[1:3])
    return chunks[:, row, chunk ^ row * width // 128 % (width // 16)].ravel()


def staged(matrix, major, span, start, unit):
    """The image, the descriptor, and what a step along K adds to it."""
    rows, k = matrix.shape
    width, k_step = span or 16, 32 // matrix.itemsize
    if major == "k":
        leading, stride = 16 if span else 16 * rows, 8 * width
        step = 32 if span > 32 else 32 * rows
    else:
        leading, stride = (k * span, 8 * span) if span else (128, 16 * k)
        step = k_step * width
    mode = {0: 0, 128: 1, 64: 2, 32: 3}[span] << 62 | (unit == "tcgen05") << 46
    descriptor = start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode
    return boxes(matrix if major == "k" else matrix.T, span), descriptor, step >> 4


def tile(kernel, unit, m, name, major, span, bug):
    a, b, expected = operands(m, 32, 64 // np.dtype(DTYPES[name]).itemsize, name)
    image, words = np.zeros((2, IMAGE_BYTES // 2), np.uint8), []
    for half, matrix in enumerate((a, b)):
        data, *descriptor = staged(matrix, major, span, half * IMAGE_BYTES // 2, unit)
        image[half, : len(data)] = data
        words += descriptor
    types = 0b1001 << 7 if name == "bf16" else 0
    instruction = m // 16 << 24 | 32 // 8 << 17 | (major == "mn") * 0b11 << 15 | types | 1 << 4
    packed = np.void(np.array([*words, 2 << 32 | instruction], np.uint64).tobytes())
    args = [np.zeros((m, 32), np.float32), image, packed, i32(bug)]
    arch = "sm_90a" if unit == "wgmma" else "sm_100a"
    return Case(kernel, 1, 128, args, [expected], IMAGE_BYTES, file="matmuls.cu", arch=arch)


@case(*[("bf16", *layout) for layout in LAYOUTS], ("e4m3", "k", 64))
def wgmma(name="bf16", major="k", span=128, bug=0):
    return tile(f"wgmma_{major if name == 'bf16' else 'fp8'}", "wgmma", 64, name, major, span, bug)


@case()
def wgmma_registers():
    return tile("wgmma_registers", "wgmma", 64, "bf16", "k", 0, 0)


@case(*[(128, "bf16", *x) for x in LAYOUTS], (64, "bf16", "k", 64), (128, "e4m3", "mn", 32))
def tcgen05(m=128, name="bf16", major="k", span=128, bug=0):
    return tile("tcgen05", "tcgen05", m, name, major, span, bug)


@case(*zip(DTYPES))
def mma(name):
    a, b, expected = operands(16, 8, 32 // np.dtype(DTYPES[name]).itemsize, name)
    data = a.tobytes() + (b.T if name == "bf16" else b).tobytes()
    args = [np.zeros((16, 8), np.float32), np.frombuffer(data.ljust(IMAGE_BYTES), np.uint8).copy()]
    return Case(f"mma_{name}", 1, 32, args, [expected + 1], IMAGE_BYTES, file="matmuls.cu")


@case()
def transpose_matrices():
    x = integers(4, 8, 8, dtype=np.int16)
    return Case("transpose_matrices", 1, 32, [np.zeros_like(x), x], [x.mT], file="matmuls.cu")


@case()
def tensor_memory_round_trip():
    x = integers(4, 32, 16).astype(np.float32)
    args = [np.zeros((4, 16, 16), np.float32), x]
    kernel = "tensor_memory_round_trip"
    return Case(kernel, 1, 128, args, [x[:, :16]], file="matmuls.cu", arch="sm_100a")
