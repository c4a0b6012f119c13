#!/usr/bin/env python3
"""Compares the main loops of scalemm's Blackwell kernels with CUTLASS's, in SASS. Needs no GPU.

Both sides compute an 8192^3 GEMM with swizzled scales and a row-major bf16 result. CUTLASS's
builders get a large tile and as many stages as fit. scalemm takes its default schedule, and then
CUTLASS's tile if that is another. One ptxas assembles both. A count is that of one turn of the
innermost loop, along the shortest path that does all of its work, so no barrier wait retries.
These are counts, and not timings.
"""

import argparse
import collections
import dataclasses
import hashlib
import importlib.util
import pathlib
import re
import subprocess
import sys
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).resolve().parent.parent
HEADER = ROOT / "test/simulator/calibration/CutlassGemm.h"
# tools/setup.sh puts one here if the toolkit's is too old.
FIXED_PTXAS = ROOT / "build/ptxas/nvidia/cu13/bin/ptxas"
SOURCE = """#include "CutlassGemm.h"
struct Options : Defaults {{
  using LayoutD = RowMajor;
  using D = cutlass::bfloat16_t;
  static constexpr int stages = 0;
}};
using Built = Gemm<{arch}, {element}, {element}, gemm::KernelTmaWarpSpecialized{schedule},
                   Extents<{m}, {n}, {k}>, Extents<{m} / 128, 1>, Options>;
DEFINE_ENTRY(Built)
__device__ int stages = Built::Mainloop::DispatchPolicy::Stages;
"""

MMA = re.compile(r"(UTC)?[HQO]MMA")
LOAD = re.compile(r"UTMALDG")
WORK = re.compile(r"(UTC)?[HQO]MMA|UTMALDG|UBLKCP|UTCCP|UTCBAR|LDS|SYNCS\.ARRIVE")


@dataclasses.dataclass(frozen=True)
class Case:
    arch: str
    name: str
    operand: str
    # The rest is CUTLASS's.
    element: str
    schedule: str
    tile: tuple[int, int, int]


CASES = [
    Case("sm_100a", "FP8", "e4m3:tensor", "E4m3", "2SmSm100", (256, 256, 128)),
    Case("sm_100a", "MXFP8", "mxfp8", "Mx<E4m3>", "2SmMxf8f6f4Sm100", (256, 256, 128)),
    Case("sm_100a", "NVFP4", "nvfp4", "Nv", "2SmNvf4Sm100", (256, 256, 256)),
    Case("sm_120f", "FP8", "e4m3:tensor", "E4m3", "Cooperative", (128, 128, 128)),
    Case("sm_120f", "MXFP8", "mxfp8", "Mx<E4m3>", "Mxf8f6f4Sm120", (128, 128, 128)),
    Case("sm_120f", "NVFP4", "nvfp4", "Nv", "Nvf4Sm120", (128, 128, 128)),
]


class ToolError(Exception):
    pass


@dataclasses.dataclass
class Block:
    opcodes: list[str] = dataclasses.field(default_factory=list)
    successors: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Kernel:
    tile: str
    stages: int
    mma_loop: list[str]
    load_loop: list[str]

    def per_mma(self) -> float:
        return len(self.mma_loop) / count(MMA, self.mma_loop)


def count(pattern: re.Pattern[str], opcodes: list[str]) -> int:
    return sum(bool(pattern.match(opcode)) for opcode in opcodes)


def read_blocks(sass: str) -> list[Block]:
    """The basic blocks of nvdisasm's listing."""
    blocks = [Block()]
    labels: dict[str, int] = {}
    jumps: list[tuple[Block, str]] = []

    def start_block(falls_through: bool) -> None:
        if falls_through:
            blocks[-1].successors.append(len(blocks))
        blocks.append(Block())

    for line in sass.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            start_block(True)
            labels[label[1]] = len(blocks) - 1
        elif match := re.match(r"\s+/\*[0-9a-f]+\*/\s+(@\S+ +)?([\w.]+)(.*);", line):
            guard, opcode, operands = match.groups()
            blocks[-1].opcodes.append(opcode)
            if re.match("BRA|BRX|EXIT|RET", opcode):
                jumps += [(blocks[-1], target) for target in re.findall(r"\.L_\w+", operands)]
                start_block(bool(guard) or (opcode.startswith("BRA") and "," in operands))
    for block, target in jumps:
        block.successors.append(labels[target])
    return blocks


