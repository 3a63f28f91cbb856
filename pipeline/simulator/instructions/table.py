"""From an opcode to the function that decodes it."""

import functools
from collections.abc import Callable, Collection

from warpfuse.simulator.faults import Violation
from warpfuse.simulator.group import Steps
from warpfuse.simulator.instruction import Instruction

type Decoder = Callable[[Instruction], Steps]

INTEGERS = {f"{sign}{width}" for sign in "su" for width in (16, 32, 64)}
BITS = {"b16", "b32", "b64"}
FLOATS = {"f16", "bf16", "f32", "f64", "f16x2", "bf16x2", "f32x2"}
SCOPES = {"cta", "cluster", "gpu", "sys"}
SEMANTICS = {"relaxed", "acquire", "release", "acq_rel"}

DECODERS: dict[str, list[tuple[Collection[str], Decoder]]] = {}
LONGEST_NAME = 6  # In dotted parts.


def decodes(*names: str, types: Collection[str] = ()) -> Callable[[Decoder], Decoder]:
    """Adds a row. With `types`, it serves only opcodes that name one of them."""

    def add(decoder: Decoder) -> Decoder:
        for name in names:
            DECODERS.setdefault(name, []).append((types, decoder))
        return decoder

    return add


def decodes_each[Row](
    rows: dict[str, Row], types: Collection[str] = ()
) -> Callable[[Callable[[Row, Instruction], Steps]], None]:
    """Adds one decoder for a whole table; it gets the opcode's row."""

    def add(decoder: Callable[[Row, Instruction], Steps]) -> None:
        for name, row in rows.items():
            decodes(name, types=types)(functools.partial(decoder, row))

    return add


@functools.lru_cache(maxsize=4096)
def find_decoder(opcode: str) -> tuple[Decoder, tuple[str, ...]]:
    """The decoder with the longest matching name, and the modifiers after that name."""
    parts = opcode.split(".")
    for length in range(LONGEST_NAME, 0, -1):
        for types, decoder in DECODERS.get(".".join(parts[:length]), []):
            if not types or any(part in types for part in parts[length:]):
                return decoder, tuple(parts[length:])
    raise Violation(f"unknown instruction {opcode[:80]}")
