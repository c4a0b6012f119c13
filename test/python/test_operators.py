"""The operators under PyTorch's own machinery: opcheck, tracing, streams and graphs."""

import copy
import threading

import pytest
import torch
from layers import mlp
from reference import Operand, assert_matches, product, random_pair, v1_arguments, v2_arguments
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import scalemm

ops = torch.ops.scalemm
F32, BF16 = torch.float32, torch.bfloat16
BLOCKWISE, NVFP4 = ("e4m3:1x128", "e4m3:128x128"), ("e2m1:nv", "e2m1:nv")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def fields(format, rows, device, learned=False):
    operand = Operand.random(format, rows, 64, device, two_level=format == "e2m1:nv")
    narrow = operand.scale.element_size() == 1
    scale = operand.swizzled_scale().view(torch.uint8) if narrow else operand.scale
    for part in (scale, operand.global_scale):
        if part is not None and part.is_floating_point():
            part.requires_grad_(learned)
    return operand.data.view(torch.uint8), scale, operand.global_scale, format, narrow


def samples(device):
    def randn(*shape, learned=True):
        return torch.randn(shape, device=device, requires_grad=learned)

    a, b = fields("e4m3:1x128", 8, device, True), fields("e2m1:nv", 32, device, True)
    fixed = *fields("e4m3:mx", 8, device), *fields("e4m3:row", 32, device)
    stacks = [
        scalemm.quantize(randn(2, n, k, learned=False), "e4m3:row") for n, k in ((64, 64), (64, 32))
    ]
    first, second = ((s.data.view(torch.uint8), s.scale, None, s.format, False) for s in stacks)
    ends = torch.tensor([3, 8], dtype=torch.int32, device=device)
    grouped = *fixed[5:], *first, None, ends, "rows", F32, False, 0
    whole = torch.tensor([0, 32], dtype=torch.int32, device=device)
    rows, weight = randn(32, 64, learned=False), randn(2, 64, 64, learned=False)
    return {
        "moe": (
            randn(8, 64, learned=False).bfloat16().requires_grad_(),
            *(torch.randint(2, (8, 2), device=device), randn(8, 2), 0),
            *(*first, randn(2, 64), None, *second, None, None),
            *("e4m3:row", "silu", False, None, 1.0, 0.0, False),
        ),
        "grouped_gemm": grouped,
        "grouped_gemm_": (torch.zeros_like(rows), *grouped),
        "grouped_quantized_linear": (randn(8, 64), ends, "e4m3:row", *first, randn(2, 64), None),
        "grouped_quantized_linear_backward": (rows, whole, *first, weight[:, 0], None),
        "grouped_linear": (randn(32, 64), randn(2, 64, 64), randn(2, 64), whole, "rowwise", False),
        "grouped_linear_input_gradient": (rows, weight, whole, "rowwise"),
        "grouped_linear_weight_gradient": (rows, rows, whole, "rowwise", F32),
        "grouped_linear_bias_gradient": (rows, whole),
        "joined_linear": (
            *(rows, None, None, "e4m3:row", False, list(first[0]), list(first[1]), [], []),
            *("e4m3:row", False, F32, F32, False, "silu", None, 1.0, 0.0, None, None),
        ),
        "gemm": (*a, *b, randn(32), None, F32, False),
        "gemm_": (randn(8, 32, learned=False), *fixed, False, 2.0, 0.5),
        "quantize": (randn(8, 64), None, "e2m1:nv", True, True, "floor", False, False),
        "quantize_input": (
            *(randn(8, 64), None, "e2m1:nv", False, "add_rms_norm", "none"),
            *(randn(8, 64), randn(64, learned=False), 1e-6),
        ),
        "dequantize": (*a, BF16),
        "linear": (randn(8, 64), randn(32, 64), randn(32), "blockwise", False),
        "linear_backward": (
            *(randn(*shape, learned=False) for shape in ((8, 32), (8, 64), (32, 64))),
            "blockwise",
            F32,
        ),
        "linear_backward_": (
            *(randn(*shape, learned=False) for shape in ((8, 32), (8, 64), (32, 64))),
            "blockwise",
            randn(32, 64, learned=False),
        ),
        "quantized_linear": (randn(8, 64), None, "e4m3:mx", *fixed[5:], randn(32), False),
    }


NAMES = sorted(
    name.removeprefix("scalemm::")
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith("scalemm::")
)


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(device, name):
    results = torch.library.opcheck(getattr(ops, name).default, samples(device)[name])
    assert list(results.values()) == ["SUCCESS"] * 4


