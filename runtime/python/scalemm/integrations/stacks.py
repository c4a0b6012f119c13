"""Stacks a checkpoint's experts, or a rank's share of them, as `nn.Experts` holds them."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Error
from .._tensor import wrap
from ..nn.experts import PROJECTIONS, Experts
from ..nn.packing import with_layout
from ..ops.formats import FORMATS, cdiv
from ..ops.operand import Operand
from ..ops.routing import Gating
from ..ops.stack import build_stack, map_parts
from . import slices
from .stored import Stored

# The gate, up and down projections of experts that are stored one by one.
_WORDS = ("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")


def words_of(prefix: str, names: Collection[str], suffix: str = "") -> tuple[str, str, str] | None:
    return next((words for words in _WORDS if f"{prefix}.0.{words[0]}{suffix}" in names), None)


class StoredExperts:
    """The quantised layers under `prefix`. `sizes` are the model's E, H and I."""

    def __init__(self, stored: Stored, prefix: str, sizes: tuple[int, int, int]) -> None:
        self._stored, self.prefix, self._sizes = stored, prefix, sizes
        count, hidden, inner = sizes
        found = [name for name in stored.layers if name.startswith(f"{prefix}.")]
        stored.check(found)
        self.words = words_of(prefix, stored.layers)
        if self.words:
            shapes = (inner, hidden, None), (inner, hidden, None), (hidden, inner, None)
            pairs = list(zip(self.words, shapes, strict=True))
            expected: Any = {f"{prefix}.{e}.{w}": shape for e in range(count) for w, shape in pairs}
        else:
            stacked = (2 * inner, hidden, count), (hidden, inner, count)
            expected = {f"{prefix}.{w}": s for w, s in zip(PROJECTIONS, stacked, strict=True)}
        for name in (*expected, *found):
            info = stored.layers.get(name)
            shape = info and (info.out_features, info.in_features, info.experts)
            if shape != expected.get(name):
                raise Error(
                    f"{name!r} has (outputs, inputs, stacked experts) of {shape}, but the model's "
                    f"config asks for {expected.get(name)}; all its experts must be quantised"
                )
        self.names = list(expected)

    def _load(self, expert: int, down: bool) -> list[Any]:
        if not self.words:
            return [self._stored.load(f"{self.prefix}.{PROJECTIONS[down]}", expert)]
        words = self.words[2:] if down else self.words[:2]
        return [self._stored.load(f"{self.prefix}.{expert}.{word}") for word in words]

    def _span(self, unit: int, rank: int, ranks: int) -> tuple[int, int]:
        """Any split of the intermediate size gives the same sum, so ranks get whole blocks."""
        inner = self._sizes[2]
        blocks = cdiv(inner, unit)
        if blocks < ranks:
            raise Error(
                f"the {inner} intermediate values of {self.prefix} are {blocks} blocks, too few "
                f"for {ranks} ranks; give --enable-expert-parallel"
            )
        return rank * blocks // ranks * unit, min((rank + 1) * blocks // ranks * unit, inner)

    def read(
        self,
        experts: Sequence[int],
        gating: Gating,
        device: torch.device,
        dtype: torch.dtype,
        rank: int = 0,
        ranks: int = 1,
    ) -> Any:
        """A module of those `experts`. With several `ranks`, their results are to be summed."""
        first, inner = self._load(experts[0], True)[0], self._sizes[2]
        unit = math.lcm(slices.Piece.of(first).k_unit, FORMATS[first.format].block_rows or 1)
        start, end = self._span(unit, rank, ranks)
        own = torch.arange(start, end)
        rows = (
            torch.arange(2 * start, 2 * end)
            if gating.interleaved
            else torch.cat([own, inner + own])
        )
        biases: list[list[Tensor]] = [[], []]
        input_scales: list[list[Tensor]] = [[], []]

        def matrix(index: int, down: bool) -> Operand:
            layers = self._load(experts[index], down)
            for layer in layers:
                _check_alike(self.prefix, layer, first)
                if layer.input_scale is not None:
                    input_scales[down].append(layer.input_scale)
            if layers[0].bias is not None:
                bias = torch.cat([layer.bias for layer in layers])
                biases[down].append(bias * (rank == 0) if down else bias[rows])
            weights = [map_parts(lambda t: t.to(device), slices.Piece.of(x).weight) for x in layers]
            weight = slices.take_columns(weights[0], start, end) if down else _join(weights, rows)
            return with_layout(weight, FORMATS[weight.format].narrow)

        gate_up = build_stack(len(experts), lambda index: matrix(index, False))
        down = build_stack(len(experts), lambda index: matrix(index, True))
        gate_up_bias, down_bias = (torch.stack(b).to(device, dtype) if b else None for b in biases)
        # A product has one for all its experts. The largest clips nothing that theirs would keep.
        first_scale, second_scale = (
            torch.stack(scales).max().to(device) if scales else None for scales in input_scales
        )
        return Experts.from_quantized(
            wrap(_with_one_global_scale(gate_up), dtype),
            wrap(down, dtype),
            gate_up_bias=gate_up_bias,
            down_bias=down_bias,
            input_format=first.input_format,
            gate_up_input_scale=first_scale,
            down_input_scale=second_scale,
            **gating._asdict(),
        )


def _check_alike(prefix: str, layer: Any, first: Any) -> None:
    if layer._buffers.get("input_order") is not None:
        raise Error(f"{prefix} has experts in act-order; use a checkpoint without it")
    found, expected = (
        (each.format, each.input_format, each._scale_dtype, each._has_second)
        for each in (layer, first)
    )
    if (layer.input_scale is None) != (first.input_scale is None):
        raise Error(f"only some experts of {prefix} have a static input scale, but all must")
    if found != expected:
        raise Error(f"{prefix} has experts of {found} and of {expected}, but needs one format")


def _join(weights: list[Operand], rows: Tensor) -> Operand:
    """Those rows of gate and up. Its format follows from sizes alone, so all experts share it."""
    format, rows = FORMATS[weights[0].format], rows.to(weights[0].data.device)
    runs = [rows] if len(weights) == 1 else [rows[: len(rows) // 2]] * 2
    taken = [slices.take_rows(weight, run) for weight, run in zip(weights, runs, strict=True)]
    joined = slices.join_rows(taken, taken[0].format)
    if format.scaling == "nv" and joined.second is not None:
        seconds: Any = [weight.second for weight in weights]
        spread = [second.reshape(1, 1).expand(len(runs[0]), 1) for second in seconds]
        return joined._replace(second=torch.cat(spread))
    # Gate and up may each have a tensor's scale, or end inside a block.
    if format.block_rows > 1 and len(rows) // 2 % format.block_rows == 0:
        if len(weights[0].data) * len(weights) // 2 % format.block_rows == 0:
            return joined._replace(scale=joined.scale[:: format.block_rows], format=format.name)
    return joined


def _with_one_global_scale(stack: Operand) -> Operand:
    """For each expert, if its gate and up share one."""
    second = stack.second
    if second is None or FORMATS[stack.format].integer or not (second == second[:, :1]).all():
        return stack
    return stack._replace(second=second[:, 0, 0].contiguous())
