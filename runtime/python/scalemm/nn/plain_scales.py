"""The plain scales in the state dict of a layer that multiplies with swizzled ones."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from ..ops.formats import swizzle, unswizzle


@contextlib.contextmanager
def _really() -> Iterator[None]:
    """The copy outlives any trace or fake mode, and the layer's scales may be inference tensors."""
    with _disable_current_modes(), torch.inference_mode():
        yield


def _digest(codes: Tensor) -> int:
    """A sum under scrambled weights, which wraps, so that one number comes to the host."""
    weights = torch.arange(1, codes.numel() + 1, device=codes.device) * 0x5851F42D4C957F2D
    return int(((weights ^ (weights >> 29)) * codes.flatten()).sum())


class PlainScales:
    """A copy that is followed for writes, since loaders write to a state dict in place.

    The elements there are views, so a write that reached only those would leave wrong scales.
    """

    def __init__(self, swizzled: Tensor, *shape: int) -> None:
        """`shape` is the copy's: a matrix, or a stack of them."""
        with _disable_current_modes():
            self.swizzled = swizzled.detach()
            self.plain = swizzled.new_empty(shape)
        self.renew()

    def is_of(self, scales: Tensor) -> bool:
        """By memory, which `.data` can replace under the same tensor."""
        return type(scales) is Tensor and scales.data_ptr() == self.swizzled.data_ptr()

    def _matrices(self) -> Iterator[tuple[Tensor, Tensor]]:
        both = self.plain, self.swizzled
        return zip(*both, strict=True) if self.plain.dim() == 3 else iter([both])

    def _note(self) -> None:
        self._version, self._digest = self.plain._version, _digest(self.plain)

    def renew(self) -> None:
        """Has the copy follow the layer."""
        with _really():
            for plain, swizzled in self._matrices():
                plain.copy_(unswizzle(swizzled, *plain.shape))
            self._note()

    def collect(self) -> None:
        """Has the layer follow the copy, if PyTorch has counted a write to that."""
        if self.plain._version != self._version:
            self.settle()

    def settle(self) -> None:
        """The same for any write, as through `.data` or by a collective. It waits for the GPU."""
        with _really():
            if self.plain._version != self._version or _digest(self.plain) != self._digest:
                for plain, swizzled in self._matrices():
                    swizzled.copy_(swizzle(plain).view_as(swizzled))
                self._note()
