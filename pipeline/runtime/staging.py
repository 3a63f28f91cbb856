"""Runs a plan on host arrays, by way of copies on a GPU."""

from collections.abc import Sequence

import numpy as np
from cuda.bindings import driver as cuda

from warpfuse.runtime import driver, gather_flag
from warpfuse.runtime.launcher import Bound, Launcher
from warpfuse.runtime.views import View


class HostLauncher:
    """A `Launcher` for host addresses. It returns once the outputs are back.

    Arguments that share memory get a copy each, which no plan can tell: no read sees a write.
    """

    def __init__(self, bound: Bound, gpu: driver.Device) -> None:
        self._gpu, self._launcher = gpu, Launcher(bound, gpu)
        buffers = {each.name: each for each in bound.plan.buffers if each.role != "number"}
        self._memory = [
            (slot, buffer, View.of_buffer(buffer, bound.symbols))
            for slot, name in enumerate(bound.slots)
            if name is not None and (buffer := buffers.get(name))
        ]

    def launch(self, values: Sequence[int], stream: int) -> None:
        on_gpu, copies = list(values), []
        with self._gpu.current():
            for slot, buffer, view in self._memory:
                span = view.span
                copies.append(driver.Allocation.spanning(self._gpu, span, like=values[slot]))
                on_gpu[slot] = copies[-1].address
                if buffer.role == "argument" and span:
                    ends = on_gpu[slot] + span.start, values[slot] + span.start
                    driver.check(cuda.cuMemcpyHtoD(*ends, len(span)))
            self._launcher.launch(on_gpu, driver.LEGACY_STREAM)
            driver.check(cuda.cuStreamSynchronize(driver.LEGACY_STREAM))
            gather_flag.raise_if_set()
            for slot, buffer, view in self._memory:
                is_output = buffer.role == "result" or (
                    buffer.role == "argument" and buffer.written
                )
                if view.size and is_output:
                    _download(view, on_gpu[slot], values[slot])


def _download(view: View, source: int, destination: int) -> None:
    """Writes the view's elements alone, and not the bytes between them."""
    span = view.span
    landing = np.empty(len(span), np.uint8)
    driver.check(cuda.cuMemcpyDtoH(landing.ctypes.data, source + span.start, len(span)))
    np.copyto(view.at(destination), view.at(landing.ctypes.data - span.start))
