import logging

import pytest
import torch
from pytorch.harness import Reached, evaluate_call

from warpfuse.pytorch.linking import Call


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch._dynamo.config.patch(recompile_limit=64):
        yield


@pytest.fixture
def on_evaluator(monkeypatch):
    """Checks the translation alone: NumPy evaluates each traced region, and nothing is compiled."""
    monkeypatch.setattr(Call, "__call__", evaluate_call)


@pytest.fixture
def first_region(monkeypatch):
    """Stops a call at its first region, so that its tensors can be large and never touched."""

    def stop(call, *args):
        raise Reached(call.fused, args)

    monkeypatch.setattr(Call, "__call__", stop)


@pytest.fixture
def regions(monkeypatch):
    """Each call of a region so far, as its function and its arguments."""
    calls, call = [], Call.__call__

    def noting(self, *args):
        calls.append((self.fused, args))
        return call(self, *args)

    monkeypatch.setattr(Call, "__call__", noting)
    return calls


@pytest.fixture
def stayed(caplog):
    """Gives the names of the operators that the log says were left to PyTorch."""
    caplog.set_level(logging.INFO, "warpfuse.pytorch")
    return lambda: {
        str(record.args[1]).removeprefix("aten.").partition(".")[0]
        for record in caplog.records
        if record.name == "warpfuse.pytorch"
    }
