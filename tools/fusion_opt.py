"""`fusion-opt`: runs passes on IR and prints the result, in the manner of `mlir-opt`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from warpfuse.dialects.errors import Error
from warpfuse.options import add_flags
from warpfuse.tools.command import report, run_isolated


def main() -> None:
    sys.exit(run_isolated(run))


def run(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    parser = _parser()
    # argparse would take a pass whose options hold a space for the input file.
    words = sys.argv[1:] if arguments is None else arguments
    joined = [word.replace(" ", "\t") if word.startswith("--") else word for word in words]
    flags, others = parser.parse_known_args(joined)
    if stray := [word for word in others if not word.startswith("-")]:
        parser.error(f"there is one input file, so {stray[0]!r} is too much")

    # MLIR takes a while to load, which --help need not wait for.
    from warpfuse.dialects.text import Text
    from warpfuse.tools.opt import driver, pass_flags

    try:
        if flags.list_passes:
            print(pass_flags.describe_passes())
            return 0
        steps = pass_flags.steps_from(others, flags.pass_pipeline)
        text, succeeded = driver.process(Text.read(flags.input), steps, flags)
        if succeeded or flags.output == "-":
            _write(text, flags.output)
    except Error as error:
        report(error, flags.traceback)
        return 1
    return 0 if succeeded else 1


def _write(text: str, path: str) -> None:
    if path == "-":
        sys.stdout.write(text)
        return
    try:
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise Error(None, f"cannot write {path}: {error.strerror}.") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fusion-opt",
        description="Runs passes on fusion IR. Name each as --PASS or --PASS='option=value ...'.",
        epilog="--warp-specialize runs that pass on tile IR. On earlier IR it sets the option, "
        "which gives warps roles wherever legal.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", help="an .mlir file; default: standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="default: standard output")
    add("--pass-pipeline", metavar="PIPELINE", help="such as 'builtin.module(simplify,segment)'")
    add("--through", metavar="PASS", help="first run the default order up to and including PASS")
    add("--emit", choices=["mlir", "ptx"], default="mlir", help="ptx runs the remaining passes")
    add_flags(parser, "arch", "tma")
    never = "never give warps roles"
    add(
        "--no-warp-specialize",
        dest="warp_specialize",
        action="store_const",
        const=False,
        help=never,
    )
    for flag, meaning in {
        "--list-passes": "list our passes and their options",
        "--split-input-file": "handle each piece between lines of '// -----' on its own",
        "--verify-diagnostics": "check errors against 'expected-error' comments",
        "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
        "--mlir-print-debuginfo": "print locations even if the input has none",
        "--traceback": "show where in the compiler an error was raised",
    }.items():
        add(flag, action="store_true", help=meaning)
    return parser


if __name__ == "__main__":
    main()
