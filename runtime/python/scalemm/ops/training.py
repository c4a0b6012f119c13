"""A linear layer's three quantised products, with the recipes of scalemm::TrainingLinear."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .cast import Cast, allocate, cast_into, cast_rows
from .device import check_device, is_direct, is_traced
from .formats import FORMATS, check_input, scale_shape, type_name
from .gemm import Product, multiply, multiply_into
from .operand import Operand, padded
from .replay import replayed
from .tangents import refuse_tangents


class Recipe(NamedTuple):
    input: Cast
    weight: Cast
    gradient: Cast
    # The products pad N and K to multiples of the first. A shard of either is one of the second.
    multiple: int
    block: int


def _recipe(*casts: Cast) -> Recipe:
    formats = [FORMATS[cast.format] for cast in casts]
    multiple = max(format.k_multiple for format in formats)
    block = max(multiple, *(format.block_k for format in formats))
    return Recipe(casts[0], casts[1], casts[2], multiple, block)


RECIPES = {name: _recipe(*(Cast(*cast) for cast in casts)) for name, *casts in _C.recipes}


def recipe_of(name: str) -> Recipe:
    if not isinstance(name, str) or name not in RECIPES:
        hint = ". For inference, give a format as the weights" * (name in tuple(FORMATS))
        raise Error(f"unknown recipe {name!r}; expected one of {', '.join(RECIPES)}{hint}")
    return RECIPES[name]


def check_features(n: int, k: int) -> None:
    if n <= 0 or k <= 0:
        raise Error(f"the weight is {n} x {k}, but must have rows and columns")


def _check(input: Tensor, weight: Tensor, recipe: str) -> Recipe:
    if input.dim() != 2 or weight.dim() != 2 or input.shape[1] != weight.shape[1]:
        raise Error(
            f"the input is {list(input.shape)} and the weight is {list(weight.shape)}, but they "
            "must be [M, K] and [N, K]"
        )
    check_input(input)
    type_name("the weight", weight.dtype)
    check_device("the input", input, weight.device)
    check_features(*weight.shape)
    return recipe_of(recipe)


@replayed
def _forward(
    input: Tensor, weight: Tensor, bias: Tensor | None, recipe: str, fast_accum: bool
) -> Tensor:
    casts = _check(input, weight, recipe)
    a = cast_rows(padded(input, casts.multiple), casts.input)
    b = cast_rows(padded(weight, casts.multiple), casts.weight)
    return multiply(Product(a, b, bias, None, input.dtype, fast_accum))


def _first_rows(operand: Operand, rows: int) -> Operand:
    """A view. Swizzled scales come in chunks of 128 rows, which no padding adds to."""
    if rows == operand.data.shape[0]:
        return operand
    down, _ = scale_shape(FORMATS[operand.format], rows, 1)
    scale = operand.scale if operand.swizzled else operand.scale[:down]
    return operand._replace(data=operand.data[:rows], scale=scale)


def _cast_columns(source: Tensor, cast: Cast, multiple: int, k: int) -> Operand:
    """The operand of the transpose of `source`, with its K padded to `k`."""
    whole = padded(source, multiple)
    if whole.stride(1) != 1 and whole.shape[0] == k:
        result = cast_rows(whole.t(), cast)
    else:
        result = allocate(cast, whole, whole.shape[1], k)
        cast_into(None, result, whole, cast)
    return _first_rows(result, source.shape[1])


def _weight_gradient(
    gradient: Operand, input: Operand, dtype: torch.dtype, total: Tensor | None
) -> Tensor | None:
    """dY^T X. The K of both operands is the tokens, padded by `_C.padded_tokens`."""
    if total is None:
        return multiply(Product(gradient, input, None, None, dtype, False), varying_k=True)
    product = Product(gradient, input, None, None, total.dtype, False)
    multiply_into(total, product, 1.0, 1.0, varying_k=True)
    return None


@replayed
def _backward(
    gradient: Tensor,
    input: Tensor | None,
    weight: Tensor | None,
    recipe: str,
    dtype: torch.dtype,
    total: Tensor | None,
) -> tuple[Tensor | None, Tensor | None]:
    """dX if the weight is given. dW if the input is: as `dtype`, or added to `total`."""
    m, n = gradient.shape
    casts, tokens = recipe_of(recipe), _C.padded_tokens(m)
    if input is not None and (input.dim() != 2 or input.shape[0] != m):
        raise Error(f"the input is {list(input.shape)}, but the gradient has {m} rows")
    check_device("the input", input, gradient.device)
    # Padding is a K of zeros for dX, and rows that are left out of either result.
    gradient = padded(gradient, casts.multiple)
    wide = gradient.shape[1]
    straight = None if weight is None else allocate(casts.gradient, gradient, m, wide)
    transposed = None if input is None else allocate(casts.gradient, gradient, wide, tokens)
    if straight or transposed:
        cast_into(straight, transposed, gradient, casts.gradient)
    for_input = None
    if straight and weight is not None:
        # Quantised again, not kept from the forward pass, so that FSDP can free the weight.
        b = _cast_columns(weight, casts.weight, casts.multiple, wide)
        for_input = multiply(Product(straight, b, None, None, gradient.dtype, False))
    if transposed is None or input is None:
        return for_input, None
    b = _cast_columns(input, casts.input, casts.multiple, tokens)
    return for_input, _weight_gradient(_first_rows(transposed, n), b, dtype, total)


@torch.library.custom_op("scalemm::linear_backward", mutates_args=())
def backward_op(
    gradient: Tensor, input: Tensor | None, weight: Tensor | None, recipe: str, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """A gradient that is not computed is empty."""
    first, second = _backward(gradient, input, weight, recipe, dtype, None)
    return (
        gradient.new_empty(0) if first is None else first,
        gradient.new_empty(0) if second is None else second,
    )


@torch.library.custom_op("scalemm::linear_backward_", mutates_args=("total",))
def backward_in_place_op(
    gradient: Tensor, input: Tensor, weight: Tensor | None, recipe: str, total: Tensor
) -> Tensor:
    first, _ = _backward(gradient, input, weight, recipe, total.dtype, total)
    return gradient.new_empty(0) if first is None else first


def refuse_second_derivative(ctx: Any, *gradients: Tensor) -> None:
    raise Error(
        "a training layer has no second derivative, because its gradients are quantised; leave "
        "the layers that a gradient penalty or a Hessian passes through out of scalemm.convert"
    )


backward_op.register_autograd(refuse_second_derivative)
linear_op = torch.library.custom_op("scalemm::linear", _forward, mutates_args=())


@linear_op.register_fake
def _(input: Tensor, weight: Tensor, bias: Tensor | None, recipe: str, fast_accum: bool) -> Tensor:
    _check(input, weight, recipe)
    return input.new_empty((input.shape[0], weight.shape[0]))


@backward_op.register_fake
def _(
    gradient: Tensor, input: Tensor | None, weight: Tensor | None, recipe: str, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    m, n = gradient.shape
    none = gradient.new_empty
    return (
        none(0) if weight is None else gradient.new_empty((m, weight.shape[1])),
        none(0) if input is None else gradient.new_empty((n, input.shape[1]), dtype=dtype),
    )


@backward_in_place_op.register_fake
def _(gradient: Tensor, input: Tensor, weight: Tensor | None, recipe: str, total: Tensor) -> Tensor:
    return gradient.new_empty(0 if weight is None else (gradient.shape[0], weight.shape[1]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None) -> None:
    input, weight, bias, ctx.recipe, _ = inputs
    for_input, for_weight = ctx.needs_input_grad[:2]
    ctx.save_for_backward(input if for_weight else None, weight if for_input else None)
    ctx.weight_dtype, ctx.bias_dtype = weight.dtype, None if bias is None else bias.dtype
    if for_weight and weight.is_leaf:
        ctx.weight_dtype = weight.grad_dtype or weight.dtype


def _gradients(
    ctx: Any, gradient: Tensor, total: Tensor | None = None
) -> tuple[Tensor | None, ...]:
    """With `total`, dW is added to that and not returned."""
    input, weight = ctx.saved_tensors
    arguments = gradient, input, weight, ctx.recipe
    if is_direct((gradient, input, weight, total)):
        for_input, for_weight = _backward(*arguments, ctx.weight_dtype, total)
        if total is not None:
            torch.autograd.graph.increment_version(total)
    elif total is not None:
        for_input, for_weight = backward_in_place_op(*arguments, total), None
    else:
        for_input, for_weight = backward_op(*arguments, ctx.weight_dtype)
    wanted = ctx.needs_input_grad
    return (
        for_input if wanted[0] else None,
        for_weight if wanted[1] else None,
        gradient.sum(0, dtype=torch.float32).to(ctx.bias_dtype) if wanted[2] else None,
        None,
        None,
    )


linear_op.register_autograd(_gradients, setup_context=_save)


def _total_of(weight: Tensor, accumulator: Any) -> Tensor | None:
    """weight.grad, if all that autograd would do with dW is to add it there."""
    total = weight.grad
    if total is None or total.layout != torch.strided or torch.is_grad_enabled():
        return None
    if not weight.requires_grad or total.is_neg():
        return None
    if weight._backward_hooks or weight._post_accumulate_grad_hooks:
        return None
    try:
        return total if torch._C._will_engine_execute_node(accumulator) else None
    except RuntimeError:
        # torch.autograd.grad is asking for dW itself.
        return None


class _Eager(torch.autograd.Function):
    """The operator, with the weight itself at hand in the backward pass."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        input, weight, bias, *_, in_place = inputs
        _save(ctx, inputs[:-1], None)
        # Under checkpointing, a saved tensor comes back as a copy with no `grad`.
        ctx.weight = weight if in_place else None
        forward = _forward if is_direct((input, weight, bias)) else linear_op
        result: Tensor = forward(*inputs[:-1])
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        total = None
        if ctx.weight is not None and ctx.needs_input_grad[1]:
            total = _total_of(ctx.weight, ctx.next_functions[1][0])
        return *_gradients(ctx, gradient, total), None


def linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    recipe: str,
    fast_accum: bool,
    in_place: bool,
) -> Tensor:
    refuse_tangents((input, weight, bias))
    in_place = in_place and weight.requires_grad and torch.is_grad_enabled()
    traced = is_traced()
    if in_place and traced:
        raise Error("a trace cannot add to weight.grad in place; set accumulate_in_place=False")
    if in_place and not weight.is_leaf:
        raise Error(
            "the weight is sharded, transposed or computed, so it has no grad of its own to add "
            "to; set accumulate_in_place=False"
        )
    arguments = input, weight, bias, recipe, fast_accum
    result: Tensor = linear_op(*arguments) if traced else _Eager.apply(*arguments, in_place)  # type: ignore[no-untyped-call]
    return result
