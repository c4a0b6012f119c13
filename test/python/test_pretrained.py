"""from_pretrained and warm_up."""

import json
import os

import moe
import pytest
import served
import torch
import transformers
from layers import llama
from reference import assert_matches, relative_error

import scalemm
from scalemm.integrations import warming

TOKENS = torch.arange(3, 9)[None]


def logits(model, device):
    with torch.no_grad():
        return model(TOKENS.to(device)).logits


def load(folder, device, *arguments, **options):
    return scalemm.from_pretrained(folder, *arguments, device_map=device, warm_up=False, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("maker", served.MAKERS)
def test_each_family_loads_and_saves_back(device, maker, tmp_path):
    stored = served.Model(tmp_path / "theirs", maker, skip=("lm_head", "o_proj"))
    model, info = load(stored.folder, device, output_loading_info=True)
    assert not any(info.values())
    quantised = {n for n, layer in model.named_modules() if isinstance(layer, scalemm.nn.Linear)}
    assert quantised == set(stored.layers)
    for path, kind in stored.layers.items():
        assert relative_error(model.get_submodule(path).weight, torch.tensor(kind.weight)) < 3e-3
    path, x = "model.layers.0.self_attn.k_proj", torch.randn(3, 256, device=device).bfloat16()
    assert_matches(model.get_submodule(path)(x), stored.product(path, x), slack=1e-2)
    model.save_pretrained(tmp_path / "ours")
    again = load(tmp_path / "ours", device)
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_the_whole_model_with_other_inputs_and_type(device, tmp_path):
    stored = served.Model(tmp_path, "nvfp4", tie_word_embeddings=True)
    model = load(tmp_path, device, inputs="f16", dtype=torch.float16, attn_implementation="eager")
    assert {p.dtype for p in model.parameters()} == {torch.float16}
    assert model.config._attn_implementation == "eager"
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert relative_error(logits(model, device), logits(stored.reference, "cpu")) < 1e-2


@pytest.mark.parametrize(
    ("weights", "options"),
    [
        ("e4m3:128x128", {}),
        ("nvfp4", {"inputs": "bf16", "filter": lambda layer, name: "mlp" not in name}),
        ("int4:1x32", {"zero_points": True}),
    ],
)
def test_quantising_while_loading_equals_convert(device, weights, options, tmp_path):
    wide = llama(device, torch.bfloat16, tie_word_embeddings=True, attention_bias=True)
    wide.generation_config.max_new_tokens = 2
    wide.save_pretrained(tmp_path, max_shard_size="20KB")
    model = load(tmp_path, device, weights, **options)
    scalemm.convert(wide, weights, **{"filter": lambda layer, name: name != "lm_head"} | options)
    torch.testing.assert_close(model.state_dict(), wide.state_dict(), rtol=0, atol=0)
    assert model.generate(TOKENS.to(device), min_new_tokens=2).shape == (1, 8)


def test_names_without_the_prefix_and_transposed_weights(simulated, tmp_path):
    config = transformers.GPT2Config(vocab_size=40, n_embd=32, n_layer=1, n_head=2, n_positions=8)
    wide = transformers.GPT2LMHeadModel(config).eval()
    wide.transformer.save_pretrained(tmp_path)
    model = scalemm.from_pretrained(tmp_path, "e4m3:row", dtype=torch.bfloat16)
    scalemm.convert(wide.bfloat16().transformer, "e4m3:row")
    assert torch.equal(logits(model, "cpu"), logits(wide, "cpu"))


def test_a_device_map_offloads(device, tmp_path):
    stored = served.Model(tmp_path / "model", "int4")
    rest = "model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"
    places = dict.fromkeys(rest, 0 if device.type == "cuda" else "cpu") | {"model.layers": "disk"}
    options = {"offload_folder": tmp_path / "disk", "offload_buffers": True}
    model = load(stored.folder, places, **options)
    assert model.model.layers[0].mlp.up_proj.quantized_weight.device.type == "meta"
    whole = load(stored.folder, device)
    # Offloaded layers run apart, and so round before the gate. A hook has the same effect.
    whole.model.layers[0].mlp.up_proj.register_forward_hook(lambda *_: None)
    assert torch.equal(logits(model, device), logits(whole, device))


@pytest.mark.parametrize(("architecture", "maker"), served.EXPERTS)
def test_experts_load_and_save_back(device, architecture, maker, tmp_path):
    stored = served.Model(tmp_path / "theirs", maker, architecture)
    model, info = load(stored.folder, device, inputs="bf16", output_loading_info=True)
    assert not any(info.values())
    x = torch.randn(1, 5, 256).bfloat16()
    with torch.no_grad():
        found = served.first(model.model.layers[0].mlp(x.to(device)))
    assert relative_error(found.view_as(x), stored.mlp(x)) < 1e-2
    model.save_pretrained(tmp_path / "ours")
    again = load(tmp_path / "ours", device)
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("maker", "bound"), [("fp8 static", 0.08), ("nvfp4", 0.3)])
def test_experts_take_the_largest_static_scale(device, maker, bound, tmp_path):
    stored = served.Model(tmp_path, maker, "qwen3_moe")
    # The gated values are in the thousands.
    stored.tensors["model.layers.0.mlp.experts.1.down_proj.input_scale"] = served.kinds.f32(32.0)
    stored.save()
    block = load(tmp_path, device).model.layers[0].mlp
    assert block.experts.gate_up_proj_input_scale == served.STATIC
    assert block.experts.down_proj_input_scale == 32
    x = torch.randn(1, 5, 256).bfloat16()
    with torch.no_grad():
        assert 1e-2 < relative_error(block(x.to(device)), stored.mlp(x)) < bound
    del stored.tensors["model.layers.0.mlp.experts.2.up_proj.weight"]
    stored.save()
    with pytest.raises(scalemm.Error, match=r"experts.2.up_proj.*all its experts must be"):
        load(tmp_path, device)


