"""Runs a plan on copies of its buffers: to reach a GPU from host arrays, and to time it safely."""

from collections.abc import Mapping, Sequence

import numpy as np
from cuda.bindings import driver as cuda

from warpfuse.runtime import driver, gather_flag
from warpfuse.runtime.launcher import Bound, Launcher
from warpfuse.runtime.views import ALLOCATION_ALIGN, View


class Copies:
    """GPU copies of a call's buffers, from host or GPU memory, each aligned as its original is.

    Arguments that share memory get a copy each, which no plan can tell: no read sees a write.
    """

    def __init__(self, bound: Bound, values: Sequence[int], gpu: driver.Device) -> None:
        self.values = list(values)
        self._allocations = []
        for slot, (role, _, view) in _memory_slots(bound).items():
            span = view.span
            lowest = values[slot] + span.start
            lead = lowest % ALLOCATION_ALIGN
            self._allocations.append(driver.Allocation(gpu, lead + len(span)))
            start = self._allocations[-1].address + lead
            self.values[slot] = start - span.start
            if role == "argument" and span:
                driver.check(cuda.cuMemcpy(start, lowest, len(span)))


class HostLauncher:
    """A `Launcher` for host addresses. It returns once the outputs are back."""

    def __init__(self, bound: Bound, gpu: driver.Device) -> None:
        self._bound, self._gpu, self._launcher = bound, gpu, Launcher(bound, gpu)

    def launch(self, values: Sequence[int], stream: int) -> None:
        with self._gpu.current():
            copies = Copies(self._bound, values, self._gpu)
            self._launcher.launch(copies.values, driver.LEGACY_STREAM)
            driver.check(cuda.cuStreamSynchronize(driver.LEGACY_STREAM))
            gather_flag.raise_if_set()
            for slot, (role, written, view) in _memory_slots(self._bound).items():
                if view.size and (role == "result" or (role == "argument" and written)):
                    _download(view, copies.values[slot], values[slot])


def _memory_slots(bound: Bound) -> Mapping[int, tuple[str, bool, View]]:
    buffers = {each.name: each for each in bound.plan.buffers if each.role != "number"}
    return {
        slot: (each.role, each.written, View.of_buffer(each, bound.symbols))
        for slot, name in enumerate(bound.slots)
        if name is not None and (each := buffers.get(name))
    }


def _download(view: View, source: int, destination: int) -> None:
    """Writes the view's elements alone, and not the bytes between them."""
    span = view.span
    landing = np.empty(len(span), np.uint8)
    driver.check(cuda.cuMemcpyDtoH(landing.ctypes.data, source + span.start, len(span)))
    np.copyto(view.at(destination), view.at(landing.ctypes.data - span.start))
