"""Where a call runs, and whether it may go there without PyTorch's dispatcher."""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _C
from .._C import Error
from .tangents import refuse_tangents

Tensors = Sequence[Tensor | None]
Function = TypeVar("Function", bound=Callable[..., Any])

if _wheels := importlib.util.find_spec("nvidia"):
    for _folder in _wheels.submodule_search_locations or ():
        _C.add_toolkit(os.path.join(os.path.abspath(_folder), "cu13"))


class Switch:
    """Something that is on until `undo`, or until the end of its `with` block."""

    def __init__(self, undo: Callable[[], None]) -> None:
        self._undo: Callable[[], None] | None = undo

    def undo(self) -> None:
        undo, self._undo = self._undo, None
        if undo:
            undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


# The last one runs CPU tensors.
simulators: list[_C.Simulator] = []
_open_simulator = functools.cache(_C.Simulator)
_open_gpu = functools.cache(_C.open_gpu)


def simulator(arch: str = "sm_90a") -> Switch:
    """Runs CPU tensors, in every thread, on the PTX simulator of `arch`."""
    opened = _open_simulator(arch)
    simulators.append(opened)

    def undo() -> None:
        del simulators[-1 - simulators[::-1].index(opened)]

    return Switch(undo)


def backend_of(device: torch.device) -> _C.Backend:
    if device.type == "cuda":
        return _open_gpu(device.index)
    if device.type == "cpu" and simulators:
        return simulators[-1]
    raise Error(
        f"the tensors are on {device}, but scalemm runs on CUDA devices; move them there, or run "
        "CPU tensors on the simulator, inside `with scalemm.simulator():`"
    )


def reads_swizzled(scales: Tensor) -> bool:
    """Whether they lie where the tensor core reads swizzled scales, and kernels gather others."""
    if type(scales) is not Tensor:
        return False
    try:
        return backend_of(scales.device).block_scales
    except Error:
        # A layer may rest where it cannot run. A call there says why.
        return False


def check_device(name: str, tensor: Tensor | None, device: torch.device) -> None:
    if tensor is not None and tensor.device != device:
        raise Error(f"{name} is on {tensor.device}, but must be with the others on {device}")


_PLAIN = (Tensor, torch.nn.Parameter)
_torch: Any = torch._C
# torch.cuda.current_stream takes half as long as a launch, to wrap this. CPU builds lack it.
current_stream: Any = getattr(_torch, "_cuda_getCurrentRawStream", None)
# How many SMs matrix products are to leave to other kernels, or None.
sm_carveout: Callable[[], int | None] = _torch._get_sm_carveout_experimental
_current_gpu: Any = getattr(_torch, "_cuda_getDevice", None)
_fills_new_tensors = _torch._get_deterministic_algorithms
_guards = _torch._dynamo.guards


def allocator_of(device: torch.device, index: int) -> Callable[..., Tensor]:
    """From a shape, strides and a dtype to a new tensor. `index` is the GPU's, or -1."""
    # Inductor's take half the time, but know only the current GPU.
    if not _fills_new_tensors() and (index < 0 or index == _current_gpu()):
        return _guards._empty_strided_cpu if index < 0 else _guards._empty_strided_cuda  # type: ignore[no-any-return]
    return lambda shape, steps, dtype: torch.empty_strided(shape, steps, dtype=dtype, device=device)


def is_traced() -> bool:
    """Whether torch.compile, torch.export, make_fx or torch.jit is recording."""
    return bool(
        torch.compiler.is_compiling()
        or _torch._get_dispatch_mode(_torch._TorchDispatchModeKey.PROXY)
        or _torch._is_tracing()
    )


def runs_while_tracing(function: Function) -> Function:
    """torch.compiler.assume_constant_result, which would import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_deriving() -> bool:
    return torch.is_grad_enabled() or forward_ad._current_level >= 0


def is_direct(tensors: Tensors) -> bool:
    """Whether the dispatcher would do nothing for these but add to the host's time.

    Every call asks this first, so it also refuses what the dispatcher would lose.
    """
    if forward_ad._current_level >= 0:
        refuse_tangents(tensors)
    if (
        torch.compiler.is_compiling()
        or _torch._len_torch_dispatch_stack()
        or _torch._is_torch_function_mode_enabled()
        or _torch._are_functorch_transforms_active()
        or _torch._is_tracing()
        or _torch._autograd._profiler_enabled()
    ):
        return False
    for t in tensors:
        if t is not None and (
            type(t) not in _PLAIN
            or t.is_meta
            or t.is_neg()
            or (t.requires_grad and torch.is_grad_enabled())
        ):
            return False
    return True
