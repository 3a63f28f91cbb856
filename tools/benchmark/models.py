"""Whole models through `torch.compile`, beside eager and Inductor. The weights are random.

    python -m warpfuse.tools.benchmark.models [--parallel] [--accuracy] [--json FILE]

A training step is forward and backward under bfloat16 autocast, with no optimiser. The batch-1 pass
is forward only, with bfloat16 weights. Each contender gets a new process and empty caches.
"""

import argparse
import contextlib
import fcntl
import gc
import itertools
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.synchronize import Barrier
from pathlib import Path
from threading import BrokenBarrierError
from typing import Any, NamedTuple

import torch
import torch._dynamo
import torch._functorch.config
import transformers

type Row = dict[str, Any]

BACKENDS = ("eager", "inductor", "warpfuse")
STEP_SAMPLES, STEPS_PER_SAMPLE = 5, 2
PASS_ROUNDS, PASSES_PER_ROUND = 25, 5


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
    "vit": Model(
        "ViTForImageClassification",
        # Left open, the first call would set the problem's type and the second compile again.
        {"num_labels": 1000, "problem_type": "single_label_classification"},
        128,
        None,
    ),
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


def using(backend: str, module: torch.nn.Module) -> Any:
    return module if backend == "eager" else torch.compile(module, backend=backend, dynamic=False)


def training(model: Model, backend: str) -> Callable[[], None]:
    module, batch = build(model)
    forward = using(backend, module)

    def step() -> None:
        module.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = forward(**batch).loss
        loss.backward()

    return step


def batch_of_one(model: Model, backend: str) -> Callable[[], Any]:
    module, batch = build(model._replace(batch=1))
    forward = using(backend, module.to(torch.bfloat16).eval())
    del batch["labels"]
    return torch.no_grad()(lambda: forward(**batch))