@pytest.mark.parametrize("name", moe.ARCHITECTURES)
def test_experts_are_quantised_while_loading(device, name, tmp_path):
    wide = moe.small_model(name, device)
    wide.save_pretrained(tmp_path)

    def chosen(layer, name):
        return not name.endswith("router")

    model = load(tmp_path, device, "nvfp4", filter=chosen)
    expected = scalemm.convert(wide, "nvfp4", filter=chosen).state_dict()
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0, check_dtype=False)
    scalemm.warm_up(model, max_tokens=1)


def test_refusals(tmp_path):
    def refused(match, folder, *arguments, **options):
        with pytest.raises(scalemm.Error, match=match):
            scalemm.from_pretrained(folder, *arguments, **options)

    llama().save_pretrained(tmp_path / "wide")
    refused("no quantised layer.*give a format", tmp_path / "wide")
    refused("unknown format", tmp_path / "wide", "fp7")
    refused("takes no tp_plan", tmp_path / "wide", "mxfp8", tp_plan="auto")
    os.remove(tmp_path / "wide/model.safetensors")
    refused("neither model.safetensors", tmp_path / "wide", "mxfp8")
    stored, up = served.Model(tmp_path / "model", "fp8 rows"), "model.layers.0.mlp.up_proj"
    refused("quantised already; leave weights out", stored.folder, "nvfp4")
    refused(r"is \[256, 384\], but .* asks for \[256, 256\]", stored.folder, intermediate_size=256)
    refused(r"embed_tokens.weight is \[64, 256\]", stored.folder, vocab_size=32)
    good = stored.tensors
    for match, changes in {
        "lacks model.norm.weight": {"model.norm.weight": None},
        f"cannot load '{up}'.*weight_scale": {f"{up}.weight_scale": None},
        "pre_quant_scale": {f"{up}.pre_quant_scale": served.kinds.f32([1.0] * 256)},
        "has a bias": {f"{up}.bias": served.kinds.f32([1.0] * 384)},
    }.items():
        stored.tensors = {name: tensor for name, tensor in (good | changes).items() if tensor}
        stored.save()
        refused(match, stored.folder)
    llama().save_pretrained(tmp_path / "other")
    file = tmp_path / "other/config.json"
    declared = {"quantization_config": {"quant_method": "bitsandbytes"}}
    file.write_text(json.dumps(json.loads(file.read_text()) | declared))
    refused("quantised by 'bitsandbytes'", tmp_path / "other", "mxfp8")


