"""Quantises a model with llm-compressor or ModelOpt, and measures the perplexity of their result.

    python examples/other_quantizers.py {llm-compressor,modelopt} {fp8,nvfp4,int4} FOLDER
    python examples/perplexity.py FOLDER --formats stored

The first needs that tool and a GPU, but not scalemm. Its figure is for the tool's own model,
which rounds weights and activations and then multiplies in bf16. The second's is scalemm's.
"""

import argparse
import copy
import importlib
from typing import Any

import torch
import transformers
from perplexity import MODEL, add_text_options, perplexity, read_windows
from torch import Tensor

CALIBRATION_WINDOWS = 2


def with_llm_compressor(model: Any, format: str, samples: Tensor) -> None:
    tool = importlib.import_module("llmcompressor")
    modifiers = importlib.import_module("llmcompressor.modifiers.quantization")
    schemes = importlib.import_module("compressed_tensors.quantization")
    preset = {"fp8": "FP8_DYNAMIC", "nvfp4": "NVFP4", "int4": "W4A16"}[format]
    scheme = schemes.preset_name_to_scheme(preset, ["Linear"])
    if format == "int4":
        # It refuses a short last group, and SmolLM2's width is 576.
        scheme.weights.group_size = 64
    recipe = modifiers.QuantizationModifier(config_groups={"all": scheme}, ignore=["lm_head"])
    rows: Any = [{"input_ids": row} for row in samples]
    data = {"dataset": torch.utils.data.DataLoader(rows), "pipeline": "basic"}
    tool.oneshot(model=model, recipe=recipe, **(data if format == "nvfp4" else {}))


def with_modelopt(model: Any, format: str, samples: Tensor) -> None:
    tool = importlib.import_module("modelopt.torch.quantization")
    preset = {"fp8": "FP8_DEFAULT", "nvfp4": "NVFP4_DEFAULT", "int4": "INT4_BLOCKWISE_WEIGHT_ONLY"}
    config = copy.deepcopy(getattr(tool, f"{preset[format]}_CFG"))
    tool.quantize(model, config, lambda model: model(samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=["llm-compressor", "modelopt"])
    parser.add_argument("format", choices=["fp8", "nvfp4", "int4"])
    parser.add_argument("folder")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--device", default="cuda")
    add_text_options(parser)
    options = parser.parse_args()
    text = read_windows(options.model, options.text, options.windows + CALIBRATION_WINDOWS)
    windows, samples = text[: options.windows], text[options.windows :]
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    model, samples = model.to(options.device), samples.to(options.device)
    quantize = with_modelopt if options.tool == "modelopt" else with_llm_compressor
    with torch.no_grad():
        quantize(model, options.format, samples)
    print(f"{options.tool} {options.format}: {perplexity(model, windows):.3f}", flush=True)
    if options.tool == "modelopt":
        export = importlib.import_module("modelopt.torch.export").export_hf_checkpoint
        export(model, export_dir=options.folder)
    else:
        model.save_pretrained(options.folder, save_compressed=True)
    transformers.AutoTokenizer.from_pretrained(options.model).save_pretrained(options.folder)


if __name__ == "__main__":
    main()
