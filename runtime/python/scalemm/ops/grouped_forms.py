"""PyTorch's two forms of scaled_grouped_mm, argument for argument."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Error
from . import forms, packed_scales
from .device import check_device
from .formats import Format, as_bytes, cdiv, check_tensor, scale_shape, widened
from .grouped import GroupedProduct, check_offsets, grouped
from .operand import Operand
from .products import Recipes, Scales, Swizzles, hashable, split_scales

# By the dimensions of A and B.
_GROUPINGS = {(2, 3): "rows", (3, 2): "columns", (2, 2): "k", (3, 3): "batched"}


class _Side(NamedTuple):
    """An operand as it was given, but for its elements, which are [..., rows, bytes of K]."""

    name: str
    data: Tensor
    scale: Tensor
    second: Tensor | None
    format: Format
    swizzled: bool

    @property
    def extents(self) -> tuple[int, int]:
        return self.data.shape[-2], self.format.elements_in(self.data.shape[-1])

    @property
    def is_packed(self) -> bool:
        """Whether each group's block scales lie by themselves."""
        flat = self.scale.dim() < self.data.dim()
        return self.swizzled if self.format.narrow else self.format.block_k > 0 and flat

    def refuse(self, expected: str) -> Error:
        shape = list((self.data if self.name == "A" else self.data.mT).shape)
        return Error(
            f"{self.name} has scales of shape {list(self.scale.shape)}, but {shape} of "
            f"{self.format.name} needs {expected}"
        )


def _elements(name: str, matrix: Tensor, *scales: Tensor | None) -> tuple[Tensor, str]:
    check_tensor(name, matrix)
    for index, scale in enumerate(scales):
        if index == 0 or scale is not None:
            check_tensor(f"the scale of {name}", scale)
            check_device(f"the scale of {name}", scale, matrix.device)
    if matrix.dtype not in forms.ELEMENT_NAMES or matrix.dim() not in (2, 3):
        raise Error(
            f"{name} is {matrix.dtype} {list(matrix.shape)}, but must have 2 or 3 dimensions, of "
            f"{', '.join(map(str, forms.ELEMENT_NAMES))}; view packed FP4 bytes as the last"
        )
    data = as_bytes(matrix)
    return data if name == "A" else data.mT, forms.ELEMENT_NAMES[matrix.dtype]


def _v1_side(name: str, matrix: Tensor, scale: Tensor) -> _Side:
    data, element = _elements(name, matrix, scale)
    narrow = {torch.float8_e8m0fnu: "mx", torch.float8_e4m3fn: "nv"}
    scaling = narrow.get(scale.dtype, "tensor" if scale.numel() == 1 else "row")
    format = forms.format_with(name, element, scaling, scale)
    return _Side(name, data, widened(as_bytes(scale)), None, format, format.narrow)


def _v2_side(name: str, matrix: Tensor, scales: Scales, recipe: Any, swizzle: Any) -> _Side:
    scale, second = split_scales(scales)
    data, element = _elements(name, matrix, scale, second)
    scaling, swizzled = forms.v2_scaling(name, second, hashable(recipe), hashable(swizzle))
    format = forms.format_with(name, element, scaling, scale)
    if swizzled and not format.narrow:
        raise Error(f"{name} is {format.name}, but only mx and nv scales can be swizzled")
    return _Side(name, data, widened(as_bytes(scale)), widened(second), format, swizzled)


def _for_each_group(side: _Side, values: Tensor, groups: int) -> Tensor:
    """A tensor scale or a global scale, as [G]."""
    if values.numel() not in (1, groups):
        raise side._replace(scale=values).refuse(f"one value, or one for each of {groups} groups")
    return values.reshape(-1).expand(groups)


def _row_scales(side: _Side, *leading: int) -> Tensor:
    rows, sizes = side.extents[0], [size for size in side.scale.shape if size != 1]
    wanted = [size for size in (*leading, rows) if size != 1]
    # PyTorch's are flat where K is cut.
    flat = side.data.dim() == 2 and len(sizes) == 1
    if sizes != wanted and not (flat and sizes[0] == torch.Size(wanted).numel()):
        raise side.refuse(" x ".join(map(str, (*leading, rows))) + " values for RowWise")
    return side.scale.reshape(*leading, rows, 1)


