"""One product of an expert layer with quantised weights, as a step of its own."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Error
from .cast import cast_rows, dequantize_now
from .formats import FORMATS, UNQUANTIZED
from .grouped import GroupedProduct, multiply_groups
from .inference import cast_of, unquantized
from .operand import Operand
from .routing import sum_groups
from .stack import matrix_of


class Projection(NamedTuple):
    """Its fields are also seven arguments of our operators. The first five are a stack's."""

    data: Tensor
    scale: Tensor
    second: Tensor | None
    format: str
    swizzled: bool
    bias: Tensor | None
    # The given tensor or global scale of its input.
    input_scale: Tensor | None

    @property
    def stack(self) -> Operand:
        return Operand(*self[:5])

    @property
    def tensors(self) -> tuple[Tensor | None, ...]:
        return *self[:3], *self[5:]


def schema_of(name: str) -> str:
    return (
        f"Tensor {name}, Tensor {name}_scale, Tensor? {name}_global_scale, str {name}_format, "
        f"bool {name}_swizzled, Tensor? {name}_bias, Tensor? {name}_input_scale"
    )


def _project(rows: Tensor, ends: Tensor, inputs: str, *fields: Any) -> Tensor:
    weight = Projection(*fields)
    a = (
        unquantized(rows, weight.input_scale, inputs)
        if inputs in UNQUANTIZED
        else cast_rows(rows, cast_of(inputs, weight.input_scale), weight.input_scale)
    )
    return multiply_groups(GroupedProduct(a, weight.stack, weight.bias, ends, "rows", rows.dtype))


def _gradients(gradient: Tensor, ends: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    """Of the rows and of the bias. One expert is dequantised at a time, so this synchronises."""
    weight = Projection(*fields)
    for_rows, start = _allocate(gradient, ends, *fields)[0].zero_(), 0
    for expert, end in enumerate(ends.tolist()):
        if end > start:
            values = dequantize_now(*matrix_of(weight.stack, expert), gradient.dtype)
            torch.mm(gradient[start:end], values, out=for_rows[start:end])
        start = end
    if weight.bias is None:
        return for_rows, gradient.new_empty(0)
    return for_rows, sum_groups(gradient, ends).to(weight.bias.dtype)


def _allocate(gradient: Tensor, ends: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    weight = Projection(*fields)
    k = FORMATS[weight.format].elements_in(weight.data.shape[2])
    for_bias = (
        gradient.new_empty(0) if weight.bias is None else weight.bias.new_empty(weight.bias.shape)
    )
    return gradient.new_empty((gradient.shape[0], k)), for_bias


project = torch.library.custom_op(
    "scalemm::grouped_quantized_linear",
    _project,
    mutates_args=(),
    schema=f"(Tensor rows, Tensor ends, str inputs, {schema_of('weight')}) -> Tensor",
)
_gradients_op = torch.library.custom_op(
    "scalemm::grouped_quantized_linear_backward",
    _gradients,
    mutates_args=(),
    schema=f"(Tensor gradient, Tensor ends, {schema_of('weight')}) -> (Tensor, Tensor)",
)
_gradients_op.register_fake(_allocate)


@project.register_fake
def _(rows: Tensor, ends: Tensor, inputs: str, data: Tensor, *_: Any) -> Tensor:
    return rows.new_empty((rows.shape[0], data.shape[1]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    weight = Projection(*inputs[3:])
    ctx.save_for_backward(inputs[1], *weight[:3], weight.bias)
    ctx.layout = weight[3:5]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """Straight through the input's rounding, so that the layers in front can learn."""
    wanted = ctx.needs_input_grad
    if any(wanted[3:6]) or wanted[9]:
        raise Error(
            "a quantised weight and its scales have no gradient; detach them, or use a recipe"
        )
    ends, *parts, bias = ctx.saved_tensors
    for_rows, for_bias = _gradients_op(gradient, ends, *parts, *ctx.layout, bias, None)
    return for_rows, *(None,) * 7, for_bias if wanted[8] else None, None


project.register_autograd(_backward, setup_context=_save)
