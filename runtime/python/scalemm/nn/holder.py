"""How an inference layer holds its weight."""

import math
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Self, cast

import torch
from torch import Tensor

from .._C import Error
from .._tensor import QuantizedTensor, Record, second_suffix, wrap
from ..ops import host, inference
from ..ops.cast import dequantize_op
from ..ops.device import is_traced, reads_swizzled, runs_while_tracing
from ..ops.formats import (
    FORMATS,
    WIDE_TYPES,
    check_tensor,
    scale_shape,
    swizzle,
    type_name,
    widened,
)
from ..ops.operand import Operand, extents
from . import fused, parallel
from .linear import Linear
from .packing import (
    INTEGERS,
    as_floats,
    as_integers,
    check_zero_points,
    checked_order,
    k_multiple,
    pack,
    with_layout,
    with_padding,
)
from .plain_scales import PlainScales
from .weight import Weight

PARTS = ("weight", "weight_scale", "weight_global_scale", "weight_zero")
INPUT_PARTS = ("input_scale", "input_order")
# The keys of the state dict, but for the bias.
STATE = (*PARTS, *INPUT_PARTS, "weight_format")


def _no_matrix(scale: Tensor) -> Tensor:
    """The same memory, in a shape to which a state's scales cannot be broadcast."""
    return scale.view(-1) if scale.is_contiguous() else scale.unsqueeze(-1)


