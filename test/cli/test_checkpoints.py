"""`scalemm layers` and `scalemm run --checkpoint`, against float64 products in NumPy."""

import json
import os
import subprocess

import numpy as np
import quantize_reference as reference
from checkpoint_reference import (
    CASES,
    EXPERTS,
    K,
    Model,
    N,
    quantized,
    save,
    save_sharded,
    state,
    stored,
)
from safetensors.numpy import load_file
from support import BUILD, MOCK, CommandTest

RUN = "run in -o out --device sim --out f32"
INDEX = "model/model.safetensors.index.json"


class CheckpointTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.model = Model()
        save_sharded(self.folder / "model", self.model.tensors)
        self.a, self.x = stored("BF16", self.model.random.standard_normal((5, K)))
        save(self.folder / "in", {"a": self.a})

    def listing(self, path="model"):
        return json.loads(self.succeeds(f"layers {path} --json").stdout)

    def assert_gives(self, options, expected):
        done = self.succeeds(f"{RUN} {options}")
        d = load_file(self.folder / "out")["d"]
        np.testing.assert_allclose(d, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
        return done

    def save_changed(self, changes, metadata=None):
        tensors = {name: t for name, t in (self.model.tensors | changes).items() if t}
        save(self.folder / "one", tensors, metadata)


class Listing(CheckpointTest):
    def test_detects_each_family(self):
        listing = self.listing()
        self.assertEqual((listing["version"], listing["refused"]), (1, []))
        fields = "family", "operand", "global_scale", "experts", "bias", "static_input_scale"
        found = {layer["name"]: tuple(layer[f] for f in fields) for layer in listing["layers"]}
        fp8, blocks = "compressed-tensors-fp8", "e4m3:128x128"
        expected = {
            "deepseek": ("deepseek", blocks, False, None, None, False),
            "qwen.bf16": ("deepseek", blocks, False, None, "bf16", False),
            "qwen.f16": ("deepseek", blocks, False, None, None, False),
            "ct.tensor": (fp8, "e4m3:tensor", False, None, "f16", True),
            "ct.row": (fp8, "e4m3:row", False, None, "f32", False),
            "ct.block": (fp8, blocks, False, None, None, False),
            "modelopt": ("modelopt-nvfp4", "e2m1:nv", True, None, None, True),
            "ct.nv": ("compressed-tensors-nvfp4", "e2m1:nv", True, None, None, True),
            "block.0.mlp.mlp1": ("gpt-oss", "e2m1:mx", False, EXPERTS, "bf16", False),
            "experts.down_proj": ("gpt-oss", "e2m1:mx", False, EXPERTS, "bf16", False),
        }
        self.assertEqual(found, expected)
        self.assertEqual({(layer["n"], layer["k"]) for layer in listing["layers"]}, {(N, K)})
        rows = [line.split() for line in self.succeeds("layers model").stdout.splitlines()]
        self.assertIn(f"{fp8} e4m3:tensor {N} {K} - f16 static ct.tensor".split(), rows)

    def test_a_file_an_index_and_a_folder_agree(self):
        expected = self.listing()
        self.save_changed({})
        self.assertEqual(self.listing("one"), expected)
        # What the index does not name is not read.
        (self.folder / "model/consolidated.safetensors").write_bytes(b"")
        self.assertEqual(self.listing(INDEX), expected)
        self.assertEqual(self.listing(), expected)
        (self.folder / INDEX).unlink()
        (self.folder / "model/consolidated.safetensors").rename(
            self.folder / "model/._a.safetensors"
        )
        self.assertEqual(self.listing(), expected)
        (self.folder / "one").rename(self.folder / "model/z.safetensors")
        self.fails("layers model", "is in another file too")

    def test_names_are_only_text(self):
        name = 'é "{0}"\x1b[2J\n'
        parts = {s: self.model.tensors[f"deepseek{s}"] for s in (".weight", ".weight_scale_inv")}
        save(self.folder / "one", {name + suffix: t for suffix, t in parts.items()})
        self.assertEqual(self.listing("one")["layers"][0]["name"], name)
        self.assertNotIn("\x1b", self.succeeds("layers one").stdout)

    def test_refuses_a_broken_layer_and_lists_the_others(self):
        def f32(*shape):
            return stored("F32", np.ones(shape))[0]

        for layer, suffix, tensor, message in [
            ("deepseek", ".weight_scale_inv", None, "if it is in another shard"),
            ("deepseek", ".weight_scale_inv", f32(3, 3), "[136, 2], for a 136 x 160"),
            ("ct.row", ".weight_scale", f32(1, K), "[1, 1] or [136, 1] or [2, 2]"),
            ("ct.row", ".weight", ("I8", np.zeros((N, K), np.int8)), "is I8 [136, 160]"),
            ("ct.row", ".bias", f32(K), "[1, 136]"),
            ("ct.row", ".weight_zero_point", f32(N, 1), "cannot apply"),
            ("ct.tensor", ".input_scale", f32(2), "one F32, BF16 or F16 value"),
            ("modelopt", ".weight_scale_2", None, "no 'modelopt.weight_scale_2'"),
            ("modelopt", ".pre_quant_scale", f32(K), "cannot apply"),
            ("modelopt", ".weight_global_scale", f32(1), "multiplies in scalemm's files"),
            ("ct.nv", ".weight_packed", ("I32", np.zeros((N, 20), np.int32)), "weight_shape"),
            ("ct.row", ".weight", ("I8", np.zeros((N, K), np.int8)), "holds integers"),
            ("ct.nv", ".weight", self.model.tensors["deepseek.weight"], "second weight"),
            ("experts.down_proj", "_scales", ("U8", np.zeros((3, N), np.uint8)), "[3, 136, 5]"),
        ]:
            self.save_changed({layer + suffix: tensor})
            listing = self.listing("one")
            self.assertEqual([entry["name"] for entry in listing["refused"]], [layer])
            self.assertIn(message, listing["refused"][0]["reason"])
            self.assertEqual(len(listing["layers"]), len(CASES) - 1)
            self.fails(f"{RUN} --checkpoint one --layer {layer}", message)

    def test_refuses_broken_files(self):
        self.save_changed({}, {"scalemm.format": "2"})
        self.fails("layers one", "use a newer scalemm")
        self.fails("layers nowhere", "No such file")
        self.fails("layers .", "holds no *.safetensors")
        os.mkfifo(self.folder / "model/pipe")
        for index, message in [
            ("{", "not JSON"),
            ('{"model_type": "gpt2"}', "no weight_map"),
            ('{"weight_map": {"a": "../in"}}', "within the index's folder"),
            ('{"weight_map": {"a": "gone.safetensors"}}', "gone.safetensors': cannot read"),
            ('{"weight_map": {"a": "pipe"}}', "not a regular file"),
            ('{"weight_map": {"a": "model-0.safetensors"}}', "which lacks it"),
        ]:
            (self.folder / INDEX).write_text(index)
            self.fails("layers model", message)
        (self.folder / "model/other.safetensors.index.json").write_text("{}")
        self.fails("layers model", "several indices")


class Running(CheckpointTest):
    def test_each_family(self):
        for name, (kind, expert) in CASES.items():
            with self.subTest(name):
                choice = "" if expert is None else f"--expert {expert}"
                expected = self.model.product(name, self.x, kind, expert)
                self.assert_gives(f"--checkpoint model --layer {name} {choice}", expected)

    def test_scales_are_swizzled_where_the_tensor_core_applies_them(self):
        self.env |= {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")}
        name = next(name for name, (kind, _) in CASES.items() if kind == "e2m1:nv")
        for capability, swizzled in ("90", 0), ("100", 2):
            self.env["MOCK_CUDA_CAPABILITY"] = capability
            self.succeeds(f"run in -o out --device gpu --checkpoint model --layer {name}")
            self.assertEqual(self.succeeds("cache list").stdout.count("swizzled"), swizzled)

    def test_what_quantize_writes(self):
        tensors = {"fc.weight": stored("F32", self.model.random.standard_normal((K, N)))[0]}
        tensors["fc.bias"], bias = stored("F16", self.model.random.standard_normal(N))
        save(self.folder / "plain", tensors)
        for kind, options, a in [
            ("e5m2:1x128", "", "e4m3:1x128"),
            ("e4m3:mx", "--scale-layout swizzled", "e4m3:mx"),
            ("e2m1:nv", "", "e2m1:nv"),
            ("e2m1:nv", "--no-global-scale", "e2m1:nv"),
        ]:
            self.succeeds(f"quantize plain -o one --transpose --to {kind} {options}")
            weight = reference.quantize(tensors["fc.weight"][1].T, kind, two_levels=not options)[1]
            expected = quantized(self.x, a) @ weight.T + bias
            self.assert_gives("--checkpoint one --layer fc.weight", expected)

    def test_the_python_packages_states(self):
        w = self.model.random.standard_normal((N, K))
        bias, real_bias = stored("F32", self.model.random.standard_normal(N))
        for module, kind, a, static in [
            ("l.", "e2m1:nv", "e2m1:nv", None),
            ("l.", "e4m3:mx", "e4m3:mx", None),
            ("l.", "e2m1:mx", "e4m3:mx", None),
            ("", "e4m3:1x128", "e4m3:tensor", 2.0**-6),
        ]:
            tensors, weight = state(f"{module}weight", w, kind, swizzled=kind == "e2m1:mx")
            tensors[f"{module}bias"] = bias
            if static:
                tensors[f"{module}input_scale"] = stored("F32", static)[0]
            save(self.folder / "one", tensors)
            expected = quantized(self.x, a, static) @ weight.T + real_bias
            self.assert_gives(f"--checkpoint one --layer {module}weight", expected)
        other = {"scalemm.recipe.l.weight": '{"to": "e2m1:mx", "scale_layout": "plain"}'}
        for changes, metadata, message in [
            ({"version": 2}, None, "l.weight_format is of version 2"),
            ({"to": "int8"}, None, "l.weight_format is not a recipe"),
            ({}, other, "remove the one that is out of date"),
            ({"global_scale": False}, None, "'l.weight_global_scale' is not applied"),
        ]:
            save(self.folder / "one", state("l.weight", w, "e2m1:nv", **changes)[0], metadata)
            self.assertIn(message, self.succeeds("layers one").stderr)
        tensors = state("l.weight", w, "e4m3:128x128")[0]
        tensors["l.weight_scale_inv"] = tensors.pop("l.weight_scale")
        save(self.folder / "one", tensors)
        self.assertEqual(self.listing("one")["layers"][0]["family"], "deepseek")
        # bitsandbytes has a tensor of that name.
        self.save_changed({"ct.row.weight_format": ("U8", np.zeros((), np.uint8))})
        self.assertEqual(self.listing("one")["refused"], [])

    def test_a_bias_is_named_as_its_weight(self):
        w, values = stored("F32", self.model.random.standard_normal((N, K)))
        product = quantized(self.x, "e4m3:row") @ reference.quantize(values, "e4m3:row")[1].T
        tensors, biases = {"q.q_proj_weight": w, "q.in_proj_bias": stored("F32", [1] * N)[0]}, {}
        for name in "weight", "attn.in_proj_weight", "rnn.weight_ih_l0":
            bias, biases[name] = stored("F16", self.model.random.standard_normal(N))
            tensors |= {name: w, name.replace("weight", "bias"): bias}
        save(self.folder / "one", tensors)
        self.succeeds("quantize one -o one --to e4m3:row --device host")
        for name, bias in biases.items():
            done = self.assert_gives(f"--checkpoint one --layer {name}", product + bias)
            self.assertNotIn("warning", done.stderr)
        done = self.assert_gives("--checkpoint one --layer q.q_proj_weight", product)
        self.assertIn("'q.in_proj_bias' is not added", done.stderr)
        save(self.folder / "in", {"a": self.a, "bias": stored("F32", biases["weight"])[0]})
        self.assert_gives("--checkpoint one --layer weight", product + biases["weight"])

    def test_one_shard_is_completed_from_the_others(self):
        first, second = (f"m-0000{i}-of-00002.safetensors" for i in (1, 2))
        homes = {f"ct.tensor.{part}": first for part in ("weight", "weight_scale")}
        homes |= {f"ct.tensor.{part}": second for part in ("bias", "input_scale")}
        homes |= {f"ct.block.{part}": second for part in ("weight", "weight_scale")}
        for shard in first, second:
            tensors = {name: self.model.tensors[name] for name in homes if homes[name] == shard}
            save(self.folder / shard, tensors)
        line = f"--checkpoint {first} --layer ct.tensor"
        expected = self.model.product("ct.tensor", self.x, "e4m3:tensor")
        self.assertNotIn("warning", self.assert_gives(line, expected).stderr)
        self.assertEqual([layer["name"] for layer in self.listing(first)["layers"]], ["ct.tensor"])

        index, zeroth = self.folder / "m.safetensors.index.json", second.replace("2-of", "0-of")
        (self.folder / second).rename(self.folder / zeroth)
        self.assertNotIn("warning", self.assert_gives(line, expected).stderr)
        (self.folder / zeroth).rename(self.folder / "rest")
        for path in first, ".":
            done = self.succeeds(f"{RUN} --checkpoint {path} --layer ct.tensor")
            self.assertIn("warning: shard 2 of 2 of 'm-*' is missing", done.stderr)
        index.write_text(json.dumps({"weight_map": homes}))
        self.assertIn("the index puts 'ct.tensor.bias' in", self.succeeds(f"{RUN} {line}").stderr)
        index.write_text(index.read_text().replace(second, "rest"))
        self.assertNotIn("warning", self.assert_gives(line, expected).stderr)

    def test_a_may_come_quantised_or_take_another_scaling(self):
        weight, bias, _ = self.model.real["ct.tensor"]
        parts, values = reference.quantize(self.x, "e4m3:row")
        line = "--checkpoint model --layer ct.tensor --a e4m3:row"
        for tensors in [
            {"a": stored("F32", self.x)[0]},
            {"a": ("F8_E4M3", parts[""]), "a_scale": ("F32", parts["_scale"])},
        ]:
            save(self.folder / "in", tensors)
            done = self.assert_gives(line, values @ weight.T + bias)
            self.assertRegex(done.stderr, "static input scale .*not used")

    def test_the_documented_example_on_the_mock_driver(self):
        y = subprocess.check_output(
            [BUILD / "bin/scalemm-layer-example", self.folder / "model", "ct.nv"],
            input=self.x.astype(np.float32).tobytes(),
            env=self.env | {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")},
        )
        expected = self.model.product("ct.nv", self.x, "e2m1:nv")
        np.testing.assert_allclose(np.frombuffer(y, np.float32), expected.ravel(), atol=1e-4)

    def test_refuses_contradictions(self):
        for options, message in [
            ("--layer deepsek", "the nearest name is 'deepseek'"),
            (
                "--layer experts.down_proj --expert 0 --a e4m3:row --scale-layout swizzled",
                "only mx",
            ),
            ("--layer deepseek --expert 0", "has no experts"),
            ("--layer experts.down_proj", "choose one from 0 to 2"),
            ("--layer experts.down_proj --expert 3", "choose one from 0 to 2"),
            ("--layer deepseek --b nvfp4", "the layer is e4m3:128x128"),
            ("", "requires --layer"),
        ]:
            self.fails(f"{RUN} --checkpoint model {options}", message)
        self.fails(f"{RUN} --layer deepseek", "requires --checkpoint")
        self.save_changed({"ct.nv.weight_global_scale": stored("F32", [0])[0]})
        self.fails(f"{RUN} --checkpoint one --layer ct.nv", "must be positive and finite")
        for tensors, message in [
            ({"bias": self.model.tensors["qwen.bf16.bias"]}, "comes from the layer"),
            ({"a": stored("F16", np.ones((5, 32)))[0]}, "a is 5 x 32 and b is 136 x 160"),
            ({"a": stored("F16", np.ones((1, 5, K)))[0]}, "must be [M, K]"),
        ]:
            save(self.folder / "in", {"a": self.a} | tensors)
            self.fails(f"{RUN} --checkpoint model --layer ct.row", message)
        self.assertFalse((self.folder / "out").exists())