def test_warm_up_runs_each_kind_of_layer_once(simulated, monkeypatch):
    layers = (torch.nn.Linear(32, n, bias=bias) for n, bias in [(24, 0), (24, 0), (24, 1), (40, 0)])
    model, calls = scalemm.convert(torch.nn.ModuleList(layers), "e4m3:row"), []
    run = type(model[0])._multiply

    def note(layer, rows, bias):
        calls.append((layer, len(run(layer, rows, bias))))

    monkeypatch.setattr(type(model[0]), "_multiply", note)
    scalemm.warm_up(model, max_tokens=12)
    assert set(calls) == {(layer, m) for layer in model[1:] for m in (1, 8, 12)}
    calls.clear()
    scalemm.warm_up(model, max_tokens=9)
    assert not calls
    with pytest.raises(scalemm.Error, match="no quantised layer"):
        scalemm.warm_up(torch.nn.Linear(32, 32))
    with pytest.raises(scalemm.Error, match="positive integer"):
        scalemm.warm_up(model, 0)


def test_warm_up_reaches_the_products_of_joined_layers(simulated, monkeypatch, tmp_path):
    llama(dtype=torch.bfloat16).save_pretrained(tmp_path)
    model, make, seen = load(tmp_path, "cpu", "e4m3:row"), scalemm._C.Gemm, set()

    def note(*arguments, **epilogue):
        seen.add((*arguments[3:6], *epilogue))
        return make(*arguments, **epilogue)

    monkeypatch.setattr(scalemm._C, "Gemm", note)
    monkeypatch.setattr(scalemm.ops.replay, "_read_signature", lambda arguments: None)
    logits(model, "cpu")
    used, seen = seen, set()
    scalemm.warm_up(model, max_tokens=TOKENS.numel())
    assert any("gate" in product for product in used)
    assert {product for product in seen if product[0] > 1} == used


def kernels_on_disk():
    return {name for name in os.listdir(os.environ["SCALEMM_CACHE_DIR"]) if name.endswith(".smmk")}


@pytest.mark.gpu
@pytest.mark.parametrize("weights", ["e4m3:128x128", "nvfp4"])
def test_loading_takes_little_memory_and_leaves_nothing_to_compile(weights, tmp_path):
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 8}
    config = transformers.LlamaConfig(num_hidden_layers=16, vocab_size=1000, **sizes)
    with torch.device("cuda"):
        transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(tmp_path)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    model = scalemm.from_pretrained(tmp_path, weights, device_map="cuda")
    assert torch.cuda.max_memory_allocated() - before < 1.15 * warming.bytes_of(model)
    kernels = kernels_on_disk()
    for length in torch.randint(1, 2048, (50,)).tolist():
        model.generate(torch.ones(1, length, dtype=torch.long, device="cuda"), max_new_tokens=2)
    assert kernels_on_disk() == kernels


@pytest.mark.gpu
def test_generate_compiles(tmp_path):
    stored = served.Model(tmp_path, "nvfp4a16")
    model = scalemm.from_pretrained(tmp_path, device_map="cuda")
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    result = model.generate(TOKENS.cuda(), cache_implementation="static", **options)
    assert hasattr(model, "_compiled_call")
    expected = stored.reference(result.sequences[:, :-1].cpu()).logits[0, -4:]
    assert relative_error(torch.cat(result.logits), expected) < 3e-2
