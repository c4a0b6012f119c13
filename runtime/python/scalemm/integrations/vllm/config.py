"""Chooses what runs each of vLLM's layers."""

import functools
from typing import Any

import torch
from vllm.model_executor.layers.attention import Attention, MLAAttention
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig
from vllm.model_executor.layers.quantization.kv_cache import BaseKVCacheMethod
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

from ..._C import Error
from . import METHOD, fusion  # noqa: F401
from .experts import ExpertsMethod
from .linear import LinearMethod, WideMethod
from .source import Source


class ScalemmConfig(QuantizationConfig):  # type: ignore[misc]
    """vLLM pickles it for its workers, each of which then opens the checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self._model = ""
        self._mappers: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "source"}

    def get_name(self) -> str:
        return METHOD

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16]

    @classmethod
    def get_min_capability(cls) -> int:
        return 90

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ScalemmConfig":
        return cls()

    def maybe_update_config(self, model_name: str, *_: Any, **__: Any) -> None:
        self._model = model_name

    def apply_vllm_mapper(self, hf_to_vllm_mapper: Any) -> None:
        self._mappers.append(hf_to_vllm_mapper)

    @functools.cached_property
    def source(self) -> Source:
        return Source(self._model, self._mappers)

    def _stored_names(self, prefix: str) -> list[str]:
        """The quantised layers that make up this one: all of them, or none."""
        names, (parent, _, word) = self.source.names, prefix.rpartition(".")
        fused = [f"{parent}.{part}" for part in self.packed_modules_mapping.get(word, ())]
        wanted = [prefix] if prefix in names else fused
        found = [names[name] for name in wanted if name in names]
        if found and len(found) < len(wanted):
            raise Error(
                f"vLLM fuses {', '.join(wanted)}, but only {', '.join(found)} is quantised; "
                "quantise all of them or none"
            )
        self.source.claim(found)
        return found

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        if isinstance(layer, (LinearBase, ParallelLMHead)):
            if names := self._stored_names(prefix):
                return LinearMethod(self.source, names)
            return WideMethod(self.source) if isinstance(layer, LinearBase) else None
        if isinstance(layer, RoutedExperts):
            for name, stored in self.source.names.items():
                if name.startswith(f"{prefix}."):
                    own = stored.rsplit(".", name.count(".") - prefix.count("."))[0]
                    return ExpertsMethod(self.source, layer, own)
        elif isinstance(layer, (Attention, MLAAttention)):
            return BaseKVCacheMethod(self) if self.source.has_cache_scales else None
        elif prefix in self.source.names:
            raise Error(
                f"{prefix} is quantised, but is {type(layer).__name__}, not a linear layer; leave "
                "it out when quantising"
            )
        return None
