"""Random operands and their float64 product, independent of the simulator."""

from dataclasses import dataclass

import numpy as np


def _values(exponent_bits: int, fraction_bits: int) -> np.ndarray:
    """The value of each code, as if the format had no NaN or infinity."""
    codes = np.arange(1 << exponent_bits + fraction_bits)
    exponent, fraction = np.divmod(codes, 1 << fraction_bits)
    bias = (1 << exponent_bits - 1) - 1
    significand = (exponent > 0) + fraction / (1 << fraction_bits)
    positive = significand * 2.0 ** (np.maximum(exponent, 1) - bias)
    return np.concatenate([positive, -positive])


VALUES = {
    "e4m3": _values(4, 3),
    "e5m2": _values(5, 2),
    "e2m3": _values(2, 3),
    "e3m2": _values(3, 2),
    "e2m1": _values(2, 1),
    "f16": _values(5, 10),
    "bf16": _values(8, 7),
    "ue8m0": 2.0 ** (np.arange(256) - 127),
}
SCALES = {"mx": ("ue8m0", 32), "nv": ("e4m3", 16)}


def _random_codes(
    random: np.random.Generator, allowed: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    codes = random.choice(np.flatnonzero(allowed), shape)
    return codes.astype(np.uint8 if allowed.size <= 256 else np.uint16)


def _chunked(scales: np.ndarray) -> np.ndarray:
    """Chunks of 128 rows by 4 scales, in the order that the tensor core takes."""
    rows, columns = scales.shape
    padded = np.pad(scales, ((0, -rows % 128), (0, -columns % 4)), mode="edge")
    split = padded.reshape(-1, 4, 32, padded.shape[1] // 4, 4)
    return split.transpose(0, 3, 2, 1, 4).copy()


@dataclass
class Operand:
    data: np.ndarray
    scales: np.ndarray | None
    real: np.ndarray


def random_operand(
    random: np.random.Generator, element: str, scaling: str | None, rows: int, k: int
) -> Operand:
    # Few magnitudes, so that every term of a sum matters.
    size = np.abs(VALUES[element])
    data = _random_codes(random, (size >= 0.5) & (size <= 6), (rows, k))
    data[random.random(data.shape) < 0.05] = 0
    real = VALUES[element][data]
    if element == "e2m1":
        data = data[:, 0::2] | data[:, 1::2] << 4
    if element in ("e2m3", "e3m2"):
        bits = np.unpackbits(data[..., None], axis=2, count=6, bitorder="little")
        data = np.packbits(bits.reshape(rows, -1), axis=1, bitorder="little")
    if scaling is None:
        return Operand(data, None, real)
    scale_type, block = SCALES[scaling]
    values = VALUES[scale_type]
    scales = _random_codes(random, (values >= 0.25) & (values <= 2), (rows, k // block))
    return Operand(data, _chunked(scales), real * values[scales].repeat(block, axis=1))


def product(a: Operand, b: Operand, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """A * B^T, and the error of a sum that keeps `bits` bits."""
    return a.real @ b.real.T, np.abs(a.real) @ np.abs(b.real).T * 2.0**-bits
