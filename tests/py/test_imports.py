import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["dialects", "passes", "pipeline", "tools"]  # Each may import those before it.


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    second = [*name.split("."), ""][1]
    return LAYERS.index(second if second in LAYERS else "pipeline")


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    paths = list((ROOT / layer).rglob("*.py"))
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in imported_names(path)
        if name.partition(".")[0] == "warpfuse" and layer_of(name) > LAYERS.index(layer)
    ]
    assert paths and not upward


def test_importing_the_package_loads_neither_mlir_nor_torch():
    script = "import sys, warpfuse; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "warpfuse" in loaded and not {"mlir", "torch"} & set(loaded)
