"""Converts a model's linear layers and experts where they stand."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from .._C import Error
from .._tensor import wrap
from ..ops import inference, training
from ..ops.device import backend_of
from ..ops.formats import FORMATS, format_of, type_name
from . import fused, hooks, packing, parallel
from .linear import Linear
from .parents import join_transformers
from .quantized import QuantizedLinear
from .survey import Survey, is_conv1d

Model = TypeVar("Model", bound=torch.nn.Module)


def _is_transposed(module: torch.nn.Module) -> bool:
    return is_conv1d(module) or getattr(module, "_transposed", False)


def _extents(module: Any) -> tuple[int, int]:
    n, k = module.weight.shape
    return (k, n) if _is_transposed(module) else (n, k)


def _check(module: Any, weights: str | None, inputs: str | None, recipe: str | None) -> None:
    weight = module.weight
    distributed = parallel.is_distributed(weight)
    if type(weight) is not torch.nn.Parameter and not distributed:
        raise Error(f"its weight is {type(weight).__name__}, but must be a plain parameter")
    hooks.check(module)
    type_name("its weight", weight.dtype)
    n, k = _extents(module)
    training.check_features(n, k)
    split = parallel.split_of(weight) if distributed else None
    if weights is None or inputs is None:
        block = training.recipe_of(str(recipe)).block
    else:
        if not weight.is_meta and not weight.is_cpu:
            backend_of(weight.device)
        along_k = (
            FORMATS[weights].block_k,
            FORMATS[inputs].block_k if inputs in FORMATS else 0,
            packing.k_multiple(weights, inputs),
        )
        block = max(along_k) if split and split.axis else FORMATS[weights].block_rows or 1
    if split:
        parallel.check_split(split, (n, k), block, weights or str(recipe))


def quantize_layer(
    module: Any,
    weights: str,
    inputs: str,
    fast_accum: bool,
    second: bool,
    input_scale: torch.Tensor | None = None,
    scale_dtype: torch.dtype | None = None,
) -> None:
    """`second` asks for a global scale, or zero points. `scale_dtype` is for INT4."""
    with hooks.onloaded(module):
        source, split = module.weight.detach(), None
        if parallel.is_distributed(source):
            # The whole weight, so that no scale depends on the number of ranks.
            split, source = parallel.split_of(source), source.full_tensor()
        source = source.t() if _is_transposed(module) else source
        multiple = packing.k_multiple(weights, inputs)
        operand = packing.pack(
            source.to(scale_dtype or source.dtype),
            weights,
            multiple,
            FORMATS[weights].narrow,
            second,
        )
        weight = wrap(packing.shard(split, operand) if split else operand, source.dtype)
        module.out_features, module.in_features = source.shape
        del module.weight
        hooks.change_class(module, QuantizedLinear)
        module._hold(weight, split, inputs, input_scale, fast_accum)


def train_layer(module: Any, recipe: str, fast_accum: bool, accumulate_in_place: bool) -> None:
    module.out_features, module.in_features = _extents(module)
    module._transposed = _is_transposed(module)
    hooks.change_class(module, Linear)
    module.recipe, module.fast_accum = recipe, fast_accum
    module.accumulate_in_place = accumulate_in_place
    fused.demand_calls(module)


def convert(
    model: Model,
    weights: str | None = None,
    *,
    inputs: str | None = None,
    recipe: str | None = None,
    filter: Callable[[torch.nn.Module, str], bool] | None = None,
    fast_accum: bool = False,
    accumulate_in_place: bool = False,
    zero_points: bool = False,
) -> Model:
    """Makes a model's linear layers and experts those of scalemm.nn, in place, and returns it.

    For inference, give the format of the `weights`, and of the `inputs` if not the usual one:
    "bf16" leaves them as they are. INT4 weights may have `zero_points`. For training, give a
    `recipe`. `filter(layer, name)` chooses the layers. If a linear one does not fit, none is
    converted. Hooks and the parameters that remain are kept. The share that was converted is
    logged, and large weights that were left draw a warning. `accumulate_in_place`, and for
    inference `fast_accum`, apply to the linear layers.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"the model is {type(model).__name__}, but must be a torch.nn.Module")
    if (weights is None) == (recipe is None):
        raise Error("give either the weights' format, for inference, or a recipe, for training")
    if weights is not None:
        if accumulate_in_place:
            raise Error("accumulate_in_place is for training, but no recipe is given")
        if weights in tuple(training.RECIPES) and weights not in FORMATS:
            like = training.RECIPES[weights].weight.format
            raise Error(
                f"{weights!r} is a training recipe, not a format; give recipe={weights!r} to "
                f"train, or for inference a format such as {like!r}"
            )
        weights = format_of(weights).name
        inputs = inference.choose_input(weights, inputs, static=False)
    elif inputs is not None:
        raise Error("a recipe decides the inputs' format; leave inputs out")
    else:
        training.recipe_of(str(recipe))
    if zero_points and (weights is None or not FORMATS[weights].integer):
        raise Error("zero_points applies only to int4 weights; leave it out")
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp and any(isinstance(module, fsdp.FSDPModule) for module in model.modules()):
        raise Error("the model is already sharded by FSDP; convert it before fully_shard")

    survey = Survey(
        model, filter, weights is not None, lambda found: found.check(weights, inputs, recipe)
    )
    if not survey.layers and not survey.experts:
        advice = f", and left:{left}" if (left := survey.left()) else "; check the model and filter"
        raise Error(f"found no torch.nn.Linear to convert{advice}")
    for name, module in survey.layers.items():
        try:
            _check(module, weights, inputs, recipe)
        except Error as error:
            raise Error(
                f"cannot convert {name or 'the layer'!r}: {error}, or filter it out"
            ) from None

    # A warning that is made an error then leaves the model as it was.
    survey.report()
    if weights is not None and inputs is not None:
        second = bool(zero_points) or inference.CASTS[weights].global_scale
        for module in survey.layers.values():
            quantize_layer(module, weights, inputs, fast_accum, second)
        for found in survey.experts.values():
            found.quantize(weights, inputs, second)
    else:
        for module in survey.layers.values():
            train_layer(module, str(recipe), fast_accum, accumulate_in_place)
        for found in survey.experts.values():
            found.train(str(recipe), fast_accum)
    for module in model.modules():
        # Nested tensors pay only on the fused path.
        if isinstance(module, torch.nn.TransformerEncoder):
            if any(isinstance(inner, Linear) for inner in module.modules()):
                module.use_nested_tensor = False
    if weights is not None:
        join_transformers(model)
    return model
