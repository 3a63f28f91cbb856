"""Any array that speaks DLPack, JAX's among them.

DLPack shows no allocator and no current stream. So kernels run on the default stream, which the
protocol orders after each input and before each result, and the array's namespace allocates.
"""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from cuda.bindings import driver as cuda

from warpfuse.dialects.errors import Error
from warpfuse.runtime import driver
from warpfuse.runtime.libraries import capsules
from warpfuse.runtime.libraries.base import Library, numpy_seed
from warpfuse.runtime.libraries.numpy import aligned_bytes
from warpfuse.runtime.views import View, alignment

_in_flight: collections.deque[tuple[Any, object]] = collections.deque()
_in_flight_lock = threading.Lock()


@dataclass(frozen=True)
class DLPack(Library):
    namespace: Any  # The array API of the caller's library, if it has one.
    device: Any  # As that namespace names it.
    watches_every_call: ClassVar[bool] = True

    @classmethod
    def of(cls, array: Any) -> DLPack:
        if not hasattr(array, "__array_namespace__"):
            return cls(capsules.gpu_of(array), None, None)
        return cls(capsules.gpu_of(array), array.__array_namespace__(), array.device)

    @staticmethod
    def signature(array: Any) -> tuple[Any, ...]:
        return type(array), capsules.gpu_of(array), capsules.read(array)[0]

    def view(self, array: Any) -> View:
        # JAX's arrays are immutable, which its capsules do not say.
        immutable = self.namespace is not None and self.namespace.__name__.startswith("jax")
        view = capsules.read(array)[0]
        return view._replace(writable=view.writable and not immutable)

    @staticmethod
    def address(array: Any) -> int:
        return capsules.read(array)[1]

    def allocator(self, view: View) -> Callable[[], Any]:
        if self.namespace is None or self.gpu is None:
            return functools.partial(self._own_array, view)
        return functools.partial(self._callers_array, view)

    def stream_reader(self) -> Callable[[], int]:
        return lambda: driver.LEGACY_STREAM

    def seed(self, view: View) -> Any:
        seed, drawn = self._own_array(view), numpy_seed(view)
        if self.gpu is None:
            view.at(self.address(seed))[...] = drawn
        else:
            with driver.device(self.gpu).current():
                copy = self.address(seed), drawn.ctypes.data, drawn.nbytes, driver.LEGACY_STREAM
                driver.check(cuda.cuMemcpyHtoDAsync(*copy))
        return seed

    def launched(self, used: Sequence[Any], written: Sequence[Any], results: list[Any]) -> None:
        if self.gpu is not None:
            _keep_until_done(driver.device(self.gpu), (used, tuple(results)))
        if self.namespace is not None:
            results[:] = [self._imported(result) for result in results]

    def _own_array(self, view: View) -> capsules.Array:
        if self.gpu is None:
            memory = aligned_bytes(len(view.span))
            return capsules.Array(view, memory.ctypes.data, None, memory)
        allocation = driver.Allocation(driver.device(self.gpu), len(view.span))
        return capsules.Array(view, allocation.address, self.gpu, allocation)

    def _callers_array(self, view: View) -> capsules.Array:
        memory = self.namespace.empty(
            len(view.span), dtype=self.namespace.uint8, device=self.device
        )
        address = self.address(memory)
        if alignment(address) < alignment(0):
            return self._own_array(view)
        return capsules.Array(view, address, self.gpu, memory)

    def _imported(self, result: capsules.Array) -> Any:
        array = self.namespace.from_dlpack(result)
        if array.dtype.itemsize != result.view.dtype.itemsize:
            cause = f"{self.namespace.__name__} would narrow a result of {result.view.dtype}."
            raise Error(None, cause, "Cast the result, or enable the library's 64-bit types.")
        return array


def _keep_until_done(gpu: driver.Device, arrays: object) -> None:
    """Their library does not know of our stream, and would reuse their memory at once."""
    with _in_flight_lock:
        while _in_flight and not cuda.cuEventQuery(_in_flight[0][0])[0]:
            driver.check(cuda.cuEventDestroy(_in_flight.popleft()[0]))
        _in_flight.append((capsules.recorded_event(gpu), arrays))
