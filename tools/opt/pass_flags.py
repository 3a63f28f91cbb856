"""Passes and their options from the command line, in MLIR's syntax."""

import dataclasses
import difflib
import inspect
import re
from collections.abc import Sequence
from typing import Any

from warpfuse.dialects.context import session
from warpfuse.dialects.errors import Error
from warpfuse.dialects.plain import field_types, from_plain
from warpfuse.manager import Step, upstream_manager
from warpfuse.order import ORDER, all_passes, pass_named
from warpfuse.passes.base import Pass

_WORDS: dict[str, Any] = {"true": True, "false": False, "none": None}
_ELEMENT = re.compile(r"([\w.-]+)(?:\{(.*)\}|\((.*)\))?", re.DOTALL)
_LIST_THEM = "`fusion-opt --list-passes` shows the passes and their options."


def steps_from(flags: Sequence[str], pipeline: str | None) -> list[Step]:
    if pipeline is None:
        return [_step(*flag.lstrip("-").partition("=")[::2]) for flag in flags]
    if refused := [flag for flag in flags if flag != "--warp-specialize"]:
        raise Error(None, f"--pass-pipeline and {refused[0]} cannot be used together.")
    pipeline = " ".join(pipeline.split())
    whole = re.fullmatch(r"\s*(?:builtin\.module|any)\((.*)\)\s*", pipeline, re.DOTALL)
    steps = steps_from(flags, None)
    for element in _elements(whole[1] if whole else pipeline):
        match = _ELEMENT.fullmatch(element)
        if match and match[3] is None:
            steps.append(_step(match[1], match[2] or ""))
        else:
            steps.append(_upstream(element))
    return steps


def describe_passes() -> str:
    lines = []
    for each in all_passes():
        summary = (inspect.getdoc(each) or "").partition("\n")[0]
        lines.append(f"--{each.name:<17} {summary}")
        for option in dataclasses.fields(each):
            lines.append(f"    {_spelt(option.name)}={str(option.default).lower()}")
    return "\n".join(lines)


def _step(name: str, options: str) -> Step:
    if definition := pass_named(name):
        return definition(**dict(_option(definition, each) for each in options.split()))
    try:
        _upstream(name)
    except Error:
        close = difflib.get_close_matches(name, ORDER, n=1)
        remedy = f"Did you mean --{close[0]}?" if close else _LIST_THEM
        raise Error(None, f"there is no pass or flag named {name!r:.80}.", remedy) from None
    return _upstream(f"{name}{{{' '.join(options.split())}}}" if options else name)


def _upstream(pipeline: str) -> str:
    with session():
        upstream_manager(pipeline)
    return pipeline


def _option(definition: type[Pass], setting: str) -> tuple[str, Any]:
    """A bare name means true, and a list has commas."""
    key, has_value, text = setting.partition("=")
    names = {_spelt(each.name): each.name for each in dataclasses.fields(definition)}
    if _spelt(key) not in names:
        remedy = f"Its options are {', '.join(names)}." if names else "It has none."
        raise Error(None, f"--{definition.name} has no option {key!r:.80}.", remedy)
    name = names[_spelt(key)]
    kind, values = field_types(definition)[name], [_value(each) for each in text.split(",")]
    is_list = getattr(kind, "__origin__", None) is tuple or len(values) > 1
    try:
        return name, from_plain(kind, values if is_list else values[0] if has_value else True)
    except ValueError as error:
        raise Error(None, f"the option {key} of --{definition.name} is wrong: {error}.") from None


def _value(text: str) -> Any:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else _WORDS.get(text.lower(), text)


def _spelt(name: str) -> str:
    return name.replace("_", "-")


def _elements(pipeline: str) -> list[str]:
    """Splits at the commas outside brackets."""
    elements, depth = [""], 0
    for character in pipeline:
        depth += (character in "({") - (character in ")}")
        if character == "," and not depth:
            elements.append("")
        else:
            elements[-1] += character
    return [element.strip() for element in elements if element.strip()]
