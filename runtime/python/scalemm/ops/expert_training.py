"""An expert layer whose six grouped products are quantised by a recipe."""

from typing import Any

import torch
from torch import Tensor

from .cast import Cast, allocate, cast_into, cast_rows
from .formats import FORMATS
from .grouped import GroupedProduct, multiply_groups
from .operand import Operand
from .routing import Gating, compose, sum_groups
from .tangents import refuse_tangents
from .training import recipe_of, refuse_second_derivative

# Rows to a block of 128x128 scales, and to a chunk of swizzled ones.
_BLOCK_ROWS = 128


def _cast_stack(weight: Tensor, cast: Cast) -> Operand:
    """In one launch, as one tall matrix. So a tensor scale spans all experts."""
    (experts, n, k), format = weight.shape, FORMATS[cast.format]
    if n % _BLOCK_ROWS and (format.block_rows > 1 or cast.swizzled):
        weight = torch.nn.functional.pad(weight, (0, 0, 0, -n % _BLOCK_ROWS))
    data, scale, _, name, swizzled = cast_rows(weight.reshape(-1, k), cast)
    scale = (
        scale.view(experts, -1, scale.shape[1])
        if format.block_rows
        else scale.expand(experts, 1, 1)
    )
    return Operand(data.view(experts, -1, k)[:, :n], scale, None, name, swizzled)


def _cast_columns(source: Tensor, cast: Cast, experts: int) -> Operand:
    """The transpose, to be cut along K. Scales that span K are shared by all experts."""
    cast = cast._replace(swizzled=False)
    result = allocate(cast, source, source.shape[1], source.shape[0])
    cast_into(None, result, source, cast)
    if FORMATS[cast.format].block_k:
        return result
    return result._replace(scale=result.scale.expand(experts, -1, -1))


def _multiply(
    rows: Tensor,
    cast: Cast,
    weight: Tensor,
    bias: Tensor | None,
    ends: Tensor,
    recipe: str,
    fast_accum: bool,
) -> Tensor:
    a, b = cast_rows(rows, cast), _cast_stack(weight, recipe_of(recipe).weight)
    return multiply_groups(GroupedProduct(a, b, bias, ends, "rows", rows.dtype, fast_accum))


@torch.library.custom_op("scalemm::grouped_linear", mutates_args=())
def _forward(
    rows: Tensor, weight: Tensor, bias: Tensor | None, ends: Tensor, recipe: str, fast_accum: bool
) -> Tensor:
    return _multiply(rows, recipe_of(recipe).input, weight, bias, ends, recipe, fast_accum)


@torch.library.custom_op("scalemm::grouped_linear_input_gradient", mutates_args=())
def _input_gradient(gradient: Tensor, weight: Tensor, ends: Tensor, recipe: str) -> Tensor:
    cast = recipe_of(recipe).gradient
    return _multiply(gradient, cast, weight.transpose(1, 2), None, ends, recipe, False)


@torch.library.custom_op("scalemm::grouped_linear_weight_gradient", mutates_args=())
def _weight_gradient(
    gradient: Tensor, rows: Tensor, ends: Tensor, recipe: str, dtype: torch.dtype
) -> Tensor:
    casts, experts = recipe_of(recipe), len(ends)
    a, b = (
        _cast_columns(gradient, casts.gradient, experts),
        _cast_columns(rows, casts.input, experts),
    )
    return multiply_groups(GroupedProduct(a, b, None, ends, "k", dtype))


@torch.library.custom_op("scalemm::grouped_linear_bias_gradient", mutates_args=())
def _bias_gradient(gradient: Tensor, ends: Tensor) -> Tensor:
    return sum_groups(gradient, ends)


@_forward.register_fake
def _(rows: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return rows.new_empty((rows.shape[0], weight.shape[1]))


@_input_gradient.register_fake
def _(gradient: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return gradient.new_empty((gradient.shape[0], weight.shape[2]))


@_weight_gradient.register_fake
def _(gradient: Tensor, rows: Tensor, ends: Tensor, recipe: str, dtype: torch.dtype) -> Tensor:
    return gradient.new_empty((ends.shape[0], gradient.shape[1], rows.shape[1]), dtype=dtype)


@_bias_gradient.register_fake
def _(gradient: Tensor, ends: Tensor) -> Tensor:
    return gradient.new_empty((ends.shape[0], gradient.shape[1]), dtype=torch.float32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    rows, weight, bias, ends, ctx.recipe, _ = inputs
    for_rows, for_weight = ctx.needs_input_grad[:2]
    ctx.save_for_backward(rows if for_weight else None, weight if for_rows else None, ends)
    ctx.weight_dtype = weight.dtype
    if for_weight and weight.is_leaf:
        ctx.weight_dtype = weight.grad_dtype or weight.dtype


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (rows, weight, ends), wanted = ctx.saved_tensors, ctx.needs_input_grad
    return (
        _input_gradient(gradient, weight, ends, ctx.recipe) if wanted[0] else None,
        _weight_gradient(gradient, rows, ends, ctx.recipe, ctx.weight_dtype) if wanted[1] else None,
        _bias_gradient(gradient, ends) if wanted[2] else None,
        None,
        None,
        None,
    )


_forward.register_autograd(_backward, setup_context=_save)
for _operator in _input_gradient, _weight_gradient, _bias_gradient:
    _operator.register_autograd(refuse_second_derivative)


def train(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    gate_up: tuple[Tensor, Tensor | None],
    down: tuple[Tensor, Tensor | None],
    gating: Gating,
    recipe: str,
    fast_accum: bool,
) -> Tensor:
    """`gate_up` and `down` are each a weight of [E, N, K] and its bias."""
    refuse_tangents((x, weights, *gate_up, *down))
    tokens = x.shape[0]
    if tokens == 0:
        # One token that goes nowhere gives each parameter a gradient of zeros.
        x, weights = (torch.nn.functional.pad(t, (0, 0, 0, 1)) for t in (x, weights))
        ids = ids.new_full(weights.shape, -1)
    products = (
        lambda rows, ends: _forward(rows, *gate_up, ends, recipe, fast_accum),
        lambda rows, ends: _forward(rows, *down, ends, recipe, fast_accum),
    )
    # The weights' gradients sum over tokens, and no block of scales may span two experts.
    multiple = recipe_of(recipe).block
    return compose(x, ids, weights, down[0].shape[0], products, gating, multiple)[:tokens]
