"""From a Python function to a `Graph`, without MLIR."""

from warpfuse.tracing.abstraction import graph_key
from warpfuse.tracing.checks import located
from warpfuse.tracing.spec import TensorSpec
from warpfuse.tracing.structure import flatten
from warpfuse.tracing.tensor import Tensor, promote
from warpfuse.tracing.tracer import Trace, trace

__all__ = ["Tensor", "TensorSpec", "Trace", "flatten", "graph_key", "located", "promote", "trace"]
