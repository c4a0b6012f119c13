"""One layer as each tool stores and declares it, with the float64 values that it stands for."""

import json
from dataclasses import dataclass, field, replace

import numpy as np
import quantize_reference as reference
from checkpoint_reference import pack, quantized, save, state, stored

# Whole chunks of swizzled scales, so that their shape does not give them away.
N, K, EXPERTS = 256, 384, 2
STATIC = 2.0**-7
random = np.random.default_rng(2)


@dataclass
class Kind:
    """The keys of `parts` follow the layer's name. With experts, `weight` is the last one's."""

    parts: dict
    weight: np.ndarray
    # None leaves it as it is.
    input: str | None
    static: float | None = None
    files: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)
    layer: str = "m.l"
    expert: int | None = None
    others: dict = field(default_factory=dict)

    def but(self, parts=None, **changes):
        return replace(self, parts=self.parts | (parts or {}), **changes)

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        for stale in folder.iterdir():
            stale.unlink()
        tensors = {self.layer + key: t for key, t in self.parts.items() if t} | self.others
        metadata = {key: json.dumps(value) for key, value in self.metadata.items()}
        save(folder / "model.safetensors", tensors, metadata)
        for name, value in self.files.items():
            (folder / name).write_text(json.dumps(value))

    def product(self, x):
        return (quantized(x, self.input, self.static) if self.input else x) @ self.weight.T


