"""Turns tensors into a kernel over named axes, by asking for each at an index."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from warpfuse.dialects import nest as scalar
from warpfuse.dialects.dtypes import DType, bool_, int64
from warpfuse.dialects.expr import Expr, dot
from warpfuse.dialects.graph import Node
from warpfuse.dialects.nest import Nest, Scalars, axes_in, axis_name
from warpfuse.dialects.plan import Buffer
from warpfuse.dialects.ranges import Ranges
from warpfuse.passes.segment.placement import CONTRACT, REDUCE, Index, Unfusable, place
from warpfuse.passes.segment.views import VIEWS

# Views can ask for one tensor at exponentially many indices.
MAX_ELEMENTS = 4096


@dataclass(frozen=True)
class Home:
    """Where a tensor's elements lie: in a buffer, or in a view of the argument that it holds."""

    buffer: Buffer
    view: Node | None = None


class Element(NamedTuple):
    """A tensor at an index. Its value matters only where all conditions are at least 0."""

    tensor: Node
    at: Index
    where: tuple[Expr, ...] = ()


type Steps = Generator[Element, Node, Node]


def dissolve(
    inside: Sequence[Node],
    roots: Sequence[Node],
    homes: Callable[[Node], Home],
    size: Callable[[Node], int],
) -> Nest:
    """The kernel that computes `inside`, reads their other operands and writes `roots`."""
    return _Dissolver(inside, roots, homes, size).nest


