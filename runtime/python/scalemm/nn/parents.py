"""Has a module's own `forward` run its children that read one input as one product.

The module gets a subclass of its class, with the same name. That keeps the children's tensors
neighbours when they are moved or replaced, and lets the first child that is called work for all.
"""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._C import Error
from ..ops.device import is_traced
from ..ops.routing import ACTIVATIONS, Gating
from . import gated_mlp, hooks, joined
from .linear import autocast_dtype
from .quantized import QuantizedLinear, thread

Model = TypeVar("Model", bound=torch.nn.Module)
Group = tuple[str, ...]

# Each in the order of its calls.
_ATTENTIONS: list[Group] = [
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("wq", "wk", "wv"),
    ("q", "k", "v"),
]
_OTHERS = [
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("wi_0", "wi_1"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("q_proj", "kv_a_proj_with_mqa"),
]
# An attention with such an argument may take its keys and values from that.
_SECOND_INPUTS = {
    "key",
    "keys",
    "key_value_states",
    "encoder_hidden_states",
    "cross_attention_states",
}
_GATES = {activation: Gating(activation) for activation in ACTIVATIONS}


class _Plan(NamedTuple):
    groups: tuple[Group, ...]
    # The fields of gated_mlp.Roles.
    mlp: tuple[str, ...] | None
    # Whether its code is known not to write to an input between two children's calls.
    known: bool


def _members(parent: Any, group: Group) -> list[Any]:
    """Those inside peft's adapters too."""
    members, children = [], parent._modules
    for name in group:
        child = children.get(name)
        while type(child) is not QuantizedLinear and "base_layer" in getattr(child, "_modules", ()):
            child = child._modules["base_layer"]
        members.append(child)
    return members


def _lay_out(parent: Any, *_: Any) -> None:
    for group in parent._joined[0]:
        joined.lay_out(_members(parent, group))


def _state_of(input: Tensor) -> tuple[Any, ...]:
    """What else decides a layer's result. PyTorch counts no write to an inference tensor."""
    version = None if input.is_inference() else input._version
    cast = torch._C._is_any_autocast_enabled() and autocast_dtype(input.device)
    return version, torch.is_grad_enabled(), cast


class _Siblings:
    """For one call of a parent: the results that its children have not asked for yet."""

    __slots__ = "parent", "groups", "waiting"

    def __init__(self, parent: Any) -> None:
        self.parent = parent
        self.groups = [(group, _members(parent, group)) for group in parent._joined[0]]
        self.waiting: dict[QuantizedLinear, tuple[Tensor, Any, Tensor]] = {}

    def result(self, layer: QuantizedLinear, input: Any) -> Tensor | None:
        kept = self.waiting.pop(layer, None)
        if kept and kept[0] is input and kept[1] == _state_of(input):
            return kept[2]
        for group, members in self.groups:
            if layer in members and layer is not members[-1]:
                return self._run(group, members[members.index(layer) :], input)
        return None

    def _run(self, group: Group, members: list[Any], input: Any) -> Tensor | None:
        if type(input) is not Tensor or None in members:
            return None
        state, parent = _state_of(input), self.parent
        if state[0] is None and not parent._joined[2]:
            return None
        # A hook could change the input or a weight between two calls.
        if hooks.intercept(*{*members, *map(parent._modules.get, group)} - {None}):
            return None
        if (results := joined.each(members, input)) is None:
            return None
        for index in range(1, len(members)):
            self.waiting[members[index]] = input, state, results[index]
        return results[0]


def _as_gated_mlp(parent: Any, names: tuple[str, ...], input: Any) -> Tensor | None:
    gate, up, function, down = map(parent._modules.get, names)
    activation = gated_mlp.activation_of(function)
    if activation is None or down is None or not type(gate) is type(up) is QuantizedLinear:
        return None
    if gate.out_features != up.out_features or hooks.intercept(gate, up, function):
        return None
    return joined.gated((gate, up), input, _GATES[activation], down)


def _new(base: Any) -> Any:
    return object.__new__(_subclass(base))


@functools.cache
def _subclass(base: type[Any]) -> type[Any]:
    class Parent(base):  # type: ignore[misc]
        __module__, __qualname__, __doc__ = base.__module__, base.__qualname__, base.__doc__
        # A `_Plan`, in types that any loader takes. A module that is made anew has none.
        _joined: Any = (), None, False

        @functools.wraps(base.forward)
        def forward(self, *arguments: Any, **options: Any) -> Any:
            # A compiled graph is joined as a whole, where every write shows.
            if is_traced():
                return base.forward(self, *arguments, **options)
            if (mlp := self._joined[1]) and len(arguments) == 1 and not options:
                if (result := _as_gated_mlp(self, mlp, *arguments)) is not None:
                    return result
            outer, thread.siblings = thread.siblings, _Siblings(self).result
            try:
                return base.forward(self, *arguments, **options)
            finally:
                thread.siblings = outer

        def _apply(self, *arguments: Any, **options: Any) -> Any:
            result = super()._apply(*arguments, **options)
            _lay_out(self)
            return result

        def __reduce_ex__(self, protocol: Any) -> Any:
            return _new, (base,), self.__getstate__()

        def __setstate__(self, state: Any) -> None:
            super().__setstate__(state)
            _lay_out(self)

    Parent.__name__ = base.__name__
    return Parent


def _is_from_transformers(module: Any) -> bool:
    return str(type(module).forward.__module__).startswith("transformers.")


def _usual_groups(parent: Any) -> list[Group]:
    def has(group: Group) -> bool:
        return all(name in parent._modules for name in group)

    attentions = list(filter(has, _ATTENTIONS))
    if attentions and _SECOND_INPUTS & inspect.signature(type(parent).forward).parameters.keys():
        attentions = [group[1:] for group in attentions]
    return [*attentions, *filter(has, _OTHERS)]


def _adopt(parent: Any, groups: Sequence[Group]) -> None:
    groups = [
        group
        for group in groups
        if all(isinstance(member, QuantizedLinear) for member in _members(parent, group))
    ]
    if not groups:
        return
    plan = _Plan(*getattr(parent, "_joined", ((), None, False)))
    if not hasattr(parent, "_joined"):
        known = _is_from_transformers(parent)
        roles = gated_mlp.roles_of(parent) if known else None
        plan = _Plan((), roles and tuple(roles), known)
        base: Any = type(parent)
        if hooks.is_replaced(parent):
            # Its calls pass ours by, but a compiled graph still gains.
            parent.__class__ = _subclass(base)
        else:
            hooks.change_class(parent, _subclass(base))
        parent.register_load_state_dict_post_hook(_lay_out)
    # A child lies beside one set of neighbours.
    taken = {name for group in groups for name in group}
    kept = [group for group in plan.groups if taken.isdisjoint(group)]
    parent._joined = tuple(plan._replace(groups=(*kept, *groups)))
    _lay_out(parent)


def join_transformers(model: torch.nn.Module) -> None:
    for module in model.modules():
        if module._modules and _is_from_transformers(module):
            _adopt(module, _usual_groups(module))


def join(model: Model, *groups: Sequence[str]) -> Model:
    """Makes inference layers that read one input run as one product, in place.

    A group names the children of any module in the model, in the order of their calls, as in
    ("q_proj", "k_proj", "v_proj"). With none, it takes the usual names of attention's and gated
    MLPs' projections. Layers that cannot be joined exactly stay apart. It returns the model.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"the model is {type(model).__name__}, but must be a torch.nn.Module")
    modules, seen = list(model.modules()), set[str]()
    for group in groups:
        names = isinstance(group, (list, tuple)) and all(isinstance(name, str) for name in group)
        if not names or len(set(group) - seen) < max(len(group), 2):
            raise Error(
                f"a group is {group!r}, but must be a list of two or more names that no other "
                "group has, such as ['gate_proj', 'up_proj']"
            )
        seen.update(group)
        found = (_members(module, tuple(group)) for module in modules)
        if not any(all(isinstance(each, QuantizedLinear) for each in layers) for layers in found):
            raise Error(
                f"no module has inference layers named {list(group)}; convert the model first, "
                "and give the children's own names, with no dots"
            )
    for module in modules:
        _adopt(module, [tuple(group) for group in groups] or _usual_groups(module))
    return model
