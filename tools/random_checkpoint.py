"""Writes a quantised model of real width with random weights, as other tools would store it."""

import json
import pathlib
from collections.abc import Iterator
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

_COMMON: dict[str, Any] = {
    "vocab_size": 32000,
    "max_position_embeddings": 4096,
    "dtype": "bfloat16",
}
_COMMON |= {"num_attention_heads": 32, "head_dim": 128, "hidden_act": "silu", "rms_norm_eps": 1e-5}
# The blocks of Llama 3 8B and of Qwen3-30B-A3B.
MODELS: dict[str, dict[str, Any]] = {
    "dense": {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 4096}
    | {"intermediate_size": 14336, "num_key_value_heads": 8},
    "experts": {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe"}
    | {"hidden_size": 2048, "num_key_value_heads": 4, "moe_intermediate_size": 768}
    | {"num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": True},
}


def _compressed(format: str, weights: dict[str, Any], inputs: Any = None) -> dict[str, Any]:
    usual = {"type": "float", "num_bits": 8, "symmetric": True}
    group = {"targets": ["Linear"], "weights": usual | weights}
    group["input_activations"] = inputs and usual | inputs
    config = {"quant_method": "compressed-tensors", "format": format}
    return config | {"config_groups": {"all": group}, "ignore": ["lm_head", "re:.*mlp.gate$"]}


_FOUR = {"num_bits": 4, "strategy": "group"}
FORMATS = {
    "fp8-blocks": {"quant_method": "fp8", "activation_scheme": "dynamic"}
    | {"weight_block_size": [128, 128]},
    "fp8-rows": _compressed(
        "float-quantized", {"strategy": "channel"}, {"strategy": "token", "dynamic": True}
    ),
    "nvfp4": _compressed(
        "nvfp4-pack-quantized", _FOUR | {"strategy": "tensor_group", "group_size": 16}
    ),
    "mxfp4": _compressed("mxfp4-pack-quantized", _FOUR | {"group_size": 32}),
    "int4": _compressed("pack-quantized", _FOUR | {"type": "int", "group_size": 128}),
}


def _layer(format: str, n: int, k: int, device: str) -> dict[str, Tensor]:
    """Its values are about 1 / sqrt(K), so that activations keep their size."""

    def scales(size: float, *shape: int) -> Tensor:
        return (0.5 + torch.rand(shape, device=device)) * size

    size = k**-0.5
    if format.startswith("fp8"):
        data = (torch.randn(n, k, device=device) * 64).clamp(-448, 448).to(torch.float8_e4m3fn)
        if format == "fp8-rows":
            return {"weight": data, "weight_scale": scales(size / 64, n, 1).bfloat16()}
        return {"weight": data, "weight_scale_inv": scales(size / 64, n // 128, k // 128)}
    data = torch.randint(256, (n, k // 2), dtype=torch.uint8, device=device)
    if format == "int4":
        # Nibbles from 1 to 15 have a mean of zero.
        data = data | (data & 15 == 0) * data.new_tensor(8) | (data < 16) * data.new_tensor(128)
        parts = {"weight_scale": scales(size / 4, n, k // 128).bfloat16()}
        return parts | {
            "weight_packed": data.view(torch.int32),
            "weight_shape": torch.tensor([n, k]),
        }
    if format == "mxfp4":
        exponents = scales(size / 3, n, k // 32).log2().round() + 127
        return {"weight_packed": data, "weight_scale": exponents.to(torch.uint8)}
    parts = {"weight_scale": scales(128, n, k // 16).to(torch.float8_e4m3fn)}
    return parts | {"weight_packed": data, "weight_global_scale": torch.tensor([384 / size])}


def _linear_layers(config: dict[str, Any]) -> Iterator[tuple[str, int, int]]:
    hidden, q = config["hidden_size"], config["num_attention_heads"] * config["head_dim"]
    kv = config["num_key_value_heads"] * config["head_dim"]
    for name, n, k in ("q", q, hidden), ("k", kv, hidden), ("v", kv, hidden), ("o", hidden, q):
        yield f"self_attn.{name}_proj", n, k
    inner = config.get("moe_intermediate_size") or config["intermediate_size"]
    for mlp in [f"mlp.experts.{i}" for i in range(config.get("num_experts", 0))] or ["mlp"]:
        for name, n, k in ("gate", inner, hidden), ("up", inner, hidden), ("down", hidden, inner):
            yield f"{mlp}.{name}_proj", n, k


def write(folder: pathlib.Path, model: str, format: str, blocks: int, device: str = "cuda") -> None:
    config: dict[str, Any] = _COMMON | MODELS[model] | {"num_hidden_layers": blocks}
    quantization: dict[str, Any] = dict(FORMATS[format])
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    torch.manual_seed(0)

    def wide(n: int, size: float) -> Tensor:
        return (torch.randn(n, hidden, device=device) * size).bfloat16().cpu()

    ones = torch.ones(hidden, dtype=torch.bfloat16)
    # All blocks have these values, each in memory of its own once it is loaded.
    block = {"input_layernorm.weight": ones, "post_attention_layernorm.weight": ones.clone()}
    for name, n, k in _linear_layers(config):
        block |= {f"{name}.{key}": t.cpu() for key, t in _layer(format, n, k, device).items()}
    if model == "experts":
        block |= {f"self_attn.{name}_norm.weight": ones[:128].clone() for name in "qk"}
        block["mlp.gate.weight"] = wide(config["num_experts"], hidden**-0.5)
        if format == "fp8-blocks":
            quantization["ignored_layers"] = [f"model.layers.{i}.mlp.gate" for i in range(blocks)]
    # Large embeddings keep the tokens apart through the blocks, and so spread them over experts.
    rest = {"model.embed_tokens.weight": wide(vocabulary, 4), "model.norm.weight": ones}
    shards = [rest | {"lm_head.weight": wide(vocabulary, hidden**-0.5)}]
    shards += [{f"model.layers.{i}.{key}": t for key, t in block.items()} for i in range(blocks)]
    folder.mkdir(parents=True, exist_ok=True)
    homes: dict[str, str] = {}
    for i, shard in enumerate(shards, 1):
        file = f"model-{i:05}-of-{len(shards):05}.safetensors"
        save_file(shard, folder / file)
        homes |= dict.fromkeys(shard, file)
    index = {"metadata": {}, "weight_map": homes}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
