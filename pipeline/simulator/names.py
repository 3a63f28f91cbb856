"""What the names in a scope stand for, and where variables lie."""

from dataclasses import dataclass, field
from typing import NamedTuple

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.parser import MAX_VARIABLE_BYTES, Variable
from warpfuse.simulator.values import TYPES


class Register(NamedTuple):
    number: int
    size: int  # In bytes; 0 for a predicate.


class Symbol(NamedTuple):
    space: str  # param, global, const, shared, dynamic or local.
    offset: int


@dataclass(eq=False)
class Label:
    position: int = 0


@dataclass
class Storage:
    """All that a kernel declares."""

    registers: list[int] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    images: dict[str, bytearray] = field(default_factory=dict)  # Initial values, by space.
    dynamic_align: int = 16
    narrowest_shared_access: int = 16
    talks_across_blocks: bool = False

    def place(self, variable: Variable, space: str) -> Symbol:
        if space == "shared" and not variable.size:
            self.dynamic_align = max(self.dynamic_align, variable.align)
            return Symbol("dynamic", 0)
        offset = round_up(self.sizes.get(space, 0), variable.align)
        self.sizes[space] = offset + variable.size
        require(
            self.sizes[space] <= MAX_VARIABLE_BYTES,
            f"the {space} variables pass the limit of {MAX_VARIABLE_BYTES} bytes",
        )
        if space in ("global", "const"):
            image = self.images.setdefault(space, bytearray())
            image += bytes(offset - len(image)) + variable.initial.ljust(variable.size, b"\0")
        return Symbol(space, offset)


class Names:
    """One scope. A family such as `%r<9000>` gets its registers as they are used."""

    def __init__(self, storage: Storage, outer: "Names | None" = None) -> None:
        self.storage, self.outer = storage, outer
        self.known: dict[str, Register | Symbol | Label] = {}
        self.families: dict[str, Variable] = {}

    def declare(self, variable: Variable, space: str) -> None:
        if space != "reg":
            self.known[variable.name] = self.storage.place(variable, space)
        elif variable.family is None:
            self.known[variable.name] = self.new_register(variable)
        else:
            self.families[variable.name] = variable

    def new_register(self, variable: Variable) -> Register:
        size = 0 if variable.type == "pred" else TYPES[variable.type].itemsize
        self.storage.registers.append(size)
        return Register(len(self.storage.registers) - 1, size)

    def find(self, name: str) -> Register | Symbol | Label | None:
        if (found := self.known.get(name)) is not None:
            return found
        stem = name.rstrip("0123456789")
        family, digits = self.families.get(stem), name[len(stem) :]
        if family and 0 < len(digits) < 10 and int(digits) < (family.family or 0):
            return self.known.setdefault(name, self.new_register(family))
        return self.outer.find(name) if self.outer else None

    def get[T](self, name: str, kind: type[T]) -> T:
        if not isinstance(found := self.find(name), kind):
            raise Violation(f"`{name[:40]}` is not a declared {kind.__name__.lower()}")
        return found


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
