"""The expert layer for inference, and its state dict."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from .._C import Error
from .._experts import projection
from .._tensor import QuantizedTensor, Record, second_suffix, wrap
from ..ops import experts
from ..ops.device import reads_swizzled, runs_while_tracing
from ..ops.formats import FORMATS, check_scalar, swizzle, unswizzle
from ..ops.projection import Projection
from ..ops.routing import Gating
from ..ops.stack import build_stack, matrix_of
from .experts import PROJECTIONS, Experts
from .packing import as_integers, check_zero_points, with_layout
from .plain_scales import PlainScales

# A weight, its bias and its input's static scale.
Given = tuple[QuantizedTensor, Tensor | None, Tensor | None]


class QuantizedExperts(Experts):
    """Its state dict is its buffers and biases, so that any loader can fill it.

    Each weight is stored as `QuantizedTensor.state_dict` does, with one-byte types as uint8.
    """

    # The weights that came with plain scales and were swizzled here, with the shape that their
    # state keeps. Both are replaced whole, since earlier releases' pickles lack them.
    _plain_shapes: dict[str, tuple[int, ...]] = {}
    _plain: dict[str, PlainScales] = {}

    def __init__(self, gate_up: Given, down: Given, inputs: str | None, gating: Gating) -> None:
        torch.nn.Module.__init__(self)
        self._hold(gate_up, down, inputs, gating)

    def _hold(self, gate_up: Given, down: Given, inputs: str | None, gating: Gating) -> None:
        both = projection("gate_up", *gate_up), projection("down", *down)
        self.input_format = experts.choose_inputs(*both, inputs)
        self._describe(experts.check_layer(experts.Layer(*both, self.input_format, gating)), gating)
        self._plain_shapes, self._plain = {}, {}
        # The fields of each weight's record, and the names of its buffers.
        self._records: dict[str, tuple[Any, ...]] = {}
        self._names: dict[str, tuple[str, ...]] = {}
        for name, (weight, *_), held in zip(PROJECTIONS, (gate_up, down), both, strict=True):
            check_zero_points(weight.zero_point)
            self._records[name] = held.format, held.swizzled, held.second is not None, weight.dtype
            suffixes = "", "_scale", second_suffix(held.format), "_input_scale"
            self._names[name] = tuple(name + suffix for suffix in suffixes)
            for key, part in zip(self._names[name], (*held[:3], held.input_scale), strict=True):
                self._buffers[key] = None if part is None else part.detach()
            self._buffers[f"{name}_format"] = self._record(name).to(weight.device)
            bias = held.bias
            if bias is not None and not isinstance(bias, torch.nn.Parameter):
                bias = torch.nn.Parameter(bias, requires_grad=False)
            self.register_parameter(f"{name}_bias", bias)
        self._suit_device()

    def _suit_device(self) -> None:
        """Swizzles plain scales once, where kernels would otherwise gather them in each call."""
        for name in PROJECTIONS:
            stack, key = self._projection(name).stack, self._names[name][1]
            format, swizzled, *rest = self._records[name]
            if FORMATS[format].narrow and not swizzled and reads_swizzled(stack.scale):
                with torch.inference_mode(stack.scale.is_inference()):
                    self._buffers[key] = torch.stack([swizzle(each) for each in stack.scale])
                self._records = self._records | {name: (format, True, *rest)}
                self._plain_shapes = self._plain_shapes | {name: tuple(stack.scale.shape)}

    def _settle(self) -> None:
        """Takes up what loaders have written to a state dict."""
        for plain in self._plain.values():
            plain.settle()

    def _refresh_plain(self) -> None:
        """After the scales have been written to, or replaced."""
        kept = self._plain.items()
        self._plain = {name: p for name, p in kept if p.is_of(getattr(self, f"{name}_scale"))}
        for plain in self._plain.values():
            plain.renew()

    @runs_while_tracing
    def _collect(self) -> None:
        for plain in self._plain.values():
            plain.collect()

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return {k: v for k, v in super().__getstate__().items() if k != "_plain"}  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._suit_device()

    def _state_record(self, name: str) -> Record:
        record = Record(*self._records[name])
        return record._replace(swizzled=False) if name in self._plain_shapes else record

    def _record(self, name: str) -> Tensor:
        text = self._state_record(name).encode()
        return torch.tensor(list(text), dtype=torch.uint8, device="cpu")

    def _projection(self, name: str) -> Projection:
        buffers: Any = self._buffers
        data, scale, second, input_scale = self._names[name]
        format, swizzled, *_ = self._records[name]
        parts = buffers[data], buffers[scale], buffers[second]
        if name in self._plain_shapes:
            self._collect()
            # Loaders may put a state's scales in the buffer's place. The shapes never agree.
            swizzled = parts[1].shape != self._plain_shapes[name]
        bias = getattr(self, f"{name}_bias")
        return Projection(*parts, format, swizzled, bias, buffers[input_scale])

    @property
    def gate_up(self) -> QuantizedTensor:
        return wrap(self._projection("gate_up_proj").stack, self._records["gate_up_proj"][3])

    @property
    def down(self) -> QuantizedTensor:
        return wrap(self._projection("down_proj").stack, self._records["down_proj"][3])

    def _run(self, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        both = self._projection("gate_up_proj"), self._projection("down_proj")
        return experts.run(x, ids, weights, experts.Layer(*both, self.input_format, self.gating))

    def _settings(self) -> dict[str, Any]:
        formats = dict.fromkeys(record[0] for record in self._records.values())
        return {"format": " and ".join(formats), "input_format": self.input_format}

    def reset_parameters(self) -> None:
        raise Error("quantised experts cannot be initialised; load a state dict into the layer")

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Scales move as integers, so that `module.half()` does not round them."""
        self._settle()
        own = {id(buffer) for buffer in self._buffers.values()}

        def convert(tensor: Tensor) -> Tensor:
            if id(tensor) not in own:
                return fn(tensor)
            bits = as_integers(tensor)
            if (moved := fn(bits)).dtype != bits.dtype:
                raise Error(f"quantised experts cannot become {moved.dtype}; use `to`, not `type`")
            return moved.view(tensor.dtype)

        super()._apply(convert, recurse)  # type: ignore[no-untyped-call]
        self._refresh_plain()
        self._suit_device()
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        self._settle()
        self._refresh_plain()
        for name, shape in self._plain_shapes.items():
            if (held := self._projection(name)).swizzled:
                destination[f"{prefix}{name}_scale"] = self._plain_copy(name, held.scale, shape)
        # The buffers are only there for loaders to fill, and `to_empty` loses their text.
        destination.update({f"{prefix}{name}_format": self._record(name) for name in PROJECTIONS})

    def _plain_copy(self, name: str, scale: Tensor, shape: tuple[int, ...]) -> Tensor:
        if type(scale) is not Tensor or scale.is_meta:
            return torch.stack([unswizzle(each, *shape[1:]) for each in scale])
        if name not in self._plain:
            # An inference tensor would not count the writes to it.
            with torch.inference_mode(False):
                self._plain = self._plain | {name: PlainScales(scale, *shape)}
        return self._plain[name].plain

    def _stored(self, state: dict[str, Any], prefix: str, name: str) -> dict[str, Tensor]:
        """One weight's tensors, in the forms of their buffers."""
        weight, own = QuantizedTensor.from_state_dict(state, prefix + name), self._projection(name)
        check_zero_points(weight.zero_point)
        stack = stored = weight._operand
        if stack.format == own.format and stack.swizzled != own.swizzled and stack.data.dim() == 3:
            stack = build_stack(
                len(stored.data), lambda e: with_layout(matrix_of(stored, e), own.swizzled)
            )
        if stack.format != own.format:
            raise Error(f"{prefix}{name} is {stack.format}, but the layer is {own.format}")
        parts = {f"{name}_format": self._record(name)}
        for key, part, held in zip(self._names[name], stack[:3], own[:3], strict=False):
            found, expected = (
                None if t is None else (t.dtype, list(t.shape)) for t in (part, held)
            )
            if found != expected:
                raise Error(
                    f"{prefix}{key} is {found}, but the layer holds {expected}; make the layer as "
                    "the stored one was made"
                )
            if part is not None:
                parts[key] = part
        return parts

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        self._settle()
        # The state is this call's own copy. Both weights are checked before either is loaded.
        for name, (*parts, input_scale) in self._names.items():
            scale = state_dict.get(prefix + input_scale)
            check_scalar(prefix + input_scale, scale)
            if any(prefix + key in state_dict for key in (*parts, f"{name}_format")):
                if (scale is None) != (self._buffers[input_scale] is None):
                    where = "layer" if scale is None else "state"
                    raise Error(f"{prefix}{input_scale} is only in the {where}")
                for key, part in self._stored(state_dict, prefix, name).items():
                    state_dict[prefix + key] = part
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._refresh_plain()
        self._suit_device()


Experts._for_inference = QuantizedExperts
