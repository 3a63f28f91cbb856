"""From the NVVM dialect to PTX, by upstream's passes."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator

from mlir import ir
from mlir.dialects import gpu

from warpfuse.dialects.attributes import source_of
from warpfuse.dialects.context import session
from warpfuse.dialects.errors import Error
from warpfuse.manager import run_steps

_TO_LLVM = (
    "gpu.module(convert-scf-to-cf,convert-vector-to-llvm,convert-nvvm-to-llvm,"
    "convert-gpu-to-nvvm,reconcile-unrealized-casts)"
)
# With fuller debug information, ptxas drops `setmaxnreg` and serializes `wgmma`.
_LINES = "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}"
_TO_PTX = "gpu-module-to-binary{format=isa}"
_FILE = re.compile(r"^\t\.file\t.*", re.MULTILINE)
_NEGATION = re.compile(r"\tneg\.(s\d+)\s+(%\w+), (%\w+);")


def emit_ptx(module: ir.Module, with_lines: bool) -> Iterator[str]:
    """Takes each kernel out of the module, and gives its PTX. `with_lines` adds `.loc` lines."""
    # One by one: with MLIR's threads, a diagnostic may reach Python without the GIL, and abort.
    for kernel in _kernels(module):
        alone = ir.Module.create(module.operation.location)
        alone.body.append(kernel)
        run_steps(alone, [",".join([_TO_LLVM, *[_LINES] * with_lines, _TO_PTX])])
        text = gpu.ObjectAttr(alone.body.operations[0].attributes["objects"][0]).object
        yield _FILE.sub(_without_quotes, _without_negations(text.decode().rstrip("\0")))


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


def _without_negations(ptx: str) -> str:
    """Writes an integer's `-x` as `x * -2 + x`, which is one instruction too.

    Before 13.4, ptxas loses the sign of an operand when it merges two maxima or minima. LLVM would
    undo this in the IR, and makes negations of its own.
    """
    return _NEGATION.sub(r"\tmad.lo.\1 \t\2, \3, -2, \3;", ptx)


def _without_quotes(directive: re.Match[str]) -> str:
    """LLVM escapes a quote in a file's name with a backslash, which ptxas does not read."""
    return re.sub(r"\\.", lambda escape: escape[0].replace('"', "042"), directive[0])


if __name__ == "__main__":
    with session(), contextlib.suppress(Error):  # The real run will raise it.
        list(emit_ptx(ir.Module.parse(sys.stdin.buffer.read()), with_lines=True))
