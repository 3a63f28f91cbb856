"""What a run found, as it is written to JSON."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpfuse.dialects.plain import from_plain, to_plain
from warpfuse.options import Options

WAYS_IN = ("fuse", "backend")
OURS = (*WAYS_IN, "tuned")  # The last is `fuse` with autotune=True.
YARDSTICK = "cublas"  # It leaves out the epilogue, so it is no peer.


def options_of(contender: str, options: Options) -> Options:
    """Only one contender tunes, so that the others show what the defaults cost."""
    return replace(options, autotune=contender == "tuned")


@dataclass(frozen=True)
class Measurement:
    kernel_us: float | None = None
    host_us: float | None = None
    cold_ms: float | None = None  # The first call with empty caches, without imports.
    warm_ms: float | None = None  # The first call of a process, when the disk cache has the code.
    error_share: float | None = None  # The worst error against float64, over what is allowed.
    failure: str | None = None


@dataclass(frozen=True)
class Row:
    case: str
    family: str
    floor_us: float  # The bytes of the inputs and the outputs, at the card's copy bandwidth.
    measurements: Mapping[str, Measurement] = field(default_factory=dict)

    @property
    def times(self) -> dict[str, float]:
        """Only right results have a time."""
        found = self.measurements.items()
        return {name: each.kernel_us for name, each in found if each.kernel_us and not each.failure}

    @property
    def our_time(self) -> float | None:
        return self.times.get(next((name for name in OURS if name in self.measurements), ""))

    @property
    def best_peer_time(self) -> float | None:
        peers = [time for name, time in self.times.items() if name not in (*OURS, YARDSTICK)]
        return min(peers, default=None)


@dataclass(frozen=True)
class Run:
    command: str
    gpu: str
    pytorch: str
    copy_gb_per_s: int
    rows: tuple[Row, ...] = ()

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(to_plain(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        return from_plain(Run, json.loads(path.read_text()))


class Recorded:
    """Times of peers from elsewhere: a CSV file with a column `case`, and columns `PEER_us`."""

    def __init__(self, path: Path | None) -> None:
        lines = path.read_text(encoding="utf-8-sig").splitlines() if path else []
        self._by_case = {
            line.get("case"): {
                column.removesuffix("_us"): Measurement(float(cell))
                for column, cell in line.items()
                if cell and column and column.endswith("_us")
                if not column.endswith(("floor_us", f"{YARDSTICK}_us"))
            }
            for line in csv.DictReader(lines)
        }

    def added_to(self, row: Row) -> Row:
        """Only peers that the run has not measured, and under names that say so."""
        recorded = self._by_case.get(row.case, {}).items()
        added = {f"{name} (recorded)": each for name, each in recorded if name not in row.times}
        return replace(row, measurements={**row.measurements, **added})
