"""Which of a model's layers `convert` takes, and an account of the weights that it leaves."""

import collections
import logging
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .._C import Error
from .convert_experts import Found, holds_experts
from .experts import PROJECTIONS
from .linear import Linear
from .quantized import QuantizedLinear
from .quantized_experts import QuantizedExperts

Filter = Callable[[torch.nn.Module, str], bool]

# The share of a model's weights that is worth a warning, if it is left for one reason.
_LARGE = 0.01
_LOOKUPS = (torch.nn.Embedding, torch.nn.EmbeddingBag)


def is_conv1d(module: torch.nn.Module) -> bool:
    """transformers' linear layer for GPT-2, whose weight is transposed."""
    kind = type(module)
    return kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")


def _adapters(model: torch.nn.Module) -> set[torch.nn.Module]:
    """peft's, which are there to be trained and then merged."""
    return {
        adapter
        for layer in model.modules()
        for name, child in layer.named_children()
        if name in getattr(layer, "adapter_layer_names", ())
        for adapter in child.modules()
    }


def _reason(module: torch.nn.Module, weight: torch.Tensor) -> str:
    kind = type(module).__name__
    if isinstance(module, torch.nn.MultiheadAttention):
        return f"{kind} multiplies by its weights without calling a layer"
    if isinstance(module, torch.nn.Linear):
        return f"{kind} is a subclass of Linear, and may compute something else"
    if weight.dim() == 3 and "expert" in kind.lower():
        return f"{kind} holds its experts in one tensor, not in linear layers"
    return f"{kind} is not a linear layer"


def _is_wanted(filter: Filter | None, experts: torch.nn.Module, name: str) -> bool:
    try:
        return filter is None or filter(experts, name)
    except AttributeError as error:
        # A filter that was written for linear layers may read `weight` or `in_features`.
        raise Error(f"the filter cannot judge it: {error}") from None


class Survey:
    def __init__(
        self,
        model: torch.nn.Module,
        filter: Filter | None,
        inference: bool,
        check_experts: Callable[[Found], None],
    ) -> None:
        self.layers: dict[str, Any] = {}
        self.experts: dict[str, Found] = {}
        # By id, so that a tied weight counts once.
        self._sizes: dict[int, int] = {}
        self._left: dict[int, tuple[str, str]] = {}
        adapters = _adapters(model) if inference else set()
        for name, module in model.named_modules():
            if holds_experts(module) or isinstance(module, QuantizedExperts):
                parent = model.get_submodule(name.rpartition(".")[0])
                self._add_experts(name, module, parent, filter, check_experts)
                continue
            own = type(module) in (torch.nn.Linear, Linear) or is_conv1d(module)
            linear = own or isinstance(module, torch.nn.Linear)
            # The rest are left on purpose.
            wanted = not isinstance(module, _LOOKUPS) and module not in adapters
            wanted = wanted and (not linear or filter is None or filter(module, name))
            if own and wanted:
                self.layers[name] = module
            if isinstance(module, QuantizedLinear):
                self._sizes[id(module)] = module.in_features * module.out_features
                if wanted:
                    self._left[id(module)] = name, f"it is already converted, to {module.format}"
            for key, weight in module.named_parameters(name, recurse=False):
                if not torch.nn.parameter.is_lazy(weight) and weight.dim() > 1:
                    self._sizes[id(weight)] = weight.numel()
                    if wanted:
                        self._left[id(weight)] = key, _reason(module, weight)
        self._taken = {id(layer.weight) for layer in self.layers.values()}
        self._taken |= {id(found.module) for found in self.experts.values()}

    def _add_experts(
        self,
        name: str,
        module: Any,
        parent: torch.nn.Module,
        filter: Filter | None,
        check: Callable[[Found], None],
    ) -> None:
        """Experts that do not fit are left and reported, as is any module that is not linear."""
        quantized = isinstance(module, QuantizedExperts)
        weights = (
            [module.gate_up, module.down] if quantized else map(module.get_parameter, PROJECTIONS)
        )
        self._sizes[id(module)] = sum(weight.shape.numel() for weight in weights)
        try:
            if not _is_wanted(filter, module, name):
                return
            if quantized:
                raise Error(f"it is already converted, to {module.gate_up.format}")
            found = Found.of(module, parent)
            check(found)
            self.experts[name] = found
        except Error as error:
            self._left[id(module)] = name, f"{type(module).__name__} holds experts, but {error}"

    def _share(self, weights: Any) -> float:
        return sum(self._sizes.get(each, 0) for each in weights) / (sum(self._sizes.values()) or 1)

    def left(self) -> str:
        """A line for each reason that accounts for a large share."""
        groups, lines = collections.defaultdict(dict), []  # type: ignore[var-annotated]
        for key, (name, reason) in self._left.items():
            if key not in self._taken:
                groups[reason][key] = name
        for reason, names in groups.items():
            if (share := self._share(names)) >= _LARGE or "already" in reason:
                first, *others = names.values()
                more = f" and {len(others)} more" if others else ""
                lines.append(f"\n  {share:.1%} in {first or 'the layer'}{more}: {reason}")
        return "".join(lines)

    def report(self) -> None:
        layers = len(self.layers) + len(self.experts)
        count = f"{layers} layer" + "s" * (layers > 1)
        done = f"converted {count}, with {self._share(self._taken):.1%} of the model's weights"
        logging.getLogger("scalemm").info(done)
        if left := self.left():
            warnings.warn(f"scalemm {done}, and left:{left}", stacklevel=3)
