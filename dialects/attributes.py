"""Python values, element types and source lines to and from their MLIR forms."""

import functools
from collections.abc import Callable
from typing import Any

from mlir import ir

from warpfuse.dialects.dtypes import BY_MLIR_NAME, DType
from warpfuse.dialects.errors import Source
from warpfuse.dialects.plain import from_plain, to_plain

_IR_CACHES: list[Any] = []


def ir_cache[T](function: Callable[..., T]) -> Callable[..., T]:
    """A cache for a function of MLIR objects. As they keep their context alive, it is emptied."""
    _IR_CACHES.append(cached := functools.lru_cache(maxsize=4096)(function))
    return cached


def empty_ir_caches() -> None:
    for cache in _IR_CACHES:
        cache.cache_clear()


def to_attribute(value: Any) -> ir.Attribute:
    return _wrap(to_plain(value))


@ir_cache
def from_attribute(kind: Any, attribute: ir.Attribute) -> Any:
    """Reads a value of the annotated type `kind`. Raises `ValueError` if it does not fit."""
    return from_plain(kind, _unwrap(attribute))


def to_type(dtype: DType) -> ir.Type:
    return _parsed_type(dtype.mlir, ir.Context.current)


@ir_cache
def dtype_of(type_: ir.Type) -> DType:
    """The element type of a tensor, a buffer or a scalar."""
    name = str(getattr(type_, "element_type", type_))
    if name not in BY_MLIR_NAME:
        raise ValueError(f"the type {name} is not one of {', '.join(BY_MLIR_NAME)}")
    return BY_MLIR_NAME[name]


def to_location(source: Source | None) -> ir.Location:
    if source is None:
        return ir.Location.unknown()
    return ir.Location.file(encodable(source.file), source.line, source.column)


def encodable(name: str) -> str:
    """A file's name need not be Unicode, and MLIR's strings must."""
    return name.encode(errors="replace").decode()


def source_of(location: ir.Location) -> Source | None:
    if not location.is_a_file():
        return None
    return Source(location.filename, location.start_line, location.start_col)


@ir_cache
def _parsed_type(text: str, context: ir.Context) -> ir.Type:
    return ir.Type.parse(text, context)


def _wrap(data: Any) -> ir.Attribute:
    match data:
        case bool():
            return ir.BoolAttr.get(data)
        case int():
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), data)
        case float():
            return ir.FloatAttr.get_f64(data)
        case str():
            return ir.StringAttr.get(data)
        case list():
            return ir.ArrayAttr.get([_wrap(each) for each in data])
    return ir.DictAttr.get({key: _wrap(each) for key, each in data.items()})


def _unwrap(attribute: ir.Attribute) -> Any:
    match attribute:
        case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.StringAttr():
            return attribute.value
        case ir.ArrayAttr() | ir.DenseI64ArrayAttr() | ir.DenseI32ArrayAttr():
            return [_unwrap(each) if isinstance(each, ir.Attribute) else each for each in attribute]
        case ir.DictAttr():
            return {
                entry.name: _unwrap(entry.attr)
                for entry in map(attribute.__getitem__, range(len(attribute)))
            }
    raise ValueError(f"{attribute!s:.80} is not a number, a string, a list or a dictionary")
