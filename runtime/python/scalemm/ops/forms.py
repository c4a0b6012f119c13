"""What the arguments of PyTorch's two forms of scaled_mm mean. Only half scales are copied."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ScalingType, SwizzleType

from .._C import Error
from .formats import ELEMENTS, FORMATS, WIDE_TYPES, Format, as_bytes, cdiv, scale_shape, widened
from .gemm import Product
from .operand import Operand

# A's elements, scales and global scale; the same for B; the bias and the result scale.
Arguments = Sequence[Any]

# By the values of torch.nn.functional.ScalingType.
SCALINGS = ("tensor", "row", "nv", "mx", "1x128", "128x128")
RECIPES = "TensorWise RowWise BlockWise1x16 BlockWise1x32 BlockWise1x128 BlockWise128x128".split()
ELEMENT_NAMES = {dtype: name for name, dtype in ELEMENTS.items()}


def _elements(side: str, matrix: Tensor) -> tuple[Tensor, str]:
    """[rows, bytes of K], and the element's name."""
    if matrix.dtype not in ELEMENT_NAMES or matrix.dim() != 2:
        raise Error(
            f"{side} is {matrix.dtype} {list(matrix.shape)}, but must be a matrix of "
            f"{', '.join(map(str, ELEMENT_NAMES))}; view packed FP4 bytes as the last, and "
            "give FP6 or INT4 to `scalemm.nn.Linear.from_quantized`"
        )
    data = as_bytes(matrix)
    return data if side == "A" else data.t(), ELEMENT_NAMES[matrix.dtype]


def format_with(side: str, element: str, scaling: str, scale: Tensor) -> Format:
    name = f"{element}:{scaling}"
    if name not in FORMATS:
        raise Error(
            f"{side} is {element} with {RECIPES[SCALINGS.index(scaling)]} scales, but FP4 takes "
            "BlockWise1x32 or BlockWise1x16, and BlockWise1x16 takes only FP4"
        )
    format = FORMATS[name]
    if scale.dtype not in (types := [format.scale_dtype] if format.narrow else WIDE_TYPES):
        needed = " or ".join(map(str, types))
        raise Error(f"{side} has {scale.dtype} scales, but {name} needs {needed}")
    return format


def _refuse(side: str, scale: Tensor, rows: int, k: int, expected: str) -> Error:
    extents = f"{rows} x {k}" if side == "A" else f"{k} x {rows}"
    return Error(f"{side} has scales of shape {list(scale.shape)}, but {extents} needs {expected}")


def _v1_operand(side: str, matrix: Tensor, scale: Tensor) -> Operand:
    data, element = _elements(side, matrix)
    if scale.dtype in (torch.float8_e8m0fnu, torch.float8_e4m3fn):
        format = format_with(
            side, element, "mx" if scale.dtype == torch.float8_e8m0fnu else "nv", scale
        )
        return Operand(data, as_bytes(scale), None, format.name, True)
    name = format_with(side, element, "tensor", scale).name
    rows, k = data.shape
    if scale.numel() == 1:
        return Operand(data, scale.reshape(1, 1), None, name, False)
    if scale.shape == (rows,):
        return Operand(data, scale.unsqueeze(1), None, f"{element}:row", False)
    # Where two scalings have the same shape, they also mean the same.
    choices = []
    for scaling in ("row", "1x128", "128x128"):
        format = FORMATS[f"{element}:{scaling}"]
        shape = scale_shape(format, rows, k)
        shape = shape if side == "A" else (shape[1], shape[0])
        if scale.shape == shape:
            return Operand(data, scale if side == "A" else scale.t(), None, format.name, False)
        choices.append((shape, scaling))
    listed = ", ".join(f"{list(shape)} for {scaling}" for shape, scaling in choices)
    raise _refuse(side, scale, rows, k, f"one value, {listed}")


