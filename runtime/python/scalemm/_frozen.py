"""The linear layer for inference."""

from typing import Any

import torch
from torch import Tensor

from . import _inference, _parallel
from ._C import Error
from ._device import check_device
from ._formats import FORMATS, check_scalar, scale_shape, swizzle, type_name, unswizzle
from ._operand import Operand, extents
from ._tensor import QuantizedTensor, wrap
from .nn import Linear

_PARTS = ("weight", "weight_scale", "weight_global_scale")


def k_multiple(*formats: str) -> int:
    return 32 if any(FORMATS[name].narrow for name in formats) else 16


def check_features(k: int, weight: str, input: str) -> None:
    if k <= 0 or k % k_multiple(weight, input):
        raise Error(
            f"in_features is {k}, but {input} x {weight} needs a positive multiple of "
            f"{k_multiple(weight, input)}; pad the weight with zeros"
        )


def with_layout(operand: Operand, swizzled: bool) -> Operand:
    if swizzled == operand.swizzled:
        return operand
    shape = scale_shape(FORMATS[operand.format], *extents(operand))
    scale = swizzle(operand.scale) if swizzled else unswizzle(operand.scale, *shape)
    return operand._replace(scale=scale, swizzled=swizzled)


def _as_integers(tensor: Tensor | None) -> Tensor | None:
    if tensor is None:
        return None
    return tensor.detach().view(torch.uint8 if tensor.element_size() == 1 else torch.int32)


def _as_floats(tensor: Any) -> Any:
    return tensor if tensor is None or tensor.dtype != torch.int32 else tensor.view(torch.float32)


class FrozenLinear(Linear):
    """Its buffers hold integers: `module.half()` then leaves them alone, and gloo can send them."""

    weight_scale: Tensor
    weight_global_scale: Tensor | None
    input_scale: Tensor | None

    def __init__(
        self,
        weight: QuantizedTensor,
        bias: Tensor | None,
        input_format: str | None,
        input_scale: Tensor | None,
        fast_accum: bool,
    ) -> None:
        if not isinstance(weight, QuantizedTensor):
            raise Error(
                f"the weight is {type(weight).__name__}, but must be a QuantizedTensor; make one "
                "with scalemm.quantize or QuantizedTensor.from_torchao"
            )
        torch.nn.Module.__init__(self)
        self.out_features, self.in_features = weight.shape
        if bias is not None:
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

    def _hold(
        self,
        weight: QuantizedTensor,
        split: _parallel.Split | None,
        input_format: str | None,
        input_scale: Tensor | None,
        fast_accum: bool,
    ) -> None:
        """`weight` is this rank's shard."""
        self.format, self._swizzled, self._dtype = weight.format, weight.swizzled, weight.dtype
        static = input_scale is not None
        self.input_format = _inference.choose_input(self.format, input_format, static)
        check_features(weight.shape[1], self.format, self.input_format)
        self.fast_accum, self._sharding = fast_accum, split
        for name, part in zip(_PARTS, weight._operand[:3], strict=True):
            self.register_buffer(name, _as_integers(part))
        self.register_buffer("input_scale", _as_integers(input_scale))

    def _operand(self) -> Operand:
        scales = _as_floats(self.weight_scale), _as_floats(self.weight_global_scale)
        return Operand(self.weight, *scales, self.format, self._swizzled)

    @property
    def quantized_weight(self) -> QuantizedTensor:
        return wrap(self._operand(), self._dtype)

    @property
    def weight_format(self) -> Tensor:
        """torch.distributed.checkpoint looks each key of the state dict up as an attribute."""
        return self.quantized_weight.state_dict()["weight_format"]

    def _split(self) -> _parallel.Split | None:
        return self._sharding

    def _multiply(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        scale = _as_floats(self.input_scale)
        return _inference.linear(
            rows, scale, self.input_format, self._operand(), bias, self.fast_accum
        )

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        if _parallel.is_distributed(param) and name == "weight":
            raise Error("a quantised weight cannot be sharded; parallelize before scalemm.convert")
        super().register_parameter(name, param)

    def reset_parameters(self) -> None:
        raise Error("a quantised weight cannot be initialised; load a state dict into the layer")

    def extra_repr(self) -> str:
        formats = f"format={self.format}, input_format={self.input_format}"
        return f"{torch.nn.Linear.extra_repr(self)}, {formats}"

    def _is_sharded(self, name: str) -> bool:
        assert self._sharding
        format = FORMATS[self.format]
        block = (format.block_rows, format.block_k)[self._sharding.axis]
        return name == "weight" or (name == "weight_scale" and block != 0)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # Plain scales shard as the weight does, so any number of ranks can load them.
        state = wrap(with_layout(self._operand(), False), self._dtype).state_dict()
        for name, part in state.items():
            if self._sharding and name in _PARTS:
                part = _parallel.distribute(self._sharding, part, self._is_sharded(name))
            destination[prefix + name] = part
        if self.input_scale is not None:
            destination[prefix + "input_scale"] = _as_floats(self.input_scale)
        if self.bias is not None:
            destination[prefix + "bias"] = self.bias if keep_vars else self.bias.detach()

    def _stored_buffers(self, state: dict[str, Any], prefix: str) -> dict[str, Tensor | None]:
        local = dict(state)
        for name in _PARTS:
            part = state.get(prefix + name)
            if _parallel.is_distributed(part):
                local[prefix + name] = _parallel.own_shard(self._sharding, part)
        weight = QuantizedTensor.from_state_dict(local, prefix + "weight")
        if weight.format != self.format:
            raise Error(f"{prefix}weight is {weight.format}, but the layer is {self.format}")
        operand = with_layout(weight._operand, self._swizzled)
        buffers = dict(zip(_PARTS, operand[:3], strict=True))
        buffers["input_scale"] = state.get(prefix + "input_scale")
        check_scalar(prefix + "input_scale", buffers["input_scale"])
        for name, part in buffers.items():
            own = self._buffers[name]
            if (part is None) != (own is None):
                raise Error(f"{prefix}{name} is only in the {'layer' if part is None else 'state'}")
            if part is not None and own is not None and name != "weight":
                buffers[name] = part.reshape(own.shape) if part.numel() == own.numel() else part
        if extents(operand) != extents(self._operand()):
            raise Error(
                f"{prefix}weight is {list(extents(operand))}, but the layer holds "
                f"{list(extents(self._operand()))}"
            )
        return buffers

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        # The state is this call's own copy. A weight loads whole or not at all.
        if any(prefix + name in state_dict for name in (*_PARTS, "weight_format")):
            for name, part in self._stored_buffers(state_dict, prefix).items():
                if part is not None:
                    state_dict[prefix + name] = _as_integers(part)
            del state_dict[prefix + "weight_format"]
        elif prefix + "input_scale" in state_dict:
            check_scalar(prefix + "input_scale", state_dict[prefix + "input_scale"])
            state_dict[prefix + "input_scale"] = _as_integers(state_dict[prefix + "input_scale"])
        super()._load_from_state_dict(state_dict, prefix, *rest)


def shard(split: _parallel.Split, whole: Operand) -> Operand:
    """This rank's part, with plain scales."""
    whole = with_layout(whole, False)
    data, scale = (_parallel.take_shard(split, part) for part in whole[:2])
    return whole._replace(data=data, scale=scale)
