"""Random numbers from Philox4x32-10 (Salmon et al., SC 2011).

An element's bits depend only on the seed, the stream and its row-major position, so no schedule
changes them. Element `i` is word `i % 4` of the block whose counter is `(i // 4, stream)`.
"""

import warpfuse as wf
from warpfuse.dialects.dtypes import float32, int64, uint32, uint64
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.graph import Shape
from warpfuse.tracing import values
from warpfuse.tracing.checks import DTypeLike, ShapeLike, as_dtype, as_int, as_shape, error
from warpfuse.tracing.promotion import computed_as
from warpfuse.tracing.tensor import Tensor, as_tensor, astype, promote

type Seed = Tensor | int | None

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    x = astype(x, uint64)
    return astype(x, uint32), astype(x >> 32, uint32)


def _seed_and_stream(seed: Seed) -> tuple[Tensor, int]:
    """A given seed always gives the same bits. Each use of the hidden one takes a new stream."""
    if seed is None:
        recording = values.recording()
        recording.seed = recording.seed or values.argument((), int64)
        recording.draws += 1
        return Tensor(recording.seed, int64), recording.draws - 1
    if not isinstance(seed, Tensor):
        return promote(as_int(seed, "a seed") % 2**64, uint64), 0
    if seed.size != 1 or seed.dtype.kind not in ("signed", "unsigned"):
        raise error(f"{seed} cannot be a seed.", "Give an int, or a tensor of one integer.")
    return wf.reshape(seed, ()), 0


def random_bits(shape: ShapeLike, *, seed: Seed = None) -> Tensor:
    """Uniform uint32. Without a seed, every call of the fused function draws new ones."""
    shape = as_shape(shape)
    seed, stream = _seed_and_stream(seed)

    def flat(extents: Shape) -> Expr:
        return values.row_major_index(extents, range(len(extents)))

    block = Tensor(values.iota(shape, lambda extents: flat(extents) // 4), int64)
    word = Tensor(values.iota(shape, lambda extents: flat(extents) % 4), int64)
    key = _halves(seed)
    a, b, c, d = *_halves(block), promote(stream, uint32), promote(0, uint32)
    for _ in range(ROUNDS):
        a_low, a_high = _halves(astype(a, uint64) * MULTIPLIERS[0])
        c_low, c_high = _halves(astype(c, uint64) * MULTIPLIERS[1])
        a, b, c, d = c_high ^ b ^ key[0], c_low, a_high ^ d ^ key[1], a_low
        key = key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]
    return wf.where(word < 2, wf.where(word == 0, a, b), wf.where(word == 2, c, d))


def uniform(shape: ShapeLike, *, dtype: DTypeLike = float32, seed: Seed = None) -> Tensor:
    """Uniform in [0, 1), on a grid that `dtype` holds exactly, of at most 2**32 points."""
    dtype = as_dtype(dtype)
    if not dtype.is_float:
        raise error(f"uniform numbers cannot be {dtype}.", "For integers, use wf.random_bits.")
    digits = min(wf.finfo(dtype).nmant + 1, 32)
    steps = astype(random_bits(shape, seed=seed) >> (32 - digits), computed_as(dtype))
    return promote(steps * 2.0**-digits, dtype)


def dropout(x: Tensor, /, p: float = 0.5, *, seed: Seed = None) -> Tensor:
    """Zeroes each element with probability `p`, and divides the others by `1 - p`."""
    x = as_tensor(x)
    if not 0 <= p <= 1:
        raise error(f"{p} is no probability.", "Give a number from 0 to 1.")
    if p in (0, 1):
        return x * (1.0 - p)
    kept = random_bits(x.shape, seed=seed) >= int(p * 2**32)
    return x * wf.where(kept, promote(1 / (1 - p), (x * 1.0).dtype), 0)
