"""Converted models under transformers: saving, loading, tying and resizing."""

import copy
import json
import subprocess
import sys
from unittest import mock

import pytest
import safetensors.torch
import torch
import transformers
from layers import llama, rounded_as
from reference import values_of
from transformers import AutoModel, AutoModelForCausalLM

import scalemm
from scalemm.nn import Linear


def logits(model, device):
    tokens = torch.arange(8, device=device)[None]
    more = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(tokens, **more)[0]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("weights", ["e4m3:row", "e4m3:128x128", "mxfp8", "nvfp4"])
def test_a_saved_model_loads_back(device, weights, tied, tmp_path):
    model = scalemm.convert(llama(device, torch.bfloat16, tie_word_embeddings=tied), weights)
    expected = copy.deepcopy(model.state_dict())
    for folder in (tmp_path / "first", tmp_path / "again"):
        model.save_pretrained(folder, max_shard_size="8KB")
        model, info = AutoModelForCausalLM.from_pretrained(
            folder, device_map={"": device}, output_loading_info=True
        )
        assert not any(info.values())
        torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)
    assert type(model.lm_head) is type(scalemm.convert(torch.nn.Linear(32, 32), weights))


def test_each_layer_keeps_its_settings(device, tmp_path):
    model = llama(device, intermediate_size=40)
    block = model.model.layers[0]
    scalemm.convert(block.mlp, "mxfp4", inputs="e4m3:row")
    scalemm.convert(block.self_attn.q_proj, "e4m3:tensor", fast_accum=True)
    scalemm.convert(block.self_attn.k_proj, recipe="mxfp8")
    weight = scalemm.quantize(model.lm_head.weight.detach(), "nvfp4", global_scale=False)
    model.lm_head = Linear.from_quantized(weight, input_scale=torch.tensor(1e-3, device=device))
    model.save_pretrained(tmp_path)
    assert not hasattr(model.config, "quantization_config")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path).to(device)
    scalemm.convert(loaded.model.layers[0].self_attn.k_proj, recipe="mxfp8")
    assert loaded.model.layers[0].self_attn.q_proj.fast_accum
    assert torch.equal(logits(loaded, device), logits(model, device))
    headless = AutoModel.from_pretrained(tmp_path).to(device)
    scalemm.convert(headless.layers[0].self_attn.k_proj, recipe="mxfp8")
    assert torch.equal(logits(headless, device), logits(model.model, device))


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5"])
def test_other_architectures(device, kind, tmp_path):
    if kind == "bert":
        # It ties by patterns.
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        config = transformers.BertConfig(vocab_size=40, num_hidden_layers=1, **sizes)
        model = transformers.BertForMaskedLM(config)
    elif kind == "gpt2":
        # It has Conv1D.
        config = transformers.GPT2Config(vocab_size=40, n_embd=32, n_layer=1, n_head=2)
        model = transformers.GPT2LMHeadModel(config)
    else:
        # It casts to `wo.weight.dtype`, and under f16 loads that layer as f32.
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        model = transformers.T5ForConditionalGeneration(
            transformers.T5Config(vocab_size=40, **sizes)
        )
    model = model.to(device, torch.float16).eval()
    scalemm.convert(model, "mxfp8").save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path).to(device)
    assert torch.equal(logits(loaded, device), logits(model, device))
    loaded.tie_weights()
    assert torch.equal(logits(loaded, device), logits(model, device))


@pytest.mark.parametrize(("weights", "buffers"), [("e4m3:row", False), ("nvfp4", True)])
def test_loading_with_offloading(device, weights, buffers, tmp_path):
    scalemm.convert(llama(device, torch.bfloat16), weights).save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path).to(device)
    here = 0 if device.type == "cuda" else "cpu"
    places = {f"model.{name}": here for name, _ in model.model.named_children()}
    places |= {"model.layers": "disk", "lm_head": "cpu"}
    options = {"device_map": places, "offload_folder": tmp_path, "offload_buffers": buffers}
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, **options)
    # Offloaded layers run apart, and so round before the gate. A hook has the same effect.
    with model.model.layers[0].mlp.up_proj.register_forward_hook(lambda *_: None):
        assert torch.equal(logits(loaded, device), logits(model, device))
    assert loaded.model.layers[0].mlp.up_proj.weight.is_meta
    with pytest.warns(UserWarning, match="offloaded"):
        loaded.save_pretrained(tmp_path / "again")
    again = AutoModelForCausalLM.from_pretrained(tmp_path / "again").to(device)
    assert torch.equal(logits(again, device), logits(model, device))


