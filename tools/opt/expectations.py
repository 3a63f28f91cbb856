"""`--verify-diagnostics`: compares an error with the `expected-error` comments of its input."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from warpfuse.dialects.errors import Error, Source
from warpfuse.dialects.text import Text

_COMMENT = re.compile(r"expected-error *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}")


class _Expectation(NamedTuple):
    written_on: int
    line: int | None
    words: str


def mismatches(text: Text, error: Error | None) -> list[Error]:
    """The compiler stops at its first error, so a piece of input can expect only one."""
    missing = list(_expectations(text.content.split("\n")))
    found = []
    if error:
        line = error.source.line if error.source and error.source.file == text.name else None
        message = f"{error.cause} {error.remedy}"
        met = [each for each in missing if each.line == line and each.words in message][:1]
        missing = [each for each in missing if each not in met]
        found = [] if met else [Error(error.source, f"unexpected error: {error.cause}")]
    for each in missing:
        cause = f'expected error "{each.words}" was not produced'
        found.append(Error(Source(text.name, each.written_on), cause))
    return found


def _expectations(lines: list[str]) -> Iterator[_Expectation]:
    matches = {at: match for at, line in enumerate(lines, 1) if (match := _COMMENT.search(line))}
    for number, match in matches.items():
        place, line = match[1] or "0", number
        if place in ("above", "below"):
            while line in matches:
                line += 1 if place == "below" else -1
        elif place != "unknown":
            line += int(place)
        yield _Expectation(number, None if place == "unknown" else line, match[2])
