"""Sends PyTorch's own scaled-mm operators to scalemm."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..ops import forms, grouped_forms
from ..ops.device import Switch, simulators
from ..ops.gemm import Product, check_product
from ..ops.grouped import GroupedProduct, check_grouped, grouped_now
from ..ops.products import accumulate_now, multiply_now, v2_arguments, write_now
from .torchao import blockwise_gemm


def _v1_arguments(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    dtype: torch.dtype | None = None,
    fast_accum: bool = False,
) -> tuple[list[Tensor | None], tuple[Any, ...]]:
    return [a, scale_a, None, b, scale_b, None, bias, scale_result], (dtype, fast_accum)


def _v1(*arguments: Any, out: Tensor | None = None) -> Tensor:
    tensors, (dtype, fast_accum) = _v1_arguments(*arguments)
    if out is None:
        return multiply_now(forms.v1, (dtype, fast_accum), *tensors)
    return write_now(out, forms.v1, (dtype or out.dtype, fast_accum), tensors)


def _v2(*arguments: Any, out: Tensor | None = None) -> Tensor:
    tensors, options = v2_arguments(*arguments)
    if out is None:
        return multiply_now(forms.v2, options, *tensors)
    options = *options[:5], options[5] or out.dtype, options[6]
    return write_now(out, forms.v2, options, tensors)


def _addmm_(
    input: Tensor, *arguments: Any, beta: float = 1, alpha: float = 1, use_fast_accum: bool = False
) -> Tensor:
    contraction = arguments[8] if len(arguments) > 8 else ()
    ordered = *arguments[:8], None, input.dtype, contraction, use_fast_accum
    tensors, options = v2_arguments(*ordered)
    accumulate_now(input, alpha, beta, options, *tensors)
    return input


def _addmm(input: Tensor, *arguments: Any, out: Tensor | None = None, **options: Any) -> Tensor:
    result = _addmm_(input.clone(memory_format=torch.contiguous_format), *arguments, **options)
    return result if out is None else out.resize_(result.shape).copy_(result)


def _grouped(form: Callable[..., GroupedProduct], *arguments: Any) -> Tensor:
    return grouped_now(form(*arguments))


_KERNELS: dict[str, Callable[..., Tensor]] = {"_scaled_mm": _v1, "_scaled_mm_v2": _v2}
_GROUPED_FORMS: dict[str, Callable[..., GroupedProduct]] = {
    "_scaled_grouped_mm": grouped_forms.v1,
    "_scaled_grouped_mm_v2": grouped_forms.v2,
}
_KERNELS |= {name: functools.partial(_grouped, form) for name, form in _GROUPED_FORMS.items()}
# Older versions of PyTorch have no scaled_addmm.
for _name, _kernel in ("_scaled_addmm", _addmm), ("_scaled_addmm_", _addmm_):
    if hasattr(torch.ops.aten, _name):
        _KERNELS[_name] = _kernel


def _fake(operator: Any, form: Callable[..., Product], sort: Any, *arguments: Any) -> Tensor:
    """Traces by our rules. PyTorch's would refuse the pairs and layouts that it lacks."""
    a: Tensor = arguments[0]
    if a.device.type != "cuda" and not simulators:
        return torch._decomp.meta_table[operator](*arguments)  # type: ignore[no-any-return]
    tensors, options = sort(*arguments)
    product = form(tensors, *options)
    return a.new_empty(check_product(product)[:2], dtype=product.dtype)


def _fake_grouped(form: Callable[..., GroupedProduct], *arguments: Any) -> Tensor:
    product = form(*arguments)
    return product.b.data.new_empty(check_grouped(product).result, dtype=product.dtype)


def _on_cpu(
    ours: Callable[..., Tensor], theirs: Any, keys: Any, *arguments: Any, **options: Any
) -> Tensor:
    if simulators or theirs is None:
        return ours(*arguments, **options)
    result: Tensor = theirs.call_boxed(keys, *arguments, **options)
    return result


@functools.cache
def _prepare_compiler() -> None:
    # Only here, since it takes seconds to import.
    from .inductor import keep_in_dispatcher

    keep_in_dispatcher(_KERNELS)


def _untraced(kernel: Callable[..., Tensor]) -> Any:
    """After a graph break, torch.compile would otherwise trace the kernel itself."""
    return torch.compiler.disable(kernel)  # type: ignore[no-untyped-call]


def _library(namespace: str) -> Any:
    return torch.library.Library(namespace, "IMPL")  # type: ignore[no-untyped-call]


def _override_aten() -> Any:
    _prepare_compiler()
    library = _library("aten")
    for name, kernel in _KERNELS.items():
        packet = getattr(torch.ops.aten, name)
        for overload in packet.overloads():
            operator = getattr(packet, overload)
            theirs = None
            if torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU"):
                theirs = torch.library.get_kernel(operator, "CPU")
            on_cpu = _untraced(functools.partial(_on_cpu, kernel, theirs))
            library.impl(operator, on_cpu, "CPU", with_keyset=True, allow_override=True)
            library.impl(operator, _untraced(kernel), "CUDA", allow_override=True)
    for name, form, sort in (
        ("_scaled_mm", forms.v1, _v1_arguments),
        ("_scaled_mm_v2", forms.v2, v2_arguments),
    ):
        operator = getattr(torch.ops.aten, name).default
        fake = functools.partial(_fake, operator, form, sort)
        torch.library.register_fake(operator, fake, lib=library, allow_override=True)
    for name, grouped_form in _GROUPED_FORMS.items():
        operator, fake = (
            getattr(torch.ops.aten, name).default,
            functools.partial(_fake_grouped, grouped_form),
        )
        torch.library.register_fake(operator, fake, lib=library, allow_override=True)
    return library


def _override_torchao() -> Any:
    # By name, since torchao defines the operator only when it first needs it.
    library = _library("ao")
    for key in "CPU", "CUDA":
        library.impl("blockwise_fp8_gemm", _untraced(blockwise_gemm), key)
    return library


def _register() -> list[Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        return [_override_aten(), _override_torchao()]


# One registration, once for each switch that is on.
_registrations: list[list[Any]] = []


def route_torch() -> Switch:
    """Runs PyTorch's scaled products and torchao's blockwise one on scalemm, in every thread.

    CPU tensors stay with PyTorch unless the simulator is on.
    """
    _registrations.append(_registrations[0] if _registrations else _register())

    def undo() -> None:
        libraries = _registrations.pop()
        if not _registrations:
            for library in libraries:
                library._destroy()

    return Switch(undo)
