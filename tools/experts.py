#!/usr/bin/env python3
"""Times scalemm's experts beside those of an installed DeepGEMM, Humming and vLLM.

tools/experts.py --compile-only
tools/experts.py --json experts.json

"product" is the grouped gate/up product of rows that are already sorted and quantised. "layer" is
the whole of scalemm.moe. A ratio is the best peer's time over scalemm's, in microseconds.
"""

import argparse
import collections
import concurrent.futures
import functools
import itertools
import json
import math
import multiprocessing
import os
import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from expert_cases import FORMATS, MODELS, Case, Layer
from expert_peers import Entries, missing, peers, rows_first

import scalemm
from scalemm.peers.timing import DECODE_ROWS, Contender, compare

OURS = "scalemm"
PARTS = "product", "layer"
ROUTINGS = "uniform", "skewed"
GPT_OSS = {"interleaved": True, "limit": 7.0, "slope": 1.702, "offset": 1.0}
SAMPLE_MICROSECONDS = 1500


class Key(NamedTuple):
    part: str
    model: str
    format: str
    tokens: int
    routing: str

    def __str__(self) -> str:
        return "{:7} {:8} {:10} {:5} {:7}".format(*self)


def our_weights(layer: Layer) -> Any:
    """With the scales' layout that `convert` gives."""
    if layer.format == "fp8":
        return layer.gate_up, layer.down
    return layer.keep(OURS, lambda: layer.quantize(swizzled=True))


def our_product(inputs: str, case: Case) -> Contender:
    calls, weight = [], our_weights(case.layer)[0]
    for routing in case.routings:
        layout, ends = routing.sorted(), routing.counts.cumsum(0).int()
        a = case.rows(layout, inputs)
        if inputs.endswith("1x128"):
            a = scalemm.QuantizedTensor(a.data, rows_first(a.scale), inputs)
        calls.append(functools.partial(scalemm.grouped_mm, a, weight, offsets=ends))
    return case.product(calls, layout, inputs)


def our_layer(inputs: str, case: Case) -> Contender:
    gating: dict[str, Any] = GPT_OSS if case.layer.clamped else {}
    gate_up, down = our_weights(case.layer)
    run = functools.partial(scalemm.moe, case.x, gate_up, down, inputs=inputs, **gating)
    return case.whole(lambda routing: run(topk_ids=routing.ids, topk_weights=routing.weights))


def entries(key: Key, options: argparse.Namespace) -> Entries:
    ours = our_layer if key.part == "layer" else our_product
    first, *others = options.fp8_inputs if key.format == "mxfp4-fp8" else FORMATS[key.format][1:]
    names = {OURS: first} | {f"{OURS}/{inputs}": inputs for inputs in others}
    found: Entries = {name: functools.partial(ours, inputs) for name, inputs in names.items()}
    for name, make in peers(key.model, key.format, key.part == "layer").items():
        if re.search(options.peers, name):
            found[name] = make
    return found


def keys_of(model: str, format: str, options: argparse.Namespace) -> list[Key]:
    grid = itertools.product(options.parts, [model], [format], options.tokens, options.routings)
    # One token cannot be skewed.
    return [key for key in map(Key._make, grid) if key.tokens > 1 or key[4] == options.routings[0]]


def first_calls(
    cases: dict[Key, Case], options: argparse.Namespace, only: str | None = None
) -> Iterator[tuple[Key, str, str]]:
    """Compiles or loads each contender's kernels, and yields those that fail, with the reason."""
    for key, case in cases.items():
        for name, make in entries(key, options).items():
            if only not in (None, name):
                continue
            if time.time() > options.deadline and name != OURS:
                yield key, name, "it was not compiled in time"
                continue
            try:
                contender = make(case)
                error = contender.error([call() for call in contender.calls][-1])
                if not error < contender.tolerance:
                    yield key, name, f"its relative error is {error:.2g}"
            # A peer of another version can fail in any way.
            except Exception:
                yield key, name, traceback.format_exc(limit=-2).strip()
            contender = None  # type: ignore[assignment]
            torch.cuda.empty_cache()


def draw_cases(model: str, format: str, options: argparse.Namespace) -> dict[Key, Case]:
    layer = Layer(model, format)
    draw = functools.cache(lambda tokens, routing: Case(layer, tokens, routing == "skewed"))
    return {key: draw(key.tokens, key.routing) for key in keys_of(model, format, options)}


@torch.no_grad()
def compile_one(options: argparse.Namespace, task: tuple[str, str, str]) -> None:
    start, (model, format, name) = time.time(), task
    if start > options.deadline:
        return
    failures = list(first_calls(draw_cases(model, format, options), options, name))
    torch.cuda.empty_cache()
    note = f", {len(failures)} failed, first {failures[0][0]}: {failures[0][2]}" if failures else ""
    print(f"{model} {format} {name}: {time.time() - start:.0f} s{note}", flush=True)


def compile_all(options: argparse.Namespace) -> None:
    layers = list(itertools.product(options.formats, options.models))
    tasks = {
        (model, format, name): None
        for format, model in layers
        for key in keys_of(model, format, options)
        for name in entries(key, options)
    }
    # The slowest to compile go first.
    order = sorted(tasks, key=lambda task: not task[2].startswith(("humming", "deepgemm")))
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, spawn) as pool:
        list(pool.map(functools.partial(compile_one, options), order))


