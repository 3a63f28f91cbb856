"""One small graph for each kind of kernel."""

import warpfuse as wf
from warpfuse.tools.benchmark import fusions
from warpfuse.tracing import trace

MATRIX, ROW = wf.TensorSpec((512, 1024), wf.bfloat16), wf.TensorSpec((1024,), wf.bfloat16)
COLUMN = wf.TensorSpec((512, 1), wf.float32)
WEIGHT = wf.TensorSpec((1024, 1024), wf.bfloat16)

ARGUMENTS = {
    "bias_gelu": (MATRIX, ROW),
    "row_sum": (MATRIX,),
    "column_sum": (MATRIX,),
    "rmsnorm": (MATRIX, ROW),
    "rmsnorm_bwd": (MATRIX, MATRIX, ROW, COLUMN),
    "transpose_add": (MATRIX, MATRIX),
    "linear_gelu": (MATRIX, WEIGHT, ROW),
}
FORCED = {"tma": True, "warp_specialize": True}


def sample(name):
    return trace(getattr(fusions, name), *ARGUMENTS[name]).graph
