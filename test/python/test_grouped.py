"""Grouped products: PyTorch's forms, and DeepGEMM's layouts."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from moe import stack_values
from reference import SCALINGS, Operand, assert_matches, same_bytes, values_of
from torch.nn.functional import ScalingType, SwizzleType

import scalemm

ROWWISE, MXFP8, NVFP4 = ("e4m3:row",) * 2, ("e4m3:mx",) * 2, ("e2m1:nv",) * 2
BLOCKWISE = "e4m3:1x128", "e4m3:128x128"


def packed(part):
    """One group's scales, as PyTorch takes them."""
    if part.scaling in ("mx", "nv"):
        return part.swizzled_scale().view(torch.uint8)
    if part.scaling == "128x128":
        return F.pad(part.scale, (0, -part.scale.shape[1] % 4), value=torch.nan).flatten()
    return part.scale.t().flatten()


def join(parts, axis, is_b):
    """The elements, scales, recipes and swizzles of groups that are stacked (None) or abut."""
    first, pieces = parts[0], [part.data.view(torch.uint8) for part in parts]
    data = (torch.stack(pieces) if axis is None else torch.cat(pieces, axis)).view(first.data.dtype)
    scale = (torch.cat if axis is not None else torch.stack)([packed(part) for part in parts])
    narrow = first.scaling in ("mx", "nv")
    if narrow and axis is not None:
        # Two dimensions, with room to spare.
        scale = F.pad(scale, (0, 512), value=255).view(-1, 4)
    scales, recipes = [scale.view(first.scale.dtype)], [SCALINGS[first.scaling][2]]
    if first.global_scale is not None:
        scales.append(torch.stack([part.global_scale for part in parts]))
        recipes.append(ScalingType.TensorWise)
    swizzle = SwizzleType.SWIZZLE_32_4_4 if narrow else SwizzleType.NO_SWIZZLE
    return data.mT if is_b else data, scales, recipes, swizzle


def draw(pair, cut, sizes, device, m=20, n=48, k=160):
    """The keywords of scaled_grouped_mm, and its result. Each group is drawn by itself."""
    shapes = [{"m": m, "n": n, "k": k} | {cut: size} for size in sizes]
    a, b = (
        [Operand.random(kind, s[rows], s["k"], device, kind == "e2m1:nv") for s in shapes]
        for kind, rows in zip(pair, "mn", strict=True)
    )
    products = [x.values() @ y.values().t() for x, y in zip(a, b, strict=True)]
    expected = torch.cat(products, "mn".index(cut)) if cut in "mn" else torch.stack(products)
    arguments = {}
    for side, parts, rows in ("a", a, "m"), ("b", b, "n"):
        names = f"mat_{side}", f"scale_{side}", f"scale_recipe_{side}", f"swizzle_{side}"
        arguments |= zip(names, join(parts, {rows: 0, "k": 1}.get(cut), side == "b"), strict=True)
    if cut != "none":
        arguments["offs"] = ends(sizes, device)
    return arguments, expected


def ends(sizes, device):
    return torch.tensor(list(itertools.accumulate(sizes)), dtype=torch.int32, device=device)


def as_v1(arguments):
    a, b, offs = arguments["mat_a"], arguments["mat_b"], arguments.get("offs")
    return a, b, arguments["scale_a"][0], arguments["scale_b"][0], offs


