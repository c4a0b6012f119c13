"""Recognises transformers' modules of experts, and converts them where they stand."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Error
from .._tensor import QuantizedTensor, wrap
from ..ops import experts, training
from ..ops.device import backend_of
from ..ops.formats import FORMATS, type_name
from ..ops.routing import Gating
from ..ops.stack import quantize_stack
from . import hooks, packing
from .experts import PROJECTIONS, Experts
from .gated_mlp import activation_of
from .quantized_experts import QuantizedExperts


def _class_name(module: object) -> str:
    """Only of transformers' own classes, since a subclass may compute something else."""
    kind = type(module)
    return kind.__name__ if kind.__module__.startswith("transformers.") else ""


def _activation(module: Any) -> str:
    function = getattr(module, "act_fn", None)
    if (activation := activation_of(function)) is None:
        raise Error(f"its activation is {type(function).__name__}, but must be SiLU, GELU or ReLU")
    return activation


def _gating(module: Any) -> Gating:
    name = _class_name(module)
    if isinstance(module, Experts):
        return module.gating
    if name == "GptOssExperts":
        return Gating("silu", True, float(module.limit), float(module.alpha), 1.0)
    if name == "DeepseekV4Experts":
        return Gating(_activation(module), limit=float(module.limit))
    if name == "Llama4TextExperts":
        return Gating(_activation(module), weighs_input=True)
    # transformers itself computes any module with this gate from its tensors alone.
    gate = getattr(getattr(module, "_apply_gate", None), "__name__", None)
    if not name or gate != "_default_apply_gate":
        raise Error("its gate is not one that scalemm knows")
    return Gating(_activation(module))


def holds_experts(module: torch.nn.Module) -> bool:
    weights = [module._parameters.get(name) for name in PROJECTIONS]
    return all(
        weight is not None and not torch.nn.parameter.is_lazy(weight) and weight.dim() == 3
        for weight in weights
    )


class Found(NamedTuple):
    """A module of experts that can be converted."""

    module: Any
    sizes: tuple[int, int, int]
    gating: Gating
    # Whether the weights are [E, K, N].
    transposed: bool
    # Llama 4's block, which has to route the tokens.
    block: Any

    @staticmethod
    def of(module: Any, parent: Any) -> "Found":
        """Raises the reason if it cannot."""
        gating, llama = _gating(module), _class_name(module) == "Llama4TextExperts"
        if llama and _class_name(parent) != "Llama4TextMoe":
            raise Error("it is given no routing; convert the Llama4TextMoe that holds it")
        hooks.check(parent if llama else module)
        hooks.check(module)
        if hooks.offloader(module):
            raise Error("it is offloaded; convert it first")
        for name, parameter in module.named_parameters():
            if name.removesuffix("_bias") not in PROJECTIONS:
                raise Error(f"it has the unknown parameter {name}")
            if type(parameter) is not torch.nn.Parameter:
                raise Error(f"{name} is {type(parameter).__name__}, but must be a plain parameter")
            type_name(name, parameter.dtype)
        key = "_transposed" if isinstance(module, Experts) else "is_transposed"
        transposed = llama or getattr(module, key, False)
        gate_up, down = (getattr(module, name) for name in PROJECTIONS)
        gate_up, down = (gate_up.mT, down.mT) if transposed else (gate_up, down)
        count, hidden, intermediate = down.shape
        if gate_up.shape != (count, 2 * intermediate, hidden) or count == 0:
            raise Error(f"its weights of {list(gate_up.shape)} and {list(down.shape)} do not match")
        sizes = count, hidden, intermediate
        return Found(module, sizes, gating, transposed, parent if llama else None)

    def check(self, weights: str | None, inputs: str | None, recipe: str | None) -> None:
        if weights is None or inputs is None:
            weights = inputs = training.recipe_of(str(recipe)).weight.format
        elif (device := self.module.down_proj.device).type not in ("meta", "cpu"):
            backend_of(device)
        experts.check_sizes(*self.sizes[1:], weights, inputs)

    def _become(self, kind: type[Experts]) -> None:
        hooks.change_class(self.module, kind)
        if self.block is not None:
            # Only here, since it imports transformers.
            from .llama4 import RoutedLlama4TextMoe

            hooks.change_class(self.block, RoutedLlama4TextMoe)

    def hold(
        self,
        gate_up: QuantizedTensor,
        down: QuantizedTensor,
        inputs: str | None,
        input_scales: tuple[Tensor | None, Tensor | None] = (None, None),
    ) -> None:
        """Puts weights of [E, N, K] in the place of the module's own. It keeps its biases."""
        module = self.module
        biases = [module._parameters.get(f"{name}_bias") for name in PROJECTIONS]
        given = (gate_up, biases[0], input_scales[0]), (down, biases[1], input_scales[1])
        # So that a refusal leaves the module as it was.
        QuantizedExperts(*given, inputs, self.gating)
        for name in PROJECTIONS:
            delattr(module, name)
            vars(module).pop(f"{name}_bias", None)
        self._become(QuantizedExperts)
        module._transposed = False
        module._hold(*given, inputs, self.gating)

    def quantize(self, weights: str, inputs: str, second: bool) -> None:
        """`second` asks for global scales, or zero points."""

        def pack(name: str) -> QuantizedTensor:
            source, swizzled = getattr(self.module, name).detach(), FORMATS[weights].narrow
            stack = quantize_stack(
                source.mT if self.transposed else source,
                lambda matrix: packing.pack(matrix, weights, 1, swizzled, second),
            )
            return wrap(stack, source.dtype)

        self.hold(pack("gate_up_proj"), pack("down_proj"), inputs)

    def train(self, recipe: str, fast_accum: bool) -> None:
        module = self.module
        for name in PROJECTIONS:
            if not hasattr(module, f"{name}_bias"):
                module.register_parameter(f"{name}_bias", None)
        self._become(Experts)
        module._describe(self.sizes, self.gating)
        module._transposed, module.recipe, module.fast_accum = self.transposed, recipe, fast_accum
