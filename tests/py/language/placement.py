"""Random arrays with any layout, as views of one arena that has guard bytes between them."""

import math
from dataclasses import dataclass

import numpy as np

from language.running import FLOATS, sample

GUARD_BYTES = 256
FILLER = 0xFF  # A NaN in every float type, so that a stray read shows too.


@dataclass(frozen=True)
class Operand:
    """How to make an argument. The defaults give a fresh dense array."""

    shape: tuple[int, ...]
    dtype: str
    order: tuple[int, ...] = ()  # The axes as they lie in memory, outermost first.
    step: int = 1  # The innermost one's stride.
    gap: int = 0  # Unused elements after each run along it.
    expanded: int | None = None  # An axis with stride 0.
    shift: int = 0  # Elements past an aligned address.
    alias_of: int | None = None  # That argument's address stands for the aligned one.
    below: int | None = None  # The values are whole numbers from 0 to this, without it.
    special: bool = False  # Some values are zeros, infinities and NaN.

    def __repr__(self):
        plain = vars(Operand(self.shape, self.dtype))
        unusual = [
            f"{name}={value!r}" for name, value in vars(self).items() if value != plain[name]
        ]
        return f"Operand({', '.join([repr(self.shape), repr(self.dtype), *unusual])})"

    @property
    def strides(self):
        strides, stride, gap = [0] * len(self.shape), self.step, self.gap
        for axis in reversed(self.order or range(len(self.shape))):
            if axis != self.expanded:
                strides[axis] = stride
                stride, gap = abs(stride) * self.shape[axis] + gap, 0
        return strides

    def reach(self, sign):
        """How many elements the array extends after its first, or before it."""
        spans = (
            sign * stride * max(n - 1, 0)
            for stride, n in zip(self.strides, self.shape, strict=True)
        )
        return sum(span for span in spans if span > 0)

    def values(self, seed):
        if self.below:
            return sample(*self.shape, dtype="uint32", seed=seed) % self.below
        values = sample(*self.shape, dtype=self.dtype, seed=seed)
        if self.special and self.dtype in FLOATS and values.size:
            rng = np.random.default_rng(seed)
            specials = np.array([0.0, -0.0, math.inf, -math.inf, math.nan], values.dtype)
            values.flat[rng.integers(values.size, size=3)] = rng.choice(specials, 3)
        return values


class Arena:
    def __init__(self, operands, seed):
        self.operands, self.offsets, bases, end = operands, [], [], 0
        for position, operand in enumerate(operands):
            sharing = [each for each in operands if each is operand or each.alias_of == position]
            extents = (each.reach(1) + each.reach(-1) + each.shift + 1 for each in sharing)
            size, start = np.dtype(operand.dtype).itemsize, end + GUARD_BYTES
            bases.append(start if operand.alias_of is None else bases[operand.alias_of])
            self.offsets.append(bases[-1] + (operand.reach(-1) + operand.shift) * size)
            end = start + math.ceil(max(extents) * size / GUARD_BYTES) * GUARD_BYTES
        spare = np.full(end + 2 * GUARD_BYTES, FILLER, np.uint8)
        self.bytes = spare[-spare.ctypes.data % GUARD_BYTES :][: end + GUARD_BYTES]
        for position, (operand, array) in enumerate(zip(operands, self.arrays(), strict=True)):
            array[...] = operand.values(seed * 100 + position)

    def arrays(self, memory=None):
        """The arguments, in this arena or in a copy of its bytes."""
        memory = self.bytes if memory is None else memory
        return [
            np.ndarray(
                x.shape,
                x.dtype,
                memory,
                offset,
                [s * np.dtype(x.dtype).itemsize for s in x.strides],
            )
            for x, offset in zip(self.operands, self.offsets, strict=True)
        ]

    def tensors(self, memory):
        """The arguments, in a PyTorch copy of the bytes."""
        import torch

        typed = [memory.view(getattr(torch, operand.dtype)) for operand in self.operands]
        return [
            flat.as_strided(operand.shape, operand.strides, offset // flat.itemsize)
            for flat, operand, offset in zip(typed, self.operands, self.offsets, strict=True)
        ]
