"""Grouped products, gates and quantised outputs in each command, against NumPy."""

import itertools
import json
import re

import numpy as np
import quantize_reference as reference
from checkpoint_reference import save
from safetensors import deserialize
from support import MOCK, CommandTest

G, M, N, K = 3, 20, 32, 64
ROWWISE = "--a e4m3:row --b e4m3:row"
DTYPES = {"uint8": "U8", "int32": "I32", "int64": "I64", "float32": "F32"}


def ends(*values):
    return np.array(values, np.int32)


class GroupTest(CommandTest):
    """The values are few and short, so that every product is exact."""

    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(1)
        self.tensors = {}

    def operand(self, name, *shape, scales=None):
        """Stores an operand with rowwise scales, and returns its values."""
        values = self.random.choice([0, 0.5, 1, 2, -1, -1.5], shape)
        scale = self.random.choice([0.25, 0.5, 0.75], scales or (*shape[:-1], 1))
        self.tensors[name] = reference.encode("e4m3", values)[0]
        self.tensors[f"{name}_scale"] = scale.astype(np.float32)
        return values * scale

    def line(self, options="", **changes):
        tensors = {name: x for name, x in (self.tensors | changes).items() if x is not None}
        save(self.folder / "in", {name: (DTYPES[x.dtype.name], x) for name, x in tensors.items()})
        out = "" if "--quantize-output" in options else "--out f32"
        return f"run in -o out --device {self.device} --arch sm_90a {ROWWISE} {out} {options}"

    def outputs(self, options="", **changes):
        self.succeeds(self.line(options, **changes))
        return {
            name: np.frombuffer(x["data"], "f4" if x["dtype"] == "F32" else "u1").reshape(
                x["shape"]
            )
            for name, x in deserialize((self.folder / "out").read_bytes())
        }

    def assert_gives(self, expected, options="", **changes):
        found = self.outputs(options, **changes)["d"]
        np.testing.assert_array_equal(found, expected.astype(np.float32), strict=True)

    @staticmethod
    def by_rows(products, ids):
        """Each row from the product of its group, or zeros."""
        return np.array([products[id, row] * (id >= 0) for row, id in enumerate(ids)])


