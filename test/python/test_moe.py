"""Stacks of quantised matrices, scalemm.moe, and the layers around it."""

import copy
import itertools

import moe
import pytest
import torch
from layers import RECIPES, three_products
from moe import GPT_OSS, draw_tokens, draw_weights, rounding, stack_values
from reference import assert_matches, relative_error, same_bytes

import scalemm
from scalemm.nn import Experts

E, H, INNER = 4, 96, 64


def quantized(device, format, sizes=(E, H, INNER), **options):
    return [scalemm.quantize(w, format, **options) for w in draw_weights(device, *sizes)]


def draw_biases(device):
    return torch.randn(E, 2 * INNER, device=device), torch.randn(E, H, device=device).bfloat16()


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("e4m3:tensor", {}),
        ("e4m3:128x128", {}),
        ("nvfp4", {"swizzled": True}),
        ("int4:1x32", {"zero_points": True}),
    ],
)
def test_a_stack_is_its_matrices(device, format, options):
    wide = draw_weights(device, 3, 64, 72)[0].mT.contiguous().mT
    stack = scalemm.quantize(wide, format, **options)
    assert stack.shape == wide.shape
    for index, matrix in enumerate(wide):
        for name, part in scalemm.quantize(matrix, format, **options).state_dict().items():
            whole = stack.state_dict()[name]
            assert same_bytes(whole if name == "weight_format" else whole[index], part)
    loaded = scalemm.QuantizedTensor.from_state_dict(stack.state_dict())
    assert_matches(scalemm.dequantize(loaded, torch.float32), stack_values(stack), slack=1e-6)
    with pytest.raises(scalemm.Error, match="first size must be its number of matrices, 3"):
        scalemm.QuantizedTensor(stack.data, stack.scale[:2], format, swizzled=stack.swizzled)
    with pytest.raises(scalemm.Error, match="see nn.Experts"):
        scalemm.nn.Linear.from_quantized(stack)


@pytest.mark.parametrize(
    ("weights", "inputs", "gating"),
    [
        ("e4m3:128x128", "e4m3:1x128", {}),
        ("e4m3:row", "e4m3:row", {"weighs_input": True}),
        ("e4m3:tensor", "bf16", {"activation": "gelu_tanh", "limit": 1.5}),
        ("mxfp4", "bf16", GPT_OSS | {"limit": 2.0}),
        ("mxfp4", "mxfp8", GPT_OSS),
        ("nvfp4", "nvfp4", {}),
        ("int4:1x32", "bf16", {"activation": "gelu"}),
    ],
)
def test_the_layer(device, weights, inputs, gating):
    stacks, (x, ids, w) = quantized(device, weights), draw_tokens(device, 11, E, H)
    biases = draw_biases(device) if gating.get("interleaved") else (None, None)
    options = {"gate_up_bias": biases[0], "down_bias": biases[1], "inputs": inputs} | gating
    found = scalemm.moe(x, *stacks, ids, w, **options)
    # x times the router's weight is quantised from f32.
    rounds = rounding(inputs, device, dtype=torch.float32), rounding(inputs, device)
    expected = moe.layer(x, *map(stack_values, stacks), ids, w, biases, rounds, **gating)
    # A hidden value that lies between two of its format's may round either way.
    assert relative_error(found, expected) < {"bf16": 0.006, "nvfp4": 0.04}.get(inputs, 0.015)
    assert same_bytes(scalemm.moe(x, *stacks, ids, w, **options), found)


@pytest.mark.parametrize(("weights", "inputs"), [("e4m3:tensor",) * 2, ("nvfp4",) * 2])
def test_static_input_scales(device, weights, inputs):
    stacks, (x, ids, w) = quantized(device, weights), draw_tokens(device, 11, E, H)
    # The first is small enough to clip.
    scales = torch.tensor([1.5, 9.0], device=device) / (448 * (6 if inputs == "nvfp4" else 1))
    found = scalemm.moe(
        x, *stacks, ids, w, gate_up_input_scale=scales[0], down_input_scale=scales[1]
    )
    rounds = [rounding(inputs, device, scale) for scale in scales]
    expected = moe.layer(x, *map(stack_values, stacks), ids, w, rounds=rounds)
    assert relative_error(found, expected) < (0.04 if inputs == "nvfp4" else 0.015)


