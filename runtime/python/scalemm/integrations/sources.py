"""The state dict that `from_pretrained` hands to transformers, whose tensors are yet to be made."""

import contextlib
import copy
import functools
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from .._C import Error
from .._tensor import wrap
from ..nn import convert, packing
from ..nn.convert_experts import Found, holds_experts
from ..nn.experts import PROJECTIONS, Experts
from ..nn.quantized import QuantizedLinear
from ..nn.quantized_experts import QuantizedExperts
from ..nn.survey import Filter, is_conv1d
from ..ops.formats import FORMATS
from ..ops.operand import Operand
from ..ops.stack import build_stack, map_parts
from . import saved_experts
from .stacks import StoredExperts, words_of
from .stored import CACHE_SCALES, Stored
from .transformers import Settings

_EXPERT = re.compile(r"\.\d+\.\w+$")
_NOT_AS_IT_IS = (
    "the checkpoint does not hold {} as it is; filter it out, or load the model with transformers "
    "and call scalemm.convert"
)

Make = Callable[[torch.device], dict[str, Tensor]]


def _find_experts(model: Any, path: str) -> Found:
    return Found.of(model.get_submodule(path), model.get_submodule(path.rpartition(".")[0]))


class _Layer:
    """Makes a layer's state when its first tensor is asked for, and lets go of each in turn."""

    def __init__(self, make: Make) -> None:
        self._make, self._lock = make, threading.Lock()
        self._state: dict[str, Tensor] | None = None

    def take(self, name: str, device: torch.device, dtype: torch.dtype | None) -> Tensor:
        with self._lock:
            if self._state is None:
                self._state = self._make(device)
            return self._state.pop(name).to(device)


class _Lazy:
    """As much of a safetensors slice as transformers uses: `slice[...].to(device, dtype)`."""

    def __init__(self, read: Callable[[torch.device, Any], Tensor], type_name: str = "U8") -> None:
        self._read, self._type_name = read, type_name

    def get_dtype(self) -> str:
        return self._type_name

    def __getitem__(self, everything: Any) -> "_Lazy":
        return self

    def to(self, device: Any, dtype: torch.dtype | None) -> Tensor:
        return self._read(torch.device(device), dtype)


