"""MXFP6, whose elements straddle bytes, and which PyTorch has no dtype for."""

import io

import moe
import pytest
import torch
from layers import rounded_as
from reference import assert_matches, column_major, relative_error, values_of
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor

import scalemm
from scalemm import QuantizedTensor
from scalemm.nn import Linear

BF16 = torch.bfloat16


@pytest.mark.parametrize("rounding", ["floor", "rceil"])
@pytest.mark.parametrize("element", ["e2m3", "e3m2"])
def test_the_values_are_torchaos_but_not_the_memory(device, element, rounding):
    x = torch.randn(40, 96, dtype=BF16)
    theirs = MXTensor.to_mx(x, f"fp6_{element}", 32, ScaleCalculationMode[rounding.upper()])
    ours = scalemm.quantize(x.to(device), f"{element}:mx", rounding=rounding)
    assert ours.data.shape == (40, 72) and ours.data.dtype == torch.uint8
    assert torch.equal(values_of(ours), theirs.dequantize(torch.float32).double())
    for exchange in ours.to_torchao, lambda: QuantizedTensor.from_torchao(theirs):
        with pytest.raises(scalemm.Error, match="each FP6 element a byte"):
            exchange()


@pytest.mark.parametrize(
    ("weights", "inputs"),
    [("mxfp6", None), ("e3m2:mx", "bf16"), ("mxfp6", "mxfp6"), ("mxfp4", "e3m2:mx")],
)
def test_a_converted_layer_pads_k_and_keeps_its_state(device, weights, inputs):
    def build():
        model = torch.nn.Sequential(torch.nn.Linear(160, 72, device=device, dtype=BF16))
        values = model[0].weight.detach().clone()
        return scalemm.convert(model, weights, inputs=inputs), values

    model, values = build()
    x = torch.randn(5, 160, device=device, dtype=BF16)
    a = x.cpu().double() if inputs == "bf16" else rounded_as(x, inputs or "mxfp8")
    expected = a @ rounded_as(values, weights).t() + model[0].bias.detach().cpu()
    assert_matches(model(x), expected, slack=1e-5)

    file, other = io.BytesIO(), build()[0]
    torch.save(model.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(other(x), model(x))


@pytest.mark.parametrize("k", [96, 128])
def test_a_weight_in_any_layout(device, k):
    weight = scalemm.quantize(torch.randn(32, k, device=device), "mxfp6")
    x = torch.randn(4, k, device=device, dtype=BF16)
    expected = x.cpu().double() @ values_of(weight).t()
    for data in column_major(weight.data), torch.nn.functional.pad(weight.data, (1, 4))[:, 1:-4]:
        moved = QuantizedTensor(data, weight.scale, "mxfp6")
        assert_matches(scalemm.dequantize(moved), values_of(weight), slack=0)
        assert_matches(Linear.from_quantized(moved, input_format="bf16")(x), expected, slack=1e-5)
    with pytest.raises(scalemm.Error, match="needs a multiple of 3"):
        QuantizedTensor(torch.nn.functional.pad(weight.data, (0, 1)), weight.scale, "mxfp6")


@pytest.mark.parametrize("inputs", ["bf16", "mxfp6"])
def test_an_expert_layer(device, inputs):
    stacks = [scalemm.quantize(w, "e3m2:mx") for w in moe.draw_weights(device, 4, 128, 64)]
    x, ids, w = moe.draw_tokens(device, 11, 4, 128)
    rounds = moe.rounding(inputs, device, dtype=torch.float32), moe.rounding(inputs, device)
    expected = moe.layer(x, *map(moe.stack_values, stacks), ids, w, (None, None), rounds)
    assert relative_error(scalemm.moe(x, *stacks, ids, w, inputs=inputs), expected) < 0.015