@pytest.mark.parametrize(
    ("weights", "inputs"), [("e4m3:128x128", "e4m3:1x128"), ("mxfp4", "e4m3:1x128")]
)
def test_many_rows_to_an_expert(device, weights, inputs):
    """The first product's epilogue may then quantise, from f32."""
    tokens, sizes = (100, (2, 32, 128)) if device.type == "cpu" else (1500, (8, 512, 384))
    stacks, (x, ids, w) = quantized(device, weights, sizes), draw_tokens(device, tokens, *sizes[:2])
    found, exact = scalemm.moe(x, *stacks, ids, w, inputs=inputs), list(map(stack_values, stacks))
    errors = [
        relative_error(found, moe.layer(x, *exact, ids, w, rounds=(each, each)))
        for each in (rounding(inputs, device), rounding(inputs, device, dtype=torch.float32))
    ]
    assert min(errors) < 0.01


@pytest.mark.gpu
def test_gpt_oss_sizes():
    stacks = quantized("cuda", "mxfp4", (2, 2880, 2880))
    exact, (x, ids, w) = list(map(stack_values, stacks)), draw_tokens("cuda", 700, 2, 2880)
    biases = torch.randn(2, 5760, device="cuda"), torch.randn(2, 2880, device="cuda")
    options = {"gate_up_bias": biases[0], "down_bias": biases[1]} | GPT_OSS
    for inputs, tokens in itertools.product(("bf16", "e4m3:1x128"), (1, 37, 700)):
        found = scalemm.moe(
            x[:tokens], *stacks, ids[:tokens], w[:tokens], "silu", inputs, **options
        )
        some, rounds = slice(0, tokens, 1 + tokens // 8), (rounding(inputs, "cuda"),) * 2
        expected = moe.layer(x[some], *exact, ids[some], w[some], biases, rounds, **GPT_OSS)
        assert relative_error(found[some], expected) < (0.006 if inputs == "bf16" else 0.015)


def test_float32_and_a_scale_that_spans_tokens(device):
    stacks = quantized(device, "e4m3:row")
    x, ids, w = draw_tokens(device, 11, E, H, dtype=torch.float32)
    exact = [x, *map(stack_values, stacks), ids, w]
    found = scalemm.moe(x, *stacks, ids, w)
    assert found.dtype == torch.float32
    rounds = (rounding("e4m3:row", device, dtype=torch.float32),) * 2
    assert relative_error(found, moe.layer(*exact, rounds=rounds)) < 0.01
    found = scalemm.moe(x.bfloat16(), *stacks, ids, w, inputs="e4m3:tensor")
    assert relative_error(found, moe.layer(*exact)) < 0.08


def test_an_expert_map(device):
    stacks, (x, ids, w) = quantized(device, "e4m3:row"), draw_tokens(device, 11, 8, H)
    ids[0] = torch.tensor([-1, 8])
    local = [-1, 2, -1, 0, 3, -1, -1, 1]
    mapped = torch.tensor([[local[e] if 0 <= e < 8 else -1 for e in row] for row in ids.tolist()])
    expert_map = torch.tensor(local, dtype=torch.int32, device=device)
    found = scalemm.moe(x, *stacks, ids, w, inputs="bf16", expert_map=expert_map)
    assert relative_error(found, moe.layer(x, *map(stack_values, stacks), mapped, w)) < 0.006


def test_views_and_no_tokens(device):
    stacks, (x, ids, w) = quantized(device, "e4m3:row"), draw_tokens(device, 11, E, H)
    expected = scalemm.moe(x, *stacks, ids, w)
    views = [each.t().contiguous().t() for each in (x, ids.int(), w)]
    for _ in range(2):
        assert same_bytes(scalemm.moe(views[0], *stacks, *views[1:]), expected)
    assert scalemm.moe(x[:0], *stacks, ids[:0], w[:0]).shape == (0, H)


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_pass_through_quantised_experts(device, compiled):
    stacks, (x, ids, w) = quantized(device, "mxfp4"), draw_tokens(device, 11, E, H)
    ids[0, 0] = -1
    leaves = [each.requires_grad_() for each in (x, w, *draw_biases(device))]

    def layer(x, w, first, second):
        return scalemm.moe(x, *stacks, ids, w, "silu", "bf16", gate_up_bias=first, down_bias=second)

    function = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    found, dy = function(*leaves), torch.randn_like(x)
    with torch.no_grad():
        assert same_bytes(found, layer(*leaves))
    expected = moe.layer(x, *map(stack_values, stacks), ids, w, leaves[2:])
    gradients = (
        torch.autograd.grad(found, leaves, dy),
        torch.autograd.grad(expected, leaves, dy.cpu()),
    )
    for ours, theirs in zip(*gradients, strict=True):
        assert relative_error(ours, theirs) < 0.015


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.ones(2, 3, H)}, "flatten its leading dimensions"),
        ({"x": torch.ones(3, H, dtype=torch.float64)}, "the input is torch.float64"),
        ({"topk_ids": torch.ones(3, 2)}, "must be int32 or int64"),
        ({"topk_weights": torch.ones(3, 1)}, "must have one shape"),
        ({"gate_up": torch.ones(E, 2 * INNER, H)}, "must be a QuantizedTensor"),
        ({"activation": "tanh"}, "must be one of silu"),
        ({"slope": 0}, "the first two positive"),
        ({"down_bias": torch.ones(H)}, r"down_bias is \[96\], but must be \[4, 96\]"),
        ({"down_input_scale": torch.ones(())}, "give both, or neither"),
        ({"inputs": "int4:row"}, "only weights can be int4"),
    ],
)
def test_mistaken_arguments(simulated, change, message):
    (gate_up, down), (x, ids, w) = quantized("cpu", "e4m3:row"), draw_tokens("cpu", 3, E, H)
    arguments = {"x": x, "gate_up": gate_up, "down": down, "topk_ids": ids, "topk_weights": w}
    with pytest.raises(scalemm.Error, match=message):
        scalemm.moe(**arguments | change)
    with pytest.raises(scalemm.Error, match=r"must be \[E, 2 \* I, H\] and \[E, H, I\]"):
        scalemm.moe(x, down, gate_up, ids, w)


