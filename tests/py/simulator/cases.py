"""A launch of each program in programs.cu, and what it should leave in its first arguments."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from simulator.nvcc import compile_cuda

from warpfuse.simulator import TensorMap, launch

i32 = np.int32
CASES = {}


@dataclass
class Case:
    kernel: str
    grid: int | tuple
    block: int | tuple
    args: list
    expected: list
    shared_bytes: int = 0
    cluster: int = 1
    ulps: int = 0
    file: str = "programs.cu"
    arch: str = "sm_90a"

    @property
    def ptx(self):
        return compile_cuda(self.file, self.arch)

    @property
    def outputs(self):
        return [getattr(arg, "array", arg) for arg in self.args[: len(self.expected)]]

    def simulate(self, **options):
        shape = self.grid, self.block, self.args, self.shared_bytes, self.cluster
        return launch(self.ptx, *shape, kernel=self.kernel, **options)

    def check(self, expected=None):
        for got, wanted in zip(self.outputs, expected or self.expected, strict=True):
            wanted = np.reshape(wanted, got.shape).astype(got.dtype)
            if self.ulps:
                np.testing.assert_array_max_ulp(got, wanted, self.ulps)
            else:
                np.testing.assert_array_equal(got, wanted)


def case(*variants):
    def add(function):
        for variant in variants or [()]:
            name = "-".join([function.__name__, *map(str, variant)])
            CASES[name] = lambda variant=variant: function(*variant)
        return function

    return add


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(*shape, low=-50, high=50, dtype=i32):
    return np.random.default_rng(shape).integers(low, high, shape, dtype)


@case()
def saxpy():
    x, y = normal(2, 1000)
    return Case("saxpy", 3, 96, [y, x, np.float32(1.5), i32(1000)], [1.5 * x.astype(float) + y])


@case()
def coordinates():
    expected = 1000 * np.arange(12)[:, None] + np.arange(105)
    return Case("coordinates", (2, 3, 2), (5, 7, 3), [np.zeros((12, 105), i32)], [expected])


@case()
def collatz():
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    return Case("collatz", 2, 50, [np.zeros(100, i32)], [[steps(n + 1) for n in range(100)]])


@case()
def three_spaces():
    x = integers(128, 8)
    rows = np.choose(np.arange(128)[:, None] % 3, [np.sort(x), x[:, ::-1], x])
    return Case(
        "three_spaces", 2, 64, [np.zeros(128, i32), x], [rows @ [2, 3, 5, 7, 11, 13, 17, 19]]
    )


@case()
def scan():
    x = integers(3, 1024)
    return Case("scan", 3, 1024, [np.zeros_like(x), x], [x.cumsum(axis=1)])


@case()
def votes():
    x, lane = integers(4, 32), np.arange(32)
    columns = [
        ((x & 1) << lane).sum(axis=1, keepdims=True),
        ((x[:, :, None] & 3 == x[:, None] & 3) << lane).sum(axis=2),
        x.max(axis=1, keepdims=True),
        np.take_along_axis(x, lane // 8 * 8 + (x & 7), axis=1),
        x[:, np.where(lane % 16 < 13, lane + 3, lane)],
        (x > 0).sum(),
        (x == 7).any(axis=1, keepdims=True) + 2 * (x > -45).all(axis=1, keepdims=True),
        np.where(lane & 1, x[:, 1::2].sum(axis=1)[:, None], x[:, ::2].min(axis=1)[:, None]),
    ]
    expected = np.stack(np.broadcast_arrays(*columns), axis=-1)
    return Case("votes", 1, 128, [np.zeros((128, 8), i32), x], [expected])


@case()
def histogram():
    x = integers(1024, low=0, high=40, dtype=np.uint8)
    return Case("histogram", 4, 256, [np.zeros(256, i32), x], [np.bincount(x, minlength=256)])


@case()
def spin_lock():
    return Case("spin_lock", 3, 64, [np.zeros(2, i32)], [[0, sum(range(0, 192, 16))]])


@case()
def grid_barrier():
    return Case("grid_barrier", 9, 64, [np.zeros(576, i32), np.zeros(1, i32)], [[9] * 576])


@case(("f32",), ("f64",))
def library(name):
    x = 3 * normal(256, dtype=f"f{int(name[1:]) // 8}")
    functions = [math.exp, lambda x: math.log(abs(x)), lambda x: math.sin(x * 2**20), math.cos]
    functions += [math.tanh, math.erf, lambda x: abs(x) ** x, lambda x: math.fmod(x, 0.375)]
    functions += [math.atan, lambda x: 1 / x, lambda x: math.sqrt(abs(x)), round]
    expected = [[function(value) for function in functions] for value in x.tolist()]
    return Case(f"library_{name}", 2, 128, [np.zeros((256, 12), x.dtype), x], [expected], ulps=4)


@case()
def padded_sine(stored=50):
    x = 1e9 + 1e12 * normal(50, dtype=float) ** 2
    args = [np.zeros(128), x, i32(50), i32(stored)]
    return Case("padded_sine", 1, 128, args, [np.pad(np.sin(x), (0, 78))], ulps=2)


@case()
def halves():
    x = normal(128, 2)
    h = x.astype(np.float16).astype(float)
    types = np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
    expected = [h * h[:, ::-1] + h, np.maximum(x, 0.5), np.clip(200 * x, -448, 448)]
    return Case("halves", 1, 128, [*(np.zeros(x.shape, dtype) for dtype in types), x], expected)


@case()
def wide_integers():
    def results(a, b):
        def divide(a, b):
            return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

        small, product = b >> 40 | 1, a * b + a
        values = [product, product >> 64, divide(a, small), a - divide(a, small) * small]
        return [v % 2**64 for v in (*values, divide(a, 1000), (a % 2**64).bit_count())]

    x = integers(64, 2, low=-(2**63), high=2**63, dtype=np.int64)
    expected = np.array([results(*pair) for pair in x.tolist()], np.uint64)
    return Case("wide_integers", 1, 64, [np.zeros_like(expected), x], [expected])


@case((32,), (33,))
def transpose(pitch):
    x = normal(64, 64)
    return Case("transpose", (2, 2), (32, 32), [np.zeros_like(x), x, i32(pitch)], [x.T])


@case((0, 8, 1), (32, -8, -3), (64, 24, 9), (128, 0, 0))
def move_box(swizzle, x, y):
    columns = (swizzle or 48) // 2
    source, to = integers(20, 40, low=1, dtype=np.int16), np.zeros((12, 48), np.int16)
    box = np.pad(source[:, :37], 80)[80 + y :, 80 + x :][:16, :columns]
    chunks = box.reshape(16, -1, 8)
    row, chunk = np.indices(chunks.shape[:2])
    image = chunks[row, chunk ^ {0: 0, 32: row // 4 % 2, 64: row // 2 % 4, 128: row % 8}[swizzle]]
    stored = np.zeros_like(to)
    stored[2:, 8:40][:, :columns] = box[:10, :32]  # A row of 35 is clipped at 40.
    maps = [
        TensorMap(array, 2, extents, array.strides[:1], (columns, 16), swizzle)
        for array, extents in [(to, (35, 12)), (source, (37, 20))]
    ]
    args = [np.zeros_like(box), *maps, i32(x), i32(y), i32(box.nbytes)]
    return Case("move_box", 1, 128, args, [image, stored])


@case()
def multicast():
    x = integers(3, 64)
    return Case("multicast", 6, 64, [np.zeros((6, 64), i32), x], [x.repeat(2, axis=0)], cluster=2)


@case()
def ring(bug=0):
    x = normal(17, 128)
    return Case("ring", 3, 256, [np.zeros_like(x), x, i32(17), i32(bug)], [x[:, ::-1]])


@case()
def rotate(bug=0):
    x = integers(64)
    return Case("rotate", 1, 64, [x, i32(bug)], [x + 1], shared_bytes=512)


@case()
def cluster_sum(bug=0):
    x = integers(2, 4, 32)
    expected = 2 * x.sum(axis=1).repeat(4, axis=0)
    return Case("cluster_sum", 8, 32, [np.zeros_like(x), x, i32(bug)], [expected], cluster=4)


@case()
def swap_rows(bug=0):
    x = integers(3, 2, 32)
    return Case("swap_rows", 6, 32, [np.zeros_like(x), x, i32(bug)], [x[:, ::-1]], cluster=2)


@case()
def thread_copy(bug=0):
    x = integers(1001, low=1, dtype=np.uint8)
    args = [np.ones(1024, np.uint8), x, i32(1001), i32(bug)]
    return Case("thread_copy", 1, 64, args, [np.pad(x, (0, 23))])