def find_loops(blocks: list[Block]) -> dict[int, set[int]]:
    """The blocks of each natural loop, by its first."""

    def reach(starts: list[int], edges: list[list[int]], avoided: int) -> set[int]:
        seen: set[int] = set()
        while starts:
            if (block := starts.pop()) != avoided and block not in seen:
                seen.add(block)
                starts += edges[block]
        return seen

    forward = [block.successors for block in blocks]
    live = reach([0], forward, -1)
    backward = [[i for i in live if to in forward[i]] for to in range(len(blocks))]
    loops = {}
    for head in live:
        undominated = reach([0], forward, head)
        if latches := [block for block in backward[head] if block not in undominated]:
            loops[head] = reach(latches, backward, head) | {head}
    return loops


def steady_turn(blocks: list[Block], head: int, body: set[int]) -> list[str]:
    def turns(block: int, seen: frozenset[int]) -> Iterator[list[str]]:
        for successor in blocks[block].successors:
            if successor == head:
                yield blocks[block].opcodes
            elif successor in body and successor not in seen:
                for rest in turns(successor, seen | {successor}):
                    yield blocks[block].opcodes + rest

    return min(turns(head, frozenset()), key=lambda turn: (-count(WORK, turn), len(turn)))


def main_loop(blocks: list[Block], pattern: re.Pattern[str]) -> list[str]:
    """One turn of the innermost loop that has the most instructions of a kind."""
    loops = {
        head: body
        for head, body in find_loops(blocks).items()
        if any(count(pattern, blocks[block].opcodes) for block in body)
    }
    turns = [
        steady_turn(blocks, head, body)
        for head, body in loops.items()
        if not any(other < body for other in loops.values())
    ]
    if not turns:
        raise ToolError(f"no loop has an instruction like {pattern.pattern}")
    return max(turns, key=lambda turn: (count(pattern, turn), -len(turn)))


