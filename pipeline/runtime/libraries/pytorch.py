"""PyTorch tensors. The private functions used here are those that Inductor's own code calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from warpfuse.dialects.dtypes import type_name
from warpfuse.dialects.errors import Error
from warpfuse.runtime.libraries.base import Library
from warpfuse.runtime.views import ALLOCATION_ALIGN, View, dtype_named

_guards: Any = torch._C._dynamo.guards


class PyTorch(Library):
    address = staticmethod(torch.Tensor.data_ptr)  # type: ignore[assignment]

    @classmethod
    def of(cls, array: torch.Tensor) -> PyTorch:
        if array.device.type not in ("cpu", "cuda"):
            raise Error(None, f"A tensor is on {array.device}.", "Move it to an NVIDIA GPU.")
        return cls(array.device.index if array.is_cuda else None)

    @staticmethod
    def signature(array: torch.Tensor) -> tuple[Any, ...]:
        return (
            type(array),
            array.shape,
            array.stride(),
            array.dtype,
            array.device,
            array.is_neg(),
            array.requires_grad and torch.is_grad_enabled(),
        )

    def view(self, array: torch.Tensor) -> View:
        if array.layout is not torch.strided or array.is_nested:
            raise Error(None, "A tensor is sparse or nested.", "Pass a dense tensor.")
        dtype = dtype_named(type_name(array.dtype))
        return View(tuple(array.shape), array.stride(), dtype)

    def matcher(self, arrays: Sequence[torch.Tensor]) -> Callable[..., bool]:
        guards = _guards.TensorGuards(*arrays, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        if any(array.requires_grad for array in arrays):
            return lambda *arrays: guards.check(*arrays) and not torch.is_grad_enabled()
        return guards.check

    def check_callable(self, array: torch.Tensor) -> None:
        if array.requires_grad and torch.is_grad_enabled():
            raise Error(
                None,
                "A tensor requires gradients, and a fused function does not compute them.",
                "Call it under torch.no_grad() or on tensor.detach(). To train, write the function"
                ' in PyTorch and use torch.compile(function, backend="warpfuse").',
            )
        if array.is_neg():
            raise Error(None, "A tensor is lazily negated.", "Pass tensor.resolve_neg().")
        if type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            cause = f"A {type(array).__name__} gives operations a meaning of its own."
            raise Error(None, cause, "Pass the plain tensor that holds its data.")

    def allocator(self, view: View) -> Callable[[], torch.Tensor]:
        layout = view.shape, view.strides
        dtype, gpu = getattr(torch, view.dtype.name), self.gpu
        if gpu is None:
            return functools.partial(_aligned_on_host, view, dtype)
        on_current_gpu = functools.partial(_guards._empty_strided_cuda, *layout, dtype)
        if torch.cuda.device_count() == 1:
            return on_current_gpu
        on_any_gpu = functools.partial(torch.empty_strided, *layout, dtype=dtype, device=gpu)
        current_gpu = torch._C._cuda_getDevice
        return lambda: on_current_gpu() if current_gpu() == gpu else on_any_gpu()

    def stream_reader(self) -> Callable[[], int]:
        if self.gpu is None:
            return int
        return functools.partial(torch._C._cuda_getCurrentRawStream, self.gpu)

    def seed(self, view: View) -> torch.Tensor:
        """Drawn by a kernel, so each replay of a captured graph draws anew."""
        return self.allocator(view)().random_()

    def launched(self, used: Sequence[Any], written: Sequence[Any], results: list[Any]) -> None:
        torch._C._increment_version(written)  # Autograd then refuses a saved tensor that changed.


def hide_from_dynamo(function: Any) -> None:
    """What `torch.compiler.disable` does, without a wrapper that would slow every call."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    function._torchdynamo_disable = True


def _aligned_on_host(view: View, dtype: torch.dtype) -> torch.Tensor:
    size = len(view.span)
    memory = torch.UntypedStorage(size + ALLOCATION_ALIGN, device="cpu")
    start = -memory.data_ptr() % ALLOCATION_ALIGN
    tensor = torch.empty(0, dtype=dtype, device="cpu")
    return tensor.set_(memory[start : start + size], 0, view.shape, view.strides)
