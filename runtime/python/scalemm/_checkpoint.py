"""Other tools' quantised layers, through the loader that the program and C++ use."""

import os
import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from . import _C
from ._tensor import QuantizedTensor
from .nn.linear import Linear
from .ops.formats import DTYPES, FORMATS, scale_shape


class LayerInfo(NamedTuple):
    name: str
    # Why it cannot be loaded. If there is a reason, the rest is unset.
    refusal: str | None
    family: str = ""
    format: str = ""
    out_features: int = 0
    in_features: int = 0
    experts: int | None = None


def _view(buffer: bytearray, dtype: torch.dtype, *shape: int) -> Tensor:
    flat = torch.frombuffer(buffer, dtype=dtype) if buffer else torch.empty(0, dtype=dtype)
    # PyTorch's own memory is aligned, and can be shared and resized.
    return flat.view(shape).clone()


def _scalar(buffer: bytearray) -> Tensor | None:
    return _view(buffer, torch.float32) if buffer else None


class Checkpoint:
    """A safetensors file, the JSON index of several, or a folder.

    `layout` is "plain", "swizzled" or "comfyui", for a checkpoint that does not tell.
    """

    def __init__(self, path: str | os.PathLike[str], layout: str | None = None) -> None:
        self._files = _C.Checkpoint(os.fsencode(path), layout)

    def layers(self) -> list[LayerInfo]:
        """Every quantised layer, by name."""
        return [LayerInfo(*fields) for fields in self._files.layers()]

    def load(self, name: str, expert: int | None = None) -> Linear:
        """A layer for inference, on the CPU. `expert` is given exactly if it has experts."""
        parts = self._files.load(name, expert)
        for warning in parts["warnings"]:
            warnings.warn(warning, stacklevel=2)
        format, n, k, swizzled = FORMATS[parts["format"]], parts["n"], parts["k"], parts["swizzled"]
        shape, zeros = scale_shape(format, n, k, swizzled), parts["zero_point"]
        scale_dtype = DTYPES[parts["scale_type"]] if format.integer else format.scale_dtype
        weight = QuantizedTensor(
            _view(parts["data"], torch.uint8, n, format.bytes_for(k)),
            _view(parts["scale"], scale_dtype, *shape),
            format.name,
            global_scale=_scalar(parts["global_scale"]),
            zero_point=_view(zeros, torch.uint8, *shape) if zeros else None,
            swizzled=swizzled,
        )
        bias = _view(parts["bias"], DTYPES[parts["bias_type"]], n) if parts["bias_type"] else None
        return Linear.from_quantized(
            weight,
            bias,
            input_format=parts["input"],
            input_scale=_scalar(parts["input_scale"]),
            input_order=_view(parts["input_order"], torch.int32, k)
            if parts["input_order"]
            else None,
        )
