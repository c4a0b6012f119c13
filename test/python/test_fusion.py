"""Norms and gates in the quantiser's kernel, called by name and found by torch.compile."""

import pytest
import torch
from layers import llama, rounded_input
from reference import assert_matches, relative_error, values_of

import scalemm
from scalemm.nn import Linear

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
FORMATS = [("e4m3:row", BF16), ("e4m3:1x128", F16), ("mxfp8", F32), ("nvfp4", BF16)]


def random(device, dtype, count):
    """Each is a range of a wider matrix's columns, and its rows differ in size."""
    rows, k = (3, 1056) if device.type == "cpu" else (77, 18464)
    values = torch.randn(rows, count * k) * torch.rand(rows, 1).mul(4).exp2()
    return values.to(device, dtype).chunk(count, 1)


def normalised(x, weight, eps):
    x = x.double()
    return x / (x.square().mean(1, keepdim=True) + eps).sqrt() * weight.double()


def assert_quantises(found, exact):
    """A last bit of f32 may tip a tie, and so move a few values by one step."""
    expected = rounded_input(exact.float(), found.format)
    moved = (values_of(found) - expected).abs() > 1e-5 * expected.abs() + 1e-9
    assert moved.double().mean() < 2e-3
    assert relative_error(values_of(found), expected) < 0.1 * relative_error(expected, exact)


@pytest.mark.parametrize(("format", "dtype"), FORMATS)
def test_rms_norm(device, format, dtype):
    x, residual, weights = random(device, dtype, 3)
    found = scalemm.quantize_rms_norm(x, weights[0], format, eps=0.5)
    assert_quantises(found, normalised(x, weights[0], 0.5))
    for _ in range(2):
        found, total = scalemm.quantize_rms_norm(x, weights[1], format, residual=residual)
        assert torch.equal(total, x + residual)
        assert_quantises(found, normalised(total, weights[1], 1e-6))


@pytest.mark.parametrize(
    ("format", "dtype", "activation"),
    [(*case, name) for case, name in zip(FORMATS, ["silu", "gelu", "relu", "none"], strict=True)],
)
def test_gate(device, format, dtype, activation):
    gate, up = (part / 8 for part in random(device, dtype, 2))
    function = getattr(torch.nn.functional, activation, torch.clone)
    found = scalemm.quantize_gated(gate, up, format, activation=activation)
    assert_quantises(found, function(gate.double()) * up)


@pytest.mark.parametrize("format", ["e4m3:tensor", "nvfp4"])
def test_a_static_scale(device, format):
    (gate, up), scale = random(device, BF16, 2), torch.tensor(0.01, device=device)
    found = scalemm.quantize_gated(gate, up, format, activation="none", static_scale=scale)
    expected = scalemm.quantize(gate.float() * up, format, static_scale=scale)
    assert torch.equal(values_of(found), values_of(expected))


def test_a_layer_takes_the_result(device):
    x, weights = (part[:, :64] for part in random(device, BF16, 2))
    layer = scalemm.convert(torch.nn.Linear(64, 24, device=device), "nvfp4")
    quantized = scalemm.quantize_rms_norm(x, weights[0], layer.input_format)
    expected = values_of(quantized) @ values_of(layer.quantized_weight).t() + layer.bias.cpu()
    assert layer(quantized).dtype == BF16
    with torch.autocast(device.type, F16):
        assert layer(quantized).dtype == F16
    assert_matches(layer(quantized), expected, slack=1e-5)
    assert_matches(scalemm.dequantize(quantized, F32), values_of(quantized), slack=1e-6)


def test_the_sum_has_a_gradient(device):
    x, residual, weights = (t.clone().requires_grad_() for t in random(device, F32, 3))
    _, total = scalemm.quantize_rms_norm(x, weights[0], "e4m3:row", residual=residual)
    total.backward(weights)
    assert torch.equal(x.grad, weights) and torch.equal(residual.grad, weights)


