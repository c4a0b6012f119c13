"""The operands' formats, and the shapes of their tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error

ELEMENTS = {
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e2m1": torch.float4_e2m1fn_x2,
}
WIDE_TYPES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}
# The formats of activations that are not quantised.
UNQUANTIZED = {"bf16": torch.bfloat16, "f16": torch.float16}
DTYPES = {name: dtype for dtype, name in WIDE_TYPES.items()}
OUTPUT_TYPES = WIDE_TYPES | {torch.float8_e4m3fn: "e4m3", torch.float8_e5m2: "e5m2"}


class Format(NamedTuple):
    name: str
    element: str
    scaling: str
    # What one scale covers. 0 is the whole axis.
    block_rows: int
    block_k: int
    scale_dtype: torch.dtype
    # Whether its scales are one byte each.
    narrow: bool
    # Of an element.
    bits: int
    # What the K of a product must be a multiple of.
    k_multiple: int

    @property
    def integer(self) -> bool:
        """Its scales may then have any of the wide types, and it may have zero points."""
        return self.element == "int4"

    @property
    def dtype(self) -> torch.dtype:
        return ELEMENTS.get(self.element, torch.uint8)

    @property
    def transposable(self) -> bool:
        """Whether a kernel reads it MN-major."""
        return not self.integer and self.bits != 6

    def bytes_for(self, elements: int) -> int:
        return elements * self.bits // 8

    def elements_in(self, width: int) -> int:
        """Of a row with this many bytes."""
        return width * 8 // self.bits


def _formats() -> dict[str, Format]:
    dtypes = {"f32": torch.float32, "e8m0": torch.float8_e8m0fnu, "e4m3": torch.float8_e4m3fn}
    named, short = {}, {}
    for name, shorthand, rows, k, scale, bits, multiple in _C.formats:
        element, scaling = name.split(":")
        dtype = dtypes[scale]
        narrow = dtype.itemsize == 1
        named[name] = Format(name, element, scaling, rows, k, dtype, narrow, bits, multiple)
        if shorthand:
            short[shorthand] = named[name]
    return named | short


FORMATS = _formats()


def format_of(name: str) -> Format:
    if not isinstance(name, str) or name.lower() not in FORMATS:
        raise Error(f"unknown format {name!r}; expected one of {', '.join(FORMATS)}")
    return FORMATS[name.lower()]


def cdiv(value: int, unit: int) -> int:
    return (value + unit - 1) // unit


def scale_shape(format: Format, rows: int, k: int, swizzled: bool = False) -> tuple[int, int]:
    down = cdiv(rows, format.block_rows) if format.block_rows else 1
    across = cdiv(k, format.block_k) if format.block_k else 1
    return (32 * cdiv(down, 128), 16 * cdiv(across, 4)) if swizzled else (down, across)


def type_name(name: str, dtype: torch.dtype, known: dict[torch.dtype, str] = WIDE_TYPES) -> str:
    if not isinstance(dtype, torch.dtype) or dtype not in known:
        raise Error(f"{name} is {dtype}, but must be one of {', '.join(map(str, known))}")
    return known[dtype]


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise Error(
            f"{name} is {type(value).__name__}, but must be a tensor; make one with torch.as_tensor"
        )
    if value.is_nested or value.layout != torch.strided:
        found = "nested" if value.is_nested else value.layout
        raise Error(f"{name} is {found}, but must be a dense tensor; copy its values into one")


def check_input(input: Tensor) -> None:
    if not input.is_floating_point():
        raise Error(
            f"the input is {input.dtype}, but must be bf16, f16 or f32; if the model casts it, "
            "remove that cast, or leave this layer out with convert's filter"
        )
    type_name("the input", input.dtype)


def check_scalar(name: str, tensor: Tensor | None) -> None:
    if tensor is None:
        return
    check_tensor(name, tensor)
    if tensor.dtype != torch.float32 or tensor.numel() != 1:
        raise Error(f"{name} is {tensor.dtype} {list(tensor.shape)}, but must be one float32")


def widened(scale: Any) -> Any:
    """A bf16 or f16 scale as the f32 that kernels read, which is exact. Anything else as it is."""
    half = isinstance(scale, Tensor) and scale.dtype in (torch.bfloat16, torch.float16)
    return scale.float() if half else scale


def as_bytes(tensor: Tensor) -> Tensor:
    """Our operators take one-byte types as uint8, the only one that all of PyTorch handles."""
    # A tensor that wants a gradient stays in the graph, to be refused if one is asked for.
    wanted = tensor.requires_grad and torch.is_grad_enabled()
    return tensor if tensor.element_size() != 1 or wanted else tensor.view(torch.uint8)


def _chunks(rows: int, columns: int) -> tuple[int, int]:
    return cdiv(rows, 128), cdiv(columns, 4)


def swizzle(plain: Tensor) -> Tensor:
    """PyTorch's SWIZZLE_32_4_4 of uint8 scales. It is for storage, and runs on any device."""
    rows, columns = plain.shape
    down, across = _chunks(rows, columns)
    padded = torch.nn.functional.pad(plain, (0, 4 * across - columns, 0, 128 * down - rows))
    return padded.reshape(down, 4, 32, across, 4).transpose(1, 3).reshape(32 * down, 16 * across)


def unswizzle(swizzled: Tensor, rows: int, columns: int) -> Tensor:
    down, across = _chunks(rows, columns)
    padded = swizzled.reshape(down, across, 32, 4, 4).transpose(1, 3)
    return padded.reshape(128 * down, 4 * across)[:rows, :columns].contiguous()
