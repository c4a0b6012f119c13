"""PyTorch's scaled matrix products, argument for argument."""

import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ScalingType, SwizzleType

from .._C import Error
from . import forms
from .device import check_device, is_direct
from .formats import OUTPUT_TYPES, check_tensor, type_name
from .gemm import Product, check_product, gemm_in_place_op, gemm_op, multiply, multiply_into
from .replay import replayed

Form = Callable[..., Product]
Shape = tuple[int, ...]
Scales = Tensor | Sequence[Tensor]
Recipes = ScalingType | Sequence[ScalingType]
Swizzles = SwizzleType | Sequence[SwizzleType] | None
# The first two are quicker to tell.
_NUMBERS = float, int, torch.SymFloat, torch.SymInt, numbers.Real


@replayed
def multiply_now(form: Form, options: tuple[Any, ...], *tensors: Any) -> Tensor:
    _check_tensors(tensors)
    return multiply(form(tensors, *options))


@replayed
def accumulate_now(
    d: Tensor, alpha: float, beta: float, options: tuple[Any, ...], *tensors: Any
) -> None:
    _check_tensors(tensors)
    check_tensor("input", d)
    type_name("input", d.dtype)
    multiply_into(d, forms.v2(tensors, *options), alpha, beta)


@replayed
def _write(out: Tensor, form: Form, options: tuple[Any, ...], *tensors: Any) -> Shape | None:
    """If `out` does not fit, only returns the shape that would: a replay cannot resize it."""
    _check_tensors(tensors)
    product = form(tensors, *options)
    if shape := _new_shape(out, product):
        return shape
    multiply_into(out, product, 1.0, None)
    return None


def write_now(out: Tensor, form: Form, options: tuple[Any, ...], tensors: list[Any]) -> Tensor:
    if shape := _write(out, form, options, *tensors):
        _resize(out, shape, tensors)
        _write(out, form, options, *tensors)
    return out


def _new_shape(out: Tensor, product: Product) -> Shape | None:
    shape = check_product(product)[:2]
    if out.dtype != product.dtype:
        raise Error(f"out is {out.dtype}, but out_dtype is {product.dtype}; make them the same")
    check_device("out", out, product.a.data.device)
    return None if out.shape == shape else shape


def _resize(out: Tensor, shape: Shape, inputs: Sequence[Any]) -> None:
    """As PyTorch's operators do."""
    if out.numel():
        if any(t is not None and torch._C._is_alias_of(out, t) for t in inputs):  # type: ignore[attr-defined]
            raise Error(
                f"out is {list(out.shape)}, but the product is {list(shape)}, and it shares memory "
                "with an argument, so it cannot be resized; give out its own memory"
            )
        warnings.warn(
            f"out had shape {list(out.shape)} and was resized to {list(shape)}, which PyTorch "
            "deprecates; give it that shape, or no elements",
            stacklevel=4,
        )
    out.resize_(shape)


def _multiply(form: Form, tensors: list[Any], options: tuple[Any, ...]) -> Tensor:
    if is_direct(tensors):
        return multiply_now(form, options, *tensors)
    _check_tensors(tensors)
    a, b, bias, result_scale, dtype, fast_accum = form(tensors, *options)
    type_name("the output's dtype", dtype, OUTPUT_TYPES)
    result: Tensor = gemm_op(*a, *b, bias, result_scale, dtype, fast_accum)
    return result


def _check_tensors(tensors: Sequence[Any]) -> None:
    names = "A", "scale_a", "scale_a[1]", "B", "scale_b", "scale_b[1]", "bias", "scale_result"
    for i, tensor in enumerate(tensors):
        if tensor is not None or i in (0, 1, 3, 4):
            check_tensor(names[i], tensor)


def split_scales(scales: Scales) -> tuple[Any, Any]:
    if not isinstance(scales, (list, tuple)):
        return scales, None
    if len(scales) not in (1, 2):
        raise Error(f"an operand has {len(scales)} scales, but needs one, or two for NVFP4")
    return scales[0], scales[1] if len(scales) == 2 else None


def hashable(values: Any) -> Any:
    return tuple(values) if isinstance(values, list) else values


