"""Takes layers and their real inputs from GPT-2, and records the SQNR that torchao gets.

    prepare.py model.safetensors FOLDER [LAYER ...]

It needs torch, torchao and safetensors, and runs on the CPU. compare.py reads FOLDER.
"""

import json
import pathlib
import sys

import torch
import torch.nn.functional as F
import torchao
from safetensors.torch import load_file, save_file
from torchao.float8.float8_utils import amax_to_scale, to_fp8_saturated
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

TOKENS, HEADS = 32, 12


def fp8(rows, k):
    def cast(x):
        height, width = rows or len(x), k or x.shape[1]
        blocks = x.view(-1, height, x.shape[1] // width, width)
        scale = amax_to_scale(blocks.abs().amax((1, 3), keepdim=True), torch.float8_e4m3fn)
        return (to_fp8_saturated(blocks * scale, torch.float8_e4m3fn).float() / scale).view_as(x)

    return cast


def mx(element):
    return lambda x: MXTensor.to_mx(x, element, 32, ScaleCalculationMode.RCEIL).dequantize()


def nvfp4(x):
    scale = per_tensor_amax_to_scale(x.abs().max())
    return NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scale).dequantize()


# `scalemm quantize`'s options, and torchao's casts of the input and the weight.
FORMATS = {
    "e4m3:tensor": (fp8(1, 0), fp8(0, 0)),
    "e4m3:row": (fp8(1, 0), fp8(1, 0)),
    "e4m3:128x128": (fp8(1, 128), fp8(128, 128)),
    "mxfp8 --rounding rceil": (mx(torch.float8_e4m3fn),) * 2,
    "mxfp6 --rounding rceil": (mx(torch.float8_e4m3fn), mx("fp6_e2m3")),
    "e3m2:mx --rounding rceil": (mx(torch.float8_e4m3fn), mx("fp6_e3m2")),
    "mxfp4 --rounding rceil": (mx(torch.float8_e4m3fn), mx(torch.float4_e2m1fn_x2)),
    "nvfp4": (lambda x: torch.cat([nvfp4(row[None]) for row in x]), nvfp4),
}


def inputs_of(model):
    """What each linear layer receives for a fixed sequence of random tokens."""
    inputs = {}

    def linear(name, x):
        inputs[name] = x.contiguous()
        return x @ model[f"{name}.weight"] + model[f"{name}.bias"]

    def norm(name, x):
        return F.layer_norm(x, x.shape[1:], model[f"{name}.weight"], model[f"{name}.bias"])

    tokens = torch.randint(5000, (TOKENS,), generator=torch.Generator().manual_seed(1))
    x = model["wte.weight"][tokens] + model["wpe.weight"][:TOKENS]
    for block in (f"h.{i}" for i in range(sum(name.endswith("ln_1.bias") for name in model))):
        qkv = linear(f"{block}.attn.c_attn", norm(f"{block}.ln_1", x))
        heads = qkv.view(TOKENS, 3, HEADS, -1).permute(1, 2, 0, 3)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + linear(f"{block}.attn.c_proj", mixed.transpose(0, 1).flatten(1))
        wide = linear(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x))
        x = x + linear(f"{block}.mlp.c_proj", F.gelu(wide, approximate="tanh"))
    return inputs


def main(source, destination, *names):
    folder = pathlib.Path(destination)
    folder.mkdir(parents=True, exist_ok=True)
    model = {name: t.bfloat16().float() for name, t in load_file(source).items()}
    inputs = inputs_of(model)
    kept, sqnr = {}, {options: {} for options in FORMATS}
    for name in names or inputs:
        kept |= {part: model[part].bfloat16() for part in (f"{name}.weight", f"{name}.bias")}
        x, w = inputs[name], model[f"{name}.weight"].T.contiguous()
        bias = model[f"{name}.bias"].double()
        exact = x.double() @ w.double().T + bias
        (folder / f"{name}.x.f32").write_bytes(x.numpy().tobytes())
        (folder / f"{name}.y.f64").write_bytes(exact.numpy().tobytes())
        for options, (cast_x, cast_w) in FORMATS.items():
            y = cast_x(x).double() @ cast_w(w).double().T + bias
            sqnr[options][name] = 20 * (exact.norm() / (exact - y).norm()).log10().item()
    save_file(kept, folder / "model.safetensors")
    record = {"version": 1, "torchao": torchao.__version__, "sqnr": sqnr}
    (folder / "torchao.json").write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
