"""Every way to a layer ends in swizzled scales, where the tensor core applies them."""

import copy
import pickle

import pytest
import served
import torch
from reference import assert_matches, relative_error

import scalemm
from scalemm.nn import Experts, Linear

UP = "model.layers.0.mlp.up_proj"


@pytest.fixture
def layouts(monkeypatch):
    """On the simulated sm_100a, whether each one-byte scale that a kernel is given is swizzled."""
    seen, make = [], scalemm._C.Layout

    def note(format, second, mn_major, row_stride, scale_strides, *rest, **options):
        if format.endswith((":mx", ":nv")):
            seen.append(scale_strides is None)
        return make(format, second, mn_major, row_stride, scale_strides, *rest, **options)

    monkeypatch.setattr(scalemm._C, "Layout", note)
    monkeypatch.setattr(scalemm.ops.replay, "_read_signature", lambda arguments: None)
    with scalemm.simulator("sm_100a"):
        yield seen


def plain(format, *shape):
    with scalemm.simulator():
        return scalemm.quantize(torch.randn(shape).bfloat16(), format)


def assert_same_state(found, expected):
    assert found.keys() == expected.keys()
    for key, part in expected.items():
        assert (found[key].dtype, found[key].shape) == (part.dtype, part.shape), key
        assert torch.equal(found[key].flatten().view(torch.uint8), part.flatten().view(torch.uint8))


def test_checkpoints_and_convert(layouts, tmp_path):
    stored, x = served.Model(tmp_path, "nvfp4"), torch.randn(3, 256).bfloat16()
    model = scalemm.from_pretrained(tmp_path)
    converted = scalemm.convert(torch.nn.Linear(256, 8, dtype=torch.bfloat16), "mxfp8")
    converted.load_state_dict(converted.state_dict())
    layouts.clear()
    for layer in scalemm.Checkpoint(tmp_path).load(UP), model.get_submodule(UP):
        assert_matches(layer(x), stored.product(UP, x), slack=1e-2)
    model.model.layers[0].mlp(x)
    converted(x)
    assert layouts and all(layouts)


def make_linear():
    return Linear.from_quantized(plain("mxfp8", 40, 128))


def make_experts():
    return Experts.from_quantized(plain("mxfp8", 2, 64, 128), plain("mxfp8", 2, 128, 32))


ROUTING = torch.tensor([[0], [1], [0]]), torch.ones(3, 1)


@pytest.mark.parametrize(("make", "rest"), [(make_linear, ()), (make_experts, ROUTING)])
def test_a_layer_with_plain_scales_swizzles_them_and_keeps_its_state(make, rest, layouts):
    x = torch.randn(3, 128).bfloat16()
    with scalemm.simulator("sm_90a"):
        first, second = make(), make()
        layouts.clear()
        expected = [layer(x, *rest) for layer in (first, second)]
        assert not all(layouts)
    states = [copy.deepcopy(layer.state_dict()) for layer in (first, second)]

    def assert_is(layer, index):
        layouts.clear()
        assert relative_error(layer(x, *rest), expected[index]) < 1e-2
        assert layouts and all(layouts)
        assert_same_state(layer.state_dict(), states[index])

    assert_is(pickle.loads(pickle.dumps(first)), 0)
    assert_is(first.to("cpu"), 0)
    first.load_state_dict(states[1])
    assert_is(first, 1)
    for key, part in first.state_dict().items():
        part.copy_(states[0][key])
    assert_is(first, 0)
    second.to("meta").load_state_dict(states[0], assign=True)
    assert_is(second, 0)


def test_experts_from_a_checkpoint(layouts, tmp_path):
    stored, x = served.Model(tmp_path, "mxfp4a16", "gpt_oss"), torch.randn(1, 2, 256).bfloat16()
    block = scalemm.from_pretrained(tmp_path, inputs="mxfp8").model.layers[0].mlp
    layouts.clear()
    with torch.no_grad():
        assert relative_error(served.first(block(x)).view_as(x), stored.mlp(x)) < 0.1
    assert layouts and all(layouts)


@pytest.mark.parametrize("name", ["sm_120f", "12.0", "12.1"])
def test_sm120_is_taken_by_each_name(name):
    weight, x = plain("nvfp4", 16, 128), torch.randn(2, 128).bfloat16()
    with scalemm.simulator(name):
        layer = Linear.from_quantized(weight)
        assert layer.quantized_weight.swizzled
        assert relative_error(layer(x), x.float() @ scalemm.dequantize(weight).float().T) < 0.2