class _Dissolver:
    def __init__(
        self,
        inside: Sequence[Node],
        roots: Sequence[Node],
        homes: Callable[[Node], Home],
        size: Callable[[Node], int],
    ) -> None:
        self.domain, self.placements = place(inside, roots, size)
        self.inside, self.homes = set(inside), homes
        extents = self.domain.extents
        self.numbers = {name: number for number, name in enumerate(extents)}
        self.names = {name: Expr.of(axis_name(number)) for name, number in self.numbers.items()}
        self.ranges = Ranges({axis_name(n): extent for n, extent in enumerate(extents.values())})
        self.scalars = Scalars()
        self.values: dict[Element, Node] = {}
        self.gathered: dict[str, Node] = {}  # Indices read from memory, by their name in `at`.
        self.nest = Nest(tuple(extents.values()), tuple(map(self._write, roots)))

    def _placed(self, tensor: Node) -> Index:
        index = self.domain.index(self.placements[tensor])
        return tuple(each.substitute(self.names) for each in index)

    def _write(self, root: Node) -> Node:
        at, home = self._placed(root), self.homes(root)
        value = self._value(Element(root, at))
        view = home.view
        while view and view.op in VIEWS:
            at, view = self._through(view, at), view.operands[0]
        index = self.ranges.simplify(dot(at, home.buffer.strides))
        attributes = {"buffer": home.buffer.name, "index": index}
        return self.scalars.make(scalar.WRITE, [value], value.dtype, root.source, **attributes)

    def _value(self, wanted: Element) -> Node:
        """Runs the rules, which ask for other elements, on a stack of its own."""
        stack = [(wanted, self._steps(wanted))]
        answer: Any = None
        while stack:
            element, steps = stack[-1]
            try:
                asked = steps.send(answer)
            except StopIteration as done:
                answer = self.values[element] = done.value
                stack.pop()
                continue
            if (answer := self.values.get(asked)) is None:
                stack.append((asked, self._steps(asked)))
            if len(self.values) > MAX_ELEMENTS and len(self.inside) > 1:
                raise Unfusable("the kernel would be too long")
        return answer

    def _steps(self, element: Element) -> Steps:
        tensor, at, where = element
        if tensor not in self.inside:
            buffer = self.homes(tensor).buffer
            index = dot(at, buffer.strides)
            # One element that lies inside the buffer is safe to read in any case.
            safe = index.is_constant and all(
                self.ranges.holds(each) and self.ranges.holds(size - 1 - each)
                for each, size in zip(at, tensor.shape, strict=True)
            )
            where = () if safe else where
            return self._indexed(
                scalar.READ, tensor, tensor.dtype, buffer=buffer.name, index=index, where=where
            )
        if tensor.op in VIEWS:
            return (yield Element(tensor.operands[0], self._through(tensor, at, where), where))
        if tensor.op == "fusion.iota":
            coordinates = {f"d{axis}": each for axis, each in enumerate(at)}
            index = tensor.attributes["index"].substitute(coordinates)
            return self._indexed(scalar.COORDINATE, tensor, int64, index=index)
        return (yield from RULES.get(tensor.op, _Dissolver._elementwise)(self, element))

    def _through(self, view: Node, at: Index, where: tuple[Expr, ...] = ()) -> Index:
        return tuple(self.ranges.simplify_where(each, where) for each in VIEWS[view.op](view, at))

    def _elementwise(self, element: Element) -> Steps:
        operands = []
        for operand in element.tensor.operands:
            operands.append((yield element._replace(tensor=operand)))
        return self.scalars.copy(element.tensor, operands)

    def _pad(self, element: Element) -> Steps:
        (source, fill), lows = element.tensor.operands, element.tensor.attributes["lows"]
        otherwise = yield Element(fill, ())
        return (yield from self._window(element, source, lows, otherwise))

    def _concat(self, element: Element) -> Steps:
        tensor, axis = element.tensor, element.tensor.attributes["axis"]
        value, lows = None, [0] * len(tensor.shape)
        for part in tensor.operands:
            value = yield from self._window(element, part, lows, value)
            lows[axis] += int(part.shape[axis])
        return value or self.scalars.constant(0, tensor.dtype)

    def _window(
        self, element: Element, part: Node, lows: Sequence[int], otherwise: Node | None
    ) -> Generator[Element, Node, Any]:
        """The element of `part`, which starts at `lows`, or `otherwise` outside it."""
        tensor = element.tensor
        at = tuple(each - low for each, low in zip(element.at, lows, strict=True))
        edges = [each for each, low in zip(at, lows, strict=True) if low]
        for each, low, size, whole in zip(at, lows, part.shape, tensor.shape, strict=True):
            edges += [size - 1 - each] * (size + low != whole)
        inside = self.ranges.undecided(edges)
        if inside is None:
            return otherwise
        value = yield Element(part, at, tuple(dict.fromkeys(element.where + inside)))
        if not inside or otherwise is None:
            return value
        condition = self._indexed(scalar.INSIDE, tensor, bool_, where=inside)
        operands = [condition, value, otherwise]
        return self.scalars.make(scalar.SELECT, operands, tensor.dtype, tensor.source)

    def _gather(self, element: Element) -> Steps:
        tensor, at, where = element
        (table, indices), axis = tensor.operands, tensor.attributes["axis"]
        limit = int(table.shape[axis])
        unchecked = yield Element(indices, at, where)
        checked = self._indexed(
            scalar.CHECKED, tensor, int64, [unchecked], limit=limit, where=where
        )
        name = next((key for key, each in self.gathered.items() if each is checked), None)
        if name is None:
            name = f"_g{len(self.gathered)}"
            self.gathered[name] = checked
            self.ranges = self.ranges.extended({name: Expr.of(limit)})
        return (yield Element(table, (*at[:axis], Expr.of(name), *at[axis + 1 :]), where))

    def _reduce(self, element: Element) -> Steps:
        tensor, kept, where = element
        source, dimensions = tensor.operands[0], tensor.attributes["axes"]
        placed = self._placed(source)
        axes = axes_in(placed[dimension] for dimension in dimensions)
        names = frozenset().union(*(each.names for each in (*kept, *where)))
        if axes & axes_in((*kept, *where)) or not names.isdisjoint(self.gathered):
            raise Unfusable("a reduction's result is used along an axis that it reduces")
        rest = iter(kept)
        at = tuple(each if i in dimensions else next(rest) for i, each in enumerate(placed))
        operands = []
        for operand in tensor.operands:
            operands.append((yield Element(operand, at, where)))
        make, details = self.scalars.make, (tensor.dtype, tensor.source)
        if tensor.op == CONTRACT:
            return make(scalar.DOT, operands, *details, axes=tuple(sorted(axes)))
        fold = {"kind": tensor.attributes["kind"], "component": 0, "partial": False}
        return make(scalar.FOLD, operands, *details, axes=tuple(sorted(axes)), **fold)

    def _indexed(
        self, op: str, tensor: Node, dtype: DType, first: Sequence[Node] = (), **attributes: Any
    ) -> Node:
        """Makes an operation with expressions. The gathered indices in them become its operands."""
        single = [attributes["index"]] if "index" in attributes else []
        names = frozenset().union(*(each.names for each in (*single, *attributes.get("where", ()))))
        used = [name for name in self.gathered if name in names]
        renamed = {name: Expr.of(f"g{number}") for number, name in enumerate(used, len(first))}
        if single:
            attributes["index"] = self.ranges.simplify(single[0]).substitute(renamed)
        if "where" in attributes:
            attributes["where"] = tuple(each.substitute(renamed) for each in attributes["where"])
        operands = [*first, *(self.gathered[name] for name in used)]
        return self.scalars.make(op, operands, dtype, tensor.source, **attributes)


RULES: Mapping[str, Callable[[_Dissolver, Element], Steps]] = {
    "fusion.pad": _Dissolver._pad,
    "fusion.concat": _Dissolver._concat,
    "fusion.gather": _Dissolver._gather,
    REDUCE: _Dissolver._reduce,
    CONTRACT: _Dissolver._reduce,
}
