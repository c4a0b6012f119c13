from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

version: str
tensor_map_alignment: int
padded_map_alignment: int

class Error(RuntimeError): ...

class Backend:
    # Its tensor core applies MX and NV scales.
    @property
    def block_scales(self) -> bool: ...

class Simulator(Backend):
    def __init__(self, arch: str, /) -> None: ...
    def stage(
        self, spans: Sequence[tuple[int, int, bool]], work: Callable[[list[int]], None], /
    ) -> None: ...

def open_gpu(ordinal: int, /) -> Backend: ...
def add_toolkit(root: str, /) -> None: ...

class Checkpoint:
    def __init__(self, path: bytes, layout: str | None) -> None: ...
    def layers(self) -> list[tuple[Any, ...]]: ...
    def load(self, name: str, expert: int | None) -> dict[str, Any]: ...

# The fields of ops.cast.Cast.
_Cast = tuple[str, bool, bool, str, bool, bool, bool, bool]

# The name, any shorthand, a block's rows and K, the scales' type, an element's bits, K's multiple.
formats: list[tuple[str, str, int, int, str, int, int]]
# The name, and the casts of the input, the weight and the output's gradient.
recipes: list[tuple[str, _Cast, _Cast, _Cast]]

def padded_tokens(m: int, /) -> int: ...
def usual_input(weight: str, static_scale: bool, /) -> str: ...
def input_cast(format: str, static_scale: bool, /) -> _Cast: ...
def write_record(format: str, swizzled: bool, second: bool, source: str, /) -> str: ...
def read_record(text: bytes, name: str, /) -> tuple[str, bool, bool, str]: ...

# The tensors are contiguous uint8 in host memory.
def quantize_on_host(
    source: Tensor,
    source_type: str,
    rows: int,
    k: int,
    format: str,
    swizzled: bool,
    rounding: str,
    data: Tensor,
    scale: Tensor,
    second: Tensor | None,
    /,
) -> None: ...
def dequantize_on_host(
    data: Tensor,
    scale: Tensor,
    global_scale: float,
    format: str,
    swizzled: bool,
    rows: int,
    k: int,
    result: Tensor,
    /,
) -> None: ...

class SignatureReader:
    def __init__(self, tensor_type: type, /) -> None: ...
    def read(self, arguments: tuple[object, ...], /) -> tuple[object, list[int]] | None: ...

class Layout:
    def __init__(
        self,
        format: str,
        second: bool,
        mn_major: bool,
        row_stride: int,
        scale_strides: tuple[int, ...] | None,
        scale_type: str = "f32",
        per_row: bool = False,
        # Of a stack's elements and scales. None is dense.
        group_stride: int | None = None,
        scale_group_stride: int | None = None,
    ) -> None: ...

class Gate:
    def __init__(
        self, layout: str, limit: float = ..., slope: float = 1, offset: float = 0
    ) -> None: ...

class Experts:
    def __init__(
        self,
        backend: Backend,
        gate_up: Layout,
        down: Layout,
        inputs: str | None,
        static_scales: bool,
        tokens: int,
        experts: int,
        top_k: int,
        hidden: int,
        intermediate: int,
        dtype: str,
        x_stride: int,
        activation: str,
        gate: Gate,
        gate_up_bias: str | None,
        down_bias: str | None,
        weight_type: str,
        weighs_input: bool,
        wide_ids: bool,
        expected_rows: int = 0,
    ) -> None: ...
    def workspace_bytes(self) -> int: ...
    # x, the ids and the router's weights; gate_up's elements, scales, global scales or zero
    # points, bias and input scale; the same for down; a dense y and the workspace.
    def launch(self, stream: int, addresses: Sequence[int], workspace: int, /) -> None: ...

class Gemm:
    def __init__(
        self,
        backend: Backend,
        a: Layout,
        b: Layout,
        m: int,
        n: int,
        k: int,
        output: str,
        d_stride: int,
        bias: str | None,
        result_scale: bool,
        accumulate: bool,
        fast_accum: bool,
        carveout: int = 0,
        varying_k: bool = False,
        # none, rows, columns, k, batched, masked or row_ids, as in Problem.h.
        grouping: str = "none",
        groups: int = 0,
        expected_m: int = 0,
        d_group_stride: int | None = None,
        activation: str = "none",
        gate: Gate | None = None,
        # D's layout, if it is written quantised.
        quantized: Layout | None = None,
    ) -> None: ...
    def workspace_bytes(self) -> int: ...
    # A's elements, scales and global scale; the same for B, but INT4 has its zero points last; the
    # bias, the result scale, the offsets and D's global scale; D, its scales and the workspace.
    def launch(
        self, stream: int, addresses: Sequence[int], workspace: int, alpha: float, beta: float, /
    ) -> None: ...

class Quantize:
    def __init__(
        self,
        backend: Backend,
        source: str,
        rows: int,
        columns: int,
        source_stride: int,
        straight: Layout | None,
        transposed: Layout | None,
        padded_rows: int | None,
        rounding: str,
        square_blocks: bool,
        power_of_two: bool,
        static_scale: bool,
        prologue: str,
        activation: str,
        second_stride: int,
        epsilon: float,
    ) -> None: ...
    def launch(self, stream: int, addresses: Sequence[int], /) -> None: ...

class Dequantize:
    def __init__(
        self, backend: Backend, layout: Layout, rows: int, k: int, output: str, /
    ) -> None: ...
    def launch(self, stream: int, addresses: Sequence[int], /) -> None: ...
