"""The operand site, for every element code and every scale, against NumPy."""

import numpy as np
from checkpoint_reference import save
from quantize_reference import magnitudes, pack
from safetensors.numpy import load_file, save_file
from support import CommandTest

K = 256
ONE = 0x38
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def fp8_values(mantissa_bits):
    codes = np.arange(128)
    exponent, mantissa = codes >> mantissa_bits, codes % (1 << mantissa_bits)
    bias = (1 << (6 - mantissa_bits)) - 1
    significand = mantissa / (1 << mantissa_bits) + (exponent > 0)
    values = significand * 2.0 ** (np.maximum(exponent, 1) - bias)
    if mantissa_bits == 3:
        values[127] = np.nan
    else:
        values[124:] = np.inf, np.nan, np.nan, np.nan
    return np.concatenate([values, -values])


VALUES = {"e2m1": E2M1, "e4m3": fp8_values(3), "e5m2": fp8_values(2)}
VALUES |= {name: np.append(magnitudes(name), -magnitudes(name)) for name in ("e2m3", "e3m2")}
E8M0 = np.append(2.0 ** (np.arange(255) - 127), np.nan)


def in_bf16_range(values):
    """What formats.md promises: bf16's smallest step, and infinity from 2^128."""
    rounded = np.rint(values * 2.0**133) / 2.0**133
    return np.where(abs(rounded) >= 2.0**128, np.copysign(np.inf, rounded), rounded)


