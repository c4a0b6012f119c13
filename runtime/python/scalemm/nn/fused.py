"""Keeps PyTorch's fused encoder from reading a layer's weight in place of calling the layer."""

from collections import OrderedDict
from typing import Any

import torch

# No handle has this id.
_KEY = -1


def _nothing(module: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
    pass


def has_other_hooks(hooks: dict[int, Any]) -> bool:
    return len(hooks) > (1 if _KEY in hooks else 0)


class _Hooks(OrderedDict[int, Any]):
    """False while it holds only our hook: a module with hooks takes microseconds more to call."""

    __bool__ = has_other_hooks


def demand_calls(layer: torch.nn.Module) -> None:
    """A layer cannot see its parent, but TransformerEncoderLayer counts its children's hooks."""
    # The handles of other hooks refer to the dictionary that holds them.
    if not layer._forward_pre_hooks:
        layer._forward_pre_hooks = _Hooks()
    layer._forward_pre_hooks[_KEY] = _nothing


def without_demand(state: dict[str, Any]) -> dict[str, Any]:
    """A layer's state, in types that torch.load takes with weights_only."""
    hooks = state["_forward_pre_hooks"].items()
    return state | {"_forward_pre_hooks": OrderedDict(hook for hook in hooks if hook[0] != _KEY)}
