"""Reading and extending Inductor's graph.

It has no mutation at this stage, so one node always stands for the same values.
"""

import math
from typing import Any

import torch
from torch.fx import Node

from ..ops import inference, inputs, joined  # noqa: F401  (they define the operators)

aten, ours = torch.ops.aten, torch.ops.scalemm
LAYER, JOINED = ours.quantized_linear.default, ours.joined_linear.default
CONVERT = torch.ops.prims.convert_element_type.default
RESHAPES = aten.view.default, aten.reshape.default
ADD, MUL = aten.add.Tensor, aten.mul.Tensor

# A pattern is (operator, arguments...). A string names what stands there.
_SQUARES = aten.mean.dim, (aten.pow.Tensor_Scalar, "x", 2), "axes", True
NORMS = [
    (MUL, "weight", (MUL, "x", (aten.rsqrt.default, (add, _SQUARES, "epsilon"))))
    for add in (ADD, aten.add.Scalar)
]
_CUBES = (MUL, (MUL, "x", "x"), "x"), (aten.pow.Tensor_Scalar, "x", 3)


def _gelu(function: Any, argument: Any, factor: float) -> Any:
    return MUL, (MUL, "x", 0.5), (ADD, (function, (MUL, argument, factor)), 1)


_ACTIVATIONS = {
    "silu": [
        (aten.div.Tensor, "x", (ADD, (aten.exp.default, (aten.neg.default, "x")), 1)),
        (MUL, "x", (aten.sigmoid.default, "x")),
    ],
    "gelu": [_gelu(aten.erf.default, "x", math.sqrt(0.5))],
    "gelu_tanh": [
        _gelu(aten.tanh.default, (ADD, "x", (MUL, cube, 0.044715)), math.sqrt(2 / math.pi))
        for cube in _CUBES
    ],
    "relu": [(aten.relu.default, "x")],
}


def value_of(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else None


def is_like(node: Any, like: Any, shape: Any) -> bool:
    # Symbolic sizes are compared as written, which adds no guard.
    value = value_of(node)
    return (
        isinstance(value, torch.Tensor)
        and (value.dtype, value.device) == (like.dtype, like.device)
        and str(value.shape) == str(shape)
    )


def _unconverted(node: Any, dtype: torch.dtype, leaf: bool) -> Any:
    """Looks past conversions to f32 and, as Inductor does within a kernel, back to `dtype`."""
    while isinstance(node, Node) and node.target is CONVERT:
        source: Any = node.args[0]
        kinds = value_of(source).dtype, value_of(node).dtype
        if kinds != (dtype, torch.float32) and (leaf or kinds != (torch.float32, dtype)):
            break
        node = source
    return node


def _match(pattern: Any, node: Any, found: dict[str, Any], dtype: torch.dtype) -> Any:
    """`found` with the pattern's names, or None."""
    node = _unconverted(node, dtype, isinstance(pattern, str))
    if isinstance(pattern, str):
        return found | {pattern: node} if found.get(pattern, node) == node else None
    if isinstance(pattern, float):
        return found if isinstance(node, float) and math.isclose(pattern, node) else None
    if not isinstance(pattern, tuple):
        return found if pattern == node else None
    target, *parts = pattern
    if not isinstance(node, Node) or node.target is not target or node.kwargs:
        return None
    for arguments in [node.args, node.args[::-1]] if target is MUL else [node.args]:
        so_far = found if len(arguments) == len(parts) else None
        for part, argument in zip(parts, arguments, strict=False):
            so_far = None if so_far is None else _match(part, argument, so_far, dtype)
        if so_far is not None:
            return so_far
    return None


def first_match(patterns: list[Any], node: Node) -> Any:
    like = value_of(node)
    for pattern in patterns:
        found = _match(pattern, node, {}, like.dtype)
        if found and is_like(found["x"], like, like.shape):
            return found
    return None


def find_gate(node: Node) -> tuple[str, Node, Node] | None:
    """The activation, x and up, if the node is activation(x) * up."""
    like = value_of(node)
    for name, forms in _ACTIVATIONS.items():
        found = first_match([(MUL, form, "up") for form in forms], node)
        if found and is_like(found["up"], like, like.shape):
            return name, found["x"], found["up"]
    return None


def call(graph: torch.fx.Graph, target: Any, *arguments: Any) -> Node:
    node = graph.call_function(target, arguments)
    values: Any = torch.fx.node.map_arg(arguments, value_of)
    with torch._guards.detect_fake_mode(values):  # type: ignore[union-attr]
        node.meta["val"] = target(*values)
    return node


def erase(graph: torch.fx.Graph, node: Node) -> None:
    """With the steps that only it read, which could otherwise be taken for readers."""
    unread = [node]
    while unread:
        node = unread.pop()
        if node.op == "call_function" and not (node._erased or node.users or node.is_impure()):
            unread += node.all_input_nodes
            graph.erase_node(node)


def give_parts(graph: torch.fx.Graph, layer: Any, *parts: Any) -> None:
    """Replaces the layer with its product, of an input that has those quantised parts."""
    if layer.target is LAYER:
        format, *weight, bias, fast_accum = layer.args[2:]
        target, rest = ours.gemm.default, (*weight, bias, None, value_of(layer).dtype, fast_accum)
    else:
        # Joined and gated products take a quantised input themselves.
        format, target, rest = layer.args[3], layer.target, layer.args[5:]
    with graph.inserting_before(layer):
        product = call(graph, target, *parts, format, inference.CASTS[format].swizzled, *rest)
    layer.replace_all_uses_with(product)
    erase(graph, layer)


def reshaped(graph: torch.fx.Graph, node: Node, like: Node) -> Node:
    """`like` must come earlier in the graph."""
    sizes = [
        size if isinstance(size, int) else call(graph, aten.sym_size.int, like, axis)
        for axis, size in enumerate(value_of(like).shape)
    ]
    return call(graph, aten.reshape.default, node, sizes)


def unreshaped(node: Any) -> Any:
    """Looks past reshapes that keep the rows whole."""
    k = str(value_of(node).shape[-1:])
    while node.target in RESHAPES and str(value_of(node.args[0]).shape[-1:]) == k:
        node = node.args[0]
    return node


def origin_of(layer: Node) -> tuple[Any, ...] | None:
    """What decides the layer's quantised input: its values, static scale and format."""
    if layer.target is LAYER:
        return unreshaped(layer.args[0]), *layer.args[1:3]
    return (unreshaped(layer.args[0]), *layer.args[2:4]) if layer.args[1] is None else None
