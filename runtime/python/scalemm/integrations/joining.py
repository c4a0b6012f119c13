"""Has torch.compile make one product of layers that read one input and lie side by side."""

import operator
from typing import Any

import torch
from torch.fx import Node

from ..ops.formats import FORMATS
from ..ops.joined import can_gate, ends_on_blocks, stack
from .graphs import (
    CONVERT,
    JOINED,
    LAYER,
    MUL,
    RESHAPES,
    aten,
    call,
    erase,
    find_gate,
    origin_of,
    unreshaped,
    value_of,
)

# The places of a layer's elements, scales, second scales and bias among its arguments.
_PARTS = 3, 4, 5, 8
_VIEWS = *RESHAPES, aten.view.dtype


def _views(node: Any) -> list[Node] | None:
    """The steps from one of the graph's inputs to the node, if they only view it."""
    steps: list[Node] = []
    while node is not None and node.op != "placeholder":
        if node.op != "get_attr" and (node.target not in _VIEWS or len(node.all_input_nodes) > 1):
            return None
        steps.insert(0, node)
        node = node.args[0] if node.args else None
    return steps


def _kind(layer: Any) -> tuple[Any, ...] | None:
    parts = [layer.args[place] for place in _PARTS]
    weight = value_of(parts[0])
    if any(_views(part) is None for part in parts):
        return None
    if not all(isinstance(size, int) for size in (*weight.shape, weight.storage_offset())):
        return None
    types = [part and value_of(part).dtype for part in parts]
    return weight.untyped_storage()._cdata, origin_of(layer), types, layer.args[6:8], layer.args[9]


def _find_gated(gate: Node, up: Node) -> tuple[str, Node] | None:
    """The activation and the gated result, if nothing else reads the two layers."""
    node = up
    while node.target is not MUL:
        if len(node.users) != 1 or (node is not up and node.target not in (*RESHAPES, CONVERT)):
            return None
        (node,) = node.users
    # Conversions that `find_gate` looks past may still follow.
    if value_of(node).dtype != value_of(up).dtype and len(node.users) == 1:
        (node,) = node.users
    found = find_gate(node)
    if not found or (unreshaped(found[1]), unreshaped(found[2])) != (gate, up):
        return None
    steps = [node]
    for step in steps:
        # A reshape also reads symbolic sizes, which any node may share.
        sources = () if step in (gate, up) else step.all_input_nodes
        steps += (source for source in sources if isinstance(value_of(source), torch.Tensor))
    return (found[0], node) if all(set(step.users) <= set(steps) for step in steps[1:]) else None


def join_layers(graph: torch.fx.Graph, layer: Any) -> None:
    if (kind := _kind(layer)) is None:
        return
    candidates: list[Any] = graph.find_nodes(op="call_function", target=LAYER)
    layers = [each for each in candidates if origin_of(each) == kind[1] and _kind(each) == kind]
    layers.sort(key=lambda each: value_of(each.args[3]).storage_offset())
    weights = [value_of(each.args[3]) for each in layers]
    rows, (format, swizzled) = [len(weight) for weight in weights], layer.args[6:8]
    if len(layers) < 2 or stack(weights) is None or not ends_on_blocks(format, swizzled, rows):
        return
    first = min(layers)
    parts = [[each.args[place] for each in layers if each.args[place]] for place in _PARTS]
    for step in (step for nodes in parts for node in nodes for step in _views(node) or ()):
        if step > first:
            first.prepend(step)
    input, static_scale, input_format = first.args[:3]
    known = FORMATS[format]
    scale_dtype = value_of(parts[1][0]).dtype if known.integer else torch.float32
    a = input, None, static_scale, input_format, False
    b = *parts, format, swizzled, scale_dtype
    gated = _find_gated(*layers) if can_gate(rows) else None
    gate = gated and gated[0], None, 1.0, 0.0
    with graph.inserting_before(first):
        options = value_of(layer).dtype, layer.args[9], *gate, None, None
        whole = call(graph, operator.getitem, call(graph, JOINED, *a, *b, *options), 0)
    if gated:
        # The up projection's own reshapes give the result its shape.
        node, shaped = gated[1], find_gate(gated[1])
        assert shaped
        node.replace_all_uses_with(shaped[2])
        erase(graph, node)
        if not layers[1]._erased:
            layers[1].replace_all_uses_with(whole)
            erase(graph, layers[1])
        return
    start = 0
    for each, count in zip(layers, rows, strict=True):
        with graph.inserting_before(each):
            columns = call(graph, aten.slice.Tensor, whole, 1, start, start + count)
            # It has the strides that it had. Inductor copies only for a reader that needs them.
            each.replace_all_uses_with(call(graph, aten.clone.default, columns))
        erase(graph, each)
        start += count
