"""Measures a model's perplexity in each format, with scalemm's kernels.

    python examples/perplexity.py [MODEL] --text FILE [--formats bf16 e4m3:row nvfp4/bf16]

It needs transformers, accelerate and a GPU. A format is WEIGHTS or WEIGHTS/INPUTS, as `convert`
takes them, with +zero for zero points. `bf16` quantises nothing, and `stored` takes a quantised
checkpoint as it is, as does `vllm` through vLLM. The head stays bf16.
"""

import argparse
import importlib
import json
import math
import pathlib
from typing import Any

import torch
import transformers
from torch import Tensor

MODEL, LENGTH, BATCH = "HuggingFaceTB/SmolLM2-135M-Instruct", 1024, 4
FORMATS = """bf16 e4m3:tensor e4m3:row e4m3:row/bf16 e4m3:128x128 mxfp8 nvfp4 nvfp4/bf16 mxfp4
    mxfp4/bf16 int4:1x32 int4:1x32+zero int4:1x128 int4:1x128+zero""".split()


def add_text_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text", type=pathlib.Path, required=True, help="a text file")
    parser.add_argument("--windows", type=int, default=64, help=f"each of {LENGTH} tokens")


def read_windows(model: str, text: pathlib.Path, count: int) -> Tensor:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokens = tokenizer(text.read_text(encoding="utf-8"), verbose=False).input_ids
    if len(tokens) < count * LENGTH:
        raise SystemExit(f"the text has {len(tokens)} tokens, but must have {count * LENGTH}")
    return torch.tensor(tokens[: count * LENGTH]).view(count, LENGTH)


@torch.no_grad()
def perplexity(model: Any, windows: Tensor) -> float:
    batches = torch.split(windows.to(model.device), BATCH)
    total = sum(
        model(rows, labels=rows, use_cache=False).loss.item() * len(rows) for rows in batches
    )
    return math.exp(total / len(windows))


def served_perplexity(model: str, windows: Tensor, engine: dict[str, Any]) -> float:
    vllm = importlib.import_module("vllm")
    options = {"quantization": "scalemm", "max_model_len": LENGTH + 1} | engine
    results = vllm.LLM(model, **options).generate(
        [{"prompt_token_ids": row} for row in windows.tolist()],
        vllm.SamplingParams(max_tokens=1, prompt_logprobs=0, detokenize=False),
        use_tqdm=False,
    )
    chances = [next(iter(c.values())).logprob for r in results for c in r.prompt_logprobs[1:]]
    return math.exp(-sum(chances) / len(chances))


def main() -> None:
    # The quantisers' own environments borrow the functions above, and lack it.
    import scalemm

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=MODEL)
    parser.add_argument("--formats", nargs="+", default=FORMATS)
    parser.add_argument("--engine", type=json.loads, default={}, help="vLLM's options, as JSON")
    add_text_options(parser)
    options = parser.parse_args()
    windows = read_windows(options.model, options.text, options.windows)
    print(f"{options.model} on {torch.cuda.get_device_name()}, {windows.numel()} tokens")
    common: dict[str, Any] = {"dtype": torch.bfloat16, "device_map": "cuda"}
    for name in options.formats:
        if name == "vllm":
            print(f"{name:18}{served_perplexity(options.model, windows, options.engine):8.3f}")
            continue
        if name == "bf16":
            model = transformers.AutoModelForCausalLM.from_pretrained(options.model, **common)
        elif name == "stored":
            model = scalemm.from_pretrained(options.model, warm_up=False, **common)
        else:
            weights, _, inputs = name.removesuffix("+zero").partition("/")
            model = scalemm.from_pretrained(
                options.model,
                weights,
                inputs=inputs or None,
                zero_points=name.endswith("+zero"),
                warm_up=False,
                **common,
            )
        print(f"{name:18}{perplexity(model, windows):8.3f}", flush=True)


if __name__ == "__main__":
    main()
