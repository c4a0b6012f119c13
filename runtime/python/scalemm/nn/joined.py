"""Inference layers that read one input, as one product."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Error
from .._tensor import QuantizedTensor
from ..ops import inference, joined
from ..ops.device import is_direct, is_traced
from ..ops.formats import FORMATS
from ..ops.operand import Operand
from ..ops.replay import Recordings
from ..ops.routing import Gating
from . import hooks
from .linear import autocast_dtype
from .packing import as_floats
from .quantized import QuantizedLinear, replay_arguments

Layers = Sequence[QuantizedLinear]

_recordings = Recordings()
# The formats that have one scale for a whole weight, and its place among a layer's tensors.
_WHOLE_SCALES = {
    name: 1 if format.scaling == "tensor" else 2
    for name, format in FORMATS.items()
    if format.scaling in ("tensor", "nv")
}


def _kind(layer: Any) -> tuple[Any, ...] | None:
    """What the layers of one product have in common, or None if this one must run alone."""
    if type(layer) is not QuantizedLinear or layer._rearranges():
        return None
    buffers: Any = layer._buffers
    # Whether two static scales are equal is known only on the device.
    if buffers["input_scale"] is not None or "bias" not in layer._parameters:
        return None
    settings = (
        layer.format,
        layer.input_format,
        layer._swizzled,
        layer._scale_dtype,
        layer.fast_accum,
    )
    data, scale = buffers["weight"], buffers["weight_scale"]
    # Loaders may have put a state's tensors here.
    if data.dtype != torch.uint8 or scale.dim() == 2:
        return None
    parts = scale, buffers[layer._parts[2]], layer._parameters["bias"]
    return settings, [None if t is None else t.dtype for t in parts], data.shape[1], data.device


def are_alike(layers: Sequence[Any]) -> bool:
    kind = _kind(layers[0])
    return kind is not None and all(_kind(layer) == kind for layer in layers[1:])


def _weights(layers: Layers) -> joined.Weights:
    first: Any = layers[0]
    parts: tuple[Any, Any, Any, Any] = [], [], [], []
    for layer in layers:
        buffers = layer._buffers
        layer._check_loaded()
        parts[0].append(buffers["weight"])
        parts[1].append(buffers["weight_scale"])
        if (second := buffers[first._parts[2]]) is not None:
            parts[2].append(second)
        if (bias := layer._parameters["bias"]) is not None:
            parts[3].append(bias)
    return joined.Weights(*parts, first.format, first._swizzled, first._scale_dtype)


def _gather(parts: list[Tensor]) -> Sequence[Tensor]:
    """Views of one tensor that has their values."""
    if joined.stack(parts) is not None:
        # Another layer's memory is not kept alive.
        if sum(part.nbytes for part in parts) == parts[0].untyped_storage().nbytes():
            return parts
    with torch.inference_mode(parts[0].is_inference()), torch.no_grad():
        whole = torch.cat(parts)
        return [part.detach() for part in whole.split_with_sizes([len(part) for part in parts])]


def lay_out(layers: Sequence[Any]) -> None:
    """Makes the layers' tensors neighbours, if one product can then read them."""
    if len(set(layers)) < len(layers) or any(map(hooks.offloader, layers)):
        return
    if not are_alike(layers):
        return
    for layer in layers:
        layer._settle()
    data, scales, seconds, biases, format, swizzled, _ = _weights(layers)
    known, tensors = FORMATS[format], [*data, *scales, *seconds, *biases]
    if any(type(t) not in (Tensor, torch.nn.Parameter) or t.is_meta for t in tensors):
        return
    if not joined.ends_on_blocks(format, swizzled, [len(part) for part in data]):
        return
    # One scale for a whole weight stays where it is.
    moved = {"weight": data}
    if known.scaling != "tensor":
        moved["weight_scale"] = [part if part.dim() == 1 else part.reshape(-1) for part in scales]
    if known.integer and seconds:
        moved["weight_zero"] = seconds
    for name, parts in moved.items():
        for layer, part in zip(layers, _gather(parts), strict=True):
            layer._buffers[name] = part
    for layer in layers:
        layer._refresh_plain()
    if biases and len({bias.device for bias in biases}) == 1:
        for bias, part in zip(biases, _gather(biases), strict=True):
            bias.data = part


