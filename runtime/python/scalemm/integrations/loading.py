"""Shows transformers any checkpoint as if scalemm had saved it.

Its own loader then places, offloads and ties the tensors, and each is made only when it asks.
"""

import copy
import functools
import os
import pathlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from transformers.integrations.accelerate import check_and_set_device_map
from transformers.utils import cached_file, logging
from transformers.utils.hub import get_checkpoint_shard_files

from .._C import Error
from ..nn.parents import join_transformers
from . import saved_experts, sources, warming
from .stored import Stored
from .transformers import METHOD, ScalemmConfig, describe, prepare

_HUB_OPTIONS = "cache_dir force_download local_files_only proxies revision subfolder token".split()
# What `Checkpoint` reads, beside config.json.
_DESCRIPTIONS = "hf_quant_config.json", "quantize_config.json", "quant_config.json"
_REFUSED = {
    "quantization_config": "give the format as `weights`",
    "state_dict": "use scalemm.convert",
    "gguf_file": "scalemm reads safetensors",
    "variant": "scalemm reads model.safetensors or its index",
    "tp_plan": "for tensor parallelism, serve the model with vLLM",
    "distributed_config": "for tensor parallelism, serve the model with vLLM",
}


class Request(NamedTuple):
    weights: str | None
    inputs: str | None
    zero_points: bool
    filter: Callable[[torch.nn.Module, str], bool] | None
    layout: str | None
    warm_up: bool


def _fetch(path: str, hub: dict[str, Any]) -> pathlib.Path:
    def fetch(name: str) -> Any:
        return cached_file(path, name, _raise_exceptions_for_missing_entries=False, **hub)

    for name in _DESCRIPTIONS:
        fetch(name)
    if index := fetch("model.safetensors.index.json"):
        get_checkpoint_shard_files(path, index, **hub)
    return pathlib.Path(index or fetch("model.safetensors") or fetch("config.json")).parent


def _take_quantization(config: Any) -> Any:
    """Removes it from the config, so that transformers does not act on another tool's."""
    found = [vars(c).pop("quantization_config", None) for c in (config, config.get_text_config())]
    return found[0] or found[1]


def _check(request: Request, stored: Stored, path: str) -> None:
    if stored.layers:
        for name in ("weights", "zero_points", "filter"):
            if getattr(request, name):
                raise Error(f"{path} is quantised already; leave {name} out")
    elif request.weights is None:
        raise Error(
            f"{path} has no quantised layer that scalemm knows; to quantise a 16-bit model, give "
            "a format, as in from_pretrained(path, 'e4m3:row')"
        )
    elif request.layout:
        raise Error(f"layout is for quantised checkpoints, but {path} is not one; leave it out")


def _warm(outline: Any, device_map: Any) -> None:
    places = check_and_set_device_map(device_map) or {}
    places = range(torch.cuda.device_count()) if isinstance(places, str) else places.values()
    for device in {torch.device(place) for place in places if place != "disk"}:
        if device.type == "cuda":
            index = torch.cuda.current_device() if device.index is None else device.index
            progress = functools.partial(logging.tqdm, desc="Compiling kernels")
            warming.warm_outline(outline, torch.device("cuda", index), progress)
            torch.cuda.empty_cache()


def _check_complete(model: Any, outline: Any, info: dict[str, Any], path: str) -> None:
    """transformers would fill what is missing at random, and skips its check of shapes."""
    if missing := sorted(info["missing_keys"]):
        more = f" and {len(missing) - 1} more tensors" * (len(missing) > 1)
        raise Error(f"{path} lacks {missing[0]}{more}, which {type(model).__name__} needs")
    expected = dict(outline.named_parameters())
    for name, found in model.named_parameters():
        if name in expected and found.shape != expected[name].shape:
            raise Error(
                f"{name} is {list(found.shape)} in {path}, but its config.json asks for "
                f"{list(expected[name].shape)}"
            )


def load(where: str | os.PathLike[str], request: Request, options: dict[str, Any]) -> Any:
    path = os.fspath(where)
    for name, advice in _REFUSED.items():
        if options.get(name) is not None:
            raise Error(f"scalemm.from_pretrained takes no {name}; {advice}")
    hub = {name: options.pop(name) for name in _HUB_OPTIONS if name in options}
    remote = {name: options.pop(name) for name in ["trust_remote_code"] if name in options}
    dtypes = [options.pop(name, None) for name in ("dtype", "torch_dtype")]
    wants_info = options.pop("output_loading_info", False)
    config = copy.deepcopy(options.pop("config", None))
    if not isinstance(config, transformers.PretrainedConfig):
        config, options = transformers.AutoConfig.from_pretrained(
            config or path, return_unused_kwargs=True, **hub, **remote, **options
        )
    dtype = next((d for d in (*dtypes, config.dtype) if d not in (None, "auto")), torch.bfloat16)
    folder, declared = _fetch(path, hub), _take_quantization(config)
    with torch.device("meta"):
        outline = transformers.AutoModelForCausalLM.from_config(
            copy.deepcopy(config), dtype=dtype, **remote
        )
    stored = Stored(folder, request.inputs, request.layout)
    _check(request, stored, path)
    if declared and not stored.layers:
        method = declared.get("quant_method")
        raise Error(f"{path} is quantised by {method!r}, in no format that scalemm reads")

    state = sources.State(outline, stored, options.pop("key_mapping", None))
    if declared and declared.get("quant_method") == METHOD:
        if request.inputs:
            raise Error(f"{path} was saved by scalemm, with its inputs' format; leave inputs out")
        prepare(outline, ScalemmConfig(**declared))
        list(saved_experts.prepare(outline, declared.get("experts", [])))
        state.pass_on(key for keys in stored.parts.values() for key in keys)
    elif request.weights:
        head = outline.get_output_embeddings()
        chosen = request.filter or (lambda layer, name: layer is not head)
        state.quantize(request.weights, request.inputs, request.zero_points, chosen)
    else:
        state.take_layers()
    if request.warm_up:
        join_transformers(outline)
        _warm(outline, options.get("device_map"))

    config = copy.deepcopy(config if type(config) is type(outline.config) else outline.config)
    config.quantization_config = describe(outline)
    vars(config).pop("transformers_weights", None)
    if (folder / "generation_config.json").is_file() and not options.get("generation_config"):
        options["generation_config"] = transformers.GenerationConfig.from_pretrained(folder)
    model, info = type(outline).from_pretrained(
        None,
        config=config,
        state_dict=state.finish(),
        dtype=outline.dtype,
        output_loading_info=True,
        **options,
    )
    _check_complete(model, outline, info, path)
    model.name_or_path = model.config.name_or_path = path
    return (model, info) if wants_info else model
