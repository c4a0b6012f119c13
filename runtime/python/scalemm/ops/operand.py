"""An operand as the kernels take it, and the copies that some layouts need first."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .device import check_device
from .formats import FORMATS, WIDE_TYPES, check_scalar, format_of, scale_shape, type_name

# Of the addresses and rows that a tensor map or a vector load reads.
ALIGNMENT = _C.tensor_map_alignment


class Operand(NamedTuple):
    """[rows, K]. Its fields are also five arguments of our operators."""

    # [rows, bytes of K], of any one-byte type.
    data: Tensor
    # [row blocks, K blocks], or any shape if swizzled. float32, any one-byte type, or for INT4
    # any wide type.
    scale: Tensor
    # NV's global scale, or INT4's zero points. The operators name it after the first.
    second: Tensor | None
    # A key of FORMATS.
    format: str
    swizzled: bool


def extents(operand: Operand) -> tuple[int, int]:
    rows, width = operand.data.shape
    return rows, FORMATS[operand.format].elements_in(width)


def alignment_of(operand: Operand, other: str) -> int:
    """Beside that format. Blackwell's copies pad elements to bytes, in whole blocks of 128."""
    format = FORMATS[operand.format]
    pads = other in FORMATS and format.bits < 8 and max(format.bits, FORMATS[other].bits) > 4
    whole = pads and format.elements_in(operand.data.shape[-1]) % 128 == 0
    return _C.padded_map_alignment if whole else ALIGNMENT


def has_row_scales(operand: Operand) -> bool:
    """Whether NV's global scale is one for each row."""
    second = operand.second
    return (
        second is not None
        and second.dtype == torch.float32
        and second.shape == (operand.data.shape[0], 1)
    )


def check_operand(name: str, operand: Operand, device: torch.device) -> tuple[int, int]:
    """Makes sure that a kernel stays within the tensors. Returns the rows and K."""
    data, scale, second, _, swizzled = operand
    format = format_of(operand.format)
    if data.dim() != 2 or data.element_size() != 1:
        raise Error(f"{name} is {data.dtype} {list(data.shape)}, but must be a matrix of bytes")
    rows, k = data.shape[0], format.elements_in(data.shape[1])
    if format.bits == 6 and data.shape[1] % 3:
        raise Error(
            f"{name} has rows of {data.shape[1]} bytes, but {format.name} needs a multiple of 3, "
            "which hold four elements"
        )
    if format.integer:
        type_name(f"the scale of {name}", scale.dtype)
    elif scale.element_size() != 1 if format.narrow else scale.dtype != torch.float32:
        raise Error(
            f"{name} has {scale.dtype} scales, but {format.name} needs {format.scale_dtype}"
        )
    if swizzled and not format.narrow:
        raise Error(f"{name} is {format.name}, but only mx and nv scales can be swizzled")
    shape = scale_shape(format, rows, k, swizzled)
    if swizzled:
        if scale.numel() != shape[0] * shape[1] or not scale.is_contiguous():
            raise Error(
                f"{name} has swizzled scales of shape {list(scale.shape)} and strides "
                f"{list(scale.stride())}, but {rows} x {k} of {format.name} needs "
                f"{shape[0] * shape[1]} contiguous ones; plain scales go with NO_SWIZZLE, "
                "which `scaled_mm` takes and `_scaled_mm` does not"
            )
    elif scale.shape != shape:
        raise Error(
            f"{name} has scales of shape {list(scale.shape)}, but {rows} x {k} of {format.name} "
            f"needs {list(shape)}" + (", unless they are marked as swizzled" * format.narrow)
        )
    if second is not None and format.integer:
        if second.dtype != torch.uint8 or second.shape != shape:
            raise Error(
                f"{name} has zero points of {second.dtype} {list(second.shape)}, but needs "
                f"torch.uint8 {list(shape)}"
            )
        check_device(f"the zero points of {name}", second, device)
    elif second is not None:
        if format.scaling != "nv":
            raise Error(f"{name} is {format.name}, but only nv has a global scale; leave it out")
        if not has_row_scales(operand):
            check_scalar(f"the global scale of {name}", second)
        check_device(f"the global scale of {name}", second, device)
    check_device(name, data, device)
    check_device(f"the scale of {name}", scale, device)
    return rows, k


def dense(tensor: Tensor) -> Tensor:
    """A row-major copy in new, and so aligned, memory."""
    source = tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor
    return source.clone(memory_format=torch.contiguous_format)


def padded(matrix: Tensor, multiple: int) -> Tensor:
    """With columns of zeros up to a multiple, which change no scale and no sum."""
    missing = -matrix.shape[1] % multiple
    return torch.nn.functional.pad(matrix, (0, missing)) if missing else matrix


def pitch(matrix: Tensor, alignment: int = ALIGNMENT, axis: int = 0) -> int | None:
    """The stride of `axis`, if the other axis is contiguous and each of its runs is aligned."""
    shape, strides = matrix.shape, matrix.stride()
    count, length = shape[axis], shape[1 - axis]
    if count == 0 or length == 0:
        return length
    if matrix.data_ptr() % alignment or (strides[1 - axis] != 1 and length > 1):
        return None
    if count == 1:
        return length
    step = strides[axis]
    return step if step >= length and step * matrix.element_size() % alignment == 0 else None


def row_major(matrix: Tensor, alignment: int = ALIGNMENT) -> tuple[Tensor, int]:
    step = pitch(matrix, alignment)
    return (dense(matrix), matrix.shape[1]) if step is None else (matrix, step)


def word_alignment(matrix: Tensor) -> int:
    """Kernels read rows of whole words as words."""
    size = matrix.element_size()
    return size if matrix.shape[1] * size % 4 else 4


def place(
    operand: Operand,
    alignment: int = ALIGNMENT,
    transposable: bool = False,
    is_b: bool = False,
    group_strides: tuple[int | None, ...] = (),
) -> tuple[Operand, _C.Layout]:
    """Copies the parts that a kernel cannot read where they are.

    For the first matrix of a stack, `group_strides` are those of the elements and of the scales.
    """
    data, scale, second, format, swizzled = operand
    known = FORMATS[format]
    step, mn_major = pitch(data, alignment), False
    # One row is cheaper to copy than to give a kernel of its own.
    if step is None and transposable and data.shape[0] > 1 and known.transposable:
        step = pitch(data, alignment, axis=1)
        mn_major = step is not None
    if step is None:
        data, step = dense(data), data.shape[1]
    strides: tuple[int, ...] | None = scale.stride()
    if swizzled:
        scale, strides = dense(scale) if scale.data_ptr() % ALIGNMENT else scale, None
    elif known.narrow or known.integer:
        scale, scale_step = row_major(scale, word_alignment(scale))
        # Not the tensor's own, which can be anything along an axis of no or one value.
        strides = scale_step, 1
    if known.integer and second is not None:
        if pitch(second, word_alignment(second)) != second.shape[1]:
            second = dense(second)
    scale_type = WIDE_TYPES[scale.dtype] if known.integer else "f32"
    # For a B of one row, which takes none, that is the whole tensor's scale.
    per_row = has_row_scales(operand) and not (is_b and data.shape[0] == 1)
    if per_row and second is not None and not second.is_contiguous():
        second = dense(second)
    options: tuple[Any, ...] = scale_type, per_row, *group_strides
    layout = _C.Layout(format, second is not None, mn_major, step, strides, *options)
    return Operand(data, scale, second, format, swizzled), layout
