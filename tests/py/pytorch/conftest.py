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
    monkeypatch.setattr(Call, "run", evaluate_call)


@pytest.fixture
def first_region(monkeypatch):
    """Stops a call at its first region, so that its tensors can be large and never touched."""

    def stop(call, args):
        raise Reached(call.fused, args)

    monkeypatch.setattr(Call, "run", stop)


@pytest.fixture
def regions(monkeypatch):
    """The function and the arguments of each region so far. Later calls may go unnoted."""
    calls, run = [], Call.run

    def noting(call, args):
        calls.append((call.fused, args))
        return run(call, args)

    monkeypatch.setattr(Call, "run", noting)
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
