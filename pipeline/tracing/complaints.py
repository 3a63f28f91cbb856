"""Python's complaints about a wrong call or attribute in a traced function, as our errors."""

import difflib
import inspect
import re

import warpfuse as wf
from warpfuse.dialects.errors import Error, Source, is_internal

_TENSORS = (
    "A traced tensor has operators, indexing, .shape, .dtype, .T and .mT. Everything else is "
    "a warpfuse function with the array API's arguments, such as wf.sum(x, axis=0)."
)


def explained(fault: AttributeError | TypeError) -> Error:
    source, step = None, fault.__traceback__
    while step:
        if not is_internal(step.tb_frame.f_globals.get("__name__", "")):
            source = Source(step.tb_frame.f_code.co_filename, step.tb_lineno)
        step = step.tb_next
    if source is None:
        return Error(None, f"{fault}.", "Pass the arguments that the function takes.")
    return Error(source, f"{fault}.", _remedy(fault) or _TENSORS)


def _remedy(fault: AttributeError | TypeError) -> str | None:
    if isinstance(fault, TypeError):
        called = re.match(r"(\w+)\(\) (takes|missing|got)", str(fault))
        return f"Write {usage}." if called and (usage := _usage(called[1])) else None
    if fault.obj is wf or isinstance(fault.obj, wf.Tensor):
        for name in difflib.get_close_matches(fault.name or "", dir(wf), cutoff=0.7):
            if usage := _usage(name):
                return f"Did you mean {usage}?"
    return "The manual lists every operation, in python.md." if fault.obj is wf else None


def _usage(name: str) -> str | None:
    """One of our functions with its parameters, and without their types."""
    function = getattr(wf, name, None)
    if isinstance(function, wf.tracing.rules.Function):
        return f"wf.{name}({'x' if function.arity == 1 else 'x1, x2'})"
    if not inspect.isfunction(function):
        return None
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return f"wf.{name}{bare}"
