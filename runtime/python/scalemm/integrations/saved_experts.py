"""Converted experts in the quantization_config of a model that transformers saves."""

import collections
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .._C import Error
from .._tensor import QuantizedTensor, Record, wrap
from ..nn.convert_experts import Found, holds_experts
from ..nn.experts import PROJECTIONS
from ..nn.quantized_experts import QuantizedExperts
from ..ops.formats import DTYPES, FORMATS, WIDE_TYPES, scale_shape
from ..ops.operand import Operand


def _describe_weight(layer: QuantizedExperts, name: str) -> dict[str, Any]:
    weight = layer._projection(name)
    return {
        "record": layer._state_record(name).encode().decode(),
        "scale_type": WIDE_TYPES.get(weight.scale.dtype),
        "global_scale_per_row": weight.second is not None
        and weight.second.is_floating_point()
        and weight.second.numel() > len(weight.data),
    }


def describe(model: torch.nn.Module) -> list[dict[str, Any]]:
    """A group for each kind of layer, with the names of its `layers`."""
    names = collections.defaultdict(list)
    for path, layer in model.named_modules():
        if isinstance(layer, QuantizedExperts):
            settings = {name: _describe_weight(layer, name) for name in PROJECTIONS}
            static = layer._projection(PROJECTIONS[0]).input_scale is not None
            inputs = {"inputs": layer.input_format, "input_scale": static}
            names[json.dumps(settings | inputs)].append(path)
    return [json.loads(settings) | {"layers": layers} for settings, layers in names.items()]


def _blank(settings: dict[str, Any], like: Tensor, count: int, n: int, k: int) -> QuantizedTensor:
    name, swizzled, has_second, dtype = Record.decode(settings["record"].encode(), "the experts")
    format = FORMATS[name]
    shape = count, *scale_shape(format, n, k, swizzled)
    data = like.new_zeros((count, n, format.bytes_for(k)), dtype=torch.uint8)
    scale = like.new_zeros(shape, dtype=DTYPES.get(settings["scale_type"], torch.uint8))
    if format.integer:
        second = like.new_zeros(shape, dtype=torch.uint8)
    else:
        rows = (n, 1) if settings["global_scale_per_row"] else ()
        second = like.new_zeros((count, *rows), dtype=torch.float32)
    return wrap(Operand(data, scale, second if has_second else None, name, swizzled), dtype)


def prepare(model: Any, groups: Any) -> Iterator[tuple[str, Any]]:
    """Converts the experts that the groups list, in a model that is yet to be filled."""
    modules, prefix = dict(model.named_modules()), f"{model.base_model_prefix}."
    try:
        for group in groups:
            for name in group["layers"]:
                paths = {name, name.removeprefix(prefix), prefix + name} & modules.keys()
                if not paths or not holds_experts(modules[path := paths.pop()]):
                    raise Error(
                        f"the checkpoint has the quantised experts {name!r}, but the model has "
                        "none there; load it with the class that saved it"
                    )
                found = Found.of(modules[path], modules[path.rpartition(".")[0]])
                like, (count, hidden, intermediate) = found.module.down_proj.detach(), found.sizes
                gate_up = _blank(group["gate_up_proj"], like, count, 2 * intermediate, hidden)
                down = _blank(group["down_proj"], like, count, hidden, intermediate)
                first, second = (
                    like.new_ones((), dtype=torch.float32) if group["input_scale"] else None
                    for _ in PROJECTIONS
                )
                found.hold(gate_up, down, group["inputs"], (first, second))
                yield path, found.module
    except (AttributeError, KeyError, TypeError) as error:
        raise Error(
            f"the quantization_config's experts are damaged ({error!r}); save the model again"
        ) from None


class LoadingExperts(QuantizedExperts):
    """A layer in from_pretrained, which casts tensors and makes up those that are missing."""

    _path: str

    def __setattr__(self, name: str, value: Any) -> None:
        if (own := self._buffers.get(name)) is not None:
            if not getattr(value, "_is_hf_initialized", False):
                raise Error(f"the checkpoint has no {self._path}.{name}; save the model again")
            if value.dtype != own.dtype:
                # As for a layer in `_keep_in_fp32_modules`. The way there and back is exact.
                value = value.to(own.dtype)
                value._is_hf_initialized = True
        super().__setattr__(name, value)
