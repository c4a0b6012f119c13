"""Launches kernels, and repeats a call's launches without working them out again.

Checking and interpreting arguments takes many times as long as a launch. A call that only makes
new tensors with `empty` and passes whole tensors to `launch` is recorded. Later calls whose
arguments differ only in their addresses play the recording. Arguments that lie one after another
may be passed as one tensor, and the recording then serves only others that do.
"""

import functools
import itertools
import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from .. import _C
from .device import Function, Tensors, allocator_of, current_stream, simulators, sm_carveout
from .formats import cdiv

# For each function. Shapes that never repeat must not fill the memory.
_MOST_RECORDINGS = 4096
# That of a workspace, which is the strictest.
_ALIGNMENT = 256
_read_signature = _C.SignatureReader(Tensor).read


class _Launch(NamedTuple):
    call: Callable[..., None]
    backend: _C.Backend
    device: torch.device
    reads: Tensors
    writes: Tensors
    scalars: tuple[float, ...]


@dataclass
class _Trace:
    tensors: list[Tensor] = field(default_factory=list)
    launches: list[_Launch] = field(default_factory=list)


class _Thread(threading.local):
    trace: _Trace | None = None


_thread = _Thread()


class _Recording(NamedTuple):
    # A slot is an index into 0, the arguments' addresses, the new tensors' and the offsets'.
    steps: list[tuple[Callable[..., None], Callable[[list[int]], Any], tuple[float, ...]]]
    written_slots: set[int]
    # Two slots, and how far the second's address must be after the first's.
    distances: list[tuple[int, int, int]]
    # The results, and then one tensor that holds all the other new ones, at these offsets.
    new_tensors: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]
    offsets: list[int]
    # From the new tensors and a last None.
    pick_result: Callable[[list[Any]], Any]
    device: torch.device
    # The device's index, or -1 for the CPU.
    gpu: int
    simulator: _C.Simulator | None


def empty(
    like: Tensor, shape: tuple[int, ...], dtype: torch.dtype, strides: tuple[int, ...] | None = None
) -> Tensor:
    if strides is None:
        tensor = like.new_empty(shape, dtype=dtype)
    else:
        tensor = like.new_empty_strided(shape, strides, dtype=dtype)
    if _thread.trace:
        _thread.trace.tensors.append(tensor)
    return tensor


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _span(tensor: Tensor | None, written: bool) -> tuple[int, int, bool]:
    if tensor is None or tensor.numel() == 0:
        return 0, 0, False
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), (last + 1) * tensor.element_size(), written


def launch(
    call: Callable[..., None],
    backend: _C.Backend,
    device: torch.device,
    reads: Tensors,
    writes: Tensors,
    *scalars: float,
) -> None:
    """Gives `call` the current stream, the tensors' addresses and the scalars."""
    if isinstance(backend, _C.Simulator):
        spans = [_span(t, False) for t in reads] + [_span(t, True) for t in writes]
        backend.stage(spans, lambda addresses: call(0, addresses, *scalars))
    else:
        call(current_stream(device.index), [_address(t) for t in (*reads, *writes)], *scalars)
    if _thread.trace:
        _thread.trace.launches.append(_Launch(call, backend, device, reads, writes, scalars))


def _distances(trace: _Trace, arguments: list[Tensor]) -> list[tuple[int, int, int]] | None:
    """Between arguments that a launch reads as one. None if it reads past them."""
    spans = [_span(t, False)[:2] for t in (None, *arguments)]
    # Of arguments that start together, the longest is kept.
    longest = {
        at: (slot, size) for slot, (at, size) in sorted(enumerate(spans), key=lambda s: s[1])
    }
    distances = []
    for tensor in (t for launch in trace.launches for t in (*launch.reads, *launch.writes)):
        start, size, _ = _span(tensor, False)
        first, covered = longest.get(start, (0, size))
        while covered < size:
            if start + covered not in longest:
                return None
            slot, more = longest[start + covered]
            distances.append((first, slot, covered))
            covered += more
    return distances