class WeightHolder(Linear):
    """Its weight's buffers hold integers: `module.half()` leaves them alone, and gloo sends them.

    A loader that copied a state dict into them would round its values. So the scales' buffer is
    never a matrix, as a state's scales are: the copy fails, and a matrix of integers is refused.

    Writing to the tensors of its state dict loads it whole. They are views, or a `PlainScales`.
    The buffer "weight" is the elements, but the attribute is a `Weight`, which gives the values.
    """

    weight_scale: Tensor
    weight_global_scale: Tensor | None
    input_scale: Tensor | None
    _plain: PlainScales | None = None
    # The names of the operand's tensors, and the type of its scales.
    _parts: tuple[str, str, str]
    _scale_dtype = torch.float32
    _kept: Weight | None = None
    # Views of this and the next joined layers' one scale each, and what they were made from.
    _spread: tuple[Any, list[Tensor]] | None = None
    # The zeros that follow each row of the weight, and so of the input.
    _padding = 0
    # What `module.to` has made of the type that the weight had.
    _cast_dtype: torch.dtype | None = None

    def _hold(
        self,
        weight: QuantizedTensor,
        split: parallel.Split | None,
        input_format: str | None,
        input_scale: Tensor | None,
        fast_accum: bool,
    ) -> None:
        """`weight` is this rank's shard."""
        self.format, self._swizzled, self._dtype = weight.format, weight.swizzled, weight.dtype
        self._parts = "weight", "weight_scale", "weight" + second_suffix(self.format)
        self._scale_dtype = weight.scale.dtype
        self._buffers["weight_global_scale"] = None
        if FORMATS[self.format].integer:
            self._buffers.setdefault("input_order", None)
        static = input_scale is not None
        self.input_format = inference.choose_input(self.format, input_format, static)
        self.fast_accum, self._sharding, self._transposed = fast_accum, split, False
        fused.demand_calls(self)
        self._padding = -self.in_features % self._multiple
        self._replace(with_padding(weight._operand, self._multiple))
        self._buffers["input_scale"] = None if input_scale is None else input_scale.detach()
        # A load in place writes to the second, and no code of ours runs until the next call.
        self._good_record = self._own_record().encode()
        self._record = bytearray(self._good_record)
        self._suit_device()

    def _suit_device(self) -> None:
        """Swizzles plain scales once, where kernels would otherwise gather them in each call."""
        if FORMATS[self.format].narrow and not self._swizzled and reads_swizzled(self.weight_scale):
            with torch.inference_mode(self.weight_scale.is_inference()):
                operand = with_layout(self._operand(), True)
            self._swizzled = True
            self._replace(operand)

    @property
    def _multiple(self) -> int:
        return k_multiple(self.format, self.input_format)

    def _replace(self, operand: Operand) -> None:
        self._scale_shape = scale_shape(FORMATS[self.format], *extents(operand), self._swizzled)
        parts = operand.data, _no_matrix(operand.scale), operand.second
        for name, part in zip(self._parts, parts, strict=True):
            self._buffers[name] = None if part is None else as_integers(part)
        self._plain = None

    def _own_record(self) -> Record:
        return Record(self.format, False, self._has_second, self._dtype)

    @property
    def _has_second(self) -> bool:
        return self._buffers[self._parts[2]] is not None

    def _set_order(self, order: Tensor) -> None:
        if not FORMATS[self.format].integer:
            raise Error(f"input_order applies only to int4, not to {self.format}; leave it out")
        self._buffers["input_order"] = checked_order(order, self.in_features)

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        self._check_loaded()
        derived = "_plain", "_kept", "_spread", "_record", "_good_record"
        return {k: v for k, v in super().__getstate__().items() if k not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Earlier releases held other shapes and types.
        scale = as_floats(self.weight_scale, self._scale_dtype)
        if scale.dim() != 2:
            scale = scale.view(state.get("_scale_shape", -1))
        parts = (
            self._elements(),
            scale,
            as_floats(self._buffers["weight" + second_suffix(self.format)]),
        )
        weight = wrap(Operand(*parts, self.format, self._swizzled), self._dtype)
        input_scale = as_floats(self.input_scale)
        self._hold(weight, self._sharding, self.input_format, input_scale, self.fast_accum)

    def _settle(self) -> None:
        """Takes up what loaders have written to a state dict, or put in the buffers' places."""
        if self._plain:
            self._plain.settle()
        for name in self._parts:
            if (part := self._buffers[name]) is not None and part.is_floating_point():
                self._check_type(name, part)
                self._set(name, part)

    def _refresh_plain(self) -> None:
        """After the scales have been written to, or replaced."""
        if self._plain and self._plain.is_of(self.weight_scale):
            self._plain.renew()
        else:
            self._plain = None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._settle()
        self._spread = None
        if (dtype := fn(self._elements().new_empty(0, dtype=self._wide)).dtype) in WIDE_TYPES:
            self._cast_dtype = dtype

        def convert(tensor: Tensor) -> Tensor:
            return as_floats(fn(as_integers(tensor))) if tensor is self.input_scale else fn(tensor)

        super()._apply(convert, recurse)  # type: ignore[no-untyped-call]
        self._refresh_plain()
        self._suit_device()
        return self

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        # With `assign`, the layer is now where the state was.
        self._suit_device()

    def _check_record(self, text: Iterable[int]) -> None:
        found, own = Record.decode(text, "weight"), self._own_record()
        if found._replace(dtype=own.dtype) != own:
            raise Error(
                f"the layer was given a weight of {found}, but holds {own}; make the layer as the "
                "stored one was made, and fill it with load_state_dict"
            )

    @runs_while_tracing
    def _check_loaded(self) -> None:
        if self._plain:
            self._plain.collect()
        if self._record != self._good_record:
            self._check_record(self._record)
            self._good_record = bytes(self._record)

    def _type_of(self, name: str) -> torch.dtype:
        types = {
            "weight": FORMATS[self.format].dtype,
            "weight_scale": self._scale_dtype,
            "weight_zero": torch.uint8,
            "input_order": torch.int32,
        }
        return types.get(name, torch.float32)

    def _check_type(self, name: str, part: Tensor) -> None:
        expected = self._type_of(name)
        if part.dtype not in (expected, INTEGERS[expected.itemsize]):
            raise Error(
                f"{name} is {part.dtype}, but {self.format} needs {expected}; take it from the "
                "state of a layer with that format"
            )
        if name == "weight_scale" and part.dim() == 2 and part.dtype != expected:
            raise Error(
                f"weight_scale is {part.dtype}, but must be {expected}; a state's values do not "
                "survive a cast to the types of the layer's buffers, so use load_state_dict"
            )

    def _operand(self) -> Operand:
        self._check_loaded()
        buffers: Any = self._buffers
        data, scale, second = buffers["weight"], buffers["weight_scale"], buffers[self._parts[2]]
        # Loaders and torch.func.functional_call put any tensors in the buffers' places.
        if data.dtype != torch.uint8 or scale.dim() == 2:
            self._check_type("weight", data)
            self._check_type("weight_scale", scale)
        if scale.dim() != 2:
            scale = scale.view(self._scale_shape)
        # A state dict's are plain, and the two layouts never have one shape.
        swizzled = self._swizzled and scale.shape == self._scale_shape
        return Operand(
            data, as_floats(scale, self._scale_dtype), as_floats(second), self.format, swizzled
        )

    def _elements(self) -> Tensor:
        return cast(Tensor, self._buffers["weight"])

    @property
    def _wide(self) -> torch.dtype:
        return self._cast_dtype or self._dtype

    @property
    def _shape(self) -> tuple[int, int]:
        """Of this rank's weight."""
        rows, width = self._elements().shape
        return rows, FORMATS[self.format].elements_in(width) - self._padding

    @property
    def _plain_shape(self) -> tuple[int, int]:
        rows, k = self._shape
        return scale_shape(FORMATS[self.format], rows, k + self._padding)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        if is_traced():
            return self._values()
        # One object, as a parameter is, since libraries find tied weights by their ids.
        kept, form = self._kept, (self, self._shape, self._wide, self._elements().device)
        if kept is None or (kept.layer, tuple(kept.shape), kept.dtype, kept.device) != form:
            self._release()
            kept = self._kept = Weight(self, torch.empty(form[1], dtype=form[2], device="meta"))
            # A cycle would keep the layer's memory until the next collection.
            kept.holder = weakref.ref(self)
        return kept

    def _release(self) -> None:
        """Whoever else has the `Weight` now keeps the layer alive."""
        kept = vars(self).pop("_kept", None)
        if kept is not None and kept.holder() in (self, None):
            kept.holder = lambda: self

    __del__ = _release

    def _values(self) -> Tensor:
        operand = self._operand()
        if host.holds(operand.data):
            values = host.dequantize(operand).to(self._wide)
        else:
            values = dequantize_op(*operand, self._wide)
        values, order = values[:, : self._shape[1]], self._buffers.get("input_order")
        return values.contiguous() if order is None else values[:, order.argsort()]

    def _pack(self, values: Tensor) -> Operand:
        if self._sharding or parallel.is_distributed(values):
            raise Error("a sharded weight cannot be quantised again; change it before convert")
        type_name("the weight", values.dtype)
        if values.dim() != 2 or values.shape[1] != self.in_features:
            raise Error(f"the weight is {list(values.shape)}, but must be [N, {self.in_features}]")
        values = values.dequantize() if isinstance(values, Weight) else values
        if (order := self._buffers.get("input_order")) is not None:
            values = values[:, order.to(values.device)]
        if FORMATS[self.format].integer:
            values = values.to(self._scale_dtype)
        return pack(values, self.format, self._multiple, self._swizzled, self._has_second)

    def _write(self, values: Tensor) -> None:
        """In place, so that graphs and state dicts follow."""
        operand = self._pack(values)
        self._settle()
        with torch.inference_mode():
            for name, part in zip(self._parts, operand[:3], strict=True):
                if part is not None:
                    own = cast(Tensor, self._buffers[name])
                    own.copy_(as_integers(part).reshape(own.shape))
        self._refresh_plain()

    def _assign(self, values: Tensor) -> None:
        if isinstance(values, Weight) and values.is_all_of(self):
            return
        # Tying to a weight that is offloaded must not take away the one that is here.
        if not (values.is_meta and values.shape == self._shape):
            self._replace(self._pack(values))
            self.out_features = values.shape[0]

    def _set(self, name: str, part: Any) -> None:
        """Takes one tensor of a state dict or of `named_buffers`, or the weight's values."""
        if part is None and name == "input_scale":
            self._buffers[name] = None
            return
        check_tensor(name, part)
        if name == "weight_format":
            return self._check_record(part.tolist())
        if name == "weight" and part.element_size() > 1:
            return self._assign(part)
        if name == "input_order":
            return self._set_order(part)
        own = self._buffers.get(name)
        if own is None and name != "input_scale":
            raise Error(f"the layer has no {name}; make it as the stored one was made")
        part = widened(part) if self._type_of(name) == torch.float32 else part
        self._check_type(name, part)
        check_zero_points(part if name == "weight_zero" else None)
        part = as_integers(part)
        shape: tuple[int, ...] = () if own is None else own.shape
        if name == "weight_scale":
            shape = self._scale_shape
            if self._swizzled and part.shape == self._plain_shape:
                part = swizzle(part)
            elif part.dim() != 2 and part.numel() == math.prod(shape):
                part = part.view(shape)
        if part.shape != shape and not part.numel() == math.prod(shape) == 1:
            raise Error(f"{name} is {list(part.shape)}, but the layer holds {list(shape)}")
        if self._plain:
            self._plain.settle()
        held = _no_matrix(part) if name == "weight_scale" else part.view(shape)
        self._buffers[name] = as_floats(held) if name == "input_scale" else held
        self._refresh_plain()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in STATE:
            self._set(name, value)
        else:
            super().__setattr__(name, value)

    @property
    def quantized_weight(self) -> QuantizedTensor:
        return wrap(self._operand(), self._dtype)

    @property
    def weight_format(self) -> Tensor:
        """torch.distributed.checkpoint looks each key of the state dict up as an attribute."""
        return torch.frombuffer(self._record, dtype=torch.uint8)

    def _split(self) -> parallel.Split | None:
        return self._sharding

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        if name != "weight":
            return super().register_parameter(name, param)
        if parallel.is_distributed(param):
            raise Error("a quantised weight cannot be sharded; parallelize before scalemm.convert")
        self._set(name, param)

    def reset_parameters(self) -> None:
        raise Error("a quantised weight cannot be initialised; load a state dict into the layer")
