"""The weights, tokens and routings that tools/experts.py times, and their float64 results."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

import scalemm
from scalemm.peers.timing import Contender, sample

BLOCK = 128
CHECKED_TOKENS = 4
# The experts, top-k, and hidden and intermediate sizes. DeepSeek's are one rank's share of eight.
MODELS = {
    "deepseek": (32, 8, 7168, 2048),
    "qwen": (128, 8, 2048, 768),
    "gpt-oss": (32, 4, 2880, 2880),
}
# The formats of the weights, and of the peers' activations.
FORMATS = {
    "fp8": ("e4m3:128x128", "e4m3:1x128"),
    "mxfp4-bf16": ("mxfp4", "bf16"),
    "mxfp4-fp8": ("mxfp4", "e4m3:row"),
}


def values(data: Tensor, scale: Tensor, format: str) -> Tensor:
    """One matrix with plain scales, in float64, from the formats' definitions."""
    if format.startswith("e2m1"):
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64, device=data.device)
        codes = torch.stack((data & 15, data >> 4), dim=2).flatten(1)
        elements = torch.cat((sizes, -sizes))[codes.int()]
    else:
        elements = data.double()
    scale = 2 ** (scale.view(torch.uint8).double() - 127) if "mx" in format else scale.double()
    if format.endswith("128x128"):
        scale = scale.repeat_interleave(BLOCK, 0)
    width = 32 if "mx" in format else BLOCK if format.endswith("128") else elements.shape[1]
    return elements * scale.repeat_interleave(width, 1)[: len(data), : elements.shape[1]]


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / expected.norm())


class Layout(NamedTuple):
    """Where the slots, token * top_k + choice, lie among rows."""

    # [tokens, top_k]
    rows: Tensor
    # For each row, or -1 in padding.
    slots: Tensor
    experts: Tensor


