"""`scalemm run`, against NumPy and the safetensors package."""

import numpy as np
from checkpoint_reference import save, state
from safetensors.numpy import load_file, save_file
from support import CommandTest

M, N, K = 5, 24, 256
ROWWISE = "--a e4m3:row --b e4m3:row"
E4M3 = {0x00: 0, 0x30: 0.5, 0x38: 1, 0x40: 2, 0xB8: -1, 0xC4: -3}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


class Run(CommandTest):
    """The values are few and short, so that every result is exact."""

    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(1)
        a, b = (self.random.choice(list(E4M3), (rows, K)).astype(np.uint8) for rows in (M, N))
        decode = np.vectorize(E4M3.get, otypes=[float])
        self.tensors = {"a": a, "a_scale": self.scales(M), "b": b, "b_scale": self.scales(N)}
        self.product = decode(a) @ decode(b).T
        self.scaled = self.product * np.outer(self.tensors["a_scale"], self.tensors["b_scale"])

    def scales(self, *shape):
        return self.random.choice([0.25, 0.75, 1.5], shape).astype(np.float32)

    def command(self, options, changes):
        tensors = {name: t for name, t in (self.tensors | changes).items() if t is not None}
        save_file(tensors, self.folder / "in", metadata={"format": "np"})
        return f"run in -o out --device sim --out f32 {options}"

    def result(self, options, **changes):
        self.succeeds(self.command(options, changes))
        return load_file(self.folder / "out")["d"]

    def test_rowwise_scales_in_any_orientation_and_width(self):
        for arch, shape, dtype in [("90", (1, N), np.float32), ("100", (N, 1), np.float16)]:
            b_scale = self.tensors["b_scale"].reshape(shape).astype(dtype)
            d = self.result(f"{ROWWISE} --arch sm_{arch}", b_scale=b_scale)
            np.testing.assert_array_equal(d, self.scaled)

    def test_epilogue(self):
        bias, c = self.scales(N).astype(np.float16), self.scales(M, N)
        d = self.result(f"{ROWWISE} --alpha -0.5 --beta 2", bias=bias, c=c)
        np.testing.assert_array_equal(d, -0.5 * self.scaled + 2 * c + bias)
        d = self.result(f"{ROWWISE} --beta 0", c=c * np.nan)
        np.testing.assert_array_equal(d, self.scaled)

    def test_block_scales_are_not_rounded_to_powers_of_two(self):
        ones = np.full((128, 128), 0x38, np.uint8)
        a_scale, b_scale = np.full((128, 1), 0.75, np.float32), np.array(0.75, np.float32)
        d = self.result(
            "--a e4m3:1x128 --b e4m3:128x128", a=ones, b=ones, a_scale=a_scale, b_scale=b_scale
        )
        np.testing.assert_array_equal(d, np.full((128, 128), 72))

    def test_nvfp4_with_one_global_scale(self):
        changes, real = {"b_global_scale": np.array([0.375], np.float32)}, []
        for name, rows in ("a", M), ("b", N):
            codes = self.random.integers(16, size=(rows, K), dtype=np.uint8)
            scales = self.random.choice([0x30, 0x38, 0x40], (rows, K // 16)).astype(np.uint8)
            changes |= {name: codes[:, ::2] | codes[:, 1::2] << 4, f"{name}_scale": scales}
            real.append(E2M1[codes] * (2.0 ** (scales / 8 - 7)).repeat(16, axis=1))
        d = self.result("--a nvfp4 --b nvfp4", **changes)
        np.testing.assert_array_equal(d, 0.375 * real[0] @ real[1].T)
        line = self.command("--a nvfp4 --b nvfp4 --scale-layout swizzled", changes)
        self.fails(line, "take 2048 bytes; try --scale-layout plain")

    def test_empty_operands(self):
        nothing, no_scales = np.zeros((0, K), np.uint8), self.scales(0)
        self.assertEqual(self.result(ROWWISE, a=nothing, a_scale=no_scales).shape, (0, N))
        self.assertEqual(self.result(ROWWISE, b=nothing, b_scale=no_scales).shape, (M, 0))

    def test_with_no_k_the_result_is_the_bias(self):
        bias, b = self.scales(N), np.zeros((N, 0), np.uint8)
        wide = {"a": self.scales(M, 0), "a_scale": None}
        for options, changes in [
            (ROWWISE, {"a": np.zeros((M, 0), np.uint8)}),
            (ROWWISE, wide),
            ("--a nvfp4 --b nvfp4 --scale-layout swizzled", wide | {"b_scale": b}),
        ]:
            d = self.result(options, b=b, bias=bias, **changes)
            np.testing.assert_array_equal(d, np.tile(bias, (M, 1)))

    def test_warns_of_an_operands_tensor_that_is_not_read(self):
        done = self.succeeds(self.command(ROWWISE, {"b_scale_2": self.scales(1)}))
        self.assertIn("warning: 'b_scale_2' is not read", done.stderr)

    def test_the_output_may_replace_the_input(self):
        self.succeeds(self.command(ROWWISE, {}).replace("-o out", "-o in"))
        np.testing.assert_array_equal(load_file(self.folder / "in")["d"], self.scaled)

    def test_auto_says_what_it_took(self):
        line = self.command(ROWWISE, {}).replace("--device sim", "")
        self.assertIn("running on ", self.succeeds(line).stderr)

    def test_refuses_contradictions_and_keeps_the_output(self):
        (self.folder / "out").write_text("precious")
        for options, changes, message in [
            ("", {"c": self.scales(M, N)}, "a tensor c but no --beta"),
            ("--beta 1", {}, "no tensor c"),
            ("--beta 1", {"c": self.scales(N, M)}, "c is F32 [24, 5], but must be"),
            ("", {"bias": self.scales(M)}, "bias is F32 [5]"),
            ("", {"b_scale": None}, "no tensor b_scale"),
            ("", {"a_scale": self.scales(M, 2)}, "row scales of a 5 x 256 operand are [5, 1]"),
            ("", {"a_scale": np.ones(M)}, "a_scale is F64 [5], but must be F32"),
            ("", {"a": self.scales(M, K)}, "e4m3 elements need F8_E4M3"),
            ("", {"b": self.scales(N, K)}, "`scalemm quantize --include b --to e4m3:row`"),
            ("", {"b": self.tensors["b"].T.copy()}, "[M, K] and [N, K]"),
            ("", {"a_global_scale": self.scales(1)}, "only nv has one"),
            ("--scale-layout swizzled", {}, "only mx and nv"),
            ("--alpha 1e99", {}, "within f32's range"),
        ]:
            self.fails(self.command(f"{ROWWISE} {options}", changes), message)
        self.assertEqual((self.folder / "out").read_text(), "precious")


class Recipes(CommandTest):
    """Shapes alone would allow each of these readings."""

    def make(self, kind, rows=32, k=32, swizzled=False):
        x = np.random.default_rng(1).standard_normal((2, rows, k))
        (a, self.a), (b, self.b) = (state(n, x[i], kind, swizzled) for i, n in enumerate("ab"))
        return a | b

    def line(self, tensors, kind, options="", metadata=None):
        save(self.folder / "in", {name: t for name, t in tensors.items() if t}, metadata)
        return f"run in -o out --device sim --out f32 --a {kind} --b {kind} {options}"

    def assert_gives(self, line, expected):
        done = self.succeeds(line)
        np.testing.assert_allclose(load_file(self.folder / "out")["d"], expected, 0, 1e-4)
        return done.stderr

    def test_refuses_other_values(self):
        swizzled, nv = "--scale-layout swizzled", self.make("e2m1:nv")
        for tensors, kind, options, message in [
            (self.make("e2m1:mx", k=128, swizzled=True), "mxfp8", swizzled, "give --a e2m1:mx"),
            (self.make("e2m1:mx", swizzled=True), "nvfp4", swizzled, "give --a e2m1:mx"),
            (self.make("e4m3:mx", 128, 128), "mxfp8", swizzled, "give --scale-layout plain"),
            (self.make("e4m3:row", 2, 256), "e4m3:128x128", "", "give --a e4m3:row"),
            (self.make("e4m3:row"), "e4m3:row", "--mn-major b", "b was quantised K-major"),
            (nv | {"a_global_scale": None, "b_global_scale": None}, "nvfp4", "", "there is no a_"),
        ]:
            self.fails(self.line(tensors, kind, options), message)
        self.fails(self.line(nv, "nvfp4", "", {"scalemm.format": "2"}), "use a newer scalemm")

    def test_takes_the_same_values(self):
        line = self.line(self.make("e4m3:row"), "e4m3:1x128")
        self.assertEqual(self.assert_gives(line, self.a @ self.b.T), "")
        line = self.line(self.make("e4m3:tensor"), "e4m3:tensor", "--mn-major b")
        self.assertEqual(self.assert_gives(line, self.a @ self.b), "")

    def test_warns_of_tensors_that_were_rearranged(self):
        tensors = self.make("e4m3:row", rows=16)
        tensors["b"] = "F8_E4M3", tensors["b"][1].T
        line = self.line(tensors, "e4m3:row", "--mn-major b")
        self.assertIn("does not fit b's recipe", self.assert_gives(line, self.a @ self.b.T))
        tensors = self.make("e2m1:nv")
        line = self.line(tensors, "nvfp4", f"--alpha {float(tensors.pop('b_global_scale')[1])}")
        self.assertIn("--alpha must include it", self.assert_gives(line, self.a @ self.b.T))
        tensors = self.make("e2m1:nv")
        both = tensors["a_global_scale"][1] * tensors.pop("b_global_scale")[1]
        line = self.line(tensors | {"a_global_scale": ("F32", np.asarray(both))}, "nvfp4")
        self.assertIn("a_global_scale must include it", self.assert_gives(line, self.a @ self.b.T))
