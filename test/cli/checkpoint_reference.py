"""Writes layers of each checkpoint family, and says in float64 what they stand for.

As a program, it writes one checkpoint with every family into a folder, for the C++ tests.
"""

import json
import pathlib
import struct
import sys

import numpy as np
import quantize_reference as reference
from quantize_reference import pack

N, K, EXPERTS = 136, 160, 3


def stored(dtype, values):
    """A tensor as (dtype, array of its bytes' type), and the float64 values that it holds."""
    values = np.asarray(values, np.float32)
    if dtype == "BF16":
        bits = values.view(np.uint32) >> 16
        return (dtype, bits.astype(np.uint16)), (bits << 16).view(np.float32).astype(float)
    values = values.astype({"F16": np.float16, "F32": np.float32}[dtype])
    return (dtype, values), values.astype(float)


def save(path, tensors, metadata=None):
    header, data = {"__metadata__": metadata or {"format": "pt"}}, b""
    for name, (dtype, x) in tensors.items():
        offsets = [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": dtype, "shape": x.shape, "data_offsets": offsets}
        data += x.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def save_sharded(folder, tensors):
    """Deals the tensors out in turn, so that no layer is whole in one shard."""
    folder.mkdir(parents=True, exist_ok=True)
    homes = {name: f"model-{at % 3}.safetensors" for at, name in enumerate(tensors)}
    for shard in set(homes.values()):
        save(folder / shard, {name: t for name, t in tensors.items() if homes[name] == shard})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


def state(name, x, kind, swizzled=False, **changes):
    """The Python package's tensors for `x`, and the float64 values that they stand for."""
    parts, values = reference.quantize(x, kind)
    if swizzled:
        parts["_scale"] = reference.swizzle(parts["_scale"])
    element, scaling = kind.split(":")
    dtypes = {
        "": "U8" if reference.bits_of(element) < 8 else f"F8_{element.upper()}",
        "_scale": {"mx": "F8_E8M0", "nv": "F8_E4M3"}.get(scaling, "F32"),
        "_global_scale": "F32",
        "_format": "U8",
    }
    layout = "swizzled" if swizzled else "plain"
    record = {"version": 1, "to": kind, "scale_layout": layout, "global_scale": scaling == "nv"}
    text = json.dumps(record | {"from": "f32"} | changes).ljust(128)
    parts["_format"] = np.frombuffer(text.encode(), np.uint8)
    return {name + suffix: (dtypes[suffix], part) for suffix, part in parts.items()}, values


class Model:
    """`real` maps a layer's name to its weight, its bias and its input's static scale."""

    def __init__(self):
        self.random = np.random.default_rng(1)
        self.tensors = {"norm.weight": stored("BF16", np.ones(K))[0]}
        self.real = {}
        self.fp8("deepseek", "weight_scale_inv", "F32", (2, 2), (128, 128))
        self.fp8("qwen.bf16", "weight_scale_inv", "BF16", (2, 2), (128, 128), bias="BF16")
        self.fp8("qwen.f16", "weight_scale_inv", "F16", (2, 2), (128, 128))
        self.fp8("ct.tensor", "weight_scale", "BF16", (1,), (N, K), bias="F16", static=0.0123)
        self.fp8("ct.row", "weight_scale", "BF16", (N, 1), (1, K), bias="F32")
        self.fp8("ct.block", "weight_scale", "F16", (2, 2), (128, 128))
        self.nvfp4("modelopt", ["weight", "weight_scale_2", "input_scale"], (), 1)
        self.nvfp4("ct.nv", ["weight_packed", "weight_global_scale", "input_global_scale"], 1, -1)
        self.mxfp4("block.0.mlp.mlp1", "_weight.")
        self.mxfp4("experts.down_proj", "_")

    def add(self, name, dtype, values):
        self.tensors[name], real = stored(dtype, values)
        return real

    def elements(self, element, *shape):
        return reference.encode(element, 2 * self.random.standard_normal(shape))

    def fp8(self, name, scale_name, dtype, shape, block, bias=None, static=None):
        codes, values = self.elements("e4m3", N, K)
        self.tensors[f"{name}.weight"] = "F8_E4M3", codes
        scales = self.add(f"{name}.{scale_name}", dtype, self.random.uniform(0.01, 0.1, shape))
        scales = scales.reshape(shape[0], -1).repeat(block[0], 0).repeat(block[1], 1)
        self.real[name] = (
            values * scales[:N, :K],
            self.add(f"{name}.bias", bias, self.random.standard_normal(N)) if bias else 0,
            static and self.add(f"{name}.input_scale", dtype, [static])[0],
        )

    def nvfp4(self, name, names, shape, power):
        codes, values = self.elements("e2m1", N, K)
        scale_codes, scales = reference.encode("e4m3", self.random.uniform(1, 448, (N, K // 16)))
        self.tensors[f"{name}.{names[0]}"] = "U8", pack(codes)
        self.tensors[f"{name}.weight_scale"] = "F8_E4M3", scale_codes
        weight, static = (
            self.add(f"{name}.{suffix}", "F32", np.full(shape, (amax / 2688) ** power)) ** power
            for suffix, amax in zip(names[1:], (0.7, 5.3), strict=True)
        )
        self.real[name] = values * scales.repeat(16, 1) * weight, 0, static.item()

    def mxfp4(self, name, joint):
        codes, values = self.elements("e2m1", EXPERTS, N, K // 32, 32)
        scales = self.random.integers(120, 126, (EXPERTS, N, K // 32), np.uint8)
        self.tensors[f"{name}{joint}blocks"] = "U8", pack(codes)
        self.tensors[f"{name}{joint}scales"] = "U8", scales
        weights = (values * 2.0 ** (scales[..., None] - 127.0)).reshape(EXPERTS, N, K)
        bias = self.add(f"{name}_bias", "BF16", self.random.standard_normal((EXPERTS, N)))
        self.real[name] = weights, bias, None

    def product(self, name, x, kind, expert=None):
        """The layer's result for `x`, once that is quantised to `kind`."""
        weight, bias, static = self.real[name]
        if expert is not None:
            weight, bias = weight[expert], bias[expert]
        return quantized(x, kind, static) @ weight.T + bias


def quantized(x, kind, static=None):
    if static is None and kind == "e2m1:nv":
        return np.concatenate([reference.quantize(row[None], kind)[1] for row in x])
    if static is None:
        return reference.quantize(x, kind, "rceil")[1]
    x, g = x.astype(np.float32), np.float32(static)
    if kind == "e4m3:tensor":
        return reference.encode("e4m3", x * (1 / g))[1] * float(g)
    amax = np.abs(x).reshape(len(x), -1, 16).max(2)
    s = reference.encode("e4m3", np.clip(amax / np.float32(6) / g, 2.0**-6, 448))[1].repeat(16, 1)
    return reference.encode("e2m1", x * (1 / g / s.astype(np.float32)))[1] * s * float(g)


# What each layer's input becomes by default, and the expert that tests take.
CASES = {
    "deepseek": ("e4m3:1x128", None),
    "qwen.bf16": ("e4m3:1x128", None),
    "qwen.f16": ("e4m3:1x128", None),
    "ct.tensor": ("e4m3:tensor", None),
    "ct.row": ("e4m3:row", None),
    "ct.block": ("e4m3:1x128", None),
    "modelopt": ("e2m1:nv", None),
    "ct.nv": ("e2m1:nv", None),
    "block.0.mlp.mlp1": ("e4m3:mx", 1),
    "experts.down_proj": ("e4m3:mx", 1),
}


def main(folder):
    model = Model()
    save_sharded(folder, model.tensors)
    x, values = stored("BF16", model.random.standard_normal((9, K)))
    products = {name: ("F64", model.product(name, values, *case)) for name, case in CASES.items()}
    save(folder / "expected", products | {"x": x})


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