def v2_arguments(
    a: Tensor,
    b: Tensor,
    scale_a: Scales,
    recipe_a: Any,
    swizzle_a: Any,
    scale_b: Scales,
    recipe_b: Any,
    swizzle_b: Any,
    bias: Tensor | None,
    dtype: torch.dtype | None,
    contraction: Sequence[int] = (),
    fast_accum: bool = False,
) -> tuple[list[Any], tuple[Any, ...]]:
    """The tensors and the options of `forms.v2`, from the arguments of aten::_scaled_mm_v2."""
    return [a, *split_scales(scale_a), b, *split_scales(scale_b), bias, None], (
        hashable(recipe_a),
        hashable(swizzle_a),
        hashable(recipe_b),
        hashable(swizzle_b),
        tuple(contraction),
        dtype,
        fast_accum,
    )


def scaled_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: Scales,
    scale_recipe_a: Recipes,
    scale_b: Scales,
    scale_recipe_b: Recipes,
    swizzle_a: Swizzles = None,
    swizzle_b: Swizzles = None,
    bias: Tensor | None = None,
    output_dtype: torch.dtype | None = torch.bfloat16,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    """torch.nn.functional.scaled_mm, for any two recipes and any strides."""
    tensors, options = v2_arguments(
        mat_a,
        mat_b,
        scale_a,
        scale_recipe_a,
        swizzle_a,
        scale_b,
        scale_recipe_b,
        swizzle_b,
        bias,
        output_dtype,
        contraction_dim,
        use_fast_accum,
    )
    return _multiply(forms.v2, tensors, options)


def _scaled_mm(
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """torch._scaled_mm, for any two scalings and any strides. Their shapes tell which they are."""
    tensors = [input, scale_a, None, mat2, scale_b, None, bias, scale_result]
    if out is None:
        return _multiply(forms.v1, tensors, (out_dtype, use_fast_accum))
    check_tensor("out", out)
    options = out_dtype or out.dtype, use_fast_accum
    if is_direct([*tensors, out]):
        write_now(out, forms.v1, options, tensors)
        torch.autograd.graph.increment_version(out)
        return out
    _check_tensors(tensors)
    product = forms.v1(tensors, *options)
    if shape := _new_shape(out, product):
        _resize(out, shape, tensors)
    return out.copy_(gemm_op(*product.a, *product.b, *product[2:]))


def scaled_addmm_(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    scale_a: Scales,
    scale_recipe_a: Recipes,
    scale_b: Scales,
    scale_recipe_b: Recipes,
    swizzle_a: Swizzles = None,
    swizzle_b: Swizzles = None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
    *,
    beta: float = 1.0,
    alpha: float = 1.0,
) -> Tensor:
    """input = beta * input + alpha * scaled_mm(...), rounded once. A beta of 0 does not read it."""
    if not isinstance(input, Tensor):
        check_tensor("input", input)
    tensors, options = v2_arguments(
        mat1,
        mat2,
        scale_a,
        scale_recipe_a,
        swizzle_a,
        scale_b,
        scale_recipe_b,
        swizzle_b,
        None,
        input.dtype,
        contraction_dim,
        use_fast_accum,
    )
    if not (isinstance(alpha, _NUMBERS) and isinstance(beta, _NUMBERS)):
        raise Error(
            f"alpha is {type(alpha).__name__} and beta is {type(beta).__name__}, but they must be "
            "numbers; fold a tensor into one of the scales"
        )
    if is_direct([*tensors, input]):
        accumulate_now(input, alpha, beta, options, *tensors)
        torch.autograd.graph.increment_version(input)
        return input
    _check_tensors(tensors)
    check_tensor("input", input)
    type_name("input", input.dtype)
    product = forms.v2(tensors, *options)
    a, b, fast_accum = product.a, product.b, product.fast_accum
    tensors.append(input)
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
        # A custom operator that writes to an argument can have no gradient.
        check_product(product, input)
        total = alpha * gemm_op(*a, *b, None, None, torch.float32, fast_accum)
        input.copy_(total + beta * input.float() if beta else total)
    elif not torch.compiler.is_compiling() and input.is_neg():
        # PyTorch's fallback for a lazy negation needs an operator that returns what it writes to.
        gemm_in_place_op(torch._neg_view(input), *a, *b, fast_accum, -alpha, beta)
    else:
        gemm_in_place_op(input, *a, *b, fast_accum, alpha, beta)
    return input
