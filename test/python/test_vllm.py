"""vLLM's own models and loader over scalemm's layers, one rank at a time."""

import importlib.metadata
import pathlib
import pickle
import tomllib
from unittest import mock

import pytest
import served
import torch
from layers import llama
from reference import assert_matches, relative_error
from torch._functorch.aot_autograd import make_boxed_func

import scalemm

pytest.importorskip("vllm")
from vllm_ranks import as_rank, configure

BLOCK = "model.layers.0"
TOKENS = torch.arange(3, 8)


@pytest.fixture
def device(device):
    if (device.type == "cuda") != torch.cuda.is_available():
        pytest.skip("vLLM's platform is fixed when it is imported")
    return device


def draw(width, device):
    return torch.randn(3, width, device=device).bfloat16()


def test_the_entry_point_does_nothing_unless_asked(tmp_path):
    project = tomllib.loads((pathlib.Path(__file__).parents[2] / "pyproject.toml").read_text())
    (target,) = project["project"]["entry-points"]["vllm.general_plugins"].values()
    importlib.metadata.EntryPoint("scalemm", target, "vllm.general_plugins").load()()
    served.Model(tmp_path, "fp8 blocks")
    assert configure(tmp_path, quantization=None).quant_config.get_name() == "fp8"
    assert pickle.loads(pickle.dumps(configure(tmp_path).quant_config)).get_name() == "scalemm"
    with mock.patch.object(importlib.metadata, "version", return_value="0.27.0"):
        assert configure(tmp_path, quantization=None).quant_config.get_name() == "fp8"
        with pytest.raises(scalemm.Error, match=r"vLLM is 0.27.0, but .* needs 0.26"):
            configure(tmp_path)


