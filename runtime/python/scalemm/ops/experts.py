"""The fused expert layer with quantised weights, and its operator."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .device import backend_of, check_device, is_direct
from .formats import FORMATS, UNQUANTIZED, WIDE_TYPES, check_input, check_scalar, type_name
from .inference import choose_input
from .operand import alignment_of, row_major
from .projection import Projection, project, schema_of
from .replay import empty, launch, replayed
from .routing import Gating, compose
from .stack import check_stack, place_stack


class Layer(NamedTuple):
    gate_up: Projection
    down: Projection
    # A key of FORMATS or of UNQUANTIZED.
    inputs: str
    gating: Gating


def choose_inputs(gate_up: Projection, down: Projection, given: str | None) -> str:
    static = gate_up.input_scale is not None
    if static != (down.input_scale is not None):
        raise Error("only one product has a static input scale; give both, or neither")
    return choose_input(gate_up.format, given, static)


def check_sizes(hidden: int, intermediate: int, *formats: str) -> None:
    multiple = max(FORMATS[name].k_multiple for name in formats if name in FORMATS)
    if min(hidden, intermediate) < 1 or hidden % multiple or intermediate % multiple:
        raise Error(
            f"the hidden size is {hidden} and the intermediate size is {intermediate}, but both "
            f"must be positive multiples of {multiple}; pad the weights with zeros"
        )


def check_layer(layer: Layer) -> tuple[int, int, int]:
    """Returns the number of experts, and the hidden and intermediate sizes."""
    gate_up, down, inputs, gating = layer
    device = gate_up.data.device
    gating.check()
    first = check_stack("gate_up", gate_up.stack, device)
    experts, hidden, intermediate = second = check_stack("down", down.stack, device)
    if first != (experts, 2 * intermediate, hidden):
        raise Error(
            f"gate_up is {list(first)} and down is {list(second)}, but they must be [E, 2 * I, H] "
            "and [E, H, I]; transpose weights of [E, K, N] before quantising them"
        )
    check_sizes(hidden, intermediate, gate_up.format, down.format, inputs)
    for name, weight, shape in ("gate_up", gate_up, first[:2]), ("down", down, second[:2]):
        if weight.bias is not None:
            type_name(f"{name}_bias", weight.bias.dtype)
            check_device(f"{name}_bias", weight.bias, device)
            if weight.bias.shape != shape:
                raise Error(f"{name}_bias is {list(weight.bias.shape)}, but must be {list(shape)}")
        check_scalar(f"{name}_input_scale", weight.input_scale)
        check_device(f"{name}_input_scale", weight.input_scale, device)
    return experts, hidden, intermediate


def check_tokens(x: Tensor, ids: Tensor, weights: Tensor, hidden: int, like: Tensor) -> None:
    check_input(x)
    if x.dim() != 2 or x.shape[1] != hidden:
        raise Error(
            f"x is {list(x.shape)}, but must be [tokens, {hidden}]; flatten its leading dimensions"
        )
    if ids.dtype not in (torch.int32, torch.int64) or ids.dim() != 2 or ids.shape[0] != x.shape[0]:
        raise Error(
            f"topk_ids is {ids.dtype} {list(ids.shape)}, but must be int32 or int64 "
            f"[{x.shape[0]}, top_k]"
        )
    type_name("topk_weights", weights.dtype)
    if weights.shape != ids.shape or ids.shape[1] == 0:
        raise Error(
            f"topk_weights is {list(weights.shape)} and topk_ids is {list(ids.shape)}, but they "
            "must have one shape, with a column or more"
        )
    for name, tensor in ("x", x), ("topk_ids", ids), ("topk_weights", weights):
        check_device(name, tensor, like.device)


def _layer(fields: tuple[Any, ...]) -> Layer:
    gate_up, down = Projection(*fields[:7]), Projection(*fields[7:14])
    return Layer(gate_up, down, fields[14], Gating(*fields[15:]))


def _check(x: Tensor, ids: Tensor, weights: Tensor, layer: Layer) -> tuple[int, int, int]:
    sizes = check_layer(layer)
    check_tokens(x, ids, weights, sizes[1], layer.gate_up.data)
    return sizes


def _place(weight: Projection, inputs: str) -> tuple[tuple[Tensor | None, ...], _C.Layout]:
    stack, layout = place_stack(weight.stack, alignment_of(weight.stack, inputs), is_b=True)
    bias = None if weight.bias is None else weight.bias.contiguous()
    return (*stack[:3], bias, weight.input_scale), layout


@replayed
def _forward(x: Tensor, ids: Tensor, weights: Tensor, expected_rows: int, *fields: Any) -> Tensor:
    gate_up, down, inputs, gating = layer = _layer(fields)
    experts, hidden, intermediate = _check(x, ids, weights, layer)
    backend, (tokens, top_k) = backend_of(x.device), ids.shape
    y = empty(x, (tokens, hidden), x.dtype)
    if tokens == 0:
        return y
    x, step = row_major(x)
    (first, first_layout), (second, second_layout) = _place(gate_up, inputs), _place(down, inputs)
    call = _C.Experts(
        backend,
        first_layout,
        second_layout,
        None if inputs in UNQUANTIZED else inputs,
        gate_up.input_scale is not None,
        tokens,
        experts,
        top_k,
        hidden,
        intermediate,
        WIDE_TYPES[x.dtype],
        step,
        gating.activation,
        gating.for_kernel(),
        None if gate_up.bias is None else WIDE_TYPES[gate_up.bias.dtype],
        None if down.bias is None else WIDE_TYPES[down.bias.dtype],
        WIDE_TYPES[weights.dtype],
        bool(gating.weighs_input),
        ids.dtype == torch.int64,
        expected_rows,
    )
    size = call.workspace_bytes()
    reads = x, ids.contiguous(), weights.contiguous(), *first, *second
    launch(call.launch, backend, x.device, reads, (y, empty(x, (size,), torch.uint8)), size)
    return y


_forward_op = torch.library.custom_op(
    "scalemm::moe",
    _forward,
    mutates_args=(),
    schema=(
        "(Tensor x, Tensor ids, Tensor weights, SymInt expected_rows, "
        f"{schema_of('gate_up')}, {schema_of('down')}, str inputs, str activation, "
        "bool interleaved, float? limit, float slope, float offset, bool weighs_input) -> Tensor"
    ),
)


@_forward_op.register_fake
def _(x: Tensor, ids: Tensor, weights: Tensor, expected_rows: int, *fields: Any) -> Tensor:
    _check(x, ids, weights, _layer(fields))
    return x.new_empty(x.shape)


def _in_steps(x: Tensor, ids: Tensor, weights: Tensor, layer: Layer) -> Tensor:
    gate_up, down, inputs, gating = layer
    if ids.shape[0] == 0:
        return x.clone()
    products = (
        lambda rows, ends: project(rows, ends, inputs, *gate_up),
        lambda rows, ends: project(rows, ends, inputs, *down),
    )
    return compose(x, ids, weights, gate_up.data.shape[0], products, gating)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in inputs))
    ctx.others = [None if isinstance(each, Tensor) else each for each in inputs]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The fused kernels keep nothing, so the layer is computed again in steps."""
    if torch.is_grad_enabled():
        raise Error("quantised experts have no second derivative; filter them out of convert")
    wanted = ctx.needs_input_grad
    arguments = [
        other if saved is None else saved.detach().requires_grad_(needed)
        for saved, other, needed in zip(ctx.saved_tensors, ctx.others, wanted, strict=True)
    ]
    leaves = [each for each, needed in zip(arguments, wanted, strict=True) if needed]
    if gradient.shape[0] == 0:
        found = iter([torch.zeros_like(leaf) for leaf in leaves])
    else:
        with torch.enable_grad():
            x, ids, weights, _, *fields = arguments
            y = _in_steps(x, ids, weights, _layer(tuple(fields)))
        found = iter(torch.autograd.grad(y, leaves, gradient))
    return tuple(next(found) if needed else None for needed in wanted)


_forward_op.register_autograd(_backward, setup_context=_save)


def _is_fused(dtype: torch.dtype, layer: Layer) -> bool:
    """The kernels write 16 bits, and cannot measure a scale that spans tokens."""
    spans = layer.inputs in FORMATS and FORMATS[layer.inputs].block_rows != 1
    return dtype != torch.float32 and not (spans and layer.gate_up.input_scale is None)


def run(x: Tensor, ids: Tensor, weights: Tensor, layer: Layer, expected_rows: int = 0) -> Tensor:
    gate_up, down, inputs, gating = layer
    direct = is_direct((x, ids, weights, *gate_up.tensors, *down.tensors))
    if not _is_fused(x.dtype, layer):
        _check(x, ids, weights, layer)
        return _in_steps(x, ids, weights, layer)
    if not direct:
        gating.check()
    forward = _forward if direct else _forward_op
    result: Tensor = forward(x, ids, weights, expected_rows, *gate_up, *down, inputs, *gating)
    return result
