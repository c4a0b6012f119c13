"""Small models, stored as each tool stores them, with the float64 values that they stand for."""

import json
import pathlib
import sys
from unittest import mock

import numpy as np
import torch
import transformers

sys.path.append(str(pathlib.Path(__file__).parents[1] / "cli"))
import checkpoint_kinds as kinds
import integer_kinds
from checkpoint_reference import save, stored

STATIC = 2.0**-5
SIZES = {"vocab_size": 64, "hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}


def floats(element, rows, k, dtype, input, static=False, **options):
    def make(shape):
        kind = kinds.Weight(element, rows, k, dtype, shape).kind(input, **options)
        return kind.but({".input_scale": kinds.f32(STATIC)}, static=STATIC) if static else kind

    return make


def integers(method, *arguments, **options):
    def make(shape):
        with mock.patch.object(integer_kinds, "N", shape[0]):
            return method(integer_kinds.Integers(*arguments, k=shape[1], **options))

    return make


_BLOCKS = kinds.config("fp8", **kinds.BLOCKS)
_CHANNELS = kinds.compressed({"strategy": "channel"}, kinds.TOKENS)
_NV = "e2m1", 1, 16, "F8_E4M3"
MAKERS = {
    "fp8 blocks": floats("e4m3", 128, 128, "F32", "e4m3:1x128", **kinds.INVERSE, files=_BLOCKS),
    "fp8 rows": floats("e4m3", 1, 0, "BF16", "e4m3:row", files=_CHANNELS),
    "fp8 static": floats("e4m3", 0, 0, "F32", "e4m3:tensor", True, files=kinds.modelopt("FP8")),
    "nvfp4": floats(*_NV, "e2m1:nv", True, files=kinds.modelopt("NVFP4")),
    "nvfp4a16": floats(*_NV, None, files=kinds.modelopt("W4A16_NVFP4")),
    "mxfp4a16": floats(
        "e2m1", 1, 32, "U8", None, **kinds.PACKED, files=kinds.compressed(kinds.GROUPS)
    ),
    "int4": integers(integer_kinds.Integers.compressed, 32, zeros=[8]),
    "modelopt int4": integers(integer_kinds.Integers.modelopt, 64, zeros=[8]),
    "awq": integers(integer_kinds.Integers.awq),
    "act-order": integers(integer_kinds.Integers.gptq_v2, 32, shuffled=True),
}
EXPERTS = [
    ("qwen3_moe", "fp8 blocks"),
    ("qwen3_moe", "nvfp4"),
    ("mixtral", "fp8 static"),
    ("mixtral", "awq"),
    ("gpt_oss", "mxfp4a16"),
]
_ROUTING = {"num_experts_per_tok": 2, "num_local_experts": 4}
_EXPERT_SIZES = {
    "qwen3_moe": {"num_experts_per_tok": 2, "num_experts": 4, "moe_intermediate_size": 384},
    "mixtral": _ROUTING,
    "gpt_oss": _ROUTING | {"intermediate_size": 96, "layer_types": ["full_attention"]},
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


class Model:
    """`layers` has the Kind of each quantised layer, and `reference` is the model in float64."""

    def __init__(self, folder, maker, architecture="qwen2", skip=("lm_head",), **sizes):
        self.folder, self.layers, self.tensors = folder, {}, {}
        sizes = SIZES | _EXPERT_SIZES.get(architecture, {}) | sizes
        eager = {"experts_implementation": "eager"}
        config = transformers.AutoConfig.for_model(architecture, **sizes)
        reference = transformers.AutoModelForCausalLM.from_config(config, **eager)
        self.reference = reference.double().eval().requires_grad_(False)
        config.architectures = [type(self.reference).__name__]
        for name, values in self.reference.named_parameters():
            path = name.removesuffix(".weight")
            is_linear = path != name and type(self.reference.get_submodule(path)) is torch.nn.Linear
            if architecture == "mixtral":
                name = name.replace(".mlp.", ".block_sparse_moe.")
            if values.dim() == 3 and architecture == "gpt_oss":
                self._add_blocks(name, values)
            elif values.dim() == 3:
                self._add_experts(name, MAKERS[maker], values, architecture == "mixtral")
            elif is_linear and not path.endswith(skip) and architecture != "gpt_oss":
                self._add(path, MAKERS[maker], values)
            else:
                # Small norms keep attention smooth, since the quantised weights are about 1.
                drawn = torch.randn(values.shape) / (
                    64 if "norm" in name or "gate.w" in name else 2
                )
                self.tensors[name], exact = stored("BF16", drawn.numpy())
                values.copy_(torch.from_numpy(exact))
        files = next(iter(self.layers.values())).files if self.layers else kinds.config("mxfp4")
        own = config.to_diff_dict() | {"dtype": "bfloat16"}
        folder.mkdir(exist_ok=True)
        for name, value in (files | {"config.json": own | files.get("config.json", {})}).items():
            (folder / name).write_text(json.dumps(value))
        self.save()

    def _add(self, path, make, values):
        kind = self.layers[path] = make(tuple(values.shape))
        self.tensors |= {path + suffix: part for suffix, part in kind.parts.items() if part}
        values.copy_(torch.from_numpy(kind.weight))

    def _add_experts(self, name, make, values, numbered):
        prefix, _, stack = name.rpartition(".")
        words = ("w1", "w3", "w2") if numbered else ("gate_proj", "up_proj", "down_proj")
        words = words[2:] if stack == "down_proj" else words[:2]
        for expert, matrix in enumerate(values):
            for word, part in zip(words, matrix.chunk(len(words)), strict=True):
                self._add(f"{prefix}.{expert}.{word}", make, part)

    def _add_blocks(self, name, values):
        """gpt-oss's, which the model holds transposed."""
        count, k, n = values.shape
        weights = [kinds.Weight("e2m1", 1, 32, "U8", (n, k)) for _ in values]
        data = kinds.stack([weight.data for weight in weights])
        self.tensors[f"{name}_blocks"] = kinds.reshaped(data, count, n, -1, 16)
        self.tensors[f"{name}_scales"] = kinds.stack([weight.scale for weight in weights])
        values.copy_(torch.from_numpy(np.stack([weight.real.T for weight in weights])))

    def mlp(self, x):
        """The block of experts, on inputs that are not quantised."""
        y = first(self.reference.model.layers[0].mlp(x.cpu().double().view(1, -1, x.shape[-1])))
        return y.view_as(x)

    def save(self):
        save(self.folder / "model.safetensors", self.tensors)

    def product(self, path, x):
        """What the layer gives, with its input quantised as the checkpoint says."""
        y = torch.from_numpy(np.asarray(self.layers[path].product(x.cpu().double().numpy())))
        bias = self.reference.get_submodule(path).bias
        return y if bias is None else y + bias
