"""A quantised matrix: making one, moving it and storing it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _C
from ._C import Error
from .ops import host, torchao_tensors
from .ops.cast import Cast, check_source, dequantize_now, dequantize_op, quantize_now, quantize_op
from .ops.device import is_direct
from .ops.formats import (
    DTYPES,
    FORMATS,
    WIDE_TYPES,
    Format,
    as_bytes,
    check_scalar,
    check_tensor,
    format_of,
    type_name,
    widened,
)
from .ops.operand import Operand, check_operand
from .ops.stack import check_stack, is_stack, map_parts, matrix_of, quantize_stack
from .ops.tangents import refuse_tangents


class Record(NamedTuple):
    """What NAME_format says."""

    format: str
    swizzled: bool
    # Whether it has a global scale, or for INT4 zero points.
    second: bool
    dtype: torch.dtype

    def __str__(self) -> str:
        second = " with zero points" if FORMATS[self.format].integer else " with a global scale"
        return self.format + ", swizzled" * self.swizzled + second * self.second

    def encode(self) -> bytes:
        return _C.write_record(*self[:3], WIDE_TYPES[self.dtype]).encode()

    @staticmethod
    def decode(text: Iterable[int], name: str) -> "Record":
        try:
            text = bytes(text)
        except (TypeError, ValueError):
            raise Error(f"{name}_format is damaged: it must be a row of uint8") from None
        format, swizzled, second, dtype = _C.read_record(text, name)
        return Record(format, swizzled, second, DTYPES[dtype])


def second_suffix(format: str) -> str:
    """What names an operand's third tensor in a state."""
    return "_zero" if FORMATS[format].integer else "_global_scale"


