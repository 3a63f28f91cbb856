# ruff: noqa: F821  (lit provides `config`)
import os
import sys
from pathlib import Path

import lit.formats

here = Path(__file__).parent

config.name = "warpfuse"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
for name in "MALLOC_PERTURB_", "GLIBC_TUNABLES":
    if name in os.environ:
        config.environment[name] = os.environ[name]
