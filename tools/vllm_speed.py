"""Times vLLM with --quantization scalemm beside vLLM's own kernels, on the same random models.

    python tools/vllm_speed.py FOLDER [--cases dense/fp8-blocks experts/mxfp4] [--engine JSON]

It needs vLLM and a GPU, and keeps the models and the engines' logs in FOLDER. The dense models'
engines start at once and then take turns, and after them the experts'. Each case is set against
the fastest of vLLM's that started.
"""

import argparse
import collections
import contextlib
import functools
import importlib
import json
import multiprocessing
import os
import pathlib
import statistics
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import random_checkpoint
import torch
from torch.profiler import ProfilerActivity, profile

CASES = ["dense/fp8-rows", "dense/nvfp4", "dense/int4", "experts/fp8-blocks"]
# Each kind's engines must fit 80 GB together. With fewer blocks, decoding waits for the host.
BLOCKS = {"dense": 32, "experts": 26}
_BOTH: dict[str, dict[str, Any]] = {"scalemm": {"quantization": "scalemm"}, "default": {}}
ENGINES = {
    "dense": _BOTH | {"humming": {"linear_backend": "humming"}},
    "experts": _BOTH | {name: {"moe_backend": name} for name in ("humming", "deep_gemm")},
}
# The batch, each prompt's tokens, and the new ones.
LOADS = {"decode 1": (1, 32, 96), "decode 32": (32, 1, 96), "prefill": (4, 1024, 1)}
OPTIONS = {
    "skip_tokenizer_init": True,
    "enable_prefix_caching": False,
    "max_model_len": 1088,
    "max_num_seqs": 32,
    "max_num_batched_tokens": 4096,
    "kv_cache_memory_bytes": 608 << 20,
    "gpu_memory_utilization": 0.02,
    "compilation_config": {"cudagraph_capture_sizes": [1, 32]},
}


def print_kernels(load: str, events: Any) -> float:
    """Returns their total. One may start early and wait, so it counts from the last one's end."""
    times, last = collections.Counter[str](), 0
    kernels = (event for event in events if event.device_type.name == "CUDA")
    for kernel in sorted(kernels, key=lambda kernel: kernel.time_range.end):
        times[kernel.name[:90]] += kernel.time_range.end - max(kernel.time_range.start, last)
        last = kernel.time_range.end
    for name, spent in [("all", times.total()), *times.most_common(14)]:
        print(f"{load}: {spent:8.0f} us {name}", flush=True)
    return times.total()


def take_quietest(cores: set[int]) -> None:
    """Pins this thread. Decoding can wait for it, and a core with a busy sibling is far slower."""

    def seconds_on(core: int) -> float:
        os.sched_setaffinity(0, {core})
        return timeit.timeit("sorted(map(str, range(100)))", number=30)

    os.sched_setaffinity(0, {min(cores, key=seconds_on)})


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

    @functools.cache
    def draw(batch: int, length: int) -> Any:
        return torch.randint(32000, (batch, length), generator=torch.manual_seed(0)).tolist()

    def generate(batch: int, length: int, new: int, **more: Any) -> Any:
        more |= {"temperature": 0, "ignore_eos": True, "detokenize": False}
        prompts = [{"prompt_token_ids": row} for row in draw(batch, length)]
        return engine.generate(prompts, vllm.SamplingParams(max_tokens=new, **more), use_tqdm=False)

    for load in LOADS.values():
        generate(*load)
    chances = generate(1, 32, 1, prompt_logprobs=0)[0].prompt_logprobs[1:]
    pipe.send([next(iter(each.values())).logprob for each in chances])
    cores = os.sched_getaffinity(0)
    while request := pipe.recv():
        action, name = request
        batch, length, new = LOADS[name]
        os.sched_setaffinity(0, cores)
        if action == "profile":
            with profile(activities=[ProfilerActivity.CUDA]) as recorded:
                generate(batch, length, min(new, 10))
            pipe.send(print_kernels(name, recorded.events()))
        else:
            take_quietest(cores)
            start = time.perf_counter()
            generate(batch, length, new)
            speed = batch * (length if new == 1 else new) / (time.perf_counter() - start)
            print(f"{name}: {speed:.0f} tokens a second", flush=True)
            pipe.send(speed)


