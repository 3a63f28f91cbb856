"""What is known about a tensor without its data."""

import math
from dataclasses import dataclass

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.graph import MAX_ELEMENTS
from warpfuse.tracing.checks import DTypeLike, ShapeLike, as_dtype, as_int, as_shape, error

MAX_ALIGN = 1 << 30


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A tensor's shape, type and place in memory.

    `strides` count elements and default to row-major; one that is `None` is not known when
    compiling. The address is a multiple of `align` bytes. The runtime fills in the rest: the
    positions of the arguments that this one `overlaps`, and whether it is a number that travels
    `by_value` as a kernel parameter.
    """

    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int | None, ...]
    align: int
    overlaps: tuple[int, ...]
    by_value: bool

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike,
        strides: tuple[int | None, ...] | None = None,
        align: int = 16,
        overlaps: tuple[int, ...] = (),
        by_value: bool = False,
    ) -> None:
        shape, dtype, align = as_shape(shape), as_dtype(dtype), as_int(align, "align")
        if strides is None:
            strides = dense_strides(shape)
        elif isinstance(strides, tuple | list) and len(strides) == len(shape):
            strides = tuple(None if each is None else as_int(each, "a stride") for each in strides)
        else:
            raise error(
                f"strides {strides} do not fit shape {shape}.",
                "Give one stride per axis, in elements, or None for one that is not known.",
            )
        if any(
            abs(stride or 0) * n > MAX_ELEMENTS for stride, n in zip(strides, shape, strict=True)
        ):
            raise error(f"strides {strides} span more than 2**59 elements.", "Check the strides.")
        if not dtype.itemsize <= align <= MAX_ALIGN or align.bit_count() != 1:
            raise error(
                f"a {dtype} tensor cannot be aligned to {align} bytes.",
                f"Give a power of two from {dtype.itemsize} to 2**30.",
            )
        if by_value and shape:
            raise error(f"shape {shape} cannot be passed by value.", "Only a 0-D tensor can.")
        vars(self).update(shape=shape, dtype=dtype, strides=strides, align=align)
        vars(self).update(overlaps=tuple(overlaps), by_value=by_value)
