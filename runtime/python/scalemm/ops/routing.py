"""An expert layer from separate steps that autograd can follow. None waits for the device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .. import _C
from .._C import Error

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
    "none": lambda x: x,
}


class Gating(NamedTuple):
    """What is done around the two products, as in scalemm::ExpertLayer."""

    activation: str = "silu"
    interleaved: bool = False
    limit: float | None = None
    slope: float = 1.0
    offset: float = 0.0
    weighs_input: bool = False

    def check(self) -> None:
        if not isinstance(self.activation, str) or self.activation not in ACTIVATIONS:
            raise Error(
                f"the activation is {self.activation!r}, but must be one of "
                f"{', '.join(ACTIVATIONS)}"
            )
        limit = math.inf if self.limit is None else self.limit
        numbers = all(isinstance(x, (int, float)) for x in (limit, self.slope, self.offset))
        if not (
            numbers and limit > 0 and 0 < self.slope < math.inf and abs(self.offset) < math.inf
        ):
            raise Error(
                f"limit is {self.limit!r}, slope is {self.slope!r} and offset is {self.offset!r}, "
                "but they must be numbers, the first two positive and the last two finite"
            )

    def for_kernel(self) -> "_C.Gate":
        limit = math.inf if self.limit is None else self.limit
        return _C.Gate(
            "interleaved" if self.interleaved else "halves", limit, self.slope, self.offset
        )

    def apply(self, product: Tensor) -> Tensor:
        wide = product.float()
        gate, up = (wide[:, 0::2], wide[:, 1::2]) if self.interleaved else wide.chunk(2, 1)
        if self.limit is not None:
            gate, up = gate.clamp(max=self.limit), up.clamp(-self.limit, self.limit)
        activation = ACTIVATIONS[self.activation]
        gate = activation(gate) if self.slope == 1 else activation(self.slope * gate) / self.slope
        return (gate * (up + self.offset if self.offset else up)).to(product.dtype)


class Routing(NamedTuple):
    """The slots, token * top_k + choice, as rows sorted by expert."""

    # Each expert's end among the rows, in int32.
    ends: Tensor
    # For each slot its row, and whether it has one.
    rows: Tensor
    routed: Tensor
    # For each row its slot, and whether it has one.
    slots: Tensor
    filled: Tensor


def route(ids: Tensor, experts: int, multiple: int) -> Routing:
    """Each expert's rows are padded to a multiple. There is room for the worst case."""
    ids, count = ids.reshape(-1).long(), ids.numel()
    routed = (ids >= 0) & (ids < experts)
    ids = torch.where(routed, ids, experts)
    sorted_ids, order = ids.sort(stable=True)
    starts = torch.searchsorted(sorted_ids, torch.arange(experts + 1, device=ids.device))
    sizes = starts.diff()
    ends = ((sizes + multiple - 1) // multiple * multiple).cumsum(0)
    shifts = functional.pad(ends, (1, 0)) - starts
    rows = torch.where(routed, order.argsort() + shifts[ids], 0)
    room = (count + experts * (multiple - 1)) // multiple * multiple
    all_rows = torch.arange(room, device=ids.device)
    owners = torch.searchsorted(ends, all_rows, right=True).clamp(max=experts - 1)
    places = all_rows - shifts[owners]
    filled = places < starts[owners + 1]
    return Routing(ends.int(), rows, routed, order[torch.where(filled, places, 0)], filled)


def _take(source: Tensor, index: Tensor, present: Tensor) -> Tensor:
    """Zeros where there is no row. A product with zero would let NaN through."""
    return torch.where(present[:, None], source.index_select(0, index), 0)


class _Permute(torch.autograd.Function):
    """Its gradient is a gather too, where that of indexing would be an atomic sum."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, *maps: Tensor) -> Tensor:
        ctx.save_for_backward(*maps[2:])
        return _take(source, *maps[:2])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _take(gradient, *ctx.saved_tensors), None, None, None, None


_permute: Callable[..., Tensor] = _Permute.apply
# From sorted rows and the experts' ends to the rows of the product.
Multiply = Callable[[Tensor, Tensor], Tensor]


def compose(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    experts: int,
    products: tuple[Multiply, Multiply],
    gating: Gating,
    multiple: int = 1,
) -> Tensor:
    """There must be a slot or more. Rows that hold no slot are zero in each product's input."""
    tokens, top_k = ids.shape
    ends, rows, routed, slots, filled = route(ids, experts, multiple)
    weights = torch.where(routed.view(tokens, top_k, 1), weights.float()[:, :, None], 0)
    copies = x[:, None].expand(-1, top_k, -1)
    if gating.weighs_input:
        copies = (copies * weights).to(x.dtype)
    hidden = products[0](_permute(copies.flatten(0, 1), slots, filled, rows, routed), ends)
    hidden = torch.where(filled[:, None], gating.apply(hidden), 0)
    results = _permute(products[1](hidden, ends), rows, routed, slots, filled)
    results = results.view(tokens, top_k, -1)
    terms = results if gating.weighs_input else results * weights
    return terms.sum(1, dtype=torch.float32).to(x.dtype)


def sum_groups(rows: Tensor, ends: Tensor) -> Tensor:
    """The sum of each expert's rows, in float32 and in a fixed order."""
    offsets = functional.pad(ends, (1, 0))
    return torch.segment_reduce(rows.float(), "sum", offsets=offsets, unsafe=True, initial=0)
