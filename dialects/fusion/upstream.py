"""`arith` and `math` operations to and from plain attributes, on scalars, tiles and tensors.

The attributes are `value` (of a constant), `predicate` (of a comparison) and `fastmath`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mlir import ir

from warpfuse.dialects.attributes import ir_cache
from warpfuse.dialects.elementwise import PREDICATES

CONSTANT = "arith.constant"
_NEAREST_EVEN = 0


def build_elementwise(
    name: str,
    operands: Sequence[ir.Value],
    result_type: ir.Type,
    attributes: Mapping[str, Any] | None = None,
) -> ir.Value:
    """Builds the operation at the current insertion point and location."""
    encoded = {}
    for key, value in (attributes or {}).items():
        if key == "value":
            encoded[key] = _constant_attribute(value, result_type)
        elif key == "predicate":
            number = PREDICATES[name].index(value)
            encoded[key] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)
        elif key == "fastmath":
            encoded[key] = _fastmath_attribute(value, ir.Context.current)
        else:
            raise ValueError(f"has no attribute {key!r}")
    return ir.Operation.create(name, [result_type], list(operands), encoded).result


def elementwise_attributes(operation: ir.Operation) -> dict[str, Any]:
    """The inverse of `build_elementwise`. Raises `ValueError` on what it could not have built."""
    operation = operation.operation
    name, attributes = operation.name, operation.attributes
    if name == CONSTANT:
        return {"value": _constant_value(attributes["value"])}
    found = {}
    if name in PREDICATES:
        found["predicate"] = PREDICATES[name][attributes["predicate"].value]
    if "fastmath" in attributes and (flags := _fastmath_flags(attributes["fastmath"])) != "none":
        found["fastmath"] = flags
    if "roundingmode" in attributes and attributes["roundingmode"].value != _NEAREST_EVEN:
        raise ValueError("can only round to nearest even")
    return found


def _constant_attribute(value: float, type_: ir.Type) -> ir.Attribute:
    if isinstance(type_, ir.ShapedType):
        return ir.DenseElementsAttr.get_splat(type_, _constant_attribute(value, type_.element_type))
    if isinstance(type_, ir.FloatType):
        return ir.FloatAttr.get(type_, float(value))
    half = 1 << (getattr(type_, "width", 64) - 1)
    return ir.IntegerAttr.get(type_, (int(value) + half) % (2 * half) - half)


def _constant_value(attribute: ir.Attribute) -> float:
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    elif isinstance(attribute, ir.DenseElementsAttr) and not len(attribute):
        return 0.0 if isinstance(attribute.type.element_type, ir.FloatType) else 0
    if isinstance(attribute, ir.FloatAttr):
        return attribute.value
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr):
        return int(attribute.value)
    raise ValueError("must hold one number for all elements; pass other tensors as arguments")


@ir_cache
def _fastmath_attribute(flags: str, context: ir.Context) -> ir.Attribute:
    return ir.Attribute.parse(f"#arith.fastmath<{flags}>", context)


@ir_cache
def _fastmath_flags(attribute: ir.Attribute) -> str:
    return str(attribute).removeprefix("#arith.fastmath<").removesuffix(">")
