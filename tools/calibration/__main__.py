"""Times candidate schedules on this GPU, and fits the cost model's constants to such timings."""

import argparse
import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from warpfuse.dialects.plain import from_plain, to_plain
from warpfuse.tools.benchmark.cases import CASES, fresh_cases
from warpfuse.tools.calibration.fitting import Timings, fit, present_constants
from warpfuse.tools.calibration.samples import Sample, measure


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m warpfuse.tools.calibration", description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("time", help="write timings, one JSON object a line")
    timing.add_argument("file", type=Path)
    timing.add_argument("--fresh", nargs="+", type=int, default=[], metavar="SEED")
    timing.add_argument("--candidates", type=int, default=24, help="for each case")
    timing.set_defaults(run=_time)
    fitting = commands.add_parser("fit", help="print the constants that suit the timings best")
    fitting.add_argument("files", nargs="+", type=Path)
    fitting.add_argument("--rounds", type=int, default=300)
    fitting.set_defaults(run=_fit)
    flags = parser.parse_args(argv)
    flags.run(flags)


def _time(flags: argparse.Namespace) -> None:
    cases = [case for seed in flags.fresh for case in fresh_cases(seed)] or CASES
    cases = [case for case in cases if case.family != "matmul" and not case.trains]
    with flags.file.open("a") as file:
        for sample in measure(cases, flags.candidates):
            print(json.dumps(to_plain(sample)), file=file, flush=True)


def _fit(flags: argparse.Namespace) -> None:
    lines = (line for file in flags.files for line in file.read_text().splitlines())
    timings = Timings([from_plain(Sample, json.loads(line)) for line in lines])
    fitted = fit(timings, flags.rounds)
    for name, value in fitted.items():
        print(f"{name} = {value:g}")
    for label, constants in ("now", present_constants()), ("fitted", fitted):
        regrets = timings.regrets(constants)
        mean, worst = statistics.geometric_mean(regrets), timings.cases[regrets.argmax()]
        print(f"# first choice ÷ fastest, {label}: {mean:.3f}; {regrets.max():.2f} for {worst}")


if __name__ == "__main__":
    main()
