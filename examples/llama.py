"""Times a whole model in the shape of Llama 3 8B, with random weights, beside bf16.

    python examples/llama.py [--formats e4m3:row nvfp4/bf16] [--blocks 32] [--kernels]

It needs transformers and a GPU that holds all the models at once: 55 GB by default. A format is
WEIGHTS or WEIGHTS/INPUTS, as `convert` takes them. The head stays bf16. Each model has a process,
so that they compile side by side, and then they take turns on the GPU.
"""

import argparse
import collections
import copy
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
import transformers
from torch import Tensor

import scalemm

CONTEXT, PREFILL, ROUNDS = 512, 4096, 9
SHAPE = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
# The batch, the length, whether it is compiled and in a CUDA graph, and the calls in a round.
STEPS = {
    "eager, batch 1": (1, 1, False, 3),
    "compiled, batch 1": (1, 1, True, 10),
    "compiled, batch 16": (16, 1, True, 10),
    f"prefill of {PREFILL}": (1, PREFILL, True, 1),
}
Step = Callable[[], Tensor]
# Those of this process's model.
steps: dict[str, Step] = {}


class Cache:
    """A block's keys and values. It is full, and each step writes its last position."""

    def __init__(self, batch: int, config: Any, like: Tensor) -> None:
        shape = batch, config.num_key_value_heads, CONTEXT, config.head_dim
        self.keys, self.values = (like.new_empty(shape).normal_() for _ in "kv")

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.keys[:, :, -1:], self.values[:, :, -1:] = keys, values
        return self.keys, self.values


def make_model(format: str, blocks: int, device: str) -> Any:
    """Its blocks are copies of one, each in its own memory, so that only one is quantised."""
    torch.manual_seed(0)
    with torch.device(device):
        config = transformers.LlamaConfig(num_hidden_layers=1, **SHAPE)
        model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    layers = model.eval().model.layers
    if format != "bf16":
        weights, _, inputs = format.partition("/")
        scalemm.convert(layers, weights, inputs=inputs or None)
    layers.extend([copy.deepcopy(layers[0]) for _ in range(blocks - 1)])
    return model


def make_step(model: Any, batch: int, length: int, compiled: bool) -> Step:
    """It decodes if the length is 1, and otherwise fills no cache."""
    body, like = model.model, model.lm_head.weight
    torch.manual_seed(1)
    tokens = torch.randint(len(like), (batch, length), device=like.device)
    turns = body.rotary_emb(like, torch.arange(length, device=like.device)[None])
    blocks = list(body.layers)
    caches = [Cache(batch, model.config, like) if length == 1 else None for _ in blocks]
    if compiled:
        # They all run the same code, which is compiled once.
        blocks = [torch.compile(block, dynamic=False, fullgraph=True) for block in blocks]

    def step() -> Any:
        hidden = body.embed_tokens(tokens)
        for block, cache in zip(blocks, caches, strict=True):
            hidden = block(hidden, position_embeddings=turns, past_key_values=cache)
        return model.lm_head(body.norm(hidden[:, -1]))

    return step


def as_graph(step: Step) -> Step:
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        logits = step()

    # The graph alone would not keep the step's tensors alive.
    def replay(_: object = step) -> Tensor:
        graph.replay()
        return logits

    return replay


def prepare(format: str, blocks: int) -> str:
    """Returns the GPU's name."""
    torch.set_grad_enabled(False)
    model = make_model(format, blocks, "cuda")
    for name, (batch, length, compiled, _) in STEPS.items():
        step = make_step(model, batch, length, compiled)
        steps[name] = as_graph(step) if compiled else step
        if not steps[name]().isfinite().all():
            raise RuntimeError(f"{format}, {name}: the logits are not finite")
    return torch.cuda.get_device_name()


def milliseconds(name: str) -> float:
    step, calls = steps[name], STEPS[name][3]
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls * 1e3


def kernel_times(name: str) -> list[tuple[str, float]]:
    """Each launch's microseconds. One that starts early, and waits, counts from the last's end."""
    with torch.profiler.profile(acc_events=True) as profile:
        steps[name]()
        torch.cuda.synchronize()
    events: Any = profile.events()
    spans = [
        (e.time_range.end, e.time_range.start, e.name)
        for e in events
        if e.device_type.name == "CUDA"
    ]
    times, last = [], 0.0
    for end, start, kernel in sorted(spans):
        times.append((kernel, end - max(start, last)))
        last = end
    return times


def quantizer_share(times: list[tuple[str, float]]) -> float:
    """Of the kernels' time, that of quantisers which do nothing else."""
    alone = tuple(f"scalemm_{name}" for name in ("cast", "clear", "measure", "finish"))
    return sum(t for kernel, t in times if kernel.startswith(alone)) / sum(t for _, t in times)


def print_kernels(times: list[tuple[str, float]], blocks: int) -> None:
    """A kernel that runs several times in a block gets a figure for each."""
    by_name = collections.defaultdict(list)
    for kernel, each in times:
        by_name[kernel].append(each)
    for kernel, seen in by_name.items():
        if (count := len(seen) // blocks) and len(seen) % blocks == 0:
            medians = (f"{statistics.median(seen[i::count]):.1f}" for i in range(count))
            print(f"    {kernel[:70]:70}", *medians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["e4m3:row", "e4m3:128x128", "nvfp4/bf16", "int4:1x128"]
    parser.add_argument("--formats", nargs="+", default=usual)
    parser.add_argument("--blocks", type=int, default=32)
    parser.add_argument("--kernels", action="store_true", help="list a block's kernels, in us")
    options = parser.parse_args()
    if not torch.cuda.is_available() or options.blocks < 1:
        parser.error("it needs a GPU, and one block or more")
    spawn = multiprocessing.get_context("spawn")
    workers = {format: ProcessPoolExecutor(1, spawn) for format in ["bf16", *options.formats]}
    started = [worker.submit(prepare, format, options.blocks) for format, worker in workers.items()]
    gpu, *_ = [each.result() for each in started]

    samples, order = collections.defaultdict(list), list(workers)
    for name in STEPS:
        for _ in range(ROUNDS):
            for format in order:
                samples[format, name].append(workers[format].submit(milliseconds, name).result())
            order.reverse()
    times = {key: statistics.median(seen) for key, seen in samples.items()}
    print(f"{gpu}, milliseconds a step (bf16's time over it)")
    print(f"{'':16}", *(f"{name:>20}" for name in STEPS), " its quantisers")
    for format, worker in workers.items():
        cells = (
            f"{times[format, n]:.2f} ({times['bf16', n] / times[format, n]:.2f})" for n in STEPS
        )
        share = quantizer_share(worker.submit(kernel_times, list(STEPS)[-1]).result())
        print(f"{format:16}", *(f"{cell:>20}" for cell in cells), f"{share:15.1%}", flush=True)
    for format, worker in workers.items():
        for name in list(STEPS)[1:] if options.kernels else ():
            print(f"{format}, {name}", flush=True)
            print_kernels(worker.submit(kernel_times, name).result(), options.blocks)
        worker.shutdown(wait=False)


if __name__ == "__main__":
    main()