def _plain_blocks(side: _Side) -> Tensor:
    """Block scales that are laid out as `scaled_mm` takes them."""
    if side.format.block_rows == 1:
        return side.scale
    down, across = scale_shape(side.format, *side.extents)
    padded = 4 * cdiv(across, 4)
    if side.scale.shape[-2:] not in ((padded, down), (across, down)):
        raise side.refuse(f"{[*side.data.shape[:-2], padded, down]}, or packed ones")
    return side.scale[..., :across, :].mT


def _stack_scales(side: _Side, groups: int) -> Tensor:
    """Those of a 3-D operand, and those that do not vary along a cut K."""
    format, scale = side.format, side.scale
    if format.scaling == "tensor":
        return _for_each_group(side, scale, groups)[:, None, None]
    if format.scaling == "row":
        return _row_scales(side, groups)
    if not side.is_packed:
        return _plain_blocks(side)
    down, across = scale_shape(format, *side.extents, side.swizzled)
    width = across if format.block_rows == 1 else 4 * cdiv(across, 4)
    if scale.shape[:1] != (groups,) or scale.numel() != groups * down * width:
        raise side.refuse(f"{[groups, down * width]}")
    if format.scaling == "1x128":
        return scale.reshape(groups, across, down).mT
    return scale.reshape(groups, down, width)[:, :, :across]


def _check_packed(side: _Side) -> None:
    """The least that any groups need, if they fill the operand."""
    down, across = scale_shape(side.format, *side.extents, side.swizzled)
    if side.scale.numel() < down * across:
        raise side.refuse(f"at least {down * across}")


def _stack(side: _Side, groups: int) -> Operand:
    second = None if side.second is None else _for_each_group(side, side.second, groups)
    return Operand(side.data, _stack_scales(side, groups), second, side.format.name, side.swizzled)


def _cut_along_rows(side: _Side, offsets: Tensor) -> Operand:
    _, data, scale, second, format, _ = side
    (rows, k), scaling = side.extents, format.scaling

    def for_each_row(values: Tensor) -> Tensor:
        places = packed_scales.Places.of(packed_scales.group_sizes(offsets, rows), rows)
        return _for_each_group(side, values, len(offsets))[places.group, None]

    if scaling == "tensor" and scale.numel() == 1:
        scale = scale.reshape(1, 1)
    elif scaling == "tensor":
        scale, scaling = for_each_row(scale), "row"
    elif scaling == "row":
        scale = _row_scales(side)
    elif side.is_packed:
        _check_packed(side)
        sizes = packed_scales.group_sizes(offsets, rows)
        scale = packed_scales.along_rows(scale, format, sizes, rows, k)
        scaling = scaling if format.narrow else "1x128"
    else:
        scale = _plain_blocks(side)
    if second is not None and second.numel() != 1:
        second = for_each_row(second)
    return Operand(data, scale, second, f"{format.element}:{scaling}", False)


def _cut_along_k(sides: Sequence[_Side], offsets: Tensor) -> tuple[Operand, Operand, Tensor]:
    k, groups, operands = sides[0].extents[1], len(offsets), []
    sizes = new_sizes = None
    if any(side.is_packed for side in sides):
        sizes = new_sizes = packed_scales.group_sizes(offsets, k)
    # PyTorch's groups may end within a block of 128, which kernels cannot.
    realign = k > 0 and any(side.is_packed and not side.format.narrow for side in sides)
    for side in sides:
        _, data, scale, second, format, _ = side
        if realign and sizes is not None:
            if format.block_k and (format.narrow or not side.is_packed):
                raise side.refuse("packed scales of 1x128 or 128x128, as the other operand has")
            data, new_sizes = packed_scales.align_k(data, sizes, format)
        if not format.block_k:
            scale = _stack_scales(side, groups)
        elif side.is_packed and new_sizes is not None:
            _check_packed(side)
            extents = side._replace(data=data).extents
            scale = packed_scales.along_k(scale, format, new_sizes, *extents)
        else:
            scale = _plain_blocks(side)
        second = None if second is None else _for_each_group(side, second, groups)
        operands.append(Operand(data, scale, second, format.name, False))
    ends = new_sizes.cumsum(0).int() if realign and new_sizes is not None else offsets
    return operands[0], operands[1], ends


