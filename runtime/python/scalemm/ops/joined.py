"""The product of one input and several weights, which is one launch if they are neighbours.

Every call looks at where the tensors lie, so nothing can go stale when they are replaced.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Error
from .cast import allocate, as_results, cast_rows, check_source, quantize_now
from .formats import FORMATS, UNQUANTIZED, check_input, format_of, scale_shape
from .gemm import Product, check_product, multiply, multiply_gated, quantize_gated
from .inference import cast_of, unquantized
from .operand import Operand
from .replay import replayed
from .routing import Gating

# Quantising in the epilogue needs tiles of 128 rows, which fewer rows than this do not repay.
QUANTIZING_ROWS = 256

_is_alias = torch._C._is_alias_of  # type: ignore[attr-defined]


class Input(NamedTuple):
    """An `Operand`, or with no `scale` the values to quantise. `second` is then a static scale."""

    data: Tensor
    scale: Tensor | None
    second: Tensor | None
    format: str
    swizzled: bool


class Weights(NamedTuple):
    """Operands of one kind. Their scales may be flat, and held as integers."""

    data: list[Tensor]
    scales: list[Tensor]
    # These two may be empty.
    seconds: list[Tensor]
    biases: list[Tensor]
    format: str
    swizzled: bool
    scale_dtype: torch.dtype


def stack(parts: Sequence[Tensor]) -> Tensor | None:
    """Their concatenation as a view, if each starts where the last one ends."""
    first = parts[0]
    end, rows = first.storage_offset(), 0
    for part in parts:
        if part.storage_offset() != end or not (_is_alias(first, part) and part.is_contiguous()):
            return None
        end += part.numel()
        rows += part.shape[0]
    if first.dim() == 1:
        return first.as_strided((rows,), (1,))
    return first.as_strided((rows, width := first.shape[1]), (width, 1))


def ends_on_blocks(format: str, swizzled: bool, rows: Sequence[int]) -> bool:
    """Whether the weights' scales, one after another, are those of the weights together."""
    block = 128 if swizzled else FORMATS[format].block_rows or 1
    return all(count % block == 0 for count in rows[:-1])


def can_gate(rows: Sequence[int]) -> bool:
    return len(rows) == 2 and rows[0] == rows[1] and rows[0] % 8 == 0


def can_quantize(input_format: str, format: str, static: bool, columns: int) -> bool:
    """Whether a gated epilogue can write its result in that format."""
    if input_format in UNQUANTIZED or format in UNQUANTIZED:
        return False
    known = FORMATS[format]
    fits = static if known.scaling == "nv" else known.scaling in ("1x128", "mx")
    # A thread holds two neighbours, which must fill whole bytes.
    fits = fits and known.bits != 6
    return fits and columns % max(known.block_k, known.k_multiple) == 0


