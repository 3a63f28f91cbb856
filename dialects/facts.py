"""What a pass may rely on about a call. Whatever it asks about a symbol becomes a guard."""

from __future__ import annotations

import bisect
import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping

from mlir import ir

from warpfuse.dialects.expr import CALLS, Call, Expr
from warpfuse.dialects.kernel import PlanOp
from warpfuse.dialects.plan import Buffer
from warpfuse.dialects.ranges import without_remainders
from warpfuse.dialects.settings import Settings, settings_of

# Extents between two neighbours here share kernels. Small ones differ more in what suits them.
SIZE_CLASSES = (1, 4, 16, 32, 64, 128, 256, 512, *(1 << bits for bits in range(13, 130, 4)))


class Facts:
    def __init__(
        self,
        settings: Settings,
        buffers: Iterable[Buffer],
        examples: Mapping[str, int],
        guards: Iterable[Expr] = (),
    ) -> None:
        self.settings, self.target = settings, settings.target
        self.buffers = {buffer.name: buffer for buffer in buffers}
        self.examples = examples
        self.guards = dict.fromkeys(guards)
        shapes = (buffer.shape for buffer in self.buffers.values())
        # A stride that is unknown when compiling stays unknown, whatever its example is.
        self._extents = {name for shape in shapes for extent in shape for name in extent.names}

    def holds(self, condition: Expr) -> bool:
        """Whether `condition >= 0`. Calls for which the answer differs get another program."""
        holds = condition.evaluate(self.examples) >= 0
        if not condition.is_constant:
            self.guards[condition if holds else -condition - 1] = None
        return bool(holds)

    def is_known(self, expr: Expr) -> bool:
        return expr.names <= self._extents

    def is_multiple(self, expr: Expr, of: int, new_guards: bool = True) -> bool:
        """Whether `expr` is a multiple of a number for all values of its variables."""
        needed = []
        for monomial, factor in without_remainders(expr).terms.items():
            if factor % of:
                known = tuple(part for part in monomial if self.is_known(Expr.of(part)))
                needed.append(-(Expr({known: 1}) % (of // math.gcd(factor, of))))
        if any(condition.is_constant for condition in needed):
            return False
        return all(each in self.guards or (new_guards and self.holds(each)) for each in needed)

    def typical(self, extent: Expr) -> int:
        """The value to tune for. It is that of the size class, so the code is too."""
        total = 0
        for monomial, term in extent.terms.items():
            for call in (part for part in monomial if isinstance(part, Call)):
                sides = (Expr.of(self.typical(side)) for side in (call.left, call.right))
                term *= int(CALLS[call.function](*sides))
            if symbols := tuple(part for part in monomial if not isinstance(part, Call)):
                term *= self._middle_of_class(Expr({symbols: 1}))
            total += term
        return total

    def _middle_of_class(self, size: Expr) -> int:
        above = bisect.bisect_right(SIZE_CLASSES, max(size.evaluate(self.examples), 1))
        low, high = SIZE_CLASSES[above - 1 : above + 1]
        self.holds(size - low)
        self.holds(size - high)
        return math.isqrt(low * high) if high > 2 * low else low


@contextlib.contextmanager
def facts_of(plan: PlanOp, module: ir.Operation) -> Iterator[Facts]:
    """The plan's facts. New guards and buffers are written back at the end."""
    buffers, guards = plan.buffers, plan.guards
    facts = Facts(settings_of(module), buffers, plan.symbols, guards)
    yield facts
    if len(facts.guards) != len(guards):
        plan.guards = tuple(facts.guards)
    if len(facts.buffers) != len(buffers):
        plan.buffers = tuple(facts.buffers.values())
