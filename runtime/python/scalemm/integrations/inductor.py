"""Makes torch.compile call PyTorch's scaled products through the dispatcher, as eager code does.

Inductor's own lowering drops `scale_result`, may choose a Triton kernel, and in a C++ wrapper calls
PyTorch's kernel by name. Without it, one compiled graph is right whether or not the products are
routed. So nothing here is ever undone, and turning the switch compiles nothing again.
"""

import functools
from collections.abc import Iterable
from typing import Any

import torch
import torch._dynamo
from torch import Tensor
from torch._inductor import ir, lowering
from torch._inductor.virtualized import V

from .._C import Error

# Part of the keys of PyTorch's caches on disk. Change it with what this file compiles to.
_CACHE_TAG = "+scalemm.2"


def _lower(operator: Any, *arguments: Any, **options: Any) -> Any:
    call = ir.FallbackKernel.create(operator, *arguments, **options)
    if V.graph.cpp_wrapper:
        kernel: Any = call.inputs[0] if isinstance(call, ir.MultiOutput) else call
        kernel.use_runtime_dispatch = True
    return ir.TensorBox.create(call)


def _with_eager_strides(node: torch.fx.Node, *arguments: Any, **options: Any) -> Any:
    """Swizzled scales must stay contiguous, and PyTorch's own kernels take few layouts."""
    traced = torch.fx.node.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
    return lowering.constrain_to_fake_tensors(arguments, options, *traced)  # type: ignore[no-untyped-call]


def _write(operator: Any, *arguments: Any, out: Tensor, **options: Any) -> Tensor:
    """The `out=` form. PyTorch's tracing of it forgets that `out` gives the default dtype."""
    names = (argument.name for argument in operator._schema.arguments)
    options |= zip(names, arguments, strict=False)
    result = operator(**options | {"out_dtype": options.get("out_dtype") or out.dtype})
    if result.dtype != out.dtype:
        raise Error(f"out is {out.dtype}, but out_dtype is {result.dtype}; make them the same")
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def keep_in_dispatcher(names: Iterable[str]) -> None:
    """For these operators of aten, from now on."""
    for name in names:
        packet = getattr(torch.ops.aten, name)
        torch.compiler.allow_in_graph(getattr(torch, name))  # type: ignore[no-untyped-call]
        lowering.lowerings[packet.default] = functools.partial(_lower, packet.default)
        if not lowering.maybe_layout_constraints(packet.default):
            lowering.add_layout_constraint(packet.default, _with_eager_strides)
        if name.startswith("_scaled_mm"):
            composite = torch._C.DispatchKey.CompositeImplicitAutograd
            packet.out.py_impl(composite)(functools.partial(_write, packet.default))
    # What was compiled without all this, in memory or on disk, would pass the dispatcher by.
    torch.compiler.config.cache_key_tag += _CACHE_TAG
    torch._dynamo.reset_code_caches()
