"""Fuses layers with the norms and gates around them, in the forms that vLLM traces."""

import operator
from typing import Any

import torch
import vllm.ir.ops  # noqa: F401
from torch._inductor import pattern_matcher
from torch._inductor.fx_passes.post_grad import pass_patterns
from torch.fx import Graph

from ...ops.formats import FORMATS
from ...ops.inference import CASTS
from ..graphs import (
    CONVERT,
    LAYER,
    MUL,
    aten,
    call,
    erase,
    find_gate,
    give_parts,
    is_like,
    ours,
    value_of,
)
from . import gates

theirs, GATED = torch.ops.vllm_ir, ours.gated_halves.default
_SEEN = "scalemm_fused_for_vllm"


def _is_slice(node: Any, whole: Any, start: int, end: int) -> bool:
    if node.target is not aten.slice.Tensor or node.kwargs or len(node.args) != 4:
        return False
    source, axis, first, last = node.args
    return source is whole and axis in (1, -1) and (first, min(last, _width(whole))) == (start, end)


def _width(node: Any) -> Any:
    return value_of(node).shape[1]


def _find_gated(layer: Any) -> tuple[str, Any] | None:
    """The activation and the gated result, if nothing else reads the layer's two halves."""
    half = _width(layer) // 2
    ups = [user for user in layer.users if _is_slice(user, layer, half, 2 * half)]
    if len(ups) != 1:
        return None
    node = ups[0]
    while len(node.users) == 1 and (node is ups[0] or node.target is CONVERT):
        (node,) = node.users
    if node.target is MUL and value_of(node).dtype != value_of(layer).dtype and node.users:
        node = next(iter(node.users))
    found = find_gate(node) if isinstance(value_of(node), torch.Tensor) else None
    if not found or found[2] is not ups[0] or not _is_slice(found[1], layer, 0, half):
        return None
    steps = [node]
    for step in steps:
        steps += () if step is layer else step.all_input_nodes
    return (found[0], node) if all(set(step.users) <= set(steps) for step in steps[1:]) else None


def _fuse_gate(graph: Graph, layer: Any) -> None:
    if (found := _find_gated(layer)) is None:
        return
    (activation, result), (input, static_scale, inputs, *weight, bias, _) = found, layer.args
    key = value_of(weight[0]).shape, weight[3], inputs, activation
    if key not in gates.prepared:
        return
    format, (down, *others) = gates.prepared[key], result.users
    if format and (others or down.target is not LAYER or down.args[2] != format):
        return
    if format and (down.args[1] is None) != (static_scale is None):
        return
    # The next layer's static scale may be read only there.
    with graph.inserting_before(down if format else result):
        options = bias, value_of(layer).dtype, activation, format, format and down.args[1]
        product = call(graph, GATED, input, None, static_scale, inputs, False, *weight, *options)
        parts = [call(graph, operator.getitem, product, i) for i in range(2 if format else 1)]
    if format:
        give_parts(graph, down, *parts, down.args[1])
    else:
        result.replace_all_uses_with(parts[0])
        erase(graph, result)


def _find_norm(input: Any) -> tuple[Any, str, Any, Any, float] | None:
    """The norm's node, and the kind, the residual, the weight and the epsilon of its `Prologue`."""
    norm = input.args[0] if input.target is operator.getitem and input.args[1] == 0 else input
    if norm.target is theirs.rms_norm.default:
        kind, residual, (x, weight, epsilon, *width) = "rms_norm", None, norm.args
    elif norm.target is theirs.fused_add_rms_norm.default:
        kind, (x, residual, weight, epsilon, *width) = "add_rms_norm", norm.args
    else:
        return None
    like = value_of(x)
    fits = is_like(weight, like, like.shape[-1:]) and not any(width) and not norm.kwargs
    fits = fits and (residual is None or is_like(residual, like, like.shape))
    # vLLM's later passes look for a norm that follows an all-reduce.
    if not fits or like.dim() != 2 or "all_reduce" in str(x.target):
        return None
    return norm, kind, residual, weight, epsilon


def _fuse_norm(graph: Graph, layer: Any) -> None:
    input = layer.args[0]
    static_scale, format = layer.args[2:4] if layer.target is GATED else layer.args[1:3]
    by_row = format in FORMATS and (FORMATS[format].block_rows == 1 or static_scale is not None)
    found = _find_norm(input) if by_row and len(input.users) == 1 else None
    if found is None or (static_scale is not None and found[0] < static_scale):
        return
    norm, kind, *fields = found
    cast = CASTS[format]
    with graph.inserting_before(norm):
        arguments = norm.args[0], static_scale, format, cast.swizzled, kind, "none", *fields
        results = call(graph, ours.quantize_input.default, *arguments)
        total, data, scale, second = (call(graph, operator.getitem, results, i) for i in range(4))
    for user in list(norm.users):
        if user.target is operator.getitem and user.args[1] == 1:
            user.replace_all_uses_with(total)
            erase(graph, user)
    give_parts(graph, layer, data, scale, second if cast.global_scale else None)


def _fuse(match: Any, *_: Any, **__: Any) -> None:
    """Rewrites the whole graph at the first match, before the general pass takes any of it."""
    graph = match.graph
    if match.output_node().meta.get(_SEEN):
        return
    for step, kinds in (_fuse_gate, [LAYER]), (_fuse_norm, [LAYER, GATED]):
        for layer in [node for node in graph.nodes if node.target in kinds]:
            layer.meta[_SEEN] = True
            if not layer._erased:
                step(graph, layer)


_layer = pattern_matcher.CallFunctionVarArgs(LAYER)
pattern_matcher.register_graph_pattern(_layer, pass_dict=pass_patterns[0], prepend=True)(_fuse)
