"""Draws random programs as Python text, so that a failure can be read and pasted into a test."""

# ruff: noqa: SIM905  (a list would take a line for each template)
import math
from dataclasses import dataclass, field, replace

import warpfuse as wf
from language.placement import Operand
from language.running import EVERY_TYPE
from warpfuse.tracing import trace

MOST_ELEMENTS = 150_000
MOST_ON_A_FULL_GPU = 3_000_000  # Enough for all of its SMs to loop, and to share reductions.
SMALL = [1, 1, 2, 2, 3, 4, 5, 7, 8, 8, 12, 16]
MEDIUM = [17, 24, 31, 32, 33, 48, 64, 64, 65, 72, 96, 100, 128, 128, 130, 192, 256, 257, 384]
LARGE = [512, 520, 777, 1000, 1024, 2048, 3001, 4096, 5120, 8200, 16384, 33001, 70000]
NARROW_TYPES = [*["bfloat16", "float16"] * 3, "float8_e4m3fn", "float8_e5m2"]
TYPES = [*["float32"] * 8, *["bfloat16"] * 8, *["float16", "float64", "int32"] * 2, *EVERY_TYPE]

UNARY = (
    "-{0}; abs({0}); {0} * {0}; {0} + 1; {0} * 3; {0} * 0.37; {0} / 7; {0} > 0; {0} % 5; {0} // 3; "
    "~{0}; {0} >> 2; wf.relu({0}); wf.sign({0}); wf.floor({0}); wf.isnan({0}); wf.sigmoid({0}); "
    "wf.silu({0}); wf.tanh({0}); wf.gelu({0}); wf.gelu({0}, approximate='tanh'); wf.sin({0}); "
    "wf.exp(wf.clip({0}, -9, 4)); wf.log(abs({0}) + 1); wf.rsqrt(abs({0}) + 1); wf.sqrt({0}); "
    "wf.dropout({0}, 0.3, seed=7); wf.tril({0})"
).split("; ")
BINARY = (
    "{0} + {1}; {0} + {1}; {0} - {1}; {0} * {1}; {0} * {1}; {0} / (abs({1}) + 1); {0} < {1}; "
    "{0} == {1}; {0} ^ {1}; {0} & {1}; wf.maximum({0}, {1}); wf.minimum({0}, {1}); "
    "wf.where({0} > 0, {1}, {0}); wf.where({1} > 0, {0}, -2); wf.logaddexp({0}, {1})"
).split("; ")
REDUCTIONS = "sum sum sum sum mean mean max max min var std any all logsumexp prod".split()
NORMALIZATIONS = (
    "wf.softmax({0}, {1}); wf.log_softmax({0}, {1}); {0} - wf.mean({0}, axis={1}, keepdims=True); "
    "{0} * wf.rsqrt(wf.mean({0} * {0}, axis={1}, keepdims=True) + 0.01); "
    "({0} - wf.mean({0}, axis={1}, keepdims=True)) / (wf.std({0}, axis={1}, keepdims=True) + 0.1); "
    "{0} == wf.max({0}, axis={1}, keepdims=True)"
).split("; ")


@dataclass(frozen=True)
class Program:
    operands: list[Operand]  # Named a0, a1, ...
    lines: list[str]
    results: list[str]
    options: dict = field(default_factory=dict)
    unknown_strides: bool = False  # Compile ahead of the call, without the first one's strides.
    other_rows: int | None = None  # Call it again with this for the first one's first extent.
    sms: int | None = None  # So few that small arrays take the loops of large ones.
    rank: int = 0  # Of the schedule that each kernel takes, among the cost model's candidates.

    def function(self):
        names = ", ".join(f"a{position}" for position in range(len(self.operands)))
        body = [*self.lines, f"return [{', '.join(self.results)}]"]
        scope = {"wf": wf}
        name = f"program_{self.sms}_{self.rank}"  # Gives each a cache entry of its own.
        exec("\n    ".join([f"def {name}({names}):", *body]), scope)
        return scope[name]

    def with_rows(self, rows):
        old = self.operands[0].shape[:1]
        shapes = [tuple(rows if (n,) == old else n for n in each.shape) for each in self.operands]
        operands = [replace(x, shape=shape) for x, shape in zip(self.operands, shapes, strict=True)]
        return replace(self, operands=operands)


