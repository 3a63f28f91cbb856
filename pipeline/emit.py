"""From the NVVM dialect to PTX, by upstream's passes."""

import contextlib
import re
import subprocess
import sys

from mlir import ir
from mlir.dialects import gpu

from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.context import session
from warpfuse.dialects.errors import Error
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
    """Takes the kernels out of the module, and gives their PTX. `with_lines` adds `.loc` lines."""
    # Only a module for each lets MLIR run LLVM on them side by side.
    outer = ir.Module.create(location := module.operation.location)
    for kernel in _kernels(module):
        own = ir.Operation.create("builtin.module", regions=1, loc=location, ip=False)
        own.regions[0].blocks.append().append(kernel)
        outer.body.append(own)
    steps = ",".join([_TO_LLVM, *[_LINES] * with_lines, _TO_PTX])
    module.context.enable_multithreading(len(outer.body.operations) > 1)
    try:
        run_steps(outer, [f"builtin.module({steps})"])
    finally:
        module.context.enable_multithreading(False)  # Which ends the threads.
    binaries = [each.regions[0].blocks[0].operations[0] for each in outer.body.operations]
    objects = [gpu.ObjectAttr(each.attributes["objects"][0]).object for each in binaries]
    return [_FILE.sub(_without_quotes, each.decode().rstrip("\0")) for each in objects]


def rehearse(module: ir.Module) -> None:
    """LLVM aborts on some NVVM that verifies, so NVVM from outside meets it in another process."""
    if kernels := _kernels(module):
        text = module.operation.get_asm(enable_debug_info=True, binary=True)
        run = subprocess.run([sys.executable, "-Pm", __name__], input=text, capture_output=True)
        if run.returncode:
            last_words = run.stderr.decode(errors="replace").strip().partition("\n")[0]
            cause = f"LLVM could not go on with this IR: {last_words:.300}"
            remedy = "Unless the IR was edited by hand, please report this."
            raise Error(source_of(kernels[0].location), cause, remedy)


def _kernels(module: ir.Module) -> list[ir.Operation]:
    operations = (each.operation for each in module.body.operations)
    return [each for each in operations if each.name in ("gpu.module", "gpu.binary")]


def _without_quotes(directive: re.Match[str]) -> str:
    """LLVM escapes a quote in a file's name with a backslash, which ptxas does not read."""
    return re.sub(r"\\.", lambda escape: escape[0].replace('"', "042"), directive[0])


if __name__ == "__main__":
    with session(), contextlib.suppress(Error):  # The real run will raise it.
        emit_ptx(ir.Module.parse(sys.stdin.buffer.read()), with_lines=True)