def seconds_per_call(run: Callable[[], Any], calls: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


class Lock:
    """Between processes. The system frees it if its holder dies, so no failure stops the others."""

    def __init__(self, path: Path) -> None:
        self.file, self.waited = os.open(path, os.O_CREAT), 0.0

    def take(self, *, shared: bool = False) -> None:
        start = time.perf_counter()
        fcntl.flock(self.file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        self.waited += time.perf_counter() - start

    def give_up(self) -> None:
        torch.cuda.empty_cache()  # Whoever is next may need the memory.
        fcntl.flock(self.file, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def held(self, *, shared: bool = False) -> Iterator[None]:
        self.take(shared=shared)
        yield
        gc.collect()
        self.give_up()


def first_results(model: Model, backend: str, gpu: Lock) -> Iterator[Row]:
    """Contenders trace side by side, and take turns on the GPU. Waiting does not count."""
    # Else a process would sit on its activations while it compiles the backward pass.
    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._dynamo.on_compile_start(lambda _: gpu.give_up())
    torch._dynamo.on_compile_end(lambda _: gpu.take())
    for task in training, batch_of_one:
        gpu.waited = 0
        seconds = seconds_per_call(task(model, backend)) - gpu.waited
        gc.collect()
        gpu.give_up()
        yield {f"{task.__name__}_first_s": round(seconds, 1)}


def step_milliseconds(model: Model, backend: str) -> float:
    step = training(model, backend)
    seconds_per_call(step, 2)
    samples = (seconds_per_call(step, STEPS_PER_SAMPLE) for _ in range(STEP_SAMPLES))
    return round(1000 * statistics.median(samples), 2)


def pass_milliseconds(run: Callable[[], Any], machine: Lock, everyone: Barrier) -> float:
    """The host bounds a batch of one, and its speed drifts. So contenders take turns in rounds."""
    samples = []
    for _ in range(PASS_ROUNDS):
        meet(everyone)
        machine.take()
        run()
        samples.append(seconds_per_call(run, PASSES_PER_ROUND))
        machine.give_up()
    meet(everyone)  # A process that ends would disturb the last turns.
    return round(1000 * statistics.median(samples), 2)


def meet(everyone: Barrier) -> None:
    with contextlib.suppress(BrokenBarrierError):  # One has failed, and the others go on.
        everyone.wait(timeout=300)


def times(model: Model, backend: str, folder: Path, everyone: Barrier) -> Iterator[Row]:
    machine = Lock(folder / "machine")
    with machine.held(shared=True):
        meet(everyone)  # Else the first could be timed before the last holds its share.
        if backend != "eager":
            yield from first_results(model, backend, Lock(folder / "gpu"))
    with machine.held():
        yield {"training_ms": step_milliseconds(model, backend)}
        run = batch_of_one(model, backend)
        run()
    yield {"batch_of_one_ms": pass_milliseconds(run, machine, everyone)}


def accuracy(model: Model, backend: str, folder: Path, _: Barrier) -> Iterator[Row]:
    """With dropout off and a batch of two: the relative distance from eager in float32."""

    def outcome(backend: str, *, autocast: bool) -> dict[str, torch.Tensor]:
        module, batch = build(model._replace(batch=2))
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            output = using(backend, module.eval())(**batch)
        output.loss.backward()
        gradients = [each.grad.flatten() for each in module.parameters() if each.grad is not None]
        return {"logits": output.logits.detach(), "gradients": torch.cat(gradients)}

    with Lock(folder / model.architecture).held():  # Two large ones might not fit.
        got, exact = outcome(backend, autocast=True), outcome("eager", autocast=False)
        for part, right in exact.items():
            yield {part: float(f"{(got[part] - right).norm() / right.norm():.2g}")}


def contend(
    measure: Callable[..., Iterator[Row]], name: str, backend: str, folder: Path, everyone: Barrier
) -> None:
    for variable in ("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = tempfile.mkdtemp(dir=folder)
    transformers.logging.set_verbosity_error()
    row: Row = {"model": name, "backend": backend}
    try:
        for figures in measure(MODELS[name], backend, folder, everyone):
            print(name, backend, figures, flush=True)
            row |= figures
    finally:
        everyone.abort()
    (folder / f"{name}-{backend}.json").write_text(json.dumps(row))


def summary(rows: Sequence[Row]) -> Iterator[str]:
    ours = {row["model"]: row for row in rows if row["backend"] == "warpfuse"}
    ratios: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        for figure in row.keys() - {"model", "backend"}:
            if row["backend"] != "warpfuse" and row["model"] in ours:
                ratio = row[figure] / ours[row["model"]][figure]
                ratios.setdefault((figure, row["backend"]), []).append(ratio)
    for (figure, peer), each in sorted(ratios.items()):
        mean = statistics.geometric_mean(each)
        yield f"{figure}, {peer} over warpfuse: {mean:.2f} on average, {min(each):.2f} at least"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--parallel", action="store_true", help="compile all contenders at once")
    parser.add_argument("--accuracy", action="store_true", help="measure errors in place of times")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    flags = parser.parse_args()
    if not torch.cuda.device_count():
        parser.exit(1, "The benchmark needs an NVIDIA GPU.\n")
    measure, spawn = accuracy if flags.accuracy else times, multiprocessing.get_context("spawn")
    contenders = list(itertools.product(flags.models, flags.backends))
    with tempfile.TemporaryDirectory() as folder:
        for group in itertools.batched(contenders, len(contenders) if flags.parallel else 1):
            common = Path(folder), spawn.Barrier(len(group))
            workers = [spawn.Process(target=contend, args=(measure, *x, *common)) for x in group]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        rows = [json.loads(file.read_text()) for file in sorted(Path(folder).glob("*.json"))]
    print(*summary(rows), sep="\n")
    if flags.json:
        flags.json.write_text(json.dumps(rows, indent=1))
    if len(rows) < len(contenders):
        parser.exit(1, f"{len(contenders) - len(rows)} of the contenders failed.\n")


if __name__ == "__main__":
    main()