def _record(trace: _Trace, arguments: Any, addresses: list[int], result: Any) -> _Recording | None:
    """None if a launch or the result has a tensor from elsewhere, such as a copy."""
    distances = _distances(trace, [each for each in arguments if isinstance(each, Tensor)])
    if not trace.launches or distances is None:
        return None
    returned = result if isinstance(result, tuple) else (result,)
    results = [each for each in returned if each is not None]
    # A result may be another view of a new tensor.
    spans = [_span(t, True) for t in trace.tensors]
    kept = [_span(t, True) for t in results]
    if not all(span[1] and span in spans for span in kept):
        return None
    inner = [span for span in spans if span[1] and span not in kept]
    sizes = [cdiv(span[1], _ALIGNMENT) * _ALIGNMENT for span in inner]
    *offsets, total = itertools.accumulate(sizes, initial=0)
    new = [(tuple(t.shape), t.stride(), t.dtype) for t in results]
    new += [((total,), (1,), torch.uint8)] * bool(inner)
    known = [*addresses, *(span[0] for span in kept), *[-1] * bool(inner), *(s[0] for s in inner)]
    steps, written = [], set(range(len(addresses), len(addresses) + len(new)))
    for call, _, _, reads, writes, scalars in trace.launches:
        try:
            slots = [known.index(_address(t)) for t in (*reads, *writes)]
        except ValueError:
            return None
        steps.append((call, operator.itemgetter(*slots), scalars))
        written.update(slots[len(reads) :])
    order = itertools.count()
    pick = operator.itemgetter(*(-1 if each is None else next(order) for each in returned))
    _, backend, device, *_ = trace.launches[0]
    simulator = backend if isinstance(backend, _C.Simulator) else None
    gpu = -1 if simulator else device.index
    return _Recording(list(steps), written, distances, new, offsets, pick, device, gpu, simulator)


def _play(steps: Any, offsets: list[int], stream: int, addresses: list[int]) -> None:
    scratch = addresses[-1]
    for offset in offsets:
        addresses.append(scratch + offset)
    for call, pick, scalars in steps:
        call(stream, pick(addresses), *scalars)


def _simulate(recording: _Recording, simulator: _C.Simulator, values: list[Any]) -> None:
    tensors = [None, *(value for value in values if isinstance(value, Tensor))]
    spans = [_span(t, i in recording.written_slots) for i, t in enumerate(tensors)]
    # One launch may read neighbours as one tensor. Spans that overlap are staged together.
    starts = {start for start, size, _ in spans if size}
    spans = [(at, size + (at + size in starts and not w and size > 0), w) for at, size, w in spans]
    simulator.stage(spans, functools.partial(_play, recording.steps, recording.offsets, 0))


class Recordings:
    """Those of one function."""

    def __init__(self) -> None:
        self._known: dict[Any, _Recording] = {}

    def _run_and_record(
        self, function: Callable[..., Any], arguments: Any, key: Any, addresses: list[int]
    ) -> Any:
        trace = _thread.trace = _Trace()
        try:
            result = function(*arguments)
        finally:
            _thread.trace = None
        if recording := _record(trace, arguments, addresses, result):
            if len(self._known) >= _MOST_RECORDINGS:
                self._known.clear()
            self._known[key] = recording
        return result

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """The arguments are tensors and hashable values, and alone decide what is launched."""
        # Within another call, the launches belong to that one's recording.
        signature = None if _thread.trace else _read_signature(arguments)
        if signature is None:
            return function(*arguments)
        key, addresses = signature
        if carveout := sm_carveout():
            key = key, carveout
        try:
            recording = self._known.get(key)
        except TypeError:
            # The function will say which argument has the wrong type.
            return function(*arguments)
        if recording is None:
            return self._run_and_record(function, arguments, key, addresses)
        steps, _, distances, new_tensors, offsets, pick_result, device, gpu, simulator = recording
        if simulator and [simulator] != simulators[-1:]:
            return self._run_and_record(function, arguments, key, addresses)
        for first, second, distance in distances:
            if addresses[second] - addresses[first] != distance:
                return function(*arguments)
        allocate = allocator_of(device, gpu)
        tensors: list[Any] = []
        for form in new_tensors:
            tensors.append(tensor := allocate(*form))
            addresses.append(tensor.data_ptr())
        if simulator:
            _simulate(recording, simulator, [*arguments, *tensors])
        else:
            _play(steps, offsets, current_stream(gpu), addresses)
        tensors.append(None)
        return pick_result(tensors)


def replayed(function: Function) -> Function:
    recordings = Recordings()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return recordings.call(function, arguments)

    return cast(Function, call)
