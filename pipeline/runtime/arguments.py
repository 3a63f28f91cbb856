"""Sorts a call's arguments into arrays, numbers that travel by value, and constants."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Error
from warpfuse.runtime.libraries import library_of, library_type
from warpfuse.runtime.libraries.base import Library, never
from warpfuse.runtime.libraries.numpy import NumPy
from warpfuse.runtime.views import View, dtype_named
from warpfuse.tracing import TensorSpec, flatten

type Picker = Callable[[Sequence[Any]], Sequence[Any]]

_IMMUTABLE = (bool, int, float, str, type(None), DType)
_bits_of_float = struct.Struct("d").pack


class Operand(NamedTuple):
    """An argument that kernels read."""

    position: int
    view: View
    bits: Callable[[Any], int] | None = None  # For a number: what its kernel parameter holds.


class Arguments:
    """What is the same in all calls with one signature. It keeps no array alive."""

    def __init__(self, args: Sequence[Any], like: Any = None) -> None:
        """Results are of the library and the device of `like`, if no argument is an array."""
        self.count = len(args)
        self.arrays: list[Operand] = []
        self.numbers: list[Operand] = []
        self.constants: dict[int, Any] = {}
        libraries = [library_of(arg) for arg in args]
        arrays = {at: (each, each.view(args[at])) for at, each in enumerate(libraries) if each}
        # A 0-D array on the host can travel by value, so it decides only if nothing else does.
        deciding = [each for each, view in arrays.values() if each.gpu is not None or view.shape]
        self.library = next(filter(None, [*deciding, library_of(like), *libraries]), NumPy(None))
        for position, arg in enumerate(args):
            if position in arrays:
                self._add_array(position, *arrays[position])
            elif isinstance(arg, np.generic):
                view = View((), (), dtype_named(arg.dtype.name), writable=False)
                self.numbers.append(Operand(position, view, scalar_bits))
            else:
                self.constants[position] = _snapshot(arg)

    def _add_array(self, position: int, library: Library, view: View) -> None:
        if library == self.library:
            self.arrays.append(Operand(position, view))
        elif library.gpu is None and not view.shape:
            bits = functools.partial(_host_bits, view, library.address)
            self.numbers.append(Operand(position, view._replace(writable=False), bits))
        else:
            cause = f"Argument {position} is of {library}, and another is of {self.library}."
            raise Error(None, cause, "Pass arrays of one library on one device.")

    def array_picker(self) -> Picker:
        return _picker([operand.position for operand in self.arrays], self.count)

    def matcher(self, args: Sequence[Any]) -> Callable[..., bool]:
        """A quick test that as many other arguments have the signature of these. It may miss."""
        arrays = self.array_picker()
        arrays_match = self.library.matcher(arrays(args))
        if len(self.arrays) == self.count or arrays_match is never:
            return arrays_match
        constants = _picker(list(self.constants), self.count)
        if self.numbers or any(type(each) not in _IMMUTABLE for each in constants(args)):
            return never
        ours = constants(args)
        return lambda *args: (
            all(map(operator.is_, constants(args), ours)) and arrays_match(*arrays(args))
        )


def _picker(positions: Sequence[int], count: int) -> Picker:
    if len(positions) == count:
        return tuple
    if len(positions) < 2:  # For which `itemgetter` would not give a sequence.
        return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))
    return operator.itemgetter(*positions)


def _snapshot(constant: Any) -> Any:
    """The caller may go on to change a list that it has passed."""
    return flatten(constant, lambda item: False)[1](())


def scalar_bits(value: np.generic | np.ndarray) -> int:
    return int.from_bytes(value.tobytes(), "little")


def _host_bits(view: View, address: Callable[[Any], int], array: Any) -> int:
    return scalar_bits(view.at(address(array)))


def is_operand(value: Any) -> bool:
    return isinstance(value, np.generic | TensorSpec) or library_type(value.__class__) is not None


class Outline(NamedTuple):
    """A call with keywords or nested arrays, with `Outline` in the place of each operand."""

    args: tuple[Any, ...]
    keywords: dict[str, Any]


def flat_call(args: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
    """The arguments as they are if they can be; else the operands, and then an `Outline`."""
    operands, rebuild = flatten(Outline(tuple(args), keywords), is_operand)
    if keywords or len(operands) > sum(map(is_operand, args)):
        return *operands, rebuild([Outline] * len(operands))
    return args


def nested_call(args: Sequence[Any]) -> Outline:
    """Undoes `flat_call`."""
    if args and isinstance(args[-1], Outline):
        return flatten(args[-1], lambda item: item is Outline)[1](args[:-1])
    return Outline(tuple(args), {})


def constant_signature(value: Any) -> Hashable:
    """Tells apart what `==` does not: 1, 1.0 and True; 0.0 and -0.0. And a NaN finds itself."""
    if isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else value
        return type(value), *map(constant_signature, items)
    if is_operand(value) or not isinstance(value, Hashable):
        cause = f"A {type(value).__name__} is neither an array nor a constant."
        raise Error(None, cause, "Pass arrays, and numbers or other values that are hashable.")
    return type(value), _bits_of_float(value) if isinstance(value, float) else value


class _Signatures(dict[type, Callable[[Any], Hashable]]):
    def __missing__(self, kind: type) -> Callable[[Any], Hashable]:
        library = library_type(kind)
        is_number = issubclass(kind, np.generic)
        self[kind] = library.signature if library else type if is_number else constant_signature
        return self[kind]


SIGNATURE_OF_TYPE = _Signatures()
