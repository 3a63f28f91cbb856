"""Float arithmetic. An approximate instruction gives the correctly rounded result."""

import functools
from typing import NamedTuple

import numpy as np

from warpfuse.simulator.group import Action
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.integers import Function, pairwise
from warpfuse.simulator.instructions.rounding import (
    ROUNDINGS,
    exact_fma,
    exact_quotient,
    exact_root,
    flush,
    fma,
    limits,
    rounded,
)
from warpfuse.simulator.instructions.table import FLOATS, decodes, decodes_each
from warpfuse.simulator.values import Array, bits


def saturate(value: Array) -> Array:
    """Clamps to [0, 1]; NaN becomes 0."""
    zero, one = value.dtype.type(0), value.dtype.type(1)
    return np.where(value > zero, np.minimum(value, one), zero)


def relu(value: Array) -> Array:
    return np.where(value <= 0, value.dtype.type(0), value)


CLAMPS: dict[str, Function] = {"sat": saturate, "relu": relu}


def then(function: Function, after: Function) -> Function:
    return lambda *values: after(function(*values))


def before(function: Function, prepare: Function) -> Function:
    return lambda *values: function(*map(prepare, values))


def finish(instruction: Instruction, function: Function, arity: int) -> Action:
    """Adds what all float instructions share: flushing, clamping and pairs."""
    name = instruction.choice(FLOATS)
    types = [name] * arity
    if name == "f32" and (narrow := instruction.option({"f16", "bf16"})):
        types[:-1] = [narrow] * (arity - 1)  # Blackwell's mixed precision: only the addend is wide.
        function = before(function, lambda value: value.astype(np.float32))
    if instruction.flag("ftz"):
        function = then(before(function, flush), flush)
    if clamp := instruction.option(CLAMPS):
        function = then(function, CLAMPS[clamp])
    return instruction.compute(pairwise(function, name), name, *types)


class Arithmetic(NamedTuple):
    arity: int
    to_nearest: Function
    directed: Function  # Takes the rounding mode too.


def directed_product(a: Array, b: Array, mode: str) -> Array:
    return rounded(exact_fma(a, b, np.copysign(np.zeros_like(a), a * b)), a.dtype, mode)


def directed_quotient(a: Array, b: Array, mode: str) -> Array:
    return rounded(exact_quotient(a, b), a.dtype, mode)


FUSED = Arithmetic(3, functools.partial(fma, mode="rn"), fma)
ARITHMETIC = {
    "add": Arithmetic(2, np.add, lambda a, b, mode: fma(a, np.ones_like(a), b, mode)),
    "sub": Arithmetic(2, np.subtract, lambda a, b, mode: fma(a, np.ones_like(a), -b, mode)),
    "mul": Arithmetic(2, np.multiply, directed_product),
    "div": Arithmetic(2, np.divide, directed_quotient),
    "rcp": Arithmetic(
        1, np.reciprocal, lambda a, mode: directed_quotient(np.ones_like(a), a, mode)
    ),
    "sqrt": Arithmetic(1, np.sqrt, lambda a, mode: rounded(exact_root(a), a.dtype, mode)),
    "fma": FUSED,
    "mad": FUSED,
}


@decodes_each(ARITHMETIC, FLOATS)
def arithmetic(row: Arithmetic, instruction: Instruction) -> Action:
    mode = instruction.option(ROUNDINGS, "rn")
    function = row.to_nearest if mode == "rn" else functools.partial(row.directed, mode=mode)
    return finish(instruction, function, row.arity)


def in_float64(function: Function) -> Function:
    return lambda a: function(a.astype(np.float64)).astype(a.dtype)


def extremum(larger: bool, keeps_nan: bool, a: Array, b: Array) -> Array:
    pick = (np.maximum, np.fmax) if larger else (np.minimum, np.fmin)
    result = pick[not keeps_nan](a, b)
    if (equal := a == b).any():  # -0 is less than +0.
        tied = bits(a) & bits(b) if larger else bits(a) | bits(b)
        return np.where(equal, tied.view(a.dtype), result)
    return result


UNROUNDED: dict[str, tuple[Function, int]] = {
    "abs": (np.abs, 1),
    "neg": (np.negative, 1),
    "copysign": (lambda sign, magnitude: np.copysign(magnitude, sign), 2),
    "div.full": (np.divide, 2),
    "div.approx": (lambda a, b: np.where(np.abs(b) > 2.0**126, a * (0 * np.sign(b)), a / b), 2),
    "rcp.approx": (np.reciprocal, 1),
    "sqrt.approx": (np.sqrt, 1),
    "rsqrt.approx": (in_float64(lambda a: 1 / np.sqrt(a)), 1),
    "ex2.approx": (in_float64(np.exp2), 1),
    "lg2.approx": (in_float64(np.log2), 1),
    "sin.approx": (in_float64(np.sin), 1),
    "cos.approx": (in_float64(np.cos), 1),
    "tanh.approx": (in_float64(np.tanh), 1),
}


@decodes_each(UNROUNDED, FLOATS)
def unrounded(row: tuple[Function, int], instruction: Instruction) -> Action:
    return finish(instruction, *row)


@decodes_each({"max": True, "min": False}, FLOATS)
def minimum_or_maximum(larger: bool, instruction: Instruction) -> Action:
    pick = functools.partial(extremum, larger, instruction.flag("NaN"))
    arity = 3 if len(instruction.operands) == 4 else 2
    if instruction.flag("abs"):
        return finish(
            instruction, lambda *values: functools.reduce(pick, map(np.abs, values)), arity
        )
    return finish(instruction, lambda *values: functools.reduce(pick, values), arity)


CLASSES: dict[str, Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: (
        np.isfinite(a) & ((np.abs(a) >= limits(a.dtype).smallest_normal) | (a == 0))
    ),
    "subnormal": lambda a: (np.abs(a) < limits(a.dtype).smallest_normal) & (a != 0),
}


@decodes("testp")
def classify(instruction: Instruction) -> Action:
    function = CLASSES[instruction.choice(CLASSES)]
    return instruction.compute(function, "pred", instruction.choice({"f32", "f64"}))
