"""The `fusion.*` attributes that we attach to upstream's modules, functions and arguments."""

from typing import Any

from mlir import ir

from warpfuse.dialects.attributes import from_attribute, to_attribute

PREFIX = "fusion."


def read_prefixed(attributes: ir.OpAttributeMap | ir.DictAttr, **kinds: Any) -> dict[str, Any]:
    """The values that are present, by bare name. A misspelt name raises `ValueError`."""
    found = {}
    for entry in map(attributes.__getitem__, range(len(attributes))):
        if not entry.name.startswith(PREFIX):
            continue
        name = entry.name.removeprefix(PREFIX)
        if name not in kinds:
            known = ", ".join(PREFIX + each for each in kinds)
            raise ValueError(f"{entry.name!r} is not one of {known}")
        try:
            is_flag = isinstance(entry.attr, ir.UnitAttr) and kinds[name] is bool
            found[name] = is_flag or from_attribute(kinds[name], entry.attr)
        except ValueError as error:
            raise ValueError(f"in '{entry.name}': {error}") from None
    return found


def prefixed(**values: Any) -> dict[str, ir.Attribute]:
    """The attributes for the values that are neither None nor False."""
    return {
        PREFIX + name: ir.UnitAttr.get() if value is True else to_attribute(value)
        for name, value in values.items()
        if value is not None and value is not False
    }


def write_prefixed(attributes: ir.OpAttributeMap, **values: Any) -> None:
    """Sets each attribute, or removes it where the value is None."""
    for name in values:
        if PREFIX + name in attributes:
            del attributes[PREFIX + name]
    for name, attribute in prefixed(**values).items():
        attributes[name] = attribute
