"""`convert` on transformers' mixtures of experts."""

import copy
import io
import logging
import re

import pytest
import safetensors.torch
import torch
import transformers
from moe import ARCHITECTURES, small_model, stack_values
from reference import relative_error, same_bytes, values_of

import scalemm
from scalemm.nn import Experts, Linear

pytestmark = pytest.mark.filterwarnings("ignore:scalemm converted")
TOKENS = torch.tensor([[3, 17, 8, 30, 1, 12]])


def experts_of(model):
    return next(module for name, module in model.named_modules() if name.endswith(".experts"))


def only_experts(_, name):
    return name.endswith(".experts")


def in_float64(original, converted):
    """transformers' own code, on the values of the quantised weights."""
    model = original.cpu().double()
    for name, layer in converted.named_modules():
        twin = model.get_submodule(name)
        if isinstance(layer, Linear):
            twin.weight.data = values_of(layer.quantized_weight)
        elif isinstance(layer, Experts):
            transposed = type(twin).__name__.startswith(("GptOss", "Llama4"))
            for own, stack in (twin.gate_up_proj, layer.gate_up), (twin.down_proj, layer.down):
                own.data = stack_values(stack).mT if transposed else stack_values(stack)
    return model


def block_of(model):
    layer = model.model.layers[0]
    return layer.feed_forward if hasattr(layer, "feed_forward") else layer.mlp


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_a_model_matches_float64(device, name):
    # With f16, rounding neither hides a fault nor changes a router's choice.
    original = small_model(name, device, torch.float16)
    model = scalemm.convert(copy.deepcopy(original), "mxfp4", inputs="f16")
    assert isinstance(experts_of(model), Experts)
    reference, x = in_float64(original, model), torch.randn(1, 9, 64).half()
    found, expected = first(block_of(model)(x.to(device))), first(block_of(reference)(x.double()))
    assert relative_error(found, expected) < 2e-3
    assert relative_error(model(TOKENS.to(device)).logits, reference(TOKENS).logits) < 5e-3


@pytest.mark.parametrize("name", ["Qwen3Moe", "Llama4Text"])
@torch.no_grad()
def test_a_block_compiles_whole_and_follows_the_routing(device, name):
    torch.compiler.reset()
    block = block_of(
        scalemm.convert(small_model(name, device, torch.float16), "mxfp4", inputs="f16")
    )
    options = {"mode": "reduce-overhead"} if device.type == "cuda" else {"backend": "aot_eager"}
    compiled = torch.compile(block, fullgraph=True, **options)
    for x in torch.randn(4, 1, 5, 64, device=device).half():
        assert relative_error(first(compiled(x)), first(block(x))) < 2e-3


@pytest.mark.parametrize("name", ["Qwen3Moe", "GptOss", "Llama4Text"])
def test_a_model_trains_with_its_own_parameters(device, name):
    reference = small_model(name, device, torch.float32)
    model = copy.deepcopy(reference)
    parameters = dict(model.named_parameters())
    scalemm.convert(model, recipe="rowwise", filter=only_experts)
    assert all(parameters[key] is each for key, each in model.named_parameters())
    assert model.state_dict().keys() == reference.state_dict().keys()
    x, dy = torch.randn(2, 1, 24, 64, device=device)
    for each in model, reference:
        (first(block_of(each)(x)).view_as(dy) * dy).sum().backward()
    for key, expected in block_of(reference).named_parameters():
        assert relative_error(block_of(model).get_parameter(key).grad, expected.grad) < 0.12, key


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("Qwen3Moe", {"num_hidden_layers": 48, "num_attention_heads": 32, "head_dim": 128}),
        ("Mixtral", {}),
        ("DeepseekV3", {}),
        ("GptOss", {}),
        ("Llama4Text", {}),
    ],
)
def test_the_share_of_a_real_configuration(caplog, name, config):
    """These are Qwen3-30B-A3B, Mixtral-8x7B, DeepSeek-V3, gpt-oss-120b and Llama 4 Scout."""
    config = getattr(transformers, f"{name}Config")(**config)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    before = sum(each.numel() for each in model.parameters())
    with caplog.at_level(logging.INFO, "scalemm"):
        scalemm.convert(model, "e4m3:128x128")
    assert before > 29e9 and sum(each.numel() for each in model.parameters()) < 0.02 * before
    assert float(re.search(r"with ([\d.]+)%", caplog.messages[-1])[1]) > 98


@pytest.mark.parametrize(
    ("name", "weights", "options"),
    [
        ("Qwen3Moe", "e4m3:128x128", {}),
        ("Mixtral", "int4:1x32", {"zero_points": True}),
        ("DeepseekV3", "e4m3:tensor", {"filter": only_experts}),
        ("GptOss", "nvfp4", {"inputs": "bf16"}),
        ("Llama4Text", "mxfp4", {}),
    ],
)
def test_save_pretrained_and_pickle(tmp_path, name, weights, options):
    model = scalemm.convert(small_model(name), weights, **options)
    model.save_pretrained(tmp_path)
    torch.save(block_of(model), pickled := io.BytesIO())
    pickled.seek(0)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    for block in block_of(loaded), torch.load(pickled, weights_only=False):
        assert type(block) is type(block_of(model))
        assert type(block.experts) is type(experts_of(model))
        assert repr(block.experts) == repr(experts_of(model))
        for key, part in experts_of(model).state_dict().items():
            found = block.experts.state_dict()[key]
            assert found.dtype == part.dtype and same_bytes(found, part), key


def test_a_checkpoint_that_lacks_a_scale_is_refused(tmp_path):
    scalemm.convert(small_model("Mixtral"), "e4m3:row").save_pretrained(tmp_path)
    state = safetensors.torch.load_file(file := tmp_path / "model.safetensors")
    del state["model.layers.0.mlp.experts.down_proj_scale"]
    safetensors.torch.save_file(state, file, {"format": "pt"})
    with pytest.raises(scalemm.Error, match="has no model.layers.0.mlp.experts.down_proj_scale"):
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path)


def test_experts_that_are_left_draw_a_warning():
    model = small_model("Mixtral")
    with pytest.warns(UserWarning, match="filter cannot judge it: .* 'in_features'"):
        scalemm.convert(model, "mxfp8", filter=lambda layer, _: layer.in_features == 64)
    model = small_model("Mixtral")
    experts_of(model).act_fn = torch.nn.Tanh()
    with pytest.warns(
        UserWarning, match="MixtralExperts holds experts, but its activation is Tanh"
    ):
        scalemm.convert(model, "mxfp8")
    assert not isinstance(experts_of(model), Experts)
    with pytest.raises(scalemm.Error, match="convert the Llama4TextMoe that holds it"):
        scalemm.convert(experts_of(small_model("Llama4Text")), "mxfp8")
    converted = scalemm.convert(experts_of(small_model("GptOss")), "mxfp8")
    with pytest.raises(scalemm.Error, match="already converted, to e4m3:mx"):
        scalemm.convert(converted, "nvfp4")
