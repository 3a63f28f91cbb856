"""What a pass is, and the registry that finds one by name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

REGISTRY: dict[str, type[Pass]] = {}


@dataclass(frozen=True)
class Pass(ABC):
    """A step of the compiler. Its fields are its options, and it keeps no state but the IR.

    A pass leaves IR alone that it has already handled, and raises `Error` on IR that it cannot.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            REGISTRY[cls.name] = cls

    @abstractmethod
    def run(self, module: ir.Operation) -> None:
        """Rewrites the module in place."""
