"""The operations on whole tensors. `dialects/graph.py` says what each one means."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import dtypes
from warpfuse.dialects.attributes import dtype_of
from warpfuse.dialects.definition import Attribute, Op, view
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.expr import Expr, product
from warpfuse.dialects.fusion.types import shape_of, show
from warpfuse.dialects.graph import MAX_ELEMENTS, Reduction, Shape

# As in einsum: a label for each axis of each operand and result. Equal labels, equal extents.
type Labels = Sequence[Sequence[Hashable]]


class TensorOp(Op):
    """The labels serve the verifier, and the inference of extents that are a bare `?`."""

    KEEPS_DTYPE: ClassVar[bool] = True

    @property
    def values(self) -> list[ir.Value]:
        return [*self.operation.operands, *self.operation.results]

    @property
    def sizes(self) -> list[list[int]]:
        """For each value, its extents as MLIR has them: `?` is negative."""
        return [value.type.shape for value in self.values]

    def labels(self) -> Labels:
        return [[(at, axis) for axis in range(len(each))] for at, each in enumerate(self.sizes)]

    def check(self, *shapes: Shape) -> None:
        """Checks what the labels cannot say."""

    def verify(self) -> None:
        values, names = self.values, [*self.OPERANDS, *self.RESULTS]
        shapes = [shape_of(value.type) for value in values]
        seen: dict[Hashable, tuple[Expr, str]] = {}
        for name, shape, labels in zip(names, shapes, self.labels(), strict=True):
            if len(shape) != len(labels):
                self.fail(f"needs {len(labels)} axes in its {name}, not the shape {show(shape)}")
            for axis, (label, extent) in enumerate(zip(labels, shape, strict=True)):
                place = f"axis {axis} of its {name} is {extent}"
                expected, first_place = seen.setdefault(label, (extent, place))
                if extent != expected:
                    self.fail(f"needs equal extents, but {first_place} and {place}")
        if self.KEEPS_DTYPE:
            for position in range(1, len(values)):
                self.require_dtype(position, self.dtype(0))
        self.check(*shapes)

    def dtype(self, position: int) -> DType:
        return dtype_of(self.values[position].type)

    def require_dtype(self, position: int, dtype: DType) -> None:
        if self.dtype(position) is not dtype:
            name = [*self.OPERANDS, *self.RESULTS][position]
            self.fail(f"needs {dtype.mlir} in its {name}, not {self.dtype(position).mlir}")

    def per_axis(self, name: str) -> tuple[int, ...]:
        """An attribute that has one number for each axis of the first operand."""
        numbers, rank = getattr(self, name), len(self.sizes[0])
        if len(numbers) != rank:
            self.fail(f"needs {rank} numbers in '{name}', one for each axis, not {len(numbers)}")
        if any(abs(number) > MAX_ELEMENTS for number in numbers):
            self.fail(f"has a number in '{name}' beyond the limit of 2**59")
        return numbers

    def constant_extent(self, extent: Expr, axis: int) -> int:
        if not extent.is_constant:
            self.fail(f"needs a constant extent along axis {axis}, not {extent}")
        return int(extent)

    def labels_apart_from(self, axis: int, own: Sequence[Hashable]) -> Labels:
        """All values share all axes but one, which takes the given label in each."""
        rank = len(self.sizes[0])
        if not 0 <= axis < rank:
            self.fail(f"has the axis {axis}, but its operand has {rank} axes")
        return [[label if each == axis else each for each in range(rank)] for label in own]

    def labels_of_symbols(self) -> tuple[list[Hashable], list[Hashable]]:
        """The first operand and the result share their symbolic axes, and no others."""
        axes = list(enumerate(self.sizes[0]))
        return list(range(len(axes))), [axis if size < 0 else ~axis for axis, size in axes]


class Iota(TensorOp, name="fusion.iota", results="result"):
    index = Attribute(Expr)

    def check(self, *shapes: Shape) -> None:
        self.require_dtype(0, dtypes.int64)
        for call in self.index.calls():
            if call.function != "min" and not _is_positive(call.right, shapes[0]):
                self.fail(f"divides by {call.right}, which is not known to be positive")
        if any(abs(factor) >= 1 << 63 for factor in self.index.terms.values()):
            self.fail("has a number in its index that does not fit 64 bits")


class Broadcast(TensorOp, name="fusion.broadcast", operands="input", results="result"):
    def labels(self) -> Labels:
        sizes = self.sizes[0]
        return range(len(sizes)), [~axis if size == 1 else axis for axis, size in enumerate(sizes)]


class Reshape(TensorOp, name="fusion.reshape", operands="input", results="result"):
    def check(self, *shapes: Shape) -> None:
        before, after = shapes
        if product(before) != product(after):
            self.fail(f"cannot turn {show(before)} into {show(after)}: their sizes differ")


class Permute(TensorOp, name="fusion.permute", operands="input", results="result"):
    order = Attribute(tuple[int, ...])

    def labels(self) -> Labels:
        axes = list(range(len(self.sizes[0])))
        if sorted(self.order) != axes:
            self.fail(f"needs each of the axes {axes} once in 'order', not {list(self.order)}")
        return axes, self.order


class Slice(TensorOp, name="fusion.slice", operands="input", results="result"):
    starts = Attribute(tuple[int, ...])
    steps = Attribute(tuple[int, ...])

    def labels(self) -> Labels:
        return self.labels_of_symbols()

    def check(self, *shapes: Shape) -> None:
        rows = zip(*shapes, self.per_axis("starts"), self.per_axis("steps"), strict=True)
        for axis, (before, after, start, step) in enumerate(rows):
            if (after, start, step) == (before, 0, 1):
                continue
            extent, count = self.constant_extent(before, axis), self.constant_extent(after, axis)
            if not step:
                self.fail(f"has a step of 0 along axis {axis}", "Broadcast the element instead.")
            last = start + step * (count - 1)
            if count and not (0 <= start < extent and 0 <= last < extent):
                self.fail(f"reads elements {start} to {last} of axis {axis}, which has {extent}")


class Pad(TensorOp, name="fusion.pad", operands="input fill", results="result"):
    lows = Attribute(tuple[int, ...])

    def labels(self) -> Labels:
        before, after = self.labels_of_symbols()
        return before, [], after

    def check(self, *shapes: Shape) -> None:
        rows = zip(shapes[0], shapes[2], self.per_axis("lows"), strict=True)
        for axis, (before, after, low) in enumerate(rows):
            if (after, low) == (before, 0):
                continue
            room = self.constant_extent(after, axis) - self.constant_extent(before, axis)
            if not 0 <= low <= room:
                self.fail(f"cannot place {before} elements at {low} in axis {axis} of {after}")


class Concat(TensorOp, name="fusion.concat", operands="left right", results="result"):
    """It has two operands, as IRDL's variadic ones have one type. A tree of them joins more."""

    axis = Attribute(int)

    def labels(self) -> Labels:
        return self.labels_apart_from(self.axis, ["left", "right", "both"])

    def check(self, *shapes: Shape) -> None:
        left, right, both = (self.constant_extent(each[self.axis], self.axis) for each in shapes)
        if left + right != both:
            self.fail(f"joins {left} and {right} elements along axis {self.axis}, not {both}")


