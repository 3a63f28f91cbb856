"""Code on a GPU: loaded once, and unloaded when nothing can launch it any more."""

import collections
import contextlib
import ctypes
import functools
import weakref
from typing import Any

from cuda.bindings import driver as cuda

from warpfuse.runtime import driver

KEPT = 1024  # The latest stay loaded even while no launcher holds them.
_PORTABLE_CLUSTER = 8
_unused: collections.deque[tuple[driver.Device, Any]] = collections.deque()
# Launched during a capture. Nothing tells when the last graph that holds one is gone.
captured: set["Module"] = set()


class Module:
    """One kernel. `function` is valid as long as this object lives."""

    def __init__(
        self, gpu: driver.Device, cubin: bytes, name: str, shared_bytes: int, cluster: int
    ) -> None:
        wanted = {
            "MAX_DYNAMIC_SHARED_SIZE_BYTES": shared_bytes,
            "NON_PORTABLE_CLUSTER_SIZE_ALLOWED": int(cluster > _PORTABLE_CLUSTER),
        }
        _unload_unused()
        with gpu.setting_up():
            module = driver.check(cuda.cuModuleLoadData(cubin))
            weakref.finalize(self, _unused.append, (gpu, module))
            function = driver.check(cuda.cuModuleGetFunction(module, name.encode()))
            for attribute, value in wanted.items():
                which = getattr(cuda.CUfunction_attribute, "CU_FUNC_ATTRIBUTE_" + attribute)
                driver.check(cuda.cuFuncSetAttribute(function, which, value))
        self.function = ctypes.c_void_p(int(function))


load = functools.lru_cache(KEPT)(Module)


def _unload_unused() -> None:
    """Like loading, unloading waits for running kernels and leaves captures intact. So it goes
    with loading, and not with the garbage collector, which runs in the middle of any call."""
    with contextlib.suppress(IndexError):
        while True:
            gpu, module = _unused.popleft()
            with gpu.setting_up():
                driver.check(cuda.cuModuleUnload(module))
