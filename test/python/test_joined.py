"""Layers that read one input as one product, and the gated epilogue."""

import copy
import io
import math
import pickle

import accelerate
import peft
import pytest
import safetensors.torch
import torch
from layers import llama, rounded_input
from reference import assert_matches, relative_error, values_of

import scalemm

BF16, F32 = torch.bfloat16, torch.float32
F = torch.nn.functional
ACTIVATIONS = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "relu": F.relu,
    "none": torch.clone,
}
FORMATS = [
    ("e4m3:tensor", {}),
    ("e4m3:row", {}),
    ("e4m3:128x128", {}),
    ("mxfp4", {"inputs": "bf16"}),
    ("nvfp4", {}),
    ("nvfp4", {"inputs": "bf16"}),
    ("int4:1x32", {"zero_points": True}),
]


class Three(torch.nn.Module):
    """Its weights differ in size, so that one's scale would not do for another."""

    def __init__(self, device, rows=(32, 16, 24), k=64, bias=True):
        super().__init__()
        for i, (name, n) in enumerate(zip("abc", rows, strict=False)):
            layer = torch.nn.Linear(k, n, bias, device, BF16).requires_grad_(False)
            layer.weight.mul_(3**i)
            self.add_module(name, layer)

    def forward(self, x):
        return [layer(x) for layer in self.children()]


def joined(device, format="e4m3:row", rows=(32, 16, 24), k=64, **options):
    model = scalemm.convert(Three(device, rows, k), format, **options)
    return scalemm.join(model, list("abc"[: len(rows)]))


def exact(layer, x):
    rows = x.flatten(0, -2)
    wide = layer.input_format == "bf16"
    rows = rows.cpu().double() if wide else rounded_input(rows, layer.input_format)
    result = rows @ values_of(layer.quantized_weight).t()
    return (result if layer.bias is None else result + layer.bias.cpu()).view(*x.shape[:-1], -1)


def assert_right(model, x, results):
    for layer, result in zip(model.children(), results, strict=True):
        assert result.is_contiguous()
        assert_matches(result, exact(layer, x), slack=0.01)


def random(device, *shape):
    return torch.randn(*shape, device=device, dtype=BF16)


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture
def quantizers(monkeypatch, launches):
    """The prologues of those that are launched."""
    seen, make = [], scalemm._C.Quantize
    monkeypatch.setattr(scalemm._C, "Quantize", lambda *a: seen.append(a[12]) or make(*a))
    return seen


@pytest.fixture
def compiling():
    torch.compiler.reset()
    with torch.compiler.config.patch(force_disable_caches=True):
        yield


@pytest.mark.parametrize(("format", "options"), FORMATS, ids=str)
def test_one_launch_keeps_each_layers_scales(device, launches, format, options):
    apart = scalemm.convert(Three(device, (128, 128, 24), 128), format, **options)
    model, x = scalemm.join(copy.deepcopy(apart), ["a", "b", "c"]), random(device, 1, 3, 128)
    torch.testing.assert_close(model.state_dict(), apart.state_dict(), rtol=0, atol=0)
    assert_right(apart, x, model(x))
    assert len(launches) == 1


@pytest.mark.parametrize("format", ["e4m3:tensor", "e4m3:row"])
def test_a_replay_follows_its_inputs_and_weights(device, format):
    for _ in range(2):
        model, x = joined(device, format), random(device, 1, 64)
        assert_right(model, x, model(x))
        assert_right(model, x, scalemm.joined_linear(x, *model.children()))


@pytest.mark.parametrize("part", ["weight", "weight_scale", "bias"])
def test_a_replay_needs_neighbours(device, part):
    model, x = joined(device), random(device, 3, 64)
    model(x)
    held = model.c._parameters if part == "bias" else model.c._buffers
    old, held[part] = held[part], held[part].clone()
    old.zero_()
    for _ in range(2):
        assert_right(model, x, model(x))


