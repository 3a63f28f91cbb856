"""Tensor types. A symbolic extent is `?`, and the encoding names each: `tensor<?x8xf32, "n">`."""

import keyword
import math
import re
from collections.abc import Iterable

from mlir import ir

from warpfuse.dialects.attributes import dtype_of, ir_cache, to_type
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.graph import MAX_ELEMENTS, Shape

type Extents = Iterable[Expr | int | str]

MAX_RANK = 32
_RESERVED = re.compile(r"[divg][0-9]+|_.*|min")


def as_shape(extents: Extents) -> Shape:
    """A string is an expression, such as `"n"` or `"4*n"`."""
    return tuple(Expr.parse(each) if isinstance(each, str) else Expr.of(each) for each in extents)


def tensor_type(extents: Extents, dtype: DType) -> ir.Type:
    return _tensor_type(as_shape(extents), dtype, ir.Context.current)


@ir_cache
def shape_of(type_: ir.Type) -> Shape:
    """Raises `ValueError` if this is not a tensor type of the dialect."""
    extents = extents_of(type_)
    if None in extents:
        raise ValueError(f"has an extent in {type_} that has no name and cannot be inferred")
    shape = tuple(extent for extent in extents if extent is not None)
    _check_shape(shape)
    return shape


def extents_of(type_: ir.Type) -> list[Expr | None]:
    """Like `shape_of`, with None for a bare `?`."""
    if not isinstance(type_, ir.RankedTensorType):
        raise ValueError(f"works on ranked tensors, not on {type_!s:.80}")
    dtype_of(type_)
    sizes = type_.shape
    if type_.encoding is None:
        return [Expr.of(size) if size >= 0 else None for size in sizes]
    names = type_.encoding.value.split(",") if isinstance(type_.encoding, ir.StringAttr) else []
    if not names or len(names) != sum(size < 0 for size in sizes):
        raise ValueError(f"needs a string with one name for each '?' in {type_!s:.80}")
    symbolic = iter(as_shape(names))
    return [Expr.of(size) if size >= 0 else next(symbolic) for size in sizes]


def check_symbol(name: str) -> None:
    if _RESERVED.fullmatch(name) or keyword.iskeyword(name) or not name.isascii():
        raise ValueError(
            f"cannot have a symbol named {name!r}: names are ASCII, and those that start with "
            "'_' or are d, i, v or g and a number belong to the compiler"
        )


def show(shape: Iterable[Expr | None]) -> str:
    return f"({', '.join(map(str, shape))})"


@ir_cache
def _tensor_type(shape: Shape, dtype: DType, context: ir.Context) -> ir.Type:
    _check_shape(shape)
    unknown = ir.ShapedType.get_dynamic_size()
    sizes = [int(extent) if extent.is_constant else unknown for extent in shape]
    names = ", ".join(str(extent) for extent in shape if not extent.is_constant)
    encoding = ir.StringAttr.get(names) if names else None
    return ir.RankedTensorType.get(sizes, to_type(dtype), encoding)


def _check_shape(shape: Shape) -> None:
    if len(shape) > MAX_RANK:
        raise ValueError(f"has a tensor of {len(shape)} axes, and the limit is {MAX_RANK}")
    factors = [factor for extent in shape for factor in extent.terms.values()]
    for extent in shape:
        if len(extent.terms) > 1 or extent.calls() or min(extent.terms.values(), default=0) < 0:
            raise ValueError(f"has the extent {extent}, which is not a count times symbols")
        for name in extent.names:
            check_symbol(name)
    if math.prod(factors) > MAX_ELEMENTS:
        raise ValueError(f"has the shape {show(shape)}, and the limit is 2**59 elements")
