"""Random operands and their float64 values, from the formats' definitions alone."""

from dataclasses import dataclass, replace

import torch
from torch.nn.functional import ScalingType, SwizzleType

ELEMENTS = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "e2m1": torch.float4_e2m1fn_x2}
# The rows and the K of a block, and PyTorch's name for it.
SCALINGS = {
    "tensor": (0, 0, ScalingType.TensorWise),
    "row": (1, 0, ScalingType.RowWise),
    "1x128": (1, 128, ScalingType.BlockWise1x128),
    "128x128": (128, 128, ScalingType.BlockWise128x128),
    "mx": (1, 32, ScalingType.BlockWise1x32),
    "nv": (1, 16, ScalingType.BlockWise1x16),
}
HOPPER_PAIRS = [
    ("e4m3:tensor", "e4m3:tensor"),
    ("e5m2:tensor", "e4m3:tensor"),
    ("e4m3:tensor", "e5m2:tensor"),
    ("e4m3:row", "e4m3:row"),
    ("e4m3:128x128", "e4m3:1x128"),
    ("e4m3:1x128", "e4m3:128x128"),
    ("e4m3:1x128", "e4m3:1x128"),
]
BLACKWELL_PAIRS = [("e4m3:mx", "e4m3:mx"), ("e2m1:mx", "e2m1:mx"), ("e2m1:nv", "e2m1:nv")]
KINDS = ["e4m3:tensor", "e5m2:row", "e4m3:1x128", "e5m2:128x128", "e4m3:mx", "e2m1:mx", "e2m1:nv"]


