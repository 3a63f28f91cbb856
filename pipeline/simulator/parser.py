"""Splits PTX text into declarations, scopes and statements. It knows no instruction."""

import codecs
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warpfuse.dialects.errors import Source
from warpfuse.simulator.faults import Fault, Line, Violation, require
from warpfuse.simulator.values import TYPES, UNSIGNED, Array, bits, uniform

MAX_CHARACTERS = 16 << 20
MAX_NESTING = 32
MAX_VARIABLE_BYTES = 16 << 20

COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')
STATEMENT = re.compile(
    r"""\s*+(?:
      (?P<open>\{) | (?P<close>\})
    | (?P<label>[\w$%]++)\s*+:(?!:)
    | (?P<note>\.(?:version|target|address_size|file|loc)\b[^\n]*)
    | (?P<section>\.section\b[^{]*+\{[^}]*+\})
    | (?P<header>(?:\.(?:visible|weak)\s++)?\.(?:entry|func)\b[^{;]*+)\{
    | (?P<plain>[^;]*+);
    )""",
    re.VERBOSE | re.ASCII,
)
HEADER = re.compile(
    r"(?:\.\w++\s++)?\.(entry|func)\s*+(?:\(([^)]*+)\))?\s*+([\w$]++)\s*+(?:\(([^)]*+)\))?(.*)",
    re.DOTALL,
)
DECLARATION = re.compile(r"((?:\.\w++\s*+(?:\d++\s++)?)++)([^=]++)(?:=(.*))?", re.DOTALL)
DECLARATOR = re.compile(r"([\w$%]++)\s*+(?:<(\d{1,9})>|((?:\[\d{0,9}\]){0,8}))", re.ASCII)
INSTRUCTION = re.compile(r"(?:@(!?[\w$%]++)\s++)?([a-z][\w.:]*+)(.*)", re.DOTALL)
OPERAND = re.compile(r"\[[^\]]*+\]?|\{[^}]*+\}?|\([^)]*+\)?|[^,\s][^,]*+")
NOTE = re.compile(
    r"""\.version\s+\d+\.\d+ | \.address_size\s+64 | \.target\s+(?P<target>sm_\d{2,3}[af]?)\b.*
    | \.file\s+(?P<number>\d{1,9})\s+(?:"(?:[^"\\]|\\.)*+"\s+)?"(?P<path>(?:[^"\\]|\\.)*+)".*
    | \.loc\s+(?P<file>\d{1,9})\s+(?P<line>\d{1,9})\s+(?P<column>\d{1,9}).*""",
    re.VERBOSE | re.ASCII,
)
INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})U?")
HEX_FLOAT = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")
DECIMAL_FLOAT = re.compile(r"-?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?")
SPACES = {"reg", "param", "local", "shared", "global", "const"}
QUALIFIERS = {"visible", "weak", "extern", "common", "ptr", "align"}


class Variable(NamedTuple):
    """A register, a numbered family of registers, or an array in some state space."""

    name: str
    space: str
    type: str
    size: int  # In bytes; 0 for dynamic shared memory.
    align: int
    family: int | None
    initial: bytes


class Statement(NamedTuple):
    line: Line
    guard: str | None
    opcode: str
    operands: list[str]


type Scope = list[Statement | Variable | str | Scope]  # A string is a label.


class Function(NamedTuple):
    line: Line
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, list[int]]
    body: Scope


@dataclass
class Module:
    target: str = ""
    variables: list[Variable] = field(default_factory=list)
    entries: dict[str, Function] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)


def integer(text: str) -> int:
    match = INTEGER.fullmatch(text.strip())
    if not match:
        raise Violation(f"`{text[:40]}` is not an integer")
    sign, digits = match.groups()
    return int(sign + digits, 8 if digits[0] == "0" and digits.isdigit() else 0)


def literal(text: str, type_name: str) -> Array:
    """A constant operand, as a uniform value of the given type."""
    dtype = TYPES[type_name]
    if HEX_FLOAT.fullmatch(text):
        size = len(text[2:]) // 2
        value = uniform(int(text[2:], 16), UNSIGNED[size])
        return value.view(dtype) if size == dtype.itemsize else value.view(f"f{size}").astype(dtype)
    if dtype.kind == "f" and DECIMAL_FLOAT.fullmatch(text):
        return uniform(float(text), dtype)
    if type_name == "pred":
        return uniform(integer(text) != 0, bool)
    return uniform(integer(text) % 256**dtype.itemsize, UNSIGNED[dtype.itemsize]).view(dtype)


def split_operands(text: str) -> list[str]:
    return [operand.strip() for operand in OPERAND.findall(text)]