def _product(
    a: _Side, b: _Side, offsets: Any, bias: Any, dtype: torch.dtype | None, fast_accum: bool
) -> GroupedProduct:
    grouping = _GROUPINGS[a.data.dim(), b.data.dim()]
    if (offsets is None) != (grouping == "batched"):
        raise Error(
            f"A has {a.data.dim()} dimensions and B has {b.data.dim()}, so offs must be "
            + ("given: each group's end, in int32" if offsets is None else "left out")
        )
    if a.extents[1] != b.extents[1]:
        raise Error(f"A has a K of {a.extents[1]} and B of {b.extents[1]}, but they must be equal")
    if bias is not None:
        check_tensor("the bias", bias)
    stacked = [len(side.data) for side in (a, b) if side.data.dim() == 3]
    if offsets is not None:
        check_tensor("offs", offsets)
        check_offsets(offsets, stacked[0] if stacked else None, a.data.device)
    if 0 in (stacked or [len(offsets)]):
        raise Error("there are no groups, but there must be one or more")
    if grouping == "k":
        left, right, offsets = _cut_along_k((a, b), offsets)
    else:
        left, right = (
            _stack(side, len(side.data)) if side.data.dim() == 3 else _cut_along_rows(side, offsets)
            for side in (a, b)
        )
    dtype = torch.bfloat16 if dtype is None else dtype
    return GroupedProduct(left, right, bias, offsets, grouping, dtype, bool(fast_accum))


def v1(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    offsets: Tensor | None = None,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    dtype: torch.dtype | None = None,
    fast_accum: bool = False,
) -> GroupedProduct:
    """From the arguments of aten::_scaled_grouped_mm."""
    if scale_result is not None:
        raise Error("scale_result is for FP8 output, which a grouped product lacks; leave it out")
    sides = _v1_side("A", a, scale_a), _v1_side("B", b, scale_b)
    return _product(*sides, offsets, bias, dtype, fast_accum)


def v2(
    a: Tensor,
    b: Tensor,
    scale_a: Scales,
    recipe_a: Any,
    swizzle_a: Any,
    scale_b: Scales,
    recipe_b: Any,
    swizzle_b: Any,
    offsets: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
    contraction: Sequence[int] = (),
    fast_accum: bool = False,
) -> GroupedProduct:
    """From the arguments of aten::_scaled_grouped_mm_v2."""
    left = _v2_side("A", a, scale_a, recipe_a, swizzle_a)
    right = _v2_side("B", b, scale_b, recipe_b, swizzle_b)
    usual = [(i, j) for i in (-1, a.dim() - 1) for j in (-2, b.dim() - 2)]
    if tuple(contraction) not in ((), *usual):
        raise Error(
            f"contraction_dim is {tuple(contraction)}, but must be empty or {usual[-1]}; pass a "
            "transposed view"
        )
    return _product(left, right, offsets, bias, dtype, fast_accum)


def _scaled_grouped_mm(
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """torch._scaled_grouped_mm, with row, MX or NV scales on either side, and a bias."""
    options = scale_result, out_dtype, use_fast_accum
    return grouped(v1(input, mat2, scale_a, scale_b, offs, bias, *options))


def scaled_grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: Scales,
    scale_recipe_a: Recipes,
    scale_b: Scales,
    scale_recipe_b: Recipes,
    swizzle_a: Swizzles = None,
    swizzle_b: Swizzles = None,
    bias: Tensor | None = None,
    offs: Tensor | None = None,
    output_dtype: torch.dtype | None = torch.bfloat16,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    """torch.nn.functional.scaled_grouped_mm, for any two recipes, and with a bias."""
    scales = scale_a, scale_recipe_a, swizzle_a, scale_b, scale_recipe_b, swizzle_b
    options = output_dtype, contraction_dim, use_fast_accum
    return grouped(v2(mat_a, mat_b, *scales, offs, bias, *options))
