"""What a layer should compute, in float64 from its quantised operands."""

import torch
from reference import values_of

import scalemm

# The formats of X, W and dY, and the options of their casts.
RECIPES = {
    "tensorwise": ("e4m3:tensor", "e4m3:tensor", "e5m2:tensor", {}),
    "rowwise": ("e4m3:row", "e4m3:row", "e4m3:row", {"power_of_two": True}),
    "blockwise": ("e4m3:1x128", "e4m3:128x128", "e4m3:1x128", {}),
    "mxfp8": ("mxfp8", "mxfp8", "mxfp8", {"rounding": "rceil"}),
}


def rounded(tensor, format, **options):
    """The tensor's values once it is quantised along its rows, which are padded with zeros."""
    padded = torch.nn.functional.pad(tensor.detach(), (0, -tensor.shape[1] % 32)).contiguous()
    return values_of(scalemm.quantize(padded, format, **options))[:, : tensor.shape[1]]


def rounded_as(tensor, format):
    """As an inference layer rounds it."""
    return rounded(tensor, format, **({"rounding": "rceil"} if "mx" in format else {}))


def rounded_input(x, format):
    """The same for its input, in which each row has NV's global scale to itself."""
    if format in ("nvfp4", "e2m1:nv"):
        return torch.cat([rounded(row, format) for row in x.split(1)])
    return rounded_as(x, format)


def three_products(recipe, x, w, dy):
    for_x, for_w, for_dy, options = RECIPES[recipe]
    square = options | {"square_blocks": recipe == "mxfp8"}
    return (
        rounded(x, for_x, **options) @ rounded(w, for_w, **square).t(),
        rounded(dy, for_dy, **options) @ rounded(w.t(), for_w, **square).t(),
        rounded(dy.t(), for_dy, **options) @ rounded(x.t(), for_x, **options).t(),
    )


def llama(device="cpu", dtype=torch.float32, **options):
    import transformers

    sizes = {"vocab_size": 40, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(num_attention_heads=2, **sizes | options)
    return transformers.LlamaForCausalLM(config).to(device, dtype).eval()


def mlp(device="cpu", width=64, hidden=128, dtype=torch.float32):
    layers = torch.nn.Linear(width, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, width)
    return torch.nn.Sequential(*layers).to(device, dtype)
