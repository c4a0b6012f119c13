"""`scalemm quantize`, against NumPy and the safetensors package."""

import json
import os
import pty
import resource
import signal
import struct
import subprocess

import numpy as np
import quantize_reference as reference
import safetensors
from safetensors.numpy import load_file
from support import BUILD, MOCK, CommandTest

F32_KINDS = [f"{e}:{s}" for s in ("tensor", "row", "1x128", "128x128") for e in ("e4m3", "e5m2")]
MX_KINDS = ["e4m3:mx", "e5m2:mx", "e2m3:mx", "e3m2:mx", "e2m1:mx"]
KINDS = [*F32_KINDS, *MX_KINDS, "e2m1:nv"]
ROUNDINGS = ["floor", "ceil", "even", "rceil"]
# A kind, its options and the same for the reference.
RECIPES = [
    *((kind, "", {}) for kind in KINDS),
    *((kind, f"--rounding {r}", {"rounding": r}) for kind in MX_KINDS for r in ROUNDINGS[1:]),
    ("e2m1:nv", "--no-global-scale", {"two_levels": False}),
]
DTYPES = {"float16": "F16", "float32": "F32", "float64": "F64", "int64": "I64", "uint8": "U8"}
# NumPy has no bf16, so its bits stand in for it.
DTYPES["uint16"] = "BF16"


