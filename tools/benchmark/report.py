"""A run as a table of text, and as a chart."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from warpfuse.tools.benchmark.results import OURS, YARDSTICK, Measurement, Row, Run

_NAME_WIDTH = 46
_NOT_AT_THE_FLOOR = ("matmul", "autograd")  # Bound by arithmetic, or passing twice over memory.
_LABELS = {
    "fuse": "warpfuse",
    "backend": "warpfuse (torch.compile)",
    "tuned": "warpfuse (autotuned)",
    "eager": "PyTorch eager",
}


def heading(names: Sequence[str]) -> str:
    columns = ["floor", *names, "of floor", "vs peer", "host", "cold ms", "warm ms"]
    return f"{'case (times in µs)':{_NAME_WIDTH}}" + "".join(f"{each:>9.8}" for each in columns)


def line(row: Row, names: Sequence[str]) -> str:
    """For a matmul, "of floor" is bare cuBLAS's time over ours. Above 1, "vs peer" is a lead."""
    ours = next(
        (row.measurements[name] for name in OURS if name in row.measurements), Measurement()
    )
    floor = row.times.get(YARDSTICK) if row.family == "matmul" else row.floor_us
    cells = [
        *(_cell(time, 1) for time in (row.floor_us, *map(row.times.get, names))),
        *(_cell(_ratio(time, row.our_time), 2) for time in (floor, row.best_peer_time)),
        _cell(ours.host_us, 1) + _cell(ours.cold_ms, 0) + _cell(ours.warm_ms, 1),
    ]
    failures = [(name, each.failure) for name, each in row.measurements.items() if each.failure]
    notes = [f"\n  FAILED {name}: {' '.join(text.split()):.300}" for name, text in failures]
    return f"{row.case:{_NAME_WIDTH}}" + "".join([*cells, *notes])


def summary(run: Run) -> Iterator[str]:
    yield f"{run.gpu}, PyTorch {run.pytorch}, copies at {run.copy_gb_per_s} GB/s"
    bound = [row for row in run.rows if row.family not in _NOT_AT_THE_FLOOR]
    for name in _contenders(run):
        found = [row.measurements[name] for row in run.rows if name in row.measurements]
        shares = [_ratio(row.floor_us, row.times.get(name)) for row in bound]
        products = [_ratio(row.times.get(name), row.times.get(YARDSTICK)) for row in run.rows]
        figures = [
            _figure("floor ÷ time {:.3f}", statistics.geometric_mean, shares),
            _figure("time ÷ cuBLAS {:.3f}", statistics.geometric_mean, products),
            _figure("host {:.1f} µs", statistics.median, [each.host_us for each in found]),
            _figure("cold {:.0f} ms", statistics.median, [each.cold_ms for each in found]),
            _figure("warm {:.1f} ms", statistics.median, [each.warm_ms for each in found]),
            _figure("FAILED", len, [1 for each in found if each.failure]),
        ]
        if name != YARDSTICK:
            yield f"{name}: {', '.join(filter(None, figures))}"
    leads = [_ratio(row.best_peer_time, row.our_time) for row in run.rows]
    if overall := _figure("best peer ÷ ours {:.3f}", statistics.geometric_mean, leads):
        yield f"{overall}, at worst {min(filter(None, leads)):.3f}"
    gaps = [_ratio(row.times.get("fuse"), row.times.get("tuned")) for row in run.rows]
    if overall := _figure("default ÷ tuned {:.3f}", statistics.geometric_mean, gaps):
        yield f"{overall}, at worst {max(filter(None, gaps)):.3f}"
    yield "Ratios are geometric means and times are medians, over the cases counted in brackets."


def draw(run: Run, path: Path) -> None:
    """One line for each case, with a mark for each contender at its share of the limit."""
    from matplotlib.figure import Figure

    limits = [(row, row.times.get(YARDSTICK, row.floor_us)) for row in run.rows]
    limits = [each for each in limits if each[0].family != "autograd"]
    figure = Figure(figsize=(9, 1.6 + 0.21 * len(limits)), layout="constrained")
    axes = figure.subplots()
    names = [name for name in _contenders(run) if name != YARDSTICK]
    for name, marker in zip(names, itertools.cycle("osD^vPX")):
        marks = [
            (limit / row.times[name], y)
            for y, (row, limit) in enumerate(limits)
            if name in row.times
        ]
        size, layer = (42, 4) if name in OURS else (16, 3)
        x, y = [each[0] for each in marks], [each[1] for each in marks]
        axes.scatter(x, y, size, marker=marker, label=_LABELS.get(name, name), zorder=layer)
    axes.set_yticks(range(len(limits)), [row.case for row, _ in limits], fontsize=8)
    axes.set(xlim=(0, None), ylim=(len(limits), -1), title=run.gpu)
    axes.set_xlabel("speed, as a share of copy bandwidth (for a matmul, of bare cuBLAS)")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(color="0.9")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)


def _contenders(run: Run) -> list[str]:
    return list(dict.fromkeys(name for row in run.rows for name in row.measurements))


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def _cell(value: float | None, digits: int) -> str:
    return f"{'-':>9}" if value is None else f"{value:9.{digits}f}"


def _figure(form: str, mean: Callable[[list[float]], float], values: Iterable[float | None]) -> str:
    present = [value for value in values if value is not None]
    return f"{form.format(mean(present))} [{len(present)}]" if present else ""
