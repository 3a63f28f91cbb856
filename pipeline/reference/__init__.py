"""What a `Graph` means, computed with NumPy in float64, and whether a run agrees with it."""

from warpfuse.reference.comparison import RELATIVE_ERROR, Mismatch, Oracle, assert_close
from warpfuse.reference.evaluation import evaluate

__all__ = ["RELATIVE_ERROR", "Mismatch", "Oracle", "assert_close", "evaluate"]
