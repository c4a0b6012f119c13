"""The expert layer for training, and what the one for inference shares with it."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._C import Error
from .._experts import check_routed
from .._tensor import QuantizedTensor
from ..ops import expert_training, experts, training
from ..ops.formats import type_name
from ..ops.routing import Gating
from . import parallel
from .linear import autocast_dtype

# As in transformers.
PROJECTIONS = "gate_up_proj", "down_proj"


def gating_of(options: dict[str, Any]) -> Gating:
    if unknown := sorted(options.keys() - set(Gating._fields)):
        raise Error(f"{unknown[0]} is no option of the gate; expected {', '.join(Gating._fields)}")
    gating = Gating(**options)
    gating.check()
    return gating


class Experts(torch.nn.Module):
    """The experts of `scalemm.moe`, with all their products quantised by `recipe`.

    The parameters are `gate_up_proj` [E, 2 * I, H] and `down_proj` [E, H, I], and with `bias`
    `gate_up_proj_bias` and `down_proj_bias`. `gating` takes these options of `moe`: activation,
    interleaved, limit, slope, offset and weighs_input. `from_quantized` is for inference.
    """

    # Its name in pickles.
    __module__ = "scalemm.nn"
    # The weights are [E, K, N], as in gpt-oss and Llama 4.
    _transposed = False
    # The subclass that `from_quantized` makes, which puts itself here.
    _for_inference: ClassVar[Callable[..., "Experts"]]

    gate_up_proj: Tensor
    down_proj: Tensor
    gate_up_proj_bias: Tensor | None
    down_proj_bias: Tensor | None

    def __init__(
        self,
        num_experts: int,
        hidden_size: int,
        intermediate_size: int,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        recipe: str = "mxfp8",
        fast_accum: bool = False,
        **gating: Any,
    ) -> None:
        super().__init__()
        if num_experts < 1:
            raise Error(f"num_experts is {num_experts}, but must be at least 1")
        experts.check_sizes(
            hidden_size, intermediate_size, training.recipe_of(recipe).weight.format
        )
        self._describe((num_experts, hidden_size, intermediate_size), gating_of(gating))
        self.recipe, self.fast_accum = recipe, fast_accum
        shapes = (2 * intermediate_size, hidden_size), (hidden_size, intermediate_size)

        def parameter(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.empty(num_experts, *shape, device=device, dtype=dtype))

        for name, (n, k) in zip(PROJECTIONS, shapes, strict=True):
            self.register_parameter(name, parameter(n, k))
            self.register_parameter(f"{name}_bias", parameter(n) if bias else None)
        self.reset_parameters()

    @staticmethod
    def from_quantized(
        gate_up: QuantizedTensor,
        down: QuantizedTensor,
        *,
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        input_format: str | None = None,
        gate_up_input_scale: Tensor | None = None,
        down_input_scale: Tensor | None = None,
        **gating: Any,
    ) -> "Experts":
        """A layer for inference that shares the tensors. `input_format` is `moe`'s `inputs`."""
        return Experts._for_inference(
            (gate_up, gate_up_bias, gate_up_input_scale),
            (down, down_bias, down_input_scale),
            input_format,
            gating_of(gating),
        )

    def _describe(self, sizes: tuple[int, int, int], gating: Gating) -> None:
        self.num_experts, self.hidden_size, self.intermediate_size = sizes
        # A plain tuple, which torch.load takes with weights_only.
        self._gating: tuple[Any, ...] = tuple(gating)

    @property
    def gating(self) -> Gating:
        return Gating(*self._gating)

    def reset_parameters(self) -> None:
        """As torch.nn.Linear does for each expert."""
        for name, k in zip(PROJECTIONS, (self.hidden_size, self.intermediate_size), strict=True):
            for parameter in getattr(self, name), getattr(self, f"{name}_bias"):
                if parameter is not None:
                    torch.nn.init.uniform_(parameter, -(k**-0.5), k**-0.5)

    def _weight_and_bias(self, name: str) -> tuple[Tensor, Tensor | None]:
        weight = getattr(self, name)
        if parallel.is_distributed(weight):
            raise Error(f"{name} is a DTensor, but only FSDP may shard experts; filter them out")
        type_name(name, weight.dtype)
        return weight.transpose(1, 2) if self._transposed else weight, getattr(self, f"{name}_bias")

    def _run(self, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        gate_up, down = (self._weight_and_bias(name) for name in PROJECTIONS)
        experts.check_tokens(x, ids, weights, self.hidden_size, down[0])
        options = self.gating, self.recipe, self.fast_accum
        return expert_training.train(x, ids, weights, gate_up, down, *options)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """The arguments are [T, H], [T, top_k] and [T, top_k], and are named as in transformers."""
        check_routed(hidden_states, top_k_index, top_k_weights)
        dtype = autocast_dtype(hidden_states.device)
        if dtype is None or not hidden_states.is_floating_point():
            return self._run(hidden_states, top_k_index, top_k_weights)
        # Under autocast too, transformers' experts give the type that they were given.
        return self._run(hidden_states.to(dtype), top_k_index, top_k_weights).to(
            hidden_states.dtype
        )

    def _settings(self) -> dict[str, Any]:
        return {"recipe": self.recipe}

    def extra_repr(self) -> str:
        names = "num_experts", "hidden_size", "intermediate_size"
        gating = self.gating._asdict().items()
        unusual = {key: value for key, value in gating if value != Gating._field_defaults[key]}
        fields = {name: getattr(self, name) for name in names} | self._settings() | unusual
        return ", ".join(f"{key}={value}" for key, value in fields.items())
