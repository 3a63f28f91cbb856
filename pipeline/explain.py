"""A plan in words: what each kernel is, what it costs, and why the passes made it so."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from warpfuse.dialects.expr import Expr
from warpfuse.dialects.plan import Buffer, Kernel, Plan
from warpfuse.dialects.ranges import Ranges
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
        lines.append(f"  the same code serves while {', '.join(conditions_in_words(plan.guards))}")
    lines.append(f"  {_traffic(plan, symbols)}")
    for index, kernel in enumerate(plan.kernels):
        lines += ["", f"kernel {index}: {kernel.launch.name}"]
        lines += [textwrap.indent(line, "  ") for line in _kernel(kernel, plan, symbols)]
    return "\n".join(lines)


def conditions_in_words(guards: Sequence[Expr]) -> list[str]:
    """Each symbol's range, and then the guards that do not follow from those ranges."""
    lows: dict[str, int] = {}
    highs: dict[str, int] = {}
    for guard in guards:
        for name in guard.names:
            slope = guard.terms.get((name,), 0)
            if guard != Expr.of(name) * slope + guard.offset:
                continue
            if slope > 0:
                lows[name] = max(lows.get(name, 0), -(guard.offset // slope))
            else:
                highs[name] = min(high := guard.offset // -slope, highs.get(name, high))
    words = [
        f"{lows.get(name, 0)} <= {name} <= {highs[name]}"
        if name in highs
        else f"{name} >= {lows[name]}"
        for name in sorted({*lows, *highs})
    ]
    from_low = {name: Expr.of(name) + low for name, low in lows.items()}
    ranges = Ranges({name: Expr.of(high - lows.get(name, 0) + 1) for name, high in highs.items()})
    return words + [
        _condition(each) for each in guards if not ranges.holds(each.substitute(from_low))
    ]


def _condition(guard: Expr) -> str:
    for call in guard.calls():
        if call.function == "%" and guard in (-Expr.of(call), Expr.of(call) - 1):
            return f"{call.left} is {'no' if guard.offset else 'a'} multiple of {call.right}"
    return guard_in_words(guard)


def _traffic(plan: Plan, symbols: Mapping[str, int]) -> str:
    least = _bytes(buffers_of(plan, "argument", "result"), symbols)
    touched = sum(_bytes(_memory_of(kernel, plan), symbols) for kernel in plan.kernels)
    text = f"the arguments and results hold {least:,} bytes"
    return (
        text + f", and the kernels' buffers {touched / least:.2f} times that"
        if touched > least > 0
        else text
    )


def _memory_of(kernel: Kernel, plan: Plan) -> list[Buffer]:
    names = set(map(buffer_behind, kernel.launch.parameters))
    return [
        each for each in buffers_of(plan, "argument", "result", "scratch") if each.name in names
    ]


def _bytes(buffers: Iterable[Buffer], symbols: Mapping[str, int]) -> int:
    return sum(View.of_buffer(each, symbols).distinct_bytes for each in buffers)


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
    memory = _memory_of(kernel, plan)
    names = ", ".join(each.name for each in memory)
    yield f"buffers: {names}; {_bytes(memory, symbols):,} bytes in all"
    yield from launch.notes
