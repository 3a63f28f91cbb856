"""Each way to run a case on PyTorch tensors, and whether its results are right."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from warpfuse.fused import Fused
from warpfuse.options import Options
from warpfuse.reference import RELATIVE_ERROR
from warpfuse.tools.benchmark import fusions, references
from warpfuse.tools.benchmark.cases import Case, Input

type Function = Callable[..., Any]

_ALLOWED = {getattr(torch, dtype.name): error for dtype, error in RELATIVE_ERROR.items()}
_ALLOWED[torch.float8_e4m3fn] = 2**-4  # Its own rounding, since the right answer has none.


def make_inputs(case: Case, device: str = "cuda") -> list[Tensor]:
    def made(spec: Input) -> Tensor:
        form: dict[str, Any] = {"dtype": getattr(torch, spec.dtype.name), "device": device}
        if not spec.dtype.is_float:
            return torch.randint(case.inputs[0].shape[-1], spec.shape, **form)
        if spec.positive:
            return torch.empty(spec.shape, **form).uniform_(0.5, 1.5)
        return torch.randn(spec.shape, **form)

    return [made(spec) for spec in case.inputs]


def _in_pytorch(case: Case, transform: Callable[[Function], Function]) -> Function:
    forward = transform(getattr(references, case.workload))

    def forward_and_backward(*inputs: Tensor) -> tuple[Tensor, ...]:
        leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in inputs[:-1]]
        result = forward(*leaves)
        learned = [leaf for leaf in leaves if leaf.requires_grad]
        return result.detach(), *torch.autograd.grad(result, learned, inputs[-1])

    return forward_and_backward if case.trains else forward


def _compiled(case: Case, **how: Any) -> Function:
    return _in_pytorch(case, torch.compile(fullgraph=True, dynamic=False, **how))


def fused(case: Case, options: Options) -> Function:
    return Fused(getattr(fusions, case.workload), options)


def backend(case: Case, options: Options) -> Function:
    return _compiled(case, backend="warpfuse", options=asdict(options) | {"fallback": False})


def eager(case: Case, options: Options) -> Function:
    return _in_pytorch(case, lambda function: function)


def inductor(case: Case, options: Options) -> Function:
    return _compiled(case)


def cublas(case: Case, options: Options) -> Function:
    """The same products with no epilogue."""
    products = 2 if case.workload == "gated_mlp" else 1
    return lambda x, *weights: [x @ weight.mT for weight in weights[:products]]


BUILDERS: Mapping[str, Callable[[Case, Options], Function]] = {
    "fuse": fused,
    "tuned": fused,
    "backend": backend,
    "eager": eager,
    "inductor": inductor,
    "cublas": cublas,
}


def as_list(results: Any) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def right_answers(case: Case, inputs: Sequence[Tensor]) -> list[Tensor]:
    wide = [each.double() if each.is_floating_point() else each for each in inputs]
    return as_list(eager(case, Options())(*wide))


def error_share(results: Sequence[Tensor], answers: Sequence[Tensor]) -> float:
    """The worst error over what `reference.assert_close` allows, computed on the GPU."""
    shares = []
    for result, answer in zip(results, answers, strict=True):
        if result.shape != answer.shape:
            return float("inf")
        allowed, limits = answer.abs(), torch.finfo(result.dtype)
        allowed.add_(allowed.mean()).mul_(_ALLOWED[result.dtype])
        allowed += limits.smallest_normal * limits.eps / 2  # What rounding costs a subnormal.
        worst = ((result.double() - answer).abs_() / allowed).max()
        shares.append(worst.nan_to_num(nan=torch.inf, posinf=torch.inf).item())
    return max(shares)


def forget_case() -> None:
    torch.compiler.reset()  # Else each size would first fail the guards of all earlier ones.
    torch.cuda.empty_cache()
