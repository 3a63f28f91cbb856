"""Times the cost model's best few schedules for each kernel, and keeps the fastest.

The timings run on made-up buffers, so a call's own arrays are neither read nor written.
"""

import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from warpfuse import compiler
from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Plan
from warpfuse.dialects.target import Target
from warpfuse.options import Options
from warpfuse.runtime import driver
from warpfuse.runtime.stopwatch import Stopwatch

CANDIDATES = 6
_CLEARLY_FASTER = 0.99  # Within the noise of timing, the model's own choice stays.
# Held while timing. Processes that tune on one GPU can put a lock that they share in its place.
gpu_turn: AbstractContextManager[object] = threading.Lock()


def compile_or_tune(
    source: compiler.Input, symbols: Mapping[str, int], target: Target | None, options: Options
) -> Plan:
    def compiled(choices: Sequence[int]) -> Plan:
        return compiler.compile_plan(source, target, choices=choices, **options.compiler_options())

    default = compiled(())
    if not options.autotune or not default.kernels:
        return default
    if driver.gpu_obstacle() or driver.device().arch != default.arch:
        cause = f"autotune=True times kernels, and this machine has no {default.arch} GPU."
        raise Error(None, cause, "Leave the option out.")
    counts = compiler.candidate_counts(source, target, **options.compiler_options())
    rounds = range(min(CANDIDATES, max(counts)))
    # Each round tries the next candidate of every kernel, so that rounds do not grow with kernels.
    trials = dict.fromkeys(tuple(min(rank, count - 1) for count in counts) for rank in rounds)
    best = list(zip(_times(default, symbols), default.choices, strict=True))
    for number, choices in enumerate(trials, 1):
        if choices != default.choices:
            times = _times(compiled(choices), symbols)
            for index, time in enumerate(times):
                if time < _CLEARLY_FASTER * best[index][0]:
                    best[index] = time, choices[index]
        name, total = default.kernels[0].launch.name, sum(time for time, _ in best)
        progress = f"candidate {number} of {len(trials)}, best {total:.1f} µs"
        print(f"warpfuse: tuning {name}: {progress}", file=sys.stderr)
    winners = tuple(choice for _, choice in best)
    return default if winners == default.choices else compiled(winners)


def _times(plan: Plan, symbols: Mapping[str, int]) -> list[float]:
    """For each of the plan's choices, the microseconds that its kernels take together."""
    parts = map(plan.part, range(len(plan.choices)))
    with gpu_turn:
        return list(map(Stopwatch(plan, symbols, driver.device()).microseconds, parts))
