"""The product of two operands, and its operators."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .cast import Cast, allocate, dequantize_op, layout_of, operand_gradients
from .device import backend_of, check_device, sm_carveout
from .formats import OUTPUT_TYPES, WIDE_TYPES, check_scalar, type_name
from .operand import (
    ALIGNMENT,
    Operand,
    alignment_of,
    check_operand,
    dense,
    extents,
    pitch,
    place,
    row_major,
)
from .replay import empty, launch, replayed
from .routing import Gating


class Product(NamedTuple):
    """(a * b^T + bias) * result_scale, as `dtype`."""

    # A tensor is bf16 or f16, and is read as it is.
    a: Operand | Tensor
    b: Operand
    bias: Tensor | None
    result_scale: Tensor | None
    dtype: torch.dtype
    fast_accum: bool


def _elements(a: Operand | Tensor) -> Tensor:
    return a if isinstance(a, Tensor) else a.data


def check_product(product: Product, d: Tensor | None = None) -> tuple[int, int, int]:
    a, b, bias, result_scale, dtype, _ = product
    device = _elements(a).device
    m, k = a.shape if isinstance(a, Tensor) else check_operand("A", a, device)
    n, other_k = check_operand("B", b, device)
    if k != other_k:
        raise Error(f"A is {m} x {k} and B is {other_k} x {n}, but they must have the same K")
    type_name("the output's dtype", dtype, OUTPUT_TYPES)
    if bias is not None:
        type_name("the bias", bias.dtype)
        if bias.shape != (n,):
            raise Error(f"the bias has shape {list(bias.shape)}, but must have N = {n} values")
        check_device("the bias", bias, device)
    if result_scale is not None:
        if dtype in WIDE_TYPES:
            raise Error(f"scale_result is for FP8 output, but the output is {dtype}; leave it out")
        check_scalar("scale_result", result_scale)
        check_device("scale_result", result_scale, device)
    if d is not None:
        if d.shape != (m, n) or d.dtype != dtype:
            raise Error(
                f"the destination is {d.dtype} {list(d.shape)}, but the product is {dtype} {[m, n]}"
            )
        check_device("the destination", d, device)
    return m, n, k


def _launch(
    product: Product,
    result: Operand | Tensor,
    d_stride: int,
    alpha: float,
    beta: float | None,
    varying_k: bool,
    gate: Gating | None = None,
) -> bool:
    """False, with nothing launched, if no kernel can write that quantised result."""
    a, b, bias, result_scale, dtype, fast_accum = product
    d, d_scale, d_global_scale = (result, None, None) if isinstance(result, Tensor) else result[:3]
    m, (n, k), device = d.shape[0], extents(b), d.device
    backend = backend_of(device)
    a_parts: tuple[Tensor | None, ...]
    if isinstance(a, Tensor):
        a, step = row_major(a)
        a_layout = _C.Layout(WIDE_TYPES[a.dtype], False, False, step, None)
        a_parts, a_format = (a, None, None), WIDE_TYPES[a.dtype]
    else:
        a, a_layout = place(a, alignment_of(a, b.format), transposable=True)
        a_parts, a_format = a[:3], a.format
    b, b_layout = place(b, alignment_of(b, a_format), transposable=gate is None, is_b=True)
    epilogue: dict[str, Any] = {}
    if gate is not None:
        epilogue = {"activation": gate.activation, "gate": gate.for_kernel()}
    if isinstance(result, Operand):
        epilogue["quantized"], dtype = layout_of(result), torch.bfloat16
    if bias is not None and not bias.is_contiguous():
        bias = dense(bias)
    call = _C.Gemm(
        backend,
        a_layout,
        b_layout,
        m,
        n,
        k,
        OUTPUT_TYPES[dtype],
        d_stride,
        None if bias is None else WIDE_TYPES[bias.dtype],
        result_scale is not None,
        beta is not None,
        fast_accum,
        sm_carveout() or 0,
        varying_k,
        **epilogue,
    )
    try:
        size = call.workspace_bytes()
    except Error:
        # If anything else is at fault, the plain product is refused too.
        if isinstance(result, Operand):
            return False
        raise
    # PyTorch's allocator keeps it apart from other streams, and alive for a graph.
    workspace = empty(d, (size,), torch.uint8) if size else None
    reads = *a_parts, *b[:3], bias, result_scale, None, d_global_scale
    launch(call.launch, backend, device, reads, (d, d_scale, workspace), size, alpha, beta or 0.0)
    return True


def multiply(product: Product, varying_k: bool = False) -> Tensor:
    """With `varying_k`, K is a multiple of 128 and no constant of the kernel."""
    m, n, _ = check_product(product)
    d = empty(_elements(product.a), (m, n), product.dtype)
    _launch(product, d, n, 1.0, None, varying_k)
    return d


def multiply_gated(product: Product, gate: Gating) -> Tensor:
    """B has the gate's rows, and then the up projection's."""
    m, n, _ = check_product(product)
    d = empty(_elements(product.a), (m, n // 2), product.dtype)
    _launch(product, d, n // 2, 1.0, None, False, gate)
    return d


def quantize_gated(
    product: Product, gate: Gating, cast: Cast, static_scale: Tensor | None
) -> Operand | None:
    """The same, quantised by the epilogue if it has room. A global scale is the static one."""
    m, n, _ = check_product(product)
    like = _elements(product.a)
    check_scalar("the static scale", static_scale)
    check_device("the static scale", static_scale, like.device)
    d = allocate(cast._replace(global_scale=False), like, m, n // 2)._replace(second=static_scale)
    return d if _launch(product, d, d.data.shape[1], 1.0, None, False, gate) else None


def multiply_into(
    d: Tensor, product: Product, alpha: float, beta: float | None, varying_k: bool = False
) -> None:
    """d = alpha * product + beta * d. A beta of None compiles no code to read d."""
    _, n, _ = check_product(product, d)
    size = d.element_size()
    step = pitch(d, size if n * size % ALIGNMENT else ALIGNMENT)
    if step is not None:
        _launch(product, d, step, alpha, beta, varying_k)
    else:
        target = d.clone(memory_format=torch.contiguous_format)
        _launch(product, target, n, alpha, beta, varying_k)
        d.copy_(target)


@replayed
def gemm_now(
    a: Tensor,
    a_scale: Tensor,
    a_global_scale: Tensor | None,
    a_format: str,
    a_swizzled: bool,
    b: Tensor,
    b_scale: Tensor,
    b_global_scale: Tensor | None,
    b_format: str,
    b_swizzled: bool,
    bias: Tensor | None,
    result_scale: Tensor | None,
    dtype: torch.dtype,
    fast_accum: bool,
) -> Tensor:
    left = Operand(a, a_scale, a_global_scale, a_format, a_swizzled)
    right = Operand(b, b_scale, b_global_scale, b_format, b_swizzled)
    return multiply(Product(left, right, bias, result_scale, dtype, fast_accum))


gemm_op = torch.library.custom_op("scalemm::gemm", gemm_now, mutates_args=())


@gemm_op.register_fake
def _(*arguments: Any) -> Tensor:
    product = Product(Operand(*arguments[:5]), Operand(*arguments[5:10]), *arguments[10:])
    m, n, _ = check_product(product)
    return product.b.data.new_empty((m, n), dtype=product.dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    if any(ctx.needs_input_grad[:10]):
        ctx.save_for_backward(*inputs[0:3], *inputs[5:8])
    ctx.layouts = inputs[3:5], inputs[8:10]
    ctx.bias_dtype = None if inputs[10] is None else inputs[10].dtype


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    if gradient.dtype not in WIDE_TYPES:
        raise Error(f"an output of {gradient.dtype} has no gradient; ask for a wider one")
    wanted, wide = ctx.needs_input_grad, gradient.float()
    for_a: tuple[Tensor | None, ...] = (None,) * 5
    for_b = for_a
    if any(wanted[:10]):
        saved = ctx.saved_tensors
        a, b = Operand(*saved[:3], *ctx.layouts[0]), Operand(*saved[3:], *ctx.layouts[1])
        if any(wanted[:5]):
            for_a = operand_gradients(a, wanted[:5], wide @ dequantize_op(*b, wide.dtype))
        if any(wanted[5:10]):
            for_b = operand_gradients(b, wanted[5:10], wide.t() @ dequantize_op(*a, wide.dtype))
    for_bias = wide.sum(0).to(ctx.bias_dtype) if wanted[10] else None
    return *for_a, *for_b, for_bias, None, None, None


gemm_op.register_autograd(_backward, setup_context=_save)


def _accumulation(d: Tensor, a: Operand, b: Operand, fast_accum: bool) -> Product:
    type_name("the destination", d.dtype)
    return Product(a, b, None, None, d.dtype, fast_accum)


@torch.library.custom_op("scalemm::gemm_", mutates_args=("d",))
@replayed
def gemm_in_place_op(
    d: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_global_scale: Tensor | None,
    a_format: str,
    a_swizzled: bool,
    b: Tensor,
    b_scale: Tensor,
    b_global_scale: Tensor | None,
    b_format: str,
    b_swizzled: bool,
    fast_accum: bool,
    alpha: float,
    beta: float,
) -> None:
    left = Operand(a, a_scale, a_global_scale, a_format, a_swizzled)
    right = Operand(b, b_scale, b_global_scale, b_format, b_swizzled)
    multiply_into(d, _accumulation(d, left, right, fast_accum), alpha, beta)


@gemm_in_place_op.register_fake
def _(d: Tensor, *arguments: Any) -> None:
    a, b = Operand(*arguments[:5]), Operand(*arguments[5:10])
    check_product(_accumulation(d, a, b, arguments[10]), d)
