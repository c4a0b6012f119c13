"""The linear layer for inference: its calls and its state dict."""

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Error
from .._tensor import QuantizedTensor, wrap
from ..ops import inference
from ..ops.device import check_device, is_deriving, is_direct
from ..ops.formats import (
    FORMATS,
    check_scalar,
    check_tensor,
    type_name,
)
from ..ops.operand import extents
from ..ops.replay import Recordings
from ..ops.training import check_features
from . import parallel
from .holder import INPUT_PARTS, PARTS, STATE, WeightHolder
from .linear import Linear, autocast_dtype
from .packing import (
    as_integers,
    check_zero_points,
    checked_order,
    with_layout,
    with_own_storage,
    with_padding,
)
from .plain_scales import PlainScales

_recordings = Recordings()


class _Thread(threading.local):
    # While a parent of joined layers runs: gives a layer's result, or None if it is to run alone.
    siblings: Callable[["QuantizedLinear", Any], Tensor | None] | None = None


thread = _Thread()
_settings_of = operator.itemgetter(
    "format", "input_format", "_swizzled", "_scale_dtype", "_scale_shape", "fast_accum"
)
_state_of = operator.itemgetter(
    "_buffers",
    "_parameters",
    "_parts",
    "_sharding",
    "_padding",
    "_plain",
    "_record",
    "_good_record",
)


def replay_arguments(layers: Sequence[Any], input: Any) -> list[Any] | None:
    """All that decides the layers' launches, or None if their call is more than launches.

    After the input come each layer's elements, scales, second scales, bias and input scale. Every
    eager call pays for this, and a module's attributes take far longer to read than its dictionary.
    """
    if type(input) is not Tensor or torch._C._is_any_autocast_enabled():
        return None
    arguments: list[Any] = [input]
    settings: list[Any] = []
    floats = [input]
    for layer in layers:
        state = layer.__dict__
        try:
            buffers, parameters, parts, sharding, padding, plain, record, good = _state_of(state)
            bias = parameters["bias"]
        except KeyError:
            return None
        if sharding or padding or buffers.get("input_order") is not None:
            return None
        if plain or record != good:
            layer._check_loaded()
        scale, input_scale = buffers["weight_scale"], buffers["input_scale"]
        arguments += buffers["weight"], scale, buffers[parts[2]], bias, input_scale
        settings += type(layer), _settings_of(state)
        floats += bias, input_scale
    # The weight's tensors can have a derivative only if a caller has put floats in their places.
    if not is_direct(arguments if is_deriving() else floats):
        return None
    arguments += settings
    return arguments


