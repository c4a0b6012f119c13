"""INT4: other tools' checkpoints, the quantiser, and tensors given to `run`."""

import json

import numpy as np
import test_checkpoint_kinds
from checkpoint_kinds import config, f32, random
from checkpoint_reference import pack, save, stored
from integer_kinds import KINDS, Integers, K, N, act_order, any_zero, asymmetric, symmetric
from safetensors.numpy import load_file
from support import CommandTest


class Checkpoints(test_checkpoint_kinds.KindTest):
    def test_each_kind(self):
        for name, kind in KINDS.items():
            with self.subTest(name):
                self.assertNotIn("warning", self.gives_product(kind))

    def test_the_listing(self):
        KINDS["awq"].write(self.folder / "model")
        (layer,) = json.loads(self.succeeds("layers model --json").stdout)["layers"]
        found = [layer[key] for key in ("family", "operand", "n", "k", "input")]
        self.assertEqual(found, ["awq", "int4:1x128", N, K, "bf16"])

    def test_autogptqs_zero_points_of_0_draw_a_warning(self):
        kind = any_zero.auto_gptq()
        for each in kind, kind.but(files=config("gptq", provider="auto-round")):
            self.assertIn("zero points of 0", self.gives_product(each))

    def test_refusals(self):
        gptq, awq = KINDS["autogptq"], KINDS["awq"]
        wider = "I32", np.zeros((K // 4, N), np.int32)
        for kind, pattern in [
            (gptq.but(files=config("gptq", checkpoint_format="marlin")), "packs it as 'marlin'"),
            (gptq.but(files=config("gptq", rotation="hadamard")), "has 'rotation'"),
            (gptq.but(files=config("auto-round", rotation_config={"a": 1})), "'rotation_config'"),
            (gptq.but({".qweight": wider, ".qzeros": ("I32", wider[1][:3, :10])}), "4 bits"),
            (gptq.but({".qzeros": None}), "there is no 'm.l.qzeros'"),
            (gptq.but({".g_idx": ("I32", np.zeros(7, np.int32))}), rf"must be I32 \[{K}\]"),
            (any_zero.awq(version="gemv"), "packs it as 'gemv'"),
            (awq.but({".lora_A.weight": f32([1])}), "which scalemm does not"),
            (Integers(16).awq(), "groups have 16 elements"),
            (asymmetric.compressed().but({".weight_zero_point": None}), "weight_zero_point"),
        ]:
            with self.subTest(pattern):
                self.refuses(kind, pattern)

    def test_what_only_the_values_show(self):
        uneven = act_order.index.astype(np.int32)
        uneven[uneven == 0] = 1
        save(self.folder / "in", {"a": stored("BF16", np.ones((1, K)))[0]})
        for kind, message in [
            (KINDS["gptq act-order"].but({".g_idx": ("I32", uneven)}), "equal groups need 0"),
            (KINDS["autogptq"].but(files={}), "keep its config.json"),
        ]:
            kind.write(self.folder / "model")
            self.fails("run in -o out --device sim --checkpoint model --layer m.l", message)


def round_to_nearest(x, group, dtype, zero_points):
    """As formats.md states it. Returns the nibbles, the scales and the zero points."""
    groups = x.reshape(len(x), -1, group or x.shape[1])
    most = np.maximum(groups.max(2), 0) if zero_points else np.abs(groups).max(2)
    least = np.minimum(groups.min(2), 0) if zero_points else -most
    scales = ((most - least) / 15).astype(np.float32).astype(dtype)
    divisor = np.where(scales > 0, scales, np.inf).astype(np.float32)
    zeros = np.minimum(np.rint(-least.astype(np.float32) / divisor), 15)
    zeros = np.where((scales > 0) & zero_points, zeros, 8)
    nibbles = np.rint(groups.astype(np.float32) / divisor[..., None]) + zeros[..., None]
    return nibbles.clip(0, 15).reshape(x.shape).astype(np.uint8), scales, zeros


class Quantiser(CommandTest):
    def test_its_bytes_and_their_product(self):
        for scaling, group, dtype, zero_points in [
            ("1x32", 32, "F32", True),
            ("1x64", 64, "F16", False),
            ("1x128", 128, "F16", True),
            ("row", 0, "F32", False),
        ]:
            with self.subTest(scaling):
                values = random.standard_normal((N, K))
                values[1], values[2] = 0, np.abs(values[2])
                (b, weight), (a, x) = stored(dtype, values), stored("F16", values[3:6])
                save(self.folder / "wide", {"a": a, "b": b})
                options = f"--to int4:{scaling} --include b" + " --zero-points" * zero_points
                self.succeeds(f"quantize wide -o in {options}")
                found = load_file(self.folder / "in")
                nibbles, scales, zeros = round_to_nearest(weight, group, b[1].dtype, zero_points)
                np.testing.assert_array_equal(found["b"], pack(nibbles))
                np.testing.assert_array_equal(found["b_scale"], scales, strict=True)
                np.testing.assert_array_equal(found.get("b_zero", 8), zeros)

                real = (nibbles - zeros.repeat(group or K, 1)) * scales.repeat(group or K, 1)
                expected = x @ (real.astype(np.float16) if group else real).T
                line = f"run in -o out --device {self.device} --out f32 --a f16 --b int4:{scaling}"
                self.assertNotIn("warning", self.succeeds(line).stderr)
                d = load_file(self.folder / "out")["d"]
                np.testing.assert_allclose(d, expected, rtol=0, atol=1e-5 * np.abs(expected).max())

    def test_refusals(self):
        save(self.folder / "wide", {"b": f32(np.ones((4, 48)))})
        for options, message in [
            ("--to bf16", "no quantised operand"),
            ("--to nvfp4 --zero-points", "applies only to int4"),
            ("--to int4:row --device sim", "made on the host"),
            ("--to int4:1x32", "48"),
        ]:
            self.fails(f"quantize wide -o out {options}", message)


class Tensors(CommandTest):
    def tensors(self, weight, dtype="BF16"):
        a, x = stored(dtype, random.standard_normal((5, K)))
        tensors = {"a": a, "b": ("U8", pack(weight.nibbles.astype(np.uint8)))}
        tensors["b_scale"] = stored(dtype, weight.scales)[0]
        return tensors | {"b_zero": ("U8", weight.zeros.astype(np.uint8))}, x @ weight.real.T

    def test_the_largest_zero_points_on_each_route(self):
        weight = Integers(64, zeros=[0, 112, 127])
        weight.scales[:] = 0.5
        weight.real = (weight.nibbles - weight.zeros[:, weight.index]) / 2
        routes = [f"--arch sm_90a --schedule tile=64x{columns}" for columns in (8, 128)]
        for dtype in "BF16", "F16":
            tensors, expected = self.tensors(weight, dtype)
            save(self.folder / "in", tensors)
            for route in routes + ["--arch sm_100a"] * (self.device == "sim"):
                with self.subTest(dtype=dtype, route=route):
                    pair = f"--a {dtype} --b int4:1x64"
                    self.succeeds(f"run in -o out --device {self.device} --out f32 {pair} {route}")
                    d = load_file(self.folder / "out")["d"]
                    np.testing.assert_allclose(d, expected, rtol=0, atol=1e-5 * expected.max())

    def test_refusals(self):
        good, pair = self.tensors(symmetric)[0], "--a bf16 --b int4:1x128"
        signed = "U8", np.full((N, 3), 0xF8, np.uint8)
        for changes, options, message in [
            ({"b_zero": signed}, pair, "add 8 to signed ones"),
            ({"b_zero": ("U8", signed[1][:, :2])}, pair, f"must be U8 [{N}, 3]"),
            ({"a_scale": f32(1)}, pair, "bf16 takes no scales"),
            ({}, "--a f16 --b int4:1x128", "f16 elements need F16"),
            ({}, "--a int4:row --b int4:1x128", "only B int4"),
            ({}, "--a bf16 --b bf16", "only A may be bf16"),
            ({}, "--a bf16 --b int4:128x128", "int4 takes 1x32, 1x64, 1x128 or row"),
            ({}, f"{pair} --schedule swap=0", "use swap=1"),
        ]:
            save(self.folder / "in", good | changes)
            self.fails(f"run in -o out --device sim {options}", message)
