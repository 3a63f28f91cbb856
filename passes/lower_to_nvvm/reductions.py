"""Reductions, by where their axes went: registers, lanes, warps or a cluster's blocks."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterator, Sequence

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.layout import Point
from warpfuse.dialects.target import WARP
from warpfuse.dialects.tile.registers import MBARRIER_BYTES
from warpfuse.passes.lower_to_nvvm import barriers, ptx
from warpfuse.passes.lower_to_nvvm.combining import Components, combine, neutral, pairwise
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.packing import (
    WORD_BYTES,
    Registers,
    from_words,
    scalar,
    scalar_type,
    to_words,
)
from warpfuse.passes.lower_to_nvvm.shared_memory import load_words, store_words
from warpfuse.passes.lower_to_nvvm.sites import Site
from warpfuse.passes.lower_to_nvvm.state import Slices, State

BATCH = 16
FEW_SENDERS = 4  # Each thread reads so many itself, which is quicker than shuffling.


class _Combiner:
    """Combines the states of all the kinds of one operation."""

    def __init__(self, state: State, op: tile.Fold | tile.Neutral | tile.Reduce) -> None:
        self.emit, self.kinds, self.result = state.emit, op.kinds, tile.Tile.of(op.result)
        self.dtype = dtype = self.result.dtype
        self.operands = [state.tiles[each] for each in op.operands]
        type_ = scalar_type(self.emit, dtype)
        self.neutral = [self.emit.constant(v, type_) for k in op.kinds for v in neutral(k, dtype)]

    def __call__(self, states: Components, lanes: Sequence[int] = ()) -> list[ir.Value]:
        """`lanes` are the bits of a lane's number along which to combine too."""
        if len(states[0]) == 1 and not lanes:
            return [component[0] for component in states]
        across, rest = functools.partial(self._across, lanes), iter(states)
        grouped = (
            (kind, [next(rest) for _ in range(tile.STATE_SIZES[kind])]) for kind in self.kinds
        )
        return [
            v for kind, own in grouped for v in combine(self.emit, kind, self.dtype, own, across)
        ]

    def state(self, point: Point, first: int = 0) -> list[ir.Value]:
        """The state that the operands hold at a point, from the `first` of them on."""
        own = self.operands[first : first + len(self.neutral)]
        return [scalar(self.emit, each[point], self.dtype) for each in own]

    def fold(self, states: Sequence[Sequence[ir.Value]]) -> list[ir.Value]:
        return self(list(zip(*states, strict=True)))

    def transposed(self, by_point: dict[Point, list[ir.Value]]) -> list[Registers]:
        return [{p: each[i] for p, each in by_point.items()} for i in range(len(self.neutral))]

    def _across(self, lanes: Sequence[int], name: str, values: Sequence[ir.Value]) -> ir.Value:
        value = pairwise(self.emit, name, values)
        for bit in lanes:
            value = self.emit.op(name, value, _shuffled(self.emit, value, self.dtype, bit))
        return value


def lower_fold(state: State, op: tile.Fold, slices: Slices) -> Iterator[None]:
    combiner, site, axes, emit = _Combiner(state, op), Site(state, op), op.axes, state.emit
    size, edges = len(combiner.neutral), site.edges(axes)
    # A kind of several values pays for each combination, so its terms wait for company.
    batch, pending = BATCH if size > 1 else 1, collections.defaultdict(list)
    for points in slices:
        alike = collections.defaultdict(list)
        for point in points:
            kept = tuple(each * (axis not in axes) for axis, each in enumerate(point))
            if kept not in pending:
                pending[kept] = (
                    [combiner.state(kept, size)] if len(combiner.operands) > size else []
                )
            alike[kept, site.undecided(edges, point)].append(combiner.state(point))
        for (kept, conditions), states in alike.items():
            if (inside := emit.all_of(conditions)) is not None:
                # Elements that exist together are left out together.
                before = [pending[kept].pop()] if size == 1 and pending[kept] else []
                pairs = zip(
                    combiner.fold(before + states), *before or [combiner.neutral], strict=True
                )
                states = [[emit.select(inside, *pair) for pair in pairs]]
            pending[kept] += states
            if len(pending[kept]) >= batch:
                pending[kept] = [combiner.fold(pending[kept])]
        yield
    folded = combiner.transposed({kept: combiner.fold(each) for kept, each in pending.items()})
    for result, registers in zip(op.operation.results, folded, strict=True):
        state.tiles[result] |= registers


def lower_neutral(state: State, op: tile.Neutral) -> list[Registers]:
    combiner = _Combiner(state, op)
    return combiner.transposed(dict.fromkeys(combiner.result.registers, combiner.neutral))


