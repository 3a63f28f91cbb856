"""What the runtime asks of an array library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from warpfuse.runtime.views import View


@dataclass(frozen=True)
class Library(ABC):
    """One library on one device. Methods that return a function do so to keep calls short."""

    gpu: int | None  # None for host memory.
    watches_every_call: ClassVar[bool] = False  # Else `launched` follows only calls that write.

    @classmethod
    @abstractmethod
    def of(cls, array: Any) -> Library: ...

    @staticmethod
    @abstractmethod
    def signature(array: Any) -> tuple[Any, ...]:
        """A cheap value that differs wherever the library, the view or `check_callable` would."""

    @abstractmethod
    def view(self, array: Any) -> View: ...

    @staticmethod
    @abstractmethod
    def address(array: Any) -> int: ...

    @abstractmethod
    def allocator(self, view: View) -> Callable[[], Any]:
        """Makes uninitialised arrays that are aligned to 256 bytes."""

    @abstractmethod
    def stream_reader(self) -> Callable[[], int]: ...

    @abstractmethod
    def seed(self, view: View) -> Any:
        """An array of random int64, from the generator that the library's users seed."""

    def matcher(self, arrays: Sequence[Any]) -> Callable[..., bool]:
        """A test, quicker than comparing signatures, that as many others have the same ones."""
        return never

    def check_callable(self, array: Any) -> None:  # noqa: B027
        """Raises if a call on the array would lose something that it carries."""

    def launched(self, used: Sequence[Any], written: Sequence[Any], results: list[Any]) -> None:  # noqa: B027
        """Tells the library of a call. It may replace the results."""

    def __str__(self) -> str:
        return f"{type(self).__name__} on {'the CPU' if self.gpu is None else f'GPU {self.gpu}'}"


def never(*arrays: Any) -> bool:
    return False


def numpy_seed(view: View) -> np.ndarray:
    return np.asarray(np.random.randint(1 << 62, size=view.shape, dtype=np.int64))
