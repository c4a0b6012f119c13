"""Times scalemm._scaled_mm beside an installed DeepGEMM, on 1x128 x 128x128 scaling.

scalemm bench --draw 160 --seed 7 --list -o shapes.csv
python -m scalemm.peers.deepgemm shapes.csv > deepgemm.json
"""

import functools
import importlib
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import scalemm

from .timing import Contender, Shape, main, sample

BLOCK = 128


class Operands(NamedTuple):
    a: Tensor
    a_scale: Tensor
    b: Tensor
    b_scale: Tensor


def ours(x: Operands) -> Tensor:
    return scalemm._scaled_mm(x.a, x.b.t(), x.a_scale, x.b_scale.t(), out_dtype=torch.bfloat16)


def theirs(x: Operands) -> Tensor:
    peer = importlib.import_module("deep_gemm")
    peer.set_pdl(True)
    d = x.a.new_empty(len(x.a), len(x.b), dtype=torch.bfloat16)
    peer.fp8_gemm_nt((x.a, x.a_scale), (x.b, x.b_scale), d)
    return d


def draw(shape: Shape) -> Operands:
    def elements(rows: int) -> Tensor:
        normal = torch.randn(rows, shape.k, device="cuda", dtype=torch.bfloat16)
        return normal.mul_(128).clamp_(-448, 448).to(torch.float8_e4m3fn)

    def scales(rows: int, columns: int) -> Tensor:
        return (torch.rand(rows, columns, device="cuda") + 0.5) / 128

    blocks = math.ceil(shape.k / BLOCK)
    # In any other layout, DeepGEMM first transposes A's scales with a kernel of its own.
    a_scale = scales(blocks, 4 * math.ceil(shape.m / 4))[:, : shape.m].t()
    b_scale = scales(math.ceil(shape.n / BLOCK), blocks)
    return Operands(elements(shape.m), a_scale, elements(shape.n), b_scale)


def relative_error(x: Operands, d: Tensor) -> float:
    """Against float64, on a sample of the rows and columns."""

    def real(data: Tensor, scale: Tensor, block_rows: int) -> tuple[Tensor, Tensor]:
        rows = sample(data)
        wide = scale[rows // block_rows].repeat_interleave(BLOCK, 1)[:, : data.shape[1]]
        return rows, data.view(torch.uint8)[rows].view(data.dtype).double() * wide

    (rows, a), (columns, b) = real(x.a, x.a_scale, 1), real(x.b, x.b_scale, BLOCK)
    expected = a @ b.t()
    return float((d[rows][:, columns] - expected).norm() / expected.norm())


def prepare(shape: Shape, _: tuple[str, str], copies: int) -> dict[str, Callable[[], Contender]]:
    inputs = [draw(shape) for _ in range(copies)]

    def enter(gemm: Callable[[Operands], Tensor]) -> Contender:
        calls: list[Callable[[], Tensor]] = [functools.partial(gemm, x) for x in inputs]
        return Contender(calls, functools.partial(relative_error, inputs[-1]))

    return {"default": lambda: enter(ours), "deepgemm": lambda: enter(theirs)}


if __name__ == "__main__":
    main(__doc__, "deep_gemm", [("e4m3:1x128", "e4m3:128x128")], prepare)
