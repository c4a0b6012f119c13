"""transformers: saving a converted model, loading it back, and resizing its output layer."""

import collections
import contextlib
import functools
import json
import pathlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import safetensors
import torch
import transformers
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._C import Error
from ..nn import convert, hooks
from ..nn.holder import STATE
from ..nn.linear import Linear
from ..nn.parents import join_transformers
from ..nn.quantized import QuantizedLinear, find_state
from ..nn.quantized_experts import QuantizedExperts
from ..nn.survey import is_conv1d
from ..nn.weight import Weight
from ..ops.formats import DTYPES, WIDE_TYPES, format_of
from ..ops.inference import choose_input
from . import saved_experts

METHOD, VERSION = "scalemm", 1
# transformers skips a method that it does not know, and would run the elements without their
# scales. But it refuses this as the name of the weights' file, and quotes it.
_GUARD = "transformers_weights", "this model is quantised: import scalemm before loading it"


class Settings(NamedTuple):
    """What makes an inference layer, apart from its tensors."""

    weights: str
    inputs: str
    fast_accum: bool
    global_scale: bool
    input_scale: bool
    # These are INT4's.
    zero_points: bool = False
    scale_type: str | None = None
    input_order: bool = False

    @staticmethod
    def of(layer: QuantizedLinear) -> "Settings":
        def has(name: str) -> bool:
            return layer._buffers.get(name) is not None

        return Settings(
            layer.format,
            layer.input_format,
            bool(layer.fast_accum),
            has("weight_global_scale"),
            has("input_scale"),
            has("weight_zero"),
            WIDE_TYPES[layer._scale_dtype] if format_of(layer.format).integer else None,
            has("input_order"),
        )

    def apply(self, module: Any) -> None:
        weights, like = format_of(self.weights).name, module.weight
        inputs = choose_input(weights, self.inputs, self.input_scale)
        scale = like.new_ones((), dtype=torch.float32) if self.input_scale else None
        options = self.fast_accum, self.global_scale or self.zero_points, scale
        scale_dtype = DTYPES[self.scale_type] if self.scale_type else None
        convert.quantize_layer(module, weights, inputs, *options, scale_dtype)
        if self.input_order:
            module._set_order(torch.arange(module.in_features, device=like.device))


class ScalemmConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """Each group has the fields of `Settings`, and the names of its `layers`."""

    def __init__(
        self, version: Any = None, groups: Any = None, experts: Any = None, **others: Any
    ) -> None:
        self.quant_method, self.version, self.groups = METHOD, version, groups
        if experts:
            self.experts = experts
        if version != VERSION:
            raise Error(
                f"the quantization_config is of version {version!r}, but this scalemm reads "
                f"{VERSION}; upgrade it"
            )
        if unknown := sorted(others.keys() - {"quant_method"}):
            raise Error(f"the quantization_config has the unknown {unknown}; save the model again")

    def layers(self) -> dict[str, Settings]:
        try:
            return {
                name: Settings(**{key: value for key, value in group.items() if key != "layers"})
                for group in self.groups
                for name in group["layers"]
            }
        except (AttributeError, KeyError, TypeError) as error:
            raise Error(
                f"the quantization_config's groups are damaged ({error!r}); save the model again"
            ) from None


class _Loading(QuantizedLinear):
    """A layer in from_pretrained, which casts, makes up and initialises tensors."""

    _path: str

    def __setattr__(self, name: str, value: Any) -> None:
        if name in STATE:
            if not getattr(value, "_is_hf_initialized", False):
                raise Error(f"the checkpoint has no {self._path}.{name}; save the model again")
            # As for a layer in `_keep_in_fp32_modules`. The way there and back is exact.
            if value.dtype == torch.float32:
                value = value.to(self._type_of(name))
        super().__setattr__(name, value)

    @property
    def weight(self) -> Any:  # type: ignore[override]
        weight: Any = super().weight
        weight._is_hf_initialized = True
        return weight

    def _write(self, values: torch.Tensor) -> None:
        pass


