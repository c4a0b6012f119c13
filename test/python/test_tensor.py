import io
import json
import os
import subprocess

import pytest
import safetensors.torch
import torch
from reference import KINDS, assert_matches, column_major, relative_error, same_bytes, values_of
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

import scalemm
from scalemm import QuantizedTensor

BF16 = torch.bfloat16


def parts(tensor):
    return [p for p in (tensor.data, tensor.scale, tensor.global_scale) if p is not None]


def assert_same(a, b):
    assert (a.format, a.swizzled, a.dtype, a.shape) == (b.format, b.swizzled, b.dtype, b.shape)
    assert all(same_bytes(x, y) for x, y in zip(parts(a), parts(b), strict=True))


@pytest.mark.parametrize("format", [*KINDS, "e2m3:mx", "e3m2:mx"])
def test_round_trip_in_any_layout(device, format):
    x = torch.randn(136, 160, device=device, dtype=BF16)
    q = scalemm.quantize(x, format)
    assert q.shape == x.shape and q.dtype == BF16 and q.device == device
    limit = {"e4m3": 0.035, "e5m2": 0.06, "e2m3": 0.035, "e3m2": 0.06, "e2m1": 0.125}[format[:4]]
    assert limit / 2 < relative_error(values_of(q), x) < limit
    assert_matches(scalemm.dequantize(q), values_of(q), slack=1e-6)
    assert_matches(scalemm.dequantize(q, torch.float32), values_of(q), slack=1e-6)
    for view in (column_major(x), torch.nn.functional.pad(x, (1, 2))[:, 1:-2]):
        assert_same(scalemm.quantize(view, format), q)


@pytest.mark.parametrize("swizzled", [False, True])
@pytest.mark.parametrize("rounding", ["floor", "rceil"])
@pytest.mark.parametrize("element", [torch.float8_e4m3fn, torch.float4_e2m1fn_x2], ids=str)
def test_mx_has_torchaos_bytes_and_shares_them(device, element, rounding, swizzled):
    x = torch.randn(40, 96, dtype=BF16)
    mode = ScaleCalculationMode[rounding.upper()]
    theirs = MXTensor.to_mx(x, element, 32, mode, is_swizzled_scales=swizzled)
    format = "mxfp8" if element == torch.float8_e4m3fn else "mxfp4"
    ours = scalemm.quantize(x.to(device), format, rounding=rounding, swizzled=swizzled)
    check_exchange(ours, theirs)


@pytest.mark.parametrize("swizzled", [False, True])
@pytest.mark.parametrize("two_level", [False, True])
def test_nv_has_torchaos_bytes_and_shares_them(device, two_level, swizzled):
    x = torch.randn(40, 96, dtype=BF16)
    second = per_tensor_amax_to_scale(x.abs().max()) if two_level else None
    theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=second, is_swizzled_scales=swizzled)
    ours = scalemm.quantize(x.to(device), "nvfp4", global_scale=two_level, swizzled=swizzled)
    check_exchange(ours, theirs)


def check_exchange(ours, theirs):
    def addresses(tensor):
        second = getattr(tensor, "per_tensor_scale", None)
        return [p.data_ptr() for p in (tensor.qdata, tensor.scale, second) if p is not None]

    imported, exported = QuantizedTensor.from_torchao(theirs), ours.to_torchao()
    assert_same(imported, ours)
    assert [p.data_ptr() for p in parts(imported)] == addresses(theirs)
    assert [p.data_ptr() for p in parts(ours)] == addresses(exported)
    assert type(exported) is type(theirs) and exported.shape == theirs.shape
    assert_matches(ours.to("cpu").to_torchao().dequantize(torch.float32), values_of(ours), 1e-6)
    with pytest.raises(scalemm.Error, match="undo the transpose"):
        QuantizedTensor.from_torchao(theirs.t())


def test_options(device):
    x = torch.randn(64, 64, device=device)
    scale = torch.tensor(0.02, device=device)
    static = scalemm.quantize(x, "e4m3:tensor", static_scale=scale)
    assert same_bytes(static.scale, scale) and relative_error(values_of(static), x) < 0.035
    assert (scalemm.quantize(x, "e4m3:row", power_of_two=True).scale.frexp().mantissa == 0.5).all()
    x *= torch.logspace(0, 3, 64, device=device)[:, None]
    tiles = scalemm.quantize(x, "mxfp8", square_blocks=True).scale.view(torch.uint8).view(2, 32, 2)
    assert (tiles == tiles[:, :1]).all() and (tiles[0] < tiles[1]).all()
    assert scalemm.dequantize(scalemm.quantize(x[:0], "nvfp4")).shape == (0, 64)


