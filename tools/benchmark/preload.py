"""Imports all that a compilation does, and compiles nothing: compile times leave out imports."""

import importlib

import warpfuse.autotune  # noqa: F401
from warpfuse.dialects.context import UPSTREAM_DIALECTS
from warpfuse.order import all_passes

all_passes()
for dialect in "builtin", *UPSTREAM_DIALECTS:  # The bindings import each when they first meet it.
    importlib.import_module(f"mlir.dialects.{dialect}")