@torch.no_grad()
def work(model: str, format: str, options: argparse.Namespace, parent: Any) -> None:
    """Loads its kernels while the other processes do, and then waits to have the GPU alone."""
    cases = draw_cases(model, format, options)
    failures: dict[Key, dict[str, str]] = collections.defaultdict(dict)
    for key, name, reason in first_calls(cases, options):
        failures[key][name] = reason
    torch.cuda.synchronize()
    parent.send(None)
    parent.recv()
    other = torch.zeros(1, device="cuda")
    for key, case in cases.items():
        makers: dict[str, Callable[[], Contender]] = {
            name: functools.partial(make, case)
            for name, make in entries(key, options).items()
            if name not in failures[key]
        }
        # A longer graph hides the pause between two replays.
        repeats = math.ceil(8 / len(case.routings)) if key.tokens <= DECODE_ROWS else 1
        between = other if key.tokens <= DECODE_ROWS else None
        timings = compare(makers, repeats, between, options.rounds, SAMPLE_MICROSECONDS)
        timings += [{"kind": k, "us": None, "error": why} for k, why in failures[key].items()]
        parent.send((tuple(key), timings))
        torch.cuda.empty_cache()


def receive(pipe: Any) -> Iterator[Any]:
    """Until the process ends, for whatever reason."""
    try:
        while True:
            yield pipe.recv()
    except (EOFError, ConnectionError):
        return


def measure(options: argparse.Namespace) -> Iterator[tuple[Key, list[dict[str, Any]]]]:
    spawn, workers = multiprocessing.get_context("spawn"), []
    for format, model in itertools.product(options.formats, options.models):
        pipe, theirs = spawn.Pipe()
        spawn.Process(target=work, args=(model, format, options, theirs), daemon=True).start()
        theirs.close()
        workers.append((pipe, keys_of(model, format, options)))
    ready = [bool(list(itertools.islice(receive(pipe), 1))) for pipe, _ in workers]
    for (pipe, keys), alive in zip(workers, ready, strict=True):
        if alive:
            pipe.send(None)
            for key, timings in itertools.islice(receive(pipe), len(keys)):
                keys.remove(key)
                yield Key(*key), timings
        for key in keys:
            yield key, [{"kind": OURS, "us": None, "error": "its process ended"}]


def rate(key: Key, timings: list[dict[str, Any]]) -> dict[str, Any]:
    times = {each["kind"]: each["us"] for each in timings if each["us"]}
    theirs = {name: us for name, us in times.items() if not name.startswith(OURS)}
    best = min(theirs, key=theirs.__getitem__, default=None)
    ratio = times[best] / times[OURS] if best and OURS in times else None
    return key._asdict() | {"best_peer": best, "ratio": ratio, "timings": timings}


def summarize(results: list[dict[str, Any]]) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = collections.defaultdict(list)
    for result in results:
        tokens = result["tokens"]
        span = (
            "up to 128" if tokens <= DECODE_ROWS else "from 1024" if tokens >= 1024 else "between"
        )
        if result["ratio"]:
            groups[
                result["part"], result["format"], span if result["part"] == "layer" else "all"
            ] += [result]
    for (part, format, span), rated in sorted(groups.items()):
        mean = statistics.geometric_mean(result["ratio"] for result in rated)
        worst = min(rated, key=lambda result: result["ratio"])
        yield (
            f"{part:7} {format:10} {span:9} {len(rated):2} cases, geometric mean {mean:.3f}, worst "
            "{ratio:.3f} ({model}, {tokens} tokens, {routing}, {best_peer})".format(**worst)
        )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    lists = {"parts": PARTS, "models": MODELS, "formats": FORMATS, "routings": ROUTINGS}
    for name, choices in lists.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    add = parser.add_argument
    add("--tokens", nargs="+", type=int, default=[1, 16, 128, 1024, 8192])
    add("--peers", default="", metavar="REGEX", help="only the peers whose names match")
    add(
        "--fp8-inputs",
        nargs="+",
        default=[FORMATS["mxfp4-fp8"][1]],
        choices=["e4m3:row", "e4m3:1x128", "mxfp8"],
        help="scalemm's activations for mxfp4-fp8; the first is rated (default: the peers')",
    )
    add("--rounds", type=int, default=4, help="samples of each contender (default 4)")
    add("--compile-only", action="store_true", help="fill the caches, on all the cores")
    add("--compile-seconds", type=float, default=math.inf, help="then skip the peers that remain")
    add("--jobs", type=int, default=min(16, os.cpu_count() or 1), help="processes that compile")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="write every sample here")
    options = parser.parse_args()
    if min(options.rounds, options.jobs, *options.tokens) < 1:
        parser.error("--rounds, --jobs and --tokens must be at least 1")
    if not torch.cuda.is_available():
        parser.exit(1, f"{parser.prog}: error: it needs a GPU\n")
    options.deadline = time.time() + options.compile_seconds
    return options


def main() -> None:
    options = parse()
    # The other processes cannot be sent a file.
    report = vars(options).pop("json")
    for name in missing():
        print(f"{name} is not installed, so the peers that need it are skipped")
    if options.compile_only:
        return compile_all(options)
    results = []
    failures: dict[tuple[str, str], list[Key]] = collections.defaultdict(list)
    for key, timings in measure(options):
        results.append(result := rate(key, timings))
        times = (
            f"{t['kind']}={t['us']:.1f}" if t["us"] else f"{t['kind']}=failed" for t in timings
        )
        print(key, f"{result['ratio'] or math.nan:5.2f}", *times, flush=True)
        for timing in timings:
            if timing["error"] and not failures[timing["kind"], timing["error"]]:
                print(f"    {timing['kind']}: {timing['error']}", file=sys.stderr)
            failures[timing["kind"], timing["error"]].append(key)
    gpu = torch.cuda.get_device_name()
    print(gpu, *summarize(results), sep="\n")
    if report:
        json.dump({"version": 1, "gpu": gpu, "results": results}, report)
    if failed := sum(len(keys) for (name, why), keys in failures.items() if name == OURS and why):
        sys.exit(f"{failed} of scalemm's calls gave no time")


if __name__ == "__main__":
    main()
