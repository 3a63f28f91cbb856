"""What goes wrong in a kernel, and where."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from warpfuse.dialects.errors import Error, Source


class Fault(Error):
    """PTX that cannot be read or launched, or a kernel that did something undefined."""

    __module__ = "warpfuse.simulator"


class Line(NamedTuple):
    """A statement of the PTX, and the user's line that it came from."""

    number: int
    text: str
    source: Source | None = None

    def __str__(self) -> str:
        return f"PTX line {self.number} `{' '.join(self.text[:400].split())[:160]}`"

    def fault(self, cause: str, remedy: str = "") -> Fault:
        return Fault(self.source, f"{cause}\n  at {self}", remedy)


class Violation(Exception):
    """Raised inside an instruction. The scheduler adds the line and turns it into a `Fault`.

    `threads` are numbered across the wave; none means all that run the instruction.
    """

    def __init__(self, cause: str, remedy: str = "", threads: ArrayLike = ()) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.threads = cause, remedy, np.ravel(threads)


def require(condition: object, cause: str, remedy: str = "", threads: ArrayLike = ()) -> None:
    if not condition:
        raise Violation(cause, remedy, threads)