def test_a_layers_state(device):
    stacks, tokens = quantized(device, "nvfp4"), draw_tokens(device, 11, E, H)
    first, second = draw_biases(device)
    options = {"gate_up_bias": first.bfloat16(), "down_bias": second} | GPT_OSS
    layer = Experts.from_quantized(*stacks, input_format="bf16", **options)
    expected = scalemm.moe(tokens[0], *stacks, *tokens[1:], inputs="bf16", **options)
    assert same_bytes(copy.deepcopy(layer).bfloat16()(*tokens), expected)

    blank = Experts(E, H, INNER, bias=True, device="meta", dtype=torch.bfloat16, **GPT_OSS)
    scalemm.convert(blank, "nvfp4", inputs="bf16").to_empty(device=device)
    blank.load_state_dict(state := layer.state_dict())
    assert blank.down.swizzled and same_bytes(blank(*tokens), expected)
    assert same_bytes(
        scalemm.QuantizedTensor.from_state_dict(state, "down_proj").data, stacks[1].data
    )

    later = bytes(state["down_proj_format"].tolist()).replace(b"1", b"9", 1)
    for other, message in (
        (Experts(E, H, INNER, bias=True).state_dict(), "has no 'gate_up_proj_scale'"),
        (scalemm.convert(Experts(E, H, INNER), "mxfp4").state_dict(), "but the layer is e2m1:nv"),
        (scalemm.convert(Experts(2, H, INNER), "nvfp4").state_dict(), "but the layer holds"),
        (state | {"down_proj_format": torch.tensor(list(later), dtype=torch.uint8)}, "version"),
    ):
        with pytest.raises(scalemm.Error, match=message):
            blank.load_state_dict(other, strict=False)
    assert same_bytes(blank(*tokens), expected)


