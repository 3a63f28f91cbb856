"""What a launch did to memory."""

from collections import Counter
from dataclasses import dataclass, field, fields


@dataclass
class Counters:
    """Totals over all threads. `a + b` sums two launches.

    `bank_conflicts` counts the extra passes that threads' shared accesses took. `bytes_read` and
    `bytes_written` are keyed by the argument's position. `global_accesses` counts the threads'
    own loads and stores by their width in bytes, and `prefetched_lines` their prefetches into L2
    by the number of the 128-byte line. Atomics are not counted.
    """

    bank_conflicts: int = 0
    bytes_read: Counter[int] = field(default_factory=Counter)
    bytes_written: Counter[int] = field(default_factory=Counter)
    global_accesses: Counter[int] = field(default_factory=Counter)
    prefetched_lines: Counter[int] = field(default_factory=Counter)

    @property
    def global_bytes_read(self) -> int:
        return self.bytes_read.total()

    @property
    def global_bytes_written(self) -> int:
        return self.bytes_written.total()

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))