@pytest.mark.parametrize("format", ["e4m3:tensor", "nvfp4"])
def test_a_whole_mlp_is_replayed(device, format, monkeypatch):
    # Replays then allocate as they do outside the tests.
    torch._C._set_deterministic_algorithms(False)
    models = [joined(device, format, (128, 128), 32, inputs="bf16") for _ in range(2)]
    downs = [scalemm.convert(torch.nn.Linear(128, 8, device=device), "e4m3:row") for _ in range(2)]
    for index in 0, 1, 1:
        model, down, x = models[index], downs[index], random(device, 3, 32)
        scale = model.b.weight_global_scale if format == "nvfp4" else model.b.weight_scale
        scale.view(F32).data.mul_(3)
        found = scalemm.gated_linear(x, model.a, model.b, down)
        expected = exact(down, gated(model, x).to(device, BF16))
        assert relative_error(found, expected) < 0.01
        monkeypatch.setattr(scalemm._C, "Gemm", None)


def reloaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def loaded(model, **options):
    model.load_state_dict(joined(model.a.bias.device).state_dict(), **options)
    return model


def written(model):
    other = joined(model.a.bias.device).state_dict()
    for name, part in model.state_dict().items():
        part.copy_(other[name])
    assert torch.equal(model.b.weight_scale.view(F32), other["b.weight_scale"].flatten())
    return model


def from_meta(model):
    empty = joined("meta")
    empty.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    return empty


CHANGES = {
    "load": loaded,
    "assign": lambda model: loaded(model, assign=True),
    "write": written,
    "meta": from_meta,
    "move": lambda model: model._apply(torch.clone),
    "there and back": lambda model: (lambda device: model.cpu().to(device))(model.a.bias.device),
    "deepcopy": copy.deepcopy,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "save": reloaded,
}


@pytest.mark.parametrize("change", CHANGES)
def test_layers_stay_joined(device, launches, change):
    model, x = joined(device), random(device, 3, 64)
    model(x)
    model = CHANGES[change](model)
    launches.clear()
    assert_right(model, x, model(x))
    assert len(launches) == 1 and isinstance(model, Three) and type(model).__name__ == "Three"
    assert model.a.quantized_weight.data.untyped_storage().nbytes() == 72 * 64


def test_savers_do_not_take_them_for_tied(simulated, tmp_path):
    model, other = joined("cpu"), joined("cpu")
    safetensors.torch.save_model(model, file := f"{tmp_path}/model.safetensors")
    safetensors.torch.load_model(other, file)
    torch.testing.assert_close(other.state_dict(), model.state_dict(), rtol=0, atol=0)
    accelerate.utils.save(model.state_dict(), file, safe_serialization=True)
    assert safetensors.torch.load_file(file).keys() == model.state_dict().keys()


def test_layers_that_cannot_be_one_product_share_a_quantiser(device, launches, quantizers):
    replaced, x = joined(device), random(device, 3, 64)
    replaced.b.weight = random(device, 16, 64)
    for model in replaced, joined(device, "e4m3:128x128"):
        launches.clear(), quantizers.clear()
        results = model(x)
        assert (len(launches), len(quantizers)) == (3, 1)
        assert_right(model, x, results)


def test_other_inputs_and_hooks(device):
    class Changing(Three):
        def forward(self, x, y):
            return self.a(x), self.b(y), self.c(y.mul_(2))

    model = scalemm.join(scalemm.convert(Changing(device), "e4m3:row"), ["a", "b", "c"])
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            x, y = random(device, 3, 64), random(device, 3, 64)
            expected = exact(model.a, x), exact(model.b, y), exact(model.c, 2 * y)
            for found, each in zip(model(x, y), expected, strict=True):
                assert_matches(found, each)
    model = joined(device)
    assert_matches(model.b(x), exact(model.b, x))
    model.b.register_forward_pre_hook(lambda _, arguments: 2 * arguments[0])
    for results in model(x), scalemm.joined_linear(x, *model.children()):
        assert_matches(results[1], exact(model.b, 2 * x))


