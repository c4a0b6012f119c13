"""The checkpoint under vLLM's names.

vLLM's loader hands each stored tensor to the parameter of its name. Ours are empty: they only
confirm that the tensor arrives where it was expected, and unchanged. Each layer then reads its
share through `Checkpoint`, which knows every family's conventions.
"""

import pathlib
import re
from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch import Tensor
from vllm.config import get_current_vllm_config
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

from ..._C import Error
from ..stored import CACHE_SCALES, Stored
from .gates import ACTIVATIONS

# Of device memory, for the calls that warm a layer up. The cache has not been allocated yet.
WARMING_ROOM = 1 << 30
_OPTIONS = "inputs", "layout"
_ACTIVATION_KEYS = "hidden_activation", "hidden_act"
_BLOCK = re.compile(r".*?\.\d+\.")


def _check_settings(config: Any) -> dict[str, str]:
    offload = config.offload_config
    if offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size:
        raise Error("scalemm's layers cannot be offloaded by vLLM; leave the offload options out")
    options: dict[str, str] = config.additional_config.get("scalemm", {})
    if not isinstance(options, dict) or options.keys() - set(_OPTIONS):
        raise Error(
            f"--additional-config has {options!r} for scalemm, but must have an object whose "
            f"keys are among {', '.join(_OPTIONS)}"
        )
    return options


def _sample(tensor: Tensor) -> Tensor:
    """Enough rows to show that a model has permuted or rescaled it, without reading them all."""
    rows = tensor.reshape(-1) if tensor.dim() < 2 else tensor[:: len(tensor) // 64 | 1]
    return rows.cpu().contiguous().view(torch.uint8)


class Source:
    def __init__(self, model: str, mappers: list[Any]) -> None:
        config = get_current_vllm_config()
        options = _check_settings(config)
        drafts = config.speculative_config and config.speculative_config.draft_model_config
        revision = (drafts if drafts and drafts.model == model else config.model_config).revision
        if config.load_config.load_format not in ("auto", "hf", "safetensors"):
            raise Error(
                f"--load-format is {config.load_config.load_format}, but scalemm reads the "
                "checkpoint's safetensors itself; leave the option out"
            )
        loader = DefaultModelLoader(config.load_config)
        folder, files, _ = loader._prepare_weights(model, None, revision, False, None)
        if any(pathlib.Path(file).name.startswith("consolidated") for file in files):
            raise Error(
                f"vLLM would load {model} in Mistral's format, which scalemm does not serve; give "
                "--config-format hf --load-format hf"
            )
        self.stored, self._mappers = Stored(pathlib.Path(folder), **options), mappers
        if not self.stored.layers:
            raise Error(
                f"{model} has no quantised layer that scalemm knows; leave --quantization out, or "
                "quantise it with scalemm.from_pretrained(path, format).save_pretrained(folder)"
            )
        self.max_tokens: int = config.scheduler_config.max_num_batched_tokens
        # The activation that a compiled model may take as a product's epilogue.
        named = (getattr(config.model_config.hf_text_config, key, None) for key in _ACTIVATION_KEYS)
        self.gate = ACTIVATIONS.get(next(filter(None, named), ""))
        if not config.compilation_config.mode:
            self.gate = None
        self.has_cache_scales = any(key.endswith(CACHE_SCALES) for key in self.stored.keys())
        self._claimed: set[str] = set()
        self._checked = False
        self._names: dict[str, str] = {}
        self._mapped = -1

    def _rename(self, key: str) -> str | None:
        name: str | None = key
        for mapper in self._mappers:
            name = name and mapper._map_name(name)
        return name

    @property
    def names(self) -> dict[str, str]:
        """The checkpoint's name of each quantised layer, by vLLM's."""
        # A model that holds another adds that one's mapper when it gets there.
        if self._mapped != len(self._mappers):
            renamed = ((self._rename(f"{name}.weight"), name) for name in self.stored.layers)
            self._names = {new.removesuffix(".weight"): name for new, name in renamed if new}
            self._mapped = len(self._mappers)
        return self._names

    def claim(self, names: list[str]) -> None:
        self.stored.check(names)
        self._claimed.update(names)

    def check_claims(self) -> None:
        """A layer that vLLM builds without asking us would get the elements and not their scales.

        Whole blocks may be missing, as those of other pipeline stages are.
        """
        if self._checked:
            return
        self._checked = True
        if not self._claimed:
            raise Error(
                "vLLM's model has none of the checkpoint's quantised layers, such as "
                f"{next(iter(self.stored.layers))!r}; serve it without --quantization scalemm"
            )
        blocks = {found[0] for name in self._claimed if (found := _BLOCK.match(name))}
        for name in self.names.values():
            if name not in self._claimed and (found := _BLOCK.match(name)) and found[0] in blocks:
                raise Error(
                    f"{name!r} is quantised, but vLLM's model has no such layer that scalemm can "
                    "take over; leave it out when quantising"
                )

    def parts(self, name: str) -> Iterable[tuple[str, str]]:
        """The last word of vLLM's name for each of a layer's tensors, and its key."""
        for key in self.stored.parts[name]:
            if not key.endswith(CACHE_SCALES) and (renamed := self._rename(key)):
                yield renamed.rpartition(".")[2], key


class Receipt(torch.nn.Parameter):
    """Takes the stored tensors `keys`, in any order, and keeps only which are still to come."""

    def __new__(cls, source: Source, keys: list[str], dtype: torch.dtype) -> Self:
        self: Any = super().__new__(cls, torch.empty(0, dtype=dtype), requires_grad=False)
        self.stored, self.awaited = source.stored, list(keys)
        return self  # type: ignore[no-any-return]

    stored: Stored
    awaited: list[str]

    def _accept(self, tensor: Tensor, keys: list[str]) -> None:
        for key in keys:
            own = self.stored.tensor(key)
            same_form = own.dtype == tensor.dtype and own.squeeze().shape == tensor.squeeze().shape
            if same_form and torch.equal(_sample(own).flatten(), _sample(tensor).flatten()):
                return self.awaited.remove(key)
        raise Error(
            f"vLLM's model changes {(keys or ['a tensor'])[0]} as it loads it, which scalemm "
            "cannot follow; serve this model without --quantization scalemm"
        )

    def _receive(self, param: Any, loaded_weight: Tensor, *_: Any, **__: Any) -> bool:
        self._accept(loaded_weight, self.awaited)
        return True

    @property
    def weight_loader(self) -> Callable[..., bool]:
        return self._receive

    @weight_loader.setter
    def weight_loader(self, loader: Any) -> None:
        raise Error(
            f"vLLM's model shards {self.awaited[:1]} in a way of its own, which scalemm cannot "
            "follow; serve this model without --quantization scalemm"
        )


def drop_receipts(layer: torch.nn.Module) -> torch.device:
    """Returns their device."""
    receipts = {name: p for name, p in layer._parameters.items() if isinstance(p, Receipt)}
    for name, receipt in receipts.items():
        if receipt.awaited:
            raise Error(
                f"vLLM's model did not load {receipt.awaited[0]} into the layer of that name; "
                "serve this model without --quantization scalemm"
            )
        delattr(layer, name)
    return receipt.device
