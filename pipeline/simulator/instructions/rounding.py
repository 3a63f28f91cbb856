"""Exact float arithmetic, rounded once in any of the four directions.

An exact result is a pair: the nearest float64, and a residual whose sign says on which side of
it the true value lies.
"""

import functools
import math
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

from warpfuse.simulator.values import Array, bits

type Exact = tuple[Array, Array | float]

ROUNDINGS = {"rn", "rz", "rm", "rp"}
SAFE_EXPONENT = 450  # Within it, no step of a split product overflows or underflows.


@functools.cache
def limits(dtype: np.dtype[Any]) -> Any:
    return ml_dtypes.finfo(dtype)


def flush(value: Array) -> Array:
    """Subnormals become zeros of the same sign."""
    tiny = np.abs(value) < limits(value.dtype).smallest_normal
    return np.where(tiny, value * value.dtype.type(0), value) if tiny.any() else value


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    def split(value: Array) -> tuple[Array, Array]:
        scaled = value * (2.0**27 + 1)
        high = scaled - (scaled - value)
        return high, value - high

    (a_high, a_low), (b_high, b_low), product = split(a), split(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def to_odd(value: Array, residual: Array | float) -> Array:
    """Rounds an inexact value to its odd neighbour, so that a second rounding does no harm."""
    inexact = (np.abs(residual) > 0) & np.isfinite(value)
    too_far = inexact & (np.signbit(residual) != np.signbit(value))
    return (bits(value) - too_far | inexact).view(value.dtype)


def exact_fma(a: Array, b: Array, c: Array) -> Exact:
    if a.itemsize < 8:
        return two_sum(a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64))
    # Boldo and Melquiond, "Emulation of a FMA and correctly rounded sums", 2008.
    product, product_error = two_product(a, b)
    high, sum_error = two_sum(c, product)
    value, residual = two_sum(high, to_odd(*two_sum(sum_error, product_error)))
    a, b, c = np.broadcast_arrays(a, b, c)
    finite = np.isfinite(a) & np.isfinite(b)
    ordinary = finite & np.isfinite(c) & (a != 0) & (b != 0)
    plain = np.where(finite & np.isinf(c), c, product + c)
    value, residual = (
        np.where(ordinary & (value != 0), value, plain),
        np.where(ordinary, residual, 0),
    )
    exponents = [np.abs(np.frexp(term)[1]) for term in (a, b, c)]
    extreme = (np.maximum(exponents[0], exponents[1]) > SAFE_EXPONENT) | (exponents[2] > 1000)
    for index in map(tuple, np.argwhere(ordinary & extreme)):
        exact = Fraction(a[index]) * Fraction(b[index]) + Fraction(c[index])
        value[index], residual[index] = nearest(exact)
    return value, residual


def nearest(exact: Fraction) -> tuple[float, float]:
    try:
        value = float(exact)
    except OverflowError:
        return (math.inf, -1) if exact > 0 else (-math.inf, 1)
    return value, (exact > value) - (exact < value)


def exact_quotient(a: Array, b: Array) -> Exact:
    a, b = a.astype(np.float64), b.astype(np.float64)
    value = a / b
    overflowed = np.isinf(value) & np.isfinite(a) & (b != 0)
    return value, np.where(overflowed, -value, sign_of(exact_fma(-value, b, a)) * np.sign(b))


def exact_root(a: Array) -> Exact:
    a = a.astype(np.float64)
    value = np.sqrt(a)
    return value, sign_of(exact_fma(-value, value, a))


def sign_of(exact: Exact) -> Array:
    return np.sign(np.where(exact[0] == 0, exact[1], exact[0]))


def rounded(exact: Exact, dtype: np.dtype[Any], mode: str) -> Array:
    value, residual = exact
    if mode == "rn" and dtype.itemsize < value.itemsize == 8:
        value = to_odd(value, residual)
        if dtype.itemsize < 4:  # ml_dtypes goes through float32, which would round twice.
            single = value.astype(np.float32)
            value = to_odd(single, value - single)
    result = value.astype(dtype)
    if mode == "rn":
        return result
    back = result.astype(value.dtype)
    residual = np.where(back == value, residual, value - back)
    negative = np.signbit(back)
    too_far = np.where(negative, residual > 0, residual < 0)
    if mode == "rz":
        return (bits(result) - too_far).view(dtype)
    wrong_side = residual < 0 if mode == "rm" else residual > 0
    return (bits(result) - (wrong_side & too_far) + (wrong_side & ~too_far)).view(dtype)


def fma(a: Array, b: Array, c: Array, mode: str) -> Array:
    if mode == "rm":  # By symmetry, which also gives an exact zero its minus sign.
        return -fma(-a, b, -c, "rp")
    if mode == "rn" and a.dtype == np.float32:
        value = np.multiply(a, b, dtype=np.float64) + c
        # Rounding twice errs only where float64 lands midway between two float32 values.
        if not (bits(value) & 0x1FFFFFFF == 0x10000000).any():
            return value.astype(np.float32)
    return rounded(exact_fma(a, b, c), a.dtype, mode)