def test_a_gradient_still_passes(device):
    model, x = joined(device, rows=(16, 16)), random(device, 3, 64).requires_grad_()
    with torch.enable_grad():
        sum(model(x)).sum().backward()
        assert scalemm.gated_linear(x, model.a, model.b).requires_grad
    weights = sum(values_of(layer.quantized_weight) for layer in model.children())
    assert relative_error(x.grad, weights.sum(0).expand(3, 64)) < 0.01


def gated(model, x, activation="silu", limit=math.inf, slope=1.0, offset=0.0):
    g, u = exact(model.a, x).clamp(max=limit), exact(model.b, x).clamp(-limit, limit)
    return ACTIVATIONS[activation](slope * g) / slope * (u + offset)


GATES = [{"activation": name} for name in ACTIVATIONS]
GATES += [{"limit": 0.7, "slope": 1.702, "offset": 1.0}, {"activation": "gelu", "limit": 1}]


@pytest.mark.parametrize(("formats", "gate"), list(zip(FORMATS, GATES, strict=True)), ids=str)
def test_a_gate_in_the_epilogue(device, launches, formats, gate):
    model = joined(device, formats[0], (128, 128), 128, **formats[1])
    x = random(device, 1, 3, 128)
    found = scalemm.gated_linear(x, model.a, model.b, **gate)
    assert_matches(found, gated(model, x, **gate), slack=0.03)
    assert len(launches) == 1


@pytest.mark.parametrize("gate", GATES, ids=str)
def test_a_gate_of_layers_that_stay_apart(device, gate):
    model, x = joined(device, rows=(12, 12)), random(device, 3, 64)
    found = scalemm.gated_linear(x, model.a, model.b, **gate)
    assert_matches(found, gated(model, x, **gate), slack=0.01)


@pytest.mark.parametrize("format", ["e4m3:128x128", "mxfp8", "nvfp4"])
def test_the_epilogue_quantises_for_the_next_layer(device, launches, quantizers, format):
    model, x = joined(device, format, (128, 128), 32), random(device, 259, 32)
    scale = torch.tensor(0.003, device=device) if format == "nvfp4" else None
    weight = scalemm.quantize(random(device, 8, 128), format)
    down = scalemm.nn.Linear.from_quantized(weight, input_scale=scale)
    quantizers.clear()
    found = scalemm.gated_linear(x, model.a, model.b, down)
    assert (len(launches), len(quantizers)) == (2, 1)
    hidden = gated(model, x)
    if scale is None:
        rounded = rounded_input(hidden.float().to(device), down.input_format)
    else:
        rounded = values_of(scalemm.quantize(hidden.float().to(device), format, static_scale=scale))
    expected, wide = (each @ values_of(weight).t() for each in (rounded, hidden))
    # A last bit may tip a few values by one step.
    assert relative_error(found, expected) < 0.3 * relative_error(expected, wide)


@pytest.mark.parametrize(("arch", "weights"), [("sm_100a", "e4m3:row"), ("sm_90a", "nvfp4")])
def test_an_epilogue_with_no_room_to_quantise(launches, quantizers, arch, weights):
    model = joined("cpu", weights, (128, 128), 32, inputs="e4m3:1x128")
    down, x = scalemm.convert(torch.nn.Linear(128, 8), "e4m3:128x128"), random("cpu", 256, 32)
    with scalemm.simulator(arch):
        found = scalemm.gated_linear(x, model.a, model.b, down)
        assert (len(launches), len(quantizers)) == (2, 2)
        assert relative_error(found, exact(down, gated(model, x).to(BF16))) < 0.01