class Writer:
    """Grows a program inside a trace, which tells each line's shape and refuses ill-typed ones."""

    def __init__(self, random, on_gpu):
        self.random, self.on_gpu = random, on_gpu
        self.is_large = on_gpu and self.chance(0.08)
        self.most = MOST_ON_A_FULL_GPU if self.is_large else MOST_ELEMENTS
        self.operands, self.lines, self.tensors, self.names = [], [], {}, []

    def chance(self, probability):
        return self.random.random() > 1 - probability

    def shape(self):
        if self.is_large:
            width = round(2 ** self.random.uniform(3, 17.5))
            width += -width % self.random.choice([1, 1, 8, 128])
            return self.random.randint(self.most // 3, self.most) // width, width
        if self.chance(0.015):  # Rows that no cluster holds.
            return self.random.choice([1, 2]), self.random.choice([140_000, 262_144, 290_001])
        rank = self.random.choice([2, 2, 2, 2, 2, 3, 3, 3, 1, 1, 4, 4, 0, 5, 7])
        shape = [
            self.random.choice(self.random.choice([SMALL, MEDIUM, MEDIUM, LARGE]))
            for _ in range(rank)
        ]
        while math.prod(shape) > MOST_ELEMENTS:
            shape[self.random.randrange(rank)] = self.random.choice(SMALL[:6])
        if rank and self.chance(0.02):
            shape[self.random.randrange(rank)] = 0
        return tuple(shape)

    def argument(self, shape, dtype=None, **facts):
        choice, rank = self.random.choice, len(shape)
        if self.chance(0.15):
            facts["order"] = tuple(self.random.sample(range(rank), rank))
        if self.chance(0.07):
            facts["step"] = choice([2, 3] if self.on_gpu else [2, 3, -1])
        if self.chance(0.15):
            facts["gap"] = choice([1, 3, 8, 16, 64])
        if self.chance(0.15):
            facts["shift"] = choice([1, 2, 3, 4, 8])
        if rank and self.chance(0.05):
            facts.setdefault("expanded", self.random.randrange(rank))
        operand = Operand(tuple(shape), dtype or choice(TYPES), special=self.chance(0.1), **facts)
        name = f"a{len(self.operands)}"
        self.operands.append(operand)
        self.tensors[name] = wf.zeros(shape, dtype=operand.dtype)
        return name

    def pick(self):
        return self.random.choice(self.names[-1:] if self.chance(0.6) else self.names)

    def axes(self, x):
        if x.ndim < 2 or self.chance(0.1):
            return None
        if self.chance(0.7):
            return self.random.choice([-1, -1, 0, self.random.randrange(x.ndim)])
        return tuple(self.random.sample(range(x.ndim), 2))

    def subscript(self, x):
        items = [":"] * x.ndim
        for axis in self.random.sample(range(x.ndim), min(x.ndim, self.random.choice([1, 1, 2]))):
            cut, half = self.random.randrange(x.shape[axis] + 1), x.shape[axis] // 2
            forms = [f":{half}", f"{half}:", f"{cut}:", f":{cut}", "1:", "::2", "1::3", "::-1", "0"]
            items[axis] = self.random.choice(forms)
        return f"[{', '.join(items) or '...'}]"

    # Each of these is given a name and its tensor, and returns an expression.

    def unary(self, name, x):
        return self.random.choice(UNARY).format(name)

    def cast(self, name, x):
        dtype = self.random.choice(TYPES)
        if x.dtype.is_float and "int" in dtype:
            name = f"wf.clip({name} * 9, 0, 100)"
        return f"wf.astype({name}, wf.{dtype})"

    def binary(self, name, x):
        if self.chance(0.5):
            return self.random.choice(BINARY).format(name, self.random.choice(self.names))
        shape = [1 if self.chance(0.25) else extent for extent in x.shape]
        shape = shape[self.random.randrange(x.ndim + 1) :] if self.chance(0.3) else shape
        other = self.argument(shape, x.dtype.name if self.chance(0.7) else None)
        return self.random.choice(BINARY).format(name, other)

    def reduce(self, name, x):
        axes, kind = self.axes(x), self.random.choice(REDUCTIONS)
        if not isinstance(axes, tuple) and self.chance(0.12):
            kind = self.random.choice(["argmax", "argmin"])
        return f"wf.{kind}({name}, axis={axes}, keepdims={self.chance(0.6)})"

    def normalize(self, name, x):
        return self.random.choice(NORMALIZATIONS).format(name, self.axes(x))

    def permute(self, name, x):
        order = self.random.sample(range(x.ndim), x.ndim)
        return f"{name}.mT" if self.chance(0.5) else f"wf.permute_dims({name}, {order})"

    def reshape(self, name, x):
        axis = self.random.randrange(x.ndim + 1)
        if self.chance(0.5):  # Merge two axes.
            shape = (*x.shape[:axis], math.prod(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
        else:  # Cut up all of those from `axis` on anew.
            size = math.prod(x.shape[axis:])
            part = self.random.choice([n for n in (1, *SMALL, *MEDIUM) if size % n == 0])
            shape = (*x.shape[:axis], *self.random.sample([part, size // part], 2))
        return f"wf.reshape({name}, {(-1, *shape[1:])})"

    def slice(self, name, x):
        return name + self.subscript(x)

    def rearrange(self, name, x):
        axis, count = self.random.randrange(max(x.ndim, 1)), self.random.choice(SMALL)
        widths = [(0, 0)] * x.ndim
        widths[axis : axis + 1] = [(self.random.choice([0, 1, 8]), count)]
        other = self.random.choice([name, f"-{name}", *self.names])
        return self.random.choice(
            [
                f"wf.concat([{name}, {other}], axis={axis})",
                f"wf.concat([{other}, {name} * 2, {name}], axis={axis})",
                f"wf.stack([{name}, {other}], axis={self.random.choice([axis, -1])})",
                f"wf.pad({name}, {widths}, {self.random.choice([0, 1])})",
                f"wf.roll({name}, {count}, axis={axis})",
                f"wf.repeat({name}, {count}, axis={axis})",
                f"wf.broadcast_to({name}, ({count}, *{name}.shape))",
                f"{name} + wf.arange({name}.shape[-1]) % 7",
            ]
        )

    def gather(self, name, x):
        if not x.ndim or not x.size:
            return name
        axis, count = self.random.randrange(x.ndim), self.random.choice(SMALL + MEDIUM)
        if self.chance(0.2):
            indices = f"wf.argmax({name}, axis={axis}, keepdims=True)"
            return f"wf.take_along_axis({name}, {indices}, axis={axis})"
        function, shape = self.random.choice(
            [
                ("take", (count,)),
                ("take_along_axis", (*x.shape[:axis], count, *x.shape[axis + 1 :])),
            ]
        )
        indices = self.argument(shape, self.random.choice(["int64", "int32"]), below=x.shape[axis])
        return f"wf.{function}({name}, {indices}, axis={axis})"

    def matmul(self, name, x):
        if x.ndim < 2 or x.shape[-1] > 5200:
            return name
        batch = x.shape[:-2] if self.chance(0.4) else ()
        depth, width = x.shape[-1], self.random.choice(SMALL + MEDIUM * 2)
        if math.prod(batch) * depth * width > 4 * self.most:
            return name

        def product(transposed):
            shape = (*batch, width, depth) if transposed else (*batch, depth, width)
            return f"({name} @ {self.argument(shape, x.dtype.name)}{'.mT' * transposed})"

        if self.chance(0.15):
            return f"wf.silu({product(True)}) * {product(True)}"
        return f"{name} @ {name}.mT" if self.chance(0.1) else product(self.chance(0.5))

    STEPS = (
        *[unary, binary] * 5,
        *[reduce] * 4,
        *[normalize, permute, matmul, rearrange] * 2,
        *[cast, reshape, slice, gather],
    )

    def assign(self, expression):
        """Adds a line, unless the tracer refuses it or its value is too large."""
        try:
            value = eval(expression, {"wf": wf}, self.tensors)
        except (wf.Error, IndexError):
            return
        if (
            value.size <= max(2 * self.most, self.tensors["a0"].size)
            and expression not in self.tensors
        ):
            self.names.append(name := f"v{len(self.lines)}")
            self.tensors[name] = value
            self.lines.append(f"{name} = {expression}")

    def store(self, name):
        """Writes a value into a slice of a buffer that may be, or overlap, an input."""
        x = self.tensors[name]
        if self.chance(0.5):
            low = [self.random.choice([0, 0, 1, 8]) if self.chance(0.4) else 0 for _ in x.shape]
            shape = [
                n + before + self.chance(0.2) * 8 for n, before in zip(x.shape, low, strict=True)
            ]
            if math.prod(shape) <= 8 * self.most:
                out = self.argument(shape, x.dtype.name, expanded=None)
                cuts = [
                    f"{before}:{before + n}" if n < full else ":"
                    for n, before, full in zip(x.shape, low, shape, strict=True)
                ]
                return f"{out}[{', '.join(cuts) or '...'}] = {name}"
        position = self.random.randrange(len(self.operands))
        source = self.operands[position]
        if source.shape == x.shape and source.expanded is None and self.chance(0.6):
            cut = self.subscript(x).replace("[0", "[:1") if x.size and self.chance(0.3) else "[...]"
            return f"a{position}{cut} = {name}{cut}"
        if source.below:
            position = None
        alias = self.argument(x.shape, source.dtype, expanded=None, alias_of=position)
        return f"{alias}[...] = {name}"

    def write(self):
        if self.chance(0.15):  # Start with a product that suits the tensor cores.
            sides = self.random.choice(SMALL + MEDIUM * 2), self.random.choice(MEDIUM + LARGE[:6])
            sides = (self.random.randrange(1000, 4000), sides[1]) if self.is_large else sides
            shape = (self.random.choice([2, 3]),) * self.chance(0.2) + sides
            self.names.append(name := self.argument(shape, self.random.choice(NARROW_TYPES)))
            self.assign(self.matmul(name, self.tensors[name]))
        else:
            self.names.append(self.argument(self.shape()))
        counts = [1, 2, 3] if self.is_large else [1, 2, 3, 3, 4, 4, 5, 6, 8, 12]
        for _ in range(self.random.choice(counts)):
            name = self.pick()
            self.assign(self.random.choice(self.STEPS)(self, name, self.tensors[name]))
        extras = self.random.choices(self.names, k=self.random.choice([0, 0, 1, 1, 2]))
        self.results = list(dict.fromkeys([self.names[-1], *extras]))
        first = self.operands[0]
        alike = [name for name in self.names[1:] if self.tensors[name].shape == first.shape]
        in_place = alike and first.expanded is None and self.chance(0.2)
        if in_place or self.chance(0.2):
            # What is returned or stored must not be a view of memory that the store changes.
            self.lines += [
                f"{name} = wf.asarray({name}, copy=True)" for name in self.results if name[0] == "v"
            ]
            if in_place:
                self.lines.append(f"a0[...] = {self.random.choice(alike)}")
            else:
                self.lines.append(self.store(self.results.pop(0)))
            self.results = [name for name in self.results if name[0] == "v"]


def draw_program(random, on_gpu=False):
    writer = Writer(random, on_gpu)
    trace(writer.write)
    options = {} if on_gpu else {"arch": random.choice(["sm_90a", "sm_90a", "sm_100a", "sm_120a"])}
    options |= random.choice(
        [
            {},
            {},
            {"tma": False},
            {"tma": True},
            {"tma": True, "warp_specialize": True},
            {"tma": True, "warp_specialize": False},
        ]
    )
    aliased = any(operand.alias_of is not None for operand in writer.operands)
    first = writer.operands[0]
    unknown_strides = writer.chance(0.1) and not aliased and first.step > 0
    rows = first.shape[0] if first.shape else 0
    other_rows = (
        max(2, rows + random.choice([-8, -1, 1, 3, 8, 64]))
        if rows > 16 and writer.chance(0.3)
        else None
    )
    sms, rank = random.choice([None, None, 1, 2, 8]), random.choice([0, 0, random.randrange(40)])
    drawn = options, unknown_strides, other_rows, None if writer.is_large else sms, rank
    return Program(writer.operands, writer.lines, writer.results, *drawn)
