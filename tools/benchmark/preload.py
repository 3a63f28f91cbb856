"""Imports all that a compilation does, and compiles nothing: compile times leave out imports."""

import warpfuse.autotune  # noqa: F401
from warpfuse.order import all_passes

all_passes()
