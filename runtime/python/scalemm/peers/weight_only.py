"""Times scalemm's weight-only layers beside those of an installed Humming.

scalemm bench --draw 40 --seed 9 --list -o shapes.csv
python -m scalemm.peers.weight_only shapes.csv > humming.json
"""

import functools
import importlib
import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import scalemm

from .timing import TOLERANCE, Contender, Shape, main, sample

# Humming's names for each format.
FORMATS: dict[str, dict[str, Any]] = {
    "e2m1:nv": {
        "dtype": "float4e2m1",
        "group_size": 16,
        "scale_dtype": "float8e4m3",
        "scale_2_type": "tensor",
    },
    "e2m1:mx": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "int4:1x128": {"dtype": "uint4", "group_size": 128},
    "e4m3:row": {"dtype": "float8e4m3"},
}
# Its stream-K kernels add partial sums in bf16.
HUMMING_TOLERANCE = 0.012


def ours(values: Tensor, format: str) -> torch.nn.Module:
    layer = torch.nn.Linear(values.shape[1], len(values), bias=False, device="meta")
    layer.weight = torch.nn.Parameter(values)
    return scalemm.convert(layer, format, inputs="bf16")


def theirs(weight: scalemm.QuantizedTensor, m: int) -> tuple[Any, dict[str, Any]]:
    """The layer, and the options of its call: its default kernel for M, with dependent launch."""
    layers, tuning = (importlib.import_module(f"humming.{name}") for name in ("layer", "tune"))
    with torch.device("cuda"):
        layer = layers.HummingLayer(
            *weight.shape,
            weight_config=dict(FORMATS[weight.format]),
            pad_n_to_multiple=256,
            pad_k_to_multiple=128,
            torch_dtype=torch.bfloat16,
        )
    tensors = {"weight": weight.data.view(torch.int32), "weight_scale": weight.scale}
    if weight.global_scale is not None:
        tensors["weight_scale_2"] = weight.global_scale.view(1)
    layer.load_from_tensors(tensors)
    layer.transform()
    kernel = tuning.get_heuristics_config(layer.humming_config, m) | {"use_pdl": True}
    return layer, {"compute_config": '{"gemm_type": "dense"}', "tuning_config": json.dumps(kernel)}


def prepare(shape: Shape, pair: tuple[str, str], copies: int) -> dict[str, Callable[[], Contender]]:
    normal = functools.partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    x = normal(shape.m, shape.k)
    inputs = [x.clone() for _ in range(copies)]
    own = ours(normal(shape.n, shape.k), pair[1])
    plain = scalemm.QuantizedTensor.from_state_dict(own.state_dict())

    def relative_error(d: Tensor) -> float:
        rows, columns = sample(x), sample(plain.data)
        expected = x[rows].double() @ scalemm.dequantize(plain, torch.float32)[columns].double().t()
        return float((d[rows][:, columns] - expected).norm() / expected.norm())

    def enter(layer: torch.nn.Module, options: dict[str, Any], tolerance: float) -> Contender:
        calls: list[Callable[[], Tensor]] = [
            functools.partial(with_own_tensors(layer), each, **options) for each in inputs
        ]
        return Contender(calls, relative_error, tolerance)

    return {
        "default": lambda: enter(own, {}, TOLERANCE),
        "humming": lambda: enter(*theirs(plain, shape.m), HUMMING_TOLERANCE),
    }


def with_own_tensors(layer: torch.nn.Module) -> torch.nn.Module:
    """A copy whose weight lies elsewhere in memory."""
    twin = object.__new__(type(layer))
    vars(twin).update(vars(layer))
    for kind in "_parameters", "_buffers":
        tensors = vars(layer)[kind].items()
        vars(twin)[kind] = {name: t if t is None else t.clone() for name, t in tensors}
    return twin


if __name__ == "__main__":
    main(__doc__, "humming", [("bf16", format) for format in FORMATS], prepare)
