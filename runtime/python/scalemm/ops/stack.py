"""A stack of G operands of one shape. It is an `Operand` whose tensors all have a leading G.

Its global scales are [G], or [G, rows, 1] if each row has its own.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .formats import FORMATS, check_tensor
from .operand import ALIGNMENT, Operand, check_operand, dense, pitch, place, word_alignment


def is_stack(operand: Operand) -> bool:
    return operand.data.dim() == 3


def map_parts(change: Callable[[Tensor], Tensor], operand: Operand) -> Operand:
    data, scale, second, format, swizzled = operand
    second = None if second is None else change(second)
    return Operand(change(data), change(scale), second, format, swizzled)


def matrix_of(stack: Operand, index: int) -> Operand:
    return map_parts(lambda part: part[index], stack)


def build_stack(count: int, make: Callable[[int], Operand]) -> Operand:
    """One matrix at a time, so that little more than the result is in memory."""
    first = make(0)
    stack = map_parts(lambda part: part.new_empty((count, *part.shape)), first)
    for index in range(0 if first.data.is_meta else count):
        for whole, part in zip(stack[:3], (make(index) if index else first)[:3], strict=True):
            if whole is not None and part is not None:
                whole[index] = part
    return stack


def quantize_stack(source: Tensor, quantize: Callable[[Tensor], Operand]) -> Operand:
    """No scale spans two matrices."""
    check_tensor("the tensor to quantise", source)
    if len(source) == 0:
        raise Error(f"the tensor to quantise is {list(source.shape)}, but needs a matrix or more")
    return build_stack(len(source), lambda index: quantize(source[index]))


def check_stack(name: str, stack: Operand, device: torch.device) -> tuple[int, int, int]:
    """Returns G, the rows and K."""
    data = stack.data
    if data.dim() != 3 or data.shape[0] == 0:
        raise Error(
            f"{name} has elements of shape {list(data.shape)}, but must be a stack [G, rows, K] "
            "of one matrix or more"
        )
    second = "zero points" if FORMATS[stack.format].integer else "global scales"
    for what, part in ("scales", stack.scale), (second, stack.second):
        if part is not None and part.shape[:1] != data.shape[:1]:
            raise Error(
                f"{name} has {what} of shape {list(part.shape)}, but their first size must be its "
                f"number of matrices, {data.shape[0]}"
            )
    return data.shape[0], *check_operand(f"each matrix of {name}", matrix_of(stack, 0), device)


def _readable(part: Tensor, alignment: int, transposable: bool = False) -> Tensor:
    axes = (0, 1) if transposable and part.shape[1] > 1 else (0,)
    in_place = any(pitch(part[0], alignment, axis) is not None for axis in axes)
    aligned = len(part) == 1 or part.stride(0) * part.element_size() % alignment == 0
    return part if in_place and aligned else dense(part)


def _contiguous(part: Tensor, alignment: int) -> Tensor:
    return part if part.is_contiguous() and part.data_ptr() % alignment == 0 else dense(part)


def place_stack(
    stack: Operand, alignment: int = ALIGNMENT, transposable: bool = False, is_b: bool = False
) -> tuple[Operand, _C.Layout]:
    """Copies the parts that a kernel cannot read where they are."""
    data, scale, second, format, swizzled = stack
    known = FORMATS[format]
    data = _readable(data, alignment, transposable and known.transposable)
    if swizzled:
        scale = _contiguous(scale, ALIGNMENT)
    elif known.narrow or known.integer:
        scale = _readable(scale, word_alignment(scale[0]))
    if second is not None:
        second = _contiguous(second, 4)
    stack = Operand(data, scale, second, format, swizzled)
    # The stride of an axis of one value can be anything.
    strides = (None, None) if len(data) == 1 else (data.stride(0), scale.stride(0))
    return stack, place(matrix_of(stack, 0), alignment, transposable, is_b, strides)[1]
