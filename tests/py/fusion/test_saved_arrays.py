"""`fusion-run` reads `.npy` files however they were saved, or names the one that it cannot."""

from pathlib import Path

import numpy as np
import pytest

import warpfuse as wf
from warpfuse.tools import fusion_run

X = np.arange(32, dtype=np.float32).reshape(4, 8)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fusion_run, "run_isolated", lambda function: function())
    Path("in.mlir").write_text(wf.fuse(lambda x: x * 2).compile(X).ir(), encoding="utf-8")
    return lambda: fusion_run.main(["in.mlir", "--simulate", "x.npy", "--save", "."])


@pytest.mark.parametrize("saved", [np.asfortranarray(X), X.astype(">f4")], ids=["columns", "big"])
def test_the_order_of_elements_and_of_bytes_changes_nothing(saved, run):
    np.save("x.npy", saved)
    assert run() == 0
    assert np.load("out0.npy").tolist() == (X * 2).tolist()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-9], "x.npy is not a .npy file"),
        (lambda data: data.replace(b"(4, 8)", b"(4, 8 "), "x.npy is not a .npy file"),
        (
            lambda data: data.replace(b"<f4", b"<i4"),
            "x.npy holds int32, and its argument is float32",
        ),
    ],
)
def test_a_wrong_file_is_named(damage, words, run, capsys):
    np.save("x.npy", X)
    Path("x.npy").write_bytes(damage(Path("x.npy").read_bytes()))
    assert run() == 1
    assert words in capsys.readouterr().err