@pytest.mark.parametrize(
    ("pair", "cut", "sizes"),
    [
        (ROWWISE, "m", [3, 0, 130, 1]),
        (ROWWISE, "n", [8, 0, 136, 16]),
        (ROWWISE, "k", [16, 0, 144, 48]),
        (ROWWISE, "none", [1, 1, 1]),
        (("e5m2:tensor", "e4m3:tensor"), "m", [5, 0, 9]),
        (("e5m2:tensor", "e4m3:tensor"), "k", [32, 0, 16]),
        (MXFP8, "m", [3, 0, 130, 1]),
        (MXFP8, "k", [32, 0, 160, 64]),
        (NVFP4, "m", [7, 0, 33]),
        (NVFP4, "k", [32, 0, 96]),
        (BLOCKWISE, "m", [4, 0, 132, 8]),
        (BLOCKWISE, "n", [8, 0, 136, 16]),
        (BLOCKWISE, "k", [16, 0, 144, 128]),
        (BLOCKWISE, "none", [1, 1]),
    ],
)
def test_pytorchs_forms(device, pair, cut, sizes):
    arguments, expected = draw(pair, cut, sizes, device)
    found = scalemm.scaled_grouped_mm(**arguments)
    assert_matches(found, expected)
    if pair in (ROWWISE, MXFP8):
        assert same_bytes(scalemm._scaled_grouped_mm(*as_v1(arguments)), found)


def test_a_bias_and_rows_past_the_last_end(device):
    arguments, expected = draw(ROWWISE, "m", [3, 0, 9, 6], device)
    arguments["offs"][-1] -= 4
    bias = torch.randn(4, 48, device=device)
    expected += bias.cpu().repeat_interleave(torch.tensor([3, 0, 9, 6]), 0)
    found = scalemm.scaled_grouped_mm(**arguments, bias=bias, output_dtype=torch.float32)
    assert_matches(found[:14], expected[:14])
    assert found.shape == (18, 48) and not found[14:].any()


@pytest.mark.parametrize("pair", [ROWWISE, MXFP8])
def test_ends_that_decrease_or_pass_the_size(device, pair):
    arguments, expected = draw(pair, "m", [3, 0, 130, 1], device)
    arguments["offs"] = torch.tensor([3, -7, 133, 2**31 - 1], dtype=torch.int32, device=device)
    assert_matches(scalemm.scaled_grouped_mm(**arguments), expected)


def test_packed_scales_that_run_out_give_nan(device):
    arguments, expected = draw(MXFP8, "m", [3, 0, 130, 1], device)
    arguments["scale_a"][0] = arguments["scale_a"][0][: 3 * 256]
    found = scalemm.scaled_grouped_mm(**arguments)
    assert_matches(found[:133], expected[:133])
    assert not found[133].isfinite().any()


@pytest.mark.parametrize("pair", [ROWWISE, MXFP8, BLOCKWISE])
@pytest.mark.parametrize("cut", ["m", "k"])
def test_all_groups_empty(device, pair, cut):
    """PyTorch's checks of strides refuse a total K of 0."""
    arguments, expected = draw(pair, cut, [0, 0, 0], device)
    found = scalemm.scaled_grouped_mm(**arguments)
    assert found.shape == expected.shape and not found.any()


def test_routed_and_compiled(device):
    rowwise, expected = draw(ROWWISE, "m", [3, 0, 130, 1], device)
    mx, expected_mx = draw(MXFP8, "k", [32, 0, 160, 64], device)

    def both(v1, v2):
        return torch._scaled_grouped_mm(*v1), F.scaled_grouped_mm(**v2)

    def ours(v1, v2):
        return scalemm._scaled_grouped_mm(*v1), scalemm.scaled_grouped_mm(**v2)

    with scalemm.route_torch():
        compiled = [torch.compile(f, fullgraph=True, backend="aot_eager") for f in (both, ours)]
        for function in both, *compiled:
            first, second = function(as_v1(rowwise), mx)
            assert_matches(first, expected)
            assert_matches(second, expected_mx)


