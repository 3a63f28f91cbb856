"""What a module says about its own compilation. With these, its text is the whole state.

| attribute | holds | when absent |
|---|---|---|
| `fusion.version` | the version of the file format | 1 |
| `fusion.target` | an architecture's name, or all the figures of a card | `sm_90a` |
| `fusion.options` | `tma` and `warp_specialize` | the compiler decides |
| `fusion.choices` | the schedule candidate that each kernel takes | the first |
| `fusion.after` | the last pass of the default order that has run | none has |
"""

from dataclasses import dataclass

from mlir import ir

from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.errors import Error
from warpfuse.dialects.prefixed import read_prefixed, write_prefixed
from warpfuse.dialects.target import TARGETS, Target, target_named

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    target: Target = TARGETS["sm_90a"]
    tma: bool | None = None
    warp_specialize: bool | None = None
    choices: tuple[int, ...] = ()
    after: str | None = None

    def choice(self, kernel: int) -> int:
        """Which schedule candidate the kernel with this index takes."""
        return self.choices[kernel] if kernel < len(self.choices) else 0


@dataclass(frozen=True)
class _Options:
    tma: bool | None = None
    warp_specialize: bool | None = None


def settings_of(module: ir.Operation | ir.Module) -> Settings:
    attributes = module.operation.attributes
    named = "fusion.target" in attributes and isinstance(attributes["fusion.target"], ir.StringAttr)
    try:
        found = read_prefixed(
            attributes,
            version=int,
            target=str if named else Target,
            options=_Options,
            choices=tuple[int, ...],
            after=str,
        )
        target = target_named(found["target"]) if named else found.get("target", Settings.target)
        _check_target(target)
        if not 1 <= found.get("version", 1) <= FORMAT_VERSION:
            raise ValueError(f"there is no format version {found['version']}")
        if any(choice < 0 for choice in found.get("choices", ())):
            raise ValueError("'fusion.choices' holds a negative number")
    except (ValueError, Error) as error:
        cause = f"the module has a wrong attribute: {error}"
        raise Error(source_of(module.operation.location), cause) from None
    options = found.get("options", _Options())
    return Settings(
        target, options.tma, options.warp_specialize, found.get("choices", ()), found.get("after")
    )


def write_settings(module: ir.Operation | ir.Module, settings: Settings) -> None:
    target, options = settings.target, _Options(settings.tma, settings.warp_specialize)
    write_prefixed(
        module.operation.attributes,
        version=FORMAT_VERSION,
        target=target.arch if target == TARGETS[target.arch] else target,
        options=options if options != _Options() else None,
        choices=settings.choices if any(settings.choices) else None,
        after=settings.after,
    )


def _check_target(target: Target) -> None:
    if target.mma != target_named(target.arch).mma:
        raise ValueError(f"{target.arch} has no {target.mma}")
    for name, figure in vars(target).items():
        if type(figure) is int and figure < 1:
            raise ValueError(f"the target's {name} is {figure}, and must be positive")
