"""Code on a GPU: loaded once, and unloaded when nothing can launch it any more."""

import collections
import ctypes
import functools
import threading
import weakref
from typing import Any

from cuda.bindings import driver as cuda

from warpfuse.runtime import driver

KEPT = 1024  # The latest stay loaded even while no launcher holds them.
UNLOADED_TOGETHER = 256
_PORTABLE_CLUSTER = 8
_unloading = threading.Lock()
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
        with gpu.setting_up():
            module = driver.check(cuda.cuModuleLoadData(cubin))
            weakref.finalize(self, _unused.append, (gpu, module))
            function = driver.check(cuda.cuModuleGetFunction(module, name.encode()))
            for attribute, value in wanted.items():
                which = getattr(cuda.CUfunction_attribute, "CU_FUNC_ATTRIBUTE_" + attribute)
                driver.check(cuda.cuFuncSetAttribute(function, which, value))
        self.function = ctypes.c_void_p(int(function))


load = functools.lru_cache(KEPT)(Module)


def unload_unused(stream: int) -> None:
    """A kernel may still be running, so this waits for its GPU: seldom, never in the caller's
    capture, and not from the garbage collector, which runs in the middle of any call."""
    with _unloading:
        if len(_unused) < UNLOADED_TOGETHER or driver.is_capturing(stream):
            return
        batch = [_unused.popleft() for _ in range(len(_unused))]
    for gpu in dict(batch):
        with gpu.current():
            driver.check(cuda.cuCtxSynchronize())
            for module in (module for owner, module in batch if owner is gpu):
                driver.check(cuda.cuModuleUnload(module))
