"""How a kernel tells the host of a gather index out of range, without anyone waiting for it.

The flags lie in host memory that every GPU can write. Each function has one, as long as they last.
"""

import ctypes
import threading
from collections.abc import Iterable

from cuda.bindings import driver as cuda

from warpfuse.dialects.errors import Error
from warpfuse.runtime import driver

_FLAG_COUNT, _FLAG_BYTES = 32, 4
_ALL_CLEAR = bytes(_FLAG_COUNT * _FLAG_BYTES)
_lock = threading.Lock()
_flag_of_function: dict[str, int] = {}
flags: list[ctypes.Array[ctypes.c_char]] = []  # Stays empty, and free to check, without gathers.


def address_for(function: str, gpu: driver.Device) -> int:
    with _lock:
        if not flags:
            mapped = cuda.CU_MEMHOSTALLOC_PORTABLE | cuda.CU_MEMHOSTALLOC_DEVICEMAP
            with gpu.setting_up():
                address = int(driver.check(cuda.cuMemHostAlloc(len(_ALL_CLEAR), mapped)))
            ctypes.memset(address, 0, len(_ALL_CLEAR))
            flags.append((ctypes.c_char * len(_ALL_CLEAR)).from_address(address))
        index = _flag_of_function.setdefault(function, len(_flag_of_function) % _FLAG_COUNT)
        return ctypes.addressof(flags[0]) + index * _FLAG_BYTES


def raise_if_set() -> None:
    if flags and (seen := flags[0].raw) != _ALL_CLEAR:
        raised = {offset // _FLAG_BYTES for offset, byte in enumerate(seen) if byte}
        for index in raised:
            flags[0][index * _FLAG_BYTES] = b"\0"
        names = [name for name, index in list(_flag_of_function.items()) if index in raised]
        raise out_of_range("An earlier", names)


def out_of_range(which: str, functions: Iterable[str]) -> Error:
    cause = f"{which} call of {' or '.join(functions)} gathered with an index out of range."
    return Error(None, cause, "Its results are wrong. Keep each index inside its axis.")


def synchronize() -> None:
    """Waits for every GPU that warpfuse has used, and raises what their kernels have reported."""
    for gpu in driver.in_use:
        with gpu.current():
            driver.check(cuda.cuCtxSynchronize())
    raise_if_set()
