"""How tools/experts.py calls DeepGEMM, Humming and vLLM."""

import functools
import importlib
import importlib.util
import json
import types
from collections.abc import Callable
from typing import Any

import torch
from expert_cases import BLOCK, Case, Layer, Routing
from torch import Tensor
from torch.nn.functional import pad

import scalemm
from scalemm.peers.timing import Contender

Entries = dict[str, Callable[[Case], Contender]]

HUMMING_FORMATS: dict[str, dict[str, Any]] = {
    "e4m3:128x128": {"dtype": "float8e4m3", "group_size": 128, "group_size_n": 128},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "e4m3:1x128": {"dtype": "float8e4m3", "group_size": 128},
    "e4m3:row": {"dtype": "float8e4m3"},
    "bf16": {},
}
# Humming compiles the gate from an expression in a and b.
HUMMING_SILU = {"activation_type": "binary_split", "activation_impl": "a * b / (1.f + __expf(-a))"}
HUMMING_CLAMPED = {
    "activation_type": "binary_interleaved",
    "activation_impl": "fminf(a, 7.f) * (fminf(fmaxf(b, -7.f), 7.f) + 1.f)"
    " / (1.f + __expf(-1.702f * fminf(a, 7.f)))",
}


def vllm_moe(name: str) -> Any:
    return importlib.import_module(f"vllm.model_executor.layers.fused_moe.{name}")


def vllm_formats(name: str) -> Any:
    return importlib.import_module(f"vllm.model_executor.layers.quantization.utils.{name}_utils")


def parts(tensor: scalemm.QuantizedTensor) -> tuple[Tensor, Tensor]:
    return tensor.data, tensor.scale


def rows_first(scale: Tensor) -> Tensor:
    """[..., rows, blocks] with neighbouring rows, which DeepGEMM would otherwise transpose."""
    rows = scale.shape[-2]
    return pad(scale.mT, (0, -rows % 4)).contiguous()[..., :rows].mT


def deep_gemm() -> Any:
    module = importlib.import_module("deep_gemm")
    module.set_pdl(True)
    return module


def deep_gemm_contiguous(a: Any, weight: Any, experts: Tensor, alignment: int = BLOCK) -> Tensor:
    peer = deep_gemm()
    d: Tensor = a[0].new_empty(len(a[0]), weight[0].shape[1], dtype=torch.bfloat16)
    peer.set_mk_alignment_for_contiguous_layout(alignment)
    try:
        peer.m_grouped_fp8_gemm_nt_contiguous(a, weight, d, experts)
    finally:
        peer.set_mk_alignment_for_contiguous_layout(BLOCK)
    return d


def deep_gemm_product(alignment: int, case: Case) -> Contender:
    calls, weight = [], parts(case.layer.gate_up)
    for routing in case.routings:
        layout = routing.sorted(alignment)
        rows = case.rows(layout, case.layer.inputs)
        a = rows.data, rows_first(rows.scale)
        calls.append(functools.partial(deep_gemm_contiguous, a, weight, layout.experts, alignment))
    return case.product(calls, layout)


