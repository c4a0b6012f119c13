"""vLLM's linear layers and output head."""

import collections
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.linear import (
    LinearMethodBase,
    RowParallelLinear,
    UnquantizedLinearMethod,
)
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

from ..._C import Error
from ..._tensor import wrap
from ...nn.linear import Linear
from ...nn.packing import with_layout
from ...ops import inference
from ...ops.formats import FORMATS, WIDE_TYPES
from ...ops.operand import Operand
from .. import slices, warming
from . import gates
from .source import WARMING_ROOM, Receipt, Source, drop_receipts


class Product(torch.nn.Module):
    """Some of a layer's output columns. It holds plain buffers, for vLLM to trace."""

    data: Tensor
    scale: Tensor
    second: Tensor | None
    input_scale: Tensor | None
    input_order: Tensor | None

    def __init__(self, piece: slices.Piece, zeros: tuple[int, int], start: int) -> None:
        super().__init__()
        weight = with_layout(piece.weight, FORMATS[piece.weight.format].narrow)
        tensors = *weight[:3], piece.input_scale, piece.input_order
        names = "data", "scale", "second", "input_scale", "input_order"
        for name, tensor in zip(names, tensors, strict=True):
            self.register_buffer(name, tensor)
        self.format, self.swizzled, self.input_format = *weight[3:], piece.input_format
        self.zeros, self.start, self.end = zeros, start, start + len(weight.data)

    @property
    def operand(self) -> Operand:
        return Operand(self.data, self.scale, self.second, self.format, self.swizzled)

    def own(self, bias: Tensor | None) -> Tensor | None:
        return None if bias is None else bias[self.start : self.end]

    def forward(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        if self.input_order is not None:
            rows = rows.index_select(1, self.input_order)
        if self.zeros != (0, 0):
            rows = torch.nn.functional.pad(rows, self.zeros)
        inputs = rows, self.input_scale, self.input_format
        return inference.linear(*inputs, self.operand, self.own(bias), False)

    def as_layer(self, bias: Tensor | None, dtype: torch.dtype) -> Linear:
        """One that launches the same kernels."""
        inputs: dict[str, Any] = {"input_format": self.input_format}
        inputs["input_scale"] = self.input_scale
        return Linear.from_quantized(wrap(self.operand, dtype), self.own(bias), **inputs)


class WideMethod(UnquantizedLinearMethod):  # type: ignore[misc]
    """For a layer that the checkpoint does not quantise, as far as its name tells."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def process_weights_after_loading(self, layer: Any) -> None:
        self._source.check_claims()
        super().process_weights_after_loading(layer)

    def create_weights(self, layer: Any, *arguments: Any, **options: Any) -> None:
        load = options.pop("weight_loader")

        def load_wide(param: Any, tensor: Tensor, *rest: Any, **named: Any) -> None:
            if tensor.dtype not in WIDE_TYPES:
                raise Error(
                    f"vLLM gives {layer.prefix} a weight of {tensor.dtype}, but the checkpoint has "
                    "no quantised layer of that name; serve it without --quantization scalemm"
                )
            load(param, tensor, *rest, **named)

        super().create_weights(layer, *arguments, weight_loader=load_wide, **options)


class LinearMethod(LinearMethodBase):  # type: ignore[misc]
    """`names` are the stored layers that vLLM fuses into this one, in their order."""

    def __init__(self, source: Source, names: list[str]) -> None:
        self._source, self._names = source, names
        self._infos = [source.stored.layers[name] for name in names]

    def create_weights(
        self,
        layer: Any,
        input_size_per_partition: int,
        output_partition_sizes: list[int],
        input_size: int,
        output_size: int,
        params_dtype: torch.dtype,
        **_: Any,
    ) -> None:
        self._n, self._k, self._whole_k = (
            sum(output_partition_sizes),
            input_size_per_partition,
            input_size,
        )
        for info in self._infos:
            # scalemm saves a weight with the zeros that pad its rows.
            own = f"{info.name}.weight_format" in self._source.stored.parts[info.name]
            padded = [input_size + -input_size % multiple for multiple in (16, 32, 64) if own]
            if info.in_features not in (input_size, *padded):
                raise Error(
                    f"{info.name!r} has {info.in_features} inputs, but the model's config asks "
                    f"for {input_size}"
                )
        # Attention looks at the weight's type and device, whatever the family calls it.
        keys: dict[str, list[str]] = collections.defaultdict(list, weight=[])
        for name in self._names:
            for word, key in self._source.parts(name):
                if word != "bias":
                    keys[word].append(key)
        for word, awaited in keys.items():
            layer.register_parameter(word, Receipt(self._source, awaited, params_dtype))

    def _rows(self, layer: Any) -> Tensor:
        """This rank's rows of the stored layers. vLLM shards their numbers as it would them."""
        stored = sum(info.out_features for info in self._infos)
        if isinstance(layer, ParallelLMHead):
            expected = layer.org_vocab_size
        elif hasattr(layer, "num_kv_head_replicas"):
            q, *others = layer.output_sizes
            expected = q + sum(others) // layer.num_kv_head_replicas
        else:
            expected = layer.output_size
        if stored != expected:
            raise Error(f"it has {stored} outputs, but the model's config asks for {expected}")
        rows: Any = torch.nn.Parameter(torch.empty(self._n, dtype=torch.int64), requires_grad=False)
        rows.output_dim = 0
        layer.weight_loader(rows, torch.arange(stored))
        return rows.data  # type: ignore[no-any-return]

    def _read(self, layer: Any, name: str) -> slices.Piece:
        stored = self._source.stored.load(name)
        if layer.bias is None and stored.bias is not None and stored.bias.any():
            raise Error("it has a bias, but the model's config gives that layer none")
        piece = slices.Piece.of(stored)
        # Latent attention reads this weight back by multiplying an identity matrix, whose ones a
        # static scale would round.
        if name.endswith(".kv_b_proj") and piece.input_scale is not None:
            return piece._replace(input_format="bf16", input_scale=None)
        return piece

    def _products(self, layer: Any) -> list[Product]:
        start = layer.tp_rank * self._k if isinstance(layer, RowParallelLinear) else 0
        products: list[Product] = []
        pieces = [self._read(layer, name) for name in self._names]
        for whole in slices.gather(pieces, self._rows(layer)):
            piece, zeros = slices.cut(whole, start, start + self._k, self._whole_k)
            products.append(Product(piece, zeros, products[-1].end if products else 0))
        return products

    def process_weights_after_loading(self, layer: Any) -> None:
        self._source.check_claims()
        device = drop_receipts(layer)
        layer.weight = torch.nn.Parameter(
            torch.empty(0, dtype=layer.params_dtype, device=device), requires_grad=False
        )
        try:
            layer.products = torch.nn.ModuleList(self._products(layer)).to(device)
        except Error as error:
            raise Error(f"cannot serve {' + '.join(self._names)}: {error}") from None
        later_rank = isinstance(layer, RowParallelLinear) and layer.tp_rank > 0
        bias = None if later_rank or getattr(layer, "skip_bias_add", False) else layer.bias
        layers = [product.as_layer(bias, layer.params_dtype) for product in layer.products]
        steps = [warming.linear_step(each) for each in layers]
        shards = getattr(layer, "output_sizes", ())
        if self._source.gate and len(layers) == 1 and len(shards) == 2 and len(set(shards)) == 1:
            steps += gates.prepare(layers[0], self._source.gate)
        if device.type == "cuda":
            warming.warm(steps, self._source.max_tokens, WARMING_ROOM)

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = x if x.dim() == 2 else x.reshape(-1, x.shape[-1])
        results = [product(rows, bias) for product in layer.products]
        y: Tensor = results[0] if len(results) == 1 else torch.cat(results, 1)
        return y if x.dim() == 2 else y.view(*x.shape[:-1], y.shape[1])

    def tie_weights(self, layer: Any, embed_tokens: Any) -> None:
        raise Error(
            f"{self._names[0]!r} is quantised, but vLLM ties it to the embedding; give "
            """--hf-overrides '{"tie_word_embeddings": false}'"""
        )
