"""warpfuse: a GPU fusion compiler."""

# ruff: noqa: F401, F403, I001
# fmt: off
from math import e, inf, nan, pi

from warpfuse.dialects.dtypes import (
    DType, bfloat16, bool_ as bool, float8_e4m3fn, float8_e5m2, float16, float32, float64,
    int8, int16, int32, int64, uint8, uint16, uint32, uint64,
)
from warpfuse.dialects.errors import Error
from warpfuse import tracing
from warpfuse.tracing.creation import (
    arange, asarray, empty, empty_like, eye, full, full_like, linspace, meshgrid, ones, ones_like,
    tril, triu, zeros, zeros_like,
)
from warpfuse.tracing.elementwise import *
from warpfuse.tracing.formulas import clip, gelu, nextafter, pow, where
from warpfuse.tracing.indexing import embedding, gather, take, take_along_axis
from warpfuse.tracing.manipulation import (
    broadcast_arrays, broadcast_to, concat, expand_dims, flip, matrix_transpose, moveaxis, pad,
    permute_dims, repeat, reshape, roll, squeeze, stack, tile, unstack,
)
from warpfuse.tracing.products import matmul, tensordot, vecdot
from warpfuse.tracing.promotion import can_cast, finfo, iinfo, isdtype
from warpfuse.tracing.random import dropout, random_bits, uniform
from warpfuse.tracing.reductions import (
    all, any, argmax, argmin, count_nonzero, diff, extent, log_softmax, logsumexp, max, mean, min,
    prod, softmax, std, sum, var,
)
from warpfuse.tracing.spec import TensorSpec
from warpfuse.tracing.tensor import Tensor, astype, bitcast, result_type
from warpfuse.fused import Fused, fuse
from warpfuse.options import Options
from warpfuse.program import Program, compile
from warpfuse.runtime.gather_flag import synchronize

newaxis = None