class _Call:
    """The arguments of a product of layers that are alike."""

    def __init__(self, layers: Layers, input: Tensor | QuantizedTensor) -> None:
        first = layers[0]
        self.weights, self.fast_accum = _weights(layers), first.fast_accum
        self.leading = input.shape[:-1]
        cast = autocast_dtype(input.device)
        if isinstance(input, QuantizedTensor):
            self.input = joined.Input(*input._operand)
        else:
            rows = input.reshape(-1, first.in_features)
            rows = rows.to(cast) if cast is not None and rows.is_floating_point() else rows
            self.input = joined.Input(rows, None, None, first.input_format, False)
        self.dtype = input.dtype if cast is None else cast
        data, scales, seconds, biases = self.weights[:4]
        tensors = *self.input[:3], *data, *scales, *seconds, *biases
        self.direct = is_direct(tensors)
        # The operator has no gradient and no rule for vmap.
        self.possible = self.direct or not (
            torch._C._are_functorch_transforms_active()
            or (torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors))
        )

    def _through_operator(self, *epilogue: Any) -> Any:
        options = self.dtype, self.fast_accum, *epilogue
        return joined.joined_linear_op(*self.input, *self.weights, *options)

    def shaped(self, result: Tensor) -> Tensor:
        return result.view(*self.leading, result.shape[1])

    def plain(self, by_row: Tensor | None) -> Tensor | list[Tensor]:
        if self.direct:
            options = self.dtype, self.fast_accum, by_row
            return joined.multiply_all(self.input, self.weights, *options)
        result: Tensor = self._through_operator(None, None, 1.0, 0.0, None, None)[0]
        return result

    def gated(
        self, by_row: Tensor | None, gate: Gating, format: str | None = None, scale: Any = None
    ) -> Any:
        if self.direct:
            options = self.dtype, self.fast_accum, gate, format, scale, by_row
            return joined.multiply_and_gate(self.input, self.weights, *options)
        found = self._through_operator(
            gate.activation, gate.limit, gate.slope, gate.offset, format, scale
        )
        return found[0] if format is None else found


def _prepare(layers: Sequence[Any], input: Any) -> _Call | None:
    """None if the layers must be called one by one, which also says what is wrong."""
    if not are_alike(layers):
        return None
    first = layers[0]
    if isinstance(input, QuantizedTensor):
        fits = input.format == first.input_format and len(input.shape) == 2
    else:
        fits = type(input) is Tensor and not input.is_nested and input.layout is torch.strided
    if not fits or input.shape[-1:] != (first.in_features,):
        return None
    call = _Call(layers, input)
    return call if call.possible else None


def _by_row(layers: Sequence[Any], scales: list[Any], weights: list[Tensor]) -> Tensor | None:
    """Each row's scale. Only the views are kept, so it follows any write to the scales."""
    key = [(s is None or s.data_ptr(), w.shape) for s, w in zip(scales, weights, strict=True)]
    kept = layers[0]._spread
    if kept is None or kept[0] != key:
        if scales[0] is None or not are_alike(layers):
            return None
        kept = layers[0]._spread = key, joined.for_each_row(scales, weights)
    return torch.cat(kept[1])


def _replayed(
    function: Callable[..., Any], layers: Sequence[Any], input: Any, *rest: Any, last: Any = None
) -> Any:
    """function(layers, input, by_row, *rest, last), of which `last` is a layer that comes after.

    Making its views would cost several times its launches, so that is done once for each shape.
    """
    called = layers if last is None else (*layers, last)
    arguments = None if torch.compiler.is_compiling() else replay_arguments(called, input)
    if arguments is None:
        return function(layers, input, None, *rest, last)
    # So that layers which are apart get a recording of their own.
    touch = arguments[6].data_ptr() - arguments[1].data_ptr() == arguments[1].nbytes
    by_row, end = None, 1 + 5 * len(layers)
    if touch and (place := _WHOLE_SCALES.get(layers[0].format)):
        by_row = _by_row(layers, arguments[1 + place : end : 5], arguments[1:end:5])
    arguments += by_row, touch, end, rest
    return _recordings.call(
        lambda *_: function(layers, input, by_row, *rest, last), tuple(arguments)
    )


def _plain(layers: Sequence[Any], input: Any, by_row: Tensor | None, _: None) -> Any:
    """The results side by side, or a tuple of them."""
    if (call := _prepare(layers, input)) is None:
        return None
    found = call.plain(by_row)
    return call.shaped(found) if isinstance(found, Tensor) else tuple(map(call.shaped, found))


