"""From the NVVM dialect to PTX, by upstream's passes."""

import re

from mlir import ir
from mlir.dialects import gpu

from warpfuse.manager import run_steps

_TO_LLVM = (
    "gpu.module(canonicalize,cse,convert-scf-to-cf,convert-vector-to-llvm,convert-nvvm-to-llvm,"
    "convert-gpu-to-nvvm,reconcile-unrealized-casts)"
)
# With fuller debug information, ptxas drops `setmaxnreg` and serializes `wgmma`.
_LINES = "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}"
_TO_PTX = "gpu-module-to-binary{format=isa}"
_FILE = re.compile(r"^\t\.file\t.*", re.MULTILINE)


def emit_ptx(module: ir.Module, with_lines: bool) -> list[str]:
    """The PTX of each `gpu.module`, which it replaces. `with_lines` adds `.loc` directives."""
    run_steps(module, [",".join([_TO_LLVM, *[_LINES] * with_lines, _TO_PTX])])
    binaries = [each for each in module.body.operations if each.operation.name == "gpu.binary"]
    objects = [gpu.ObjectAttr(each.attributes["objects"][0]).object for each in binaries]
    return [_FILE.sub(_without_quotes, each.decode().rstrip("\0")) for each in objects]


def _without_quotes(directive: re.Match[str]) -> str:
    """LLVM escapes a quote in a file's name with a backslash, which ptxas does not read."""
    return re.sub(r"\\.", lambda escape: escape[0].replace('"', "042"), directive[0])
