"""Runs the examples of the README and the manual."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import warpfuse as wf

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^(<!-- needs a GPU -->\n)?```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    code: str
    line: int
    needs_gpu: bool


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return [
        Block(found[3], text.count("\n", 0, found.start(3)), bool(found[1]))
        for found in FENCED.finditer(text)
        if found[2] == language
    ]


def python_pages():
    for page in PAGES:
        for on_gpu in sorted({block.needs_gpu for block in blocks(page, "python")}):
            name = page.name + "-gpu" * on_gpu
            yield pytest.param(page, on_gpu, id=name, marks=[pytest.mark.gpu] * on_gpu)


def commands():
    """Those that work on a file of IR, with no GPU or with `--simulate` in place of one."""
    shown = (block for page in PAGES for block in blocks(page, "sh") if not block.needs_gpu)
    lines = (line.partition("#")[0].strip() for block in shown for line in block.code.splitlines())
    for line in dict.fromkeys(lines):
        if re.match(r"fusion-(opt|run) model\.mlir", line):
            yield line + " --simulate" * line.startswith("fusion-run")


@pytest.fixture(autouse=True)
def leave_no_trace(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.NOTSET, "warpfuse.pytorch")  # An example changes it.


@pytest.mark.parametrize(("page", "on_gpu"), list(python_pages()))
def test_the_python_of_a_page_runs_from_top_to_bottom(page, on_gpu):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        if on_gpu or not block.needs_gpu:
            exec(compile("\n" * block.line + block.code, str(page), "exec"), namespace)


@pytest.mark.parametrize("command", list(commands()))
def test_a_command_runs(command):
    x, weight = np.ones((8, 256), np.float32), np.ones(256, np.float32)
    model = wf.fuse(lambda x, weight: wf.sum(x * weight, axis=1))
    Path("model.mlir").write_text(model.compile(x, weight).ir(), encoding="utf-8")
    np.save("x.npy", x)
    np.save("weight.npy", weight)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.check_call(
        ["bash", "-o", "pipefail", "-c", command], env=os.environ | {"PATH": path}
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["architecture.md", "extending.md"])
def test_the_source_has_the_files_and_functions_that_a_page_names(name):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    mentions = re.findall(r"`(\w+/[\w/]+\.py)`(?:: `(\w+)`)?", text)
    assert mentions
    for path, function in mentions:
        if path != "passes/note_loads.py":  # The reader is to write it.
            [file] = [each for each in (ROOT / path, ROOT / "passes" / path) if each.exists()]
            assert not function or f"def {function}(" in file.read_text(encoding="utf-8")
