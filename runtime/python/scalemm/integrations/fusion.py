"""Has torch.compile quantise an input once for all the layers that read it.

Where an RMSNorm, a gate or a gated product gives that input, one kernel does both.
"""

import operator
from typing import Any

import torch
from torch.fx import Node

from ..ops.formats import FORMATS, UNQUANTIZED
from ..ops.inference import CASTS
from ..ops.joined import can_quantize
from .graphs import (
    ADD,
    JOINED,
    LAYER,
    NORMS,
    RESHAPES,
    aten,
    call,
    find_gate,
    first_match,
    give_parts,
    is_like,
    origin_of,
    ours,
    reshaped,
    value_of,
)
from .joining import join_layers

_SEEN = "scalemm_fused"


def _find_prologue(node: Node) -> tuple[Node, tuple[Any, ...], Node | None] | None:
    """What it starts from, the fields of its `Prologue`, and the sum that it takes over."""
    like = value_of(node)
    if gate := find_gate(node):
        activation, x, up = gate
        return x, ("gate", activation, up, None, 0.0), None
    norm = first_match(NORMS, node)
    if not (
        norm
        and is_like(norm["weight"], like, like.shape[-1:])
        and list(norm["axes"] or ()) in ([-1], [like.dim() - 1])
        and isinstance(norm["epsilon"], float)
        and norm["epsilon"] >= 0
    ):
        return None
    x, rest = norm["x"], (norm["weight"], norm["epsilon"])
    adds = x.target is ADD and not x.kwargs and value_of(x).is_contiguous()
    if adds and norm["weight"] < x and all(is_like(t, like, like.shape) for t in x.args):
        return x.args[0], ("add_rms_norm", "none", x.args[1], *rest), x
    return x, ("rms_norm", "none", None, *rest), None


def _from_quantizer(graph: torch.fx.Graph, layers: list[Node], origin: Any) -> list[Any] | None:
    """The input's three tensors, unless the one layer does as well by itself."""
    input, static_scale, format = origin
    by_row = FORMATS[format].block_rows == 1 or static_scale is not None
    prologue = _find_prologue(input) if by_row else None
    if len(layers) == 1 and not prologue:
        return None
    source, fields, total = prologue or (input, ("none", "none", None, None, 0.0), None)
    if total and static_scale is not None and total < static_scale:
        source, fields, total = total, ("rms_norm", "none", None, *fields[3:]), None

    def rows(node: Any) -> Any:
        return node and call(graph, aten.reshape.default, node, [-1, value_of(node).shape[-1]])

    with graph.inserting_before(total or layers[0]):
        fields = CASTS[format].swizzled, *fields[:2], rows(fields[2]), *fields[3:]
        cast = call(graph, ours.quantize_input.default, rows(source), static_scale, format, *fields)
        flat, data, scale, second = (call(graph, operator.getitem, cast, i) for i in range(4))
        if total:
            total.replace_all_uses_with(reshaped(graph, flat, source))
    return [data, scale, second if CASTS[format].global_scale else None]


def _from_epilogue(graph: torch.fx.Graph, layers: list[Node], origin: Any) -> list[Any] | None:
    """The same, if a gated product that nothing else reads can write them."""
    input, static_scale, format = origin
    product = input.args[0] if input.target is operator.getitem else None
    if product is None or product.target is not JOINED:
        return None
    *arguments, taken, _ = product.args
    activation = arguments[-4]
    fits = can_quantize(arguments[3], format, static_scale is not None, value_of(input).shape[1])
    readers = [input]
    for node in readers:
        readers += node.users if node is input or node.target in RESHAPES else ()
    others = (node.target not in RESHAPES and node not in layers for node in readers[1:])
    if activation is None or taken is not None or not fits or any(others):
        return None
    # The static scale may be read only there. The old product is left with no reader.
    with graph.inserting_before(layers[0]):
        product = call(graph, JOINED, *arguments, format, static_scale)
        return [*(call(graph, operator.getitem, product, i) for i in range(2)), static_scale]


def _share_input(graph: torch.fx.Graph, layer: Node) -> None:
    origin = origin_of(layer)
    if origin is None or origin[2] in UNQUANTIZED:
        return
    kinds = (graph.find_nodes(op="call_function", target=kind) for kind in (LAYER, JOINED))
    layers = sorted(node for nodes in kinds for node in nodes if origin_of(node) == origin)
    parts = _from_epilogue(graph, layers, origin) or _from_quantizer(graph, layers, origin)
    if parts is None:
        return
    for layer in layers:
        give_parts(graph, layer, *parts)


def _fuse(match: Any, *_: Any, **__: Any) -> None:
    """Rewrites the whole graph at the first match, since each step makes nodes for the next."""
    graph = match.graph
    if match.output_node().meta.get(_SEEN):
        return

    def layers(*kinds: Any) -> list[Node]:
        nodes = (node for node in reversed(graph.nodes) if node.target in kinds)
        return [node for node in nodes if isinstance(value_of(node.args[0]).shape[1], int)]

    for step, kinds in (join_layers, [LAYER]), (_share_input, [LAYER]), (_share_input, [JOINED]):
        for layer in layers(*kinds):
            if not layer._erased:
                step(graph, layer)
    for layer in layers(LAYER, JOINED):
        layer.meta[_SEEN] = True


def install(post_grad: Any) -> None:
    from torch._inductor import pattern_matcher

    layer = pattern_matcher.CallFunctionVarArgs([LAYER, JOINED])
    pattern_matcher.register_graph_pattern(layer, pass_dict=post_grad.pass_patterns[0])(_fuse)