@pytest.mark.gpu
@pytest.mark.parametrize("cut", ["m", "n", "k", "none"])
def test_pytorch_reads_the_arguments_alike(cut):
    if torch.cuda.get_device_capability()[0] != 9:
        pytest.skip("PyTorch's rowwise grouped product is for Hopper")
    arguments, expected = draw(ROWWISE, cut, [32, 16, 144], "cuda", m=32)
    assert_matches(torch._scaled_grouped_mm(*as_v1(arguments)), expected, slack=1e-2)
    with scalemm.route_torch():
        assert_matches(torch.compile(torch._scaled_grouped_mm)(*as_v1(arguments)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offs": None}, "offs must be given"),
        ({"offs": torch.tensor([3, 4])}, r"torch.int64 \[2\], but must be torch.int32 \[2\]"),
        ({"offs": torch.tensor([7], dtype=torch.int32)}, r"must be torch.int32 \[2\]"),
        ({"scale_a": torch.ones(6)}, "needs 7 values for RowWise"),
        ({"scale_b": torch.ones(48, 2)}, "needs 2 x 48 values for RowWise"),
        ({"scale_recipe_a": ScalingType.TensorWise}, "one for each of 2 groups"),
        ({"bias": torch.ones(48)}, r"must be \[2, 48\]"),
        ({"contraction_dim": (0, 1)}, "contraction_dim"),
        ({"output_dtype": torch.float8_e4m3fn}, "the output's dtype"),
        ({"mat_a": torch.ones(7, 160)}, "A is torch.float32"),
    ],
)
def test_mistaken_arguments(simulated, change, message):
    arguments, _ = draw(ROWWISE, "m", [3, 4], "cpu")
    with pytest.raises(scalemm.Error, match=message):
        scalemm.scaled_grouped_mm(**arguments | change)


def operands(device, inputs, weights, *shape):
    x, w = (
        torch.randn(*shape, 160, device=device).bfloat16(),
        torch.randn(3, 48, 160, device=device),
    )
    b = scalemm.quantize(w.bfloat16(), weights)
    if inputs == "bf16":
        return x, b, x.cpu().double(), stack_values(b)
    a = scalemm.quantize(x, inputs)
    return a, b, (values_of if len(shape) == 1 else stack_values)(a), stack_values(b)


@pytest.mark.parametrize("pair", [BLOCKWISE, ("bf16", "int4:1x32")])
def test_rows_with_group_ids(device, pair):
    ids = torch.tensor([2] * 5 + [-1] * 123 + [0] * 9 + [-1] * 3, dtype=torch.int32)
    a, b, x, w = operands(device, *pair, len(ids))
    out = torch.full((len(ids), 48), 7.0, device=device)
    assert scalemm.grouped_mm(a, b, group_ids=ids.to(device), out=out) is out
    expected = torch.einsum("mk,mnk->mn", x, w[ids.long()])
    assert_matches(out[ids >= 0], expected[ids >= 0], slack=1e-2)
    assert (out[ids < 0] == 7).all()


@pytest.mark.parametrize("pair", [BLOCKWISE, ("bf16", "nvfp4")])
def test_masked_rows(device, pair):
    counts = torch.tensor([20, 0, 7], dtype=torch.int32, device=device)
    a, b, x, w = operands(device, *pair, 3, 20)
    used = torch.arange(20) < counts.cpu()[:, None]

    def multiply(out):
        return scalemm.grouped_mm(a, b, counts=counts, out=out, expected_rows=30)

    for function in (
        multiply,
        multiply,
        torch.compile(multiply, fullgraph=True, backend="aot_eager"),
    ):
        out = function(torch.full((3, 20, 48), 7.0, device=device))
        assert_matches(out[used], (x @ w.mT)[used], slack=1e-2)
        assert (out[~used] == 7).all()


def test_grouped_mm_refuses(simulated):
    a, b, *_ = operands("cpu", *BLOCKWISE, 6)
    three = torch.tensor([1, 2, 3], dtype=torch.int32)
    for options, message in (
        ({}, r"must be a stack \[G, rows, K\]"),
        ({"offsets": three, "counts": three}, "give only one"),
        ({"group_ids": three}, r"must be torch.int32 \[6\]"),
        ({"offsets": three, "out": torch.empty(48, 6).t()}, "must be a contiguous"),
    ):
        with pytest.raises(scalemm.Error, match=message):
            scalemm.grouped_mm(a, b, **options)
    with pytest.raises(scalemm.Error, match="has no gradient"):
        x = torch.randn(6, 160, dtype=torch.bfloat16, requires_grad=True)
        scalemm.grouped_mm(x, b, offsets=three).sum().backward()