def test_refusals(simulated):
    model, x = joined("cpu", rows=(16, 16, 8)), random("cpu", 3, 64)
    for call, message in [
        (lambda: scalemm.join([model]), "must be a torch.nn.Module"),
        (lambda: scalemm.join(model, "a", "b"), "a list of two or more names"),
        (lambda: scalemm.join(model, ["a", "b"], ["b", "c"]), "no other group has"),
        (lambda: scalemm.join(model, ["a", "d"]), "no module has inference layers"),
        (lambda: scalemm.join(Three("cpu"), ["a", "b"]), "convert the model first"),
        (lambda: scalemm.joined_linear(x, [model.a, model.b]), "a layer is list"),
        (lambda: scalemm.joined_linear(x[:, :32], model.a, model.b), "must end in 64"),
        (lambda: scalemm.joined_linear(x.int(), model.a, model.b), "must be bf16"),
        (lambda: scalemm.gated_linear(x, model.a, model.c), "the same number"),
        (lambda: scalemm.gated_linear(x, model.a, model.b, activation="tanh"), "one of silu"),
        (lambda: scalemm.gated_linear(x, model.a, model.b, limit=0), "positive"),
    ]:
        with pytest.raises(scalemm.Error, match=message):
            call()


def converted_llama(device, **options):
    """It, and the same layers in modules that call them one by one."""
    model = llama(device, F32, **options).model
    for name, parameter in model.named_parameters():
        parameter.normal_(1, 0.3) if "norm" in name else parameter.normal_(0, 0.15)
    apart = copy.deepcopy(model)
    for layer in apart.modules():
        if isinstance(layer, torch.nn.Linear):
            scalemm.convert(layer, "e4m3:row", inputs="f16")
    names = [name for name, _ in model.named_modules()]
    scalemm.convert(model, "e4m3:row", inputs="f16")
    assert names == [name for name, _ in model.named_modules()]
    return model, apart


def assert_same(model, apart, device):
    tokens = torch.randint(40, (2, 3), device=device)
    assert relative_error(model(tokens)[0], apart(tokens)[0]) < 2e-3


@pytest.mark.parametrize("activation", ["silu", "gelu_pytorch_tanh", "mish"])
def test_convert_joins_a_transformers_model(device, launches, activation):
    model, apart = converted_llama(device, hidden_act=activation, attention_bias=True)
    with torch.inference_mode():
        assert_same(model, apart, device)
    assert len(launches) == 4 + 7


def test_adapters_and_offloading(device):
    config = peft.LoraConfig(r=8, target_modules=["k_proj", "up_proj"], init_lora_weights=False)
    adapted = []
    for model in converted_llama(device):
        torch.manual_seed(2)
        adapted.append(peft.inject_adapter_in_model(config, model))
    assert_same(*adapted, device)
    model, apart = converted_llama(device)
    assert_same(accelerate.cpu_offload(model.cpu(), device), apart, device)


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
def test_compiling_finds_the_gate(device, launches, quantizers, compiling, activation):
    model, x = joined(device, "e4m3:128x128", (128, 128), 32), random(device, 1, 259, 32)
    down = scalemm.convert(torch.nn.Linear(128, 8, device=device), "e4m3:128x128")
    expected = scalemm.gated_linear(x, model.a, model.b, down, activation=activation)
    launches.clear(), quantizers.clear()
    torch._dynamo.mark_dynamic(x, 1)
    run = torch.compile(lambda x: down(ACTIVATIONS[activation](model.a(x)) * model.b(x)))
    assert torch.equal(run(x), expected)
    assert (len(launches), len(quantizers)) == (2, 1)


def test_a_compiled_graph_follows_layers_that_move_apart(device, launches, compiling):
    model, x = joined(device, "nvfp4", (128, 128, 8), inputs="bf16"), random(device, 3, 64)
    clamp = {"limit": 0.7, "offset": 1.0}

    @torch.compile(fullgraph=True)
    def run(x):
        return model(x), scalemm.gated_linear(x, model.a, model.b, **clamp)

    for products in 2, 5:
        launches.clear()
        with torch.compiler.set_stance("fail_on_recompile" if products == 5 else "default"):
            results, hidden = run(x)
        assert len(launches) == products
        assert_right(model, x, results)
        assert_matches(hidden, gated(model, x, **clamp), slack=0.03)
        model.b.weight = random(device, 128, 64) / 8
