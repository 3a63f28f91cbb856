"""Runs a graph with NumPy, one whole tensor at a time."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from warpfuse.dialects.errors import Error
from warpfuse.dialects.graph import Graph, Node, in_order
from warpfuse.reference.arithmetic import Array, elementwise, held, signed, stored, unsigned


def _slice(node: Node, shape: tuple[int, ...], x: Array) -> Array:
    axes = zip(node.attributes["starts"], node.attributes["steps"], strict=True)
    return x[tuple(slice(start, None, step) for start, step in axes)][tuple(map(slice, shape))]


def _pad(node: Node, shape: tuple[int, ...], x: Array, fill: Array) -> Array:
    padded = np.full(shape, fill)
    lows = zip(node.attributes["lows"], x.shape, strict=True)
    padded[tuple(slice(low, low + extent) for low, extent in lows)] = x
    return padded


def _concat(node: Node, shape: tuple[int, ...], *parts: Array) -> Array:
    return np.concat(parts, axis=node.attributes["axis"])


# These only move elements, whatever the arrays hold.
MOVES: Mapping[str, Callable[..., Array]] = {
    "fusion.broadcast": lambda node, shape, x: np.broadcast_to(x, shape),
    "fusion.reshape": lambda node, shape, x: x.reshape(shape),
    "fusion.permute": lambda node, shape, x: x.transpose(node.attributes["order"]),
    "fusion.concat": _concat,
    "fusion.slice": _slice,
    "fusion.pad": _pad,
}


def gather(node: Node, x: Array, indices: Array) -> Array:
    axis = node.attributes["axis"]
    if (outside := indices[(indices < 0) | (indices >= x.shape[axis])]).size:
        raise Error(
            node.source,
            f"index {outside[0]} is outside an axis of extent {x.shape[axis]}.",
            "Check the indices, or limit them with wf.clip.",
        )
    return np.take_along_axis(x, indices, axis)


def _largest(x: Array, axes: tuple[int, ...]) -> Array:
    if x.dtype.kind != "f":
        return x.max(axes, initial=np.iinfo(x.dtype).min)
    largest = x.max(axes, initial=-np.inf)
    return np.copysign(largest, np.where(np.signbit(x).all(axes), -1, 1))  # 0.0 > -0.0


def _smallest(x: Array, axes: tuple[int, ...]) -> Array:
    reverse = np.negative if x.dtype.kind == "f" else np.invert
    return reverse(_largest(reverse(x), axes))


_REDUCTIONS: Mapping[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "sum": np.sum,
    "prod": np.prod,
    "max": lambda x, axes: _largest(signed(x), axes),
    "min": lambda x, axes: _smallest(signed(x), axes),
    "umax": lambda x, axes: _largest(unsigned(x), axes),
    "umin": lambda x, axes: _smallest(unsigned(x), axes),
}


def reduce(node: Node, x: Array) -> Array:
    kind, axes = node.attributes["kind"], tuple(node.attributes["axes"])
    if node.dtype.bits == 1 and kind in ("max", "min"):  # As a signed bit, true is -1.
        kind = "umin" if kind == "max" else "umax"
    result = np.asarray(_REDUCTIONS[kind](x, axes))
    return result if node.dtype.is_float else held(result, node.dtype)


def matmul_operand(node: Node, x: Array) -> Array:
    return held(x, node.dtype) if node.dtype.is_narrow_float else x


def _matmul(node: Node, *operands: Array) -> Array:
    return np.matmul(*map(matmul_operand, node.operands, operands))


_COMPUTED: Mapping[str, Callable[..., Array]] = {
    "fusion.gather": gather,
    "fusion.reduce": reduce,
    "fusion.matmul": _matmul,
}


class Evaluation:
    """A graph, with the arrays and the symbols' values of one call."""

    def __init__(
        self, graph: Graph, arrays: Sequence[Any], symbols: Mapping[str, int] | None = None
    ) -> None:
        self.graph, self.symbols = graph, {**graph.symbols, **(symbols or {})}
        self.arrays = [np.asarray(array) for array in arrays]
        expected = [f"{each.dtype}{list(self.shape(each.node))}" for each in graph.arguments]
        given = [f"{array.dtype}{list(array.shape)}" for array in self.arrays]
        if given != expected:
            raise Error(
                None,
                f"{graph.name} takes ({', '.join(expected)}), and got ({', '.join(given)}).",
                "Pass arrays of those types and shapes, or give the symbols' values.",
            )

    def shape(self, node: Node) -> tuple[int, ...]:
        return tuple(extent.evaluate(self.symbols) for extent in node.shape)

    def value(self, node: Node, *operands: Array) -> Array:
        """One node's value, from those of its operands."""
        shape = self.shape(node)
        if node.op == "argument":
            array = self.arrays[node.attributes["position"]]
            return array.astype(np.float64 if node.dtype.is_float else node.dtype.numpy)
        if node.op == "arith.constant":
            return held(np.asarray(node.attributes["value"]), node.dtype)
        if node.op == "fusion.iota":
            grids = {f"d{axis}": grid for axis, grid in enumerate(np.indices(shape, sparse=True))}
            index = node.attributes["index"].evaluate({**self.symbols, **grids})
            return np.broadcast_to(np.int64(index), shape)
        if node.op in MOVES:
            return np.asarray(MOVES[node.op](node, shape, *operands))
        return np.asarray(_COMPUTED.get(node.op, elementwise)(node, *operands))

    def outputs[T](self, step: Callable[..., T]) -> tuple[list[T], list[T]]:
        """Applies `step(node, *operands)` throughout. Returns the results' and the stores'."""
        results = [result.node for result in self.graph.results]
        stores = [store.node for store in self.graph.stores]
        order = in_order(results + stores)
        uses = Counter(results + stores + [operand for node in order for operand in node.operands])
        known: dict[Node, T] = {}
        with np.errstate(all="ignore"):
            for node in order:
                known[node] = step(node, *(known[operand] for operand in node.operands))
                for operand in node.operands:
                    uses[operand] -= 1
                    if not uses[operand]:
                        del known[operand]
        return [known[node] for node in results], [known[node] for node in stores]

    def destination(self, target: Node) -> tuple[int, Array]:
        """The argument that a store writes, and each element's row-major position in it."""
        argument, *views = in_order([target])
        position = argument.attributes["position"]
        places = np.arange(self.arrays[position].size).reshape(self.shape(argument))
        for view in views:
            places = self.value(view, places)
        return position, places


@np.errstate(all="ignore")
def evaluate(
    graph: Graph, arrays: Sequence[Any], symbols: Mapping[str, int] | None = None
) -> list[Array]:
    """The graph's results. Its stores are made in `arrays`.

    Float arithmetic is done in float64; only casts, matmul operands and outputs round. A symbol
    that `symbols` lacks takes its example value.
    """
    evaluation = Evaluation(graph, arrays, symbols)
    results, written = evaluation.outputs(evaluation.value)
    for store, value in zip(graph.stores, written, strict=True):
        position, places = evaluation.destination(store.target)
        dtype = graph.arguments[position].dtype
        evaluation.arrays[position].flat[places.ravel()] = stored(value, dtype).ravel()
    pairs = zip(results, graph.results, strict=True)
    return [np.array(stored(value, result.dtype), order="C") for value, result in pairs]
