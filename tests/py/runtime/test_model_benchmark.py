"""How the contenders of the models' benchmark share one machine."""

import functools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import torch

from warpfuse.tools.benchmark import models


def test_each_contender_has_one_undisturbed_turn_in_every_round(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    names, calls = "abc", []
    everyone = multiprocessing.get_context("spawn").Barrier(len(names))

    def contend(name):
        run = functools.partial(calls.append, name)
        return models.pass_milliseconds(run, models.Lock(tmp_path / "machine"), everyone)

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(contend, names))
    turn = 1 + models.PASSES_PER_ROUND
    turns = calls[::turn]
    assert calls == [name for name in turns for _ in range(turn)]
    rounds = [sorted(turns[at : at + len(names)]) for at in range(0, len(turns), len(names))]
    assert rounds == [list(names)] * models.PASS_ROUNDS