def _stacked_scales(
    format: Format, data: Tensor, scale: Tensor, second: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """With the axes of one value that a stack's may be given without."""
    if format.scaling == "tensor" and scale.shape == data.shape[:1]:
        scale = scale[:, None, None]
    elif format.scaling == "row" and scale.shape == data.shape[:2]:
        scale = scale[:, :, None]
    if second is not None and not format.integer and second.shape == data.shape[:2]:
        second = second[:, :, None]
    return scale, second


class QuantizedTensor:
    """A matrix of [rows, K], whose values are data * scale * global_scale. It shares its parts.

    `data` is FP8, or uint8: [rows, 3K / 4] for FP6 and [rows, K / 2] for FP4. `scale` is
    [row blocks, K blocks] unless it is swizzled; a tensor's may also be [] or [1], and those of
    rows [rows] or [1, rows]. Scales of bf16 or f16 are copied to f32. `global_scale` is one value,
    or for a layer's input [rows, 1]. `dtype` is what `dequantize` gives by default.

    INT4 is uint8 [rows, K / 2], worth (nibble - zero_point) * scale. Its scales keep their type.
    `zero_point` is uint8 in their shape, from 0 to 127, and 8 if there is none.

    A stack of matrices, [G, rows, K], has a leading G on each part. Its global scales are [G], or
    [G, rows] if each row has its own.
    """

    def __init__(
        self,
        data: Tensor,
        scale: Tensor,
        format: str,
        *,
        global_scale: Tensor | None = None,
        zero_point: Tensor | None = None,
        swizzled: bool = False,
        dtype: torch.dtype = torch.bfloat16,
    ) -> None:
        known = format_of(format)
        type_name("dtype", dtype)
        check_tensor("scale", scale)
        scale = scale if known.narrow or known.integer else widened(scale)
        second = widened(global_scale)
        if second is not None:
            check_tensor("the global scale", second)
        if known.integer and second is not None:
            raise Error(f"{known.name} has no global scale; leave it out")
        if zero_point is not None:
            if not known.integer:
                raise Error(f"zero_point applies only to int4, not to {known.name}; leave it out")
            check_tensor("zero_point", second := zero_point)
        scale_dtype = scale.dtype if known.integer else known.scale_dtype
        for name, part, expected in (("data", data, known.dtype), ("scale", scale, scale_dtype)):
            check_tensor(name, part)
            if part.dtype != expected and (part.dtype != torch.uint8 or expected.itemsize != 1):
                raise Error(f"{name} is {part.dtype}, but {known.name} needs {expected}")
        if data.dim() == 3:
            scale, second = _stacked_scales(known, data, scale, second)
        elif known.scaling == "tensor" and scale.shape in ((), (1,)):
            scale = scale.view(1, 1)
        elif (
            known.scaling == "row" and data.dim() == 2 and scale.shape != (rows := data.shape[0], 1)
        ):
            scale = scale.view(rows, 1) if scale.shape in ((rows,), (1, rows)) else scale
        refuse_tangents((data, scale) if known.narrow else (data,))
        # Bytes, because much of PyTorch cannot so much as copy the narrow types.
        self._operand = Operand(as_bytes(data), as_bytes(scale), second, known.name, swizzled)
        self._dtype = dtype
        check = check_stack if is_stack(self._operand) else check_operand
        check("the tensor", self._operand, data.device)

    @property
    def data(self) -> Tensor:
        format = FORMATS[self.format]
        return self._operand.data.view(format.dtype if format.bits == 8 else torch.uint8)

    @property
    def scale(self) -> Tensor:
        scale, format = self._operand.scale, FORMATS[self.format]
        return scale.view(format.scale_dtype) if format.narrow else scale

    @property
    def global_scale(self) -> Tensor | None:
        return None if FORMATS[self.format].integer else self._operand.second

    @property
    def zero_point(self) -> Tensor | None:
        return self._operand.second if FORMATS[self.format].integer else None

    @property
    def format(self) -> str:
        """ELEMENT:SCALING."""
        return self._operand.format

    @property
    def swizzled(self) -> bool:
        return self._operand.swizzled

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    @property
    def shape(self) -> torch.Size:
        *others, width = self._operand.data.shape
        return torch.Size((*others, FORMATS[self.format].elements_in(width)))

    @property
    def device(self) -> torch.device:
        return self._operand.data.device

    def __repr__(self) -> str:
        return (
            f"QuantizedTensor({list(self.shape)}, {self.format!r}, swizzled={self.swizzled}, "
            f"dtype={self.dtype}, device='{self.device}')"
        )

    def _map(self, change: Callable[[Tensor], Tensor], dtype: torch.dtype) -> "QuantizedTensor":
        return wrap(map_parts(change, self._operand), dtype)

    def to(
        self,
        device: torch.device | str | int | torch.dtype | None = None,
        dtype: torch.dtype | None = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> "QuantizedTensor":
        """Moves every part. A dtype changes only what `dequantize` gives."""
        if isinstance(device, torch.dtype):
            if dtype is not None:
                raise Error(f"two dtypes were given, {device} and {dtype}; leave one out")
            device, dtype = None, device
        target = self.device if device is None else device
        return self._map(
            lambda part: part.to(target, non_blocking=non_blocking, copy=copy), dtype or self.dtype
        )

    def pin_memory(self) -> "QuantizedTensor":
        return self._map(Tensor.pin_memory, self.dtype)

    def is_pinned(self) -> bool:
        """Whether every part is."""
        return all(part is None or part.is_pinned() for part in self._operand[:3])

    def state_dict(self, name: str = "weight") -> dict[str, Tensor]:
        """Plain tensors, for torch.save or safetensors. They share this one's memory."""
        second = self._operand.second
        if not is_stack(self._operand):
            check_scalar("the global scale of a tensor to store", self.global_scale)
        text = Record(self.format, self.swizzled, second is not None, self.dtype).encode()
        state = {name: self.data, f"{name}_scale": self.scale}
        if second is not None:
            state[name + second_suffix(self.format)] = second
        state[f"{name}_format"] = torch.tensor(list(text), dtype=torch.uint8, device="cpu")
        return state

    @staticmethod
    def from_state_dict(state: Mapping[str, Tensor], name: str = "weight") -> "QuantizedTensor":
        for key in (name, f"{name}_scale"):
            if key not in state:
                raise Error(
                    f"the state has no {key!r}; it must come from a quantised tensor or layer"
                )
            check_tensor(key, state[key])
        if f"{name}_format" not in state:
            raise Error(
                f"the state has no '{name}_format'; wrap other tensors with QuantizedTensor(data, "
                "scale, format, global_scale=, swizzled=). A file of `scalemm quantize` has those "
                f"settings in its metadata, as 'scalemm.recipe.{name}': open it with Checkpoint"
            )
        record = Record.decode(state[f"{name}_format"].tolist(), name)
        key = name + second_suffix(record.format)
        second = state.get(key)
        if record.second != (second is not None):
            what = "zero points" if FORMATS[record.format].integer else "a global scale"
            raise Error(
                f"{name} was stored {'with' if record.second else 'without'} {what}, "
                f"but {key} is {'missing' if record.second else 'there'}"
            )
        return wrap(Operand(state[name], state[f"{name}_scale"], second, *record[:2]), record.dtype)

    def to_torchao(self, **options: Any) -> Tensor:
        """An MXTensor or NVFP4Tensor of the same memory. The options go to its constructor."""
        if is_stack(self._operand):
            raise Error(f"the tensor is {list(self.shape)}, but must be one matrix for torchao")
        return torchao_tensors.export(self._operand, self.dtype, options)

    @staticmethod
    def from_torchao(tensor: Tensor) -> "QuantizedTensor":
        """The values of an MXTensor or NVFP4Tensor, in the same memory."""
        return wrap(torchao_tensors.operand_of(tensor), tensor.dtype)


def wrap(operand: Operand, dtype: torch.dtype) -> QuantizedTensor:
    data, scale, second, format, swizzled = operand
    named = {"zero_point" if FORMATS[format].integer else "global_scale": second}
    return QuantizedTensor(data, scale, format, swizzled=swizzled, dtype=dtype, **named)


def quantize(
    tensor: Tensor,
    format: str,
    *,
    swizzled: bool = False,
    rounding: str | None = None,
    global_scale: bool | None = None,
    static_scale: Tensor | None = None,
    square_blocks: bool = False,
    power_of_two: bool = False,
    zero_points: bool = False,
) -> QuantizedTensor:
    """Quantises [rows, K], or each matrix of [G, rows, K], along K. Transposes are read in place.

    `rounding` is for mx, where it defaults to "floor". `global_scale` is for nv, which has one
    unless it is False. `static_scale` takes the place of a measured tensor or global scale.
    `zero_points` is for int4, which is otherwise symmetric.
    """
    known = format_of(format)
    if global_scale is not None and isinstance(global_scale, (Tensor, float)):
        raise Error(
            f"global_scale is {type(global_scale).__name__}, but must be True or False; give its "
            "value as static_scale"
        )
    for name, given, applies, scope in (
        ("rounding", rounding is not None, known.scaling == "mx", "mx"),
        ("global_scale", bool(global_scale), known.scaling == "nv", "nv"),
        ("swizzled", swizzled, known.narrow, "mx and nv"),
        ("zero_points", zero_points, known.integer, "int4"),
        ("static_scale", static_scale is not None, not known.integer, "floats"),
        ("square_blocks", square_blocks, not known.integer, "floats"),
        ("power_of_two", power_of_two, not known.integer, "floats"),
    ):
        if given and not applies:
            raise Error(f"{name} applies only to {scope}, not to {known.name}; leave it out")
    if isinstance(tensor, Tensor) and tensor.dim() == 3:
        options: dict[str, Any] = {
            "swizzled": swizzled,
            "rounding": rounding,
            "global_scale": global_scale,
            "static_scale": static_scale,
            "square_blocks": square_blocks,
            "power_of_two": power_of_two,
            "zero_points": zero_points,
        }
        stack = quantize_stack(tensor, lambda each: quantize(each, format, **options)._operand)
        return wrap(stack, tensor.dtype)
    if known.integer:
        check_source(tensor, Cast(known.name), None)
        return wrap(host.quantize_integers(tensor, known.name, bool(zero_points)), tensor.dtype)
    two_level = known.scaling == "nv" if global_scale is None else global_scale
    rounding = "floor" if rounding is None else rounding
    if not isinstance(rounding, str):
        raise Error(f"rounding is {rounding!r}, but must be 'floor', 'ceil', 'even' or 'rceil'")
    cast = Cast(
        known.name,
        bool(swizzled),
        bool(two_level),
        rounding,
        bool(square_blocks),
        bool(power_of_two),
    )
    static_scale = widened(static_scale)
    if is_direct((tensor, static_scale)):
        data, scale, second = quantize_now(tensor, cast, static_scale)
    else:
        check_tensor("the tensor to quantise", tensor)
        check_scalar("the static scale", static_scale)
        data, scale, second = quantize_op(tensor, static_scale, *cast[:6])
    # The parts are our own, and checking them again would take a third of the call's time.
    result = object.__new__(QuantizedTensor)
    result._operand = Operand(data, scale, second if two_level else None, *cast[:2])
    result._dtype = tensor.dtype
    return result


def dequantize(tensor: QuantizedTensor, dtype: torch.dtype | None = None) -> Tensor:
    """The values in float32, rounded to `dtype` or to the tensor's."""
    if not isinstance(tensor, QuantizedTensor):
        raise Error(f"the tensor is {type(tensor).__name__}, but must be a QuantizedTensor")
    operand = tensor._operand
    if dtype is not None:
        type_name("the result's dtype", dtype)
    run = dequantize_now if is_direct(operand[:3]) else dequantize_op
    dtype = dtype or tensor.dtype
    if is_stack(operand):
        return torch.stack([run(*matrix_of(operand, i), dtype) for i in range(tensor.shape[0])])
    result: Tensor = run(*operand, dtype)
    return result
