"""Vectors that no one instruction can load, each made of two loads anywhere in the buffer."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr, dot
from warpfuse.dialects.plan import Buffer
from warpfuse.dialects.vectors import step_within
from warpfuse.passes.lower_to_nvvm import ptx
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import (
    WORD_BYTES,
    Either,
    Element,
    Registers,
    from_words,
    or_zeros,
    to_words,
)
from warpfuse.passes.lower_to_nvvm.sites import Site, vectors


def span_of(buffer: Buffer) -> Expr:
    """How many elements lie from its first to its last."""
    return dot((extent - 1 for extent in buffer.shape), buffer.strides) + 1


def load_stepped(site: Site, op: tile.Load) -> Registers:
    """A run has the value of its first element up to a step, and from there that of its last."""
    state, emit, dtype = site.state, site.emit, op.tile.dtype
    span = span_of(state.facts.buffers[op.buffer])
    step = step_within(op.access, op.along, op.vector, state.facts) or op.fail("has no step")

    @functools.cache
    def element(at: Expr) -> Element:
        exists = state.when(at, span - 1 - at)
        words = ptx.load(emit, *state.address(op.buffer, at), dtype.itemsize, exists)
        return from_words(emit, words, dtype, 1)[0]

    registers: Registers = {}
    for points in vectors(op.tile.registers, op.along, op.vector):
        first, last = (element(site.at(op.index, each)) for each in (points[0], points[-1]))
        if first is last:
            registers |= dict.fromkeys(points, first)
        else:
            before = emit.expr(step.right - site.at(step.left, points[0]) % step.right)
            registers |= {p: Either(before, i, first, last) for i, p in enumerate(points)}
    return registers


def load_realigned(site: Site, op: tile.Load, conditions: Sequence[Expr]) -> Registers:
    """Each vector is cut out of the two aligned ones around it. `conditions` only save traffic."""
    emit, held, width = site.emit, op.tile, op.vector
    span = span_of(site.state.facts.buffers[op.buffer])
    runs = vectors(held.registers, op.along, width)
    starts = {points[0]: site.at(op.index, points[0]) for points in runs}
    aligned = {first: at - at % width for first, at in starts.items()}
    tail = _tail(site, op, span, [each + width for each in aligned.values()])
    across = [each for each in conditions if site.names[op.along] not in each.names]
    registers: Registers = {}
    for points in runs:
        first, words = points[0], []
        for at in aligned[first], aligned[first] + width:
            fits = site.state.when(at, span - width - at)
            wanted = emit.both(site.test(across, first), fits)
            size = width * held.dtype.itemsize
            words += ptx.load(emit, *site.address(op, at, first), size, wanted, tail)
        skipped = emit.word(starts[first] % width * held.dtype.itemsize)
        cut = _cut(emit, words, skipped, held.dtype.itemsize)
        registers |= zip(points, from_words(emit, cut, held.dtype, width), strict=True)
    return registers


def _tail(site: Site, op: tile.Load, span: Expr, reached: Sequence[Expr]) -> list[ir.Value]:
    """The buffer's last vector, if that is cut short, for the threads that reach it."""
    emit, dtype, width = site.emit, op.tile.dtype, op.vector
    if site.state.facts.is_multiple(span, width, new_guards=False):
        return []
    start, origin = span - span % width, (0,) * len(op.origin)
    furthest = [a for a in set(reached) if not any(_is_above(site, b, a) for b in reached)]
    short = emit.both(*(site.state.when(start - 1 - each) for each in sorted(furthest, key=str)))
    with or_zeros(emit, emit.negate(short), width * dtype.itemsize // WORD_BYTES) as words:
        elements = []
        for at in (start + step for step in range(width)):
            address, exists = site.address(op, at, origin), site.state.when(span - 1 - at)
            elements += from_words(emit, ptx.load(emit, *address, dtype.itemsize, exists), dtype, 1)
        words += to_words(emit, elements, dtype)
    return words


def _is_above(site: Site, left: Expr, right: Expr) -> bool:
    return site.emit.ranges.holds(left - right - 1)


def _cut(emit: Emitter, words: list[ir.Value], skipped: ir.Value, itemsize: int) -> list[ir.Value]:
    """Half of the words, from a byte on. Each bit of that byte's number moves them or not."""
    count = len(words) // 2
    for step in (each for each in (2, 1) if itemsize <= each * WORD_BYTES and each < count):
        moves = emit.compare("ne", emit.by("arith.andi", skipped, step * WORD_BYTES), 0)
        words = [emit.select(moves, *pair) for pair in zip(words[step:], words, strict=False)]
    if itemsize >= WORD_BYTES:
        return words[:count]
    bits = emit.by("arith.shli", skipped, 3)
    pairs = zip(words[1:], words[:count], strict=False)
    return [emit.intrinsic("llvm.fshr", emit.i32, high, low, bits) for high, low in pairs]
