"""The product of vLLM's fused gate and up projections, with the gate as its epilogue."""

from typing import Any

import torch

from ...ops import joined
from ...ops.cast import allocate, as_results
from ...ops.inference import cast_of
from ...ops.routing import Gating
from .. import warming

# By the names in transformers' configs.
ACTIVATIONS = {"silu": "silu", "gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh"}

# Only what has been warmed is fused, so that nothing compiles while serving. For a weight's shape
# and format, the input's format and an activation, this has the format of the result.
prepared: dict[tuple[Any, ...], str | None] = {}


def _forward(*arguments: Any) -> Any:
    input, weight = arguments[:5], arguments[5:10]
    bias, dtype, activation, format, static_scale = arguments[10:]
    options = bias, dtype, False, Gating(activation), format, static_scale
    found = joined.product(*input, *weight, weight[1].dtype, *options)
    return as_results(input[0], *((found, None) if format is None else found))


gated_op = torch.library.custom_op(
    "scalemm::gated_halves",
    _forward,
    mutates_args=(),
    schema=(
        "(Tensor input, Tensor? input_scale, Tensor? input_second, str input_format, "
        "bool input_swizzled, Tensor weight, Tensor weight_scale, Tensor? weight_second, "
        "str weight_format, bool weight_swizzled, Tensor? bias, ScalarType dtype, str activation, "
        "str? output_format, Tensor? output_scale) -> (Tensor, Tensor)"
    ),
)


@gated_op.register_fake
def _(*arguments: Any) -> Any:
    input, weight, (dtype, _, format, static_scale) = arguments[0], arguments[5], arguments[11:]
    result = input.new_empty((input.shape[0], weight.shape[0] // 2), dtype=dtype)
    if format is None:
        return as_results(result, result, None)
    return as_results(result, *allocate(cast_of(format, static_scale), result, *result.shape)[:2])


def prepare(layer: Any, activation: str) -> list[warming.Step]:
    """The step that warms an inference layer's gated product, if it can have one."""
    weight, static_scale, inputs = layer._operand(), layer.input_scale, layer.input_format
    halves = [len(weight.data) // 2] * 2
    on_blocks = joined.ends_on_blocks(weight.format, weight.swizzled, halves)
    if not (joined.can_gate(halves) and on_blocks):
        return []
    # The next layer most likely takes its input in the same format.
    quantizes = joined.can_quantize(inputs, inputs, static_scale is not None, halves[0])
    format = prepared[weight.data.shape, weight.format, inputs, activation] = (
        inputs if quantizes else None
    )
    plain = warming.linear_step(layer)

    def run(tokens: int) -> None:
        x = torch.zeros(tokens, layer.in_features, dtype=layer._wide, device=plain.device)
        options = layer.bias, x.dtype, activation, format, static_scale if quantizes else None
        _forward(x, None, static_scale, inputs, False, *weight, *options)

    return [plain._replace(kind=(plain.kind, activation), run=run)]
