"""A `fusion` function as Python values. Tracing builds one without importing MLIR.

The operations, by `Node.op`, with their operands and `attributes`:

| op | operands | attributes | meaning |
|---|---|---|---|
| `argument` | | `position` | The tensor as it was when the call began. |
| `arith.constant` | | `value` | A 0-D number: a float or an int in the signed range (bool: 0, 1). |
| `fusion.iota` | | `index` | int64: an `Expr` of the coordinates `d0`, `d1`, ... and symbols. |
| `arith.*`, `math.*` | of one shape | `predicate` | See `elementwise.py`. |
| `fusion.broadcast` | x | | Same rank; axes of extent 1 grow. |
| `fusion.reshape` | x | | Row-major. |
| `fusion.permute` | x | `order` | Result axis `i` is axis `order[i]` of x. |
| `fusion.slice` | x | `starts`, `steps` | Element `i` is `x[start + step * i]`; any step but 0. |
| `fusion.pad` | x, 0-D fill | `lows` | `lows[i] >= 0` elements of fill come before axis `i`. |
| `fusion.concat` | several | `axis` | |
| `fusion.gather` | x, int64 indices | `axis` | `take_along_axis`; an index outside x is an error. |
| `fusion.reduce` | x | `kind`, `axes` | Drops the sorted `axes`. Kinds: `REDUCTIONS`. |
| `fusion.matmul` | a, b | | Equal batch axes. Gives float32, or float64 from float64. |

An axis that is sliced, padded, joined or gathered along has a constant extent.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Source
from warpfuse.dialects.expr import ONE, Expr, product

type Shape = tuple[Expr, ...]

# `max` and `min` propagate NaN and read integers as signed; `umax` and `umin` as unsigned.
type Reduction = Literal["sum", "prod", "max", "min", "umax", "umin"]
REDUCTIONS = get_args(Reduction.__value__)

MAX_OPERATIONS = 100_000
MAX_ELEMENTS = 1 << 59  # So that every offset in bytes fits 64 bits.


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """One value. Each extent is a constant times symbols, and `dtype` is signless."""

    op: str
    operands: tuple[Node, ...]
    shape: Shape
    dtype: DType
    attributes: Mapping[str, Any] = field(default_factory=dict)
    source: Source | None = None

    @property
    def size(self) -> Expr:
        return product(self.shape)

    def __repr__(self) -> str:
        return f"<{self.op} {list(self.shape)} {self.dtype} {dict(self.attributes)}>"


@dataclass(frozen=True)
class Argument:
    """What is known about an argument's memory when compiling."""

    node: Node
    dtype: DType  # With its sign.
    strides: Shape  # In elements. One that is not known is a symbol of its own.
    align: int = 16  # Bytes that the address is a multiple of.
    overlaps: tuple[int, ...] = ()  # Arguments that may share memory with it, if one is written.
    by_value: bool = False  # A 0-D number that travels as a kernel parameter.


@dataclass(frozen=True)
class Result:
    """A new tensor."""

    node: Node
    dtype: DType  # With its sign.
    strides: Shape


@dataclass(frozen=True)
class Store:
    """A write into an argument. No read sees it, and the stores of a graph do not overlap."""

    node: Node
    target: Node  # The argument, through any slices, permutes and reshapes.


@dataclass(frozen=True)
class Graph:
    name: str
    arguments: tuple[Argument, ...]
    results: tuple[Result, ...]
    stores: tuple[Store, ...] = ()
    # An example value for each symbol. Symbols in extents are at least 1, others at least 0.
    symbols: Mapping[str, int] = field(default_factory=dict)

    def nodes(self) -> list[Node]:
        """Every value that an output needs, operands first."""
        stored = [node for store in self.stores for node in (store.node, store.target)]
        return in_order([*(result.node for result in self.results), *stored])


def in_order(
    roots: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False
) -> list[Node]:
    """The roots and all that they use, operands first. It does not look behind `stop` nodes."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, operands_done = pending.pop()
        if operands_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if not stop(node):
                pending.extend((operand, False) for operand in reversed(node.operands))
    return order


def splat(value: float, shape: Shape, dtype: DType, source: Source | None = None) -> Node:
    """A tensor that holds one number everywhere."""
    node = Node("arith.constant", (), (), dtype, {"value": value}, source)
    ones = (ONE,) * len(shape)
    if shape:
        node = Node("fusion.reshape", (node,), ones, dtype, {}, source)
    return node if shape == ones else Node("fusion.broadcast", (node,), shape, dtype, {}, source)
