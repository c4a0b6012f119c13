"""Many products in one launch, whose sizes stay on the device. Grouping in Problem.h has the kinds.

An operand that the offsets cut is laid out as for one product. If they cut K, what does not vary
along K has a leading G: tensor scales, row scales and global scales.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from .._C import Error
from .device import backend_of, check_device, is_direct, sm_carveout
from .formats import FORMATS, UNQUANTIZED, WIDE_TYPES, type_name
from .operand import ALIGNMENT, Operand, alignment_of, check_operand, dense, place, row_major
from .replay import empty, launch, replayed
from .stack import check_stack, place_stack

# Whether each of A, B and D is a stack.
_STACKS = {
    "rows": (False, True, False),
    "row_ids": (False, True, False),
    "columns": (True, False, False),
    "k": (False, False, True),
    "batched": (True, True, True),
    "masked": (True, True, True),
}


class GroupedProduct(NamedTuple):
    # A tensor is bf16 or f16, and is read as it is.
    a: Operand | Tensor
    b: Operand
    bias: Tensor | None
    offsets: Tensor | None
    grouping: str
    dtype: torch.dtype
    fast_accum: bool = False
    # How many of A's rows are likely to be in use, over all groups, if not all.
    expected_rows: int = 0


class Sizes(NamedTuple):
    groups: int
    m: int
    n: int
    k: int
    result: tuple[int, ...]


def _first_group(operand: Operand) -> Operand:
    """Of an operand that is cut along K, with one group's scales where those are a stack."""
    data, scale, second, format, swizzled = operand
    scale = scale if FORMATS[format].block_k else scale[0]
    second = second if second is None or FORMATS[format].integer else second[0]
    return Operand(data, scale, second, format, swizzled)


def _check_side(
    name: str, side: Operand | Tensor, stacked: bool, cut_k: bool, device: torch.device
) -> tuple[int, ...]:
    """Its shape."""
    if isinstance(side, Tensor):
        if side.dtype not in UNQUANTIZED.values() or side.dim() != 2 + stacked:
            raise Error(
                f"{name} is {side.dtype} {list(side.shape)}, but must be quantised, or bf16 or f16 "
                f"{'[G, M, K]' if stacked else '[M, K]'}"
            )
        check_device(name, side, device)
        return tuple(side.shape)
    if stacked:
        return check_stack(name, side, device)
    return check_operand(name, _first_group(side) if cut_k else side, device)


def check_offsets(offsets: Tensor, count: int | None, device: torch.device) -> None:
    if offsets.dtype != torch.int32 or offsets.dim() != 1 or count not in (None, len(offsets)):
        raise Error(
            f"the groups are given as {offsets.dtype} {list(offsets.shape)}, but must be "
            f"torch.int32 [{'G' if count is None else count}]"
        )
    check_device("the tensor that gives the groups", offsets, device)


def check_grouped(product: GroupedProduct, d: Tensor | None = None) -> Sizes:
    a, b, bias, offsets, grouping, dtype, *_ = product
    device, (a_stacked, b_stacked, d_stacked) = b.data.device, _STACKS[grouping]
    *a_groups, m, k = _check_side("A", a, a_stacked, grouping == "k", device)
    *b_groups, n, other_k = _check_side("B", b, b_stacked, grouping == "k", device)
    if k != other_k or (a_groups and b_groups and a_groups != b_groups):
        raise Error(
            f"A is {[*a_groups, m, k]} and B is {[*b_groups, n, other_k]}, but they must have the "
            "same K, and as many matrices"
        )
    groups = (*a_groups, *b_groups, 0 if offsets is None else offsets.numel())[0]
    if offsets is not None:
        check_offsets(offsets, m if grouping == "row_ids" else groups, device)
    type_name("the output's dtype", dtype)
    if bias is not None:
        type_name("the bias", bias.dtype)
        if bias.shape != (*b_groups, n):
            raise Error(f"the bias has shape {list(bias.shape)}, but must be {[*b_groups, n]}")
        check_device("the bias", bias, device)
    result = (groups, m, n) if d_stacked else (m, n)
    if d is not None:
        if d.shape != result or d.dtype != dtype or not d.is_contiguous():
            raise Error(
                f"out is {d.dtype} {list(d.shape)} with strides {list(d.stride())}, but must be a "
                f"contiguous {dtype} {list(result)}"
            )
        check_device("out", d, device)
    return Sizes(groups, m, n, k, result)


def _place(
    side: Operand | Tensor, alignment: int, grouping: str, is_b: bool
) -> tuple[tuple[Tensor | None, ...], _C.Layout]:
    if isinstance(side, Tensor):
        if side.dim() == 2:
            side, step = row_major(side)
        else:
            in_place = side.is_contiguous() and side.data_ptr() % ALIGNMENT == 0
            side, step = side if in_place else dense(side), side.shape[2]
        return (side, None, None), _C.Layout(WIDE_TYPES[side.dtype], False, False, step, None)
    if _STACKS[grouping][is_b]:
        side, layout = place_stack(side, alignment, True, is_b)
        return side[:3], layout
    if grouping != "k":
        side, layout = place(side, alignment, False, is_b)
        return side[:3], layout
    format, second = FORMATS[side.format], side.second
    strides = None, None if format.block_k else side.scale.stride(0)
    placed, layout = place(_first_group(side), alignment, True, is_b, strides)
    second = second if second is None or second.is_contiguous() else dense(second)
    return (placed.data, placed.scale if format.block_k else side.scale, second), layout


