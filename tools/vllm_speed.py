"""Times vLLM with --quantization scalemm beside vLLM's own kernels, on the same random models.

    python tools/vllm_speed.py FOLDER [--cases dense/fp8-blocks experts/mxfp4] [--engine JSON]

It needs vLLM and a GPU, and keeps the models and the engines' logs in FOLDER. All engines start at
once, and then take turns. Each case is set against the fastest of vLLM's that started.
"""

import argparse
import collections
import importlib
import json
import multiprocessing
import os
import pathlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import random_checkpoint
import torch

# With the default depth, these fit 80 GB. With fewer blocks, decoding would wait for the host.
CASES = ["dense/fp8-rows", "dense/nvfp4", "dense/int4", "experts/fp8-blocks"]
ENGINES: dict[str, dict[str, Any]] = {
    "scalemm": {"quantization": "scalemm"},
    "default": {},
    "humming": {"linear_backend": "humming", "moe_backend": "humming"},
}
# The batch, each prompt's tokens, and the new ones.
LOADS = {"decode 1": (1, 32, 96), "decode 32": (32, 1, 96), "prefill": (4, 1024, 1)}
OPTIONS = {
    "skip_tokenizer_init": True,
    "enable_prefix_caching": False,
    "max_model_len": 1088,
    "max_num_seqs": 32,
    "max_num_batched_tokens": 4096,
    "kv_cache_memory_bytes": 448 << 20,
    "gpu_memory_utilization": 0.02,
    "compilation_config": {"cudagraph_capture_sizes": [1, 32]},
}


def print_kernels(load: str, events: Any) -> None:
    """A kernel may start early and wait, so its time counts from the end of the one before."""
    times, last = collections.Counter[str](), 0
    kernels = (event for event in events if event.device_type.name == "CUDA")
    for kernel in sorted(kernels, key=lambda kernel: kernel.time_range.end):
        times[kernel.name[:90]] += kernel.time_range.end - max(kernel.time_range.start, last)
        last = kernel.time_range.end
    for name, spent in [("all", times.total()), *times.most_common(14)]:
        print(f"{load}: {spent:8.0f} us {name}", flush=True)


def serve(pipe: Any, folder: pathlib.Path, log: pathlib.Path, options: dict[str, Any]) -> None:
    """An engine's process. It answers the name of a load with its tokens a second."""
    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    vllm = importlib.import_module("vllm")
    start_engine = vllm.LLM
    pipe.recv()  # The model has been written.
    engine = start_engine(str(folder), **options)

    def generate(batch: int, length: int, new: int, **more: Any) -> Any:
        tokens = torch.randint(32000, (batch, length), generator=torch.manual_seed(0)).tolist()
        more |= {"temperature": 0, "ignore_eos": True, "detokenize": False}
        prompts = [{"prompt_token_ids": row} for row in tokens]
        return engine.generate(prompts, vllm.SamplingParams(max_tokens=new, **more), use_tqdm=False)

    for load in LOADS.values():
        generate(*load)
    chances = generate(1, 32, 1, prompt_logprobs=0)[0].prompt_logprobs[1:]
    pipe.send([next(iter(each.values())).logprob for each in chances])
    while name := pipe.recv():
        if name == "profile":
            for name, load in LOADS.items():
                with torch.profiler.profile() as profile:
                    generate(*load[:2], min(load[2], 10))
                print_kernels(name, profile.events())
            pipe.send(None)
            continue
        batch, length, new = LOADS[name]
        start = time.perf_counter()
        generate(batch, length, new)
        pipe.send(batch * (length if new == 1 else new) / (time.perf_counter() - start))


def ask(pipe: Any, request: str) -> Any:
    pipe.send(request)
    return pipe.recv()


def report(case: str, pipes: dict[str, Any], chances: dict[str, Any], rounds: int) -> list[float]:
    ratios = []
    for load in LOADS:
        turns = [{name: ask(pipe, load) for name, pipe in pipes.items()} for _ in range(rounds)]
        speeds = {name: statistics.median(turn[name] for turn in turns) for name in pipes}
        ratios.append(speeds["scalemm"] / max(speeds[name] for name in pipes if name != "scalemm"))
        cells = (f"{speeds[name]:10.0f}" if name in speeds else f"{'-':>10}" for name in ENGINES)
        print(f"{case:20}{load:10}", *cells, f"{ratios[-1]:7.2f}", flush=True)
    ours, theirs = (torch.tensor(chances[name]) for name in list(pipes)[:2])
    print(
        f"{case:20}log-probabilities differ by {(ours - theirs).std() / theirs.std():.1%}",
        flush=True,
    )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--dense-blocks", type=int, default=24)
    parser.add_argument("--experts-blocks", type=int, default=20)
    parser.add_argument("--humming", nargs="*", default=["dense/nvfp4"], help="cases that try it")
    parser.add_argument("--engine", type=json.loads, default={}, help="more of vLLM's options")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--patience", type=float, default=900, help="seconds for all to start")
    parser.add_argument("--profile", action="store_true", help="add kernels' times to the logs")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    context, deadline = multiprocessing.get_context("spawn"), time.time() + options.patience

    def start(case: str) -> dict[str, Any]:
        model, format = case.split("/")
        blocks = getattr(options, f"{model}_blocks")
        folder, pipes = options.folder / f"{model}-{format}-{blocks}", {}
        for name, own in ENGINES.items():
            if name != "humming" or case in options.humming:
                pipes[name], theirs = context.Pipe()
                log = options.folder / f"{model}-{format}-{name}.log"
                arguments = theirs, folder, log, OPTIONS | own | options.engine
                context.Process(target=serve, name=f"{case} {name}", args=arguments).start()
                theirs.close()
        if not (folder / "config.json").exists():
            random_checkpoint.write(folder, model, format, blocks)
        for pipe in pipes.values():
            pipe.send("start")
        return pipes

    with ThreadPoolExecutor(len(options.cases)) as threads:
        engines = dict(zip(options.cases, threads.map(start, options.cases), strict=True))
    torch.cuda.empty_cache()
    chances: dict[str, dict[str, Any]] = {case: {} for case in engines}
    for case, pipes in engines.items():
        for name, pipe in list(pipes.items()):
            try:
                if not pipe.poll(max(deadline - time.time(), 0)):
                    raise EOFError
                chances[case][name] = pipe.recv()
            except EOFError:
                print(f"{case}: {name} did not start; see its log", flush=True)
                del pipes[name]
    # A latecomer would disturb the timing.
    for process in context.active_children():
        if process.name not in {f"{case} {name}" for case in engines for name in engines[case]}:
            process.kill()
    print(f"{torch.cuda.get_device_name()}, tokens a second")
    print(f"{'':30}", *(f"{name:>10}" for name in ENGINES), "  ratio")
    ratios = []
    for case, pipes in engines.items():
        if "scalemm" in pipes and len(pipes) > 1:
            ratios += report(case, pipes, chances[case], options.rounds)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(
            f"{len(ratios)} cases: geometric mean {mean:.3f}, least {min(ratios):.3f}", flush=True
        )
    for pipes in engines.values() if options.profile else ():
        for pipe in pipes.values():
            ask(pipe, "profile")
    for process in context.active_children():
        process.kill()
    if len(ratios) < len(engines) * len(LOADS):
        raise SystemExit("some cases were not measured")


if __name__ == "__main__":
    main()
