"""Takes each piece of the input through the passes."""

import argparse
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir import ir

from warpfuse.compiler import loaded
from warpfuse.dialects import tile
from warpfuse.dialects.errors import Error
from warpfuse.dialects.settings import settings_of, write_settings
from warpfuse.dialects.target import TARGETS
from warpfuse.dialects.text import Text, check_length, verify
from warpfuse.emit import emit_ptx
from warpfuse.manager import Step, name_of, run_steps
from warpfuse.order import ORDER, passes_between, position
from warpfuse.passes.warp_specialize import WarpSpecialize
from warpfuse.tools.command import report
from warpfuse.tools.opt.expectations import mismatches

SPLIT_MARKER = "// -----"


def process(text: Text, steps: Sequence[Step], flags: argparse.Namespace) -> tuple[str, bool]:
    """The output, and whether all went well. Errors are reported on the way."""
    position(flags.through)
    check_length(text)
    outputs, succeeded = [], True
    for piece in _pieces(text) if flags.split_input_file else [text]:
        try:
            output, error = _transform(piece, steps, flags), None
        except Error as raised:
            output, error = "", raised
        outputs.append(output)
        problems = mismatches(piece, error) if flags.verify_diagnostics else filter(None, [error])
        for problem in problems:
            report(problem, flags.traceback)
            succeeded = False
    return f"{SPLIT_MARKER}\n".join(outputs), succeeded


def _pieces(text: Text) -> Iterator[Text]:
    """Blank lines go before each piece, so that its lines keep their numbers."""
    lines = 0
    for piece in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t]*$", text.content):
        yield Text("\n" * lines + piece, text.name)
        lines += piece.count("\n")


def _transform(text: Text, steps: Sequence[Step], flags: argparse.Namespace) -> str:
    options = {"tma": flags.tma, "warp_specialize": flags.warp_specialize}
    with loaded(text, TARGETS.get(flags.arch), **options) as (module, has_locations):
        with_locations = has_locations or flags.mlir_print_debuginfo
        steps = _taking_roles_as_option(module, steps)

        def run(steps: Sequence[Step]) -> None:
            for step in steps:
                run_steps(module, [step])
                if flags.mlir_print_ir_after_all:
                    heading = f"// -----// IR Dump After {name_of(step)} //----- //"
                    print(heading, _printed(module, with_locations), sep="\n", file=sys.stderr)
                verify(module)

        run([*passes_between(settings_of(module).after, flags.through), *steps])
        if flags.emit == "mlir":
            return _printed(module, with_locations)
        if not len(module.body.operations) and not flags.split_input_file:
            raise Error(None, f"{text.name} holds no function to make PTX of.")
        run(passes_between(settings_of(module).after, ORDER[-1]))
        return "".join(emit_ptx(module, with_locations))


def _taking_roles_as_option(module: ir.Module, steps: Sequence[Step]) -> list[Step]:
    """`--warp-specialize` names a pass and an option. Before there are tiles, it is the option."""
    if tile.Kernel.within(module.operation):
        return list(steps)
    early = list(itertools.takewhile(lambda step: name_of(step) != "lower-to-tile", steps))
    kept = [step for step in early if step != WarpSpecialize()]
    if kept != early:
        write_settings(module, replace(settings_of(module), warp_specialize=True))
    return [*kept, *steps[len(early) :]]


def _printed(module: ir.Module, with_locations: bool) -> str:
    return module.operation.get_asm(enable_debug_info=with_locations).rstrip("\n") + "\n"