def cdiv(a, b):
    return -(-a // b)


def swizzled_offsets(rows, columns):
    r, c = torch.arange(rows)[:, None], torch.arange(columns)[None]
    return (
        512 * (r // 128 * cdiv(columns, 4) + c // 4) + 16 * (r % 32) + 4 * (r % 128 // 32) + c % 4
    )


def values(data, scale, format, global_scale=None, swizzled=False):
    element, scaling = format.split(":")
    codes = data.detach().view(torch.uint8).cpu()
    if element == "e2m1":
        table = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
        nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(1)
        result = torch.cat([table, -table])[nibbles.long()]
    elif element in ("e2m3", "e3m2"):
        units = codes.long().unflatten(1, (-1, 3)) @ torch.tensor([1, 1 << 8, 1 << 16])
        codes = (units[..., None] >> torch.tensor([0, 6, 12, 18]) & 63).flatten(1)
        steps, bias = (8, 1) if element == "e2m3" else (4, 3)
        exponent, fraction = codes % 32 // steps, (codes % steps).double() / steps
        size = (fraction + (exponent > 0)) * 2.0 ** (exponent.clamp(min=1) - bias)
        result = torch.where(codes < 32, size, -size)
    else:
        result = codes.view(ELEMENTS[element]).double()
    rows, k = result.shape
    height, width, _ = SCALINGS[scaling]
    scale = scale.cpu()
    if scaling in ("mx", "nv"):
        scale = scale.view(torch.uint8)
        if swizzled:
            scale = scale.flatten()[swizzled_offsets(rows, k // width)]
        scale = 2 ** (scale.double() - 127) if scaling == "mx" else scale.view(ELEMENTS["e4m3"])
    down, across = torch.arange(rows) // (height or rows or 1), torch.arange(k) // (width or k or 1)
    result = result * scale.double()[down][:, across]
    return result if global_scale is None else result * global_scale.double().cpu().reshape(-1, 1)


def integer_values(tensor):
    codes, (_, k) = tensor.data.cpu().long(), tensor.shape
    nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(1)
    size = tensor.format.split(":")[1]
    group = torch.arange(k) // (k if size == "row" else int(size[2:]))
    zeros = 8 if tensor.zero_point is None else tensor.zero_point.cpu().long()[:, group]
    return (nibbles - zeros) * tensor.scale.cpu().double()[:, group]


def values_of(tensor):
    if tensor.format.startswith("int4"):
        return integer_values(tensor)
    return values(tensor.data, tensor.scale, tensor.format, tensor.global_scale, tensor.swizzled)


@dataclass
class Operand:
    """[rows, K], with plain row-major scales."""

    format: str
    data: torch.Tensor
    scale: torch.Tensor
    global_scale: torch.Tensor | None = None

    @staticmethod
    def random(format, rows, k, device, two_level=False):
        element, scaling = format.split(":")
        if element == "e2m1":
            data = torch.randint(0, 256, (rows, k // 2), dtype=torch.uint8)
        else:
            data = torch.randn(rows, k).to(ELEMENTS[element]).view(torch.uint8)
        height, width, _ = SCALINGS[scaling]
        shape = cdiv(rows, height) if height else 1, cdiv(k, width) if width else 1
        scale = 0.25 + 2 * torch.rand(shape)
        if scaling == "mx":
            scale = torch.randint(125, 129, shape, dtype=torch.uint8).view(torch.float8_e8m0fnu)
        elif scaling == "nv":
            scale = scale.to(torch.float8_e4m3fn)
        second = (0.3 + torch.rand(())).to(device) if two_level else None
        return Operand(format, data.to(device).view(ELEMENTS[element]), scale.to(device), second)

    @property
    def scaling(self):
        return self.format.split(":")[1]

    def values(self):
        return values(self.data, self.scale, self.format, self.global_scale)

    def with_bytes(self, change):
        return replace(self, data=change(self.data.view(torch.uint8)).view(self.data.dtype))

    def swizzled_scale(self):
        rows, columns = self.scale.shape
        # Some producers leave NaN in the padding.
        flat = torch.full((512 * cdiv(rows, 128) * cdiv(columns, 4),), 255, dtype=torch.uint8)
        flat[swizzled_offsets(rows, columns)] = self.scale.view(torch.uint8).cpu()
        return flat.to(self.data.device).view(self.scale.dtype)

    def v1_scale(self, is_b):
        if self.scaling in ("mx", "nv"):
            return self.swizzled_scale()
        scale = column_major(self.scale) if self.scaling == "1x128" else self.scale
        return scale.t() if is_b else scale

    def v2_scale(self, is_b, swizzled=True):
        """The scale, the recipe and the swizzle."""
        recipe, swizzle, scale = SCALINGS[self.scaling][2], SwizzleType.NO_SWIZZLE, self.scale
        if self.scaling in ("mx", "nv") and swizzled:
            scale, swizzle = self.swizzled_scale(), SwizzleType.SWIZZLE_32_4_4
        elif self.scaling == "1x128":
            scale = column_major(scale)
        elif self.scaling == "128x128":
            scale = torch.nn.functional.pad(scale, (0, -scale.shape[1] % 4), value=torch.nan).t()
        elif self.scaling == "row" and is_b:
            scale = scale.t()
        if self.global_scale is None:
            return scale, recipe, swizzle
        second = self.global_scale, ScalingType.TensorWise, SwizzleType.NO_SWIZZLE
        return tuple(map(list, zip((scale, recipe, swizzle), second, strict=True)))


def column_major(matrix):
    return matrix.t().clone(memory_format=torch.contiguous_format).t()


def random_pair(pair, m, n, k, device):
    return Operand.random(pair[0], m, k, device), Operand.random(pair[1], n, k, device)


def v1_arguments(a, b):
    return a.data, b.data.t(), a.v1_scale(False), b.v1_scale(True)


def v2_arguments(a, b, swizzled=True):
    left, right = a.v2_scale(False, swizzled), b.v2_scale(True, swizzled)
    return a.data, b.data.t(), *left[:2], *right[:2], left[2], right[2]


def product(a, b):
    return a.values() @ b.values().t()


def assert_matches(actual, expected, slack=4e-3):
    """Each value is within one rounding, plus `slack` of the typical size for short sums."""
    assert actual.shape == expected.shape
    info = torch.finfo(actual.dtype)
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    if expected.numel():
        # Subnormals are as far apart as the least normal numbers.
        bound = info.eps / 2 * expected.abs().clamp_min(info.tiny)
        bound += slack * expected.square().mean().sqrt()
        excess = (actual - expected).abs() - bound
        assert (excess <= 0).all(), f"{int((~(excess <= 0)).sum())} wrong, by up to {excess.max()}"


def relative_error(actual, expected):
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    return float((actual - expected).norm() / expected.norm())


def same_bytes(a, b):
    a, b = (t.detach().reshape(-1).view(torch.uint8).cpu() for t in (a, b))
    return torch.equal(a, b)
