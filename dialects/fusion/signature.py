"""What a `func.func` says about its arguments, results and symbols, in `fusion.*` attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlir import ir

from warpfuse.dialects.attributes import dtype_of, source_of
from warpfuse.dialects.dtypes import BY_NAME, DType
from warpfuse.dialects.expr import Expr, row_major_strides
from warpfuse.dialects.fusion.types import check_symbol, shape_of, show, tensor_type
from warpfuse.dialects.graph import Argument, Node, Result, Shape
from warpfuse.dialects.prefixed import prefixed, read_prefixed, write_prefixed

DEFAULT_EXAMPLE = 1024
MAX_EXAMPLE = 1 << 48


@dataclass(frozen=True)
class Signature:
    """A function seen from outside. Its `read_*` methods raise `ValueError` on wrong attributes."""

    function: ir.Operation

    @property
    def name(self) -> str:
        return self.function.attributes["sym_name"].value

    @property
    def body(self) -> ir.Block:
        return self.function.regions[0].blocks[0]

    def read_arguments(self) -> tuple[Argument, ...]:
        return tuple(map(self._read_argument, range(len(self.body.arguments))))

    def read_results(self, nodes: Sequence[Node]) -> tuple[Result, ...]:
        results = []
        for position, node in enumerate(nodes):
            what = f"result {position}"
            facts = self._facts("res_attrs", position, what)
            result = Result(node, *_dtype_and_strides(node, facts, what))
            _check_distinct_addresses(result, what)
            results.append(result)
        return tuple(results)

    def read_symbols(self, arguments: Sequence[Argument]) -> dict[str, int]:
        """An example for each symbol that a call binds."""
        given = read_prefixed(self.function.attributes, symbols=Mapping[str, int])
        examples = dict(given.get("symbols", {}))
        in_extents = [extent for argument in arguments for extent in argument.node.shape]
        bound = {name for extent in in_extents for name in extent.names}
        for name in sorted(bound):
            if examples.setdefault(name, DEFAULT_EXAMPLE) < 1:
                raise ValueError(f"needs an example of at least 1 for the extent {name}")
        for argument in arguments:
            dense = row_major_strides(argument.node.shape)
            for stride, usual in zip(argument.strides, dense, strict=True):
                for name in sorted(stride.names):
                    check_symbol(name)
                    examples.setdefault(name, usual.evaluate(examples))
                bound |= stride.names
        _check_solvable([*in_extents, *(stride for each in arguments for stride in each.strides)])
        for name in bound:
            if not 0 <= examples[name] <= MAX_EXAMPLE:
                raise ValueError(f"needs an example from 0 to 2**48 for {name}")
        return {name: examples[name] for name in sorted(bound)}

    def write_arguments(self, arguments: Sequence[Argument], symbols: Mapping[str, int]) -> None:
        write_prefixed(self.function.attributes, symbols=dict(symbols) or None)
        facts = [
            _memory_facts(each)
            | prefixed(
                align=each.align if each.align != Argument.align else None,
                overlaps=each.overlaps or None,
                by_value=each.by_value,
            )
            for each in arguments
        ]
        self._write_facts("arg_attrs", facts)

    def write_results(self, results: Sequence[Result]) -> None:
        self.write_type([tensor_type(each.node.shape, each.dtype) for each in results])
        self._write_facts("res_attrs", [_memory_facts(each) for each in results])

    def write_type(self, results: Sequence[ir.Type]) -> None:
        function_type = ir.FunctionType.get(list(self.body.arguments.types), list(results))
        self.function.attributes["function_type"] = ir.TypeAttr.get(function_type)

    def _read_argument(self, position: int) -> Argument:
        value, what = self.body.arguments[position], f"argument {position}"
        shape, dtype = shape_of(value.type), dtype_of(value.type)
        source = source_of(value.location)
        node = Node("argument", (), shape, dtype, {"position": position}, source)
        facts = self._facts(
            "arg_attrs", position, what, align=int, overlaps=tuple[int, ...], by_value=bool
        )
        argument = Argument(node, *_dtype_and_strides(node, facts, what), **facts)
        if argument.align < dtype.itemsize or argument.align.bit_count() != 1:
            raise ValueError(
                f"has an alignment of {argument.align} for {what}, which is not a power of two "
                f"of at least {dtype.itemsize} bytes"
            )
        if not all(0 <= other < len(self.body.arguments) for other in argument.overlaps):
            raise ValueError(f"says that {what} overlaps an argument that does not exist")
        if argument.by_value and shape:
            raise ValueError(f"can pass a 0-D tensor by value, but {what} is {show(shape)}")
        return argument

    def _facts(self, group: str, position: int, what: str, **kinds: Any) -> dict[str, Any]:
        if group not in self.function.attributes:
            return {}
        attributes = self.function.attributes[group][position]
        try:
            return read_prefixed(attributes, strides=tuple[Expr, ...], unsigned=bool, **kinds)
        except ValueError as error:
            raise ValueError(f"has a wrong attribute on {what}: {error}") from None

    def _write_facts(self, group: str, facts: Sequence[dict[str, ir.Attribute]]) -> None:
        if any(facts):
            self.function.attributes[group] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, facts)))


def _memory_facts(tensor: Argument | Result) -> dict[str, ir.Attribute]:
    strides = [int(each) if each.is_constant else each for each in tensor.strides]
    is_row_major = tuple(tensor.strides) == row_major_strides(tensor.node.shape)
    unsigned = tensor.dtype.kind == "unsigned"
    return prefixed(strides=None if is_row_major else strides, unsigned=unsigned)


def _dtype_and_strides(node: Node, facts: dict[str, Any], what: str) -> tuple[DType, Shape]:
    """Takes both out of `facts`."""
    dtype, strides = node.dtype, facts.pop("strides", row_major_strides(node.shape))
    if facts.pop("unsigned", False):
        if dtype.kind != "signed":
            raise ValueError(f"cannot have {what}, of {dtype.mlir}, be unsigned")
        dtype = BY_NAME[f"u{dtype.name}"]
    if len(strides) != len(node.shape):
        raise ValueError(f"has the strides {show(strides)} for {what}, of {show(node.shape)}")
    if any(len(stride.terms) > 1 or stride.calls() for stride in strides):
        raise ValueError(f"needs a number times symbols in each stride of {what}")
    return dtype, strides


def _check_solvable(products: Sequence[Expr]) -> None:
    """A call finds each symbol from an extent or a stride in which it is the only unknown."""
    pending = [each.factors() for each in set(products)]
    while solved := {factors[0] for factors in pending if len(factors) == 1}:
        pending = [[name for name in factors if name not in solved] for factors in pending]
    if unknown := [name for factors in pending for name in factors]:
        raise ValueError(f"has the symbol {min(unknown)}, which a call cannot work out")


def _check_distinct_addresses(result: Result, what: str) -> None:
    """Each stride must step over all of the smaller ones, at both small and large symbols."""
    names = {name for each in (*result.strides, *result.node.shape) for name in each.names}
    for example in 2, 1 << 20:
        values, reach = dict.fromkeys(names, example), 0
        pairs = zip(result.strides, result.node.shape, strict=True)
        for stride, extent in sorted((s.evaluate(values), e.evaluate(values)) for s, e in pairs):
            if extent > 1 and stride <= reach and result.node.size:
                raise ValueError(f"has strides {show(result.strides)} that make {what} overlap")
            reach += stride * (extent - 1)
