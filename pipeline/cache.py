"""Finds the plan for a graph: in memory, else on disk, else by compiling it.

A key holds everything that the code depends on but the symbols' values. The plans under one key
differ in their guards, and a call takes the first whose guards hold.
"""

import contextlib
import gc
import importlib.util
import json
import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import warpfuse.dialects
from warpfuse.assemble import ptxas_path
from warpfuse.dialects.errors import Error
from warpfuse.dialects.graph import Graph
from warpfuse.dialects.plain import from_plain, to_plain
from warpfuse.dialects.plan import Plan
from warpfuse.dialects.target import Target
from warpfuse.options import Options
from warpfuse.runtime import disk
from warpfuse.runtime.binding import broken_guard
from warpfuse.runtime.tables import remember


@dataclass(frozen=True)
class Entry:
    plan: Plan
    examples: Mapping[str, int]  # The symbols' values that it was scheduled for.
    lines: str  # A digest of the source lines that its notes and its PTX name.


@dataclass
class Statistics:
    compilations: int = 0
    disk_hits: int = 0


_SELDOM = 100
statistics = Statistics()
_in_memory: dict[str, list[Entry]] = {}
_compiling = threading.RLock()


def entry_for(graph: Graph, graph_key: str, target: Target, options: Options) -> Entry:
    parts = graph_key, target, options.compiler_options(), options.autotune, TOOLCHAIN
    key = disk.digest(repr(parts).encode())
    if entry := _first_that_fits(_in_memory.get(key, []), graph):
        return entry
    with _compiling:  # Threads that want the same plan compile it once.
        known = _in_memory.get(key, [])
        if entry := _first_that_fits(known, graph):
            return entry
        if entry := _first_that_fits(list(_stored(key)), graph):
            statistics.disk_hits += 1
        else:
            entry = Entry(_compiled(graph, target, options), graph.symbols, lines_of(graph))
            if _is_unchanged():  # Else the compiler was replaced under this process.
                disk.write(key, json.dumps(to_plain(entry)).encode())
        remember(_in_memory, key, [*known, entry])
        return entry


def forget() -> None:
    """Empties the cache in memory, as a new process would find it."""
    _in_memory.clear()


def lines_of(graph: Graph) -> str:
    return disk.digest(ascii((graph.name, [node.source for node in graph.nodes()])).encode())


def _first_that_fits(entries: list[Entry], graph: Graph) -> Entry | None:
    return next((each for each in entries if broken_guard(each.plan, graph.symbols) is None), None)


def _stored(key: str) -> Iterator[Entry]:
    for data in disk.read(key):
        with contextlib.suppress(ValueError):
            yield from_plain(Entry, json.loads(data))


def _compiled(graph: Graph, target: Target, options: Options) -> Plan:
    from warpfuse.autotune import compile_or_tune  # Only now is MLIR imported.

    statistics.compilations += 1
    with _collecting_seldom():
        return compile_or_tune(graph, graph.symbols, target, options)


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A compilation's many objects would set off a pass over the whole heap, which takes
    tens of milliseconds. Hardly any of them need the collector."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] * _SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def toolchain() -> str:
    """A digest of our source, and of which builds of MLIR and ptxas are installed."""
    # Reading the tools' version numbers would take longer than a warm start may.
    builds = repr(_stamps(_TOOLS)).encode()
    return disk.digest(b"\0".join([*(file.read_bytes() for file in _SOURCES), builds]))


def _is_unchanged() -> bool:
    try:
        return _stamps(_SOURCES + _TOOLS) == _STAMPS
    except OSError:
        return False


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]


def _sources() -> list[Path]:
    passes = importlib.util.find_spec("warpfuse.passes")
    assert passes and passes.origin
    folders = [Path(file).parent for file in (__file__, warpfuse.dialects.__file__, passes.origin)]
    return sorted({file for folder in folders for file in folder.rglob("*.py")}, key=str)


def _tools() -> Iterator[Path]:
    mlir = importlib.util.find_spec("mlir")
    for folder in (mlir and mlir.submodule_search_locations) or ():
        yield from sorted(Path(folder).glob("_mlir_libs/*.so*"))
    with contextlib.suppress(Error):  # Compiling will say that it is missing.
        yield Path(ptxas_path())


_SOURCES, _TOOLS = _sources(), list(_tools())
_STAMPS = _stamps(_SOURCES + _TOOLS)
TOOLCHAIN = toolchain()