def _find_layers(model: Any, saved: dict[str, Settings]) -> Iterator[tuple[str, Any, Settings]]:
    """A model may be saved with a head and loaded with none or another, or the reverse."""
    modules, prefix = dict(model.named_modules()), f"{model.base_model_prefix}."
    had_head = any(name.startswith(prefix) for name in saved)
    for name, settings in saved.items():
        paths = [
            path for path in (name, name.removeprefix(prefix), prefix + name) if path in modules
        ]
        if not paths and had_head and not name.startswith(prefix):
            continue
        module: Any = modules[paths[0]] if paths else None
        if type(module) is not torch.nn.Linear and not is_conv1d(module):
            raise Error(
                f"the checkpoint has the quantised layer {name!r}, but {type(model).__name__} has "
                "no such torch.nn.Linear; load it with the class that saved it"
            )
        yield paths[0], module, settings


def prepare(model: Any, config: ScalemmConfig) -> list[tuple[str, Any]]:
    """Converts the layers that the config lists, in a model that is yet to be filled."""
    found = list(_find_layers(model, config.layers()))
    for _, module, settings in found:
        settings.apply(module)
    return [(path, module) for path, module, _ in found]


def _check_listed(layers: Collection[str], files: Iterable[Any]) -> None:
    """Another layer would be filled with the elements alone."""
    for file in files:
        if str(file).endswith(".safetensors"):
            with safetensors.safe_open(file, "pt") as opened:  # type: ignore[no-untyped-call]
                keys = [key.rpartition(".") for key in opened.keys()]
            for path, _, name in keys:
                if name in ("weight_format", "down_proj_format") and path not in layers:
                    raise Error(
                        f"{path} is quantised, but the quantization_config does not list it; "
                        "save the model again"
                    )


def _untie(model: Any) -> None:
    """A quantised weight is stored whole, even if it was made from the embedding."""
    for owner in model.modules():
        ties = getattr(owner, "all_tied_weights_keys", {})
        for target, source in list(ties.items()):
            if find_state(owner, target)[0] or find_state(owner, source)[0]:
                del ties[target]


def _read_as_stored(layer: _Loading) -> None:
    """Some versions have accelerate cast all that it fetches from disk to the model's type."""
    hook = hooks.offloader(layer)
    for name in STATE if hook else ():
        entry = hook.weights_map.dataset.index.get(f"{layer._path}.{name}", {})
        if "safetensors_file" in entry:
            entry.pop("dtype", None)


class ScalemmQuantizer(HfQuantizer):  # type: ignore[misc]
    # It loads only what was converted before it was saved.
    requires_calibration = True
    is_trainable = is_compileable = True

    def is_serializable(self, *arguments: Any, **options: Any) -> bool:
        return True

    def update_tp_plan(self, config: Any) -> Any:
        """The one call that sees the config before the weights are looked for."""
        if getattr(config, _GUARD[0], None) == _GUARD[1]:
            delattr(config, _GUARD[0])
        return config

    def param_element_size(self, model: Any, name: str, tensor: torch.Tensor) -> float:
        if isinstance(tensor, Weight):
            return tensor.layer._elements().numel() / tensor.numel()
        return tensor.element_size()

    def _process_model_before_weight_loading(self, model: Any, **options: Any) -> None:
        saved = self.quantization_config.layers()
        for path, module in prepare(model, self.quantization_config):
            module.__class__, module._path = _Loading, path
            # The loader wants each key of the state dict among the buffers.
            module._buffers["weight_format"] = None
        experts = getattr(self.quantization_config, "experts", [])
        for path, module in saved_experts.prepare(model, experts):
            module.__class__, module._path = saved_experts.LoadingExperts, path
        _untie(model)
        listed = {*saved, *(name for group in experts for name in group["layers"])}
        _check_listed(listed, options.get("checkpoint_files") or ())

    def _process_model_after_weight_loading(self, model: Any, **options: Any) -> Any:
        for module in model.modules():
            if isinstance(module, _Loading):
                _read_as_stored(module)
                del module._buffers["weight_format"], module._path
                module.__class__ = QuantizedLinear  # type: ignore[assignment]
            elif isinstance(module, saved_experts.LoadingExperts):
                del module._path
                module.__class__ = QuantizedExperts  # type: ignore[assignment]
                module._suit_device()
        join_transformers(model)
        return model