def deep_gemm_masked(case: Case) -> Contender:
    layer, weight, calls = case.layer, parts(case.layer.gate_up), []
    most = max(int(routing.counts.max()) for routing in case.routings)
    most += -most % BLOCK

    def multiply(a: Any, counts: Tensor) -> Tensor:
        d: Tensor = a[0].new_empty(layer.experts, most, weight[0].shape[1], dtype=torch.bfloat16)
        expected = -(-case.slots // layer.experts)
        deep_gemm().m_grouped_fp8_gemm_nt_masked(a, weight, d, counts, expected)
        return d

    for routing in case.routings:
        layout = routing.lay_out(torch.full_like(routing.counts, most))
        rows = case.rows(layout, layer.inputs)
        data, scale = (part.view(layer.experts, most, -1) for part in parts(rows))
        calls.append(functools.partial(multiply, (data, rows_first(scale)), routing.counts.int()))
    return case.product(calls, layout)


def deep_gemm_layer(case: Case) -> Contender:
    """The steps of vLLM's DeepGemmExperts."""
    layer, steps, fp8 = case.layer, vllm_moe("deep_gemm_utils"), vllm_formats("fp8")

    def call(routing: Routing) -> Tensor:
        x = fp8.per_token_group_quant_fp8(case.x, BLOCK)
        *a, experts, back, _ = steps.deepgemm_moe_permute(
            *x, routing.ids, layer.experts, None, None
        )
        product = deep_gemm_contiguous(tuple(a), parts(layer.gate_up), experts)
        hidden = fp8.silu_mul_per_token_group_quant_fp8_colmajor(product)
        results, y = (
            deep_gemm_contiguous(hidden, parts(layer.down), experts),
            torch.empty_like(case.x),
        )
        steps.deepgemm_unpermute_and_reduce(results, routing.ids, routing.weights, back, None, y)
        return y

    return case.whole(call)


def humming_weight(layer: Layer, stack: scalemm.QuantizedTensor) -> Any:
    with torch.device("cuda"):
        module = importlib.import_module("humming.layer").HummingLayer(
            *stack.shape[1:],
            weight_config=dict(HUMMING_FORMATS[layer.weights]),
            input_config=dict(HUMMING_FORMATS[layer.inputs]),
            num_experts=layer.experts,
            pad_n_to_multiple=256,
            pad_k_to_multiple=128,
            torch_dtype=torch.bfloat16,
        )
    module.load_from_tensors({"weight": stack.data.view(torch.int32), "weight_scale": stack.scale})
    module.transform()
    return module


class Humming:
    """One product, with Humming's default kernel for the number of rows and dependent launch."""

    def __init__(self, case: Case, name: str, kind: str) -> None:
        layer, tuning = case.layer, importlib.import_module("humming.tune")
        module = layer.keep(f"humming {name}", lambda: humming_weight(layer, getattr(layer, name)))
        self.config = module.humming_config
        kernel = tuning.get_heuristics_config(self.config, case.slots, gemm_type=kind)
        self.tile_rows = kernel["block_shape"][0]
        self.multiply = functools.partial(
            module,
            valid_shape_m=case.slots,
            compute_config=json.dumps({"gemm_type": kind}),
            tuning_config=json.dumps(kernel | {"use_pdl": True}),
        )


def humming_product(kind: str, case: Case) -> Contender:
    layer, humming, calls = case.layer, Humming(case, "gate_up", kind), []
    for routing in case.routings:
        layout, tile = None, humming.tile_rows
        if kind == "indexed":
            tiles = routing.sorted(tile)
            options: dict[str, Any] = {
                "sorted_ids": torch.where(tiles.slots < 0, case.slots, tiles.slots),
                "expert_ids": tiles.experts[::tile].contiguous(),
                "num_tokens_padded": tiles.slots.new_tensor(len(tiles.slots)),
                "top_k": layer.top_k,
            }
        else:
            layout, options = (
                routing.sorted(),
                {"expert_layout": pad(routing.counts.cumsum(0), (1, 0))},
            )
        rows = case.rows(layout, layer.inputs)
        data, scale = (rows, None) if isinstance(rows, Tensor) else parts(rows)
        calls.append(functools.partial(humming.multiply, data, input_scale=scale, **options))
    return case.product(calls, layout)


def humming_layer(kind: str, case: Case) -> Contender:
    """The steps of vLLM's Humming experts, but with Humming's fused gate and quantiser."""
    layer, x = case.layer, case.x
    first, second = Humming(case, "gate_up", kind), Humming(case, "down", kind)
    process = importlib.import_module("humming.forward").may_process_input
    gate = HUMMING_CLAMPED if layer.clamped else HUMMING_SILU

    def finish(product: Tensor, **options: Any) -> Any:
        hidden, block_scale, row_scale = process(second.config, product, **gate)
        scale = row_scale if block_scale is None else block_scale
        return second.multiply(hidden, input_scale=scale, **options)

    if kind == "indexed":
        align = vllm_moe("moe_align_block_size").moe_align_block_size
        combine = vllm_moe("moe_fused_mul_sum").moe_fused_mul_sum

        def gathered(routing: Routing) -> Any:
            names, tiles = ("sorted_ids", "expert_ids", "num_tokens_padded"), {}
            for rows in {first.tile_rows, second.tile_rows}:
                found = align(routing.ids, rows, layer.experts, ignore_invalid_experts=True)
                tiles[rows] = dict(zip(names, found, strict=True))
            product = first.multiply(x, top_k=layer.top_k, **tiles[first.tile_rows])
            results = finish(product, **tiles[second.tile_rows])
            return combine(results.view(case.tokens, layer.top_k, -1), routing.weights)

        return case.whole(gathered)

    steps = vllm_moe("moe_permute_unpermute")
    sizes = case.tokens, layer.top_k, layer.experts, layer.experts
    scratch = steps.MoEPermuteScratch(*sizes, x.device, layer.hidden, x.dtype)

    def permuted(routing: Routing) -> Tensor:
        a, _, starts, back, _ = steps.moe_permute(
            x, None, routing.ids, layer.experts, scratch=scratch
        )
        results = finish(first.multiply(a, expert_layout=starts), expert_layout=starts)
        steps.moe_unpermute(y := torch.empty_like(x), results, routing.weights, back, starts)
        return y

    return case.whole(permuted)


def triton_product(case: Case) -> Contender:
    layer, fused, blocks = case.layer, vllm_moe("fused_moe"), [BLOCK, BLOCK]
    shapes = layer.gate_up.shape, layer.down.shape
    config = fused.try_get_optimal_moe_config(*shapes, layer.top_k, "fp8_w8a8", case.tokens, blocks)
    (a, a_scale), (b, b_scale) = parts(case.rows(None, layer.inputs)), parts(layer.gate_up)
    options = dict.fromkeys(("use_int8_w8a8", "use_int8_w8a16", "use_int4_w4a16"), False) | {
        "mul_routed_weight": False,
        "top_k": layer.top_k,
        "config": config,
        "compute_type": importlib.import_module("triton.language").bfloat16,
        "use_fp8_w8a8": True,
        "per_channel_quant": False,
        "block_shape": blocks,
    }

    def multiply(routing: Routing, tiles: Any) -> Tensor:
        d = case.x.new_empty(case.tokens, layer.top_k, b.shape[1])
        tensors = a, b, d, a_scale, b_scale, None, routing.weights
        fused.dispatch_fused_moe_kernel(*tensors, *tiles, **options)
        return d

    def assign(routing: Routing) -> Any:
        sizes = case.tokens, layer.top_k, layer.experts
        return fused._prepare_expert_assignment(
            routing.ids, config, *sizes, None, block_shape=blocks, ignore_invalid_experts=True
        )

    return case.product([functools.partial(multiply, r, assign(r)) for r in case.routings], None)


def triton_layer(case: Case) -> Contender:
    (first, first_scale), (second, second_scale) = parts(case.layer.gate_up), parts(case.layer.down)
    describe, run = (
        vllm_moe("config").fp8_w8a8_moe_quant_config,
        vllm_moe("fused_moe").fused_experts,
    )
    config = describe(first_scale, second_scale, block_shape=[BLOCK, BLOCK])
    return case.whole(lambda r: run(case.x, first, second, r.weights, r.ids, quant_config=config))


def triton_kernels_layer(case: Case) -> Contender:
    """vLLM's default for gpt-oss. It takes the router's logits, so its time includes the top-k."""
    # This one also makes vLLM's copy of triton_kernels importable.
    layer, run = (
        case.layer,
        vllm_moe("experts.gpt_oss_triton_kernels_moe").triton_kernel_moe_forward,
    )
    kernels = importlib.import_module("triton_kernels.matmul_ogs")

    def arrange(stack: scalemm.QuantizedTensor) -> tuple[Any, Any]:
        swizzle = vllm_formats("mxfp4")._swizzle_mxfp4
        data, flex, scale = swizzle(stack.data, stack.scale.view(torch.uint8))
        context = kernels.FlexCtx(rhs_data=flex)
        return data, kernels.PrecisionConfig(weight_scale=scale, flex_ctx=context)

    first, second = layer.keep("triton", lambda: (arrange(layer.gate_up), arrange(layer.down)))
    config = vllm_moe("config").mxfp4_w4a16_moe_quant_config(first[1], second[1])
    return case.whole(
        lambda r: run(case.x, first[0], second[0], r.logits, layer.top_k, True, quant_config=config)
    )


def marlin_layer(case: Case) -> Contender:
    """With the sizes padded as vLLM pads them."""
    layer = case.layer
    hidden, inner = (
        layer.hidden + -layer.hidden % 256,
        layer.intermediate + -layer.intermediate % 128,
    )

    def arrange() -> Any:
        data, scales = [], []
        for stack, n, k in (layer.gate_up, 2 * inner, hidden), (layer.down, hidden, inner):
            rows, columns = n - stack.shape[1], k - stack.shape[2]
            data.append(pad(stack.data, (0, columns // 2, 0, rows)))
            scales.append(
                pad(stack.scale.view(torch.uint8), (0, columns // 32, 0, rows), value=120)
            )
        formats = importlib.import_module(f"{vllm_formats('marlin').__name__}_fp4")
        owner = types.SimpleNamespace(params_dtype=torch.bfloat16)
        return formats.prepare_moe_mxfp4_layer_for_marlin(owner, *data, *scales, None, None)

    first, second, *scales = layer.keep("marlin", arrange)[:4]
    x, gates = pad(case.x, (0, hidden - layer.hidden)), vllm_moe("activation").MoEActivation
    run = functools.partial(
        vllm_moe("experts.marlin_moe").fused_marlin_moe,
        quant_type_id=importlib.import_module("vllm.scalar_type").scalar_types.float4_e2m1f.id,
        activation=gates.SWIGLUOAI if layer.clamped else gates.SILU,
        workspace=vllm_formats("marlin").marlin_make_workspace_new(x.device, 4),
    )
    return case.whole(lambda r: run(x, first, second, None, None, *scales, r.weights, r.ids))


def missing() -> list[str]:
    return [name for name in ("deep_gemm", "humming", "vllm") if not importlib.util.find_spec(name)]


def peers(model: str, format: str, whole: bool) -> Entries:
    """Those that are installed and have this format."""
    fp8, wide, bind = format == "fp8", format == "mxfp4-bf16", functools.partial
    # Each has its name, the packages that it needs, whether it applies, and its maker.
    listed: list[tuple[str, str, bool, Callable[[Case], Contender]]]
    if whole:
        listed = [
            ("humming_indexed", "humming vllm", True, bind(humming_layer, "indexed")),
            ("humming_grouped", "humming vllm", True, bind(humming_layer, "grouped_contiguous")),
            ("deepgemm", "deep_gemm vllm", fp8, deep_gemm_layer),
            ("triton", "vllm", fp8, triton_layer),
            ("triton_kernels", "vllm", wide and model == "gpt-oss", triton_kernels_layer),
            ("marlin", "vllm", wide, marlin_layer),
        ]
    else:
        listed = [
            ("humming_indexed", "humming", True, bind(humming_product, "indexed")),
            ("humming_grouped", "humming", True, bind(humming_product, "grouped_contiguous")),
            ("deepgemm", "deep_gemm", fp8, bind(deep_gemm_product, 128)),
            ("deepgemm_64", "deep_gemm", fp8, bind(deep_gemm_product, 64)),
            ("deepgemm_masked", "deep_gemm", fp8, deep_gemm_masked),
            ("triton", "vllm", fp8, triton_product),
        ]
    absent = set(missing())
    return {name: make for name, needs, on, make in listed if on and not absent & {*needs.split()}}
