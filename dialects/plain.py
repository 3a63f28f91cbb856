"""Typed values to and from plain data, which JSON and MLIR attributes both hold.

A class with a `parse` method travels as its text, and a dataclass as a dictionary without the
fields that have their default.
"""

import base64
import dataclasses
import functools
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal


def to_plain(value: Any) -> Any:
    if hasattr(value, "parse"):
        return str(value)
    if dataclasses.is_dataclass(value):
        fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: to_plain(each) for field, each in fields if each != field.default}
    if isinstance(value, tuple | list):
        return [to_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {key: to_plain(each) for key, each in value.items()}
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def from_plain(kind: Any, data: Any) -> Any:
    """Builds a value of the annotated type `kind`. Raises `ValueError` if the data do not fit."""
    if isinstance(kind, typing.TypeAliasType):
        return from_plain(kind.__value__, data)
    origin, parameters = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None else from_plain(parameters[0], data)
    if origin is Literal:
        if data not in parameters:
            raise ValueError(f"expected one of {', '.join(map(repr, parameters))}, not {data!r}")
        return data
    if origin is tuple:
        return tuple(from_plain(parameters[0], each) for each in _checked(data, list))
    if origin is Mapping:
        return {key: from_plain(parameters[1], each) for key, each in _checked(data, dict).items()}
    if hasattr(kind, "parse"):
        return kind.parse(str(data) if type(data) is int else _checked(data, str))
    if dataclasses.is_dataclass(kind):
        return _dataclass_from_plain(kind, _checked(data, dict))
    return base64.b64decode(_checked(data, str)) if kind is bytes else _checked(data, kind)


field_types = functools.cache(typing.get_type_hints)


def _dataclass_from_plain(kind: Any, data: dict[str, Any]) -> Any:
    hints = field_types(kind)
    try:
        return kind(**{name: from_plain(hints[name], each) for name, each in data.items()})
    except (KeyError, TypeError) as error:
        names = ", ".join(field.name for field in dataclasses.fields(kind))
        raise ValueError(f"expected the fields {names}, not {', '.join(data)}") from error


def _checked(data: Any, kind: type) -> Any:
    if type(data) is not kind:
        raise ValueError(f"expected {kind.__name__}, not {data!r:.80}")
    return data
