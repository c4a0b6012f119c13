"""The rules of docs/reference/formats.md in NumPy. Rounding searches a table of all values."""

import numpy as np

F32 = np.float32
# Mantissa bits, bias and the code of the largest value.
FORMATS = {"e4m3": (3, 7, 0x7E), "e5m2": (2, 15, 0x7B), "e2m1": (1, 1, 7)}
FORMATS |= {"e2m3": (3, 1, 31), "e3m2": (2, 3, 31)}
BLOCKS = {
    "tensor": (0, 0),
    "row": (1, 0),
    "1x128": (1, 128),
    "128x128": (128, 128),
    "mx": (1, 32),
    "nv": (1, 16),
}


def magnitudes(element):
    width, bias, largest = FORMATS[element]
    exponent, mantissa = np.divmod(np.arange(largest + 1), 2**width)
    return ((exponent > 0) + mantissa / 2**width) * 2.0 ** (np.maximum(exponent, 1) - bias)


def bits_of(element):
    return FORMATS[element][2].bit_length() + 1


def pack(codes, element="e2m1"):
    """Each row as one string of bits, from the lowest up."""
    bits = codes.astype(np.uint8)[..., None] >> np.arange(bits_of(element), dtype=np.uint8) & 1
    row = codes.shape[-1] * bits_of(element)
    return np.packbits(bits.reshape(*codes.shape[:-1], row), axis=-1, bitorder="little")


def encode(element, x):
    """The codes of `x`, and their values."""
    table = magnitudes(element)
    middles = (table[:-1] + table[1:]) / 2
    down, up = (np.searchsorted(middles, np.abs(x), side) for side in ("left", "right"))
    code = np.where(down % 2 == 0, down, up)
    sign, nan = 2 ** (bits_of(element) - 1), 0x7F if bits_of(element) == 8 else 0
    codes = np.where(np.isnan(x), nan, code + sign * np.signbit(x)).astype(np.uint8)
    return codes, np.where(np.isnan(x), np.nan, np.copysign(table[code], x))


def mx_exponent(element, amax, rounding):
    top = magnitudes(element)[-1]
    if rounding == "rceil":
        return np.searchsorted(2.0 ** np.arange(-127, 128), amax * F32(1 / top))
    half, exponent = np.frexp(amax.astype(float))
    carries = {
        "floor": False,
        "ceil": half > 0.5,
        "even": 2 * half >= 2 - 2.0 ** -(FORMATS[element][0] + 1),
    }
    biased = exponent + 126 + carries[rounding] - int(np.log2(top))
    return np.where(amax == 0, 0, np.maximum(biased, 0))


def swizzle(scales):
    padded = np.pad(scales, [(0, -scales.shape[0] % 128), (0, -scales.shape[1] % 4)])
    down, across = padded.shape[0] // 128, padded.shape[1] // 4
    chunks = padded.reshape(down, 4, 32, across, 4).transpose(0, 3, 2, 1, 4)
    return chunks.reshape(32 * down, 16 * across)


def one_nan(x):
    return np.where(np.isnan(x), F32("nan"), x)


@np.errstate(all="ignore")
def quantize(x, kind, rounding="floor", two_levels=True):
    """The stored tensors by their names' suffixes, and the float64 values they stand for."""
    element, scaling = kind.split(":")
    x = x.astype(F32)
    rows, k = x.shape
    height, width = BLOCKS[scaling][0] or rows, BLOCKS[scaling][1] or k
    padded = np.pad(np.abs(x), [(0, -rows % height), (0, -k % width)])
    amax = padded.reshape(-1, height, padded.shape[1] // width, width).max(axis=(1, 3))
    stored = {}
    if scaling == "mx":
        finite = np.isfinite(amax)
        exponent = mx_exponent(element, amax, rounding)
        stored["_scale"] = np.where(finite, exponent, 0xFF).astype(np.uint8)
        scale = np.where(finite, 2.0 ** (exponent - 127), np.nan)
        multiplier = (1 / scale).astype(F32)
    elif scaling == "nv":
        g = F32(1)
        if two_levels:
            g = amax.max() / F32(2688) or g
            stored["_global_scale"] = one_nan(g)
        stored["_scale"], s = encode("e4m3", np.clip(amax / F32(6) / g, 2.0**-6, 448))
        multiplier, scale = F32(1) / g / s.astype(F32), s * float(g)
    else:
        top = magnitudes(element)[-1]
        multiplier = (top / np.maximum(amax.astype(float), 1e-12)).astype(F32)
        stored["_scale"] = scale = one_nan(F32(1) / multiplier)

    def spread(blocks):
        return blocks.repeat(height, axis=0).repeat(width, axis=1)[:rows, :k]

    codes, values = encode(element, x * spread(multiplier))
    stored[""] = pack(codes, element)
    return stored, values * spread(scale)
