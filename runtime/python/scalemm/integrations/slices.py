"""Cuts stored weights into a rank's share and joins them into one product, changing no value."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Error
from ..nn.packing import k_multiple, with_layout
from ..ops.formats import FORMATS, cdiv
from ..ops.operand import Operand, extents

# The format that gives each row its own scales, for those that do not.
_BY_ROW = {"tensor": "row", "128x128": "1x128"}


class Piece(NamedTuple):
    """An inference layer without its bias. Its scales are plain, and its K may be padded."""

    weight: Operand
    input_format: str
    input_scale: Tensor | None
    input_order: Tensor | None

    @staticmethod
    def of(layer: Any) -> "Piece":
        weight, order = with_layout(layer._operand(), False), layer._buffers.get("input_order")
        return Piece(weight, layer.input_format, layer.input_scale, order)

    @property
    def k_unit(self) -> int:
        """A cut at a multiple of it splits no block, of the weight or of the input."""
        formats = self.weight.format, self.input_format
        blocks = (FORMATS[name].block_k or 1 for name in formats if name in FORMATS)
        return math.lcm(k_multiple(*formats), *blocks)


def _zero_points(weight: Operand) -> Tensor | None:
    return weight.second if FORMATS[weight.format].integer else None


def take_rows(weight: Operand, rows: Tensor) -> Operand:
    """With scales for each row, so that any rows can be taken and joined."""
    format, zeros = FORMATS[weight.format], _zero_points(weight)
    blocks = rows // format.block_rows if format.block_rows else torch.zeros_like(rows)
    name = f"{format.element}:{_BY_ROW.get(format.scaling, format.scaling)}"
    second = weight.second if zeros is None else zeros.index_select(0, rows)
    data, scale = weight.data.index_select(0, rows), weight.scale.index_select(0, blocks)
    return Operand(data, scale, second, name, False)


def take_columns(weight: Operand, start: int, end: int) -> Operand:
    """`start` begins a block."""
    format, zeros = FORMATS[weight.format], _zero_points(weight)
    size = format.block_k
    blocks = slice(start // size, cdiv(end, size)) if size else slice(None)
    return weight._replace(
        data=weight.data[:, format.bytes_for(start) : format.bytes_for(end)].contiguous(),
        scale=weight.scale[:, blocks].contiguous(),
        second=weight.second if zeros is None else zeros[:, blocks].contiguous(),
    )


def join_rows(weights: Sequence[Operand], stored: str) -> Operand:
    """Results of `take_rows`. It has the `stored` format again if rows still share their scales."""
    first, format = weights[0], FORMATS[stored]
    data, scale = torch.cat([w.data for w in weights]), torch.cat([w.scale for w in weights])
    zeros = [part for part in map(_zero_points, weights) if part is not None]
    joined = Operand(data, scale, torch.cat(zeros) if zeros else first.second, first.format, False)
    if format.scaling in _BY_ROW:
        size = format.block_rows or len(data)
        shared = scale[::size].contiguous()
        if torch.equal(shared.repeat_interleave(size, 0)[: len(data)], scale):
            return joined._replace(scale=shared, format=stored)
    return joined


def _shared(piece: Piece) -> Hashable:
    """What all the rows of one product have in common."""

    def values(tensor: Tensor | None) -> Hashable:
        return None if tensor is None else tuple(tensor.flatten().tolist())

    weight = piece.weight
    second = values(weight.second) if _zero_points(weight) is None else "zero points"
    inputs = piece.input_format, values(piece.input_scale), values(piece.input_order)
    return weight.format, weight.scale.dtype, weight.data.shape[1], second, inputs


def gather(pieces: Sequence[Piece], rows: Tensor) -> list[Piece]:
    """Those `rows` of the pieces set one above the other, in as few products as are exact."""
    starts = torch.tensor([0, *itertools.accumulate(len(piece.weight.data) for piece in pieces)])
    owners, lengths = torch.unique_consecutive(
        torch.bucketize(rows, starts[1:], right=True), return_counts=True
    )
    runs = [
        (pieces[owner], run - starts[owner])
        for owner, run in zip(owners.tolist(), rows.split_with_sizes(lengths.tolist()), strict=True)
    ]
    products = []
    for _, group in itertools.groupby(runs, lambda run: _shared(run[0])):
        alike = list(group)
        first, taken = alike[0][0], [take_rows(piece.weight, run) for piece, run in alike]
        products.append(first._replace(weight=join_rows(taken, first.weight.format)))
    return products


def cut(piece: Piece, start: int, end: int, k: int) -> tuple[Piece, tuple[int, int]]:
    """The whole blocks that hold columns `start` to `end` of `k`, and the zeros around an input."""
    if piece.input_order is not None and end - start < k:
        raise Error(
            "it is in act-order, which scatters each rank's inputs over all the groups; use "
            "pipeline parallelism, or a checkpoint without act-order"
        )
    unit = piece.k_unit
    first, last = start - start % unit, min(cdiv(end, unit) * unit, extents(piece.weight)[1])
    weight = take_columns(piece.weight, first, last)
    return piece._replace(weight=weight), (start - first, last - end)