def test_gradient_of_the_scales(device):
    q = scalemm.quantize(torch.randn(8, 160, device=device, requires_grad=True), "e4m3:1x128")
    assert not q.scale.requires_grad
    q.scale.requires_grad_()
    ours, exact = (
        torch.autograd.grad(y.square().sum(), q.scale)[0]
        for y in (scalemm.dequantize(q), values_of(q))
    )
    assert_matches(ours, exact, slack=1e-5)


@pytest.mark.parametrize(
    ("shape", "format", "options", "message"),
    [
        ((8, 64), "int4", {}, "unknown format 'int4'"),
        ((2, 2, 8, 64), "mxfp8", {}, "flatten"),
        ((8, 48), "mxfp8", {}, "pad it with zeros to 64"),
        ((8, 64), "nvfp4", {"rounding": "floor"}, "only to mx"),
        ((8, 64), "mxfp8", {"rounding": "up"}, "unknown rounding"),
        ((8, 64), "mxfp8", {"global_scale": True}, "only to nv"),
        ((8, 64), "e4m3:row", {"swizzled": True}, "only to mx and nv"),
        ((8, 64), "e4m3:row", {"square_blocks": True}, "only to mx"),
        ((8, 64), "mxfp8", {"power_of_two": True}, "only to f32 scales"),
        ((8, 64), "mxfp8", {"static_scale": torch.ones(())}, "only to tensor scaling"),
        ((8, 64), "nvfp4", {"static_scale": torch.ones(2)}, "one float32"),
        ((8, 64), "e4m3:tensor", {"static_scale": 1.0}, "is float, but must be a tensor"),
        ((8, 64), "nvfp4", {"global_scale": torch.ones(())}, "as static_scale"),
        ((8, 64), "mxfp8", {"rounding": 1}, "rounding is 1"),
    ],
)
def test_quantize_refuses(simulated, shape, format, options, message):
    with pytest.raises(scalemm.Error, match=message):
        scalemm.quantize(torch.randn(shape), format, **options)


def test_only_dense_tensors_are_taken(simulated):
    x = torch.randn(8, 64)
    q = scalemm.quantize(x, "nvfp4")
    for wrong in (x.numpy(), x.tolist(), x.to_sparse(), torch.nested.as_nested_tensor([x[0]])):
        for function, arguments, options in (
            (scalemm.quantize, (wrong, "mxfp8"), {}),
            (scalemm.quantize, (x, "nvfp4"), {"static_scale": wrong}),
            (QuantizedTensor, (wrong, q.scale, "nvfp4"), {}),
            (QuantizedTensor, (q.data, wrong, "nvfp4"), {}),
            (QuantizedTensor, (q.data, q.scale, "nvfp4"), {"global_scale": wrong}),
            (scalemm.nn.Linear.from_quantized, (q, wrong), {}),
            (scalemm.nn.Linear.from_quantized, (q,), {"input_scale": wrong}),
        ):
            with pytest.raises(scalemm.Error, match="must be a (dense )?tensor"):
                function(*arguments, **options)


@pytest.mark.parametrize(
    ("scaling", "shape"),
    [("tensor", ()), ("tensor", (1,)), ("row", (8,)), ("row", (1, 8))],
    ids=str,
)
def test_a_checkpoints_shapes_of_scales(device, scaling, shape):
    q = scalemm.quantize(torch.randn(8, 64, device=device), f"e4m3:{scaling}")
    wrapped = QuantizedTensor(q.data, q.scale.view(shape), q.format, dtype=q.dtype)
    assert_same(wrapped, q)
    assert wrapped.scale.shape == q.scale.shape and wrapped.scale.data_ptr() == q.scale.data_ptr()
    assert_matches(scalemm.dequantize(wrapped), values_of(q), slack=1e-6)
    with pytest.raises(scalemm.Error, match=r"scales of shape \[2, 4\]"):
        QuantizedTensor(q.data, torch.ones(2, 4, device=device), q.format)


