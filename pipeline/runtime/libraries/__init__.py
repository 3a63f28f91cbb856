"""The array libraries that calls can come from. Each is imported when its first array arrives."""

import functools
import importlib
from typing import Any

from warpfuse.runtime.libraries.base import Library

# By the package that defines the array's class: our module, and the class in it.
_LIBRARIES = {
    "torch.Tensor": ("pytorch", "PyTorch"),
    "cupy.ndarray": ("cupy", "CuPy"),
    "numpy.ndarray": ("numpy", "NumPy"),
}


@functools.cache
def library_type(kind: Any) -> type[Library] | None:
    """The library whose arrays have this type, or None if it is none. A NumPy scalar is none."""
    names = [f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__]
    found = next((_LIBRARIES[name] for name in names if name in _LIBRARIES), None)
    if found is None and ("numpy.generic" in names or not hasattr(kind, "__dlpack__")):
        return None
    module, name = found or ("dlpack", "DLPack")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def library_of(value: Any) -> Library | None:
    kind = library_type(value.__class__)
    return kind.of(value) if kind else None