def for_each_row(scales: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    """Views that give each weight's one scale to each of its rows."""
    return [scale.expand(weight.shape[0], 1) for scale, weight in zip(scales, weights, strict=True)]


def as_one(weights: Weights, gated: bool, by_row: Tensor | None = None) -> tuple[Any, ...] | None:
    """The weight's and the bias's arguments of `product`, if the weights are neighbours.

    `by_row` is `for_each_row` of their tensor or global scales, concatenated, if that is at hand.
    """
    parts, scales, seconds, biases, format, swizzled, scale_dtype = weights
    rows, known = [part.shape[0] for part in parts], FORMATS[format]
    if not ends_on_blocks(format, swizzled, rows) or (gated and not can_gate(rows)):
        return None
    if (data := stack(parts)) is None:
        return None
    scale = second = bias = None
    if known.scaling == "tensor":
        scale = torch.cat(for_each_row(scales, parts)) if by_row is None else by_row
        format = f"{known.element}:row"
    elif (scale := stack(scales)) is None:
        return None
    if seconds and not known.integer:
        second = torch.cat(for_each_row(seconds, parts)) if by_row is None else by_row
    elif seconds and (second := stack(seconds)) is None:
        return None
    if biases and (bias := stack(biases)) is None:
        bias = torch.cat(biases)
    return data, scale, second, format, swizzled, scale_dtype, bias


def _each(weights: Weights) -> list[tuple[Any, ...]]:
    absent = [None] * len(weights.data)
    parts = zip(*weights[:2], weights.seconds or absent, weights.biases or absent, strict=True)
    return [(data, scale, second, *weights[4:], bias) for data, scale, second, bias in parts]


def _operand(
    data: Tensor,
    scale: Tensor,
    second: Tensor | None,
    format: str,
    swizzled: bool,
    scale_dtype: torch.dtype,
) -> Operand:
    known = FORMATS[format]
    if scale.dim() != 2:
        scale = scale.view(
            scale_shape(known, len(data), known.elements_in(data.shape[1]), swizzled)
        )
    if not known.narrow:
        scale = scale.view(scale_dtype)
    if second is not None and not known.integer:
        second = second.view(torch.float32)
    return Operand(data, scale, second, format, swizzled)


def _left(input: Input, cast: Any = cast_rows) -> Operand | Tensor:
    data, scale, second, format, swizzled = input
    if scale is not None:
        return Operand(data, scale, second, format, swizzled)
    check_input(data)
    if format in UNQUANTIZED:
        return unquantized(data, second, format)
    result: Operand = cast(data, cast_of(format, second), second)
    return result


@replayed
def product(*arguments: Any) -> Any:
    """Of an `Input`, a weight and its bias. With an output format it gives two tensors."""
    bias, dtype, fast_accum, gate, format, static_scale = arguments[11:]
    a, b = _left(Input(*arguments[:5])), _operand(*arguments[5:11])
    both = Product(a, b, bias, None, dtype, fast_accum)
    if gate is None:
        return multiply(both)
    if format is None:
        return multiply_gated(both, gate)
    cast, static = cast_of(format, static_scale), static_scale is not None
    fits = can_quantize(arguments[3], format, static, len(b.data) // 2)
    if fits and len(arguments[0]) >= QUANTIZING_ROWS:
        if (result := quantize_gated(both, gate, cast, static_scale)) is not None:
            return result[:2]
    return cast_rows(multiply_gated(both, gate), cast, static_scale)[:2]


def _apart(input: Input, weights: Weights, dtype: torch.dtype, fast_accum: bool) -> list[Tensor]:
    """The input is still quantised once."""
    if input.scale is None and input.format not in UNQUANTIZED:
        check_input(input.data)
        cast = cast_of(input.format, input.second)
        input = Input(*quantize_now(input.data, cast, input.second), cast.format, cast.swizzled)
    return [product(*input, *b, dtype, fast_accum, None, None, None) for b in _each(weights)]


def multiply_all(
    input: Input,
    weights: Weights,
    dtype: torch.dtype,
    fast_accum: bool,
    by_row: Tensor | None = None,
) -> Tensor | list[Tensor]:
    """The results side by side, or each by itself if the weights are apart."""
    if (b := as_one(weights, False, by_row)) is None:
        return _apart(input, weights, dtype, fast_accum)
    result: Tensor = product(*input, *b, dtype, fast_accum, None, None, None)
    return result


def multiply_and_gate(
    input: Input,
    weights: Weights,
    dtype: torch.dtype,
    fast_accum: bool,
    gate: Gating,
    format: str | None = None,
    static_scale: Tensor | None = None,
    by_row: Tensor | None = None,
) -> Any:
    """The result, or with a `format` its elements and scales. A global scale must be static."""
    if b := as_one(weights, True, by_row):
        return product(*input, *b, dtype, fast_accum, gate, format, static_scale)
    result = gate.apply(torch.cat(_apart(input, weights, torch.float32, fast_accum), 1)).to(dtype)
    if format is None:
        return result
    return quantize_now(result, cast_of(format, static_scale), static_scale)[:2]


@torch.library.custom_op("scalemm::joined_linear", mutates_args=())
def joined_linear_op(
    input: Tensor,
    input_scale: Tensor | None,
    input_second: Tensor | None,
    input_format: str,
    input_swizzled: bool,
    weights: list[Tensor],
    weight_scales: list[Tensor],
    weight_seconds: list[Tensor],
    biases: list[Tensor],
    weight_format: str,
    weight_swizzled: bool,
    scale_dtype: torch.dtype,
    dtype: torch.dtype,
    fast_accum: bool,
    activation: str | None,
    limit: float | None,
    slope: float,
    offset: float,
    output_format: str | None,
    output_scale: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The results side by side, or with an activation gated, and an empty tensor.

    With an `output_format`, a gated result's elements and scales, whose global scale is
    `output_scale`. It has no gradient.
    """
    a = Input(input, input_scale, input_second, input_format, input_swizzled)
    parts = weights, weight_scales, weight_seconds, biases
    b = Weights(*parts, weight_format, weight_swizzled, scale_dtype)
    _check(b, activation, output_format, output_scale)
    if activation is None:
        found = multiply_all(a, b, dtype, fast_accum)
        found = found if isinstance(found, Tensor) else torch.cat(found, 1)
    else:
        gate = Gating(activation, False, limit, slope, offset)
        found = multiply_and_gate(a, b, dtype, fast_accum, gate, output_format, output_scale)
    results: tuple[Tensor, Tensor]
    results = as_results(input, *((found, None) if output_format is None else found))
    return results


def _check(
    b: Weights, activation: str | None, format: str | None, static_scale: Tensor | None
) -> None:
    """What `stack` relies on. The product checks the rest."""
    for parts in b[:4]:
        if len(parts) not in (0, len(b.data)) or any(t.dtype != parts[0].dtype for t in parts):
            found = [t.dtype for t in parts]
            raise Error(f"{len(b.data)} weights have {found}, but need one each, of one type")
    if not b.data or any(t.shape[1:] != b.data[0].shape[1:] for t in b.data):
        raise Error(f"the weights are {[list(t.shape) for t in b.data]}, but must have one K")
    if format is not None:
        if activation is None:
            raise Error("only a gated result can be quantised; give an activation")
        if (format_of(format).scaling == "nv") != (static_scale is not None):
            raise Error(
                f"the output is {format}, but nv needs an output_scale, and no other has one"
            )
    if activation is not None and (len(b.data) != 2 or b.data[0].shape != b.data[1].shape):
        raise Error("a gate needs two weights of one shape: the gate's and the up projection's")


def _allocated(source: Tensor, cast: Any, static_scale: Tensor | None) -> Operand:
    check_source(source, cast, static_scale)
    return allocate(cast, source, *source.shape)


@joined_linear_op.register_fake
def _(*arguments: Any) -> Any:
    input, weights = Input(*arguments[:5]), Weights(*arguments[5:12])
    dtype, fast_accum, activation, *_, format, static_scale = arguments[12:]
    _check(weights, activation, format, static_scale)
    a = _left(input, _allocated)
    columns = [
        check_product(Product(a, _operand(*b), bias, None, dtype, fast_accum))[1]
        for *b, bias in _each(weights)
    ]
    shape = input.data.shape[0], sum(columns) if activation is None else columns[0]
    result = input.data.new_empty(shape, dtype=dtype)
    if format is None:
        return as_results(result, result, None)
    return as_results(result, *_allocated(result, cast_of(format, static_scale), static_scale)[:2])
