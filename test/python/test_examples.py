"""The examples at toy sizes on the simulator. gpu.sh runs them at their own."""

import copy
import json
import runpy
import sys
from pathlib import Path

import pytest
import torch
from reference import relative_error

import scalemm

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    """In this process, since another would take longer to import PyTorch than to run."""

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, "--simulator", *map(str, words)])
        try:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        except SystemExit as exit:
            assert not exit.code, capsys.readouterr().out
        return capsys.readouterr().out

    yield run
    scalemm.ops.device.simulators.clear()


@pytest.fixture
def gpt2():
    transformers = pytest.importorskip("transformers")
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 2, "vocab_size": 128}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2Model(config).eval()


def test_gpt2(run, gpt2, tmp_path):
    gpt2.save_pretrained(tmp_path)
    (tmp_path / "vocab.json").write_text(json.dumps({chr(code): code for code in range(128)}))
    (tmp_path / "merges.txt").write_text("")
    output = run("gpt2.py", "--model", tmp_path, "--tokens", "12")
    assert "2 blocks, 12 tokens" in output and output.count(" ok\n") == 3


def test_gpt2_trains_in_its_own_layout(gpt2, simulated):
    tokens, weights = torch.randint(128, (1, 12)), torch.randn(1, 12, 64)

    def gradient():
        loss = (gpt2(tokens).last_hidden_state * weights).sum()
        return torch.autograd.grad(loss, gpt2.h[0].mlp.c_fc.weight)[0]

    exact = gradient()
    scalemm.convert(gpt2, recipe="mxfp8")
    assert 0.01 < relative_error(gradient(), exact) < 0.15


def test_t5_which_casts_activations_to_its_weights_type(device):
    t5 = pytest.importorskip("transformers.models.t5.modeling_t5")
    model = t5.T5DenseActDense(t5.T5Config(d_model=64, d_ff=64)).eval().to(device)
    x = torch.randn(8, 64, device=device)
    exact = copy.deepcopy(model).double()(x.double())
    scalemm.convert(model, "mxfp8")
    for autocast in (False, True):
        with torch.autocast(device.type, enabled=autocast):
            assert 0.01 < relative_error(model(x), exact) < 0.08


def test_train(run):
    sizes = "--steps 10 --width 32 --blocks 1 --batch 2 --length 16 --backend aot_eager"
    assert run("train.py", *sizes.split()).endswith(": ok\n")


@torch.no_grad()
def test_llama_times_the_same_model_in_each_format(simulated, launches):
    llama = runpy.run_path(str(EXAMPLES / "llama.py"))
    llama["SHAPE"] |= {"vocab_size": 32, "hidden_size": 64, "intermediate_size": 64}
    llama["SHAPE"] |= {"num_attention_heads": 2, "num_key_value_heads": 1}
    models = (llama["make_model"](format, 2, "cpu") for format in ("bf16", "e4m3:row/bf16"))
    exact, found = (llama["make_step"](model, 2, 1, compiled=False)() for model in models)
    assert 0 < relative_error(found, exact) < 0.03 and len(launches) == 2 * 4