class Run(GroupTest):
    def test_cut_rows(self):
        a, b = self.operand("a", M, K), self.operand("b", G, N, K)
        bias = self.random.integers(9, size=(G, N)).astype(np.float32)
        products = a @ b.swapaxes(1, 2) + bias[:, None]
        expected = self.by_rows(products, np.repeat([0, 2, -1], [1, 16, 3]))
        self.assert_gives(expected, bias=bias, offsets=ends(1, 1, 17))
        ids = np.repeat(ends(2, -1, 0), [5, 2, 13])
        self.assert_gives(self.by_rows(products, ids), "--grouping row_ids", bias=bias, offsets=ids)

    def test_cut_columns(self):
        a, b = self.operand("a", G, M, K), self.operand("b", N, K)
        expected = self.by_rows(b @ a.swapaxes(1, 2), np.repeat([1, 2, -1], [9, 20, 3]))
        self.assert_gives(expected.T, offsets=ends(0, 9, 29))

    def test_cut_k(self):
        a, b = self.operand("a", M, K, scales=(G, M, 1)), self.operand("b", N, K, scales=(G, N, 1))
        bounds = enumerate(itertools.pairwise([0, 16, 16, 48]))
        expected = np.array([a[g, :, i:j] @ b[g, :, i:j].T for g, (i, j) in bounds])
        self.assert_gives(expected, offsets=ends(16, 16, 48))
        self.fails(self.line(offsets=ends(16, 24, 48)), "offsets[1] is 24, but with these operands")
        line = self.line(offsets=ends(16, 16, 48), a=a[0].astype(np.float32), a_scale=None)
        self.fails(line, "each group needs e4m3:row scales of its own")

    def test_stacks(self):
        products = self.operand("a", G, M, K) @ self.operand("b", G, N, K).swapaxes(1, 2)
        self.assert_gives(products)
        counts = ends(M, 0, 7)
        in_use = np.arange(M)[:, None] < counts[:, None, None]
        self.assert_gives(products * in_use, offsets=counts)
        self.fails(self.line(offsets=ends(1, M + 1, 0)), "is 21, but must be from 0 to M = 20")

    def test_no_rows_or_no_k(self):
        self.operand("a", 0, K), self.operand("b", G, N, K)
        self.assert_gives(np.zeros((0, N)), offsets=ends(0, 0, 0))
        self.operand("a", M, 0, scales=(G, M, 1)), self.operand("b", N, 0, scales=(G, N, 1))
        self.assert_gives(np.zeros((G, M, N)), offsets=ends(0, 0, 0))

    def test_gate(self):
        product = (self.operand("a", M, K) @ self.operand("b", N, K).T).astype(float)
        options = "--activation silu --gate-limit 3 --gate-slope 1.702 --gate-offset 1 --gate"
        for layout, g, u in [
            ("halves", product[:, : N // 2], product[:, N // 2 :]),
            ("interleaved", product[:, ::2], product[:, 1::2]),
        ]:
            g = np.minimum(g, 3)
            expected = g / (1 + np.exp(-1.702 * g)) * (np.clip(u, -3, 3) + 1)
            np.testing.assert_allclose(self.outputs(f"{options} {layout}")["d"], expected, 0, 1e-4)

    def test_a_quantised_output_has_the_quantisers_bytes(self):
        product = self.operand("a", M, K) @ self.operand("b", 128, K).T
        for kind in "e4m3:1x128", "e2m1:mx", "e2m1:nv":
            stored, _ = reference.quantize(product, kind, "rceil")
            found = self.outputs(
                f"--quantize-output {kind}", d_global_scale=stored.pop("_global_scale", None)
            )
            self.assertEqual(len(found), len(stored))
            for suffix, expected in stored.items():
                np.testing.assert_array_equal(found[f"d{suffix}"], expected, kind + suffix)

    def test_refuses_offsets_and_shapes_that_make_no_sense(self):
        self.operand("a", M, K), self.operand("b", G, N, K)
        self.tensors["offsets"] = ends(1, 2, 3)
        one, ids = np.ones(1, np.float32), np.repeat(ends(0, 1, 0, 3), 5)
        for options, changes, message in [
            ("", {"offsets": ends(5, 4, 9)}, "offsets[1] is 4, but the one before is 5"),
            ("", {"offsets": ends(5, 6, 21)}, "offsets[2] is 21, but must be from 0 to M = 20"),
            ("", {"offsets": ends(-1, 6, 7)}, "offsets[0] is -1"),
            ("", {"offsets": ends(1, 2)}, "a value for each of the 3 groups"),
            ("", {"offsets": np.array([1, 2, 3])}, "offsets is I64 [3], but must be an I32"),
            ("", {"offsets": None}, "one stack beside a matrix needs offsets"),
            ("", {"b_scale": np.ones((N, G), np.float32)}, "operand are [3, 32, 1]"),
            ("", {"bias": np.ones(N, np.float32)}, "F32 [3, 1, 32]"),
            ("", {"b_global_scale": one}, "for each group: [3, 1, 1] or [3, 32, 1]"),
            ("", {"d_global_scale": one}, "d is not quantised"),
            ("", {"a": np.zeros((2, M, K), np.uint8)}, "the same number of groups"),
            ("--groups 4", {}, "--groups is 4, but the tensors have 3"),
            ("--grouping none", {}, "--grouping none needs a [M, K], b [N, K] and no offsets"),
            ("--grouping row_ids", {"offsets": ids}, "offsets[10] is 0, but that group has ended"),
            ("--grouping row_ids", {"offsets": ids[::-1].copy()}, "a group from 0 to 2, or -1"),
        ]:
            self.fails(self.line(options, **changes), message)


class Compile(GroupTest):
    def export(self, options):
        line = f"compile --arch sm_90a {ROWWISE} --m {M} --n {N} --k {K} --emit kernel -o k.smmx"
        self.succeeds(f"{line} {options}")

    def test_a_grouped_kernel_is_exported(self):
        self.export(f"--out f32 --grouping rows --groups {G}")
        products = self.operand("a", M, K) @ self.operand("b", G, N, K).swapaxes(1, 2)
        for sizes in [3, 0, 17], [10, 9, 1]:
            expected = self.by_rows(products, np.repeat([0, 1, 2], sizes))
            self.assert_gives(expected, "--kernel k.smmx", offsets=ends(*np.cumsum(sizes)))
        self.operand("b", 2, N, K)
        self.fails(self.line("--kernel k.smmx", offsets=ends(1, 2)), "but the problem is")

    def test_a_gated_kernel_is_exported(self):
        options = "--activation relu --gate interleaved --gate-limit 4 --quantize-output nvfp4"
        self.export(options.replace("--gate-limit 4", "--gate-limit 5"))
        product = self.operand("a", M, K) @ self.operand("b", N, K).T
        self.fails(self.line(f"{options} --kernel k.smmx"), "but the problem is")
        self.export(options)
        gated = np.clip(product[:, ::2], 0, 4) * np.clip(product[:, 1::2], -4, 4)
        stored, _ = reference.quantize(gated, "e2m1:nv", two_levels=False)
        found = self.outputs(f"{options} --kernel k.smmx")
        np.testing.assert_array_equal(found["d"], stored[""])
        np.testing.assert_array_equal(found["d_scale"], stored["_scale"])

    def test_refusals_give_their_reasons(self):
        fp8, cut = f"{ROWWISE} --n 256", f"{ROWWISE} --n 256 --groups 2 --grouping"
        for options, message in [
            (f"{fp8} --groups 2", "2 groups, but no grouping"),
            (f"{fp8} --grouping rows", "0 groups, but there must be from 1 to 4096"),
            (f"{fp8} --grouping rows --groups 4097", "from 1 to 4096"),
            (f"{fp8} --grouping ragged", "--grouping: "),
            (f"{cut} rows --mn-major a", "an MN-major A"),
            (f"{cut} columns --mn-major b", "an MN-major B"),
            (f"{cut} k --bias f32", "a bias, C, an activation or a function"),
            (f"{cut} k --c f32", "a bias, C, an activation or a function"),
            (f"{cut} k --activation relu", "a bias, C, an activation or a function"),
            (f"{cut} k --gate halves", "a gate or a quantised output"),
            (f"{cut} columns --quantize-output mxfp8", "a gate or a quantised output"),
            (
                "--a mxfp8 --b mxfp8 --n 8 --grouping k --groups 2 --scale-layout swizzled",
                "swizzled",
            ),
            (f"{ROWWISE} --n 24 --gate halves", "a gate needs a multiple of 16"),
            (f"{fp8} --gate halves --c f32", "a gate does not go with C"),
            (f"{fp8} --gate halves --mn-major b", "an MN-major B"),
            (f"{fp8} --gate halves --gate-limit 0", "a positive limit"),
            (f"{fp8} --gate halves --gate-slope 0", "slope that is not 0"),
            (f"{fp8} --gate none --gate-offset 1", "but no layout"),
            (f"{fp8} --gate-limit 7", "requires --gate"),
            (f"{fp8} --quantize-output e4m3:row", "an epilogue sees only one tile"),
            (f"{fp8} --quantize-output mxfp8 --c f32", "does not go with C"),
            (f"{fp8} --quantize-output mxfp8 --result-scale", "a result scale"),
            (f"{fp8} --quantize-output mxfp8 --out f32", "both give D's type"),
            (f"{fp8} --quantize-output mxfp8 --out-global-scale", "only nv has one"),
            (f"{fp8} --out-global-scale", "needs --quantize-output nvfp4"),
            (
                f"{ROWWISE} --n 128 --gate halves --quantize-output e4m3:1x128",
                "whole blocks of 128",
            ),
            ("--a bf16 --b mxfp4 --n 256 --quantize-output mxfp8", "a 16-bit A"),
        ]:
            self.fails(f"compile --arch sm_90a --k 128 {options}", message)


class OnAGpu(CommandTest):
    """Behind the mock driver, whose launches take 100 us each."""

    def setUp(self):
        super().setUp()
        self.env |= {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")}

    def test_a_failed_check_prints_the_line_that_repeats_it(self):
        self.env["MOCK_CUDA_TROUBLE"] = "fault"
        line = "check --device gpu --cases 1 --m 20 --k 64 --schedule cluster=2x1,split=1"
        line += f" {ROWWISE} --grouping batched --gate halves --gate-slope 1.702"
        report = self.fails(line, "1 of 1 cases failed").stdout
        case, again = re.search(r"FAIL (0: .*)\n.*\n  again: scalemm (.*)", report).groups()
        del self.env["MOCK_CUDA_TROUBLE"]
        self.assertIn(f"ok   {case};", self.succeeds(again + " --verbose").stdout)

    def test_bench_needs_no_peer(self):
        (self.folder / "s.csv").write_text("m,n,k,g\n9,64,128,3\n2,64,128,\n")
        line = f"bench {ROWWISE} --shapes s.csv --groups 5 --rounds 1"
        options = "--grouping routed --gate halves --quantize-output mxfp8 --schedule stages=2"
        table = self.succeeds(f"{line} {options} --json -o out.json").stdout
        self.assertIn("custom G=3", table)
        report = json.loads((self.folder / "out.json").read_text())
        form = [report[key] for key in ("grouping", "gate", "quantized_output", "cublaslt")]
        self.assertEqual(form, ["routed", "halves", "e4m3:mx", ""])
        self.assertEqual([result["g"] for result in report["results"]], [3, 5])
        for result in report["results"]:
            default, asked, floor = result["timings"]
            self.assertEqual([round(x["us"]) for x in (default, asked, floor)], [100] * 3)
            self.assertTrue(0 < asked["worst_error"] <= 1)
        self.assertIn("but no grouping", self.fails(f"{line} --no-peer", "gave no time").stdout)

    def test_bench_takes_every_grouping(self):
        for grouping in "rows", "columns", "k", "batched", "masked", "row_ids":
            line = f"bench {ROWWISE} --m 9 --n 16 --k 64 --groups 2 --rounds 1 --json"
            (result,) = json.loads(self.succeeds(f"{line} --grouping {grouping}").stdout)["results"]
            self.assertTrue(0 < result["timings"][0]["worst_error"] <= 1, grouping)

    def test_a_grouped_layer_is_warmed_but_not_tuned(self):
        options = f"{ROWWISE} --n 16 --k 16 --grouping rows --groups 2"
        self.fails(f"tune {options}", "only single products are tuned")
        self.succeeds(f"cache warm {options}")
        warmed = self.succeeds("cache list").stdout
        self.succeeds(f"bench {options} --m 3 --rounds 1")
        self.assertCountEqual(self.succeeds("cache list").stdout.splitlines(), warmed.splitlines())

    def test_a_tile_leaves_registers_to_quantise_its_output(self):
        line = "compile --arch sm_90a --n 512 --k 640 --quantize-output nvfp4 --explain"
        decoded, gate = "--a mxfp8 --b nvfp4", "--gate halves --activation silu"
        for problem, fits, spills in [
            (decoded, "256x96", "256x128"),
            (f"{decoded} {gate}", "128x192", "128x224"),
            (f"{ROWWISE} --fast-accum {gate}", "192x160", "192x192"),
        ]:
            asked = f"{line} {problem} --schedule split=1,expand=0,offload=0,pingpong=0,tile="
            self.assertIn(", 0 bytes spilled", self.succeeds(asked + fits).stdout)
            self.fails(asked + spills, "do not fit in registers")
