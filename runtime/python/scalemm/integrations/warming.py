"""Compiles and loads every kernel that a model's layers can ask for, by running them on zeros."""

import collections
import contextlib
import copy
import os
import threading
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from .._C import Error
from ..nn import hooks
from ..nn.quantized import QuantizedLinear
from ..ops.device import backend_of

# Any more rows share the kernel of this many.
MOST_TOKENS = 16384
_LEAST_BYTES = 32 << 20

# The most tokens that each kind of layer has run with, in this process.
_warm: dict[Hashable, int] = collections.defaultdict(int)


def token_counts(most: int) -> list[int]:
    """The top of each range of M that has a schedule of its own: the compiler's `roundedM`."""
    counts, m = [1], 8
    while m < most:
        counts.append(m)
        m += max(8, (1 << m.bit_length()) // 64)
    return counts + [most] * (most > 1)


def bytes_of(model: torch.nn.Module) -> int:
    return sum(t.numel() * t.element_size() for t in (*model.parameters(), *model.buffers()))


def _kind(layer: Any) -> Hashable:
    """Layers that agree on this launch the same kernels."""
    tensors = layer._buffers | layer._parameters
    forms = tuple((name, t.shape, t.dtype) for name, t in tensors.items() if t is not None)
    return layer.format, layer.input_format, layer.fast_accum, layer._wide, forms


def kinds_of(model: torch.nn.Module) -> list[Any]:
    """A layer of each kind."""
    layers = (layer for layer in model.modules() if isinstance(layer, QuantizedLinear))
    return list({(_kind(layer), _device(layer)): layer for layer in layers}.values())


def _device(layer: Any) -> torch.device:
    hook = hooks.offloader(layer)
    return torch.device(hook.execution_device if hook else layer._elements().device)


def _token_bytes(layer: Any) -> int:
    """The input, its quantised form and the output."""
    n, k = layer._shape
    return int((n + 2 * k) * layer._wide.itemsize)


@torch.no_grad()
def _run(layer: Any, tokens: int) -> None:
    # Not through `forward`, since the model's hooks and the other ranks should see nothing.
    rows = layer._elements().new_zeros((tokens, layer._shape[1]), dtype=layer._wide)
    layer._multiply(rows, layer.bias)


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


def warm_layers(layers: Iterable[Any], most: int, room: int) -> None:
    """The calls that are in flight take about `room` bytes."""
    budget, most = _Budget(max(room, _LEAST_BYTES)), min(most, MOST_TOKENS)
    keys = {(_kind(layer), backend_of(_device(layer))): layer for layer in layers}
    keys = {key: layer for key, layer in keys.items() if _warm[key] < most}

    def run(call: tuple[Any, int]) -> None:
        with budget.take(_token_bytes(call[0]) * call[1]):
            _run(*call)

    # Neighbours mostly share a kernel, so a sparse pass comes first to give each thread its own.
    # Large calls lead, so that the allocator can serve the small ones from their blocks.
    counts = token_counts(most)[::-1]
    calls = [(layer, m) for m in counts[::12] + counts for layer in keys.values()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(run, calls))
    _warm.update(dict.fromkeys(keys, most))
    if keys:
        torch.cuda.empty_cache()


def warm_outline(model: Any, device: torch.device, most: int) -> None:
    """Warms a model that is on the meta device, in the memory that its weights have yet to take."""
    layers = [copy.deepcopy(layer).to_empty(device=device) for layer in kinds_of(model)]
    for layer in layers:
        for name, part in layer.named_buffers():
            if name == "input_order":
                part.copy_(torch.arange(len(part)))
            else:
                part.zero_()
    room = min(bytes_of(model), torch.cuda.mem_get_info(device)[0])
    room = max(3 * room // 4 - sum(map(bytes_of, layers)), _LEAST_BYTES)
    warm_layers(layers, min(most, room // max(map(_token_bytes, layers))), room)


def warm_up(model: torch.nn.Module, max_tokens: int = MOST_TOKENS) -> None:
    """Compiles, on all cores, what the model's inference layers need for up to `max_tokens` rows.

    The default covers any number. It runs one layer of each kind at each size, and so needs the
    memory of that layer's input and output.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"the model is {type(model).__name__}, but must be a torch.nn.Module")
    if type(max_tokens) is not int or max_tokens < 1:
        raise Error(f"max_tokens is {max_tokens!r}, but must be a positive integer")
    layers = kinds_of(model)
    if not layers:
        raise Error("the model has no quantised layer for inference; call scalemm.convert first")
    with contextlib.ExitStack() as undo:
        for layer in layers:
            if hook := hooks.offloader(layer):
                hook.pre_forward(layer)
                undo.callback(hook.post_forward, layer, None)
        warm_layers(layers, max_tokens, bytes_of(model) // 10)
