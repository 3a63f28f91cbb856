"""The `fusion` dialect: whole tensors, no hardware. These builders write it directly."""

from warpfuse.dialects.fusion.builders import (
    argument,
    broadcast,
    concat,
    constant,
    elementwise,
    function,
    gather,
    iota,
    matmul,
    module,
    pad,
    permute,
    reduce,
    reshape,
    slice,
    store,
)
from warpfuse.dialects.fusion.types import shape_of, tensor_type

__all__ = [
    "argument",
    "broadcast",
    "concat",
    "constant",
    "elementwise",
    "function",
    "gather",
    "iota",
    "matmul",
    "module",
    "pad",
    "permute",
    "reduce",
    "reshape",
    "shape_of",
    "slice",
    "store",
    "tensor_type",
]