def test_saving_a_model_that_was_converted_while_offloaded(device, tmp_path):
    llama().save_pretrained(tmp_path)
    places = {"model": "disk", "lm_head": 0 if device.type == "cuda" else "cpu"}
    options = {"device_map": places, "offload_folder": tmp_path}
    model = scalemm.convert(AutoModelForCausalLM.from_pretrained(tmp_path, **options), "nvfp4")
    with pytest.warns(UserWarning, match="offloaded"):
        model.save_pretrained(tmp_path / "converted")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "converted").to(device)
    assert torch.equal(logits(loaded, device), logits(model, device))


def test_a_damaged_folder_is_refused(tmp_path):
    scalemm.convert(llama(), "e4m3:row").save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    state = safetensors.torch.load_file(tmp_path / "model.safetensors")
    (group,) = config["quantization_config"]["groups"]
    for change, missing, message in (
        ({"version": 2}, None, "version 2"),
        ({"rotation": 1}, None, "unknown .'rotation'"),
        ({"groups": [group | {"rotation": 1}]}, None, "groups are damaged"),
        ({"groups": [group | {"layers": ["model.nothing"]}]}, None, "no such torch.nn.Linear"),
        ({"groups": [group | {"weights": "e5m2:row"}]}, None, "but holds e5m2:row"),
        ({"groups": [group | {"layers": group["layers"][1:]}]}, None, "does not list"),
        ({}, "lm_head.weight_scale", "has no lm_head.weight_scale"),
        ({}, "lm_head.weight_format", "has no lm_head.weight_format"),
    ):
        folder = tmp_path / message
        folder.mkdir()
        changed = config | {"quantization_config": config["quantization_config"] | change}
        (folder / "config.json").write_text(json.dumps(changed))
        kept = {name: part for name, part in state.items() if name != missing}
        safetensors.torch.save_file(kept, folder / "model.safetensors")
        with pytest.raises(scalemm.Error, match=message):
            AutoModelForCausalLM.from_pretrained(folder)


def test_every_saved_config_has_the_guard(tmp_path, monkeypatch):
    def guarded(folder):
        return "transformers_weights" in json.loads((folder / "config.json").read_text())

    uploads, model = [], llama()
    for name in "create_repo", "create_and_tag_model_card":
        monkeypatch.setattr(transformers.modeling_utils, name, mock.Mock())
    model._upload_modified_files = lambda *_, **__: uploads.append(guarded(tmp_path))
    model.save_pretrained(str(tmp_path), push_to_hub=True)
    scalemm.convert(model, "e4m3:row").save_pretrained(str(tmp_path), push_to_hub=True)
    assert uploads == [False, True]
    AutoModelForCausalLM.from_pretrained(tmp_path).config.save_pretrained(tmp_path / "config")
    assert guarded(tmp_path / "config")


SCRIPTS = {
    "scalemm first": "import scalemm\nfrom transformers import LlamaForCausalLM as Model\n",
    "scalemm last": """
import pytest
from transformers import LlamaForCausalLM as Model
with pytest.raises(ValueError, match="import scalemm before loading"):
    Model.from_pretrained(".")
import scalemm
""",
}
USE = """
import accelerate, torch
head = Model.from_pretrained(".").lm_head
before = head.weight.clone()
accelerate.cpu_offload(torch.nn.Sequential(head), "cpu")
with accelerate.utils.align_module_device(head):
    print(head.format, torch.equal(head.weight, before))
"""


@pytest.mark.parametrize("order", SCRIPTS)
def test_a_new_process_needs_only_the_import(order, tmp_path):
    scalemm.convert(llama(), "e4m3:row").save_pretrained(tmp_path)
    command = [sys.executable, "-c", SCRIPTS[order] + USE]
    assert subprocess.check_output(command, cwd=tmp_path) == b"e4m3:row True\n"


def test_tying_quantises_the_embedding_again(device):
    model = llama(device, tie_word_embeddings=True)
    embedding = model.get_input_embeddings().weight
    before = embedding.clone()
    scalemm.convert(model, "nvfp4")
    assert torch.equal(embedding, before)
    embedding.detach().normal_()
    model.tie_weights()
    assert torch.equal(values_of(model.lm_head.quantized_weight), rounded_as(embedding, "nvfp4"))


@pytest.mark.parametrize("size", [33, 51])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("how", [{"weights": "mxfp8"}, {"recipe": "rowwise"}], ids=str)
def test_resizing_keeps_the_head_converted_and_its_logits(device, how, tied, size):
    model = scalemm.convert(llama(device, tie_word_embeddings=tied), **how)
    before, kind = logits(model, device), type(model.lm_head)
    model.resize_token_embeddings(size)
    after = logits(model, device)
    assert type(model.lm_head) is kind and after.shape[-1] == size and after.isfinite().all()
    torch.testing.assert_close(after[..., :33], before[..., :33], rtol=0, atol=1e-5)
