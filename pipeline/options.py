"""The one set of options, for `wf.fuse`, `.compile`, the PyTorch backend and the commands."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from warpfuse.dialects.errors import Error
from warpfuse.dialects.target import TARGETS


def _option(default: Any, meaning: str, values: tuple[Any, ...] = (True, False)) -> Any:
    allowed = tuple(dict.fromkeys((*values, default)))
    return field(default=default, metadata={"meaning": meaning, "values": allowed})


@dataclass(frozen=True)
class Options:
    arch: str | None = _option(None, "default: the GPU's, else sm_90a", tuple(TARGETS))
    tma: bool | None = _option(None, "use TMA wherever legal, or never; default: where faster")
    warp_specialize: bool | None = _option(
        None, "give warps roles wherever legal, or never; default: where faster"
    )
    simulate: bool = _option(False, "run on the simulator in place of a GPU")
    autotune: bool = _option(False, "time candidate schedules and keep the winner on disk")
    fallback: bool = _option(True, "leave to PyTorch the operations that cannot be compiled")

    def __post_init__(self) -> None:
        for option in fields(self):
            given, allowed = getattr(self, option.name), option.metadata["values"]
            if not any(type(given) is type(each) and given == each for each in allowed):
                cause = f"{option.name}={given!r:.80} is not supported."
                raise Error(None, cause, f"Use one of {', '.join(map(repr, allowed))}.")
        if self.autotune and self.simulate:
            cause = "autotune=True times kernels on a GPU, and simulate=True uses none."
            raise Error(None, cause, "Leave one of them out.")

    @staticmethod
    def of(values: Mapping[str, Any] | None) -> Options:
        return Options().updated(values or {})

    @staticmethod
    def from_flags(flags: argparse.Namespace) -> Options:
        return Options.of({name: each for name, each in vars(flags).items() if name in _BY_NAME})

    def updated(self, values: Mapping[str, Any]) -> Options:
        for name in values:
            if name not in _BY_NAME:
                raise Error(None, f"There is no option {name!r}.", f"Use {', '.join(_BY_NAME)}.")
        return replace(self, **values)

    def compiler_options(self) -> dict[str, Any]:
        """Those that the passes read."""
        return {"tma": self.tma, "warp_specialize": self.warp_specialize}


_BY_NAME = {option.name: option for option in fields(Options)}


def add_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """Adds a flag for each named option. `Options.from_flags` reads them back."""
    for name in names:
        option = _BY_NAME[name]
        form: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if name == "arch":
            form = {"choices": list(TARGETS)}
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, default=option.default, help=option.metadata["meaning"], **form)
