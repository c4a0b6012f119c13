"""Compiles and loads every kernel that a model's layers can ask for, by running them on zeros."""

import collections
import contextlib
import copy
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Error
from ..nn import hooks, joined, parents
from ..nn.quantized import QuantizedLinear
from ..nn.quantized_experts import QuantizedExperts
from ..ops.device import backend_of
from ..ops.joined import QUANTIZING_ROWS

# Any more rows share the kernel of this many.
MOST_TOKENS = 16384
_LEAST_BYTES = 32 << 20

# The most tokens that each kind of step has run with, in this process.
_warm: dict[Hashable, int] = collections.defaultdict(int)

# The experts of each token, and the types of their ids and weights.
Routing = tuple[int, torch.dtype, torch.dtype]
# As tqdm is.
Progress = Callable[..., Iterable[object]]


class Step(NamedTuple):
    """Some work that takes any number of tokens. Steps of one kind launch the same kernels."""

    kind: Hashable
    device: torch.device
    token_bytes: int
    run: Callable[[int], object]
    # The rows of its products, for each token.
    rows: int = 1


def token_counts(most: int, rows: int = 1) -> list[int]:
    """One in each range of M that has a schedule of its own: the compiler's `roundedM`."""
    # Below 8 rows, experts have one for each count. A gated product changes within a range.
    counts, m = {*range(1, 8 if rows > 1 else 2), QUANTIZING_ROWS - 1, most}, 8
    while m < most * rows:
        counts |= {m, max(m // rows, 1)}
        m += max(8, (1 << m.bit_length()) // 64)
    return sorted(count for count in counts if count <= most)


def bytes_of(model: torch.nn.Module) -> int:
    return sum(t.numel() * t.element_size() for t in (*model.parameters(), *model.buffers()))


def _kind(layer: Any) -> Hashable:
    tensors = layer._buffers | layer._parameters
    forms = tuple((name, t.shape, t.dtype) for name, t in tensors.items() if t is not None)
    if isinstance(layer, QuantizedExperts):
        return tuple(layer._records.values()), layer.input_format, layer.gating, forms
    return layer.format, layer.input_format, layer.fast_accum, layer._wide, forms


def _device(layer: Any) -> torch.device:
    hook = hooks.offloader(layer)
    return torch.device(hook.execution_device if hook else next(layer.buffers()).device)


def linear_step(layer: Any) -> Step:
    (n, k), dtype, device = layer._shape, layer._wide, _device(layer)

    def run(tokens: int) -> None:
        # Not through `forward`, since the model's hooks and the other ranks should see nothing.
        layer._multiply(torch.zeros(tokens, k, dtype=dtype, device=device), layer.bias)

    return Step(_kind(layer), device, (n + 2 * k) * dtype.itemsize, run)


def _joined_groups(parent: Any) -> list[list[Any]]:
    """Its children that run as one product."""
    groups = getattr(parent, "_joined", [()])[0]
    members = (parents._members(parent, group) for group in groups)
    return [m for m in members if joined.are_alike(m) and not any(map(hooks.intercept, m))]


def _joined_step(parent: Any, members: list[Any]) -> Step:
    first, device, mlp = members[0], _device(members[0]), parent._joined[1]
    read = [getattr(parent, name) for name in mlp] if mlp else members
    # A gated MLP ends by calling its last layer, whose hooks should see nothing.
    is_gated = mlp and not any(map(hooks.intercept, read))

    def run(tokens: int) -> None:
        x = torch.zeros(tokens, first.in_features, dtype=first._wide, device=device)
        if not is_gated or parents._as_gated_mlp(parent, mlp, x) is None:
            joined.each(members, x)

    kinds = tuple(_kind(each) if isinstance(each, QuantizedLinear) else type(each) for each in read)
    # A gate halves the result, and otherwise it is copied into its parts.
    width = sum(member.out_features for member in members) * (1 if is_gated else 2)
    return Step(
        (kinds, is_gated), device, (width + 2 * first.in_features) * first._wide.itemsize, run
    )


def experts_step(
    layer: Any, dtype: torch.dtype, routing: Routing, call: Callable[..., Tensor]
) -> Step:
    (top_k, ids, weights), device, hidden = routing, _device(layer), layer.hidden_size

    def run(tokens: int) -> None:
        forms = (hidden, dtype), (top_k, ids), (top_k, weights)
        call(*(torch.zeros(tokens, width, dtype=type, device=device) for width, type in forms))

    size = 2 * (hidden + top_k * (hidden + layer.intermediate_size)) * dtype.itemsize
    return Step((_kind(layer), dtype, routing), device, size, run, top_k)


class _Routed(Exception):
    pass


def _routed_step(block: Any, layer: Any) -> Step:
    """Only transformers' block knows its routing, so it runs as far as its experts."""

    def stop(_: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        raise _Routed(*arguments, *named.values())

    dtype = next(block.parameters()).dtype
    token = torch.zeros(1, 1, layer.hidden_size, dtype=dtype, device=_device(layer))
    try:
        with layer.register_forward_pre_hook(stop, prepend=True, with_kwargs=True):
            block.forward(token)
    except _Routed as routed:
        x, ids, weights = routed.args
        return experts_step(layer, x.dtype, (ids.shape[1], ids.dtype, weights.dtype), layer._run)
    raise Error(f"{type(block).__name__} does not call its experts; warm it up by running it")


def _is_transformers(module: torch.nn.Module) -> bool:
    return any(kind.__module__.startswith("transformers.") for kind in type(module).__mro__)


def _owners(model: torch.nn.Module) -> list[Any]:
    """A module for each kind of work: a linear layer, or one with joined layers or experts."""
    found: dict[Hashable, Any] = {}
    covered = set[Any]()
    for name, layer in model.named_modules():
        for members in _joined_groups(layer):
            step = _joined_step(layer, members)
            found[step.kind, step.device] = layer
            covered.update(members)
        if isinstance(layer, QuantizedLinear) and layer not in covered:
            found[_kind(layer), _device(layer)] = layer
        elif isinstance(layer, QuantizedExperts):
            block = model.get_submodule(name.rpartition(".")[0])
            if block is not layer and _is_transformers(block):
                found[_kind(layer), _device(layer)] = block
            else:
                message = f"warm_up leaves out {name or 'the experts'}, whose top_k it cannot know"
                warnings.warn(message, stacklevel=3)
    return list(found.values())


@torch.no_grad()
def _steps(owner: Any) -> list[Step]:
    if isinstance(owner, QuantizedLinear):
        return [linear_step(owner)]
    experts = (child for child in owner.children() if isinstance(child, QuantizedExperts))
    steps = [_joined_step(owner, members) for members in _joined_groups(owner)]
    return steps + [_routed_step(owner, layer) for layer in experts]


class _Budget:
    """Calls hold their tensors while they compile. One that needs more than all runs alone."""

    def __init__(self, total: int) -> None:
        self._total, self._used, self._changed = total, 0, threading.Condition()

    @contextlib.contextmanager
    def take(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + size <= self._total)
            self._used += size
        try:
            yield
        finally:
            with self._changed:
                self._used -= size
                self._changed.notify_all()


def warm(
    steps: Iterable[Step], most: int, room: int, fit: bool = False, progress: Progress | None = None
) -> None:
    """The calls in flight take about `room` bytes. With `fit`, none is made that needs more."""
    room = max(room, _LEAST_BYTES)
    budget, calls, reached = _Budget(room), [], dict[Hashable, int]()
    for step in steps:
        key = step.kind, backend_of(step.device)
        top = min(most, MOST_TOKENS, max(room // step.token_bytes, 1) if fit else most)
        if key not in reached and _warm[key] < top:
            reached[key], counts = top, token_counts(top, step.rows)[::-1]
            calls += [(index % 12 > 0, -count, step) for index, count in enumerate(counts)]

    def run(call: tuple[bool, int, Step]) -> None:
        _, count, step = call
        with budget.take(step.token_bytes * -count), torch.no_grad():
            step.run(-count)

    # Neighbours mostly share a kernel, so a sparse pass comes first to give each thread its own.
    # Large calls lead, so that the allocator can serve the small ones from their blocks.
    calls.sort(key=lambda call: call[:2])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        done = threads.map(run, calls)
        list(progress(done, total=len(calls)) if progress and calls else done)
    _warm.update(reached)


def warm_outline(model: Any, device: torch.device, progress: Progress) -> None:
    """Warms a model that is on the meta device, in the memory that its weights have yet to take."""
    owners = [copy.deepcopy(owner).to_empty(device=device) for owner in _owners(model)]
    for owner in owners:
        for name, part in (*owner.named_buffers(), *owner.named_parameters()):
            if name.endswith("input_order"):
                part.copy_(torch.arange(len(part)))
            else:
                part.detach().zero_()
    room = min(bytes_of(model) - sum(map(bytes_of, owners)), torch.cuda.mem_get_info(device)[0])
    steps = [step for owner in owners for step in _steps(owner)]
    warm(steps, MOST_TOKENS, 3 * room // 4, True, progress)


def warm_up(model: torch.nn.Module, max_tokens: int = MOST_TOKENS) -> None:
    """Compiles, on all cores, what the model's inference layers need for up to `max_tokens` rows.

    The default covers any number. It runs one layer of each kind at each size, and so needs the
    memory of that layer's input and output.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"the model is {type(model).__name__}, but must be a torch.nn.Module")
    if type(max_tokens) is not int or max_tokens < 1:
        raise Error(f"max_tokens is {max_tokens!r}, but must be a positive integer")
    if not any(isinstance(each, (QuantizedLinear, QuantizedExperts)) for each in model.modules()):
        raise Error("the model has no quantised layer for inference; call scalemm.convert first")
    owners = _owners(model)
    steps = [step for owner in owners for step in _steps(owner)]
    with contextlib.ExitStack() as undo:
        for layer in {layer for owner in owners for layer in owner.modules()}:
            if hook := hooks.offloader(layer):
                hook.pre_forward(layer)
                undo.callback(hook.post_forward, layer, None)
        warm(steps, max_tokens, bytes_of(model) // 10)