def _launch(product: GroupedProduct, sizes: Sizes, d: Tensor) -> None:
    a, b, bias, offsets, grouping, dtype, fast_accum, expected_rows = product
    groups, m, n, k, _ = sizes
    backend = backend_of(d.device)
    if d.numel() == 0:
        return
    if k == 0:
        if grouping in ("masked", "row_ids") or bias is not None:
            raise Error("K is 0, but must be at least 16 where there is a bias, a mask or row ids")
        d.zero_()
        return
    if isinstance(a, Tensor):
        alignments = ALIGNMENT, ALIGNMENT
    else:
        alignments = alignment_of(a, b.format), alignment_of(b, a.format)
    a_parts, a_layout = _place(a, alignments[0], grouping, False)
    b_parts, b_layout = _place(b, alignments[1], grouping, True)
    bias, offsets = (None if t is None else t.contiguous() for t in (bias, offsets))
    call = _C.Gemm(
        backend,
        a_layout,
        b_layout,
        m,
        n,
        k,
        WIDE_TYPES[dtype],
        n,
        None if bias is None else WIDE_TYPES[bias.dtype],
        False,
        False,
        fast_accum,
        sm_carveout() or 0,
        False,
        grouping,
        groups,
        expected_rows,
    )
    size = call.workspace_bytes()
    workspace = empty(d, (size,), torch.uint8) if size else None
    reads = *a_parts, *b_parts, bias, None, offsets, None
    launch(call.launch, backend, d.device, reads, (d, None, workspace), size, 1.0, 0.0)


def multiply_groups(product: GroupedProduct) -> Tensor:
    sizes = check_grouped(product)
    d = empty(product.b.data, sizes.result, product.dtype)
    _launch(product, sizes, d)
    return d


def _fields(product: GroupedProduct) -> tuple[Any, ...]:
    """An operator's arguments, in which a 16-bit A has no scale."""
    a, b, *rest = product
    return *((a, None, None, "", False) if isinstance(a, Tensor) else a), *b, *rest


def _product(*fields: Any) -> GroupedProduct:
    a = fields[0] if fields[1] is None else Operand(*fields[:5])
    return GroupedProduct(a, Operand(*fields[5:10]), *fields[10:])


@replayed
def _multiply_now(*fields: Any) -> Tensor:
    return multiply_groups(_product(*fields))


@replayed
def _write_now(d: Tensor, *fields: Any) -> None:
    product = _product(*fields)
    _launch(product, check_grouped(product, d), d)


_FIELDS = (
    "Tensor a, Tensor? a_scale, Tensor? a_global_scale, str a_format, bool a_swizzled, "
    "Tensor b, Tensor b_scale, Tensor? b_global_scale, str b_format, bool b_swizzled, "
    "Tensor? bias, Tensor? offsets, str grouping, ScalarType dtype, bool fast_accum, "
    "SymInt expected_rows"
)
_multiply_op = torch.library.custom_op(
    "scalemm::grouped_gemm", _multiply_now, mutates_args=(), schema=f"({_FIELDS}) -> Tensor"
)
_write_op = torch.library.custom_op(
    "scalemm::grouped_gemm_",
    _write_now,
    mutates_args=("d",),
    schema=f"(Tensor(a!) d, {_FIELDS}) -> ()",
)


@_multiply_op.register_fake
def _(*fields: Any) -> Tensor:
    product = _product(*fields)
    return product.b.data.new_empty(check_grouped(product).result, dtype=product.dtype)


@_write_op.register_fake
def _(d: Tensor, *fields: Any) -> None:
    check_grouped(_product(*fields), d)


def _refuse_gradient(ctx: Any, gradient: Tensor) -> None:
    raise Error(
        "a grouped product has no gradient; detach its arguments, or use scalemm.moe or "
        "scalemm.nn.Experts"
    )


_multiply_op.register_autograd(_refuse_gradient)


def grouped_now(product: GroupedProduct) -> Tensor:
    return _multiply_now(*_fields(product))


def grouped(product: GroupedProduct, out: Tensor | None = None) -> Tensor:
    """Directly, or through the dispatcher where that has work to do."""
    fields = _fields(product)
    tensors = *fields[:3], *fields[5:8], *fields[10:12], out
    direct = is_direct(tensors)
    if out is None:
        result: Tensor = (_multiply_now if direct else _multiply_op)(*fields)
        return result
    if direct:
        _write_now(out, *fields)
        torch.autograd.graph.increment_version(out)
    elif torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
        _refuse_gradient(None, out)
    else:
        _write_op(out, *fields)
    return out
