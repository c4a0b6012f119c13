"""Faults that other libraries' experts have had."""

import moe
import pytest
import torch
from layers import RECIPES
from moe import draw_tokens, draw_weights, rounding, stack_values
from reference import relative_error, same_bytes

import scalemm
from scalemm.nn import Experts

E, H, INNER = 4, 96, 64


def quantized(device, format, sizes=(E, H, INNER)):
    return [scalemm.quantize(w, format) for w in draw_weights(device, *sizes)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_rows_that_no_expert_wrote_do_not_reach_the_sum(device, dtype):
    """New memory is NaN here, and so are the weights of the slots that go nowhere."""
    stacks, (x, ids, w) = quantized(device, "e4m3:row"), draw_tokens(device, 11, E, H, dtype=dtype)
    ids[:3], ids[5, 0], ids[6, 1] = -1, E, 2**32 + 1
    w[(ids < 0) | (ids >= E)] = torch.nan
    found = scalemm.moe(x, *stacks, ids, w, inputs="bf16")
    assert not found[:3].any()
    assert relative_error(found, moe.layer(x, *map(stack_values, stacks), ids, w)) < 0.006
    assert not scalemm.moe(x, *stacks, torch.full_like(ids, E), w).any()


@pytest.mark.parametrize("recipe", RECIPES)
def test_an_empty_experts_gradient_is_zero(device, recipe):
    layer = Experts(E, H, INNER, bias=True, device=device, recipe=recipe)
    x, ids, w = draw_tokens(device, 40, 2, H, dtype=torch.float32)
    layer(x, 2 * ids, w).square().sum().backward()
    for parameter in layer.parameters():
        assert parameter.grad.flatten(1).any(1).tolist() == [True, False, True, False]


def test_a_total_k_of_zero(device):
    a, b = (torch.empty(rows, 0, dtype=torch.float8_e4m3fn, device=device) for rows in (16, 32))
    scales = torch.ones(3 * 16, device=device), torch.ones(3 * 32, device=device)
    found = scalemm._scaled_grouped_mm(a, b.t(), *scales, torch.zeros(3, device=device).int())
    assert found.shape == (3, 16, 32) and not found.any()


@pytest.mark.gpu
def test_rows_times_pitch_passes_32_bits():
    hidden, tokens = 7168, 40_000
    stacks = quantized("cuda", "e4m3:128x128", (8, hidden, 128))
    x = torch.randn(tokens, hidden, dtype=torch.bfloat16, device="cuda")
    w = torch.rand(tokens, 8, device="cuda")
    ids, some = w.argsort(1), [0, 20_000, tokens - 1]
    assert ids.numel() * hidden > 2**31
    rounds = (rounding("e4m3:1x128", "cuda"),) * 2
    expected = moe.layer(x[some], *map(stack_values, stacks), ids[some], w[some], rounds=rounds)
    assert relative_error(scalemm.moe(x, *stacks, ids, w)[some], expected) < 0.015


@pytest.mark.gpu
def test_expert_times_stride_passes_32_bits():
    used, stacks = [0, 300, 529], []
    small = quantized("cuda", "e4m3:128x128", (3, 4096, 1024))
    for stack in small:
        data = stack.data.new_empty(530, *stack.shape[1:], dtype=torch.uint8)
        scale = stack.scale.new_empty(530, *stack.scale.shape[1:])
        data[used], scale[used] = stack.data.view(torch.uint8), stack.scale
        stacks.append(scalemm.QuantizedTensor(data, scale, stack.format))
    assert stacks[0].data[:529].numel() > 2**32 and stacks[1].data[:529].numel() > 2**31
    x, ids, w = draw_tokens("cuda", 5, 3, 4096)
    found = scalemm.moe(x, *stacks, torch.tensor(used, device="cuda")[ids], w, inputs="bf16")
    assert relative_error(found, moe.layer(x, *map(stack_values, small), ids, w)) < 0.006


def test_nan_tokens_that_repeat_an_expert_stay_in_their_rows(device):
    stacks, (x, ids, w) = quantized(device, "e4m3:128x128"), draw_tokens(device, 11, E, H)
    ids[2] = 3
    expected = scalemm.moe(x, *stacks, ids, w)
    rounds = (rounding("e4m3:1x128", device),) * 2
    exact = moe.layer(x, *map(stack_values, stacks), ids, w, rounds=rounds)
    assert relative_error(expected[2], exact[2]) < 0.02
    x[8:], w[8:], ids[8:10], ids[10] = torch.nan, torch.nan, 0, 2**31 - 1
    found = scalemm.moe(x, *stacks, ids, w)
    assert same_bytes(found[:8], expected[:8])
    assert found[8:10].isnan().all() and not found[10].any()


@pytest.mark.parametrize("garbage", [torch.nan, 3e38])
def test_garbage_in_masked_rows_changes_no_nvfp4_scale(device, garbage):
    stacks, (x, ids, w) = quantized(device, "nvfp4"), draw_tokens(device, 11, E, H)
    ids[7:] = -1
    expected = scalemm.moe(x, *stacks, ids, w)
    x[7:] = garbage
    assert expected[:7].abs().min(0).values.any()
    assert same_bytes(scalemm.moe(x, *stacks, ids, w), expected)


@pytest.mark.gpu
def test_padding_in_a_worst_case_buffer_is_not_multiplied():
    rows = 32768
    a = scalemm.quantize(torch.randn(rows, 4096, device="cuda"), "e4m3:1x128")
    b = scalemm.quantize(torch.randn(4, 4096, 4096, device="cuda"), "e4m3:128x128")
    full = torch.arange(rows, dtype=torch.int32, device="cuda") // (rows // 4)
    sparse = torch.where(torch.arange(rows, device="cuda") % (rows // 4) < 128, full, -1)

    def least_time(ids):
        events = [torch.cuda.Event(True) for _ in range(30)]
        for event in events:
            scalemm.grouped_mm(a, b, group_ids=ids, dtype=torch.bfloat16)
            event.record()
        event.synchronize()
        return min(map(torch.cuda.Event.elapsed_time, events, events[1:]))

    assert least_time(sparse) < least_time(full) / 3


@pytest.mark.parametrize("interleaved", [False, True])
def test_gate_and_up_keep_their_own_global_scales(device, interleaved):
    (gate_up, down), (x, ids, w) = quantized(device, "nvfp4"), draw_tokens(device, 11, E, H)
    is_up = torch.arange(2 * INNER) % 2 if interleaved else torch.arange(2 * INNER) // INNER
    scales = gate_up.global_scale[:, None] * (1 + 9 * is_up.to(device))
    gate_up = scalemm.QuantizedTensor(gate_up.data, gate_up.scale, "nvfp4", global_scale=scales)
    found = scalemm.moe(x, gate_up, down, ids, w, inputs="bf16", interleaved=interleaved)
    stacks = stack_values(gate_up), stack_values(down)
    assert relative_error(found, moe.layer(x, *stacks, ids, w, interleaved=interleaved)) < 0.006


def test_an_intermediate_size_that_splits_a_block_of_scales(device):
    wide, (x, ids, w) = draw_weights(device, 2, H, 192), draw_tokens(device, 11, 2, H)
    wide[0] *= torch.tensor([1, 0.3, 3], device=device).repeat_interleave(128)[:, None]
    wide[1][:, :, 128:] *= 4
    stacks = [scalemm.quantize(each, "e4m3:128x128") for each in wide]
    rounds = (rounding("e4m3:1x128", device),) * 2
    expected = moe.layer(x, *map(stack_values, stacks), ids, w, rounds=rounds)
    assert relative_error(scalemm.moe(x, *stacks, ids, w), expected) < 0.015


def test_the_same_bits_on_every_run_and_in_any_order_of_tokens(device):
    tokens, sizes = (3000, (16, 1024, 256)) if device.type == "cuda" else (11, (E, H, INNER))
    stacks = quantized(device, "e4m3:128x128", sizes)
    x, ids, w = draw_tokens(device, tokens, *sizes[:2], top_k=4)
    expected = scalemm.moe(x, *stacks, ids, w)
    for _ in range(20 if device.type == "cuda" else 1):
        order = torch.randperm(tokens, device=device)
        assert same_bytes(scalemm.moe(x, *stacks, ids, w), expected)
        assert same_bytes(scalemm.moe(x[order], *stacks, ids[order], w[order]), expected[order])
