"""Lets a layer change class under accelerate, whose hooks stand in for its `forward`."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

import torch

from .._C import Error
from . import fused

_everywhere = torch.nn.modules.module


def _slot(module: Any) -> str:
    return "_old_forward" if "_hf_hook" in vars(module) else "forward"


def is_replaced(module: Any) -> bool:
    """A hook that has been removed leaves the class's own method behind."""
    own = types.MethodType(type(module).forward, module)
    return bool(vars(module).get(_slot(module), own) != own)


def check(module: Any) -> None:
    if is_replaced(module):
        raise Error("its forward has been replaced, which would bypass scalemm; convert it first")


def change_class(module: Any, kind: type[Any]) -> None:
    module.__class__ = kind
    if _slot(module) == "forward":
        vars(module).pop("forward", None)
    else:
        module._old_forward = types.MethodType(kind.forward, module)


def offloader(module: Any) -> Any:
    """The module's hook that offloads it, if any. Hooks that are appended form a tree."""
    hooks = [getattr(module, "_hf_hook", None)]
    for hook in hooks:
        hooks += getattr(hook, "hooks", ())
    return next((hook for hook in hooks if getattr(hook, "offload", False)), None)


@contextlib.contextmanager
def onloaded(module: Any) -> Iterator[None]:
    """Fetches an offloaded layer, and then has its hook keep whatever the layer has become."""
    hook = offloader(module)
    if hook is None:
        yield
        return
    hook.pre_forward(module)
    yield
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    hook.weights_map = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
    hook.original_devices = dict.fromkeys(tensors, hook.original_devices["weight"])
    hook.offload_buffers, hook.tied_params_names = True, set()
    hook.post_forward(module, None)


def intercept(*modules: Any) -> bool:
    """Whether calling any of them does more than its class's `forward`, going forwards."""
    for module in modules:
        state = module.__dict__
        if state["_forward_hooks"] or "forward" in state:
            return True
        if fused.has_other_hooks(state["_forward_pre_hooks"]):
            return True
    return bool(_everywhere._global_forward_hooks or _everywhere._global_forward_pre_hooks)