class State:
    """Converts the `outline`, a model on the meta device, and lists what will fill it."""

    def __init__(self, outline: Any, stored: Stored, key_mapping: dict[str, str] | None) -> None:
        self._outline, self._stored = outline, stored
        self._wide, self._dtype = outline.state_dict(), outline.dtype
        rules = get_model_conversion_mapping(outline, key_mapping)
        self._renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
        self._converters = [
            rule
            for rule in rules
            if not isinstance(rule, WeightRenaming)
            # This one changes only a tensor's strides.
            and {type(step).__name__ for step in rule.operations} != {"Force16BytesAlignment"}
        ]
        self._state: dict[str, _Lazy] = {}
        # The stored tensors that transformers reads as they are.
        self._plain = dict.fromkeys(stored.others)
        self._on_gpu = threading.Lock()

    def _rename(self, key: str, converted: bool = False) -> str:
        rules = self._renamings, self._converters if converted else []
        where = self._outline.base_model_prefix, self._wide
        name: str = rename_source_key(key, *rules, *where)[0]
        return key if name not in self._wide and key in self._wide else name

    def _is_converted(self, key: str) -> bool:
        """Whether transformers would stack, split or rearrange the tensor."""
        return rename_source_key(key, self._renamings, self._converters)[1] is not None

    def _add(self, path: str, make: Make, biases: bool = False) -> None:
        layer = _Layer(make)
        for name in self._outline.get_submodule(path).state_dict():
            if biases or not name.endswith("bias"):
                self._state[f"{path}.{name}"] = _Lazy(functools.partial(layer.take, name))

    def pass_on(self, keys: Iterable[str]) -> None:
        self._plain |= dict.fromkeys(keys)

    def _experts_of(self, target: str) -> str | None:
        """The path of the module, if that tensor of the model is a stack of experts."""
        path = target.rpartition(".")[0]
        return path if holds_experts(self._outline.get_submodule(path)) else None

    def take_layers(self) -> None:
        """The checkpoint's own quantised layers."""
        stored, paths, experts = self._stored, {}, {}
        for name, info in stored.layers.items():
            # Llama 4's rules know only of stacks, though tools store its experts one by one.
            prefix = _EXPERT.sub("", name)
            stack = self._rename(f"{prefix}.down_proj")
            key = name if info.experts or name in self._wide else f"{name}.weight"
            target = stack if prefix != name and stack in self._wide else self._rename(key, True)
            if target not in self._wide:
                # Such as a vision tower's, which transformers then reports or knows to skip.
                self.pass_on(stored.parts[name])
            elif path := self._experts_of(target):
                experts[prefix if prefix != name else name.rpartition(".")[0]] = path
            elif info.experts or self._is_converted(key):
                stored.check([name])
                raise Error(
                    f"{name!r} is quantised, but {type(self._outline).__name__} stacks or "
                    "rearranges it as it loads, which scalemm cannot follow"
                )
            else:
                paths[name] = target.rpartition(".")[0]
        stored.check(paths if paths or experts else stored.layers)
        if not paths and not experts:
            raise Error(
                f"{type(self._outline).__name__} has none of the checkpoint's quantised layers, "
                f"such as {next(iter(stored.layers))!r}; name them with key_mapping"
            )
        for name, path in paths.items():
            self._take_linear(name, path)
        for prefix, path in experts.items():
            self._take_experts(prefix, path)

    def _take_experts(self, prefix: str, path: str) -> None:
        try:
            found = _find_experts(self._outline, path)
        except Error as error:
            raise Error(f"cannot load the quantised experts {prefix!r}: {error}") from None
        stored = StoredExperts(self._stored, prefix, found.sizes)
        first = stored.read([0], found.gating, torch.device("cpu"), self._dtype)
        for name in (f"{name}_bias" for name in PROJECTIONS):
            bias, own = getattr(first, name), found.module._parameters.get(name)
            if own is not None if bias is None else own is None and bias.any():
                where = "the model's config" if bias is None else "the checkpoint"
                raise Error(f"only {where} gives {prefix!r} a {name}")
        (group,) = saved_experts.describe(first)
        list(saved_experts.prepare(self._outline, [group | {"layers": [path]}]))

        def make(device: torch.device) -> dict[str, Tensor]:
            layer = stored.read(range(found.sizes[0]), found.gating, device, self._dtype)
            return dict(layer.state_dict())

        self._add(path, make, biases=True)

    def _take_linear(self, name: str, path: str) -> None:
        module: Any = self._outline.get_submodule(path)
        if type(module) is not torch.nn.Linear and not is_conv1d(module):
            raise Error(
                f"{name!r} is quantised, but in the model it is {type(module).__name__}, not "
                "torch.nn.Linear; leave it out when quantising"
            )
        info = self._stored.layers[name]
        found = [info.out_features, info.in_features]
        if found != (expected := list(convert._extents(module))):
            raise Error(f"{name!r} is {found}, but the model's config asks for {expected}")
        # Only loading it tells all its settings. It is loaded again rather than kept in memory.
        layer = self._stored.load(name)
        # GPTQ's tools store zeros for a layer that has none.
        if module.bias is None and layer.bias is not None and layer.bias.any():
            raise Error(f"{name!r} has a bias, but the model's config gives that layer none")
        Settings.of(layer).apply(module)
        self._add(path, lambda device: self._stored.load(name).state_dict())
        kept = (f"{name}.bias",) * (module.bias is not None) + CACHE_SCALES
        self.pass_on(key for key in self._stored.parts[name] if key.endswith(kept))

    def quantize(self, weights: str, inputs: str | None, zero_points: bool, chosen: Filter) -> None:
        """The layers of a 16-bit checkpoint."""
        wide = copy.deepcopy(self._outline)
        convert.convert(
            self._outline, weights, inputs=inputs, filter=chosen, zero_points=zero_points
        )
        renamed = {self._rename(key): key for key in self._plain}
        keys = {name: key for name, key in renamed.items() if not self._is_converted(key)}
        for path, layer in self._outline.named_modules():
            if isinstance(layer, QuantizedExperts):
                self._add_wide_experts(path, _find_experts(wide, path), layer, renamed)
            if not isinstance(layer, QuantizedLinear):
                continue
            name = f"{path}.weight"
            key = keys.get(name) or keys.get(wide.all_tied_weights_keys.get(name))
            if key is None:
                raise Error(_NOT_AS_IT_IS.format(name))
            if name in keys and name not in wide.all_tied_weights_keys.values():
                del self._plain[key]
            arguments = key, wide.get_submodule(path), Settings.of(layer)
            self._add(path, functools.partial(self._quantize_linear, *arguments))

    def _add_wide_experts(self, path: str, found: Found, layer: Any, keys: dict[str, str]) -> None:
        words, count = words_of(path, keys, ".weight"), found.sizes[0]
        if words:
            names = [[f"{path}.{e}.{word}.weight" for word in words] for e in range(count)]
        else:
            names = [[f"{path}.{name}" for name in PROJECTIONS]]
        for name in itertools.chain(*names):
            if name not in keys or (not words and self._is_converted(keys[name])):
                raise Error(_NOT_AS_IT_IS.format(name))
            del self._plain[keys[name]]
        own = [[keys[name] for name in expert] for expert in names]
        format, swizzled, second, _ = layer._records["down_proj"]

        def matrix(device: torch.device, down: bool, expert: int) -> Operand:
            if words:
                parts = own[expert][2:] if down else own[expert][:2]
                values = torch.cat([self._stored.tensor(key) for key in parts])
            else:
                values = self._stored.slice(own[0][down])[expert]
                values = values.T if found.transposed else values
            with self._quantizing(device, format) as place:
                values = values.to(place, self._dtype)
                operand = packing.pack(values, format, 1, swizzled, second)
                del values
                return map_parts(lambda part: part.to(device), operand)

        def make(device: torch.device) -> dict[str, Tensor]:
            stacks = (
                build_stack(count, functools.partial(matrix, device, d)) for d in (False, True)
            )
            made = Experts.from_quantized(*(wrap(stack, self._dtype) for stack in stacks))
            sizes = made.num_experts, made.hidden_size, made.intermediate_size
            if sizes != found.sizes:
                raise Error(f"{path} has sizes {sizes}, but its config asks for {found.sizes}")
            return dict(made.state_dict())

        self._add(path, make)

    @contextlib.contextmanager
    def _quantizing(self, device: torch.device, format: str) -> Iterator[torch.device]:
        """Where. transformers reads with several threads, but a GPU should hold one wide weight."""
        on_host = device.type == "cpu" or FORMATS[format].integer
        with contextlib.nullcontext() if on_host else self._on_gpu:
            yield torch.device("cpu") if on_host else device

    def _quantize_linear(
        self, key: str, outline: Any, settings: Settings, device: torch.device
    ) -> dict[str, Tensor]:
        values, module = self._stored.tensor(key), copy.deepcopy(outline)
        if values.shape != module.weight.shape:
            raise Error(
                f"{key} is {list(values.shape)}, but the model's config asks for "
                f"{list(module.weight.shape)}"
            )
        with self._quantizing(device, settings.weights) as place:
            values = values.to(place, self._dtype)
            module.weight, module.bias = torch.nn.Parameter(values, requires_grad=False), None
            del values
            settings.apply(module)
            return dict(module.state_dict())

    def finish(self) -> dict[str, _Lazy]:
        """Under the model's names, since transformers does not cast a tensor that it renames."""
        for key in self._plain:
            read = functools.partial(self._read, key, self._is_converted(key))
            name = key if self._is_converted(key) else self._rename(key)
            self._state.setdefault(name, _Lazy(read, self._stored.slice(key).get_dtype()))
        return self._state

    def _read(self, key: str, converted: bool, device: torch.device, dtype: Any) -> Tensor:
        tensor = self._stored.tensor(key)
        if converted and dtype is None and tensor.is_floating_point():
            dtype = self._dtype
        # A copy, since the file need not align it.
        return tensor.to(device, dtype, copy=True)
