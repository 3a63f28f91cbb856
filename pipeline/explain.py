"""A plan in words: what each kernel is, what it costs, and why the passes made it so."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.plan import Buffer, Kernel, Plan
from warpfuse.runtime.binding import buffer_behind, buffers_of, guard_in_words
from warpfuse.runtime.views import View


def explain(name: str, plan: Plan, symbols: Mapping[str, int]) -> str:
    count = len(plan.kernels)
    lines = [f"{name} on {plan.arch}: {count} kernel{'s' * (count != 1)}"]
    lines += [f"  {_buffer(each)}" for each in plan.buffers if each.role != "flag"]
    if buffers_of(plan, "flag"):
        lines.append("  gather indices are checked: one out of range raises on the host")
    if symbols:
        lines.append("  here " + ", ".join(f"{name} = {value}" for name, value in symbols.items()))
    if plan.guards:
        conditions = map(guard_in_words, _tightest(plan.guards))
        lines.append(f"  the same code serves while {', '.join(conditions)}")
    for index, kernel in enumerate(plan.kernels):
        lines += ["", f"kernel {index}: {kernel.launch.name}"]
        lines += [textwrap.indent(line, "  ") for line in _kernel(kernel, plan, symbols)]
    return "\n".join(lines)


def _tightest(guards: Iterable[Expr]) -> Iterable[Expr]:
    """Of those that bound the same thing."""
    kept: dict[Expr, Expr] = {}
    for guard in guards:
        bounded = guard - guard.offset
        kept[bounded] = min(kept.get(bounded, guard), guard, key=lambda each: each.offset)
    return kept.values()


def _buffer(buffer: Buffer) -> str:
    text = f"{buffer.role} {buffer.name}: {buffer.dtype}{list(buffer.shape)}"
    if buffer.role == "argument":
        text += f", strides {list(buffer.strides)}, aligned to {buffer.align} bytes"
        text += ", written" * buffer.written
    return text + (f", may overlap {', '.join(buffer.overlaps)}" if buffer.overlaps else "")


def _kernel(kernel: Kernel, plan: Plan, symbols: Mapping[str, int]) -> Iterator[str]:
    launch = kernel.launch
    clusters = f", in clusters of {launch.cluster}" * (launch.cluster > 1)
    yield f"launch: {launch.grid.evaluate(symbols)} blocks of {launch.block} threads{clusters}"
    spills = f"{kernel.spill_bytes} bytes spilled" if kernel.spill_bytes else "no spills"
    shared = f"{launch.shared_bytes} bytes of shared memory"
    yield f"resources: {kernel.registers} registers a thread, {spills}, {shared}"
    names = set(map(buffer_behind, launch.parameters))
    memory = [
        each for each in buffers_of(plan, "argument", "result", "scratch") if each.name in names
    ]
    sizes = [View.of_buffer(each, symbols).distinct_bytes for each in memory]
    yield f"buffers: {', '.join(each.name for each in memory)}; {sum(sizes):,} bytes in all"
    yield from launch.notes
