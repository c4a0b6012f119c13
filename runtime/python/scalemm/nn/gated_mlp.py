"""Tells whether a module computes down(activation(gate(x)) * up(x)), and with which children."""

import functools
import types
from typing import Any, NamedTuple

import torch

_ACTIVATIONS = {
    "torch.nn.modules.activation.SiLU": "silu",
    "torch.nn.modules.activation.ReLU": "relu",
    "transformers.activations.SiLUActivation": "silu",
    "transformers.activations.GELUActivation": "gelu",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
}


class Roles(NamedTuple):
    """The children's names."""

    gate: str
    up: str
    activation: str
    down: str


class _Term(NamedTuple):
    """A child's call, a product or the input."""

    name: str
    arguments: tuple[Any, ...] = ()

    def __mul__(self, other: Any) -> "_Term":
        return _Term("*", (self, other))


def roles_of(module: torch.nn.Module) -> Roles | None:
    """Runs its `forward` on symbols. One that uses anything but its children fails."""
    calls = []

    def call(name: str, argument: Any) -> _Term:
        calls.append(name)
        return _Term(name, (argument,))

    children = {name: functools.partial(call, name) for name in module._modules}
    x = _Term("input")
    try:
        result = type(module).forward(types.SimpleNamespace(**children), x)
        gate, activation, up, down = calls
    except Exception:
        return None
    expected = call(down, call(activation, call(gate, x)) * call(up, x))
    return Roles(gate, up, activation, down) if result == expected else None


@functools.cache
def _activation_of_class(kind: type) -> str | None:
    return _ACTIVATIONS.get(f"{kind.__module__}.{kind.__name__}")


def activation_of(module: Any) -> str | None:
    kind: Any = type(module)
    if kind is torch.nn.GELU:
        return "gelu_tanh" if module.approximate == "tanh" else "gelu"
    return _activation_of_class(kind)
