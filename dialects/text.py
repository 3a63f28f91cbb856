"""Modules from text, with every check that IR from outside needs."""

import contextlib
import itertools
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass

from mlir import ir

from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.definition import verify_nested
from warpfuse.dialects.errors import Error, Source
from warpfuse.dialects.fusion.conversion import functions, is_tensor_level, verify_function
from warpfuse.dialects.fusion.inference import name_extents
from warpfuse.dialects.settings import FORMAT_VERSION, settings_of

MAX_CHARACTERS = 32 << 20
MAX_NESTING = 100  # MLIR's parser and printer recurse.
UNNAMED = "-"  # What MLIR calls any text that it is handed.

_TOP_LEVEL = ("func.func", "fusion.plan", "gpu.module", "gpu.binary")
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|//[^\n]*+')
_LOCATION = re.compile(r'(?<!=) loc\((?:#\w++|unknown|"(?:[^"\\\n]|\\.)*+":\d++:\d++)\)')
_ESCAPE = re.compile(rb"\\(?:([0-9a-fA-F]{2})|.)")
_BRACKET = re.compile(r"->|[(\[{<>}\])]")
_DEPTH = {"->": 0} | dict.fromkeys("([{<", 1) | dict.fromkeys(">}])", -1)
_ALIAS = re.compile(r"[#!][\w$.-]++")
_ALIAS_DEFINITION = re.compile(rf"({_ALIAS.pattern})\s*+=")
_OPERATION = re.compile(r"\b(?:module|func\.func)\b")


@dataclass(frozen=True)
class Text:
    """IR from outside. `name` is what errors call it."""

    content: str
    name: str = "<ir>"

    @staticmethod
    def read(path: str) -> "Text":
        """Reads a file, or standard input for `-`, as far as is needed to refuse a huge one."""
        name = "<stdin>" if path == "-" else path
        try:
            with open(0 if path == "-" else path, encoding="utf-8-sig") as stream:
                return Text(stream.read(MAX_CHARACTERS + 1), name)
        except OSError as error:
            raise Error(None, f"cannot read {name}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise Error(None, f"{name} is not UTF-8 text.", "Save it as UTF-8.") from None

    @property
    def has_locations(self) -> bool:
        """Whether it says `loc(...)`.

        If not, its positions serve errors only. They are neither printed nor passed on to PTX,
        so that printing the IR and parsing it again changes nothing.
        """
        return re.search(r"\bloc\(", _STRING_OR_COMMENT.sub("", self.content)) is not None

    @contextlib.contextmanager
    def parsed(self) -> Iterator[ir.Module]:
        """The verified module, in the current session. Errors in the block name this text."""
        content = self.content.removeprefix("\ufeff")
        try:
            check_length(self)
            code = _STRING_OR_COMMENT.sub("", content)
            _check_version(code)
            _check_nesting(code)
            _check_strings(content)
            try:
                module = _parse(content)
            except Error:
                _parse(_LOCATION.sub("", content))  # Blame the text, not the Python it came from.
                raise
            yield module
        except Error as error:
            if error.source and error.source.file == UNNAMED:
                linecache.cache[self.name] = (len(content), None, content.split("\n"), self.name)
                error.source = error.source._replace(file=self.name)
            raise


def _parse(content: str) -> ir.Module:
    with diagnosed():
        module = ir.Module.parse(content.encode(errors="replace"))
    for function in filter(is_tensor_level, functions(module)):
        name_extents(function)
    verify(module)
    return module


def verify(module: ir.Module) -> None:
    """MLIR's verifiers, ours for each operation, and those for a function as a whole."""
    with diagnosed():
        module.operation.verify()
    settings_of(module)
    for each in module.body.operations:
        if (name := each.operation.name) not in _TOP_LEVEL:
            raise Error(source_of(each.location), f"a module holds functions, not '{name}'")
    verify_nested(module.operation)
    for function in filter(is_tensor_level, functions(module)):
        verify_function(function)


@contextlib.contextmanager
def diagnosed() -> Iterator[None]:
    """Turns MLIR's first diagnostic into an `Error`."""
    try:
        yield
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise Error(None, error.message) from None
        first = error.error_diagnostics[0]
        raise Error(source_of(first.location), f"{first.message:.600}") from None


def check_length(text: Text) -> None:
    if len(text.content) > MAX_CHARACTERS:
        raise Error(None, f"{text.name} is longer than the limit of {MAX_CHARACTERS >> 20} MiB.")


def _check_version(code: str) -> None:
    """On the text, since a newer format may not parse."""
    found = re.search(r"\bfusion\.version\s*=\s*([0-9]{1,9})", code)
    if found and int(found[1]) > FORMAT_VERSION:
        source = Source(UNNAMED, code.count("\n", 0, found.start()) + 1)
        cause = f"the IR has format version {found[1]}, and this warpfuse reads up to"
        raise Error(source, f"{cause} {FORMAT_VERSION}.", "Upgrade warpfuse.")


def _check_strings(content: str) -> None:
    """MLIR aborts on an operation named like a dialect, and on an error that is not UTF-8."""
    for token in _STRING_OR_COMMENT.finditer(content):
        is_called = content.startswith(("(%", "()"), token.end())
        if is_called and "." not in token[0] and content[token.start() - 1] != "@":
            cause = "is no operation: a name is 'dialect.operation'"
        elif token[0][0] == '"' and "\\" in token[0] and not _is_utf8(token[0]):
            cause = "has escapes that are not UTF-8"
        else:
            continue
        source = Source(UNNAMED, content.count("\n", 0, token.start()) + 1)
        raise Error(source, f"{token[0]:.80} {cause}")


def _is_utf8(string: str) -> bool:
    data = _ESCAPE.sub(
        lambda escape: bytes.fromhex(escape[1].decode()) if escape[1] else b" ",
        string.encode(errors="replace"),
    )
    return data.decode(errors="replace").encode() == data


def _check_nesting(code: str) -> None:
    start = Source(UNNAMED, 1)
    depths = itertools.accumulate(map(_DEPTH.__getitem__, _BRACKET.findall(code)), _deeper)
    if any(depth > MAX_NESTING for depth in depths):
        raise Error(start, f"the IR nests deeper than the limit of {MAX_NESTING} brackets")
    if re.search(r"\baffine_(map|set)\s*<", code):  # These nest without brackets, too.
        raise Error(start, "the IR has an affine map or set, which none of our operations takes")
    _check_aliases(code, start)


def _deeper(depth: int, change: int) -> int:
    return max(0, depth + change)


def _check_aliases(code: str, start: Source) -> None:
    """Aliases nest without brackets, and each level can double the size."""
    depths: dict[str, int] = {}
    sizes: dict[str, int] = {}
    _, *pieces = _ALIAS_DEFINITION.split(code)
    for name, rest in itertools.batched(pieces, 2):
        value = _OPERATION.split(rest, maxsplit=1)[0]
        used = [each for each in _ALIAS.findall(value) if each in sizes]
        depths[name] = 1 + max((depths[each] for each in used), default=0)
        sizes[name] = len(value) + sum(sizes[each] for each in used)
        if depths[name] > MAX_NESTING or sizes[name] > MAX_CHARACTERS:
            cause = f"the alias {name:.40} nests deeper or grows longer than the limits"
            raise Error(start, f"{cause} of {MAX_NESTING} and {MAX_CHARACTERS >> 20} MiB")