def run(*command: str | pathlib.Path) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from None
    if result.returncode:
        raise ToolError(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout + result.stderr


def package_folder(name: str) -> pathlib.Path:
    package = importlib.util.find_spec(name)
    if not package or not package.submodule_search_locations:
        raise ToolError(f"{name} is missing: pip install -r test/simulator/requirements.txt")
    return pathlib.Path(package.submodule_search_locations[0])


def measure(ptx: pathlib.Path, ptxas: str, tile: str, stages: int) -> Kernel:
    cubin = ptx.with_suffix(".cubin")
    run(ptxas, "-arch", search(r"\.target (sm_\w+)", ptx.read_text()), ptx, "-o", cubin)
    # Triton brings a disassembler, which a small CUDA installation lacks.
    sass = run(package_folder("triton") / "backends/nvidia/bin/nvdisasm", "-c", cubin)
    ptx.with_suffix(".sass").write_text(sass)
    blocks = read_blocks(sass)
    return Kernel(tile, stages, main_loop(blocks, MMA), main_loop(blocks, LOAD))


def search(pattern: str, text: str) -> str:
    if match := re.search(pattern, text):
        return match[1]
    raise ToolError(f"found nothing like '{pattern}' in:\n{text[:2000]}")


def build_theirs(case: Case, options: argparse.Namespace) -> Kernel:
    include = package_folder("cutlass_library") / "source/include"
    m, n, k = case.tile
    source = SOURCE.format(
        arch=f"Sm{case.arch[3:6]}", element=case.element, schedule=case.schedule, m=m, n=n, k=k
    )
    inputs = [source, HEADER.read_text(), (include / "cutlass/version.h").read_text()]
    key = hashlib.sha256("".join([*inputs, run("nvcc", "--version")]).encode()).hexdigest()
    ptx = options.folder / f"cutlass-{case.arch}-{case.name}-{key[:8]}.ptx"
    if not ptx.exists():
        ptx.with_suffix(".cu").write_text(source)
        flags = "-std=c++17 -DNDEBUG --expt-relaxed-constexpr -ptx".split()
        flags += [f"-arch={case.arch[:6]}a", f"-I{include}", f"-I{HEADER.parent}"]
        run("nvcc", *flags, ptx.with_suffix(".cu"), "-o", ptx)
    return measure(
        ptx, options.ptxas, f"{m}x{n}x{k}", int(search(r"stages = (\d+);", ptx.read_text()))
    )


def build_ours(case: Case, options: argparse.Namespace, schedule: str) -> Kernel:
    ptx = options.folder / f"scalemm-{case.arch}-{case.name}{'-alike' if schedule else ''}.ptx"
    flags = f"--arch {case.arch} --a {case.operand} --b {case.operand} --out bf16".split()
    flags += "--m 8192 --n 8192 --k 8192 --explain --emit ptx".split()
    if case.name != "FP8":
        flags += ["--scale-layout", "swizzled"]
    if schedule:
        flags += ["--schedule", schedule]
    text = run(options.scalemm, "compile", *flags, "-o", ptx)
    tile = search(r"mma +(\d+x\d+)", text) + "x" + search(r"K blocks of (\d+)", text)
    return measure(ptx, options.ptxas, tile, int(search(r"stages=(\d+)", text)))


def compare(case: Case, options: argparse.Namespace) -> dict[str, Kernel]:
    m, n, _ = case.tile
    alike = f"tile=128x{n},cluster={m // 128}x1,pair={m // 256},swap=0,split=1"
    kernels = {"CUTLASS": build_theirs(case, options), "scalemm": build_ours(case, options, "")}
    if not kernels["scalemm"].tile.startswith(f"{m}x{n}x"):
        kernels["scalemm, same tile"] = build_ours(case, options, alike)
    return kernels


def print_table(results: dict[Case, dict[str, Kernel]]) -> None:
    print("| Target | Pair | Kernel | Tile | Stages | MMA loop | MMAs | Per MMA | Load loop |")
    print("|---|---|---|---|--:|--:|--:|--:|--:|")
    for case, kernels in results.items():
        for name, kernel in kernels.items():
            excess = kernel.per_mma() / kernels["CUTLASS"].per_mma() - 1
            note = "" if name == "CUTLASS" else f" ({excess:+.0%})"
            print(
                f"| `{case.arch}` | {case.name} | {name} | {kernel.tile} | {kernel.stages} "
                f"| {len(kernel.mma_loop)} | {count(MMA, kernel.mma_loop)} "
                f"| {kernel.per_mma():.2f}{note} | {len(kernel.load_loop)} |"
            )


def print_opcodes(case: Case, kernels: dict[str, Kernel]) -> None:
    print(f"\n{case.arch} {case.name}, one turn of the MMA loop:")
    for name, kernel in kernels.items():
        counts = collections.Counter(opcode.split(".")[0] for opcode in kernel.mma_loop)
        print(f"  {name}:", ", ".join(f"{n} {opcode}" for opcode, n in counts.most_common()))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scalemm", type=pathlib.Path, default=ROOT / "build/bin/scalemm")
    parser.add_argument("--ptxas", default=str(FIXED_PTXAS) if FIXED_PTXAS.exists() else "ptxas")
    parser.add_argument("--arch", choices=sorted({case.arch for case in CASES}))
    parser.add_argument("--opcodes", action="store_true", help="also count each opcode")
    parser.add_argument(
        "--folder",
        type=pathlib.Path,
        default=ROOT / "build/beside-cutlass",
        help="keeps the listings, and CUTLASS's kernels, which take a minute each to compile",
    )
    options = parser.parse_args()
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        cases = [case for case in CASES if options.arch in (None, case.arch)]
        results = {case: compare(case, options) for case in cases}
    except (ToolError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print_table(results)
    if options.opcodes:
        for case, kernels in results.items():
            print_opcodes(case, kernels)
    return 0


if __name__ == "__main__":
    sys.exit(main())