class Gather(TensorOp, name="fusion.gather", operands="input indices", results="result"):
    KEEPS_DTYPE = False
    axis = Attribute(int)

    def labels(self) -> Labels:
        return self.labels_apart_from(self.axis, ["table", "picks", "picks"])

    def check(self, *shapes: Shape) -> None:
        self.require_dtype(1, dtypes.int64)
        self.require_dtype(2, self.dtype(0))
        if not self.constant_extent(shapes[0][self.axis], self.axis) and all(shapes[2]):
            self.fail(f"cannot pick from axis {self.axis}, which is empty")


class Reduce(TensorOp, name="fusion.reduce", operands="input", results="result"):
    kind = Attribute(Reduction)
    axes = Attribute(tuple[int, ...])

    def labels(self) -> Labels:
        every = range(len(self.sizes[0]))
        if self.axes != tuple(axis for axis in every if axis in self.axes):
            self.fail(f"needs distinct, ascending axes below {len(every)}, not {list(self.axes)}")
        return every, [axis for axis in every if axis not in self.axes]

    def check(self, *shapes: Shape) -> None:
        if self.kind in ("umax", "umin") and self.dtype(0).is_float:
            self.fail(f"of kind {self.kind} is for integers", f"Use {self.kind[1:]}.")


class Matmul(TensorOp, name="fusion.matmul", operands="left right", results="result"):
    KEEPS_DTYPE = False

    def labels(self) -> Labels:
        batch = range(len(self.sizes[0]) - 2)
        return [*batch, "m", "k"], [*batch, "k", "n"], [*batch, "m", "n"]

    def check(self, *shapes: Shape) -> None:
        left, right = self.dtype(0), self.dtype(1)
        if not left.is_float:
            self.fail(f"multiplies floats, not {left.mlir}")
        if not (right.is_float and left.itemsize == right.itemsize == 1):  # The two fp8 types mix.
            self.require_dtype(1, left)
        self.require_dtype(2, product_dtype(left))


class Store(TensorOp, name="fusion.store", operands="value target"):
    def labels(self) -> Labels:
        return [range(len(self.sizes[0]))] * 2

    def check(self, *shapes: Shape) -> None:
        target = self.operands[1]
        while not isinstance(target, ir.BlockArgument):
            step = view(target.owner)
            if not isinstance(step, Slice | Permute | Reshape):
                self.fail(
                    f"cannot write into the result of '{target.owner.operation.name}'",
                    "Write into an argument, or into slices, permutes and reshapes of one.",
                )
            target = step.operands[0]


def product_dtype(operand: DType) -> DType:
    return operand if operand is dtypes.float64 else dtypes.float32


def _is_positive(divisor: Expr, shape: Shape) -> bool:
    """Whether it is a positive count times symbols, none of them a coordinate."""
    coordinates = {f"d{axis}" for axis in range(len(shape))}
    is_monomial = len(divisor.terms) == 1 and not divisor.calls()
    return is_monomial and min(divisor.terms.values()) > 0 and not coordinates & divisor.names