def lower_reduce(state: State, op: tile.Reduce) -> list[Registers]:
    combiner, held = _Combiner(state, op), tile.Tile.of(op.operands[0])
    lanes = [
        digit.place << bit
        for digit in held.layout.placed
        if digit.level == "lane" and digit.axis in op.axes
        for bit in range(digit.size.bit_length() - 1)
    ]
    states = {p: combiner([[each] for each in combiner.state(p)], lanes) for p in held.registers}
    if op.senders > 1:
        exchange = _Exchange(state, op, combiner)
        exchange.send(list(states.values()))
        used = lanes[: (op.senders - 1).bit_length()] if op.senders > FEW_SENDERS else []
        states = {
            p: combiner(exchange.receive(i, 1 << len(used)), used) for i, p in enumerate(states)
        }
    return combiner.transposed(states)


class _Exchange:
    """Each warp leaves its states in the shared memory of every block that needs them."""

    def __init__(self, state: State, op: tile.Reduce, combiner: _Combiner) -> None:
        self.state, self.op, self.combiner = state, op, combiner
        held = tile.Tile.of(op.operands[0])
        layout, kept = held.layout, [a for a in range(len(held.shape)) if a not in op.axes]
        self.size = max(WORD_BYTES, held.dtype.itemsize)
        self.lane, self.lanes = layout.number("lane", op.axes), layout.count("lane", op.axes)
        self.sender = layout.number("warp", op.axes)
        self.lap, turn = divmod(tile.iteration(op), 2)
        self.barrier = turn * MBARRIER_BYTES + op.offset
        # Slots lie as [value][kept warp][sender][kept lane], so that a warp's are neighbours.
        self.sender_bytes = layout.count("lane", kept) * self.size
        self.value_bytes = layout.count("warp", kept) * op.senders * self.sender_bytes
        own = layout.number("warp", kept) * op.senders * self.sender_bytes
        own += layout.number("lane", kept) * self.size
        self.first = turn * op.round_bytes + own + op.offset + 2 * MBARRIER_BYTES

    def send(self, states: Sequence[Sequence[ir.Value]]) -> None:
        state, emit, op, dtype = self.state, self.state.emit, self.op, self.combiner.dtype
        sender = self.sender * op.blocks + Expr.of(barriers.RANK) * (op.blocks > 1)
        values = [value for each in states for value in each]
        slot = self.first + sender * self.sender_bytes
        if op.blocks == 1:
            with emit.only_if(state.when(-self.lane)):
                for number, value in enumerate(values):
                    pointer = state.shared(slot + number * self.value_bytes)
                    store_words(emit, pointer, self.size, to_words(emit, [value], dtype))
            return barriers.synchronize(state)
        with emit.only_if(state.is_leader):
            barriers.arrive(state, self.barrier, expecting=op.round_bytes)
        for peer in (self.lane + first for first in range(0, op.blocks, self.lanes)):
            with emit.only_if(state.when(op.blocks - 1 - peer)):
                there, barrier = (
                    barriers.in_block(state, each, peer) for each in (slot, self.barrier)
                )
                for number, value in enumerate(values):
                    is_float, bits = dtype.is_float, emit.type(f"i{8 * self.size}")
                    word = (emit.bitcast if is_float else emit.resize)(value, bits)
                    ptx.send(
                        emit, emit.by("arith.addi", there, number * self.value_bytes), word, barrier
                    )
        return barriers.wait(state, self.barrier, self.lap % 2)

    def receive(self, register: int, readers: int) -> Components:
        """The senders' states of one register, dealt out to `readers` lanes."""
        state, emit, combiner = self.state, self.state.emit, self.combiner
        components: list[list[ir.Value]] = [[] for _ in combiner.neutral]
        for turn in range(math.ceil(self.op.senders / readers)):
            sender = self.lane % readers + turn * readers
            exists = state.when(self.op.senders - 1 - sender)
            slot = (
                self.first
                + (sender if exists is None else sender % self.op.senders) * self.sender_bytes
            )
            for number, empty in enumerate(combiner.neutral):
                pointer = state.shared(
                    slot + (register * len(components) + number) * self.value_bytes
                )
                [element] = from_words(
                    emit, load_words(emit, pointer, self.size), combiner.dtype, 1
                )
                components[number].append(
                    emit.select(exists, scalar(emit, element, combiner.dtype), empty)
                )
        return components


def _shuffled(emit: Emitter, value: ir.Value, dtype: DType, bit: int) -> ir.Value:
    everyone, mask, last = (emit.constant(each, emit.i32) for each in (-1, bit, WARP - 1))
    words = [
        emit.intrinsic("llvm.nvvm.shfl.sync.bfly.i32", emit.i32, everyone, word, mask, last)
        for word in to_words(emit, [value], dtype)
    ]
    return scalar(emit, from_words(emit, words, dtype, 1)[0], dtype)
