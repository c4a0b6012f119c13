"""A mixture of experts, and grouped products, of quantised tensors."""

import torch
from torch import Tensor

from ._C import Error
from ._tensor import QuantizedTensor
from .ops import experts
from .ops.device import check_device
from .ops.formats import check_tensor, widened
from .ops.grouped import GroupedProduct, grouped
from .ops.operand import Operand
from .ops.projection import Projection
from .ops.routing import Gating


def _operand(name: str, weight: QuantizedTensor) -> Operand:
    if not isinstance(weight, QuantizedTensor):
        raise Error(
            f"{name} is {type(weight).__name__}, but must be a QuantizedTensor; make one from "
            "[E, N, K] with scalemm.quantize"
        )
    return weight._operand


def projection(
    name: str, weight: QuantizedTensor, bias: Tensor | None, input_scale: Tensor | None
) -> Projection:
    if bias is not None:
        check_tensor(f"{name}_bias", bias)
    if input_scale is not None:
        check_tensor(f"{name}_input_scale", input_scale)
    return Projection(*_operand(name, weight), bias, widened(input_scale))


def check_routed(x: Tensor, ids: Tensor, weights: Tensor) -> None:
    for name, tensor in ("x", x), ("topk_ids", ids), ("topk_weights", weights):
        check_tensor(name, tensor)


def _local_ids(ids: Tensor, expert_map: Tensor) -> Tensor:
    check_tensor("expert_map", expert_map)
    for name, tensor, rank in ("topk_ids", ids, 2), ("expert_map", expert_map, 1):
        if tensor.dtype not in (torch.int32, torch.int64) or tensor.dim() != rank:
            raise Error(
                f"{name} is {tensor.dtype} {list(tensor.shape)}, but must be int32 or int64, with "
                f"{rank} dimensions"
            )
    check_device("expert_map", expert_map, ids.device)
    # Both -1 and the map's length index the -1 that is appended.
    return torch.nn.functional.pad(expert_map, (0, 1), value=-1)[ids.clamp(-1, len(expert_map))]


def moe(
    x: Tensor,
    gate_up: QuantizedTensor,
    down: QuantizedTensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    activation: str = "silu",
    inputs: str | None = None,
    *,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    interleaved: bool = False,
    limit: float | None = None,
    slope: float = 1.0,
    offset: float = 0.0,
    weighs_input: bool = False,
    gate_up_input_scale: Tensor | None = None,
    down_input_scale: Tensor | None = None,
    expert_map: Tensor | None = None,
) -> Tensor:
    """For each row of x, the weighted sum of its experts' down(activation(gate) * up).

    `x` is [T, H], `gate_up` is [E, 2 * I, H], `down` is [E, H, I], and the ids and the weights are
    [T, top_k]. An id outside 0..E-1 adds nothing. `expert_map[id]` replaces each id first.

    The gate's rows come first, or with `interleaved` are the even ones. In full, the gate is
    activation(slope * min(gate, limit)) / slope * (clamp(up, -limit, limit) + offset). With
    `weighs_input` the router's weights multiply x, and not the experts' results.

    Both products' inputs are quantised to `inputs`, by default a format that suits the weights.
    With "bf16" or "f16" they are not. The two input scales are static tensor or global scales.
    """
    check_routed(x, topk_ids, topk_weights)
    first = projection("gate_up", gate_up, gate_up_bias, gate_up_input_scale)
    second = projection("down", down, down_bias, down_input_scale)
    gating = Gating(activation, bool(interleaved), limit, slope, offset, bool(weighs_input))
    layer = experts.Layer(first, second, experts.choose_inputs(first, second, inputs), gating)
    expected_rows = 0
    if expert_map is not None:
        topk_ids = _local_ids(topk_ids, expert_map)
        expected_rows = 1 + topk_ids.numel() * len(first.data) // max(len(expert_map), 1)
    return experts.run(x, topk_ids, topk_weights, layer, expected_rows)


def grouped_mm(
    a: QuantizedTensor | Tensor,
    b: QuantizedTensor,
    *,
    offsets: Tensor | None = None,
    group_ids: Tensor | None = None,
    counts: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
    expected_rows: int = 0,
    fast_accum: bool = False,
) -> Tensor:
    """Multiplies each group of a's rows by the transpose of its matrix of b, which is [G, N, K].

    `a` is quantised, or bf16 or f16. At most one int32 tensor on the device tells its groups:
    - `offsets` [G] has each group's end among the rows of [M, K]. Later rows give zeros.
    - `group_ids` [M] has each row's group, or -1. A group's rows must be neighbours.
    - `counts` [G] has the number of rows in use in each matrix of [G, M, K].
    With the last two, the result's other rows are not written. With none, `a` is [G, M, K].

    `bias` is [G, N]. `expected_rows` is a guess at the rows in use, and only chooses the kernel.
    """
    if not isinstance(a, QuantizedTensor):
        check_tensor("a", a)
    tensors = {"offsets": offsets, "group_ids": group_ids, "counts": counts}
    for name, tensor in (*tensors.items(), ("bias", bias), ("out", out)):
        if tensor is not None:
            check_tensor(name, tensor)
    given = [name for name, tensor in tensors.items() if tensor is not None]
    if len(given) > 1:
        raise Error(f"{' and '.join(given)} each tell the groups; give only one")
    if not isinstance(expected_rows, (int, torch.SymInt)) or expected_rows < 0:
        raise Error(f"expected_rows is {expected_rows!r}, but must be an integer, or 0 for all")
    groupings = {"offsets": "rows", "group_ids": "row_ids", "counts": "masked"}
    groups, grouping = (tensors[given[0]], groupings[given[0]]) if given else (None, "batched")
    dtype = dtype or (a.dtype if out is None else out.dtype)
    left = a._operand if isinstance(a, QuantizedTensor) else a
    options = dtype, bool(fast_accum), expected_rows
    return grouped(GroupedProduct(left, _operand("b", b), bias, groups, grouping, *options), out)