@pytest.mark.parametrize(
    ("format", "layout"), [("e4m3:row", "plain"), ("mxfp8", "plain"), ("nvfp4", "swizzled")]
)
def test_a_file_of_the_program_opens_as_a_checkpoint(
    simulated, format, layout, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    x = torch.randn(40, 64)
    safetensors.torch.save_file({"fc.weight": x}, "wide")
    program = os.environ.get("SCALEMM_PROGRAM", "scalemm")
    words = (
        f"quantize wide -o model.safetensors --device host --to {format} --scale-layout {layout}"
    )
    subprocess.run([program, *words.split()], check=True, capture_output=True)
    with pytest.raises(scalemm.Error, match="metadata, as 'scalemm.recipe.fc.weight'"):
        QuantizedTensor.from_state_dict(
            safetensors.torch.load_file("model.safetensors"), "fc.weight"
        )
    q = scalemm.Checkpoint("model.safetensors").load("fc").quantized_weight
    assert torch.equal(values_of(q), values_of(scalemm.quantize(x, format)))


def test_parts_must_fit_together():
    data = torch.zeros(8, 256).to(torch.float8_e4m3fn)
    with pytest.raises(scalemm.Error, match=r"needs \[8, 2\]"):
        QuantizedTensor(data, torch.ones(8, 1), "e4m3:1x128")
    with pytest.raises(scalemm.Error, match="needs torch.float8_e5m2"):
        QuantizedTensor(data, torch.ones(8, 1), "e5m2:row")
    with pytest.raises(scalemm.Error, match="only nv has a global scale"):
        QuantizedTensor(data, torch.ones(8, 1), "e4m3:row", global_scale=torch.ones(()))


@pytest.mark.parametrize("format", ["e5m2:128x128", "mxfp8", "nvfp4"])
def test_state_dict(simulated, format):
    q = scalemm.quantize(torch.randn(40, 64).half(), format, swizzled="fp" in format)
    file = io.BytesIO()
    torch.save(q.state_dict("w"), file)
    file.seek(0)
    assert_same(QuantizedTensor.from_state_dict(torch.load(file, weights_only=True), "w"), q)


def test_safetensors_and_the_stored_record(simulated, tmp_path):
    q = scalemm.quantize(torch.randn(40, 64), "nvfp4")
    safetensors.torch.save_file(q.state_dict(), tmp_path / "q")
    state = safetensors.torch.load_file(tmp_path / "q")
    assert_same(QuantizedTensor.from_state_dict(state), q)
    text = bytes(state["weight_format"].tolist())
    record = {"to": "e2m1:nv", "scale_layout": "plain", "global_scale": True, "from": "f32"}
    assert len(text) == 128 and json.loads(text) == {"version": 1} | record

    def stored(text):
        return state | {"weight_format": torch.tensor(list(text), dtype=torch.uint8)}

    for damaged, message in (
        (stored(b'{"version": 2}'), "version 2"),
        (stored(b"\xff{"), "damaged"),
        (stored(b"[]"), "damaged"),
        ({k: v for k, v in state.items() if k != "weight_global_scale"}, "is missing"),
        ({"weight": state["weight"]}, "no 'weight_scale'"),
    ):
        with pytest.raises(scalemm.Error, match=message):
            QuantizedTensor.from_state_dict(damaged)


def test_to(simulated):
    q = scalemm.quantize(torch.randn(8, 64), "nvfp4")
    assert q.to(BF16).data.data_ptr() == q.data.data_ptr()
    assert scalemm.dequantize(q.to(BF16)).dtype == BF16
    assert all(part.is_meta for part in parts(q.to("meta")))
    copy = q.to(copy=True)
    assert_same(copy, q)
    assert copy.global_scale.data_ptr() != q.global_scale.data_ptr()
    assert not q.is_pinned()


@pytest.mark.gpu
def test_pinning():
    q = scalemm.quantize(torch.randn(256, 256, device="cuda"), "nvfp4", swizzled=True)
    host = q.to("cpu")
    pinned = host.pin_memory()
    assert pinned.is_pinned() and all(p.is_pinned() for p in parts(pinned)) and not host.is_pinned()
    partly = QuantizedTensor(
        pinned.data, pinned.scale, "nvfp4", global_scale=host.global_scale, swizzled=True
    )
    assert not partly.is_pinned()
    back = pinned.to("cuda", non_blocking=True)
    assert torch.equal(scalemm.dequantize(back), scalemm.dequantize(q))
