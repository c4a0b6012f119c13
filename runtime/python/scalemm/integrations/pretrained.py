"""`from_pretrained`, which imports transformers only when it is called."""

import os
from collections.abc import Callable
from typing import Any

import torch


def from_pretrained(
    path: str | os.PathLike[str],
    weights: str | None = None,
    *,
    inputs: str | None = None,
    zero_points: bool = False,
    filter: Callable[[torch.nn.Module, str], bool] | None = None,
    layout: str | None = None,
    warm_up: bool = True,
    **options: Any,
) -> Any:
    """Loads a transformers causal language model, from a folder or the Hub, into quantised layers.

    A quantised checkpoint keeps its formats, unless `inputs` names another for the activations.
    `layout` is as for `Checkpoint`. A 16-bit checkpoint is quantised to `weights` a layer at a
    time, as by `convert`, whose `filter` here defaults to all but the output head. With `warm_up`,
    kernels are compiled for the GPUs of the `device_map`. The `options` go to transformers.
    """
    from . import loading

    request = loading.Request(weights, inputs, zero_points, filter, layout, warm_up)
    return loading.load(path, request, options)
