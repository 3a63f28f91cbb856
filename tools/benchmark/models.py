"""Whole models through `torch.compile`, beside eager and Inductor. The weights are random.

    python -m warpfuse.tools.benchmark.models [--parallel] [--json FILE]

A training step is forward and backward under bfloat16 autocast, with no optimiser. The batch-1 pass
is forward only, with bfloat16 weights. Each contender gets a new process and empty caches.
"""

import argparse
import concurrent.futures
import gc
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._dynamo
import torch._functorch.config
import transformers
from filelock import FileLock

BACKENDS = ("eager", "inductor", "warpfuse")


class Model(NamedTuple):
    architecture: str
    settings: dict[str, Any]
    batch: int
    length: int | None  # In tokens; None for images.


MODELS = {
    "gpt2": Model("GPT2LMHeadModel", {"use_cache": False}, 16, 1024),
    "llama": Model(
        "LlamaForCausalLM",
        {
            "num_hidden_layers": 16,
            "hidden_size": 2048,
            "intermediate_size": 8192,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "vocab_size": 128256,
            "tie_word_embeddings": True,
            "use_cache": False,
        },
        4,
        2048,
    ),
    "bert": Model("BertForMaskedLM", {}, 32, 512),
    "vit": Model("ViTForImageClassification", {"num_labels": 1000}, 128, None),
}


def build(model: Model) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    architecture = getattr(transformers, model.architecture)
    config = architecture.config_class(**model.settings)
    torch.manual_seed(0)
    with torch.device("cuda"):
        if model.length:
            tokens = torch.randint(config.vocab_size, (model.batch, model.length))
            return architecture(config), {"input_ids": tokens, "labels": tokens}
        images = torch.randn(model.batch, 3, config.image_size, config.image_size)
        labels = torch.randint(config.num_labels, (model.batch,))
        return architecture(config), {"pixel_values": images, "labels": labels}


class Turns:
    """Lets processes compile side by side, while only one at a time runs on the GPU."""

    def __init__(self, folder: Path) -> None:
        self.lock, self.waited = FileLock(folder / "gpu.lock"), 0.0

    def take(self, *_: Any) -> None:
        start = time.perf_counter()
        self.lock.acquire()
        self.waited += time.perf_counter() - start

    def give_up(self, *_: Any) -> None:
        torch.cuda.empty_cache()
        self.lock.release(force=True)

    def take_once_compiled(self) -> None:
        # Else a process would sit on its activations while it compiles the backward pass.
        torch._functorch.config.force_non_lazy_backward_lowering = True
        torch._dynamo.on_compile_start(self.give_up)
        torch._dynamo.on_compile_end(self.take)


def seconds_per_call(run: Callable[[], Any], calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def timed(run: Callable[[], Any], calls: int, turns: Turns) -> dict[str, float]:
    waited = turns.waited
    first = seconds_per_call(run, 1) - (turns.waited - waited)
    steady = statistics.median(seconds_per_call(run, calls) for _ in range(5))
    return {"first_s": round(first, 1), "ms": round(1000 * steady, 3)}


def train(module: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    module.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = module(**batch).loss
    loss.backward()
    return loss


def using(backend: str, module: torch.nn.Module) -> Any:
    return module if backend == "eager" else torch.compile(module, backend=backend)


def training(model: Model, backend: str, turns: Turns) -> dict[str, float]:
    module, batch = build(model)
    compiled = using(backend, module)
    figures = timed(lambda: train(compiled, batch), 2, turns)
    return {**figures, "peak_gib": round(torch.cuda.max_memory_allocated() / 2**30, 1)}


def batch_of_one(model: Model, backend: str, turns: Turns) -> dict[str, float]:
    module, batch = build(model._replace(batch=1))
    compiled = using(backend, module.to(torch.bfloat16).eval())
    del batch["labels"]
    with torch.no_grad():
        return timed(lambda: compiled(**batch), 10, turns)


def accuracy(model: Model, backend: str, _: Turns) -> dict[str, float]:
    """With dropout off: how far eager and the backend are from eager in float32."""
    module, batch = build(model._replace(batch=2))

    def outcome(function: Any, *, autocast: bool) -> dict[str, torch.Tensor]:
        module.eval().zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            output = function(**batch)
        output.loss.backward()
        gradients = [each.grad.flatten() for each in module.parameters() if each.grad is not None]
        module.zero_grad()
        return {"logits": output.logits.detach(), "gradients": torch.cat(gradients)}

    outcomes = {backend: outcome(using(backend, module), autocast=True)}
    outcomes["eager"], exact = outcome(module, autocast=True), outcome(module, autocast=False)
    return {
        f"{name}_{part}": float(f"{(got[part] - exact[part]).norm() / exact[part].norm():.2g}")
        for name, got in outcomes.items()
        for part in exact
    }


def contend(name: str, backend: str, folder: Path) -> list[dict[str, Any]]:
    for variable in ("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = tempfile.mkdtemp(dir=folder)
    tasks: list[tuple[Any, str]] = [(training, backend), (batch_of_one, backend)]
    if backend == "eager":  # It has time to spare.
        tasks.append((accuracy, "warpfuse"))
    turns, rows = Turns(folder), []
    for task, subject in tasks:
        if subject == "eager":
            turns.take()
        else:
            turns.take_once_compiled()
        figures = task(MODELS[name], subject, turns)
        torch.compiler.reset()
        gc.collect()
        turns.give_up()
        rows.append({"model": name, "task": task.__name__, "backend": subject, **figures})
        print(json.dumps(rows[-1]), flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--parallel", action="store_true", help="compile all contenders at once")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "The benchmark needs an NVIDIA GPU.\n")
    pairs = [(name, backend) for name in flags.models for backend in flags.backends]
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ProcessPoolExecutor(
            len(pairs) if flags.parallel else 1,
            multiprocessing.get_context("spawn"),
            max_tasks_per_child=1,
        ) as pool,
    ):
        runs = [pool.submit(contend, *pair, Path(folder)) for pair in pairs]
        rows = [row for run in runs for row in run.result()]
    if flags.json:
        flags.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