class Routing:
    def __init__(self, ids: Tensor, experts: int) -> None:
        self.ids = ids.int().contiguous()
        chosen = torch.rand(ids.shape, device=ids.device).bfloat16()
        self.logits = chosen.new_full((len(ids), experts), -9).scatter_(1, ids, chosen)
        self.weights = chosen.float().softmax(1)
        self.counts = ids.flatten().bincount(minlength=experts)

    def lay_out(self, sizes: Tensor) -> Layout:
        """With this many rows for each expert."""
        experts, slots = self.ids.flatten().sort(stable=True)
        padding = sizes - self.counts
        places = torch.arange(len(slots), device=slots.device)
        places += (padding.cumsum(0) - padding)[experts]
        blank = self.ids.new_full((int(sizes.sum()),), -1)
        rows = places[slots.argsort()].view_as(self.ids)
        return Layout(
            rows, blank.scatter(0, places, slots.int()), blank.scatter(0, places, experts)
        )

    def sorted(self, multiple: int = 1) -> Layout:
        return self.lay_out((self.counts + multiple - 1) // multiple * multiple)


class Layer:
    """One model's weights in one format."""

    def __init__(self, model: str, format: str, device: str = "cuda") -> None:
        self.format, self.device = format, device
        self.weights, self.inputs = FORMATS[format]
        self.experts, self.top_k, *sizes = MODELS[model]
        # The peers take 128x128 scales only on whole blocks, and with SiLU.
        multiple = BLOCK if format == "fp8" else 1
        self.hidden, self.intermediate = (size + -size % multiple for size in sizes)
        self.clamped = model == "gpt-oss" and format != "fp8"
        self.gate_up, self.down = self.quantize(swizzled=False)
        self._kept: dict[str, Any] = {}

    def quantize(self, swizzled: bool) -> list[scalemm.QuantizedTensor]:
        """The same values every time."""
        generator, stacks = torch.Generator(self.device).manual_seed(1), []
        for n, k in (2 * self.intermediate, self.hidden), (self.hidden, self.intermediate):
            wide = torch.empty(self.experts, n, k, dtype=torch.bfloat16, device=self.device)
            wide.normal_(std=k**-0.5, generator=generator)
            stacks.append(scalemm.quantize(wide, self.weights, swizzled=swizzled))
        return stacks

    def keep(self, name: str, make: Callable[[], Any]) -> Any:
        """A library's own form of the weights."""
        if name not in self._kept:
            self._kept[name] = make()
        return self._kept[name]

    def gate(self, product: Tensor) -> Tensor:
        if not self.clamped:
            gate, up = product.chunk(2, 1)
            return gate * gate.sigmoid() * up
        gate, up = product[:, 0::2].clamp(max=7), product[:, 1::2].clamp(-7, 7)
        return gate * (1.702 * gate).sigmoid() * (up + 1)


class Case:
    """Tokens, and enough routings of them that no weight stays in the L2 cache."""

    def __init__(self, layer: Layer, tokens: int, skewed: bool) -> None:
        self.layer, self.tokens, self.slots = layer, tokens, tokens * layer.top_k
        experts, device = layer.experts, layer.device
        torch.manual_seed(tokens)
        self.x = torch.randn(tokens, layer.hidden, dtype=torch.bfloat16, device=device)

        def draw() -> Tensor:
            # Zipf's law, under which the r-th most popular expert is drawn in proportion to 1 / r.
            ranks = 1 + torch.randperm(experts, device=device) * skewed
            odds = ranks.float().reciprocal().expand(tokens, -1)
            return torch.multinomial(odds, layer.top_k)

        if tokens == 1:
            ids = list(torch.randperm(experts, device=device).view(-1, 1, layer.top_k))
        else:
            ids = [draw() for _ in range(4 if tokens <= 32 else 2 if tokens <= 128 else 1)]
        self.routings = [Routing(each, experts) for each in ids]
        self._checked = torch.linspace(0, tokens - 1, min(tokens, CHECKED_TOKENS)).long().to(device)
        self._products: dict[str, Tensor] = {}

    def rows(self, layout: Layout | None, inputs: str) -> Any:
        """The tokens as they are or laid out, in this format."""
        x = self.x if layout is None else self.x[layout.slots.clamp(min=0) // self.layer.top_k]
        return x if inputs == "bf16" else scalemm.quantize(x, inputs)

    def _each_slot(self, compute: Callable[[int], Tensor]) -> Tensor:
        """[checked tokens, top_k, columns], from an expert's results for all the checked tokens."""
        ids = self.routings[-1].ids[self._checked].tolist()
        results = {expert: compute(expert) for expert in set().union(*ids)}
        return torch.stack([torch.stack([results[e][t] for e in row]) for t, row in enumerate(ids)])

    @staticmethod
    def _weight(stack: scalemm.QuantizedTensor, expert: int) -> Tensor:
        return values(stack.data[expert], stack.scale[expert], stack.format)

    def _expected_product(self, inputs: str) -> Tensor:
        if inputs not in self._products:
            x: Any = self.x[self._checked]
            if inputs != "bf16":
                x = scalemm.quantize(x, inputs)
                x = values(x.data, x.scale, x.format)
            stack, columns = self.layer.gate_up, sample(self.layer.gate_up.data[0])
            self._products[inputs] = self._each_slot(
                lambda expert: x.double() @ self._weight(stack, expert)[columns].t()
            )
        return self._products[inputs]

    @functools.cached_property
    def _expected_output(self) -> Tensor:
        layer, x = self.layer, self.x[self._checked].double()

        def compute(expert: int) -> Tensor:
            hidden = layer.gate(x @ self._weight(layer.gate_up, expert).t())
            return hidden @ self._weight(layer.down, expert).t()

        return (self._each_slot(compute) * self.routings[-1].weights[self._checked, :, None]).sum(1)

    def product(
        self, calls: list[Any], layout: Layout | None, inputs: str | None = None
    ) -> Contender:
        """`layout` is that of the last call's rows, unless they are in the order of the slots."""
        expected = self._expected_product(inputs or self.layer.inputs)

        def error(d: Tensor) -> float:
            d = d.view(-1, d.shape[-1])
            order = torch.arange(self.slots, device=d.device).view(self.tokens, -1)
            found = d[(order if layout is None else layout.rows)[self._checked]]
            return relative_error(found[:, :, sample(self.layer.gate_up.data[0])], expected)

        # Some peers sum FP8 products in the tensor core's short accumulator.
        return Contender(calls, error, 0.012)

    def whole(self, call: Callable[[Routing], Tensor]) -> Contender:
        """Each library rounds the activations in its own way, so the reference does not."""
        expected = self._expected_output

        def error(y: Tensor) -> float:
            return relative_error(y[self._checked, : self.layer.hidden], expected)

        calls: list[Any] = [functools.partial(call, routing) for routing in self.routings]
        return Contender(calls, error, 0.02 if self.layer.inputs == "bf16" else 0.065)
