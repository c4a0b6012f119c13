"""What experts should compute, in float64 and one slot at a time, and small models with them."""

import torch
from layers import rounded_input
from reference import values, values_of

import scalemm

ACTIVATIONS = {
    "silu": lambda x: x / (1 + torch.exp(-x)),
    "gelu": lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: x.clamp(min=0),
}
GPT_OSS = {"interleaved": True, "limit": 7.0, "slope": 1.702, "offset": 1.0}


def stack_values(stack):
    """Each matrix from its own slices of the parts."""

    def matrix(e):
        second = None if stack.global_scale is None else stack.global_scale[e]
        if not stack.format.startswith("int4"):
            return values(stack.data[e], stack.scale[e], stack.format, second, stack.swizzled)
        zeros = None if stack.zero_point is None else stack.zero_point[e]
        parts = stack.data[e], stack.scale[e], stack.format
        return values_of(scalemm.QuantizedTensor(*parts, zero_point=zeros))

    return torch.stack([matrix(e) for e in range(stack.shape[0])])


def gate(h, activation="silu", interleaved=False, limit=torch.inf, slope=1, offset=0):
    g, u = (h[..., 0::2], h[..., 1::2]) if interleaved else h.chunk(2, -1)
    g, u = g.clamp(max=limit), u.clamp(-limit, limit)
    return ACTIVATIONS[activation](slope * g) / slope * (u + offset)


def rounding(inputs, device, static_scale=None, dtype=torch.bfloat16):
    """What becomes of a product's input, which is of `dtype` before it is quantised."""
    if inputs == "bf16":
        return lambda rows: rows.bfloat16().double()
    if static_scale is None:
        return lambda rows: rounded_input(rows.to(device, dtype), inputs)
    return lambda rows: values_of(
        scalemm.quantize(rows.to(device, dtype), inputs, static_scale=static_scale)
    )


def layer(x, gate_up, down, ids, weights, biases=(None, None), rounds=None, **gating):
    """The weights are float64 on the CPU. `rounds` has a rounding for each product's input."""
    x, ids, weights = x.cpu().double(), ids.cpu(), weights.cpu().double()
    first, second = rounds or (lambda rows: rows,) * 2
    before, y = gating.pop("weighs_input", False), torch.zeros_like(x)
    for e in range(len(down)):
        tokens, choices = torch.where(ids == e)
        if len(tokens):
            w = weights[tokens, choices, None]
            b = [0 if bias is None else bias[e].cpu().double() for bias in biases]
            h = gate(first(x[tokens] * (w if before else 1)) @ gate_up[e].T + b[0], **gating)
            y = y.index_add(0, tokens, (second(h) @ down[e].T + b[1]) * (1 if before else w))
    return y


def draw_weights(device, experts, hidden, intermediate, dtype=torch.bfloat16):
    shapes = (experts, 2 * intermediate, hidden), (experts, hidden, intermediate)
    # Each expert has its own magnitude, so that another's scales would show.
    sizes = 0.5 + 1.5 * torch.rand(2, experts, 1, 1, device=device)
    return [
        (torch.randn(shape, device=device) * size / shape[2] ** 0.5).to(dtype)
        for shape, size in zip(shapes, sizes, strict=True)
    ]


def draw_tokens(device, tokens, experts, hidden, top_k=2, dtype=torch.bfloat16):
    ids = torch.rand(tokens, experts).topk(top_k).indices
    x, weights = torch.randn(tokens, hidden).to(dtype), 0.2 + torch.rand(tokens, top_k)
    return x.to(device), ids.to(device), weights.to(device)


def small_model(name, device="cpu", dtype=torch.bfloat16):
    import transformers

    sizes = {
        "vocab_size": 32,
        "hidden_size": 64,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "num_experts_per_tok": 2,
        "initializer_range": 0.15,
    }
    latent = {"kv_lora_rank": 32, "q_lora_rank": 32, "v_head_dim": 16}
    latent |= {"qk_rope_head_dim": 16, "qk_nope_head_dim": 16}
    groups = {"n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 0}
    own = {
        "Qwen3Moe": {"num_experts": 4, "moe_intermediate_size": 32},
        "Mixtral": {"num_local_experts": 4},
        "DeepseekV3": {"moe_intermediate_size": 32} | groups | latent,
        "GptOss": {"num_local_experts": 4, "head_dim": 32},
        "Llama4Text": {"num_local_experts": 4, "head_dim": 32, "intermediate_size_mlp": 32},
    }
    config = getattr(transformers, f"{name}Config")(**sizes | own[name])
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    for key, parameter in model.named_parameters():
        if key.endswith(("_proj_bias", "mlp.gate.weight")):
            torch.nn.init.normal_(parameter, std=0.3)
    return model.to(device, dtype).eval()


ARCHITECTURES = ["Qwen3Moe", "Mixtral", "DeepseekV3", "GptOss", "Llama4Text"]
