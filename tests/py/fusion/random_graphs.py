"""Seeded graphs that are dense in what `simplify` rewrites: views, constants, narrow types."""

import math
import random

import numpy as np

from warpfuse.dialects.dtypes import bfloat16, bool_, float16, float32, float64, int32, int64
from warpfuse.dialects.expr import Expr, row_major_strides
from warpfuse.dialects.graph import Argument, Graph, Node, Result, splat

FLOATS = (bfloat16, float16, float32, float64)


def sizes(node):
    return [int(extent) for extent in node.shape]


def make(op, operands, shape=None, dtype=None, **attributes):
    shape = operands[-1].shape if shape is None else tuple(map(Expr.of, shape))
    return Node(op, tuple(operands), shape, dtype or operands[-1].dtype, attributes)


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arguments, self.nodes = [], []

    def graph(self, steps):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        self.nodes.append(self.argument(self.shape(), self.random.choice([*FLOATS, int32])))
        for _ in range(steps):
            self.nodes.append(self.random.choice(moves)(self.random.choice(self.nodes[-2:])))
        roots = [self.nodes[-1], self.random.choice(self.nodes)]
        results = tuple(Result(node, node.dtype, row_major_strides(node.shape)) for node in roots)
        return Graph("random", tuple(self.arguments), results)

    def arrays(self):
        generator = np.random.default_rng(self.random.getrandbits(32))
        values = [3 * generator.standard_normal(sizes(each.node)) for each in self.arguments]
        rows = zip(values, self.arguments, strict=True)
        return [np.asarray(value).astype(each.dtype.numpy) for value, each in rows]

    def extent(self):
        return self.random.choices([0, 1, 2, 3, 4, 6], [1, 12, 12, 12, 12, 6])[0]

    def shape(self):
        return [self.extent() for _ in range(self.random.randint(0, 3))]

    def argument(self, shape, dtype):
        node = make("argument", [], shape, dtype, position=len(self.arguments))
        self.arguments.append(Argument(node, dtype, row_major_strides(node.shape)))
        return node

    def constant(self, shape, dtype):
        values = [0.0, -0.0, 1.0, 2.0, 3.0, 0.25, -math.inf] if dtype.is_float else [0, 1, -1, 100]
        return splat(self.random.choice(values), tuple(map(Expr.of, shape)), dtype)

    def partner(self, shape, dtype):
        known = [node for node in self.nodes if sizes(node) == shape and node.dtype is dtype]
        choice = self.random.random()
        if known and choice < 0.3:
            return self.random.choice(known)
        if choice < 0.6:
            return self.constant(shape, dtype)
        small = [self.random.choice([1, extent]) for extent in shape]
        return make("fusion.broadcast", [self.argument(small, dtype)], shape)

    def grow_binary(self, x):
        names = "addf subf mulf mulf divf maximumf" if x.dtype.is_float else "addi subi muli xori"
        operands = self.random.sample([x, self.partner(sizes(x), x.dtype)], 2)
        return make(f"arith.{self.random.choice(names.split())}", operands)

    grow_binary_again = grow_binary_once_more = grow_binary

    def grow_unary(self, x):
        names = ["arith.negf", "math.tanh", "math.absf"] if x.dtype.is_float else ["math.absi"]
        return make(self.random.choice(names), [x])

    def grow_select(self, x):
        other = self.partner(sizes(x), x.dtype)
        op, predicate = ("arith.cmpf", "olt") if x.dtype.is_float else ("arith.cmpi", "slt")
        return make(
            "arith.select", [make(op, [x, other], dtype=bool_, predicate=predicate), x, other]
        )

    def grow_cast(self, x):
        dtype = self.random.choice(FLOATS)
        if not x.dtype.is_float:
            return make("arith.sitofp", [x], dtype=dtype)
        op = "arith.extf" if dtype.bits > x.dtype.bits else "arith.truncf"
        return x if dtype.bits == x.dtype.bits else make(op, [x], dtype=dtype)

    def grow_broadcast(self, x):
        shape = sizes(x)
        if len(shape) < 4:
            shape.insert(self.random.randint(0, len(shape)), 1)
        grown = [self.extent() if extent == 1 else extent for extent in shape]
        return make("fusion.broadcast", [make("fusion.reshape", [x], shape)], grown)

    def grow_reshape(self, x):
        left, shape = int(x.size), []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([each for each in range(1, 7) if left % each == 0]))
            left //= shape[-1]
        return make("fusion.reshape", [x], [*shape, left])

    def grow_permute(self, x):
        order = tuple(self.random.sample(range(len(x.shape)), len(x.shape)))
        return make("fusion.permute", [x], [x.shape[axis] for axis in order], order=order)

    def grow_slice(self, x):
        steps = tuple(self.random.choice([1, 1, 2, -1, -2]) for _ in x.shape)
        picks = [
            range(n)[::step][self.random.randint(0, n // 4) :]
            for n, step in zip(sizes(x), steps, strict=True)
        ]
        picks = [each[: self.random.randint(1, 6)] for each in picks]
        starts = tuple(each.start if each else 0 for each in picks)
        return make("fusion.slice", [x], map(len, picks), starts=starts, steps=steps)

    def grow_pad(self, x):
        lows = tuple(self.random.randint(0, 1) for _ in x.shape)
        shape = [n + low * self.random.randint(1, 2) for n, low in zip(sizes(x), lows, strict=True)]
        return make("fusion.pad", [x, self.partner([], x.dtype)], shape, lows=lows)

    def along_an_axis(self, x):
        """An axis, and the shape with another extent along it."""
        axis, shape = self.random.randrange(len(x.shape)), sizes(x)
        shape[axis] = self.extent()
        return axis, shape

    def grow_concat(self, x):
        if not x.shape:
            return x
        axis, shape = self.along_an_axis(x)
        parts = self.random.sample([x, x, self.partner(list(shape), x.dtype)], 3)
        shape[axis] += 2 * sizes(x)[axis]
        return make("fusion.concat", parts, shape, axis=axis)

    def grow_gather(self, x):
        if not x.shape or not x.size:
            return x
        axis, shape = self.along_an_axis(x)
        index = (5 * Expr.of(f"d{axis}") + Expr.of("d0")) % sizes(x)[axis]
        indices = make("fusion.iota", [], shape, int64, index=index)
        return make("fusion.gather", [x, indices], shape, x.dtype, axis=axis)

    def grow_reduce(self, x):
        axes = tuple(axis for axis in range(len(x.shape)) if self.random.random() < 0.4)
        shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
        kind = self.random.choice(["sum", "max", "min"] + ["umin"] * (not x.dtype.is_float))
        return make("fusion.reduce", [x], shape, kind=kind, axes=axes)

    def grow_matmul(self, x):
        if len(x.shape) < 2 or not x.dtype.is_float:
            return x
        *batch, rows, depth = sizes(x)
        right = self.partner([*batch, depth, 2], x.dtype)
        dtype = float64 if x.dtype is float64 else float32
        return make("fusion.matmul", [x, right], [*batch, rows, 2], dtype)
