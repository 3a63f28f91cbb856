"""Checks warpfuse's results against float64, then times it beside its peers on this GPU."""

import argparse
import functools
import importlib.util
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warpfuse.dialects.errors import Error
from warpfuse.options import Options, add_flags
from warpfuse.runtime import driver
from warpfuse.tools.benchmark import ahead, report
from warpfuse.tools.benchmark.cases import CASES, Case, fresh_cases
from warpfuse.tools.benchmark.results import WAYS_IN, YARDSTICK, Recorded, Run
from warpfuse.tools.command import report as report_error

_PEERS = ("eager", "inductor", YARDSTICK)
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    flags = _parser().parse_args(argv)
    try:
        return _main(flags, shlex.join(["fusion-bench", *argv]))
    except Error as error:
        report_error(error)
    except (OSError, ValueError) as error:
        report_error(Error(None, str(error)))
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fusion-bench", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="TEXT", help="only cases with this in their name or family")
    add("--skip", nargs="+", default=[], metavar="TEXT", help="no cases with this")
    add("--fresh", nargs="+", type=int, metavar="SEED", help="draw the shapes and types")
    add("--list", action="store_true", help="print the cases, and run nothing")
    add("--through", nargs="+", choices=WAYS_IN, default=["fuse"], help="default: fuse")
    add("--peers", nargs="*", choices=_PEERS, default=_PEERS, help="default: all")
    add("--recorded", type=Path, metavar="CSV", help="add peers' times from columns PEER_us")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 14), help="processes that compile")
    add("--no-cold", dest="cold", action="store_false", help="do not time first calls of fuse")
    add("--json", type=Path, metavar="FILE", help="write every figure, after each case")
    add("--chart", type=Path, metavar="FILE", help="draw a .svg or .png")
    add("--load", type=Path, metavar="JSON", help="report an earlier run; needs no GPU")
    add_flags(parser, "tma", "warp_specialize", "autotune")
    return parser


def _main(flags: argparse.Namespace, command: str) -> int:
    cases, recorded = _chosen(flags), Recorded(flags.recorded)
    if flags.list:
        print(*(f"{case.family:10} {case.name}" for case in cases), sep="\n")
        return 0
    for package in ["torch"] * (not flags.load) + ["matplotlib"] * bool(flags.chart):
        if not importlib.util.find_spec(package):
            raise Error(None, f"{package} is not installed.", "pip install 'warpfuse[benchmark]'")
    names = [*flags.through, *["tuned"] * flags.autotune, *flags.peers]
    if flags.load:
        run = Run.load(flags.load)
        run = replace(run, rows=tuple(map(recorded.added_to, run.rows)))
        print(report.heading(names), *(report.line(row, names) for row in run.rows), sep="\n")
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
            os.environ.update(dict.fromkeys(_CACHE_VARIABLES, empty))  # So that cold is cold.
            if flags.jobs > ahead.QUIET_PROCESSES:  # Else each starts a pool of its own.
                os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
            run = _run(cases, names, flags, command, recorded)
    print(*report.summary(run), sep="\n")
    if flags.chart:
        report.draw(run, flags.chart)
    return int(any(each.failure for row in run.rows for each in row.measurements.values()))


def _chosen(flags: argparse.Namespace) -> list[Case]:
    def mentions(case: Case, texts: Sequence[str]) -> bool:
        return any(text in case.name or text == case.family for text in texts)

    cases = [case for seed in flags.fresh for case in fresh_cases(seed)] if flags.fresh else CASES
    chosen = [
        case
        for case in cases
        if mentions(case, flags.filters or [""]) and not mentions(case, flags.skip)
        if "backend" in flags.through or not case.trains
    ]
    if not chosen:
        remedy = "See --list. Cases that train need --through backend."
        raise Error(None, "No case matches.", remedy)
    return chosen


def _entrants(case: Case, names: Sequence[str]) -> list[str]:
    absent = ["fuse", "tuned"] * case.trains + [YARDSTICK] * (case.family != "matmul")
    return [name for name in names if name not in absent]


def _run(
    cases: Sequence[Case],
    names: Sequence[str],
    flags: argparse.Namespace,
    command: str,
    recorded: Recorded,
) -> Run:
    if obstacle := driver.gpu_obstacle():
        raise Error(None, obstacle, "The benchmark needs one; --list and --load do not.")
    gpu, options = driver.device(), Options.from_flags(flags)

    def jobs(*wanted: str) -> list[ahead.Job]:
        return [(case, name) for name in wanted for case in cases if name in _entrants(case, names)]

    timed, untimed = (jobs("fuse"), []) if flags.cold else ([], jobs("fuse"))
    cold = ahead.first_calls(timed, options, gpu.target)
    compiling = functools.partial(
        ahead.side_by_side, options=options, target=gpu.target, processes=flags.jobs
    )
    with compiling(jobs("tuned")) as tuned:  # Apart from the rest, since it needs a quiet GPU.
        pass
    with compiling(jobs("inductor", "backend") + untimed) as compiled:
        import torch._inductor.compile_fx  # It takes seconds, which pass while the others compile.

        from warpfuse.tools.benchmark import contenders, measure, timing
    cold |= tuned | compiled
    bandwidth = round(timing.copy_bytes_per_microsecond() / 1000)
    run = Run(command, gpu.name, str(torch.__version__), bandwidth)
    print(report.heading(names))
    for case in cases:
        futures = {name: future for (each, name), future in cold.items() if each == case}
        row = recorded.added_to(measure.measure(case, _entrants(case, names), options, futures))
        run = replace(run, rows=(*run.rows, row))
        print(report.line(row, names), flush=True)
        if flags.json:
            run.save(flags.json)
        contenders.forget_case()
    return run
