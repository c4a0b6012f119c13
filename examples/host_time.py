"""Times the host's side of a warm call, beside PyTorch's own, on a Hopper GPU.

    python examples/host_time.py

The products are small and the GPU's queue never fills, so no call waits for it.
"""

import copy
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import scalemm

F: Any = torch.nn.functional
M, N, K = 128, 512, 512
CALLS, ROUNDS = 100, 51


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The medians of rounds that take turns."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, seen in zip(calls, times, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            seen.append((time.perf_counter() - start) / CALLS * 1e6)
    return [statistics.median(seen) for seen in times]


def each_of(x: torch.Tensor, *layers: torch.nn.Module) -> list[torch.Tensor]:
    return [layer(x) for layer in layers]


def main() -> None:
    rand = functools.partial(torch.rand, device="cuda")
    a, b = rand(M, K).to(torch.float8_e4m3fn), rand(N, K).to(torch.float8_e4m3fn).t()
    kinds = F.ScalingType
    pairs = {
        "tensor x tensor": (rand(()), kinds.TensorWise, rand(()), kinds.TensorWise),
        "row x row": (rand(M, 1), kinds.RowWise, rand(1, N), kinds.RowWise),
        # With K a multiple of 512, the two forms have the same scales.
        "1x128 x 128x128": (
            *(rand(K // 128, M).t(), kinds.BlockWise1x128),
            *(rand(N // 128, K // 128).t(), kinds.BlockWise128x128),
        ),
    }
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, microseconds a call")
    names = "torch._scaled_mm", "scalemm._scaled_mm", "F.scaled_mm", "scalemm.scaled_mm", "routed"
    print(f"{'':16}", *(f"{name:>19}" for name in names))
    for name, scales in pairs.items():
        first: list[Any] = [torch._scaled_mm, scalemm._scaled_mm]
        v1 = [functools.partial(f, a, b, *scales[::2], out_dtype=torch.bfloat16) for f in first]
        v2 = [functools.partial(f, a, b, *scales) for f in (F.scaled_mm, scalemm.scaled_mm)]
        times = microseconds(*v1, *v2)
        with scalemm.route_torch():
            times += microseconds(v1[0])
        print(f"{name:16}", *(f"{each:19.1f}" for each in times))

    x, weight = rand(1, M, K, dtype=torch.bfloat16), rand(N, K, dtype=torch.bfloat16)
    wide = torch.nn.Linear(K, N, False, "cuda", torch.bfloat16)
    layers = {
        "torch.nn.Linear in bf16": wide,
        "scalemm.nn.Linear in blockwise FP8": scalemm.nn.Linear.from_quantized(
            scalemm.quantize(weight, "e4m3:128x128")
        ),
        "scalemm.nn.Linear with NVFP4 weights only": scalemm.nn.Linear.from_quantized(
            scalemm.quantize(weight, "nvfp4"), input_format="bf16"
        ),
    }
    calls: dict[str, Callable[[], object]]
    calls = {name: functools.partial(layer, x) for name, layer in layers.items()}
    three = torch.nn.ModuleDict({name: copy.deepcopy(wide) for name in "qkv"})
    joined = scalemm.join(scalemm.convert(copy.deepcopy(three), "e4m3:128x128"))
    row = x[:, :1]
    calls["three of torch.nn.Linear, on one row"] = functools.partial(each_of, row, *three.values())
    calls["the same in blockwise FP8, joined"] = functools.partial(
        scalemm.joined_linear, row, *joined.values()
    )
    with torch.no_grad():
        times = microseconds(*calls.values())
    for name, each in zip(calls, times, strict=True):
        print(f"{name}: {each:.1f}")


if __name__ == "__main__":
    main()
