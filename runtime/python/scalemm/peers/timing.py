"""Times scalemm beside another library, by the method of `scalemm bench` and with its report."""

import argparse
import concurrent.futures
import csv
import importlib.util
import itertools
import json
import math
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

ROTATION_BYTES = 200e6
DECODE_ROWS = 128
SAMPLE_MICROSECONDS = 5000
# Rounding to bf16 alone gives about 0.002.
TOLERANCE = 0.005


class Shape(NamedTuple):
    group: str
    m: int
    n: int
    k: int


class Contender(NamedTuple):
    """A call for each copy of the inputs, and the relative error of the last one's result."""

    calls: list[Callable[[], Tensor]]
    error: Callable[[Tensor], float]
    tolerance: float = TOLERANCE


# From a shape, a pair and a number of copies to the contenders by kind. Ours is "default".
Prepare = Callable[[Shape, tuple[str, str], int], dict[str, Callable[[], Contender]]]


def sample(matrix: Tensor) -> Tensor:
    """The rows that are checked."""
    return torch.linspace(0, len(matrix) - 1, min(len(matrix), 256), device=matrix.device).long()


def capture(contender: Contender, repeats: int, other: Tensor | None) -> torch.cuda.CUDAGraph:
    """A tiny kernel works on `other` between two calls, as in a model that decodes."""
    contender.calls[0]()
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
        graph.capture_begin()
        try:
            for call in contender.calls * repeats:
                d = call()
                if other is not None:
                    other.add_(1)
        finally:
            graph.capture_end()
    d.fill_(math.nan)
    graph.replay()
    error = contender.error(d)
    if not error < (tolerance := contender.tolerance):
        raise RuntimeError(f"its relative error is {error:.2g}, expected below {tolerance}")
    return graph


def microseconds(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    start, end = (torch.cuda.Event(True) for _ in range(2))  # type: ignore[no-untyped-call]
    # This one gets the host ahead of the GPU.
    graph.replay()
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return 1000 * float(start.elapsed_time(end)) / replays


def compare(
    makers: dict[str, Callable[[], Contender]],
    repeats: int,
    other: Tensor | None,
    rounds: int,
    sample_microseconds: float = SAMPLE_MICROSECONDS,
) -> list[dict[str, Any]]:
    """The median time of a call of each contender. They take turns."""
    timings: dict[str, dict[str, Any]] = {}
    graphs = []
    for kind, make in makers.items():
        timings[kind] = {"kind": kind, "rank": 1, "us": None, "samples_us": [], "error": ""}
        try:
            contender = make()
            graph = capture(contender, repeats, other)
        except (RuntimeError, AssertionError, ValueError) as error:
            timings[kind]["error"] = repr(error)
            continue
        replays = math.ceil(sample_microseconds / microseconds(graph, 1))
        graphs.append((kind, graph, replays, contender))
    for _ in range(rounds):
        for kind, graph, replays, contender in graphs:
            samples = timings[kind]["samples_us"]
            samples.append(microseconds(graph, replays) / (len(contender.calls) * repeats))
            timings[kind]["us"] = statistics.median(samples)
        graphs.reverse()
    return list(timings.values())


@torch.no_grad()
def measure(prepare: Prepare, shape: Shape, pair: tuple[str, str], rounds: int) -> dict[str, Any]:
    a_bytes, b_bytes = ({"bf16": 2, "e2m1": 0.5, "int4": 0.5}.get(x[:4], 1) for x in pair)
    size = (shape.m * a_bytes + shape.n * b_bytes) * shape.k
    copies = min(int(ROTATION_BYTES / size) + 2, 1024)
    # A longer graph hides the pause between two replays.
    repeats = math.ceil(24 / copies) if 2 * math.prod(shape[1:]) * copies < 1e12 else 1
    other = torch.zeros(1, device="cuda") if shape.m <= DECODE_ROWS else None
    timings = compare(prepare(shape, pair, copies), repeats, other, rounds)
    return shape._asdict() | {"a": pair[0], "b": pair[1], "timings": timings}


@torch.no_grad()
def compile_all(prepare: Prepare, case: tuple[Shape, tuple[str, str]]) -> None:
    """Fills the libraries' caches. `measure` meets any refusal again, and reports it."""
    for make in prepare(*case, 1).values():
        try:
            make().calls[0]()
        except (RuntimeError, AssertionError, ValueError):
            continue
    torch.cuda.empty_cache()


def read_shapes(path: str) -> list[Shape]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            shapes = [
                Shape(row.get("group", "custom"), int(row["m"]), int(row["n"]), int(row["k"]))
                for row in csv.DictReader(file)
            ]
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise argparse.ArgumentTypeError(
            f"{error!r}; expected the output of `scalemm bench --list`"
        ) from error
    if not shapes or any(min(shape[1:]) < 1 for shape in shapes):
        raise argparse.ArgumentTypeError("expected one shape or more, with no size below 1")
    return shapes


def main(about: str, module: str, pairs: Sequence[tuple[str, str]], prepare: Prepare) -> None:
    """`module` is the peer's."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shapes", type=read_shapes, metavar="SHAPES.csv")
    parser.add_argument("--rounds", type=int, default=6, help="samples of each kernel (default 6)")
    parser.add_argument(
        "--jobs", type=int, default=min(16, os.cpu_count() or 1), help="processes that compile"
    )
    options = parser.parse_args()
    if min(options.rounds, options.jobs) < 1:
        parser.error("--rounds and --jobs must be at least 1")
    if not torch.cuda.is_available() or not importlib.util.find_spec(module):
        sys.exit(f"{parser.prog}: error: it needs a GPU, and the package {module}")
    cases = list(itertools.product(options.shapes, pairs))
    if options.jobs > 1:
        spawn = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(options.jobs, spawn) as pool:
            list(pool.map(compile_all, itertools.repeat(prepare), cases))
    results = []
    for case in cases:
        results.append(measure(prepare, *case, options.rounds))
        torch.cuda.empty_cache()
    report = {"version": 1, "gpu": torch.cuda.get_device_name(), "fast_accum": False}
    print(json.dumps(report | {"results": results}))
    if failed := sum(result["timings"][0]["us"] is None for result in results):
        sys.exit(f"{parser.prog}: error: {failed} of scalemm's calls gave no time; see the report")
