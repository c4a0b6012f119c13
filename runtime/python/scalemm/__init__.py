"""Scaled FP8 and FP4 matrix products for PyTorch. docs/guide.md is the manual."""

from . import _C, _pickles, nn  # noqa: F401
from ._C import Error
from ._checkpoint import Checkpoint
from ._experts import grouped_mm, moe
from ._inputs import quantize_gated, quantize_rms_norm
from ._tensor import QuantizedTensor, dequantize, quantize
from .integrations import imports as _imports
from .integrations.pretrained import from_pretrained
from .integrations.torch import route_torch
from .integrations.warming import warm_up
from .nn.convert import convert
from .nn.joined import gated_linear, joined_linear
from .nn.parents import join
from .ops.device import simulator
from .ops.grouped_forms import _scaled_grouped_mm, scaled_grouped_mm
from .ops.products import _scaled_mm, scaled_addmm_, scaled_mm

_imports.watch()

__version__: str = _C.version
__all__ = [
    "Checkpoint",
    "Error",
    "QuantizedTensor",
    "_scaled_grouped_mm",
    "_scaled_mm",
    "convert",
    "dequantize",
    "from_pretrained",
    "gated_linear",
    "grouped_mm",
    "join",
    "joined_linear",
    "moe",
    "nn",
    "quantize",
    "quantize_gated",
    "quantize_rms_norm",
    "route_torch",
    "scaled_addmm_",
    "scaled_grouped_mm",
    "scaled_mm",
    "simulator",
    "warm_up",
]
