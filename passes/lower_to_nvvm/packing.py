"""Elements of under four bytes stay packed in the words that they came in until they are needed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlir import ir

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.layout import Point
from warpfuse.passes.lower_to_nvvm.emit import Emitter

WORD_BYTES = 4


class Packed(NamedTuple):
    word: ir.Value
    byte: int
    one: ir.Value | None = None  # A factor of 1 that hides from the assembler what it has seen.


class Counted(NamedTuple):
    """A coordinate, as a constant step from a value that a thread's elements share."""

    base: ir.Value
    step: int


class Either(NamedTuple):
    """One of two values that a run shares, chosen only when it is needed."""

    before: ir.Value  # How many of the run's elements are the first.
    position: int
    first: Element
    second: Element


type Element = ir.Value | Packed | Counted | Either
type Registers = dict[Point, Element]


def scalar_type(emit: Emitter, dtype: DType) -> ir.Type:
    """Narrow floats are only ever converted, so they travel as their bits."""
    return emit.type(f"i{dtype.bits}" if dtype.is_narrow_float else dtype.mlir)


def scalar(emit: Emitter, element: Element, dtype: DType) -> ir.Value:
    if isinstance(element, Counted):
        return emit.by("arith.addi", element.base, element.step)
    if isinstance(element, Either):
        is_first = emit.compare("sgt", element.before, element.position)
        return emit.select(is_first, *(scalar(emit, each, dtype) for each in element[2:]))
    if not isinstance(element, Packed):
        return element
    word, byte, _ = element
    if dtype.kind == "bool":
        return emit.compare("ne", emit.by("arith.andi", word, 0xFF << 8 * byte), 0)
    shifted = emit.by("arith.shrui", word, 8 * byte) if byte else word
    return emit.resize(shifted, scalar_type(emit, dtype))


def packed(emit: Emitter, element: Element, dtype: DType) -> Packed:
    if isinstance(element, Packed):
        return element
    return Packed(emit.resize(scalar(emit, element, dtype), emit.i32), 0)


def from_words(emit: Emitter, words: Sequence[ir.Value], dtype: DType, count: int) -> list[Element]:
    size, type_ = dtype.itemsize, scalar_type(emit, dtype)
    if size < WORD_BYTES:
        return [Packed(words[i * size // WORD_BYTES], i * size % WORD_BYTES) for i in range(count)]
    if size == WORD_BYTES:
        return [emit.bitcast(word, type_) for word in words]
    halves = [emit.resize(word, emit.i64) for word in words]
    pairs = zip(halves[::2], halves[1::2], strict=True)
    joined = (emit.op("arith.ori", low, emit.by("arith.shli", high, 32)) for low, high in pairs)
    return [emit.bitcast(each, type_) for each in joined]


def to_words(emit: Emitter, elements: Sequence[Element], dtype: DType) -> list[ir.Value]:
    """Bytes of the last word that no element fills are undefined."""
    size = dtype.itemsize
    if size == WORD_BYTES:
        return [emit.bitcast(scalar(emit, each, dtype), emit.i32) for each in elements]
    if size > WORD_BYTES:
        whole = (emit.bitcast(scalar(emit, each, dtype), emit.i64) for each in elements)
        halves = (half for each in whole for half in (each, emit.by("arith.shrui", each, 32)))
        return [emit.resize(half, emit.i32) for half in halves]
    places = (packed(emit, each, dtype) for each in elements)
    wanted = [Packed(word, byte + i) for word, byte, _ in places for i in range(size)]
    return [_gather(emit, wanted[i : i + WORD_BYTES]) for i in range(0, len(wanted), WORD_BYTES)]


@contextlib.contextmanager
def or_zeros(emit: Emitter, condition: ir.Value, count: int) -> Iterator[list[ir.Value]]:
    """A branch that fills a list with words. After it the list holds those, or else zeros."""
    zeros = [emit.constant(0, emit.i32)] * count
    branch = ir.Operation.create("scf.if", [emit.i32] * count, [condition], regions=2)
    words: list[ir.Value] = []
    with emit.region(branch.regions[0], words):
        yield words
    with emit.region(branch.regions[1], zeros):
        words[:] = branch.results


def _gather(emit: Emitter, wanted: Sequence[Packed]) -> ir.Value:
    """A word made of these bytes."""
    words = list(dict.fromkeys(each.word for each in wanted))
    if len(words) > 2:
        halves = _gather(emit, wanted[:2]), _gather(emit, wanted[2:])
        return _gather(emit, [Packed(half, byte) for half in halves for byte in (0, 1)])
    picks = [WORD_BYTES * words.index(word) + byte for word, byte, _ in wanted]
    if picks == list(range(len(picks))):
        return words[0]
    selector = emit.constant(sum(pick << 4 * i for i, pick in enumerate(picks)), emit.i32)
    return emit.intrinsic("llvm.nvvm.prmt", emit.i32, words[0], words[-1], selector)
