"""Has another tool quantise a model, and measures the perplexity of that tool's own simulation.

    quantize.py {llm-compressor,modelopt} {fp8,nvfp4,int4} FOLDER --text FILE [--experts]

It needs that tool and not scalemm. Then compare, on a GPU:

    examples/perplexity.py FOLDER --text FILE --formats stored vllm
"""

import argparse
import copy
import functools
import pathlib
import sys
import tempfile

import torch
import transformers

sys.path.append(str(pathlib.Path(__file__).parents[2] / "examples"))
import perplexity

# SmolLM2's hidden size is no multiple of 128.
GROUP = 64
CALIBRATION_WINDOWS = 4


def with_llm_compressor(model, tokenizer, format, windows, folder, measure):
    from compressed_tensors.quantization import preset_name_to_scheme
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import QuantizationModifier

    preset = {"fp8": "FP8_DYNAMIC", "nvfp4": "NVFP4", "int4": "W4A16"}[format]
    scheme = preset_name_to_scheme(preset, ["Linear"])
    if format == "int4":
        scheme.weights.group_size = GROUP
    recipe = QuantizationModifier(config_groups={"all": scheme}, ignore=["lm_head", "re:.*gate$"])
    data = {}
    if format == "nvfp4":
        rows = torch.utils.data.DataLoader([{"input_ids": row} for row in windows])
        data = {"dataset": rows, "pipeline": "basic"}
    oneshot(model=model, processor=tokenizer, recipe=recipe, **data)
    # transformers would load experts without their inputs' rounding.
    found = measure(model) if hasattr(model.config, "num_experts") else None
    model.save_pretrained(folder)
    # The tool rounds some weights differently as it saves them, so the file is the reference.
    options = {"dtype": model.dtype, "device_map": model.device}
    return found or measure(transformers.AutoModelForCausalLM.from_pretrained(folder, **options))


def with_modelopt(model, tokenizer, format, windows, folder, measure):
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint

    presets = {"fp8": mtq.FP8_DEFAULT_CFG, "nvfp4": mtq.NVFP4_DEFAULT_CFG}
    config = copy.deepcopy(presets.get(format, mtq.INT4_BLOCKWISE_WEIGHT_ONLY_CFG))
    for entry in config["quant_cfg"] if format == "int4" else ():
        if entry["quantizer_name"] == "*weight_quantizer":
            entry["cfg"]["block_sizes"][-1] = GROUP
    mtq.quantize(model, config, lambda model: model.model(windows.to(model.device)))
    # The tool cannot load what it exports, and exporting packs the weights in place.
    found = measure(model)
    export_hf_checkpoint(model, export_dir=folder)
    return found


def save_with_experts(dense, folder, count=4):
    """A Qwen2-MoE whose experts are the dense MLP, each with other neurons damped."""
    names = """vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads
        num_key_value_heads head_dim max_position_embeddings rms_norm_eps rope_parameters
        tie_word_embeddings bos_token_id eos_token_id""".split()
    sizes = {name: getattr(dense.config, name) for name in names}
    sizes |= {"moe_intermediate_size": sizes["intermediate_size"], "num_experts": count}
    config = transformers.Qwen2MoeConfig(
        **sizes, num_experts_per_tok=2, norm_topk_prob=True, shared_expert_intermediate_size=GROUP
    )
    torch.manual_seed(0)
    with dense.device:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dense.dtype).eval()
        damped = torch.arange(config.intermediate_size) % count == torch.arange(count)[:, None]
    model.load_state_dict(dense.state_dict(), strict=False)
    for block, source in zip(model.model.layers, dense.model.layers, strict=True):
        experts, mlp = block.mlp.experts, source.mlp
        experts.gate_up_proj.copy_(torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]))
        experts.down_proj.copy_(mlp.down_proj.weight * (1.1 - 0.4 * damped[:, None]))
    model.save_pretrained(folder)


@torch.no_grad()
def main():
    tools = {"llm-compressor": with_llm_compressor, "modelopt": with_modelopt}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=tools)
    parser.add_argument("format", choices=["fp8", "nvfp4", "int4"])
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--model", default=perplexity.MODEL)
    parser.add_argument("--experts", action="store_true", help="make it a mixture of experts first")
    perplexity.add_text_options(parser)
    options = parser.parse_args()
    windows = perplexity.read_windows(
        options.model, options.text, options.windows + CALIBRATION_WINDOWS
    )
    measured, calibration = windows.split([options.windows, CALIBRATION_WINDOWS])
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    if options.experts:
        # The tools look for the folder that a model came from.
        wide = tempfile.TemporaryDirectory()
        save_with_experts(model, wide.name)
        model = transformers.Qwen2MoeForCausalLM.from_pretrained(wide.name).to(model.device)
    measure = functools.partial(perplexity.perplexity, windows=measured)
    arguments = model, tokenizer, options.format, calibration, options.folder, measure
    found = tools[options.tool](*arguments)
    tokenizer.save_pretrained(options.folder)
    print(f"{options.tool:18}{found:8.3f}")


if __name__ == "__main__":
    main()
