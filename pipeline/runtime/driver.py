"""The CUDA driver: its errors, its devices and their primary contexts."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cuda.bindings import driver as cuda

from warpfuse.dialects.errors import Error
from warpfuse.dialects.target import TARGETS, Target, target_named
from warpfuse.runtime.views import ALLOCATION_ALIGN

LEGACY_STREAM = 1  # The default stream, by the number that both the driver and DLPack give it.
_USE_THE_SIMULATOR = "To run on the CPU, pass simulate=True (to a command, --simulate)."
_COPY_SHARE_OF_PEAK = 0.9
_OLDEST_DRIVER = 13000  # Cubins from ptxas 13 load on no older one.


class DriverError(Error):
    """A call that the driver refused."""


class OutOfMemoryError(DriverError, MemoryError):
    """The driver found no memory. What a framework allocates raises the framework's own error."""


def check(returned: tuple[Any, ...]) -> Any:
    """Unpacks what a function of `cuda.bindings.driver` returns."""
    status, *values = returned
    if status:
        raise failure(status)
    return values[0] if len(values) == 1 else values


def failure(status: int) -> DriverError:
    code = cuda.CUresult(status)
    meaning = (cuda.cuGetErrorString(code)[1] or b"no description").decode()
    cause = f"The CUDA driver reports {code.name}: {meaning}."
    if code == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return OutOfMemoryError(None, cause, "Free some of the GPU's memory, and call again.")
    remedy = "It may stem from any earlier kernel: CUDA_LAUNCH_BLOCKING=1 shows which."
    return DriverError(None, cause, remedy)


@functools.cache
def raw_function(name: str, may_block: bool = False) -> Any:
    """For the path of every call, where conversions and giving up the GIL are worth saving.

    Nothing is converted, so each argument must be a ctypes pointer or None.
    """
    flags = cuda.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
    address, _ = check(cuda.cuGetProcAddress(name.encode(), _OLDEST_DRIVER, flags))
    return (ctypes.CFUNCTYPE if may_block else ctypes.PYFUNCTYPE)(ctypes.c_int)(int(address))


@functools.cache
def gpu_obstacle() -> str | None:
    """Why no GPU can be used, or None if one can."""
    try:
        [status] = cuda.cuInit(0)
    except RuntimeError:
        return "There is no GPU: no NVIDIA driver is installed."
    if status:
        return f"There is no GPU: the NVIDIA driver reports {status.name}."
    if (version := check(cuda.cuDriverGetVersion())) < _OLDEST_DRIVER:
        return f"The NVIDIA driver supports CUDA {version // 1000}, and 13 is needed."
    return None


class Device:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.handle = check(cuda.cuDeviceGet(ordinal))
        self.name = check(cuda.cuDeviceGetName(256, self.handle)).split(b"\0")[0].decode()
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        self.arch = f"sm_{major}{minor}a"

    def attribute(self, name: str) -> int:
        attribute = getattr(cuda.CUdevice_attribute, "CU_DEVICE_ATTRIBUTE_" + name)
        return check(cuda.cuDeviceGetAttribute(attribute, self.handle))

    @functools.cached_property
    def target(self) -> Target:
        if self.arch not in TARGETS:
            cause = f"{self.name} is {self.arch[:-1]}, and warpfuse runs on {', '.join(TARGETS)}."
            raise Error(None, cause, _USE_THE_SIMULATOR)
        transfers_per_ns = 2 * self.attribute("MEMORY_CLOCK_RATE") / 1e6
        peak = transfers_per_ns * self.attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8
        return replace(
            TARGETS[self.arch],
            sms=self.attribute("MULTIPROCESSOR_COUNT"),
            l2_bytes=self.attribute("L2_CACHE_SIZE"),
            bytes_per_ns=max(100, int(round(peak * _COPY_SHARE_OF_PEAK, -2))),
        )

    @functools.cached_property
    def context(self) -> Any:
        """The primary context, which the CUDA runtime and so every framework uses."""
        context = check(cuda.cuDevicePrimaryCtxRetain(self.handle))
        in_use.append(self)
        return context

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        check(cuda.cuCtxPushCurrent(self.context))
        try:
            yield
        finally:
            check(cuda.cuCtxPopCurrent())

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[None]:
        """For work that touches no stream, and so is safe while a graph is being captured."""
        relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        previous = check(cuda.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            with self.current():
                yield
        finally:
            check(cuda.cuThreadExchangeStreamCaptureMode(previous))


in_use: list[Device] = []
_device_at = functools.cache(Device)


def device(ordinal: int | None = None, arch: str | None = None) -> Device:
    """The GPU with this number, by default this thread's current one, if it runs `arch`."""
    if obstacle := gpu_obstacle():
        raise Error(None, obstacle, _USE_THE_SIMULATOR)
    if ordinal is None:
        has_no_context, current = cuda.cuCtxGetDevice()
        ordinal = 0 if has_no_context else int(current)
    gpu = _device_at(ordinal)
    if arch not in (None, gpu.arch):
        cause = f"Code for {arch} cannot run on {gpu.name}, which is {gpu.arch}."
        raise Error(None, cause, f"Leave out the option arch. {_USE_THE_SIMULATOR}")
    return gpu


def target_for(arch: str | None) -> Target:
    """What to compile for ahead of a call: this machine's GPU, unless `arch` names another."""
    if not gpu_obstacle() and (gpu := device()).arch in TARGETS and arch in (None, gpu.arch):
        return gpu.target
    return target_named(arch or "sm_90a")


def is_capturing(stream: int) -> bool:
    """Asking about the default stream is an error while another captures, and it never does."""
    return stream > LEGACY_STREAM and bool(check(cuda.cuStreamIsCapturing(stream)))


class Allocation:
    """GPU memory in the default stream's order, for callers that have no allocator."""

    def __init__(self, gpu: Device, size: int) -> None:
        with gpu.current():
            self.address = int(check(cuda.cuMemAllocAsync(max(size, 1), LEGACY_STREAM)))
        weakref.finalize(self, _free, gpu, self.address).atexit = False

    @staticmethod
    def spanning(gpu: Device, span: range, like: int = 0) -> Allocation:
        """Room for the bytes of `span` around its `address`, which is aligned as `like` is."""
        lead = (like + span.start) % ALLOCATION_ALIGN
        allocation = Allocation(gpu, lead + len(span))
        allocation.address += lead - span.start
        return allocation


def _free(gpu: Device, address: int) -> None:
    with gpu.setting_up():  # The garbage collector may come here in the middle of a capture.
        cuda.cuMemFreeAsync(address, LEGACY_STREAM)
