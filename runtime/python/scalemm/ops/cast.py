"""The quantisers, and their operators."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from . import integers
from .device import backend_of, check_device
from .formats import FORMATS, cdiv, check_scalar, check_tensor, format_of, scale_shape, type_name
from .operand import Operand, check_operand, extents, has_row_scales, pitch, place, row_major
from .replay import empty, launch, replayed


class Cast(NamedTuple):
    """scalemm::Quantization, without what follows from the tensors."""

    format: str
    swizzled: bool = False
    global_scale: bool = False
    rounding: str = "floor"
    square_blocks: bool = False
    power_of_two: bool = False
    # Makes a tile's scales for one K block neighbours, which a GEMM reads faster.
    column_major_scales: bool = False
    global_per_row: bool = False


class Prologue(NamedTuple):
    """What is made of each row before it is quantised, as in scalemm::Prologue."""

    kind: str = "none"
    activation: str = "none"
    second: Tensor | None = None
    weight: Tensor | None = None
    epsilon: float = 0.0
    sum: Tensor | None = None


def allocate(cast: Cast, like: Tensor, rows: int, k: int) -> Operand:
    format = FORMATS[cast.format]
    shape = scale_shape(format, rows, k, cast.swizzled)
    dtype = torch.uint8 if format.narrow else torch.float32
    second = (rows, 1) if cast.global_per_row else ()
    return Operand(
        empty(like, (rows, format.bytes_for(k)), torch.uint8),
        empty(like, shape, dtype, (1, max(shape[0], 1)) if cast.column_major_scales else None),
        empty(like, second, torch.float32) if cast.global_scale else None,
        cast.format,
        cast.swizzled,
    )


def layout_of(result: Operand | None) -> _C.Layout | None:
    if result is None:
        return None
    data, scale, global_scale, format, swizzled = result
    strides = None if swizzled else scale.stride()
    two_level, per_row = global_scale is not None, has_row_scales(result)
    return _C.Layout(format, two_level, False, data.shape[1], strides, per_row=per_row)


def cast_into(
    straight: Operand | None,
    transposed: Operand | None,
    source: Tensor,
    cast: Cast,
    static_scale: Tensor | None = None,
    prologue: Prologue | None = None,
) -> None:
    """Fills the operand of `source`, that of its transpose, or both from one reading."""
    device = source.device
    backend = backend_of(device)
    source, step = row_major(source)
    rows, columns = source.shape
    kind, activation, second, weight, epsilon, total = prologue or Prologue()
    second, second_step = (None, 0) if second is None else row_major(second)
    weight = None if weight is None else row_major(weight[None])[0]
    call = _C.Quantize(
        backend,
        type_name("the tensor to quantise", source.dtype),
        rows,
        columns,
        step,
        layout_of(straight),
        layout_of(transposed),
        extents(transposed)[1] if transposed else None,
        cast.rounding,
        cast.square_blocks,
        cast.power_of_two,
        static_scale is not None,
        kind,
        activation,
        second_step,
        epsilon,
    )
    absent = (None, None, None)
    results = (*(straight[:3] if straight else absent), *(transposed[:3] if transposed else absent))
    launch(call.launch, backend, device, (source, static_scale, second, weight), (*results, total))


def check_source(source: Tensor, cast: Cast, static_scale: Tensor | None) -> None:
    check_tensor("the tensor to quantise", source)
    if source.dim() != 2:
        raise Error(
            f"the tensor to quantise has shape {list(source.shape)}, but must be [rows, K]; "
            "flatten its leading dimensions"
        )
    type_name("the tensor to quantise", source.dtype)
    format = format_of(cast.format)
    k, multiple = source.shape[1], 32 if format.scaling == "mx" or format.integer else 16
    if k % multiple:
        raise Error(
            f"K is {k}, but must be a multiple of {multiple} for {cast.format}; pad it with zeros "
            f"to {cdiv(k, multiple) * multiple}"
        )
    check_scalar("the static scale", static_scale)
    check_device("the static scale", static_scale, source.device)


def cast_rows(source: Tensor, cast: Cast, static_scale: Tensor | None = None) -> Operand:
    """The operand of `source`, which is mostly read in place in either major order."""
    check_source(source, cast, static_scale)
    result = allocate(cast, source, *source.shape)
    # Only the kernel that reads whole rows gives each a global scale.
    if source.stride(1) != 1 and pitch(source, axis=1) is not None and not cast.global_per_row:
        cast_into(None, result, source.t(), cast, static_scale)
    else:
        cast_into(result, None, source, cast, static_scale)
    return result


@replayed
def quantize_now(
    source: Tensor, cast: Cast, static_scale: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    return cast_rows(source, cast, static_scale)[:3]


def as_results(like: Tensor, *parts: Tensor | None) -> Any:
    """An operator cannot return None, so an absent part is empty."""
    return tuple(like.new_empty(0, dtype=torch.float32) if x is None else x for x in parts)


@torch.library.custom_op("scalemm::quantize", mutates_args=())
def quantize_op(
    source: Tensor,
    static_scale: Tensor | None,
    format: str,
    swizzled: bool,
    global_scale: bool,
    rounding: str,
    square_blocks: bool,
    power_of_two: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The elements, the scales and the global scale, which is empty if there is none."""
    cast = Cast(format, swizzled, global_scale, rounding, square_blocks, power_of_two)
    results: tuple[Tensor, Tensor, Tensor]
    results = as_results(source, *quantize_now(source, cast, static_scale))
    return results