class Engine:
    """Its process imports vLLM at once, and loads the model when it is sent anything."""

    def __init__(self, folder: pathlib.Path, log: pathlib.Path, options: dict[str, Any]) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, folder, log, options))
        self._process.start()
        theirs.close()

    def load(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.pipe.send("start")

    def is_up(self, deadline: float) -> bool:
        with contextlib.suppress(EOFError, ConnectionResetError):
            if self.pipe.poll(max(deadline - time.time(), 0)):
                self.chances = torch.tensor(self.pipe.recv())
                return True
        return False

    def ask(self, action: str, load: str) -> float:
        self.pipe.send((action, load))
        return float(self.pipe.recv())

    def end(self) -> None:
        """Waits, since the driver holds up other engines while it frees this one's memory."""
        self._process.kill()
        self._process.join()


def report(case: str, engines: dict[str, Engine], options: Any) -> list[float]:
    ratios, names = [], list(engines)
    for load in LOADS:
        turns = collections.defaultdict(list)
        for turn in range(options.rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                turns[name].append(engines[name].ask("time", load))
        speeds = {name: statistics.median(turns[name]) for name in names}
        best = max(names[1:], key=speeds.__getitem__)
        ratios.append(speeds["scalemm"] / speeds[best])
        spread = max((max(turns[n]) - min(turns[n])) / speeds[n] for n in ("scalemm", best))
        cells = (f"{name} {speed:.0f}" for name, speed in speeds.items())
        print(f"{case:20}{load:10} {ratios[-1]:.3f}, spread {spread:.1%}: {', '.join(cells)}")
    ours = engines["scalemm"].chances
    for name in names[1:]:
        difference = (ours - engines[name].chances).std() / engines[name].chances.std()
        print(f"{case:20}log-probabilities differ from {name}'s by {difference:.1%}", flush=True)
    return ratios


def report_kernels(case: str, engines: dict[str, Engine]) -> None:
    for load in LOADS:
        ours, *theirs = (engine.ask("profile", load) for engine in engines.values())
        print(f"{case:20}{load:10} {min(theirs) / ours:.3f} by GPU time", flush=True)


def measure(cases: dict[str, dict[str, Engine]], options: Any) -> list[float]:
    """Starts these cases' engines, times them and ends them."""
    deadline, ratios = time.time() + options.patience, []
    for engines in cases.values():
        for engine in engines.values():
            engine.load()
    # Otherwise the models could be written back to disk during the timing.
    os.sync()
    for case, engines in cases.items():
        for name in [name for name, engine in engines.items() if not engine.is_up(deadline)]:
            print(f"{case}: {name} did not start; see its log", flush=True)
            engines.pop(name).end()
    compared = {case: each for case, each in cases.items() if "scalemm" in each and len(each) > 1}
    for case, engines in compared.items():
        ratios += report(case, engines, options)
    for case, engines in compared.items() if options.profile else ():
        report_kernels(case, engines)
    for engines in cases.values():
        for engine in engines.values():
            engine.end()
    return ratios


def main() -> None:
    known = [f"{model}/{format}" for model in BLOCKS for format in random_checkpoint.FORMATS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--cases", nargs="+", default=CASES)
    for model, blocks in BLOCKS.items():
        parser.add_argument(f"--{model}-blocks", type=int, default=blocks)
    parser.add_argument("--humming", nargs="*", default=known, help="cases that try it (all)")
    parser.add_argument("--engine", type=json.loads, default={}, help="more of vLLM's options")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--patience", type=float, default=900, help="seconds for all to start")
    parser.add_argument("--profile", action="store_true", help="add kernels' times to the logs")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(known):
        parser.error(f"{min(unknown)} is no case; choose from {', '.join(known)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    kinds: dict[str, dict[str, dict[str, Engine]]] = collections.defaultdict(dict)

    def prepare(case: str) -> dict[str, Engine]:
        model, format = case.split("/")
        blocks = getattr(options, f"{model}_blocks")
        folder, engines = options.folder / f"{model}-{format}-{blocks}", {}
        left_out = {
            "humming": case not in options.humming,
            "deep_gemm": format != "fp8-blocks",
        }
        for name, own in ENGINES[model].items():
            if not left_out.get(name):
                log = options.folder / f"{model}-{format}-{name}.log"
                engines[name] = Engine(folder, log, OPTIONS | own | options.engine)
        if not (folder / "config.json").exists():
            random_checkpoint.write(folder, model, format, blocks)
        return engines

    try:
        with ThreadPoolExecutor(len(options.cases)) as threads:
            prepared = list(threads.map(prepare, options.cases))
        for case, engines in zip(options.cases, prepared, strict=True):
            kinds[case.split("/")[0]][case] = engines
        torch.cuda.empty_cache()
        print(f"{torch.cuda.get_device_name()}: the ratio, and tokens a second", flush=True)
        ratios = [ratio for cases in kinds.values() for ratio in measure(cases, options)]
    finally:
        for process in multiprocessing.active_children():
            process.kill()
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{len(ratios)} cases: geometric mean {mean:.3f}, least {min(ratios):.3f}")
    if len(ratios) < len(options.cases) * len(LOADS):
        raise SystemExit("some cases were not measured")


if __name__ == "__main__":
    main()
