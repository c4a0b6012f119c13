"""The plain scales in the state dict of a layer that multiplies with swizzled ones."""

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from ._formats import swizzle, unswizzle


class Loan:
    """A copy that is followed for writes, since loaders write to a state dict in place.

    The elements there are views, so a write that reached only those would leave wrong scales.
    """

    def __init__(self, swizzled: Tensor, rows: int, columns: int) -> None:
        self.swizzled = swizzled
        self.plain = swizzled.new_empty(rows, columns)
        self.renew()

    def renew(self) -> None:
        """Has the copy follow the layer."""
        self.plain.copy_(unswizzle(self.swizzled, *self.plain.shape))
        self._version = self.plain._version

    def collect(self) -> None:
        """Has the layer follow the copy, if that was written to."""
        if self.plain._version != self._version:
            with _disable_current_modes(), torch.inference_mode():
                self.swizzled.copy_(swizzle(self.plain))
            self._version = self.plain._version
