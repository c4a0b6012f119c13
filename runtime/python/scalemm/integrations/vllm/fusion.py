"""Has one kernel normalise and quantise a layer's input, where vLLM traces its own RMSNorm."""

import operator
from typing import Any

import torch
import vllm.ir.ops  # noqa: F401
from torch._inductor import pattern_matcher
from torch._inductor.fx_passes.post_grad import pass_patterns

from ...ops.formats import FORMATS
from ...ops.inference import CASTS
from ..fusion import _call, _is_like, _value

ours, theirs = torch.ops.scalemm, torch.ops.vllm_ir


def _find_norm(input: Any) -> tuple[Any, str, Any, Any, float] | None:
    """The norm's node, and the kind, the residual, the weight and the epsilon of its `Prologue`."""
    norm = input.args[0] if input.target is operator.getitem and input.args[1] == 0 else input
    if norm.target is theirs.rms_norm.default:
        kind, residual, (x, weight, epsilon, *width) = "rms_norm", None, norm.args
    elif norm.target is theirs.fused_add_rms_norm.default:
        kind, (x, residual, weight, epsilon, *width) = "add_rms_norm", norm.args
    else:
        return None
    like = _value(x)
    fits = _is_like(weight, like, like.shape[-1:]) and not any(width) and not norm.kwargs
    fits = fits and (residual is None or _is_like(residual, like, like.shape))
    # vLLM's later passes look for a norm that follows an all-reduce.
    if not fits or like.dim() != 2 or "all_reduce" in str(x.target):
        return None
    return norm, kind, residual, weight, epsilon


def _fuse(match: Any, *_: Any, **__: Any) -> None:
    graph, layer = match.graph, match.output_node()
    input, static_scale, format, *weight, bias, fast_accum = layer.args
    by_row = format in FORMATS and (FORMATS[format].block_rows == 1 or static_scale is not None)
    found = _find_norm(input) if by_row and len(input.users) == 1 else None
    if found is None or (static_scale is not None and found[0] < static_scale):
        return
    norm, kind, *fields = found
    cast = CASTS[format]
    with graph.inserting_before(norm):
        arguments = norm.args[0], static_scale, format, cast.swizzled, kind, "none", *fields
        results = _call(graph, ours.quantize_input.default, *arguments)
        total, data, scale, second = (_call(graph, operator.getitem, results, i) for i in range(4))
    for user in list(norm.users):
        if user.target is operator.getitem and user.args[1] == 1:
            user.replace_all_uses_with(total)
    a = data, scale, second if cast.global_scale else None, format, cast.swizzled
    with graph.inserting_before(layer):
        options = bias, None, _value(layer).dtype, fast_accum
        layer.replace_all_uses_with(_call(graph, ours.gemm.default, *a, *weight, *options))
    graph.erase_node(layer)


_layer = pattern_matcher.CallFunctionVarArgs(ours.quantized_linear.default)
pattern_matcher.register_graph_pattern(_layer, pass_dict=pass_patterns[0])(_fuse)