def test_refusals(simulated):
    x, weight = torch.randn(4, 64), torch.ones(64)
    layer = scalemm.convert(torch.nn.Linear(64, 8), "nvfp4")
    by_row = scalemm.quantize_gated(x, x, "nvfp4")
    for call, message in [
        (lambda: scalemm.quantize_rms_norm(x, weight[:32], "mxfp8"), r"must be .* \[64\]"),
        (lambda: scalemm.quantize_rms_norm(x, weight.half(), "mxfp8"), "must be torch.float32"),
        (lambda: scalemm.quantize_rms_norm(x, weight, "mxfp8", eps=-1), "0 or more"),
        (lambda: scalemm.quantize_rms_norm(x, weight, "e4m3:tensor"), "give a static_scale"),
        (lambda: scalemm.quantize_gated(x, x[:1], "mxfp8"), r"up is .* \[1, 64\]"),
        (lambda: scalemm.quantize_gated(x, x, "mxfp8", activation="swish2"), "silu"),
        (lambda: scalemm.quantize_gated(x, x, "e4m3:tensor", static_scale=1.0), "be a tensor"),
        (lambda: scalemm.quantize_rms_norm(x, weight, "mxfp8", residual=1.0), "be a tensor"),
        (lambda: layer(scalemm.quantize(x, "mxfp8")), "the layer takes e2m1:nv"),
        (lambda: Linear.from_quantized(by_row), "must be one float32"),
        (by_row.state_dict, "must be one float32"),
    ]:
        with pytest.raises(scalemm.Error, match=message):
            call()


@pytest.fixture
def prologues(monkeypatch):
    """Those of the quantisers that are launched."""
    seen, make = [], scalemm._C.Quantize
    monkeypatch.setattr(scalemm._C, "Quantize", lambda *a: seen.append(a[12]) or make(*a))
    monkeypatch.setattr(scalemm.ops.replay, "_read_signature", lambda arguments: None)
    torch.compiler.reset()
    with torch.no_grad(), torch.compiler.config.patch(force_disable_caches=True):
        yield seen


def test_a_compiled_model_quantises_each_input_once(device, prologues, launches):
    model = llama(device, BF16, num_hidden_layers=2).model
    for name, parameter in model.named_parameters():
        parameter.normal_(1, 0.3) if "norm" in name else parameter.mul_(8)
    tokens = torch.randint(40, (2, 3), device=device)
    exact = model(tokens).last_hidden_state
    scalemm.convert(model, "e4m3:row")
    prologues.clear()
    eager = model(tokens).last_hidden_state
    assert prologues == ["none"] * 8
    prologues.clear(), launches.clear()
    torch._dynamo.mark_dynamic(tokens, 1)
    compiled = torch.compile(model)(tokens, use_cache=False).last_hidden_state
    assert prologues == ["rms_norm", "none", *["add_rms_norm", "none"] * 3] and len(launches) == 8
    assert 0.01 < relative_error(compiled, exact) < 1.3 * relative_error(eager, exact)


def test_a_compiled_norm_gives_swizzled_scales(device, prologues):
    norm = torch.nn.RMSNorm(96, eps=1e-5, device=device)
    layer = scalemm.convert(torch.nn.Linear(96, 8, device=device), "nvfp4")
    x = torch.randn(3, 96, device=device)
    prologues.clear()
    found = torch.compile(lambda x: layer(norm(x)))(x)
    assert prologues == ["rms_norm"]
    assert_matches(found, layer(scalemm.quantize_rms_norm(x, norm.weight, "nvfp4", eps=1e-5)), 1e-5)


def test_a_compiled_gate_of_one_layers_halves(device, prologues):
    layer = scalemm.convert(torch.nn.Linear(96, 8, device=device), "e4m3:row")
    gate, up = torch.randn(3, 192, device=device).chunk(2, 1)
    prologues.clear()
    found = torch.compile(lambda gate, up: layer(torch.nn.functional.silu(gate) * up))(gate, up)
    assert prologues == ["gate"]
    assert torch.equal(found, layer(scalemm.quantize_gated(gate, up, "e4m3:row")))


def test_an_input_that_changes_between_two_layers_is_not_shared(device, prologues):
    first, second = (
        scalemm.convert(torch.nn.Linear(64, 8, device=device), "nvfp4") for _ in range(2)
    )

    def both(x):
        results = first(x), second(x)
        return torch.cat([*results, second(x.mul_(2))])

    x = torch.randn(2, 3, 64, device=device)
    expected = both(x.clone())
    prologues.clear()
    assert torch.equal(torch.compile(both, fullgraph=True)(x), expected)
    assert len(prologues) == 2