def each(layers: Sequence[Any], input: Any) -> Sequence[Tensor] | None:
    """The results of two or more layers, or None if they must be called one by one."""
    whole = _replayed(_plain, layers, input)
    if whole is None or type(whole) is tuple:
        return whole
    sizes = [layer._buffers["weight"].shape[0] for layer in layers]
    # They are contiguous, as the layers' own are. Parts of one row already are.
    if type(count := whole.numel()) is int and count == sum(sizes):
        return whole.unsafe_split_with_sizes(sizes, -1)  # type: ignore[no-any-return]
    return torch.split_with_sizes_copy(whole, sizes, -1)  # type: ignore[func-returns-value, no-any-return]


def _hands_over(call: _Call, down: Any) -> bool:
    """Whether the epilogue is to quantise the input of `down`. torch.compile finds that itself."""
    if is_traced() or len(call.input.data) < joined.QUANTIZING_ROWS:
        return False
    columns, static = len(call.weights.data[0]), down.input_scale is not None
    fits = joined.can_quantize(call.input.format, down.input_format, static, columns)
    return fits and down.in_features == columns


def _gated(layers: Sequence[Any], input: Any, by_row: Any, gate: Gating, down: Any) -> Any:
    if (call := _prepare(layers, input)) is None:
        return None
    if down is None or not _hands_over(call, down):
        result = call.shaped(call.gated(by_row, gate))
        return result if down is None else down(result)
    format, static_scale = down.input_format, as_floats(down.input_scale)
    data, scale = call.gated(by_row, gate, format, static_scale)
    hidden = Operand(data, scale, static_scale, format, inference.CASTS[format].swizzled)
    options = down.bias, call.dtype, down.fast_accum
    return call.shaped(inference.of_quantized(hidden, down._operand(), *options))


def gated(layers: Sequence[Any], input: Any, gate: Gating, down: Any) -> Tensor | None:
    """None if the layers must be called one by one."""
    result: Tensor | None
    if type(down) is QuantizedLinear and not (hooks.intercept(down) or down._rearranges()):
        return _replayed(_gated, layers, input, gate, last=down)  # type: ignore[no-any-return]
    result = _replayed(_gated, layers, input, gate)
    return result if result is None or down is None else down(result)


def _check_layers(layers: Sequence[Any]) -> None:
    for layer in layers:
        if not isinstance(layer, torch.nn.Module):
            raise Error(f"a layer is {type(layer).__name__}, but must be a torch.nn.Module")


def joined_linear(input: Tensor | QuantizedTensor, *layers: torch.nn.Module) -> tuple[Tensor, ...]:
    """Each layer's result. Inference layers that `join` has made neighbours are one product.

    Others of one format still share a quantiser, and the rest are called one by one.
    """
    _check_layers(layers)
    results = None
    if len(layers) > 1 and not hooks.intercept(*layers):
        results = each(layers, input)
    return tuple([layer(input) for layer in layers] if results is None else results)


def gated_linear(
    input: Tensor | QuantizedTensor,
    gate: torch.nn.Module,
    up: torch.nn.Module,
    down: torch.nn.Module | None = None,
    *,
    activation: str = "silu",
    limit: float | None = None,
    slope: float = 1.0,
    offset: float = 0.0,
) -> Tensor:
    """activation(gate(input)) * up(input), and then `down` of that if it is given.

    In full it is activation(slope * min(g, limit)) / slope * (clamp(u, -limit, limit) + offset).
    The activation is "silu", "gelu", "gelu_tanh", "relu" or "none". For layers that `join` has
    made neighbours it is the epilogue of their one product, which may also quantise for `down`.
    """
    _check_layers([gate, up] if down is None else [gate, up, down])
    form = Gating(activation, False, limit, slope, offset)
    form.check()
    widths = [getattr(layer, "out_features", None) for layer in (gate, up)]
    if None not in widths and widths[0] != widths[1]:
        raise Error(f"gate and up have {widths} out_features, but must have the same number")
    if not hooks.intercept(gate, up):
        if (result := gated((gate, up), input, form, down)) is not None:
            return result
    both = torch.cat([gate(input), up(input)], -1)
    result = form.apply(both.reshape(-1, both.shape[-1])).view(
        *both.shape[:-1], both.shape[-1] // 2
    )
    return result if down is None else down(result)
