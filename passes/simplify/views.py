"""Rules for views, reductions and products. Broadcasts move outwards, past the other views."""

import itertools
import math
from collections.abc import Mapping

from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.expr import ONE, Expr, product
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nodes import Rule, filled, is_empty, like, with_operands

BROADCAST, RESHAPE = "fusion.broadcast", "fusion.reshape"
PERMUTE, SLICE = "fusion.permute", "fusion.slice"


def drop_if_same_shape(node: Node) -> Node | None:
    return node.operands[0] if node.shape == node.operands[0].shape else None


def skip_inner_twin(node: Node) -> Node | None:
    inner = node.operands[0]
    return with_operands(node, inner.operands) if inner.op == node.op else None


def reshape_before_broadcast(node: Node) -> Node | None:
    """Possible unless an axis of the result mixes broadcast axes with others."""
    if (spread := node.operands[0]).op != BROADCAST:
        return None
    [source] = spread.operands
    axes = [
        (old == 1, new) for old, new in zip(source.shape, spread.shape, strict=True) if new != 1
    ]
    runs = itertools.groupby(axes, key=lambda axis: axis[0])
    pending = [(grown, product(extent for _, extent in run)) for grown, run in runs]
    small, is_grown, left = [], False, ONE
    for extent in node.shape:
        if left == 1 and extent != 1:
            is_grown, left = pending.pop(0)
        if (rest := left.divided_exactly(extent)) is None:
            return None
        left = rest
        small.append(ONE if is_grown else extent)
    return like(node, BROADCAST, like(node, RESHAPE, source, shape=tuple(small)))


def permute_as_reshape(node: Node) -> Node | None:
    [source] = node.operands
    moved = [axis for axis in node.attributes["order"] if source.shape[axis] != 1]
    return like(node, RESHAPE, source) if moved == sorted(moved) else None


def merge_permutes(node: Node) -> Node | None:
    if (inner := node.operands[0]).op != PERMUTE:
        return None
    order = tuple(inner.attributes["order"][axis] for axis in node.attributes["order"])
    return like(node, PERMUTE, *inner.operands, order=order)


def permute_before_broadcast(node: Node) -> Node | None:
    if (spread := node.operands[0]).op != BROADCAST:
        return None
    small = tuple(spread.operands[0].shape[axis] for axis in node.attributes["order"])
    return like(node, BROADCAST, with_operands(node, spread.operands, shape=small))


def normalize_slice(node: Node) -> Node | None:
    starts, steps = node.attributes["starts"], node.attributes["steps"]
    plain = tuple(1 if count == 1 else step for count, step in zip(node.shape, steps, strict=True))
    if node.shape == node.operands[0].shape and all(step == 1 for step in plain):
        return node.operands[0]
    return None if plain == steps else like(node, SLICE, *node.operands, starts=starts, steps=plain)


def merge_slices(node: Node) -> Node | None:
    if (inner := node.operands[0]).op != SLICE:
        return None
    rows = list(zip(_ranges(inner), _ranges(node), strict=True))
    starts = tuple(start + step * offset for (start, step), (offset, _) in rows)
    steps = tuple(step * factor for (_, step), (_, factor) in rows)
    return like(node, SLICE, *inner.operands, starts=starts, steps=steps)


def slice_before_broadcast(node: Node) -> Node | None:
    if (spread := node.operands[0]).op != BROADCAST:
        return None
    rows = zip(spread.operands[0].shape, node.shape, _ranges(node), strict=True)
    axes = [(ONE, 0, 1) if old == 1 else (new, *picked) for old, new, picked in rows]
    small, starts, steps = zip(*axes, strict=True)
    sliced = like(node, SLICE, *spread.operands, shape=small, starts=starts, steps=steps)
    return like(node, BROADCAST, sliced)


def slice_one_part(node: Node) -> Node | None:
    """A slice of a concatenation that lies within one of the parts."""
    if (joined := node.operands[0]).op != "fusion.concat":
        return None
    axis, starts = joined.attributes["axis"], list(node.attributes["starts"])
    span = node.attributes["steps"][axis] * (int(node.shape[axis]) - 1)
    for part in joined.operands:
        extent = int(part.shape[axis])
        if 0 <= starts[axis] < extent and 0 <= starts[axis] + span < extent:
            return like(node, SLICE, part, starts=tuple(starts), steps=node.attributes["steps"])
        starts[axis] -= extent
    return None


def pad_nothing(node: Node) -> Node | None:
    source, fill = node.operands
    if not is_empty(source):
        return None
    return like(node, BROADCAST, like(node, RESHAPE, fill, shape=(ONE,) * len(node.shape)))


def drop_empty_parts(node: Node) -> Node | None:
    parts = [part for part in node.operands if not is_empty(part)]
    if len(parts) == 1:
        return parts[0]
    return with_operands(node, parts) if len(parts) < len(node.operands) else None


def shrink_iota(node: Node) -> Node | None:
    """An iota has extent 1 along the axes that its value does not depend on."""
    index: Expr = node.attributes["index"]
    index = index.substitute({f"d{axis}": 0 for axis, each in enumerate(node.shape) if each == 1})
    if index.is_constant:
        return filled(node, int(index))
    small = tuple(
        each if f"d{axis}" in index.names else ONE for axis, each in enumerate(node.shape)
    )
    if small == node.shape and index == node.attributes["index"]:
        return None
    return like(node, BROADCAST, like(node, node.op, shape=small, index=index))


def reduce_one_or_none(node: Node) -> Node | None:
    [source] = node.operands
    if is_empty(source):
        return filled(node, _identity(node.attributes["kind"], node.dtype))
    is_trivial = all(source.shape[axis] == 1 for axis in node.attributes["axes"])
    return like(node, RESHAPE, source) if is_trivial else None


def multiply_nothing(node: Node) -> Node | None:
    return filled(node, 0.0) if is_empty(node.operands[0]) else None


def _ranges(node: Node) -> list[tuple[int, int]]:
    return list(zip(node.attributes["starts"], node.attributes["steps"], strict=True))


def _identity(kind: str, dtype: DType) -> float:
    if dtype.is_float:
        return {"sum": 0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}[kind]
    half = 1 << (dtype.bits - 1)
    value = {"sum": 0, "prod": 1, "max": -half, "min": half - 1, "umax": 0, "umin": -1}[kind]
    return value & 1 if dtype.kind == "bool" else value


VIEW_RULES: Mapping[str, tuple[Rule, ...]] = {
    BROADCAST: (drop_if_same_shape, skip_inner_twin),
    RESHAPE: (drop_if_same_shape, skip_inner_twin, reshape_before_broadcast),
    PERMUTE: (permute_as_reshape, merge_permutes, permute_before_broadcast),
    SLICE: (normalize_slice, merge_slices, slice_before_broadcast, slice_one_part),
    "fusion.pad": (drop_if_same_shape, pad_nothing),
    "fusion.concat": (drop_empty_parts,),
    "fusion.iota": (shrink_iota,),
    "fusion.reduce": (reduce_one_or_none,),
    "fusion.matmul": (multiply_nothing,),
}