def parse_variables(text: str) -> list[Variable]:
    match = DECLARATION.fullmatch(text.strip())
    if not match:
        raise Violation("this is not a declaration")
    words = dict(re.findall(r"\.(\w+)\s*(\d*)", match[1]))
    spaces, types = ([word for word in words if word in known] for known in (SPACES, TYPES))
    unknown = words.keys() - {*spaces, *types, *QUALIFIERS}
    require(not unknown, f"unknown directive .{min(unknown, default='')[:40]}")
    require(spaces and len(types) == 1, "a declaration needs a state space and one type")
    itemsize = TYPES[types[0]].itemsize
    align = integer(words["align"]) if "align" in words and "ptr" not in words else itemsize
    require(align.bit_count() == 1 and align <= 1 << 16, f"{align} is not an alignment")
    items = re.findall(r"[^{},\s]+", match[3] or "")
    initial = b"".join(bits(literal(item, types[0])).tobytes() for item in items)
    variables = []
    for declarator in match[2].split(","):
        if not (parts := DECLARATOR.fullmatch(declarator.strip())):
            raise Violation(f"`{declarator.strip()[:40]}` is not a name")
        extents = re.findall(r"\[(\d*)\]", parts[3] or "")
        size = max(itemsize * math.prod(int(extent or 0) for extent in extents), len(initial))
        require(size <= MAX_VARIABLE_BYTES, f"a variable is limited to {MAX_VARIABLE_BYTES} bytes")
        family = int(parts[2]) if parts[2] else None
        variables.append(Variable(parts[1], spaces[0], types[0], size, align, family, initial))
    return variables


def parse_function(line: Line, module: Module) -> Scope:
    if not (match := HEADER.fullmatch(line.text)):
        raise Violation("this is not the head of a function")
    results, parameters = (
        [parse_variables(item)[0] for item in (text or "").split(",") if item.strip()]
        for text in (match[2], match[4])
    )
    directives = {
        name: [integer(number) for number in numbers.replace(",", " ").split()]
        for name, numbers in re.findall(r"\.(\w+)([^.]*)", match[5])
    }
    function = Function(line, results, parameters, directives, [])
    (module.entries if match[1] == "entry" else module.functions)[match[3]] = function
    return function.body


def parse_statement(line: Line) -> list[Statement] | list[Variable]:
    if match := INSTRUCTION.fullmatch(line.text):
        return [Statement(line, match[1], match[2], split_operands(match[3]))]
    if re.match(r"\.pragma\b|(?:\.\w+\s+)?\.func\b", line.text):  # A hint, or a prototype.
        return list[Variable]()
    return parse_variables(line.text)


def source_files(text: str) -> dict[str, str]:
    """Numbered paths. They may follow the code that names them, and are escaped as in C."""
    notes = (NOTE.fullmatch(note.strip()) for note in re.findall(r"\.file\b.*", text))
    escape = re.compile(rb"\\(?:[0-3][0-7]{2}|[\\\"bfnrt])")
    return {
        note["number"]: escape.sub(
            lambda match: codecs.decode(match[0], "unicode_escape").encode("latin-1"),
            note["path"].encode(errors="replace"),
        ).decode(errors="replace")
        for note in notes
        if note
    }


@np.errstate(all="ignore")
def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        raise Fault(None, f"the PTX is longer than the limit of {MAX_CHARACTERS} characters")
    text = text.removeprefix("\ufeff")
    text = COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    text = text.rstrip("\0 \t\r\n")
    module, files = Module(), source_files(text)
    scopes: list[Scope] = []
    line, source = Line(1, ""), None
    position = start = 0
    try:
        while match := STATEMENT.match(text, position):
            kind = str(match.lastgroup)
            number = line.number + text.count("\n", start, match.start(kind))
            line = Line(number, match[kind].rstrip(), source)
            start, position = match.start(kind), match.end()
            if kind == "plain":
                items = parse_statement(line)
                if scopes:
                    scopes[-1] += items
                else:
                    require(line.text[0] == ".", "an instruction stands outside any function")
                    module.variables += [item for item in items if isinstance(item, Variable)]
            elif kind == "note":
                if not (note := NOTE.fullmatch(line.text)):
                    raise Violation("this directive is malformed or not supported")
                module.target = note["target"] or module.target
                if note["file"]:
                    path, row = files.get(note["file"]), int(note["line"])
                    source = Source(path, row, int(note["column"])) if path and row else None
            elif kind == "header":
                require(not scopes, "a function starts inside another")
                scopes, source = [parse_function(line, module)], None
            elif kind != "section":
                require(scopes, "this stands outside any function")
                if kind == "label":
                    scopes[-1].append(line.text)
                elif kind == "close":
                    scopes.pop()
                else:
                    require(len(scopes) < MAX_NESTING, f"scopes nest deeper than {MAX_NESTING}")
                    scopes.append([])
                    scopes[-2].append(scopes[-1])
        require(position == len(text) and not scopes, "the PTX breaks off after this line")
    except Violation as violation:
        raise line.fault(violation.cause, violation.remedy) from None
    return module
