"""The MLIR context that all IR lives in."""

import contextlib
import importlib
import threading
from collections.abc import Iterator

from mlir import ir
from mlir.dialects import irdl
from mlir.dialects._ods_common import _cext

from warpfuse.dialects.attributes import empty_ir_caches
from warpfuse.dialects.definition import irdl_text

OUR_DIALECTS = ("fusion", "kernel", "tile")
# Loading a dialect inside a pass aborts the process, so all that passes build are named here.
UPSTREAM_DIALECTS = (
    "func",
    "arith",
    "math",
    "scf",
    "cf",
    "vector",
    "memref",
    "gpu",
    "llvm",
    "nvvm",
)
# A context never frees a type, an attribute or a location, so it is replaced now and then.
SESSIONS_PER_CONTEXT = 64

# The bindings try to import an operation's dialect each time they meet one, until that succeeds.
_cext.globals.append_dialect_search_prefix("warpfuse.dialects")


class _ThreadState(threading.local):
    context: ir.Context | None = None
    sessions = 0
    depth = 0


_state = _ThreadState()


@contextlib.contextmanager
def session() -> Iterator[ir.Context]:
    """Enters this thread's context, with our dialects loaded and an unknown location.

    Nested sessions share a context. Values of separate sessions must not be mixed.
    """
    is_outermost = not _state.depth
    if _state.context is None or (is_outermost and _state.sessions >= SESSIONS_PER_CONTEXT):
        _state.context, _state.sessions = _new_context(), 0
    _state.sessions += is_outermost
    with _state.context as context, ir.Location.unknown():
        _state.depth += 1
        try:
            yield context
        finally:
            _state.depth -= 1


def _new_context() -> ir.Context:
    empty_ir_caches()
    for name in OUR_DIALECTS:
        importlib.import_module(f"warpfuse.dialects.{name}")
    context = ir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)
    for name in UPSTREAM_DIALECTS:
        context.get_dialect_descriptor(name)
    with context:
        irdl.load_dialects(ir.Module.parse(irdl_text()))
    return context