@pytest.mark.gpu
def test_one_graph_serves_every_routing_and_nothing_synchronises():
    sizes = 1024, 256, 128
    layer = Experts.from_quantized(*quantized("cuda", "e4m3:128x128", sizes))
    tokens, graph = draw_tokens("cuda", 70, *sizes[:2], top_k=4), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = layer(*tokens)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    stacks, rounds = map(stack_values, (layer.gate_up, layer.down)), rounding("e4m3:1x128", "cuda")
    for spread in 1, 5, 1024:
        tokens[1].random_(spread)
        graph.replay()
        assert same_bytes(found, layer(*tokens)) and same_bytes(found, compiled(*tokens))
    expected = moe.layer(tokens[0], *stacks, *tokens[1:], rounds=(rounds, rounds))
    assert relative_error(found, expected) < 0.01


@pytest.mark.parametrize("recipe", RECIPES)
def test_training(device, recipe):
    layer = Experts(E, H, INNER, bias=True, device=device, recipe=recipe)
    x, ids, w = draw_tokens(device, 40, E, H, dtype=torch.float32)
    ids[0] = torch.tensor([-1, E])
    leaves, dy = [x.requires_grad_(), w.requires_grad_(), *layer.parameters()], torch.randn_like(x)
    found = layer(x, ids, w)
    weights = layer.gate_up_proj.cpu().double(), layer.down_proj.cpu().double()
    expected = moe.layer(x, *weights, ids, w, (layer.gate_up_proj_bias, layer.down_proj_bias))
    assert relative_error(found, expected) < 0.07
    gradients = (
        torch.autograd.grad(found, leaves, dy),
        torch.autograd.grad(expected, leaves, dy.cpu()),
    )
    for ours, theirs in zip(*gradients, strict=True):
        assert relative_error(ours, theirs) < 0.12


@pytest.mark.parametrize("recipe", ["blockwise", "mxfp8"])
def test_the_three_products_of_each_expert(device, recipe):
    """No block of these recipes spans two experts, so each is a linear layer of its own."""
    sizes = [128, 0, 128]
    ends = torch.tensor(sizes, device=device).cumsum(0).int()
    x = torch.randn(384, H, device=device, requires_grad=True)
    w = draw_weights(device, 3, H, INNER // 2, torch.float32)[0].requires_grad_()
    y, dy = (
        torch.ops.scalemm.grouped_linear(x, w, None, ends, recipe, False),
        torch.randn(384, INNER),
    )
    y.backward(dy := dy.to(device))
    for e, rows in (0, slice(0, 128)), (2, slice(128, 256)):
        expected = three_products(recipe, x[rows], w[e], dy[rows])
        for found, each in zip((y[rows], x.grad[rows], w.grad[e]), expected, strict=True):
            assert_matches(found, each)


def test_training_compiled_and_with_no_tokens(device):
    layer, tokens = (
        Experts(E, H, INNER, device=device, recipe="rowwise"),
        draw_tokens(device, 40, E, H),
    )
    results = []
    for function in layer, torch.compile(layer, fullgraph=True, backend="aot_eager"):
        y = function(*tokens)
        results.append((y, *torch.autograd.grad(y.square().sum(), list(layer.parameters()))))
    assert all(map(same_bytes, *results))
    layer(*(each[:0] for each in tokens)).sum().backward()
    assert not any(parameter.grad.any() for parameter in layer.parameters())