# With four ranks, each key head is on two of them, and a share is 64 or 96 wide: part of a block.
@pytest.mark.parametrize(
    ("maker", "size"),
    [(maker, 1 if maker == "act-order" else 2) for maker in served.MAKERS]
    + [("fp8 blocks", 1), ("fp8 blocks", 4), ("awq", 4)],
)
def test_each_rank_has_its_slices(device, maker, size, tmp_path):
    stored = served.Model(tmp_path, maker)
    x, inner = draw(256, device), draw(384, device)
    q, k, v = (stored.product(f"{BLOCK}.self_attn.{name}_proj", x) for name in "qkv")
    gate, up = (stored.product(f"{BLOCK}.mlp.{name}_proj", x) for name in ("gate", "up"))
    total = expected = 0
    for rank in range(size):
        with as_rank(tmp_path, rank, size) as model:
            block, heads = model.model.layers[0], min(size, 2)
            own = [t.chunk(heads, 1)[rank * heads // size] for t in (k, v)]
            own = torch.cat([q.chunk(size, 1)[rank], *own], 1)
            assert_matches(block.self_attn.qkv_proj(x)[0], own, slack=1e-2)
            own = torch.cat([t.chunk(size, 1)[rank] for t in (gate, up)], 1)
            assert_matches(block.mlp.gate_up_proj(x)[0], own, slack=1e-2)
            # A rank quantises its own columns, as if the others were zero.
            mine = inner * (torch.arange(384, device=device) * size // 384 == rank)
            expected += stored.product(f"{BLOCK}.mlp.down_proj", mine)
            total += block.mlp.down_proj(inner.chunk(size, 1)[rank].contiguous())[0].double()
            # Only differing global scales or orders of columns keep q, k and v apart.
            apart = maker in ("nvfp4", "nvfp4a16", "act-order")
            assert len(block.self_attn.qkv_proj.products) == (3 if apart else 1)
    assert relative_error(total, expected) < 4e-3


# Three blocks of 128, or of 32 in gpt-oss, leave two ranks with unequal shares.
@pytest.mark.parametrize(
    ("architecture", "maker", "expert_parallel"),
    [(*case, False) for case in served.EXPERTS] + [(*served.EXPERTS[i], True) for i in (0, -1)],
)
def test_the_ranks_experts_sum_to_the_layer(device, architecture, maker, expert_parallel, tmp_path):
    stored, x = served.Model(tmp_path, maker, architecture), draw(256, device)
    ids = torch.tensor([[0, 3], [2, 1], [3, -1]], dtype=torch.int32, device=device)
    weights, total = torch.rand(3, 2, device=device), 0
    options = {"additional_config": {"scalemm": {"inputs": "bf16"}}}
    for rank in range(2):
        with as_rank(tmp_path, rank, 2, enable_expert_parallel=expert_parallel, **options) as model:
            (layer,) = (module for module in model.modules() if hasattr(module, "stacks"))
            assert layer.stacks.num_experts == (2 if expert_parallel else 4)
            total += layer.forward_modular(x, weights, ids).double()
    routing = ids.clamp(min=0).long().cpu(), (weights * (ids >= 0)).double().cpu()
    expected = stored.reference.model.layers[0].mlp.experts(x.double().cpu(), *routing)
    assert relative_error(total, expected) < 1e-2


def test_the_whole_model_and_a_quantised_head(device, tmp_path):
    stored = served.Model(tmp_path, "fp8 static", skip=("o_proj",), vocab_size=80)
    tokens, options = TOKENS.to(device), {"additional_config": {"scalemm": {"inputs": "bf16"}}}
    with as_rank(tmp_path, **options) as model:
        hidden = model(tokens, torch.arange(len(tokens), device=device))
        logits = model.compute_logits(hidden)
    assert relative_error(logits, stored.reference(TOKENS[None]).logits[0]) < 3e-2
    halves = []
    for rank in range(2):
        with as_rank(tmp_path, rank, 2, **options) as model:
            halves.append(model.lm_head.quant_method.apply(model.lm_head, hidden))
    assert_matches(torch.cat(halves, 1)[:, :80], stored.reference.lm_head(hidden.double().cpu()))


def test_scales_are_swizzled_for_blackwell(tmp_path):
    served.Model(tmp_path, "nvfp4", "qwen3_moe")
    with as_rank(tmp_path) as model:
        held = [module for module in model.modules() if hasattr(module, "operand")]
        (experts,) = (module.stacks for module in model.modules() if hasattr(module, "stacks"))
    assert {each.swizzled for each in (*held, experts.gate_up, experts.down)} == {True}


def test_a_model_that_scalemm_saved(device, tmp_path):
    model = llama(device, torch.bfloat16, intermediate_size=72, mlp_bias=True)
    mlp, x = scalemm.convert(model.model, "mxfp8").layers[0].mlp, draw(72, device)
    mlp.down_proj.bias.data.normal_(std=0.1)
    model.save_pretrained(tmp_path)
    with as_rank(tmp_path) as loaded:
        assert torch.equal(loaded.model.layers[0].mlp.down_proj(x)[0], mlp.down_proj(x))


# The gate's epilogue can quantise to blocks, but not to rows.
@pytest.mark.parametrize(
    ("maker", "expected"),
    [
        ("fp8 blocks", ["quantize_input", "gated_halves", "gemm"]),
        ("fp8 static", ["quantize_input", "gated_halves", "quantized_linear"]),
        ("int4", ["gated_halves", "quantized_linear"]),
    ],
)
def test_a_norm_and_a_gate_are_fused_with_the_layers(device, maker, expected, tmp_path):
    from torch._inductor import compile_fx
    from vllm import ir

    reference = served.Model(tmp_path, maker).reference.model.layers[0].mlp
    x, residual, called = draw(256, device), draw(256, device), []

    def rewrite(graph, inputs, **_):
        """Inductor's passes, without the time that it takes to generate code."""
        mode = torch._guards.detect_fake_mode(inputs)
        with compile_fx.V.set_fake_mode(mode), mode:
            compile_fx.view_to_reshape(graph)
            compile_fx.post_grad_passes(graph, True)
        targets = (str(node.target).split(".") for node in graph.graph.nodes)
        called.extend(target[1] for target in targets if target[0] == "scalemm")
        return make_boxed_func(graph)

    def backend(graph, inputs):
        return compile_fx.compile_fx(graph, inputs, inner_compile=rewrite)

    options = {"enforce_eager": False, "compilation_config": {"custom_ops": ["none"], "mode": 1}}
    uncached = torch.compiler.config.patch(force_disable_caches=True)
    with as_rank(tmp_path, **options) as model, uncached:
        mlp, weight = model.model.layers[0].mlp, torch.rand(256, device=device).bfloat16() / 8

        def block(x, residual):
            x, residual = ir.ops.fused_add_rms_norm(x, residual, weight, 1e-5)
            return mlp(x), residual

        torch._dynamo.mark_dynamic(x, 0)
        torch._dynamo.mark_dynamic(residual, 0)
        found, total = torch.compile(block, fullgraph=True, backend=backend)(x, residual)
        apart = block(x, residual)[0]
    assert called == expected
    assert torch.equal(total, x + residual)
    # Fusing skips roundings, which changes FP8 codes but must lose no accuracy.
    normed = torch.rms_norm(total.double(), [256], weight.double(), 1e-5)
    exact = reference(normed.cpu())
    assert relative_error(found, exact) < 1.25 * relative_error(apart, exact)
    assert relative_error(found, apart) < (0.01 if maker == "int4" else 0.08)


def test_refusals_at_start_up(tmp_path):
    def refused(match, folder, *ranks, **options):
        with pytest.raises(scalemm.Error, match=match), as_rank(folder, *ranks, **options):
            pass

    llama().save_pretrained(tmp_path / "wide")
    refused("has no quantised layer", tmp_path / "wide")
    folder = served.Model(tmp_path / "ordered", "act-order").folder
    refused("o_proj: it is in act-order", folder, 0, 2)
    refused("--load-format is dummy", folder, load_format="dummy")
    refused("keys are among", folder, additional_config={"scalemm": {"input": "bf16"}})
    refused("cannot be offloaded", folder, cpu_offload_gb=1)
    refused("has 384 inputs, but", folder, hf_overrides={"intermediate_size": 256})
    folder = served.Model(tmp_path / "mixed", "fp8 rows", skip=("lm_head", "k_proj")).folder
    refused("quantise all of them or none", folder)
    folder = served.Model(tmp_path / "experts", "fp8 blocks", "qwen3_moe").folder
    refused("3 blocks, too few for 4 ranks", folder, 0, 4)
    stored = served.Model(tmp_path / "smoothed", "fp8 rows")
    stored.tensors[f"{BLOCK}.mlp.up_proj.pre_quant_scale"] = served.kinds.f32([1.0] * 256)
    stored.save()
    refused("pre_quant_scale", stored.folder)


def test_a_model_that_rearranges_or_renames_a_weight_is_refused(tmp_path):
    from vllm.model_executor.models.qwen2 import Qwen2ForCausalLM

    served.Model(tmp_path, "fp8 rows")
    load = Qwen2ForCausalLM.load_weights

    def permuted(model, weights):
        return load(model, ((n, t.roll(1, 0) if "q_proj.weight" in n else t) for n, t in weights))

    for match, change in [
        (r"changes .*q_proj", {"load_weights": permuted}),
        ("no quantised layer of that name", {"packed_modules_mapping": {}}),
    ]:
        with mock.patch.multiple(Qwen2ForCausalLM, **change):
            with pytest.raises(scalemm.Error, match=match), as_rank(tmp_path):
                pass