class QuantizedLinear(WeightHolder):
    def __init__(
        self,
        weight: QuantizedTensor,
        bias: Tensor | None,
        input_format: str | None,
        input_scale: Tensor | None,
        fast_accum: bool,
        input_order: Tensor | None = None,
    ) -> None:
        if not isinstance(weight, QuantizedTensor):
            raise Error(
                f"the weight is {type(weight).__name__}, but must be a QuantizedTensor; make one "
                "with scalemm.quantize or QuantizedTensor.from_torchao"
            )
        if len(weight.shape) != 2:
            raise Error(f"the weight is {list(weight.shape)}, but must be [N, K]; see nn.Experts")
        if FORMATS[weight.format].scaling == "nv":
            check_scalar("a weight's global scale", weight.global_scale)
        torch.nn.Module.__init__(self)
        self.out_features, self.in_features = weight.shape
        check_features(*weight.shape)
        check_zero_points(weight.zero_point)
        if bias is not None:
            check_tensor("the bias", bias)
            type_name("the bias", bias.dtype)
            check_device("the bias", bias, weight.device)
            if bias.shape != (self.out_features,):
                raise Error(f"the bias is {list(bias.shape)}, but must be [{self.out_features}]")
            if not isinstance(bias, torch.nn.Parameter):
                bias = torch.nn.Parameter(bias, requires_grad=False)
        self.register_parameter("bias", bias)
        check_scalar("input_scale", input_scale)
        check_device("input_scale", input_scale, weight.device)
        self._hold(weight, None, input_format, input_scale, fast_accum)
        if input_order is not None:
            check_device("input_order", input_order, weight.device)
            self._set_order(input_order)

    def forward(self, input: Tensor | QuantizedTensor) -> Tensor:
        if not torch.compiler.is_compiling():
            siblings = thread.siblings
            if siblings is not None and (result := siblings(self, input)) is not None:
                return result
            # Making the views that a product takes would cost more than launching it.
            if arguments := replay_arguments((self,), input):
                return _recordings.call(self._forward_recorded, tuple(arguments))  # type: ignore[no-any-return]
        if isinstance(input, QuantizedTensor):
            return self._forward_quantized(input)
        return super().forward(input)

    def _forward_recorded(self, input: Tensor, *_: Any) -> Tensor:
        return super().forward(input)

    def _rearranges(self) -> bool:
        """Whether the input is sharded, reordered or padded before the product."""
        order = self._buffers.get("input_order")
        return bool(self._sharding or self._padding or order is not None)

    def _forward_quantized(self, input: QuantizedTensor) -> Tensor:
        if self._rearranges():
            raise Error(
                "the layer shards, reorders or pads its input, so that cannot come quantised; "
                "give it the values"
            )
        if input.format != self.input_format:
            raise Error(
                f"the input is {input.format}, but the layer takes {self.input_format}; quantise "
                "it to layer.input_format"
            )
        operands, cast = (input._operand, self._operand()), autocast_dtype(input.device)
        dtype = input.dtype if cast is None else cast
        return inference.of_quantized(*operands, self.bias, dtype, self.fast_accum)

    def _multiply(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        if (order := self._buffers.get("input_order")) is not None:
            rows = rows.index_select(1, order)
        if self._padding:
            rows = torch.nn.functional.pad(rows, (0, self._padding))
        return inference.linear(
            rows, self.input_scale, self.input_format, self._operand(), bias, self.fast_accum
        )

    def extra_repr(self) -> str:
        formats = f"format={self.format}, input_format={self.input_format}"
        return f"{torch.nn.Linear.extra_repr(self)}, {formats}"

    def _is_sharded(self, name: str) -> bool:
        assert self._sharding
        format = FORMATS[self.format]
        block = (format.block_rows, format.block_k)[self._sharding.axis]
        return name == "weight" or (name != "weight_global_scale" and block != 0)

    def _with_plain_scales(self) -> QuantizedTensor:
        """They shard as the weight does, so any number of ranks can load them."""
        self._settle()
        operand = self.quantized_weight._operand
        if not operand.swizzled or type(self.weight_scale) is not Tensor or operand.data.is_meta:
            return wrap(with_layout(operand, False), self._dtype)
        self._refresh_plain()
        self._plain = self._plain or PlainScales(self.weight_scale, *self._plain_shape)
        return wrap(operand._replace(scale=self._plain.plain, swizzled=False), self._dtype)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # An inference tensor would not count the writes to the plain scales.
        with torch.inference_mode(False):
            state = self._with_plain_scales().state_dict() | {"weight_format": self.weight_format}
        for name, part in state.items():
            if self._sharding and name in PARTS:
                part = parallel.distribute(self._sharding, part, self._is_sharded(name))
            destination[prefix + name] = with_own_storage(part)
        for name in INPUT_PARTS:
            if (held := self._buffers.get(name)) is not None:
                destination[prefix + name] = held
        if self.bias is not None:
            bias = self.bias if keep_vars else with_own_storage(self.bias.detach())
            destination[prefix + "bias"] = bias

    def _stored_buffers(self, state: dict[str, Any], prefix: str) -> dict[str, Tensor | None]:
        local = dict(state)
        for name in PARTS:
            part = state.get(prefix + name)
            if parallel.is_distributed(part):
                local[prefix + name] = parallel.own_shard(self._sharding, part)
        weight = QuantizedTensor.from_state_dict(local, prefix + "weight")
        if weight.format != self.format:
            raise Error(f"{prefix}weight is {weight.format}, but the layer is {self.format}")
        self._check_type("weight_scale", weight.scale)
        check_zero_points(weight.zero_point)
        operand = with_layout(weight._operand, self._swizzled)
        if weight.shape[1] == self.in_features:
            operand = with_padding(operand, self._multiple)
        buffers = dict(zip(self._parts, operand[:3], strict=True))
        buffers["input_scale"] = state.get(prefix + "input_scale")
        check_scalar(prefix + "input_scale", buffers["input_scale"])
        if (order := state.get(prefix + "input_order")) is not None:
            order = checked_order(order, self.in_features)
        buffers["input_order"] = order
        for name, part in buffers.items():
            own = self._buffers.get(name)
            if (part is None) != (own is None):
                raise Error(f"{prefix}{name} is only in the {'layer' if part is None else 'state'}")
            if part is not None and own is not None and name != "weight":
                buffers[name] = part.reshape(own.shape) if part.numel() == own.numel() else part
        held = extents(operand._replace(data=self._elements()))
        if extents(operand) != held:
            raise Error(
                f"{prefix}weight is {list(extents(operand))}, but the layer holds {list(held)}"
            )
        return buffers

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        self._settle()
        # The state is this call's own copy. A weight loads whole or not at all.
        if any(prefix + name in state_dict for name in (*PARTS, "weight_format")):
            for name, part in self._stored_buffers(state_dict, prefix).items():
                if part is not None:
                    state_dict[prefix + name] = as_integers(part) if name in PARTS else part
            del state_dict[prefix + "weight_format"]
            self._record[:] = self._good_record
        elif prefix + "input_scale" in state_dict:
            check_scalar(prefix + "input_scale", state_dict[prefix + "input_scale"])
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._refresh_plain()


Linear._for_inference = QuantizedLinear


def find_state(model: Any, key: str) -> tuple[QuantizedLinear | None, str]:
    """The inference layer that a state dict's key is of, unless it is a bias, and its last part."""
    *path, name = key.split(".")
    for step in path:
        model = getattr(model, step, None)
    return model if isinstance(model, QuantizedLinear) and name in STATE else None, name
