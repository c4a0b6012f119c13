"""The operand that an inference layer holds: padded along K, and with scales in either layout."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .._C import Error
from .._tensor import quantize
from ..ops import host
from ..ops.formats import FORMATS, check_tensor, scale_shape, swizzle, unswizzle
from ..ops.inference import CASTS
from ..ops.operand import Operand, extents, padded
from . import parallel


def k_multiple(*formats: str) -> int:
    return max(FORMATS[name].k_multiple for name in formats if name in FORMATS)


def with_layout(operand: Operand, swizzled: bool) -> Operand:
    if swizzled == operand.swizzled:
        return operand
    shape = scale_shape(FORMATS[operand.format], *extents(operand))
    scale = swizzle(operand.scale) if swizzled else unswizzle(operand.scale, *shape)
    return operand._replace(scale=scale, swizzled=swizzled)


def with_padding(operand: Operand, multiple: int) -> Operand:
    """With zeros up to a multiple of K. It is a copy only if some were missing."""
    if extents(operand)[1] % multiple == 0:
        return operand
    plain, format = with_layout(operand, False), FORMATS[operand.format]
    plain = plain._replace(data=padded(plain.data, format.bytes_for(multiple)))
    _, columns = scale_shape(format, *extents(plain))
    return with_layout(plain._replace(scale=padded(plain.scale, columns)), operand.swizzled)


def pack(values: Tensor, format: str, multiple: int, swizzled: bool, second: bool) -> Operand:
    """Quantises a weight where it lies, with the rounding that its format has for inputs."""
    values = padded(values.detach(), multiple)
    if FORMATS[format].integer:
        return host.quantize_integers(values, format, second)
    cast = CASTS[format]._replace(swizzled=swizzled, global_scale=second)
    if host.holds(values):
        return host.quantize(values, cast)
    rounding = cast.rounding if FORMATS[format].scaling == "mx" else None
    result = quantize(values, format, swizzled=swizzled, rounding=rounding, global_scale=second)
    return result._operand


def shard(split: parallel.Split, whole: Operand) -> Operand:
    """This rank's part."""
    plain = with_layout(whole, False)
    data, scale = (parallel.take_shard(split, part) for part in plain[:2])
    if FORMATS[whole.format].integer and whole.second is not None:
        plain = plain._replace(second=parallel.take_shard(split, whole.second))
    return with_layout(plain._replace(data=data, scale=scale), whole.swizzled)


def with_own_storage(part: Tensor) -> Tensor:
    """The same memory. Savers take tensors of one storage for tied, and drop or refuse them."""
    if type(part) is not Tensor or part.is_meta or not part.is_contiguous():
        return part
    storage, start = part.untyped_storage(), part.storage_offset() * part.element_size()
    if not 0 < part.nbytes < storage.nbytes():
        return part
    with _disable_current_modes(), torch.inference_mode(part.is_inference()):
        return part.new_empty(0).set_(
            storage[start : start + part.nbytes], 0, part.shape, part.stride()
        )


def checked_order(order: Tensor, k: int) -> Tensor:
    check_tensor("input_order", order)
    fits = order.dtype in (torch.int32, torch.int64) and order.shape == (k,)
    if not fits or not (order.is_meta or order.sort().values.tolist() == list(range(k))):
        raise Error(
            f"input_order is {order.dtype} {list(order.shape)}, but must hold each integer from 0 "
            f"to {k - 1} once"
        )
    return order.int()


def check_zero_points(zeros: Tensor | None) -> None:
    """Kernels cannot, and would give wrong numbers."""
    if type(zeros) is Tensor and not zeros.is_meta and (most := int(zeros.max())) > 127:
        raise Error(f"a zero point is {most}, but must be from 0 to 127; add 8 to signed ones")


# By their size.
INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}


def as_integers(tensor: Tensor) -> Tensor:
    return tensor.detach().view(INTEGERS.get(tensor.element_size(), torch.int32))


def as_floats(tensor: Any, dtype: torch.dtype = torch.float32) -> Any:
    held = tensor is not None and tensor.dtype in (torch.int16, torch.int32)
    return tensor.view(dtype) if held else tensor
