"""The product of a high-precision input and a weight that is already quantised."""

from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .cast import Cast, allocate, cast_rows, check_source, dequantize_op
from .device import is_direct, runs_while_tracing
from .formats import FORMATS, UNQUANTIZED, check_input, format_of
from .gemm import Product, check_product, gemm_now, gemm_op, multiply
from .operand import Operand
from .replay import replayed

# How an inference layer quantises to each format.
CASTS = {name: Cast(*_C.input_cast(name, False)) for name in FORMATS}


def cast_of(format: str, static_scale: Tensor | None) -> Cast:
    cast = CASTS[format]
    return cast if static_scale is None else cast._replace(global_per_row=False)


@runs_while_tracing
def choose_input(weight: str, given: str | None, static: bool) -> str:
    """What the input is quantised to, by the rules of scalemm::Linear."""
    name = _C.usual_input(weight, static) if given is None else given
    if isinstance(name, str) and name.lower() in UNQUANTIZED:
        name = name.lower()
    elif (known := format_of(name)).integer:
        raise Error(f"the input's format is {name}, but only weights can be int4")
    else:
        name = known.name
    return Cast(*_C.input_cast(name, static)).format


def unquantized(input: Tensor, input_scale: Tensor | None, format: str) -> Tensor:
    """Either 16-bit type is read as it is, which loses nothing."""
    if input_scale is not None:
        raise Error(f"the layer has an input_scale, but takes its input as {format}; remove it")
    return input.to(UNQUANTIZED[format]) if input.dtype == torch.float32 else input


@replayed
def _forward(
    input: Tensor,
    input_scale: Tensor | None,
    input_format: str,
    weight: Tensor,
    weight_scale: Tensor,
    weight_global_scale: Tensor | None,
    weight_format: str,
    weight_swizzled: bool,
    bias: Tensor | None,
    fast_accum: bool,
) -> Tensor:
    check_input(input)
    a = (
        unquantized(input, input_scale, input_format)
        if input_format in UNQUANTIZED
        else cast_rows(input, cast_of(input_format, input_scale), input_scale)
    )
    b = Operand(weight, weight_scale, weight_global_scale, weight_format, weight_swizzled)
    return multiply(Product(a, b, bias, None, input.dtype, fast_accum))


quantized_linear_op = torch.library.custom_op(
    "scalemm::quantized_linear", _forward, mutates_args=()
)


@quantized_linear_op.register_fake
def _(input: Tensor, input_scale: Tensor | None, input_format: str, *rest: Any) -> Tensor:
    check_input(input)
    a: Operand | Tensor
    if input_format in UNQUANTIZED:
        a = unquantized(input, input_scale, input_format)
    else:
        check_source(input, cast_of(input_format, input_scale), input_scale)
        a = allocate(cast_of(input_format, input_scale), input, *input.shape)
    b = Operand(*rest[:5])
    m, n, _ = check_product(Product(a, b, rest[5], None, input.dtype, rest[6]))
    return input.new_empty((m, n))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[3:6])
    ctx.layout, ctx.bias_dtype = inputs[6:8], None if inputs[8] is None else inputs[8].dtype


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """Straight through the input's rounding, so that the layers in front can learn."""
    wanted = ctx.needs_input_grad
    if any(wanted[1:8]):
        raise Error(
            "a quantised weight and its scales have no gradient; detach them, or use a recipe"
        )
    for_input = for_bias = None
    if wanted[0]:
        for_input = gradient @ dequantize_op(*ctx.saved_tensors, *ctx.layout, gradient.dtype)
    if wanted[8]:
        for_bias = gradient.sum(0, dtype=torch.float32).to(ctx.bias_dtype)
    return for_input, *(None,) * 7, for_bias, None


quantized_linear_op.register_autograd(_backward, setup_context=_save)


def of_quantized(
    input: Operand, weight: Operand, bias: Tensor | None, dtype: torch.dtype, fast_accum: bool
) -> Tensor:
    forward = gemm_now if is_direct((*input[:3], *weight[:3], bias)) else gemm_op
    result: Tensor = forward(*input, *weight, bias, None, dtype, fast_accum)
    return result


def linear(
    input: Tensor,
    input_scale: Tensor | None,
    input_format: str,
    weight: Operand,
    bias: Tensor | None,
    fast_accum: bool,
) -> Tensor:
    direct = is_direct((input, input_scale, *weight[:3], bias))
    forward = _forward if direct else quantized_linear_op
    result: Tensor = forward(input, input_scale, input_format, *weight, bias, fast_accum)
    return result