def compiled(function, device, **options):
    # Inductor takes seconds to build each kernel for a CPU, so one test alone asks it to.
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    return torch.compile(function, **{"fullgraph": True, "backend": backend} | options)


@pytest.mark.parametrize("pair", [BLOCKWISE, ("e4m3:mx", "e2m1:mx"), NVFP4], ids="*".join)
def test_compiled_products_serve_every_m(device, pair, monkeypatch):
    # Inductor makes an empty FP4 tensor, which PyTorch cannot poison.
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", False)

    def both(first, second, total):
        scalemm.scaled_addmm_(total, *second, alpha=2.0)
        return scalemm._scaled_mm(*first, out_dtype=F32), scalemm.scaled_mm(*second)

    function = compiled(both, device)
    for m in (9, 12, 14):
        a, b = random_pair(pair, m, 32, 256, device)
        total = torch.ones(m, 32, device=device)
        with torch.compiler.set_stance("fail_on_recompile" if m == 14 else "default"):
            results = function(v1_arguments(a, b), v2_arguments(a, b), total)
        for result in results:
            assert_matches(result, product(a, b))
        assert_matches(total, 1 + 2 * product(a, b))


@pytest.mark.parametrize("format", ["e4m3:1x128", "mxfp8", "nvfp4"])
def test_compiled_quantisers(device, format):
    def there_and_back(x):
        q = scalemm.quantize(x, format)
        return q, scalemm.dequantize(q)

    x = torch.randn(8, 256, device=device)
    q, result = compiled(there_and_back, device)(x)
    assert torch.equal(result, there_and_back(x)[1])
    assert torch.equal(compiled(scalemm.dequantize, device)(q), result)


def step(model, x):
    x = x.detach().requires_grad_()
    y = model(x)
    return y, *torch.autograd.grad(y, [x, *model.parameters()], y.detach())


