"""PyTorch packs each group's block scales alone. These gather them for the whole matrix.

The groups' sizes stay on the device. A scale that the given tensor is too short to hold is NaN.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .formats import Format, cdiv

_BLOCK = 128


def _up(sizes: Tensor, multiple: int) -> Tensor:
    return (sizes + multiple - 1) // multiple * multiple


def _starts(sizes: Tensor) -> Tensor:
    return sizes.cumsum(0) - sizes


def group_sizes(offsets: Tensor, total: int) -> Tensor:
    """As kernels read them: an end is raised to the one before, and cut to the total."""
    return pad(offsets.long().clamp(0, total).cummax(0).values, (1, 0)).diff()


class Places(NamedTuple):
    """For each index along an axis that is cut. Those past the last end count as the last's."""

    group: Tensor
    within: Tensor
    present: Tensor

    @staticmethod
    def of(sizes: Tensor, total: int) -> "Places":
        indices, ends = torch.arange(total, device=sizes.device), sizes.cumsum(0)
        group = torch.searchsorted(ends, indices, right=True).clamp(max=len(sizes) - 1)
        present = indices < ends[-1]
        return Places(group, torch.where(present, indices - (ends - sizes)[group], 0), present)


def _gather(packed: Tensor, index: Tensor) -> Tensor:
    # 255 is NaN as e8m0 and as e4m3.
    flat = pad(packed.reshape(-1), (0, 1), value=255 if packed.element_size() == 1 else torch.nan)
    return flat[index.clamp_(max=len(flat) - 1)]


def _swizzled_row(row: Tensor, columns: Tensor | int) -> Tensor:
    """Where a row's first scale lies, among this many padded columns."""
    return row // 128 * 128 * columns + row % 32 * 16 + row % 128 // 32 * 4


def _swizzled_column(column: Tensor) -> Tensor:
    return column // 4 * 512 + column % 4


def along_rows(packed: Tensor, format: Format, sizes: Tensor, rows: int, k: int) -> Tensor:
    """[rows, K blocks]. A block of 128x128 may start at any row, so each row gets its scales."""
    group, row, _ = Places.of(sizes, rows)
    count = cdiv(k, format.block_k)
    column, width = torch.arange(count, device=packed.device), 4 * cdiv(count, 4)
    if format.narrow:
        first = _starts(_up(sizes, 128) * width)[group] + _swizzled_row(row, width)
        return _gather(packed, first[:, None] + _swizzled_column(column))
    if format.block_rows == 1:
        first = _starts(_up(sizes * count, 4))[group] + row
        # Kernels read these fastest with neighbouring rows.
        return _gather(packed, first + column[:, None] * sizes[group]).t()
    first = (_starts(_up(sizes, _BLOCK) // _BLOCK)[group] + row // _BLOCK) * width
    return _gather(packed, first + column[:, None]).t()


def along_k(packed: Tensor, format: Format, sizes: Tensor, rows: int, k: int) -> Tensor:
    """[row blocks, K blocks], where each group starts a new block."""
    counts = _up(sizes, format.block_k) // format.block_k
    group, column, present = Places.of(counts, cdiv(k, format.block_k))
    down = cdiv(rows, format.block_rows)
    row, widths = torch.arange(down, device=packed.device)[:, None], _up(counts, 4)
    if format.narrow:
        first = _starts(widths * 128 * cdiv(rows, 128))[group] + _swizzled_column(column)
        index = first + _swizzled_row(row, widths[group])
    elif format.block_rows == 1:
        index = _starts(_up(counts * rows, 4))[group] + column * rows + row
    else:
        index = _starts(widths * down)[group] + column + row * widths[group]
    return torch.where(present, _gather(packed, index), 0)


def align_k(data: Tensor, sizes: Tensor, format: Format) -> tuple[Tensor, Tensor]:
    """A copy of the elements in which zeros pad each group to 128, and the groups' new sizes."""
    whole, k = _up(sizes, _BLOCK), format.elements_in(data.shape[1])
    room = (k + len(sizes) * (_BLOCK - 1)) // _BLOCK * _BLOCK
    group, within, present = Places.of(whole * format.bits // 8, format.bytes_for(room))
    widths = sizes * format.bits // 8
    present &= within < widths[group]
    columns = torch.where(present, _starts(widths)[group] + within, 0)
    return torch.where(present, data.index_select(1, columns), 0), whole
