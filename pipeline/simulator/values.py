"""How a register is held: as one array over (world, block, warp, lane).

An axis along which the value does not vary has length 1, so uniform values cost next to nothing.

Uninitialised storage holds different bits in two *worlds*, and whatever is computed from it has
two entries along the first axis. A value depends on uninitialised storage where the two differ.
Broadcasting carries this through every instruction, bit by bit, with no rule of its own.
"""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]

WARP = 32
WORLD = np.arange(2).reshape(2, 1, 1, 1)
LANE = np.arange(WARP).reshape(1, 1, 1, WARP)

UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
TYPES: dict[str, np.dtype[Any]] = {
    "pred": np.dtype(bool),
    **{f"{kind}{8 * size}": dtype for size, dtype in UNSIGNED.items() for kind in "bu"},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in UNSIGNED},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "tf32": np.dtype(np.float32),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
PAIRS = {f"{name}x2": name for name in ("f16", "bf16", "f32", "e4m3", "e5m2", "s16", "u16")}
TYPES |= {pair: UNSIGNED[2 * TYPES[name].itemsize] for pair, name in PAIRS.items()}

# All ones is NaN in every float type; the second world has noise, to upset comparisons too.
JUNK = np.stack([np.full(1024, 255), np.random.default_rng(0).integers(1, 255, 1024)]).astype("u1")


def junk_bytes(count: int) -> Array:
    """Uninitialised memory, as (world, byte)."""
    return np.tile(JUNK, -(-count // JUNK.shape[1]))


def junk_register(size: int) -> Array:
    return JUNK.view(UNSIGNED[size])[:, :WARP].reshape(2, 1, 1, WARP)


def uniform(value: Any, dtype: DTypeLike) -> Array:
    return np.array(value, dtype, ndmin=4)


def bits(value: Array) -> Array:
    return value.view(UNSIGNED[value.itemsize])


def settle(value: Array) -> Array:
    """Drops the second world if it equals the first."""
    return value[:1] if len(value) == 2 and (bits(value[0]) == bits(value[1])).all() else value


def unpack(value: Array, dtype: DTypeLike) -> Array:
    """Splits each element into narrower ones along a new last axis, low bits first."""
    return value[..., None].view(dtype)


def pack(parts: Array) -> Array:
    """The inverse of `unpack`."""
    return np.ascontiguousarray(parts).view(UNSIGNED[parts.itemsize * parts.shape[-1]])[..., 0]


def stack(values: list[Array]) -> Array:
    """Lays registers side by side along a new last axis."""
    shape = map(max, zip(*{value.shape for value in values}, strict=True))
    result = np.empty((*shape, len(values)), values[0].dtype)
    for index, value in enumerate(values):
        result[..., index] = value
    return result