class Weight:
    """Random values, with a scale of `dtype` for each block of rows x k."""

    def __init__(self, element, rows, k, dtype="F32", shape=(N, K)):
        x = random.standard_normal(shape) * 2 ** random.uniform(-2, 2, shape)
        rows, k = rows or shape[0], k or shape[1]
        padded = np.pad(np.abs(x), [(0, -shape[0] % rows), (0, -shape[1] % k)])
        amax = padded.reshape(-1, rows, padded.shape[1] // k, k).max((1, 3))
        scales = amax / reference.magnitudes(element)[-1]
        if dtype == "F8_E4M3":
            self.second, second = stored("F32", scales.max() / 448)
            codes, scales = reference.encode("e4m3", scales / second)
            self.scale, scales = (dtype, codes), scales * second
        elif dtype in ("U8", "F8_E8M0"):
            exponents = np.ceil(np.log2(scales))
            self.scale, scales = (dtype, (exponents + 127).astype(np.uint8)), 2**exponents
        else:
            self.scale, scales = stored(dtype, scales)
        scales = scales.repeat(rows, 0).repeat(k, 1)[: shape[0], : shape[1]]
        codes, values = reference.encode(element, x / scales)
        self.data = "F8_E4M3" if element == "e4m3" else "U8", pack(codes, element)
        self.real = values * scales

    def kind(self, input, data=".weight", scale=".weight_scale", second=".weight_scale_2", **rest):
        parts = {data: self.data, scale: self.scale, second: getattr(self, "second", None)}
        return Kind(parts, self.real, input, **rest)


def f32(value):
    return stored("F32", value)[0]


def text(value):
    return "U8", np.frombuffer(json.dumps(value).encode(), np.uint8)


def reshaped(tensor, *shape):
    return tensor[0], tensor[1].reshape(shape)


def swizzled(scale):
    """In the padded shape that ModelOpt and ComfyUI give them."""
    return reshaped((scale[0], reference.swizzle(scale[1])), -(-len(scale[1]) // 128) * 128, -1)


def stack(tensors, transpose=False):
    return tensors[0][0], np.stack([t.T if transpose else t for _, t in tensors])


def config(method, model=None, **entries):
    quantization = {"quant_method": method} | entries
    return {"config.json": {"quantization_config": quantization} | (model or {})}


def modelopt(algorithm, **entries):
    return {"hf_quant_config.json": {"quantization": {"quant_algo": algorithm} | entries}}


def compressed(weights, input=None, **entries):
    def arguments(given):
        return given and {"type": "float", "num_bits": 8} | given

    group = {"targets": ["Linear"], "weights": arguments(weights)}
    groups = {"group_0": group | {"input_activations": arguments(input)}}
    return config("compressed-tensors", config_groups=groups, **entries)


def torchao(weight, input, type, **data):
    names = "._weight_qdata", "._weight_scale", "._weight_per_tensor_scale"
    return weight.kind(input, *names, metadata={"m.l.weight": {"_type": type, "_data": data}})


def experts(weights, input, suffixes, transpose=False, **rest):
    """Stacks gate_up_proj, beside a down_proj whose shape tells the order of its axes."""
    parts = {
        suffix: stack([getattr(w, name) for w in weights], transpose)
        for name, suffix in zip(("data", "scale", "second"), suffixes, strict=False)
    }
    n, k = weights[0].real.shape
    dtype = weights[0].data[0]
    down = [(dtype, np.zeros((k, n // (4 if dtype == "U8" else 2)), np.uint8))] * len(weights)
    others = {"m.experts.down_proj": stack(down, transpose)}
    layer = "m.experts.gate_up_proj"
    return Kind(parts, weights[-1].real, input, layer=layer, expert=1, others=others, **rest)


def fused(gate, up):
    for name in "data", "scale":
        dtype, first = getattr(gate, name)
        setattr(gate, name, (dtype, np.concatenate([first, getattr(up, name)[1]])))
    gate.real = np.concatenate([gate.real, up.real])
    return gate


tensor, row, block = Weight("e4m3", 0, 0), Weight("e4m3", 1, 0), Weight("e4m3", 128, 128)
mxfp8, mxfp4 = Weight("e4m3", 1, 32, "U8"), Weight("e2m1", 1, 32, "U8")
nv, ragged = Weight("e2m1", 1, 16, "F8_E4M3"), Weight("e2m1", 1, 16, "F8_E4M3", (144, 160))
flat = Weight("e4m3", 128, 128, shape=(128, K))
ue8m0 = Weight("e4m3", 128, 128, "F8_E8M0")
INVERSE, PACKED = {"scale": ".weight_scale_inv"}, {"data": ".weight_packed"}
BLOCKS = {"weight_block_size": [128, 128], "activation_scheme": "dynamic"}
TOKENS = {"strategy": "token", "dynamic": True}
PER_ROW = {
    "_type": "QuantizeTensorToFloat8Kwargs",
    "_data": {"granularity": {"_type": "PerRow"}, "float8_dtype": "float8_e4m3fn"},
}
GROUPS = {"num_bits": 4, "strategy": "group", "group_size": 32}
HEADER = {"quantization_config": {"quant_algo": "NVFP4"}}
MARKERS = {"_quantization_metadata": {"layers": {"m.l": {"format": "nvfp4"}}}}
QUARK = {"dtype": "fp4", "qscheme": "per_group", "ch_axis": -1, "group_size": 16}
QUARK_SCALES = {"dtype": "fp8_e4m3", "qscheme": "per_tensor", "is_scale_quant": True}


def quark_mx(weights, inputs):
    def stage(element, **more):
        dtype = "fp4" if element == "e2m1" else f"fp6_{element}"
        return QUARK | {"dtype": dtype, "group_size": 32, "scale_format": "e8m0"} | more

    layer = {"weight": stage(weights), "input_tensors": stage(inputs, is_dynamic=True)}
    files = config("quark", global_quant_config=layer)
    return Weight(weights, 1, 32, "U8").kind(f"{inputs}:mx", files=files)


def comfyui(weight):
    data = weight.data[1]
    parts = {".weight": ("U8", data << 4 | data >> 4), ".weight_scale": swizzled(weight.scale)}
    return weight.kind("e2m1:nv").but(parts)


plain_nv = nv.kind("e2m1:nv", files=modelopt("NVFP4"), static=STATIC).but(
    {".input_scale": f32(STATIC)}
)
swizzled_nv = plain_nv.but({".weight_scale": swizzled(nv.scale)})
channel = row.kind("e4m3:row", files=compressed({"strategy": "channel"}, TOKENS))

KINDS = {
    "e8m0 blocks": ue8m0.kind("e4m3:1x128", **INVERSE, files=config("fp8", **BLOCKS)),
    "squeezed blocks": flat.kind("e4m3:1x128", **INVERSE, files=config("fp8", **BLOCKS)).but(
        {".weight_scale_inv": reshaped(flat.scale, -1)}
    ),
    "blocks of 256": Weight("e4m3", 256, 256).kind(
        "e4m3:1x128",
        **INVERSE,
        files={
            "config.json": {
                "text_config": config("fp8", weight_block_size=[256, 256])["config.json"]
            }
        },
    ),
    "a scalar block scale": tensor.kind("e4m3:tensor", static=STATIC).but(
        {".weight_scale": None, ".weight_scale_inv": reshaped(tensor.scale)}
        | {".activation_scale": f32(STATIC)},
        files=config("fp8", activation_scheme="static"),
    ),
    "deepseek-v4": ue8m0.kind("e4m3:1x128", scale=".scale"),
    "deepseek-v4 fp4": mxfp4.kind("e4m3:1x128", scale=".scale", layer="m.experts.0.w1").but(
        {".weight": ("I8", mxfp4.data[1]), ".scale": ("F8_E8M0", mxfp4.scale[1])},
        files=config("fp8", {"model_type": "deepseek_v4", "expert_dtype": "fp4"}, **BLOCKS),
    ),
    "mistral": tensor.kind("e4m3:tensor", scale=".qscale_weight", static=STATIC).but(
        {".qscale_act": stored("BF16", [STATIC])[0]},
        files={"params.json": {"quantization": {"qformat_weight": "fp8_e4m3"}}},
    ),
    "compressed-tensors channels": channel,
    "compressed-tensors w8a16": row.kind(None, files=compressed({"strategy": "channel"})),
    "compressed-tensors mxfp4a16": mxfp4.kind(None, **PACKED, files=compressed(GROUPS)),
    "compressed-tensors tokens": tensor.kind(
        "e4m3:row", files=compressed({"strategy": "tensor"}, TOKENS)
    ),
    "compressed-tensors mxfp4": mxfp4.kind(
        "e2m1:mx", **PACKED, files=compressed(GROUPS, GROUPS | {"dynamic": True})
    ),
    "compressed-tensors mxfp8": mxfp8.kind("e4m3:mx"),
    "modelopt rows": row.kind("e4m3:row", files=modelopt("FP8_PER_CHANNEL_PER_TOKEN")).but(
        {".weight_scale": reshaped(row.scale, N)}
    ),
    "modelopt blocks": block.kind("e4m3:1x128").but(
        {".weight_scale": reshaped(block.scale, 2, 1, 3, 1)}
    ),
    "modelopt mxfp4": mxfp4.kind("e2m1:mx", files=modelopt("MXFP4")),
    "modelopt nvfp4": plain_nv,
    "modelopt nvfp4 alone": plain_nv.but(files={}),
    "modelopt nvfp4 with markers": plain_nv.but(metadata=HEADER | MARKERS),
    "modelopt swizzled": swizzled_nv.but(files={}, metadata=HEADER | MARKERS),
    "modelopt swizzled unmarked": swizzled_nv,
    "modelopt swizzled padded": plain_nv.but(
        ragged.kind("").parts | {".weight_scale": swizzled(ragged.scale)}, weight=ragged.real
    ),
    "modelopt mixed w4a8": Weight("e2m1", 1, 32, "F8_E4M3")
    .kind("e4m3:tensor", static=STATIC)
    .but(
        {".input_scale": f32(STATIC)},
        files=modelopt(
            "MIXED_PRECISION", quantized_layers={"m.l": {"quant_algo": "W4A8_NVFP4_FP8"}}
        ),
    ),
    "quark nvfp4": nv.kind("e2m1:nv", static=STATIC).but(
        {".input_scale_2": f32([STATIC])},
        files=config(
            "quark",
            global_quant_config=dict.fromkeys(("weight", "input_tensors"), (QUARK, QUARK_SCALES)),
        ),
    ),
    "comfyui nvfp4": comfyui(nv).but({".comfy_quant": text({"format": "nvfp4"})}),
    "comfyui nvfp4 padded": comfyui(ragged).but(metadata=MARKERS),
    "comfyui mxfp8": mxfp8.kind("e4m3:mx").but(
        {".weight_scale": swizzled(mxfp8.scale), ".comfy_quant": text({"format": "mxfp8"})}
    ),
    "comfyui scaled fp8": tensor.kind("e4m3:row", scale=".scale_weight"),
    "torchao fp8": torchao(
        row, "e4m3:row", "Float8Tensor", block_size=[1, K], act_quant_kwargs=PER_ROW
    ),
    "torchao mxfp4": torchao(mxfp4, None, "MXTensor", elem_dtype="float4_e2m1fn_x2"),
    "torchao nvfp4": torchao(nv, None, "NVFP4Tensor", is_swizzled_scales=True).but(
        {"._weight_scale": ("F8_E4M3", reference.swizzle(nv.scale[1]))}
    ),
    "save_pretrained": Kind(*state(".weight", nv.real, "e2m1:nv"), "e5m2:row").but(
        files=config("scalemm", version=1, groups=[{"inputs": "e5m2:row", "layers": ["m.l"]}])
    ),
    "stacked experts": experts(
        [Weight("e4m3", 128, 128) for _ in range(EXPERTS)], "e4m3:tensor", ("", "_scale_inv")
    ).but({"_activation_scale": f32([1, STATIC])}, static=STATIC),
    "gate and up scaled apart": experts(
        [fused(*(Weight("e4m3", 128, 128, shape=(40, K)) for _ in "gu")) for _ in range(EXPERTS)],
        "e4m3:1x128",
        ("", "_scale_inv"),
    ),
    "transposed experts": experts(
        [Weight("e2m1", 1, 16, "F8_E4M3") for _ in range(EXPERTS)],
        "e2m1:nv",
        ("", "_weight_scale", "_weight_scale_2"),
        transpose=True,
    ),
    "quark mxfp6": quark_mx("e2m3", "e2m3"),
    "quark mxfp6 e3m2": quark_mx("e3m2", "e3m2"),
    "quark mxfp4 with mxfp6": quark_mx("e2m1", "e2m3"),
    "own mxfp6": Kind(*state(".weight", nv.real, "e3m2:mx", swizzled=True), "e4m3:mx"),
}