def _product(a: Operand, b: Operand, tensors: Arguments, dtype: Any, fast_accum: bool) -> Product:
    bias = tensors[6]
    if bias is not None and bias.dim() != 1:
        if bias.dim() == 0 or bias.numel() != bias.shape[-1]:
            raise Error(f"the bias has shape {list(bias.shape)}, but must be one row of N values")
        bias = bias.reshape(bias.shape[-1])
    dtype = tensors[0].dtype if dtype is None else dtype
    a, b = (Operand(x.data, widened(x.scale), widened(x.second), *x[3:]) for x in (a, b))
    return Product(a, b, bias, widened(tensors[7]), dtype, bool(fast_accum))


def v1(tensors: Arguments, dtype: torch.dtype | None, fast_accum: bool) -> Product:
    a = _v1_operand("A", tensors[0], tensors[1])
    b = _v1_operand("B", tensors[3], tensors[4])
    return _product(a, b, tensors, dtype, fast_accum)


def _numbers(values: Any, kind: Any) -> list[int]:
    """The values of enumerators of `kind`, or of integers. Anything else gives -1."""
    listed = values if isinstance(values, tuple) else () if values is None else (values,)
    return [v.value if isinstance(v, kind) else v if type(v) is int else -1 for v in listed]


def v2_scaling(side: str, global_scale: Any, recipe: Any, swizzle: Any) -> tuple[str, bool]:
    """The scaling's name, and whether the scales are swizzled."""
    recipes, swizzles = _numbers(recipe, ScalingType), _numbers(swizzle, SwizzleType)
    count = 1 if global_scale is None else 2
    if len(recipes) != count or len(swizzles) > count:
        raise Error(
            f"{side} has {count} scales, {len(recipes)} recipes and {len(swizzles)} swizzles, "
            "but needs a recipe for each scale, and at most a swizzle"
        )
    if recipes[0] not in range(len(SCALINGS)):
        raise Error(f"{side} has the recipe {recipe}, but needs one of {', '.join(RECIPES)}")
    if count == 2 and recipes != [SCALINGS.index("nv"), SCALINGS.index("tensor")]:
        raise Error(f"{side} has two scales, so its recipes must be BlockWise1x16 and TensorWise")
    if any(value not in (0, 1) for value in swizzles):
        raise Error(f"{side} has the swizzle {swizzle}, but needs NO_SWIZZLE or SWIZZLE_32_4_4")
    return SCALINGS[recipes[0]], swizzles[:1] == [1]


def _v2_operand(side: str, tensors: Arguments, recipe: Any, swizzle: Any) -> Operand:
    matrix, scale, global_scale = tensors
    data, element = _elements(side, matrix)
    scaling, swizzled = v2_scaling(side, global_scale, recipe, swizzle)
    format = format_with(side, element, scaling, scale)
    rows, k = data.shape
    if format.scaling == "tensor":
        if scale.numel() != 1:
            raise _refuse(side, scale, rows, k, "one value for TensorWise")
        scale = scale.reshape(1, 1)
    elif format.scaling == "row":
        if scale.shape != (rows,) and scale.shape != (rows, 1) and scale.shape != (1, rows):
            raise _refuse(side, scale, rows, k, f"{rows} values for RowWise")
        scale = scale.reshape(rows, 1)
    elif format.scaling == "128x128":
        down, across = scale_shape(format, rows, k)
        padded = 4 * cdiv(across, 4)
        if scale.shape != (padded, down) and scale.shape != (across, down):
            raise _refuse(side, scale, rows, k, f"{[padded, down]} for BlockWise128x128")
        scale = scale[:across].t()
    return Operand(data, as_bytes(scale), global_scale, format.name, swizzled)


def v2(
    tensors: Arguments,
    recipe_a: Any,
    swizzle_a: Any,
    recipe_b: Any,
    swizzle_b: Any,
    contraction: tuple[int, ...],
    dtype: torch.dtype | None,
    fast_accum: bool,
) -> Product:
    if contraction not in ((), (1, 0), (-1, 0), (1, -2), (-1, -2)):
        raise Error(
            f"contraction_dim is {contraction}, but must be empty or (1, 0); pass a transposed "
            "view, which is read in place"
        )
    a = _v2_operand("A", tensors[0:3], recipe_a, swizzle_a)
    b = _v2_operand("B", tensors[3:6], recipe_b, swizzle_b)
    return _product(a, b, tensors, dtype, fast_accum)
