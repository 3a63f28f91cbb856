"""The default order of passes. Each lives in the module of its name under `passes/`."""

import importlib
import pkgutil

import warpfuse.passes
from warpfuse.dialects.errors import Error
from warpfuse.passes.base import REGISTRY, Pass

ORDER = (
    "simplify",
    "segment",
    "schedule",
    "lower-to-tile",
    "select-tma",
    "insert-channels",
    "assign-swizzle",
    "warp-specialize",
    "allocate",
    "lower-channels",
    "lower-to-nvvm",
)


def pass_named(name: str) -> type[Pass] | None:
    """One of our passes, in the order or not. Its module is imported on first use."""
    if name not in REGISTRY and name in _module_names():
        importlib.import_module(f"warpfuse.passes.{name.replace('-', '_')}")
    return REGISTRY.get(name)


def all_passes() -> list[type[Pass]]:
    """Those of the default order first."""
    return list(filter(None, map(pass_named, dict.fromkeys([*ORDER, *_module_names()]))))


def position(name: str | None) -> int:
    """How many passes of the order have run once this one has."""
    if name is not None and name not in ORDER:
        cause = f"there is no pass {name!r} in the default order."
        raise Error(None, cause, f"The passes are {', '.join(ORDER)}.")
    return ORDER.index(name) + 1 if name else 0


def passes_between(after: str | None, through: str | None) -> list[Pass]:
    names = ORDER[position(after) : position(through)]
    for name in names:
        pass_named(name)
    return [REGISTRY[name]() for name in names]


def _module_names() -> list[str]:
    modules = pkgutil.iter_modules(warpfuse.passes.__path__)
    return [module.name.replace("_", "-") for module in modules]
