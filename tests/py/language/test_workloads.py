"""The benchmark's workloads compute in warpfuse's operations what they do in PyTorch's."""

import numpy as np
import pytest
import torch

from language.running import evaluated, sample
from warpfuse.reference import assert_close
from warpfuse.tools.benchmark import fusions, references
from warpfuse.tools.benchmark.cases import CASES

WORKLOADS = {case.workload: case for case in CASES if not case.trains}


def small_inputs(case):
    """Large extents shrink, and those that were equal stay so."""
    for seed, each in enumerate(case.inputs):
        array = sample(
            *(n if n < 64 else 8 + n % 9 * 2 for n in each.shape), dtype=each.dtype.name, seed=seed
        )
        yield (
            array % 8
            if array.dtype == np.int64
            else np.asarray(abs(array) + 0.5)
            if each.positive
            else array
        )


@pytest.mark.parametrize("name", WORKLOADS)
def test_both_spellings_agree(name):
    arrays = list(small_inputs(WORKLOADS[name]))
    ours = evaluated(getattr(fusions, name), *arrays)
    wide = [torch.from_numpy(x if x.dtype == np.int64 else x.astype(np.float64)) for x in arrays]
    typed = [
        tensor.to(getattr(torch, x.dtype.name)) for tensor, x in zip(wide, arrays, strict=True)
    ]
    results = ours, getattr(references, name)(*typed), getattr(references, name)(*wide)
    for got, eager, precise in zip(
        *(x if isinstance(x, tuple) else [x] for x in results), strict=True
    ):
        assert f"torch.{got.dtype}" == str(eager.dtype)
        assert_close(got, precise.to(eager.dtype).double().numpy())
