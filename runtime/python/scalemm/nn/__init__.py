"""Linear layers and expert layers."""

from . import quantized, quantized_experts  # noqa: F401  (they make the layers of from_quantized)
from .experts import Experts
from .linear import Linear

__all__ = ["Experts", "Linear"]
