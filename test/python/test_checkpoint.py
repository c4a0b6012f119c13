"""scalemm.Checkpoint, on the fixtures of the program's tests."""

import pathlib
import sys

import numpy as np
import pytest
import torch

import scalemm

sys.path.append(str(pathlib.Path(__file__).parents[1] / "cli"))
import checkpoint_kinds as kinds
import checkpoint_reference

NAMES = "mistral", "e8m0 blocks", "comfyui nvfp4 padded", "modelopt mixed w4a8", "stacked experts"
NAMES += ("quark mxfp6",)


def assert_gives(layer, device, product):
    x = torch.randn(3, layer.in_features)
    y, expected = layer.to(device)(x.to(device)).cpu().numpy(), product(x.double().numpy())
    np.testing.assert_allclose(y, expected, rtol=0, atol=2e-3 * np.abs(expected).max())


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_layer_gives_the_product(name, tmp_path, device):
    kind = kinds.KINDS[name]
    kind.write(tmp_path)
    assert_gives(scalemm.Checkpoint(tmp_path).load(kind.layer, kind.expert), device, kind.product)


def test_shards_and_biases(tmp_path, device):
    model = checkpoint_reference.Model()
    checkpoint_reference.save_sharded(tmp_path, model.tensors)
    checkpoint = scalemm.Checkpoint(str(tmp_path))
    assert {info.name for info in checkpoint.layers()} == set(checkpoint_reference.CASES)
    name = "experts.down_proj"
    assert (name, None, "gpt-oss", "e2m1:mx", 136, 160, 3) in checkpoint.layers()
    assert_gives(checkpoint.load(name, 2), device, lambda x: model.product(name, x, "e4m3:mx", 2))


def test_refusals_warnings_and_the_layout(tmp_path, device):
    kind = kinds.comfyui(kinds.nv).but(files=kinds.config("novel"))
    kind.write(tmp_path)
    assert "ComfyUI" in scalemm.Checkpoint(tmp_path).layers()[0].refusal
    with pytest.raises(scalemm.Error, match="layout argument"):
        scalemm.Checkpoint(tmp_path).load("m.l")
    with pytest.raises(scalemm.Error, match="unknown layout 'tiled'"):
        scalemm.Checkpoint(tmp_path, "tiled")
    with pytest.warns(UserWarning, match="'novel'"):
        layer = scalemm.Checkpoint(tmp_path, layout="comfyui").load("m.l")
    assert_gives(layer, device, kind.product)
