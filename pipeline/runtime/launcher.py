"""Launches a plan's kernels on a GPU.

All that a call can change is one table of 64-bit values. Each kernel's parameter array points into
that table, so a call fills it once and then only launches.
"""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cuda.bindings import driver as cuda

from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Parameter, Plan, TensorMap
from warpfuse.runtime import driver, gather_flag, modules
from warpfuse.runtime.binding import buffers_of
from warpfuse.runtime.script import Script, listed
from warpfuse.runtime.tensor_maps import EncodedMap

_MOST_BLOCKS = 2**31 - 1
_SLOT_BYTES = 8


class Bound(NamedTuple):
    """A plan with its symbols' values: what a `Launcher`, or a stand-in for one, is built from.

    Their `launch` then takes a stream, and a value for each name in `slots`: a buffer's address or
    a number's bits. The value at a slot named None is ignored.
    """

    function: str
    plan: Plan
    symbols: Mapping[str, int]
    slots: tuple[str | None, ...]


class Launcher:
    def __init__(self, bound: Bound, gpu: driver.Device, outlives_graphs: bool = False) -> None:
        """Unless it `outlives_graphs`, its code stays loaded for good once one has captured it."""
        self._gpu, self._slots = gpu, len(bound.slots)
        self._lock = threading.RLock()  # The driver has copied the table when a launch returns.
        self.stream: int | None = 0
        self._watches_captures = not outlives_graphs

        fixed = {Parameter(symbol=name): value for name, value in bound.symbols.items()}
        for flag in buffers_of(bound.plan, "flag"):
            fixed[Parameter(buffer=flag.name)] = gather_flag.address_for(bound.function, gpu)
        in_table = [*(Parameter(buffer=name) for name in bound.slots), *fixed]
        slot_of = {parameter: slot for slot, parameter in enumerate(in_table)}
        self._table = table = (ctypes.c_uint64 * len(in_table))(
            *[0] * len(bound.slots), *fixed.values()
        )
        maps: dict[TensorMap, EncodedMap] = {}

        def pointer_to(parameter: Parameter) -> int:
            if (described := parameter.tensor_map) is None:
                return ctypes.addressof(table) + _SLOT_BYTES * slot_of[parameter]
            if described not in maps:
                maps[described] = EncodedMap(described, bound.symbols)
            return maps[described].address

        self._modules, self._configs, self._launches = [], [], []
        for kernel in bound.plan.kernels:
            launch = kernel.launch
            if blocks := launch.grid.evaluate(bound.symbols):
                code = kernel.cubin, launch.name, launch.shared_bytes, launch.cluster
                self._modules.append(modules.load(gpu, *code))
                function = self._modules[-1].function
                config = _config(blocks, launch.block, launch.cluster, launch.shared_bytes)
                pointers = [pointer_to(parameter) for parameter in launch.parameters]
                parameters = (ctypes.c_void_p * len(pointers))(*pointers)
                self._configs.append(config)
                self._launches.append((ctypes.c_void_p(config.getPtr()), function, parameters))
        self._maps = [(slot_of[Parameter(each.buffer)], maps[each]) for each in maps]

    def launch(self, values: Sequence[int], stream: int) -> None:
        with self._gpu.current():
            self._launch_in_context(values, stream)

    def write(self, script: Script, values: list[str], stream: str) -> None:
        """Writes out what `launch` does, for the values in these variables."""
        current, call = ctypes.c_void_p(), script.call
        with script.block(f"with {script.name(self._lock)}"):
            pointer, context = map(script.name, (ctypes.byref(current), int(self._gpu.context)))
            script.line(call(driver.raw_function("cuCtxGetCurrent"), pointer))
            with script.block(f"if {script.name(current)}.value != {context}"):
                script.line(call(self.launch, listed(values), stream))
            with script.block("else"):
                self._write_launches(script, values, stream)

    @functools.cached_property
    def _launch_in_context(self) -> Callable[[Sequence[int], int], None]:
        script = Script("values", "stream")
        with script.block(f"with {script.name(self._lock)}"):
            self._write_launches(script, [f"values[{at}]" for at in range(self._slots)], "stream")
        return script.function()

    def _write_launches(self, script: Script, values: list[str], stream: str) -> None:
        call, name = script.call, script.name
        with script.block(f"if {stream} or {name(self)}.stream != 0"):
            script.line(call(self._join, stream))
        script.line(
            call(struct.Struct(f"{self._slots}Q").pack_into, name(self._table), "0", *values)
        )
        for slot, encoded in self._maps:
            with script.block(f"if {name(encoded)}.buffer_address != {values[slot]}"):
                script.line(call(encoded.point_at, values[slot]))
        launch_kernel = driver.raw_function("cuLaunchKernelEx", may_block=True)
        for arguments in self._launches:
            with script.block(f"if status := {call(launch_kernel, *map(name, arguments), 'None')}"):
                script.line(f"raise {call(driver.failure, 'status')}")

    def _join(self, stream: int) -> None:
        if stream != self.stream:
            self.stream = None  # Stays so if Ctrl-C strikes between two configurations.
            for config in self._configs:
                config.hStream = stream
            self.stream = stream
        if self._watches_captures and driver.is_capturing(stream):
            modules.captured.update(self._modules)
            self._watches_captures = False


def _config(blocks: int, threads: int, cluster: int, shared_bytes: int) -> Any:
    if blocks > _MOST_BLOCKS:
        cause = f"A kernel needs {blocks:,} blocks, and a GPU launches at most {_MOST_BLOCKS:,}."
        raise Error(None, cause, "Split the arrays.")
    config = cuda.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
    config.sharedMemBytes = shared_bytes
    attributes = _attributes(cluster)
    config.attrs, config.numAttrs = attributes, len(attributes)
    return config


@functools.cache
def _attributes(cluster: int) -> list[Any]:
    kinds = cuda.CUlaunchAttributeID
    dependent, clustered = cuda.CUlaunchAttribute(), cuda.CUlaunchAttribute()
    dependent.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    dependent.value.programmaticStreamSerializationAllowed = 1
    clustered.id = kinds.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    sides = clustered.value.clusterDim
    sides.x, sides.y, sides.z = cluster, 1, 1
    return [dependent, clustered] if cluster > 1 else [dependent]
