"""PTX to a cubin, with the `ptxas` of NVIDIA's wheel. nvJitLink would drop `setmaxnreg`."""

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cuda import pathfinder

from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Kernel

TIME_LIMIT_SECONDS = 300
# ptxas logs an ignored `setmaxnreg` or a serialized `wgmma` as mere information.
_LOST_PERFORMANCE = re.compile(r".*\bC75\d\d\b.*")
_OUR_FAULT = "This is a fault in warpfuse: please report it."


class Binary(NamedTuple):
    cubin: bytes
    registers: int
    spill_bytes: int


@functools.cache
def ptxas_path() -> str:
    path = pathfinder.find_nvidia_binary_utility("ptxas")
    if path is None:
        raise Error(None, "ptxas was not found.", "Install it: pip install 'nvidia-cuda-nvcc>=13'")
    return path


def assemble(ptx: str, arch: str) -> Binary:
    """Assembles the PTX of one kernel."""
    with tempfile.TemporaryDirectory(prefix="warpfuse-") as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [ptxas_path(), "-v", f"-arch={arch}", "kernel.ptx", "-o", "kernel.cubin"]
        try:
            run = subprocess.run(
                command, cwd=folder, capture_output=True, timeout=TIME_LIMIT_SECONDS
            )
        except subprocess.TimeoutExpired:
            cause = f"ptxas took longer than the limit of {TIME_LIMIT_SECONDS} s."
            raise Error(None, cause, "Split the function.") from None
        log = run.stderr.decode(errors="replace")
        if run.returncode:
            raise Error(None, f"ptxas refused the kernel:\n{log.strip():.1000}", _OUR_FAULT)
        if lost := _LOST_PERFORMANCE.search(log):
            raise Error(None, f"ptxas would slow the kernel down:\n{lost[0]}", _OUR_FAULT)
        return Binary(
            Path(folder, "kernel.cubin").read_bytes(),
            registers=max(map(int, re.findall(r"Used (\d+) registers", log))),
            spill_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        )


def assemble_all(texts: Sequence[str], arch: str) -> list[Binary]:
    if len(texts) <= 1:
        return [assemble(ptx, arch) for ptx in texts]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(functools.partial(assemble, arch=arch), texts))


def check_register_pool(kernel: Kernel) -> None:
    """With too small a pool, `setmaxnreg` would wait for its registers forever."""
    if kernel.registers < (needed := kernel.launch.registers):
        cause = f"ptxas gave {kernel.launch.name} {kernel.registers} registers a thread"
        raise Error(None, f"{cause}, and its roles share out {needed}.", _OUR_FAULT)