def describe(model: Any) -> dict[str, Any] | None:
    names = collections.defaultdict(list)
    for name, module in model.named_modules():
        if isinstance(module, QuantizedLinear):
            names[Settings.of(module)].append(name)
    groups = [settings._asdict() | {"layers": layers} for settings, layers in names.items()]
    description = {"quant_method": METHOD, "version": VERSION, "groups": groups}
    if experts := saved_experts.describe(model):
        return description | {"experts": experts}
    return description if groups else None


def _fetch(layer: Any, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    """A state dict's hook. transformers would fetch an offloaded layer's buffers as they are."""
    hook = hooks.offloader(layer)
    hook.pre_forward(layer)
    fetched: dict[str, torch.Tensor] = {}
    layer._save_to_state_dict(fetched, prefix, False)
    state.update((name, part.cpu()) for name, part in fetched.items())
    hook.post_forward(layer, None)


def _describe_when_saving(base: Any, config_class: Any) -> None:
    save, write_config = base.save_pretrained, config_class.to_json_file

    @functools.wraps(write_config)
    def to_json_file(config: Any, json_file_path: Any, *arguments: Any, **options: Any) -> None:
        """transformers takes the guard out of a config before it saves it."""
        write_config(config, json_file_path, *arguments, **options)
        stated = getattr(config, "quantization_config", None)
        method = stated.get("quant_method") if isinstance(stated, dict) else None
        if method == METHOD or isinstance(stated, ScalemmConfig):
            file = pathlib.Path(json_file_path)
            guarded = json.loads(file.read_bytes()) | dict([_GUARD])
            file.write_text(json.dumps(guarded, indent=2, sort_keys=True) + "\n")

    @functools.wraps(save)
    def save_pretrained(model: Any, save_directory: Any, *arguments: Any, **options: Any) -> Any:
        """Describes the layers as they are now, however and whenever they were converted."""
        description, fields = describe(model), vars(model.config)
        if description is None:
            return save(model, save_directory, *arguments, **options)
        # The rules that give tensors their older names and forms know nothing of scales.
        if options.setdefault("save_original_format", False):
            raise Error("a converted model has no original format; leave save_original_format out")
        # Only for the call, since other models may share the config.
        before = {key: fields[key] for key in fields.keys() & {"quantization_config"}}
        fields["quantization_config"] = description
        with contextlib.ExitStack() as undo:
            undo.callback(fields.update, before)
            undo.callback(fields.pop, "quantization_config")
            for module in model.modules():
                if isinstance(module, QuantizedLinear) and hooks.offloader(module):
                    undo.enter_context(module.register_state_dict_post_hook(_fetch))  # type: ignore[no-untyped-call]
            return save(model, save_directory, *arguments, **options)

    base.save_pretrained, config_class.to_json_file = save_pretrained, to_json_file


def install(modeling: Any) -> None:
    base = modeling.PreTrainedModel
    # First, so that a version that lacks the rest still saves nothing that would load wrongly.
    _describe_when_saving(base, transformers.PretrainedConfig)
    resize, expand = base._get_resized_lm_head, base.get_expanded_tied_weights_keys

    @functools.wraps(resize)
    def resize_head(model: Any, old_lm_head: Any, *arguments: Any, **options: Any) -> Any:
        """transformers makes a torch.nn.Linear, whatever the old head was."""
        old, new = old_lm_head, resize(model, old_lm_head, *arguments, **options)
        if new is not old and isinstance(old, QuantizedLinear):
            Settings.of(old).apply(new)
            new.input_scale = old.input_scale
        elif new is not old and isinstance(old, Linear):
            convert.train_layer(new, old.recipe, old.fast_accum, old.accumulate_in_place)
        return new

    @functools.wraps(expand)
    def expand_ties(model: Any, *arguments: Any, **options: Any) -> Any:
        """A pattern for "weight" also matches the scales, which follow from the weight."""
        ties = expand(model, *arguments, **options)
        for key in list(ties or ()):
            if key.endswith(("_scale", "_zero")) and find_state(model, key)[0]:
                del ties[key]
        return ties

    register_quantization_config(METHOD)(ScalemmConfig)
    register_quantizer(METHOD)(ScalemmQuantizer)
    base._get_resized_lm_head, base.get_expanded_tied_weights_keys = resize_head, expand_ties
