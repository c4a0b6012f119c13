"""torchao's MXTensor and NVFP4Tensor as operands. torchao is imported only here, when needed."""

import importlib
from typing import Any

import torch
from torch import Tensor

from .._C import Error
from .formats import ELEMENTS, FORMATS, check_scalar, scale_shape
from .operand import Operand, extents

_UNPACKED = (
    "torchao gives each FP6 element a byte, so the memory cannot be shared; dequantise the tensor, "
    "and quantise it again"
)


def _module(name: str) -> Any:
    try:
        return importlib.import_module(f"torchao.prototype.mx_formats.{name}")
    except ImportError as error:
        raise Error(f"cannot import torchao ({error}); run `pip install torchao`") from error


def export(operand: Operand, dtype: torch.dtype, options: dict[str, Any]) -> Tensor:
    format = FORMATS[operand.format]
    if not format.narrow:
        raise Error(f"the tensor is {format.name}, but MXTensor is mx and NVFP4Tensor is nv")
    if format.element not in ELEMENTS:
        raise Error(f"the tensor is {format.name}, but {_UNPACKED}")
    # torchao tells the axis of K from the strides.
    if not operand.data.is_contiguous():
        raise Error("the tensor's data is not contiguous, which torchao needs; copy it first")
    shape = scale_shape(format, *extents(operand), operand.swizzled)
    common = {
        "qdata": operand.data.view(ELEMENTS[format.element] if format.bits == 8 else torch.uint8),
        "scale": operand.scale.view(shape).view(format.scale_dtype),
        "block_size": format.block_k,
        "orig_dtype": dtype,
        "is_swizzled_scales": operand.swizzled,
    }
    result: Tensor
    if format.scaling == "nv":
        check_scalar("the global scale of an NVFP4Tensor", operand.second)
        second = None if operand.second is None else operand.second.view(())
        result = _module("nvfp4_tensor").NVFP4Tensor(**common, per_tensor_scale=second, **options)
    else:
        mx = _module("mx_tensor")
        options = {
            "kernel_preference": mx.KernelPreference.AUTO,
            "act_quant_kwargs": None,
        } | options
        result = mx.MXTensor(**common, elem_dtype=ELEMENTS[format.element], **options)
    return result


def operand_of(tensor: Any) -> Operand:
    if isinstance(tensor, _module("nvfp4_tensor").NVFP4Tensor):
        name, global_scale = "e2m1:nv", tensor.per_tensor_scale
    elif isinstance(tensor, _module("mx_tensor").MXTensor):
        names = [name for name, dtype in ELEMENTS.items() if dtype == tensor.elem_dtype]
        if not names:
            raise Error(
                f"the elements are {tensor.elem_dtype}, but must be FP8 or FP4: {_UNPACKED}"
            )
        name, global_scale = f"{names[0]}:mx", None
    else:
        raise Error(f"the tensor is {type(tensor).__name__}, but must be MXTensor or NVFP4Tensor")
    format, data, swizzled = FORMATS[name], tensor.qdata, tensor.is_swizzled_scales
    if tensor.block_size != format.block_k:
        raise Error(f"the blocks have {tensor.block_size} elements, but must have {format.block_k}")
    if data.dim() != 2 or (data.stride(1) != 1 and data.numel()):
        raise Error(
            f"the data has shape {list(data.shape)} and strides {list(data.stride())}, but must be "
            "a matrix with its blocks along its rows; take one expert, or undo the transpose"
        )
    scale = tensor.scale
    if not swizzled:
        scale = scale.view(scale_shape(format, data.shape[0], format.elements_in(data.shape[1])))
    return Operand(data, scale, global_scale, name, swizzled)
