"""Installs into clean environments, which takes the network and a few minutes."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IR = """
func.func @double(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %y = arith.addf %x, %x : tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}
"""
SCRIPT = """
import importlib.util
import numpy as np
import warpfuse as wf

assert importlib.util.find_spec("torch") is None
x = np.ones((8, 64), np.float32)
program = wf.fuse(lambda x: wf.sum(x, axis=1)).compile(x)
assert program.kernels[0].cubin.startswith(b"\\x7fELF")
assert program.simulate(x).tolist() == [64] * 8
"""


def wheel(folder):
    subprocess.check_call(["git", "clone", "-q", ROOT, folder / "clone"])
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./clone"]
    subprocess.check_call(command, cwd=folder)
    [built] = folder.glob("warpfuse-*.whl")
    return built


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_the_committed_package_works_without_torch_or_a_toolkit(requirement, tmp_path):
    programs = tmp_path / "venv" / "bin"
    subprocess.check_call([sys.executable, "-m", "venv", programs.parent])
    subprocess.check_call([programs / "pip", "install", "-q", requirement(tmp_path)])
    bare = {"cwd": tmp_path, "env": {"PATH": str(programs), "HOME": str(tmp_path)}, "text": True}
    subprocess.check_call(["python", "-c", SCRIPT], **bare)
    assert ".entry" in subprocess.check_output(["fusion-opt", "--emit=ptx"], input=IR, **bare)