@quantize_op.register_fake
def _(source: Tensor, static_scale: Tensor | None, *options: Any) -> Any:
    cast = Cast(*options)
    check_source(source, cast, static_scale)
    return as_results(source, *allocate(cast, source, *source.shape)[:3])


def _mark_constant(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output)


quantize_op.register_autograd(lambda ctx, *_: (None,) * 8, setup_context=_mark_constant)


@replayed
def dequantize_now(
    data: Tensor,
    scale: Tensor,
    global_scale: Tensor | None,
    format: str,
    swizzled: bool,
    dtype: torch.dtype,
) -> Tensor:
    operand = Operand(data, scale, global_scale, format, swizzled)
    rows, k = check_operand("the tensor", operand, data.device)
    if FORMATS[format].integer:
        return integers.dequantize(operand).to(dtype)
    backend = backend_of(data.device)
    operand, layout = place(operand)
    call = _C.Dequantize(backend, layout, rows, k, type_name("the result's dtype", dtype))
    result = empty(data, (rows, k), dtype)
    launch(call.launch, backend, data.device, operand[:3], (result,))
    return result


dequantize_op = torch.library.custom_op("scalemm::dequantize", dequantize_now, mutates_args=())


@dequantize_op.register_fake
def _(*arguments: Any) -> Tensor:
    operand, dtype = Operand(*arguments[:5]), arguments[5]
    type_name("the result's dtype", dtype)
    shape = check_operand("the tensor", operand, operand.data.device)
    return operand.data.new_empty(shape, dtype=dtype)


def operand_gradients(
    operand: Operand, wanted: tuple[bool, ...], gradient: Tensor
) -> tuple[Tensor | None, ...]:
    """The gradients of an operand's five fields, from that of its dequantised values."""
    data, scale, global_scale, name, swizzled = operand
    format = FORMATS[name]
    if wanted[0] or (wanted[1] and format.narrow):
        raise Error(
            "a gradient of FP8 or FP4 values would be rounded to their type, and mostly lost; "
            "detach them, or train through scalemm.nn.Linear"
        )
    for_scale = for_global = None
    if wanted[1]:
        rows, k = extents(operand)
        zeros = global_scale if format.integer else None
        terms = gradient * dequantize_op(
            data, torch.ones_like(scale), zeros, name, False, torch.float32
        )
        down, across = scale.shape
        height, width = format.block_rows or rows, format.block_k or k
        terms = torch.nn.functional.pad(terms, (0, across * width - k, 0, down * height - rows))
        for_scale = terms.reshape(down, height, across, width).sum((1, 3))
    if wanted[2] and global_scale is not None:
        terms = gradient * dequantize_op(data, scale, None, name, swizzled, torch.float32)
        for_global = terms.sum_to_size(global_scale.shape[-2:]).reshape(global_scale.shape)
    return None, for_scale, for_global, None, None


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.layout = inputs[3:5]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    operand = Operand(*ctx.saved_tensors, *ctx.layout)
    return *operand_gradients(operand, ctx.needs_input_grad, gradient), None


dequantize_op.register_autograd(_backward, setup_context=_save)
