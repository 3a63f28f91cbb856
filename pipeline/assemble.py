"""PTX to a cubin, with the `ptxas` of NVIDIA's wheel. nvJitLink would drop `setmaxnreg`."""

import contextlib
import functools
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cuda import pathfinder

from warpfuse.dialects.errors import Error
from warpfuse.dialects.plan import Kernel

TIME_LIMIT_SECONDS = 300
# ptxas logs an ignored `setmaxnreg` or a serialized `wgmma` as mere information.
_LOST_PERFORMANCE = re.compile(r".*\bC75\d\d\b.*")
_OUR_FAULT = "This is a fault in warpfuse: please report it."


class Binary(NamedTuple):
    cubin: bytes
    registers: int
    spill_bytes: int


@functools.cache
def ptxas_path() -> str:
    path = pathfinder.find_nvidia_binary_utility("ptxas")
    if path is None:
        raise Error(None, "ptxas was not found.", "Install it: pip install 'nvidia-cuda-nvcc>=13'")
    return path


class Assembler(contextlib.AbstractContextManager["Assembler"]):
    """Assembles kernels while the compiler works on the next. Equal texts are assembled once."""

    def __init__(self) -> None:
        self._waiting: _Process | None = None
        self._running: dict[str, _Process] = {}
        self._done: dict[str, Binary] = {}

    def prepare(self, arch: str) -> "_Process":
        """Starts a process ahead of its PTX: starting takes as long as a small kernel does."""
        self._waiting = self._waiting or _Process(arch)
        return self._waiting

    def assembled(self, texts: Iterable[str], expected: int, arch: str) -> list[tuple[str, Binary]]:
        """Each text is the PTX of one kernel, and is made only when it is asked for."""
        seen = []
        for ptx in texts:
            seen.append(ptx)
            if ptx not in self._done and ptx not in self._running:
                self._running[ptx], self._waiting = self.prepare(arch), None
                self._running[ptx].feed(ptx)
            if len(self._running) > (os.cpu_count() or 1):
                self._binary(next(iter(self._running)))
            if len(seen) < expected:
                self.prepare(arch)
        return [(ptx, self._binary(ptx)) for ptx in seen]

    def _binary(self, ptx: str) -> Binary:
        if ptx not in self._done:
            with contextlib.closing(self._running.pop(ptx)) as process:
                self._done[ptx] = process.binary()
        return self._done[ptx]

    def __exit__(self, *error: object) -> None:
        for process in filter(None, [self._waiting, *self._running.values()]):
            process.close()


class _Process:
    """A socket carries the PTX in and the log out. Unlike a pipe, it can end the input even if
    another thread has forked this process meanwhile."""

    def __init__(self, arch: str) -> None:
        command = [ptxas_path(), "-v", f"-arch={arch}", "-", "-o", "kernel.cubin"]
        with contextlib.ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="warpfuse-"))
            self._socket, theirs = map(stack.enter_context, socket.socketpair())
            self._socket.settimeout(TIME_LIMIT_SECONDS)
            theirs.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
            both, scratch = theirs.fileno(), os.environ | {"TMPDIR": "."}
            ptxas = subprocess.Popen(
                command, stdin=both, stderr=both, cwd=self._folder, env=scratch
            )
            self._ptxas = stack.enter_context(ptxas)
            stack.callback(ptxas.kill)
            theirs.close()
            self.close = stack.pop_all().close

    def feed(self, ptx: str) -> None:
        with contextlib.suppress(ConnectionError):  # It has ended, and its status will say so.
            self._socket.sendall(ptx.encode(), socket.MSG_NOSIGNAL)
            self._socket.shutdown(socket.SHUT_WR)

    def binary(self) -> Binary:
        log = self._log()
        if status := self._ptxas.wait():
            reason = log.strip() or f"It ended with status {status}."
            raise Error(None, f"ptxas refused the kernel:\n{reason:.1000}", _OUR_FAULT)
        if lost := _LOST_PERFORMANCE.search(log):
            raise Error(None, f"ptxas would slow the kernel down:\n{lost[0]}", _OUR_FAULT)
        return Binary(
            Path(self._folder, "kernel.cubin").read_bytes(),
            registers=max(map(int, re.findall(r"Used (\d+) registers", log))),
            spill_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        )

    def _log(self) -> str:
        try:
            with self._socket.makefile(encoding="utf-8", errors="replace") as stream:
                return stream.read()
        except ConnectionError:
            return ""
        except TimeoutError:
            cause = f"ptxas took longer than the limit of {TIME_LIMIT_SECONDS} s."
            raise Error(None, cause, "Split the function.") from None


def assemble(ptx: str, arch: str) -> Binary:
    """Assembles the PTX of one kernel."""
    with contextlib.closing(_Process(arch)) as process:
        process.feed(ptx)
        return process.binary()


def check_register_pool(kernel: Kernel) -> None:
    """With too small a pool, `setmaxnreg` would wait for its registers forever."""
    if kernel.registers < (needed := kernel.launch.registers):
        cause = f"ptxas gave {kernel.launch.name} {kernel.registers} registers a thread"
        raise Error(None, f"{cause}, and its roles share out {needed}.", _OUR_FAULT)
