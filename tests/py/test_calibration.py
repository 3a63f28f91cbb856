import json
from dataclasses import replace
from unittest import mock

import numpy as np

from warpfuse.dialects.plain import to_plain
from warpfuse.dialects.target import TARGETS
from warpfuse.passes.schedule import cost
from warpfuse.passes.schedule.occupancy import Occupancy
from warpfuse.tools.benchmark.cases import matrix_case
from warpfuse.tools.calibration.__main__ import main
from warpfuse.tools.calibration.samples import compile_some

TARGET = TARGETS["sm_90a"]


def on_a_card_with_slow_instructions(sample):
    with mock.patch.object(cost, "ISSUE_NS", 8 * cost.ISSUE_NS):
        time = cost.nanoseconds(cost.Load(*sample.load), Occupancy(*sample.occupancy), TARGET)
    return replace(sample, microseconds=float(time) * sample.scale / 1000)


def test_the_fit_moves_towards_the_card_that_was_timed(tmp_path, capsys):
    compiled = compile_some(matrix_case("softmax", 4096, 1024), 6, TARGET)
    assert len({plan.kernels[0].ptx for _, plan in compiled}) == 6
    assert np.allclose([sample.scale for sample, _ in compiled], 2)
    file = tmp_path / "timings.jsonl"
    samples = (on_a_card_with_slow_instructions(sample) for sample, _ in compiled)
    file.write_text("".join(json.dumps(to_plain(each)) + "\n" for each in samples))
    main(["fit", str(file), "--rounds", "30"])
    lines = capsys.readouterr().out.splitlines()
    fitted = dict(line.split(" = ") for line in lines if not line.startswith("#"))
    assert float(fitted["ISSUE_NS"]) > 1.5 * cost.ISSUE_NS
