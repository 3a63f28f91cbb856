"""`cvt`: a chain of stages, picked by the two types and the modifiers."""

import functools

import numpy as np

from warpfuse.simulator.faults import require
from warpfuse.simulator.group import Action
from warpfuse.simulator.instruction import Instruction
from warpfuse.simulator.instructions.floats import CLAMPS, then
from warpfuse.simulator.instructions.integers import Function
from warpfuse.simulator.instructions.rounding import ROUNDINGS, flush, limits, rounded, two_sum
from warpfuse.simulator.instructions.table import FLOATS, INTEGERS, decodes
from warpfuse.simulator.values import PAIRS, TYPES, Array, bits, pack, stack, unpack

WHOLE = INTEGERS | {"s8", "u8"}
CONVERTIBLE = WHOLE | FLOATS | {"tf32", "e4m3x2", "e5m2x2"}
TO_INTEGRAL: dict[str, Function] = {
    "rni": np.rint,
    "rzi": np.trunc,
    "rmi": np.floor,
    "rpi": np.ceil,
}


@decodes("cvt")
def convert(instruction: Instruction) -> Action:
    result, source = instruction.choice(CONVERTIBLE), instruction.choice(CONVERTIBLE)
    new, old = PAIRS.get(result, result), PAIRS.get(source, source)
    builders = {
        (True, True): integer_to_integer,
        (True, False): integer_to_float,
        (False, True): float_to_integer,
        (False, False): float_to_float,
    }
    stages = builders[old in WHOLE, new in WHOLE](instruction, new, old)
    if new not in WHOLE and (clamp := instruction.option(CLAMPS)):
        stages.append(CLAMPS[clamp])
    if instruction.flag("ftz"):
        stages = [flush] * (old == "f32") + stages + [flush] * (new == "f32")
    function = functools.reduce(then, stages)
    if source in PAIRS:
        require(result in PAIRS, "a pair converts only to a pair")
        return instruction.compute(lambda a: pack(function(unpack(a, TYPES[old]))), result, source)
    if result in PAIRS:
        return instruction.compute(
            lambda high, low: pack(function(stack([low, high]))), result, source, source
        )
    return instruction.compute(function, result, source)


def integer_to_integer(instruction: Instruction, new: str, old: str) -> list[Function]:
    stages: list[Function] = [lambda a: a.astype(TYPES[new])]
    if instruction.flag("sat"):
        a, b = np.iinfo(TYPES[new]), np.iinfo(TYPES[old])
        stages.insert(0, lambda value: value.clip(max(a.min, b.min), min(a.max, b.max)))
    return stages


def integer_to_float(instruction: Instruction, new: str, old: str) -> list[Function]:
    mode, dtype = instruction.choice(ROUNDINGS), TYPES[new]
    if mode == "rn" and dtype.itemsize >= 4:
        return [lambda a: a.astype(dtype)]

    def function(a: Array) -> Array:
        low = a & 0x7F if a.itemsize < 8 else a & 0xFFFF  # Both parts are exact in float64.
        return rounded(two_sum((a - low).astype(np.float64), low.astype(np.float64)), dtype, mode)

    return [function]


def float_to_integer(instruction: Instruction, new: str, old: str) -> list[Function]:
    to_integral, dtype = TO_INTEGRAL[instruction.choice(TO_INTEGRAL)], TYPES[new]
    instruction.flag("sat")  # It always saturates.
    bounds = np.iinfo(dtype)
    nan = np.array(1 << bounds.bits - 1 if "64" in old + new else 0, np.uint64).astype(dtype)

    def function(a: Array) -> Array:
        a = to_integral(a.astype(np.float64))
        result = np.where(a >= bounds.max, bounds.max, np.maximum(a, bounds.min).astype(dtype))
        return np.where(np.isnan(a), nan, result)

    return [function]


def float_to_float(instruction: Instruction, new: str, old: str) -> list[Function]:
    dtype = TYPES[new]
    stages: list[Function] = [lambda a: a.astype(np.float32)] if TYPES[old].itemsize < 4 else []
    if integral := instruction.option(TO_INTEGRAL):
        stages.append(TO_INTEGRAL[integral])
    saturates = instruction.flag("satfinite")
    require(saturates or dtype.itemsize > 1, "a conversion to fp8 needs .satfinite")
    if saturates:
        largest = float(limits(dtype).max) if new != "tf32" else (2 - 2.0**-10) * 2.0**127
        stages.append(lambda a: a.clip(-largest, largest))
    if new == "tf32":
        require(old == "f32", "only .f32 converts to .tf32")
        return [*stages, functools.partial(to_tf32, instruction.choice({"rn", "rna", "rz"}))]
    mode = instruction.option(ROUNDINGS, "rn")
    return [*stages, lambda a: rounded((a, 0.0), dtype, mode)]


def to_tf32(mode: str, value: Array) -> Array:
    raw = bits(value)
    nudge = {"rz": 0, "rna": 0x1000, "rn": 0xFFF + (raw >> 13 & 1)}[mode]
    return np.where(np.isnan(value), 0x7FFFE000, raw + nudge & 0xFFFFE000).view(np.float32)
