"""What `convert` takes, where it runs and what it says."""

import copy
import logging
import warnings

import pytest
import torch
import transformers
from layers import llama, mlp
from reference import assert_matches, same_bytes, values_of

import scalemm
from scalemm.nn import Linear


@pytest.mark.parametrize("weights", ["e5m2:tensor", "e4m3:row", "e4m3:128x128", "mxfp4", "nvfp4"])
def test_the_host_quantises_as_a_device_does(device, weights):
    wide = torch.nn.Linear(160, 136, dtype=torch.bfloat16)
    options = {"rounding": "rceil"} if "mx" in weights else {}
    options["swizzled"] = "fp4" in weights
    expected = scalemm.quantize(wide.weight.detach().to(device), weights, **options)
    found = scalemm.convert(wide, weights).quantized_weight
    for name, part in expected.state_dict().items():
        assert same_bytes(found.state_dict()[name].view(-1), part.cpu().view(-1))


def test_the_host_needs_no_simulator():
    wide = torch.nn.Linear(64, 32)
    with torch.device("cpu"):
        layer = scalemm.convert(copy.deepcopy(wide), "nvfp4")
    assert_matches(layer.weight.clone(), values_of(layer.quantized_weight), slack=1e-6)
    assert (layer.weight - wide.weight).norm() < 0.11 * wide.weight.norm()
    with pytest.raises(scalemm.Error, match="runs on CUDA devices"):
        layer(torch.randn(4, 64))


def test_convert_is_all_or_nothing():
    model = torch.nn.Sequential(torch.nn.Linear(64, 40), torch.nn.Linear(40, 8).double())
    with pytest.raises(scalemm.Error, match="cannot convert '1': its weight is torch.float64"):
        scalemm.convert(model, "mxfp8")
    assert type(model[0]) is torch.nn.Linear
    scalemm.convert(model, "mxfp8", filter=lambda layer, name: name == "0")
    assert isinstance(model[0], Linear) and type(model[1]) is torch.nn.Linear


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give either"),
        ({"weights": "mxfp8", "recipe": "mxfp8"}, "give either"),
        ({"recipe": "mxfp8", "inputs": "mxfp8"}, "leave inputs out"),
        ({"weights": "mxfp8", "accumulate_in_place": True}, "is for training"),
        ({"weights": "mxfp8", "filter": lambda *_: False}, "found no"),
        ({"weights": "rowwise"}, "give recipe='rowwise' to train, or .* 'e4m3:row'"),
        ({"recipe": "nvfp4"}, "For inference, give a format as the weights"),
    ],
)
def test_mistaken_options(options, message):
    with pytest.raises(scalemm.Error, match=message):
        scalemm.convert(mlp(), **options)


def test_converting_twice():
    model = scalemm.convert(mlp(), "mxfp8", filter=lambda _, name: name == "0")
    with pytest.warns(UserWarning, match="50.0% in 0: it is already converted, to e4m3:mx"):
        scalemm.convert(model, "nvfp4")
    for how in ({"weights": "e4m3:row"}, {"recipe": "rowwise"}):
        with pytest.raises(scalemm.Error, match="already converted, to e2m1:nv"):
            scalemm.convert(model, **how)
    assert [layer.format for layer in model[::2]] == ["e4m3:mx", "e2m1:nv"]


def test_a_replaced_forward_is_refused():
    layer = torch.nn.Linear(32, 32)
    layer.forward = lambda x: x
    with pytest.raises(scalemm.Error, match="forward has been replaced"):
        scalemm.convert(layer, "mxfp8")


def test_the_share_is_logged_and_what_was_meant_to_stay_draws_no_warning(caplog):
    model = llama()
    with caplog.at_level(logging.INFO, "scalemm"), warnings.catch_warnings(action="error"):
        scalemm.convert(model, "mxfp8", filter=lambda _, name: name != "lm_head")
    share = 7 * 64 / (7 * 64 + 2 * 40)
    assert caplog.messages == [f"converted 7 layers, with {share:.1%} of the model's weights"]


def test_large_weights_that_are_left_draw_a_warning():
    sizes = {"vocab_size": 32, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    experts = {"num_experts": 16, "moe_intermediate_size": 24, "num_key_value_heads": 2}
    for config, message in (
        (transformers.Qwen3MoeConfig(**sizes, **experts), "mlp.experts: .* experts, .* is 24"),
        (transformers.FalconConfig(**sizes), "and 3 more: FalconLinear is a subclass of Linear"),
    ):
        model = transformers.AutoModelForCausalLM.from_config(config)
        total = sum(p.numel() for p in model.parameters() if p.dim() > 1)
        taken = sum(m.weight.numel() for m in model.modules() if type(m) is torch.nn.Linear)
        with pytest.warns(UserWarning, match=f"(?s)with {taken / total:.1%} of .*{message}"):
            scalemm.convert(model, "mxfp8")
    with pytest.raises(scalemm.Error, match="100.0% in weight: Conv2d is not a linear layer"):
        scalemm.convert(torch.nn.Conv2d(8, 8, 3), "mxfp8")
