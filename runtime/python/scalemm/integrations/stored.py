"""A model's folder, as both transformers and vLLM are served from it."""

import collections
import json
import pathlib
from collections.abc import Iterable
from typing import Any

import safetensors
import torch

from .._C import Error
from .._checkpoint import Checkpoint
from ..nn.linear import Linear
from ..ops.formats import FORMATS
from ..ops.inference import choose_input

# They lie beside a layer's tensors, but are attention's.
CACHE_SCALES = ".q_scale", ".k_scale", ".v_scale", ".kv_scale", ".prob_scale"


def weight_files(folder: pathlib.Path) -> list[pathlib.Path]:
    """By transformers' names, since some folders also hold the model under Mistral's."""
    if (index := folder / "model.safetensors.index.json").is_file():
        names = set(json.loads(index.read_bytes())["weight_map"].values())
        return [folder / name for name in sorted(names)]
    if (file := folder / "model.safetensors").is_file():
        return [file]
    raise Error(
        f"{folder} has neither model.safetensors nor model.safetensors.index.json; save the model "
        "with transformers' save_pretrained"
    )


class Stored:
    """`inputs` takes the place of the activation format that the checkpoint declares."""

    def __init__(
        self, folder: pathlib.Path, inputs: str | None = None, layout: str | None = None
    ) -> None:
        self.files, self._inputs = weight_files(folder), inputs
        index = folder / "model.safetensors.index.json"
        self._checkpoint = Checkpoint(index if index.is_file() else self.files[0], layout)
        self.layers = {info.name: info for info in self._checkpoint.layers()}
        self._homes: dict[str, Any] = {}
        for file in self.files:
            opened: Any = safetensors.safe_open(file, "pt")  # type: ignore[no-untyped-call]
            self._homes |= dict.fromkeys(opened.keys(), opened)
        # The tensors of each quantised layer, and all the others.
        self.parts: dict[str, list[str]] = collections.defaultdict(list)
        self.others: list[str] = []
        for key in self._homes:
            owner = self._owner(key)
            (self.parts[owner] if owner else self.others).append(key)

    def _owner(self, key: str) -> str | None:
        ends = (end for end, letter in enumerate(key + ".") if letter in "._")
        for end in sorted(ends, reverse=True):
            # Only stacked experts join their parts' names with an underscore.
            if (info := self.layers.get(key[:end])) and (key[end:][:1] != "_" or info.experts):
                return info.name
        return None

    def keys(self) -> Iterable[str]:
        return self._homes.keys()

    def tensor(self, key: str) -> torch.Tensor:
        tensor: torch.Tensor = self._homes[key].get_tensor(key)
        return tensor

    def slice(self, key: str) -> Any:
        return self._homes[key].get_slice(key)

    def check(self, names: Iterable[str]) -> None:
        refused = [self.layers[name] for name in names if self.layers[name].refusal]
        if refused:
            more = f", nor {len(refused) - 1} more" * (len(refused) > 1)
            raise Error(f"scalemm cannot load {refused[0].name!r}{more}: {refused[0].refusal}")

    def load(self, name: str, expert: int | None = None) -> Any:
        """An inference layer on the CPU."""
        layer: Any = self._checkpoint.load(name, expert)
        if self._inputs is None:
            return layer
        inputs = choose_input(FORMATS[layer.format].name, self._inputs, static=False)
        if inputs == layer.input_format:
            return layer
        # A static scale was calibrated for the other format.
        order = layer._buffers.get("input_order")
        weight = layer.quantized_weight
        return Linear.from_quantized(weight, layer.bias, input_format=inputs, input_order=order)