def assert_all_match(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_matches(ours, theirs, slack=1e-5)


HOW = [{"recipe": "mxfp8"}, {"weights": "nvfp4"}, {"weights": "e4m3:128x128"}]


@pytest.mark.parametrize("how", HOW, ids=str)
def test_compiled_layers_serve_every_m(device, how):
    model = scalemm.convert(mlp(device), **how)
    fast = compiled(model, device, dynamic=True)
    for m in (5, 7):
        x = torch.randn(2, m, 64, device=device)
        with torch.compiler.set_stance("fail_on_recompile" if m == 7 else "default"):
            assert_all_match(step(fast, x), step(model, x))


def test_inductor_with_checkpointing(device):
    class Checkpointed(torch.nn.Sequential):
        def forward(self, x):
            return checkpoint(lambda x: self[1](self[0](x)), x, use_reentrant=False)

    model = Checkpointed(*(torch.nn.Linear(64, 64, False, device) for _ in range(2)))
    scalemm.convert(model, recipe="mxfp8")
    x = torch.randn(8, 64, device=device)
    assert_all_match(step(compiled(model, device, backend="inductor"), x), step(model, x))


def test_tracing_says_to_turn_accumulation_off(device):
    layer = scalemm.nn.Linear(32, 32, device=device, accumulate_in_place=True)
    x = torch.randn(8, 32, device=device)
    for trace in (compiled(layer, device), make_fx(layer)):
        with pytest.raises(Exception, match="accumulate_in_place=False"):
            trace(x)
    with torch.no_grad():
        assert torch.equal(compiled(layer, device)(x), layer(x))


@pytest.mark.parametrize("how", HOW[:2], ids=str)
def test_export_and_make_fx_record_the_operators(device, how):
    model, x = scalemm.convert(mlp(device), **how), torch.randn(8, 64, device=device)
    with torch.no_grad():
        graphs = torch.export.export(model, (x,)).module(), make_fx(model)(x)
        x = torch.randn(8, 64, device=device)
        assert all(torch.equal(graph(x), model(x)) for graph in graphs)


@pytest.mark.parametrize("how", HOW[:2], ids=str)
def test_inference_mode(device, how):
    model, x = mlp(device), torch.randn(8, 64, device=device)
    expected = scalemm.convert(copy.deepcopy(model), **how)(x)
    a, b = random_pair(BLOCKWISE, 8, 16, 256, device)
    with torch.inference_mode():
        assert torch.equal(scalemm.convert(model, **how)(x.clone()), expected)
        total = scalemm.scaled_addmm_(torch.ones(8, 16, device=device), *v2_arguments(a, b))
    assert_matches(total, 1 + product(a, b))


def test_vmap(device):
    a, b = random_pair(("e4m3:tensor", "e4m3:tensor"), 8, 16, 64, device)
    x, w, scale_a, scale_b = v1_arguments(a, b)
    scales = torch.stack([scale_a, 2 * scale_a])
    result = torch.vmap(lambda s: scalemm._scaled_mm(x, w, s, scale_b, out_dtype=F32))(scales)
    assert_matches(result, torch.stack([product(a, b), 2 * product(a, b)]))


@pytest.mark.parametrize("name", ["inference", "training", "product", "addmm", "dequantize"])
def test_forward_mode_is_refused(device, name):
    a, b = random_pair(("e4m3:row", "e4m3:row"), 32, 32, 32, device)
    x, w, _, scale_b = v1_arguments(a, b)
    converted = scalemm.convert(torch.nn.Linear(32, 32, device=device), "mxfp8")
    trained = scalemm.nn.Linear(32, 32, device=device)
    f = {
        "inference": lambda s: converted(s.t()),
        "training": lambda s: trained(s.t()),
        "product": lambda s: scalemm._scaled_mm(x, w, s, scale_b, out_dtype=F32),
        "addmm": lambda s: scalemm.scaled_addmm_(s.repeat(1, 32), *v2_arguments(a, b)),
        "dequantize": lambda s: scalemm.dequantize(scalemm.QuantizedTensor(x, s, "e4m3:row")),
    }[name]
    s, one, jvp = a.scale, torch.ones((), device=device), torch.func.jvp

    def dual():
        with forward_ad.dual_level():
            f(forward_ad.make_dual(s, s))

    for derive in (
        dual,
        lambda: jvp(f, (s,), (s,)),
        lambda: torch.func.jacfwd(f)(s),
        lambda: jvp(torch.vmap(f), (s[None],), (s[None],)),
        lambda: jvp(lambda s: jvp(lambda t: t * f(s), (one,), (one,))[1], (s,), (s,)),
    ):
        with pytest.raises(scalemm.Error, match="only reverse-mode"):
            derive()
    expected = f(s)
    with forward_ad.dual_level():
        assert torch.equal(f(s), expected)
    if name == "inference":
        assert torch.equal(jvp(lambda t: t * f(s), (one,), (one,))[1], expected)
        with pytest.raises(Exception, match="only reverse-mode"):
            compiled(lambda s: jvp(f, (s,), (s,)), device)(s)


def test_another_thread(device):
    a, b = random_pair(BLOCKWISE, 16, 32, 256, device)
    arguments, results = v2_arguments(a, b), []
    threads = [
        threading.Thread(target=lambda: results.append(scalemm.scaled_mm(*arguments)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_matches(torch.stack(results), product(a, b).expand(4, -1, -1))


@pytest.mark.gpu
@pytest.mark.parametrize("pair", [BLOCKWISE, NVFP4], ids="*".join)
def test_the_current_stream_is_used(pair):
    a, b = random_pair(pair, 512, 256, 256, "cuda")
    x, *rest = v2_arguments(a, b)
    late = torch.zeros_like(x.view(torch.uint8))
    scalemm.scaled_mm(late.view(x.dtype), *rest)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late.copy_(x.view(torch.uint8))
        result = scalemm.scaled_mm(late.view(x.dtype), *rest)
    torch.cuda.synchronize()
    assert_matches(result, product(a, b))


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no second GPU")
def test_tensors_on_a_device_that_is_not_current():
    a, b = random_pair(NVFP4, 512, 256, 256, "cuda:1")
    assert_matches(scalemm.scaled_mm(*v2_arguments(a, b)), product(a, b))
    assert torch.cuda.current_device() == 0


@pytest.mark.gpu
@pytest.mark.parametrize("pair", [BLOCKWISE, NVFP4], ids="*".join)
def test_a_graph_captures_a_cold_call(pair):
    a, b = random_pair(pair, 520, 264, 352, "cuda")
    arguments, graph = v2_arguments(a, b), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = scalemm.scaled_mm(*arguments)
    for _ in range(2):
        a.data.view(torch.uint8).copy_(
            Operand.random(pair[0], 520, 352, "cuda").data.view(torch.uint8)
        )
        graph.replay()
        assert_matches(result, product(a, b))


@pytest.mark.gpu
@pytest.mark.parametrize("how", HOW, ids=str)
def test_layers_in_graphs(how):
    model = scalemm.convert(mlp("cuda", 256, 512), **how)
    sample = torch.randn(384, 256, device="cuda", requires_grad=True)
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(model), (sample,))
    reduced = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(384, 256, device="cuda")
        expected = step(model, x)
        assert_all_match(step(graphed, x), expected)
        assert_all_match(step(reduced, x), expected)
