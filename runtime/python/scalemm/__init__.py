"""Scaled FP8 and FP4 matrix products for PyTorch. docs/python.md is the manual."""

from . import _C, nn
from ._C import Error
from ._convert import convert
from ._device import simulator
from ._products import _scaled_mm, scaled_addmm_, scaled_mm
from ._route import route_torch
from ._tensor import QuantizedTensor, dequantize, quantize

__version__: str = _C.version
__all__ = [
    "Error",
    "QuantizedTensor",
    "_scaled_mm",
    "convert",
    "dequantize",
    "nn",
    "quantize",
    "route_torch",
    "scaled_addmm_",
    "scaled_mm",
    "simulator",
]
