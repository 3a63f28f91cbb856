"""Searches for the constants under which the model's first choice loses the least time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from unittest import mock

import numpy as np

from warpfuse.dialects.target import TARGETS
from warpfuse.passes.schedule import cost
from warpfuse.passes.schedule.occupancy import Occupancy
from warpfuse.passes.schedule.work import Array
from warpfuse.tools.calibration.samples import Sample

type Constants = Mapping[str, float]

FIXED = {"WARP", "SCHEDULERS", "LENGTH_COST", "SPILL_COST", "REREAD_COST", "LONE_WARP_NS"}
FIXED |= {"LAUNCH_NS"}  # It prices cuts, and the timings compare only schedules of one kernel.
TIE = 0.008  # Predictions this close share the first place.
# Beside the time lost: errors within a case, errors of a whole case, and moves of the constants.
SPREAD_WEIGHT, LEVEL_WEIGHT, MOVE_WEIGHT = 0.7, 0.12, 0.0003
POPULATION, ELITE = 60, 12


def present_constants() -> dict[str, float]:
    return {name: each for name, each in vars(cost).items() if name.isupper() and name not in FIXED}


class Timings:
    """Samples as arrays, case by case. Times are logarithms."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        samples = sorted(samples, key=lambda each: each.case)
        names = [each.case for each in samples]
        self.cases, self._starts, self._case = np.unique(
            names, return_index=True, return_inverse=True
        )
        self._load = cost.Load(*np.array([each.load for each in samples]).T)
        self._fit = Occupancy(*np.array([each.occupancy for each in samples]).T)
        bandwidths: Array = np.array([each.bytes_per_ns for each in samples])
        self._target = replace(TARGETS["sm_90a"], bytes_per_ns=bandwidths)
        self._measured = np.log([1000 * each.microseconds / each.scale for each in samples])
        self._lost = self._above_best(self._measured)

    def regrets(self, constants: Constants) -> Array:
        """For each case, the time of the model's first choice over that of the fastest."""
        is_first = self._above_best(self._predicted(constants)) == 0
        return np.exp(self._mean(self._lost, is_first * 1.0))

    def loss(self, constants: Constants) -> float:
        predicted = self._predicted(constants)
        errors, interest = predicted - self._measured, np.exp(-4 * self._lost)
        level = self._mean(errors, interest)
        spread = self._mean(np.hypot(errors - level[self._case], 0.01), interest)
        lost = self._mean(self._lost, np.exp(-self._above_best(predicted) / TIE))
        return float(np.mean(lost + SPREAD_WEIGHT * spread + LEVEL_WEIGHT * np.abs(level)))

    def _predicted(self, constants: Constants) -> Array:
        with mock.patch.dict(vars(cost), constants):
            return np.log(cost.nanoseconds(self._load, self._fit, self._target))

    def _above_best(self, times: Array) -> Array:
        return times - np.minimum.reduceat(times, self._starts)[self._case]

    def _mean(self, values: Array, weights: Array) -> Array:
        return np.add.reduceat(values * weights, self._starts) / np.add.reduceat(
            weights, self._starts
        )


def fit(timings: Timings, rounds: int) -> dict[str, float]:
    """The cross-entropy method, on the logarithm of each constant over its present value."""
    present, draw = present_constants(), np.random.default_rng(0)

    def moved(by: Array) -> dict[str, float]:
        return dict(zip(present, np.exp(by) * list(present.values()), strict=True))

    def loss(by: Array) -> float:
        return timings.loss(moved(by)) + MOVE_WEIGHT * float(by @ by)

    centre, width = np.zeros(len(present)), np.full(len(present), 0.25)
    for _ in range(rounds):
        tried = centre + width * draw.standard_normal((POPULATION, len(present)))
        best = np.array(sorted(tried, key=loss)[:ELITE])
        seen = np.sqrt(np.mean((best - centre) ** 2, axis=0))
        centre, width = best.mean(axis=0), np.maximum(0.85 * width + 0.15 * seen, 0.03)
    return {name: float(f"{value:.2g}") for name, value in moved(centre).items()}
