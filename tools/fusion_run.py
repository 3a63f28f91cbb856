"""Runs one function of `fusion` IR, and checks it against NumPy in float64.

On a GPU it also prints the time, and the share of the card's bandwidth.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

import warpfuse as wf
from warpfuse.compiler import read_graph
from warpfuse.dialects.dtypes import DType
from warpfuse.dialects.errors import Error
from warpfuse.dialects.expr import row_major_strides
from warpfuse.dialects.graph import Graph, in_order
from warpfuse.dialects.plan import Buffer, Plan
from warpfuse.dialects.text import Text
from warpfuse.options import Options, add_flags
from warpfuse.reference import Mismatch, Oracle
from warpfuse.runtime import driver
from warpfuse.runtime.binding import bind, buffers_of, inputs_of
from warpfuse.runtime.libraries.numpy import aligned_empty
from warpfuse.runtime.stopwatch import Stopwatch
from warpfuse.runtime.views import View
from warpfuse.tools.command import report, run_isolated

_RANDOM_INTEGERS = 100


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse_intermixed_args(argv)
    return run_isolated(lambda: run(flags))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fusion-run", description=__doc__)
    add = parser.add_argument
    add("file", help="the IR, or - for standard input")
    add("inputs", nargs="*", type=Path, metavar="NPY", help="one for each argument; else random")
    add("--seed", type=int, default=0, help="of the random inputs")
    add("--save", type=Path, metavar="FOLDER", help="write each output as a .npy file")
    add("--explain", action="store_true", help="print each decision and its reason")
    add_flags(parser, "arch", "tma", "warp_specialize", "simulate", "autotune")
    return parser


def run(flags: argparse.Namespace) -> int:
    try:
        _run(flags)
    except Error as error:
        report(error)
    except (Mismatch, OSError, MemoryError) as error:
        report(Error(None, str(error) or "There is not enough memory."))
    else:
        return 0
    return 1


def _run(flags: argparse.Namespace) -> None:
    options, text = Options.from_flags(flags), Text.read(flags.file)
    graph = read_graph(text)
    gpu = None if options.simulate else driver.device(arch=options.arch)
    program = wf.compile(text, **vars(options))
    buffers, symbols = inputs_of(program.plan), graph.symbols
    if flags.inputs:
        values = _loaded(flags.inputs, buffers)
        symbols = _symbols_of(values, program.plan, symbols)
        program = program.fitting(symbols)
    else:
        values = _random(graph, np.random.default_rng(abs(flags.seed)))
    if flags.explain:
        print(program.explain(), end="\n\n")
    arrays = [aligned_empty(View.of_buffer(buffer, symbols)) for buffer in buffers]
    for array, value in zip(arrays, values, strict=True):
        array[...] = value
    oracle = Oracle(graph, arrays, symbols)
    outcome = program(*arrays)
    results = outcome if isinstance(outcome, tuple) else () if outcome is None else (outcome,)
    if flags.save:
        outputs = zip(
            [*buffers, *buffers_of(program.plan, "result")], [*arrays, *results], strict=True
        )
        _save(flags.save, {each.name: array for each, array in outputs if _is_output(each)})
    oracle.check(results, arrays)
    where = gpu.name if gpu else f"the simulator ({program.plan.arch})"
    print(f"{graph.name} is right on {where}")
    print(_speed(program, symbols, gpu) if gpu else _traffic(program))


def _loaded(paths: Sequence[Path], buffers: Sequence[Buffer]) -> list[np.ndarray]:
    if len(paths) != len(buffers):
        cause = f"The function takes {len(buffers)} arguments, and {len(paths)} files are given."
        raise Error(None, cause, "Give one .npy file for each, or none.")
    return [_load(path, buffer.dtype) for path, buffer in zip(paths, buffers, strict=True)]


def _load(path: Path, dtype: DType) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise Error(None, f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, EOFError, TokenError) as error:
        cause = f"{path} is not a .npy file of numbers: {error!s:.200}"
        raise Error(None, cause, "Write it with np.save.") from None
    if array.dtype == np.dtype(f"V{dtype.itemsize}"):  # As NumPy saves bfloat16 and fp8.
        return array.view(dtype.numpy)
    if array.dtype.name != dtype.name:
        cause = f"{path} holds {array.dtype.name}, and its argument is {dtype}."
        raise Error(None, cause, "Convert it before saving it.")
    return array.astype(dtype.numpy, copy=False)  # In this machine's byte order.


def _symbols_of(
    values: Sequence[np.ndarray], plan: Plan, examples: Mapping[str, int]
) -> dict[str, int]:
    """A file gives only the extents. The IR says how the elements lie."""
    dense = [replace(each, strides=row_major_strides(each.shape)) for each in inputs_of(plan)]
    views = [View.of_numpy_like(np.array(value, order="C")) for value in values]
    try:
        return bind(replace(plan, buffers=tuple(dense)), views, examples)
    except Error as error:
        raise Error(
            None, error.cause, "Give the files in the arguments' order and shapes."
        ) from None


def _random(graph: Graph, generator: np.random.Generator) -> list[np.ndarray]:
    """Standard normal floats, and small integers that stay inside any axis that they index."""
    bounds = {argument.node: _RANDOM_INTEGERS for argument in graph.arguments}
    for node in graph.nodes():
        if node.op == "fusion.gather":
            table, indices = node.operands
            for source in bounds.keys() & in_order([indices]):
                bounds[source] = min(bounds[source], int(table.shape[node.attributes["axis"]]))
    values = []
    for argument in graph.arguments:
        shape = [extent.evaluate(graph.symbols) for extent in argument.node.shape]
        bound = 2 if argument.dtype.kind == "bool" else max(bounds[argument.node], 1)
        is_float = argument.dtype.is_float
        values.append(
            generator.normal(size=shape) if is_float else generator.integers(0, bound, shape)
        )
    return values


def _is_output(buffer: Buffer) -> bool:
    return buffer.role == "result" or buffer.written


def _save(folder: Path, outputs: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in outputs.items():
        is_foreign = array.dtype.isbuiltin != 1
        np.save(folder / f"{name}.npy", array.view(f"V{array.itemsize}") if is_foreign else array)


def _speed(program: wf.Program, symbols: Mapping[str, int], gpu: driver.Device) -> str:
    plan = program.plan
    time = Stopwatch(plan, symbols, gpu).microseconds(plan)
    memory = buffers_of(plan, "argument", "result")
    moved = sum(View.of_buffer(each, symbols).distinct_bytes for each in memory)
    rate, limit = moved / max(time, 1e-3) / 1000, gpu.target.bytes_per_ns
    return (
        f"{time:.1f} µs for {moved:,} bytes: {rate:.0f} GB/s, {rate / limit:.0%} of about {limit}"
    )


def _traffic(program: wf.Program) -> str:
    counters = program.counters
    assert counters
    read, written = counters.global_bytes_read, counters.global_bytes_written
    return f"{read:,} bytes read, {written:,} written, {counters.bank_conflicts} bank conflicts"