def bf16(x):
    return (x.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def widen(x):
    return (x.astype(np.uint32) << 16).view(np.float32) if x.dtype == np.uint16 else x


class QuantizeTest(CommandTest):
    device = "--device host"

    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(1)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def save(self, tensors, metadata=None):
        """Leaves the data unaligned."""
        header, data = {"__metadata__": metadata}, b""
        for name, x in tensors.items():
            offsets = [len(data), len(data) + x.nbytes]
            header[name] = dict(dtype=DTYPES[x.dtype.name], shape=x.shape, data_offsets=offsets)
            data += x.tobytes()
        text = json.dumps(header).encode()
        text += b" " * (1 - len(text) % 2)
        (self.folder / "in").write_bytes(struct.pack("<Q", len(text)) + text + data)

    def quantize(self, options, *words):
        self.done = self.succeeds(f"quantize in -o out {self.device} {options}", *words)
        return dict(safetensors.deserialize((self.folder / "out").read_bytes()))

    def metadata(self):
        with safetensors.safe_open(self.folder / "out", "np") as file:
            return file.metadata()

    def sqnr(self):
        rows = (line.split(maxsplit=3) for line in self.done.stdout.splitlines()[1:-1])
        return {row[3]: row[0] for row in rows}

    def assert_holds(self, tensor, expected):
        self.assertEqual(tuple(tensor["shape"]), expected.shape)
        found = np.frombuffer(tensor["data"], np.uint8)
        np.testing.assert_array_equal(found, np.frombuffer(expected.tobytes(), np.uint8))


class Numerics(QuantizeTest):
    def compare(self, tensors, recipes, layout=""):
        """Checks every byte, and the reported SQNR."""
        self.save(tensors)
        for kind, options, arguments in recipes:
            out, count = self.quantize(f"--to {kind} {options} {layout}"), 0
            for name, x in tensors.items():
                with self.subTest(kind=kind, options=options, tensor=name):
                    x = widen(x).T if "--transpose" in layout else widen(x)
                    stored, real = reference.quantize(x, kind, **arguments)
                    if "swizzled" in layout:
                        stored["_scale"] = reference.swizzle(stored["_scale"])
                    count += len(stored)
                    for suffix, expected in stored.items():
                        self.assert_holds(out[name + suffix], expected)
                    if not np.isfinite(x).all():
                        self.assertEqual(self.sqnr()[name], "nan")
                        self.assertIn(f"{name} holds NaN or Inf", self.done.stderr)
                    elif noise := np.sum((x - np.nan_to_num(real)) ** 2):
                        sqnr = 10 * np.log10(np.sum(x.astype(float) ** 2) / noise)
                        self.assertAlmostEqual(float(self.sqnr()[name]), sqnr, delta=0.006)
                    else:
                        self.assertEqual(self.sqnr()[name], "exact")
            self.assertEqual(len(out), count)

    def test_random_data_of_each_type(self):
        x = self.normal(131, 160) * 2.0 ** self.random.integers(-20, 12, (131, 1))
        tensors = {"bf16": bf16(x), "f16": x.astype(np.float16), "f32": x.astype(np.float32)}
        self.compare(tensors, RECIPES)

    def test_every_finite_16_bit_value(self):
        codes = np.arange(2**16).astype(np.uint16)
        tensors = {"bf16": codes, "f16": codes.view(np.float16)}
        self.compare(
            {name: x[np.isfinite(widen(x))].reshape(-1, 32) for name, x in tensors.items()},
            [recipe for recipe in RECIPES if "128" not in recipe[0]],
        )

    def test_zeros_extremes_nan_and_inf(self):
        tensors = {name: self.normal(3, 64) for name in ("zero_row", "nan", "inf")}
        tensors["zero_row"][1] = 0
        tensors["nan"][1, 5], tensors["inf"][1, 40] = -np.nan, -np.inf
        tensors["f16_inf"] = tensors["inf"].astype(np.float16)
        tensors["zeros"] = np.zeros((3, 64), np.float32)
        tensors["huge"] = np.full((1, 32), np.finfo(np.float32).max)
        for exponent in -147, -135, -118:
            tensors[f"tiny{exponent}"] = np.ldexp(tensors["zero_row"], exponent)
        self.compare(tensors, RECIPES)

    def test_transposed_and_swizzled(self):
        tensors = {"x": bf16(self.normal(224, 201)), "y": self.normal(32, 1)}
        self.compare(tensors, RECIPES[: len(KINDS)], "--transpose")
        narrow = RECIPES[len(F32_KINDS) : len(KINDS)]
        self.compare(tensors, narrow, "--transpose --scale-layout swizzled")

    def test_zeros_stay_zeros_with_finite_scales(self):
        self.save({"x": np.zeros((2, 32), np.float16)})
        for kind in KINDS:
            out = self.quantize(f"--to {kind}")
            self.assertFalse(any(out["x"]["data"]))
            if kind in F32_KINDS:
                self.assertTrue(np.isfinite(np.frombuffer(out["x_scale"]["data"], "f")).all())
            else:
                self.assertEqual(set(out["x_scale"]["data"]), {0 if kind in MX_KINDS else 0x08})
        self.assert_holds(out["x_global_scale"], np.array(1, np.float32))

    def test_worked_values(self):
        x = np.zeros((5, 32), np.float32)
        x[:, 0] = 448, 480, 500, np.inf, np.nan
        self.save({"x": x})
        for rounding, scales in zip(
            ROUNDINGS, ["7f7f7f", "808080", "7f7f80", "7f8080"], strict=True
        ):
            out = self.quantize(f"--to mxfp8 --rounding {rounding}")
            self.assertEqual(out["x_scale"]["data"].hex(), scales + "ffff")
            self.assertEqual(set(out["x"]["data"][96:]), {0x7F})
        out = self.quantize("--to nvfp4 --no-global-scale")
        self.assertEqual(out["x_scale"]["data"][6:].hex(), "7e087f08")

        x = np.zeros((200, 7 * 32), np.float32)
        for row, column in (1, 0), (32, 0), (0, 4), (161, 6):
            x[row, 32 * column : 32 * column + 2] = 6, -0.5
        self.save({"x": x})
        out = self.quantize("--to mxfp4 --scale-layout swizzled")
        scales = np.frombuffer(out["x_scale"]["data"], np.uint8)
        self.assertEqual(np.flatnonzero(scales).tolist(), [4, 16, 512, 1558])
        self.assertEqual(out["x"]["data"][112], 0x97)

        # The codes 0x1F, 0x21, 0x08 and 0x36.
        self.save({"x": np.array([[7.5, -0.125, 1, -3.5] * 8], np.float32)})
        self.assertEqual(self.quantize("--to mxfp6")["x"]["data"].hex(), "5f88d8" * 8)

    def test_results_feed_run(self):
        for kind, k, layout in [
            ("e5m2:tensor", 48, ""),
            ("e4m3:row", 48, ""),
            ("e4m3:1x128", 144, ""),
            ("e4m3:128x128", 144, ""),
            ("e4m3:mx", 160, "--scale-layout swizzled"),
            ("e2m3:mx", 192, ""),
            ("e3m2:mx", 128, "--scale-layout swizzled"),
            ("e2m1:mx", 160, ""),
            ("e2m1:nv", 160, "--scale-layout swizzled"),
        ]:
            a, b = self.normal(5, k), self.normal(136, k)
            self.save({"a": a, "b": b})
            self.quantize(f"--to {kind} {layout}")
            self.succeeds(f"run out -o d --device sim --out f32 --a {kind} --b {kind} {layout}")
            d = load_file(self.folder / "d")["d"]
            product = reference.quantize(a, kind)[1] @ reference.quantize(b, kind)[1].T
            np.testing.assert_allclose(d, product, rtol=0, atol=1e-4, err_msg=kind)
            exact = a.astype(float) @ b.astype(float).T
            self.assertLess(np.linalg.norm(d - exact), 0.2 * np.linalg.norm(exact), kind)


class Kernels(Numerics):
    """The kernels meet the same reference. `check --quantize` covers the other targets."""

    device = "--device sim --arch sm_90a"


class Devices(QuantizeTest):
    device = ""

    def use_mock(self):
        self.env |= {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")}

    def test_auto_takes_the_host_without_a_gpu(self):
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        self.save({"x": self.normal(2, 32)})
        self.quantize("--to mxfp8")
        self.assertIn("quantising on the host (", self.done.stderr)
        self.fails("quantize in -o out --to mxfp8 --device gpu", "error: ")

    def test_a_gpu_gives_the_hosts_file_for_odd_shapes(self):
        self.use_mock()
        shapes = {"odd": (5, 7), "wide": (3, 130), "one": (1, 1)}
        for options in "e4m3:row", "e5m2:tensor", "e4m3:row --transpose":
            tensors = {name: bf16(self.normal(*shape)) for name, shape in shapes.items()}
            if "--transpose" not in options:
                tensors["empty"] = self.normal(0, 16)
            self.save(tensors)
            expected = self.quantize(f"--to {options} --device host"), self.done.stdout
            self.assertEqual((self.quantize(f"--to {options}"), self.done.stdout), expected)
            self.assertIn("quantising on Mock GPU", self.done.stderr)
        self.assertIn("quantize bf16 to e4m3:row along rows", self.succeeds("cache list").stdout)

    def test_check_sees_a_kernel_that_does_nothing(self):
        self.use_mock()
        line = "check --quantize --device gpu --cases 6"
        self.assertIn("6 passed, 0 failed", self.succeeds(line).stdout)
        self.env["MOCK_CUDA_TROUBLE"] = "wrong"
        report = self.fails(line, "5 of 6 cases failed").stdout
        self.assertIn("is 0x5a, but should be", report)
        del self.env["MOCK_CUDA_TROUBLE"]
        self.succeeds(report.split("again: scalemm ")[1].splitlines()[0])
        self.fails("check --quantize --simple", "excludes")

    def test_bench_times_each_quantiser_beside_a_copy(self):
        self.use_mock()
        line = "bench --quantize --m 128 --k 128 --rounds 1 --schedule band=2 -o times"
        table = self.succeeds(line).stdout
        self.assertEqual((self.folder / "times").read_text(), table)
        self.assertRegex(table, r"100\.0% +device copy")
        self.assertRegex(table, r"% +[\d.]+%  quantize bf16 to e4m3:mx\+swizzled along columns")
        self.fails("bench --quantize --m 100", "give a multiple of 128")
        self.fails("bench --quantize --schedule band=3", "with N a power of two")


class Files(QuantizeTest):
    def test_version_1(self):
        self.save({"w": bf16(self.normal(64, 3))}, {"format": "pt", "é": '"\n'})
        common = {"from": "bf16", "scale_layout": "plain", "transpose": True}
        for options, recipe, tensors in [
            ("e5m2:tensor", {}, {"w": ("F8_E5M2", [3, 64]), "w_scale": ("F32", [1, 1])}),
            (
                "e4m3:mx --rounding EVEN --scale-layout swizzled",
                {"rounding": "even", "scale_layout": "swizzled"},
                {"w": ("F8_E4M3", [3, 64]), "w_scale": ("F8_E8M0", [32, 16])},
            ),
            (
                "e2m1:nv",
                {"global_scale": True},
                {
                    "w": ("U8", [3, 32]),
                    "w_scale": ("F8_E4M3", [3, 4]),
                    "w_global_scale": ("F32", []),
                },
            ),
        ]:
            out = self.quantize(f"--transpose --to {options}")
            self.assertEqual({name: (t["dtype"], t["shape"]) for name, t in out.items()}, tensors)
            metadata = self.metadata()
            found = json.loads(metadata.pop("scalemm.recipe.w"))
            self.assertEqual(found, common | recipe | {"to": options.split()[0]})
            self.assertEqual(metadata, {"scalemm.format": "1", "format": "pt", "é": '"\n'})

    def test_other_tensors_are_copied_and_all_are_aligned(self):
        others = {
            "bytes": np.arange(3, dtype=np.uint8),
            "bias": self.normal(3),
            "conv": self.normal(2, 2, 32),
            "double": np.ones((2, 32)),
            "ids": np.ones((2, 32), np.int64),
            "scalar": np.array(2, np.float16),
        }
        # The scales of the tall ones are too large to be kept for the file's end.
        weights = {"a": self.normal(4099, 32), "b": self.normal(4097, 32), "c": self.normal(1, 32)}
        self.save(others | weights | {"empty": self.normal(0, 32)})
        out = self.quantize("--to nvfp4")
        self.assertIn("4 quantised to e2m1:nv, 6 copied", self.done.stdout)
        self.assertIn("double is F64", self.done.stderr)
        self.assertEqual(out["empty_scale"]["shape"], [0, 2])
        for name, x in others.items():
            self.assert_holds(out[name], x)
        for name, x in weights.items():
            for suffix, expected in reference.quantize(x, "e2m1:nv")[0].items():
                self.assert_holds(out[name + suffix], expected)
        file = (self.folder / "out").read_bytes()
        start = 8 + struct.unpack_from("<Q", file)[0]
        header = json.loads(file[8:start])
        for name in out:
            size = {"F16": 2, "F32": 4, "F64": 8, "I64": 8}.get(header[name]["dtype"], 1)
            self.assertEqual((start + header[name]["data_offsets"][0]) % size, 0, name)

    def test_filters(self):
        self.save({name: self.normal(1, 32) for name in ("l.0.w", "l.1.w", "head", "x[0]")})
        for words, names in [
            ("--include l.*", {"l.0.w", "l.1.w"}),
            ("--include l.* --include head --exclude *.[1-9].*", {"l.0.w", "head"}),
            ("--exclude x[0] --exclude l.?.w", {"head"}),
            ("--include l", set()),
        ]:
            self.done = self.succeeds(f"quantize {words} in -o out --to mxfp8")
            self.assertEqual(set(self.sqnr()), names)
        self.assertIn("--include 'l' matches no tensor", self.done.stderr)
        self.assertIn("every tensor was copied", self.done.stderr)

    def test_a_second_pass_leaves_the_first_alone(self):
        foreign = {"w": np.ones((1, 32), np.uint8), "w_scale_inv": self.normal(1, 1)}
        self.save({"a": self.normal(4, 32), "b": self.normal(4, 32)} | foreign)
        first = self.quantize("--to e4m3:row --include a")
        self.succeeds("quantize out -o out --to e4m3:tensor")
        (self.folder / "out").rename(self.folder / "in")
        second = self.quantize("--to mxfp4")
        self.assertEqual(set(second), {*first, "b_scale"})
        for name in "a", "a_scale", *foreign:
            self.assertEqual(second[name], first[name])
        kinds = [json.loads(self.metadata()[f"scalemm.recipe.{name}"])["to"] for name in "ab"]
        self.assertEqual(kinds, ["e4m3:row", "e4m3:tensor"])

    def test_scales_and_biases_are_copied(self):
        packed, wide = np.ones((2, 32), np.uint8), self.normal(2, 32)
        # The weights of the first three are in another shard.
        parts = "a.weight_scale_inv b.weight_scale c.down_proj_bias d.scales e.bias"
        parts += " up_bias x_scale y.scale"
        kept = dict.fromkeys(parts.split(), wide) | {"in_bias": self.normal(1, 32)}
        kept |= {"d.qweight": packed, "e.weight": self.normal(2, 32, 32)}
        kept |= {"up_blocks": packed, "x": np.ones((2, 32), np.int64), "y.weight": packed}
        weights = {"in_weight", "position_bias", "logit_scale", "relative_bias.weight"}
        weights |= {"grid.scales", "relative.bias", "pos", "pos_bias"}
        self.save(kept | dict.fromkeys(weights, wide))
        out = self.quantize("--to mxfp8")
        self.assertEqual(set(self.sqnr()), weights)
        self.assertIn("such as 'a.weight_scale_inv' (9 in all)", self.done.stderr)
        for name, x in kept.items():
            self.assert_holds(out[name], x)
        self.quantize("--to mxfp8 --include * --include e.bias")
        self.assertEqual(set(self.sqnr()), weights | {"e.bias"})

    def test_patterns_match_characters(self):
        self.env["LC_ALL"] = "C"
        self.save({name: self.normal(1, 32) for name in ("é.w", "層.w", "ab.w", "è", "é")})
        self.quantize("--to mxfp8 --exclude ?.w --exclude [é]")
        self.assertEqual(set(self.sqnr()), {"ab.w", "è"})

    def test_run_refuses_the_other_layout_of_the_same_size(self):
        self.save({"a": self.normal(128, 128), "b": self.normal(128, 128)})
        self.quantize("--to mxfp8")
        line = "run out -o d --device sim --a mxfp8 --b mxfp8 --scale-layout swizzled"
        self.fails(line, "a was quantised with plain scales")
        self.save({}, {"scalemm.recipe.b": "[]"})
        self.fails(line.replace("out", "in", 1), "scalemm.recipe.b is not a recipe")

    def test_names_stay_text(self):
        names = ['é"{0}%s\\', "\x1b[2J\n"]
        self.save({name: self.normal(1, 32) for name in names})
        out = self.quantize("--to mxfp8")
        self.assertEqual(set(out), {name + suffix for name in names for suffix in ("", "_scale")})
        self.assertEqual(set(self.sqnr()), {names[0], r"\1B[2J\0A"})

    def test_whole_blocks_that_no_gemm_takes_draw_a_warning(self):
        self.save({"x": self.normal(2, 48)})
        self.assertEqual(self.quantize("--to nvfp4")["x_scale"]["shape"], [2, 3])
        self.assertIn("cannot multiply x: K is 48", self.done.stderr)

    def test_refusals_keep_the_output(self):
        (self.folder / "out").write_text("precious")
        x = self.normal(2, 32)
        self.save({"x": x})
        for options, message in [
            ("e2m1:row", "which is no quantised operand; expected one of e4m3:tensor"),
            ("nvfp4 --rounding floor", "--rounding applies only to mx"),
            ("mxfp8 --rounding up", "expected one of floor, ceil, even, rceil"),
            ("mxfp4 --no-global-scale", "--no-global-scale applies only to nv"),
            ("e4m3:row --scale-layout swizzled", "applies only to mx and nv"),
            ("mxfp8 --device cpu", "expected auto, gpu, host or sim"),
            ("mxfp8 --device host --arch sm_90a", "but --device is host"),
            ("mxfp8 --arch sm_80", "unknown architecture 'sm_80'"),
            ("mxfp8 --transpose", "x, which is F32 [2, 32]: K is 2, but must be a multiple of 32"),
            ("e4m3:1x128 --transpose", "or leave it out with --exclude 'x'"),
        ]:
            self.fails(f"quantize in -o out --to {options}", message)
        for tensors, metadata, message in [
            ({"x": x, "x_scale": x[0]}, None, "need the name x_scale, which is taken"),
            ({"x": x, "x_global": x}, None, "need the name x_global_scale"),
            ({"x": x[:, :0]}, None, "K is 0"),
            ({"x": x}, {"scalemm.format": "2"}, "use a newer scalemm"),
            ({"x": x}, {"steps": 3}, "metadata 'steps' is not a string"),
        ]:
            self.save(tensors, metadata)
            self.fails("quantize in -o out --to nvfp4", message)
        (self.folder / "in").write_bytes((self.folder / "in").read_bytes()[:-1])
        self.fails("quantize in -o out --to nvfp4", "cut off")
        self.assertEqual((self.folder / "out").read_text(), "precious")


class Process(QuantizeTest):
    def start(self, output, **options):
        command = [BUILD / "bin/scalemm", "quantize", "in", "-o", output, "--to", "mxfp8"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return self.enterContext(subprocess.Popen(command, cwd=self.folder, **options))

    def test_standard_output_gets_only_the_file(self):
        self.save({"x": self.normal(2, 32)})
        self.quantize("--to mxfp8")
        file, messages = self.start("-").communicate()
        self.assertEqual(file, (self.folder / "out").read_bytes())
        self.assertIn(self.done.stdout, messages.decode())

    def test_a_failed_write_keeps_the_input_and_leaves_nothing(self):
        self.save({"x": self.normal(256, 256)})
        before = (self.folder / "in").read_bytes()
        for action, status in (signal.SIG_IGN, 1), (signal.SIG_DFL, -signal.SIGXFSZ):

            def limit(action=action):
                signal.signal(signal.SIGXFSZ, action)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

            self.assertEqual(self.start("in", preexec_fn=limit).wait(), status)
            self.assertEqual((self.folder / "in").read_bytes(), before)
            self.assertEqual(os.listdir(self.folder), ["in"])

    def test_progress_and_an_interrupt(self):
        # Nobody drains the terminal, so the command cannot get past its progress.
        self.save({f"{i:050}": np.zeros(1, np.uint8) for i in range(10000)})
        before = (self.folder / "in").read_bytes()
        for sent in signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGKILL:
            self.assertEqual(os.listdir(self.folder), ["in"])
            ours, theirs = pty.openpty()
            self.addCleanup(os.close, ours)
            process = self.start("in", stderr=theirs)
            os.close(theirs)
            shown = b""
            while b"0% 000" not in shown:
                shown += os.read(ours, 100)
            process.send_signal(sent)
            self.assertEqual(process.wait(), -sent)
            self.assertEqual((self.folder / "in").read_bytes(), before)

    def test_memory_does_not_follow_the_file(self):
        def peak(count):
            self.save({f"w{i}": np.ones((512, 512), np.float32) for i in range(count)})
            size = len(self.start("-").communicate()[0])
            # Near its end it waits for us to read, and can be measured.
            process = self.start("-")
            process.stdout.read(size - 200_000)
            with open(f"/proc/{process.pid}/status") as status:
                fields = dict(line.split(":", 1) for line in status)
            process.communicate()
            return int(fields.get("VmHWM", fields["VmRSS"]).split()[0]) * 1024

        self.assertLess(peak(40) - peak(4), 6 << 20)
