"""Compiles the CUDA files of this folder, once per process."""

import functools
import subprocess
import tempfile
from pathlib import Path

from cuda import pathfinder


@functools.cache
def compile_cuda(name, arch="sm_90a"):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.ptx")
        nvcc = pathfinder.find_nvidia_binary_utility("nvcc")
        source = Path(__file__).with_name(name)
        subprocess.run(
            [nvcc, "-ptx", "-lineinfo", f"-arch={arch}", source, "-o", output], check=True
        )
        return output.read_text()