class Decoding(CommandTest):
    def multiply(self, options, **tensors):
        save_file({n: np.ascontiguousarray(t) for n, t in tensors.items()}, self.folder / "in")
        self.succeeds(f"run in -o out --device {self.device} --out f32 {options}")
        return load_file(self.folder / "out")["d"]

    def decode(self, operand, codes, scales, options):
        """Multiplies by the identity. A row with NaN or infinity has NaN everywhere else."""
        return self.multiply(
            f"--a {operand} --b e4m3:tensor {options}",
            a=pack(codes, operand[:4]),
            a_scale=scales.astype(np.uint8),
            b=np.eye(codes.shape[1], dtype=np.uint8) * ONE,
            b_scale=np.ones(1, np.float32),
        )

    def routes(self):
        """Through registers and through shared memory."""
        yield from (f"--arch sm_90a --schedule swap={swap}" for swap in (0, 1))
        if self.device == "sim":
            yield "--arch sm_100a"

    def test_every_finite_code_with_every_scale(self):
        for operand, block, scale_values in [
            ("e2m1:mx", 32, E8M0),
            ("e2m3:mx", 32, E8M0),
            ("e3m2:mx", 32, E8M0),
            ("e4m3:mx", 32, E8M0),
            ("e5m2:mx", 32, E8M0),
            ("e2m1:nv", 16, VALUES["e4m3"][:128]),
        ]:
            values = VALUES[operand[:4]]
            scales = np.arange(len(scale_values) - 1)[:, None].repeat(K // block, axis=1)
            codes = (np.arange(K) + scales[:, :1]) % len(values)
            factors = scale_values[scales[:, :1]]
            codes[~np.isfinite(in_bf16_range(values[codes] * factors))] = 0
            expected = in_bf16_range(values[codes] * factors)
            for route in self.routes():
                with self.subTest(operand=operand, route=route):
                    found = self.decode(operand, codes, scales, route)
                    np.testing.assert_array_equal(found, expected)

    def test_every_finite_code_and_scale_beside_16_bits(self):
        routes = [f"--arch sm_90a --schedule tile=64x{columns}" for columns in (32, 128)]
        routes += ["--arch sm_100a"] * (self.device == "sim")
        # Each has all of its type's bits, so none may be lost on the way.
        for wide, dtype, bits, value in [
            ("bf16", "BF16", 0x3F7F, 1 - 2.0**-8),
            ("f16", "F16", 0x3BFF, 1 - 2.0**-11),
        ]:
            for operand, block, first, scale_values in [
                ("e2m1:mx", 32, 30, E8M0[30:230]),
                ("e2m3:mx", 32, 30, E8M0[30:230]),
                ("e3m2:mx", 32, 30, E8M0[30:230]),
                ("e5m2:mx", 32, 50, E8M0[50:230]),
                ("e2m1:nv", 16, 0, VALUES["e4m3"][:127]),
            ]:
                values, rows = VALUES[operand[:4]], np.arange(len(scale_values))[:, None]
                codes = (np.arange(128) + 3 * rows) % len(values)
                codes[~np.isfinite(values[codes])] = 0
                tensors = {
                    "a": (dtype, np.eye(128, dtype=np.uint16) * bits),
                    "b": ("U8", pack(codes, operand[:4])),
                    "b_scale": ("U8", (first + rows).repeat(128 // block, 1).astype(np.uint8)),
                }
                save(self.folder / "in", tensors)
                for route in routes:
                    with self.subTest(wide=wide, operand=operand, route=route):
                        options = f"--out f32 --a {wide} --b {operand} {route}"
                        self.succeeds(f"run in -o out --device {self.device} {options}")
                        found = load_file(self.folder / "out")["d"].T
                        np.testing.assert_array_equal(
                            found, values[codes] * scale_values[rows] * value
                        )

    def test_every_fp6_code_beside_each_mx_element(self):
        """Blackwell reads them as they are. Each sum has one term, so it is exact."""
        random = np.random.default_rng(2)
        routes = ["--arch sm_90a --schedule expand=1,swap=0"]
        routes += ["--arch sm_100a"] * (self.device == "sim")
        for left, right in ("e2m3", "e3m2"), ("e3m2", "e2m3"), ("e2m1", "e2m3"), ("e3m2", "e4m3"):
            a = np.diag(random.integers(len(VALUES[left]), size=K))
            b = (np.arange(K) + np.arange(64)[:, None]) % 64
            scales = [random.integers(100, 150, (len(x), K // 32), np.uint8) for x in (a, b)]
            x, y = (
                VALUES[name][codes] * E8M0[scale].repeat(32, axis=1)
                for name, codes, scale in zip((left, right), (a, b), scales, strict=True)
            )
            tensors = {"a": pack(a, left), "a_scale": scales[0]}
            tensors |= {"b": pack(b, right), "b_scale": scales[1]}
            for route in routes:
                with self.subTest(a=left, b=right, route=route):
                    found = self.multiply(f"--a {left}:mx --b {right}:mx {route}", **tensors)
                    np.testing.assert_array_equal(found, x @ y.T)

    def test_what_fp6_cannot_do_is_refused(self):
        for options, message in [
            ("--k 96", "multiple of 64, because rows are copied in units of 16 bytes; pad"),
            ("--k 128 --mn-major b", "so it must be K-major; quantise the transpose"),
            ("--k 128 --quantize-output mxfp6", "must fill whole bytes; quantise it afterwards"),
        ]:
            self.fails(f"compile --arch sm_90a --a mxfp8 --b mxfp6 --n 128 {options}", message)
        self.fails(
            "compile --arch sm_90a --a bf16 --b e3m2:row --n 128 --k 128",
            "take only mx scales. The nearest pair that does is bf16 x",
        )
        ragged = {"a": np.zeros((1, 50), np.uint8), "a_scale": np.zeros((1, 2), np.uint8)}
        save_file(ragged | {"b": ragged["a"], "b_scale": ragged["a_scale"]}, self.folder / "in")
        self.fails("run in -o out --device sim --a mxfp6 --b mxfp6", "need U8 [rows, 3K/4]")

    def look_up(self, codes, scales, schedule):
        """The identity times MXFP4 weights that become e5m2."""
        return self.multiply(
            f"--arch sm_90a --a e4m3:tensor --b mxfp4 --schedule lookup=1,{schedule}",
            a=np.eye(codes.shape[1], dtype=np.uint8) * ONE,
            a_scale=np.ones(1, np.float32),
            b=pack(codes, "e2m1"),
            b_scale=scales.astype(np.uint8),
        ).T

    def test_looking_up_keeps_every_code_with_every_scale(self):
        random = np.random.default_rng(0)
        # Each warpgroup's rows fit e5m2, or fail to by one step, or are anywhere in the range.
        spans = (106, 132), (105, 132), (106, 133), (10, 240), (0, 240)
        scales = np.concatenate([random.integers(low, high + 1, (64, 8)) for low, high in spans])
        codes = random.integers(16, size=(len(scales), K))
        # Zeros fit with any scale.
        scales[:8, 1], codes[:8, 32:64] = random.integers(255, size=8), [0, 8] * 16
        expected = E2M1[codes] * E8M0[scales].repeat(32, axis=1)
        for schedule in "tile=128x128", "tile=256x16,split=2", "tile=256x64":
            with self.subTest(schedule):
                np.testing.assert_array_equal(self.look_up(codes, scales, schedule), expected)

    def test_a_nan_scale_that_is_looked_up_reaches_its_row_alone(self):
        codes, scales = np.full((4, 128), 2), np.full((4, 4), 127)
        scales[1, 2] = scales[2, 3] = 255
        codes[2, 96:] = 0
        expected = np.array([1, np.nan, np.nan, 1])[:, None].repeat(128, axis=1)
        np.testing.assert_array_equal(self.look_up(codes, scales, "tile=64x128"), expected)

    def test_nan_infinity_and_overflow_reach_their_row_alone(self):
        for operand, block, one, cases in [
            ("e2m1:mx", 32, 127, [(7, 253, np.inf), (15, 254, -np.inf), (0, 255, np.nan)]),
            ("e2m3:mx", 32, 127, [(31, 253, np.inf), (0, 255, np.nan)]),
            ("e3m2:mx", 32, 127, [(63, 251, -np.inf), (0, 255, np.nan)]),
            ("e4m3:mx", 32, 127, [(0x7F, 127, np.nan), (0x7E, 247, np.inf), (0, 255, np.nan)]),
            ("e5m2:mx", 32, 127, [(0xFC, 0, -np.inf), (0x7D, 127, np.nan)]),
            ("e2m1:nv", 16, ONE, [(0, 0x7F, np.nan)]),
        ]:
            rows = len(cases)
            codes, scales = np.zeros((rows + 1, 64), int), np.full((rows + 1, 64 // block), one)
            codes[:rows, 21], scales[:rows, 21 // block], expected = zip(*cases, strict=True)
            for route in self.routes():
                with self.subTest(operand=operand, route=route):
                    found = self.decode(operand, codes, scales, route)
                    np.testing.assert_array_equal(found[:rows, 21], expected)
                    np.testing.assert_array_equal(found[rows], 0)

    def test_a_sum_must_fit_f32_before_the_other_scale_undoes_it(self):
        # 128 products of e5m2's largest value, 57344, sum to 2^38.6.
        for scaling, k, exponent, fits in [
            ("row", 128, 89, True),
            ("row", 128, 90, False),
            ("row", 256, 89, False),
            ("1x128", 256, 89, True),
            ("1x128", 256, 90, False),
        ]:
            codes = np.full((1, k), 0x7B, np.uint8)
            a_scale = np.full((1, k // 32), 127 + exponent, np.uint8)
            b_scale = np.full((1, 1 if scaling == "row" else 2), 2.0**-exponent, np.float32)
            for route in self.routes():
                with self.subTest(scaling=scaling, k=k, exponent=exponent, route=route):
                    options = f"--a e5m2:mx --b e5m2:{scaling} {route}"
                    d = self.multiply(options, a=codes, a_scale=a_scale, b=codes, b_scale=b_scale)
                    self.assertEqual(d.item(), 57344**2 * k if fits else np.inf)

    def test_mn_major_operands_are_their_bytes_transposed(self):
        random = np.random.default_rng(1)
        a, b = random.integers(16, size=(48, 96)), random.choice([0x30, ONE, 0xC4], (32, 96))
        a_scale = random.integers(125, 130, size=(48, 3), dtype=np.uint8)
        expected = E2M1[a] * E8M0[a_scale].repeat(32, axis=1) @ VALUES["e4m3"][b].T
        tensors = {"a": pack(a, "e2m1").T, "a_scale": a_scale, "b": pack(b, "e4m3").T}
        tensors["b_scale"] = np.ones(32, np.float32)
        for route in self.routes():
            found = self.multiply(f"--a mxfp4 --b e4m3:row --mn-major both {route}", **tensors)
            np.testing.assert_array_equal(found, expected)
        self.fails("run in -o out --a mxfp4 --b e4m3:row --mn-major c", "expected a, b or both")


class Folding(CommandTest):
    """MXFP4 as FP8. Row 0 of A is a probe: only the fallback's f32 sums keep its small term."""

    multiply = Decoding.multiply

    def fold(self, codes, scales, side):
        """Returns the decoded rows, and whether the folded kernel computed them."""
        k = codes.shape[1]
        probe, probe_scales = np.zeros((1, k)), np.full((1, k // 32), 127)
        probe[0, [0, 32]], probe_scales[0, 1] = 2, 127 - 20
        data = np.vstack([probe, codes]), np.vstack([probe_scales, scales])
        picks = 2 * np.vstack([np.ones((1, k)), np.eye(k)]), np.full((k + 1, k // 32), 127)
        tensors = {}
        for name, (elements, exponents) in zip(side, (data, picks), strict=True):
            tensors |= {name: pack(elements, "e2m1"), f"{name}_scale": exponents.astype(np.uint8)}
        d = self.multiply("--a mxfp4 --b mxfp4 --arch sm_90a --schedule fold=1", **tensors)
        d = d if side == "ab" else d.T
        self.assertIn(d[0, 0], (1, 1 + 2.0**-20))
        return d[1:, 1:], d[0, 0] == 1

    def check(self, codes, scales, folds):
        expected = E2M1[codes] * E8M0[scales].repeat(32, axis=1)
        expected[np.isnan(expected).any(axis=1)] = np.nan
        for side in ("ab", "ba"):
            with self.subTest(side=side, scales=scales[-1]):
                found, folded = self.fold(codes, scales, side)
                np.testing.assert_array_equal(found, expected)
                self.assertEqual(folded, folds)

    def test_every_code_at_every_distance_from_the_rows_largest_scale(self):
        rows = [(top, top - below, top) for top in (91, 127, 163) for below in range(27)]
        codes = np.random.default_rng(1).permuted(np.tile(np.arange(16), (len(rows), 6)), axis=1)
        self.check(codes, np.array(rows), folds=True)

    def test_zeros_fold_under_any_small_scale(self):
        codes = np.array([[5] * 32 + [0, 8] * 16, [0] * 64])
        self.check(codes, np.array([[130, 0], [0, 0]]), folds=True)

    def test_one_row_that_would_not_be_exact_falls_back(self):
        codes = np.ones((150, 64), int)
        for last in ((127, 100), (164, 164), (64, 64), (127, 255)):
            scales = np.full((150, 2), 127)
            scales[-1] = last
            self.check(codes, scales, folds=False)
