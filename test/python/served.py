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
    "awq": integers(integer_kinds.Integers.awq),
    "act-order": integers(integer_kinds.Integers.gptq_v2, 32, shuffled=True),
}


class Model:
    """`layers` has the Kind of each quantised layer, and `reference` is the model in float64."""

    def __init__(self, folder, maker, architecture="qwen2", skip=("lm_head",), **sizes):
        self.folder, self.layers, self.tensors = folder, {}, {}
        config = transformers.AutoConfig.for_model(architecture, **SIZES | sizes)
        self.reference = transformers.AutoModelForCausalLM.from_config(config).double().eval()
        self.reference.requires_grad_(False)
        config.architectures = [type(self.reference).__name__]
        for name, values in self.reference.named_parameters():
            path = name.removesuffix(".weight")
            is_linear = path != name and type(self.reference.get_submodule(path)) is torch.nn.Linear
            if is_linear and not path.endswith(skip):
                self._add(path, MAKERS[maker], values)
            else:
                # Small norms keep attention smooth, since the quantised weights are about 1.
                drawn = torch.randn(values.shape) / (64 if "norm" in name else 2)
                self.tensors[name], exact = stored("BF16", drawn.numpy())
                values.copy_(torch.from_numpy(exact))
        files = next(iter(self.layers.values())).files
        own = config.to_diff_dict() | {"dtype": "bfloat16"}
        folder.mkdir(exist_ok=True)
        for name, value in (files | {"config.json": own | files.get("config.json", {})}).items():
            (folder / name).write_text(json.dumps(value))
        self.save()

    def _add(self, path, make, values):
        kind = self.layers[path] = make(tuple(values.shape))
        self.tensors |= {path + suffix: part for suffix, part in kind.parts.items() if part}
        values.copy_(torch.from_numpy(kind.weight))

    def save(self):
        save(self.folder / "model.safetensors", self.tensors)

    def product(self, path, x):
        """What the layer gives, with its input quantised as the checkpoint says."""
        y = torch.from_numpy(np.asarray(self.layers[path].product(x.cpu().double().numpy())))
        bias = self.reference.get_submodule(path).bias
        return y if bias is None else y + bias
