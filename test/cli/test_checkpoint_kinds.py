"""Other tools' checkpoints: each gives the float64 product, or says why it cannot."""

import json

import numpy as np
from checkpoint_kinds import (
    HEADER,
    KINDS,
    MARKERS,
    TOKENS,
    K,
    Kind,
    channel,
    comfyui,
    compressed,
    config,
    f32,
    modelopt,
    mxfp8,
    nv,
    plain_nv,
    ragged,
    random,
    swizzled,
    swizzled_nv,
    text,
)
from checkpoint_reference import save, state, stored
from safetensors.numpy import load_file
from support import CommandTest


class KindTest(CommandTest):
    def gives_product(self, kind, options=""):
        """Returns what was said besides."""
        kind.write(self.folder / "model")
        a, x = stored("BF16", random.standard_normal((3, kind.weight.shape[1])))
        save(self.folder / "in", {"a": a})
        options += f" --expert {kind.expert}" if kind.expert else ""
        line = f"run in -o out --device {self.device} --out f32 --checkpoint model {options}"
        done = self.succeeds(f"{line} --layer {kind.layer}")
        # Hopper's FP8 sums keep about 13 bits.
        d, expected = load_file(self.folder / "out")["d"], kind.product(x)
        np.testing.assert_allclose(d, expected, rtol=0, atol=2e-3 * np.abs(expected).max())
        return done.stderr

    def listed(self, kind):
        """The refusals by layer, and the warnings."""
        kind.write(self.folder / "model")
        done = self.succeeds("layers model --json")
        refused = json.loads(done.stdout)["refused"]
        return {entry["name"]: entry["reason"] for entry in refused}, done.stderr

    def refuses(self, kind, pattern):
        self.assertRegex(self.listed(kind)[0].get(kind.layer, "it loads"), pattern)


class Kinds(KindTest):
    def test_each_kind(self):
        for name, kind in KINDS.items():
            with self.subTest(name):
                self.assertNotIn("warning", self.gives_product(kind))

    def test_each_group_of_a_config_has_its_targets(self):
        files = compressed({"strategy": "channel"}, TOKENS)
        groups = files["config.json"]["quantization_config"]["config_groups"]
        groups["ints"] = {"targets": [r"re:.*\.\d+$"], "weights": {"type": "int", "num_bits": 8}}
        packed = {"m.7.weight_packed": ("I32", np.zeros((8, 4), np.int32))}
        kind = channel.but(files=files, others=packed | {"m.7.weight_scale": f32([[1]] * 8)})
        self.gives_product(kind)
        self.assertIn("as 'int8'; scalemm loads FP8, FP4,", self.listed(kind)[0]["m.7"])

    def test_a_quantised_input_is_of_the_format_that_suits_the_weight(self):
        kind = KINDS["compressed-tensors tokens"]
        kind.write(self.folder / "model")
        ones = "F8_E4M3", np.full((3, K), 0x38, np.uint8)
        save(self.folder / "in", {"a": ones, "a_scale": f32([[2]])})
        self.succeeds("run in -o out --device sim --out f32 --checkpoint model --layer m.l")
        d, expected = load_file(self.folder / "out")["d"], np.full((3, K), 2) @ kind.weight.T
        np.testing.assert_allclose(d, expected, rtol=0, atol=2e-3 * np.abs(expected).max())

    def test_nothing_is_passed_over(self):
        marked, fp6 = KINDS["comfyui nvfp4"], KINDS["quark mxfp6"]
        own = Kind(*state(".weight", nv.real, "e4m3:row"), "e4m3:row")
        for kind, pattern in [
            (channel.but({".lora_A.weight": f32([1])}), "lora_A.weight', which scalemm does not"),
            (channel.but({".input_prescale": f32([1] * K)}), "cannot apply"),
            (marked.but({".comfy_quant": text({"format": "nvfp4", "turn": 1})}), "has 'turn'"),
            (marked.but({".comfy_quant": text({"format": "int8"})}), "format is 'int8'"),
            (KINDS["torchao nvfp4"].but(metadata={}), "metadata does not describe it"),
            # Only the config tells FP6 from FP4, whose scales it then does not fit.
            (fp6.but(files={}), "for a 256 x 576 weight"),
            (KINDS["modelopt mxfp4"].but(files=fp6.files), "for a 256 x 256 weight"),
            (fp6.but({".weight": ("U8", fp6.parts[".weight"][1][:, 1:])}), r"\[N, 3K/4\]"),
            (fp6.but({".weight_scale": f32(np.ones((256, 12)))}), "U8, beside FP6"),
            (plain_nv.but(files=modelopt("W4A8_AWQ")), "declares it as 'W4A8_AWQ'"),
            (KINDS["save_pretrained"].but(files=config("scalemm", version=2)), "newer scalemm"),
            (KINDS["stacked experts"].but({"_scale_inv": None}), "has no scales"),
            # As many blocks as there would be of 128 x 128.
            (
                KINDS["modelopt blocks"].but(files=config("fp8", weight_block_size=[128, 160])),
                "each 128 x 160 elements",
            ),
        ]:
            self.refuses(kind, pattern)
        for kind, warning in [
            (channel.but(files=config("fp8", smoothing=True)), "config has 'smoothing'"),
            (own.but({".steps": f32(1)}), "'m.l.steps' is not applied"),
            (channel.but(files=config("novel")), "quant_method is 'novel'"),
            (channel.but(files={"config.json": [1]}), "cannot read 'model/config.json'"),
            (channel.but(files=modelopt("NVFP4")), "stored otherwise than"),
            (channel.but({".input_scale": f32(1)}), "input scale is not applied"),
            (plain_nv.but({".input_scale": None}, static=None), "inputs are measured instead"),
        ]:
            self.assertIn(warning, self.gives_product(kind))


class Layouts(KindTest):
    def test_an_unknown_order_of_nibbles_is_asked_for(self):
        for kind, layout in [
            (swizzled_nv.but(files={}), "swizzled"),
            (comfyui(nv), "comfyui"),
            (swizzled_nv.but(metadata=MARKERS), "swizzled"),
        ]:
            self.refuses(kind, "ModelOpt.*ComfyUI.*--layout")
            self.assertNotIn("warning", self.gives_product(kind, f"--layout {layout}"))
        self.fails("layers model --layout tiled", "expected plain, swizzled or comfyui")

    def test_values_that_do_not_tell(self):
        ones = {".weight": ("U8", np.full_like(nv.data[1], 0x22))}
        self.refuses(plain_nv.but(ones, metadata=HEADER), "plain or swizzled.*--layout")
        refused, said = self.listed(plain_nv.but(ones))
        self.assertEqual(refused, {})
        self.assertIn("taken as plain", said)
        # Its padding shows that this neighbour is swizzled.
        padded = ragged.kind("").parts | {".weight_scale": swizzled(ragged.scale)}
        others = {"m.up" + key: part for key, part in padded.items()}
        self.refuses(plain_nv.but(ones, others=others), "plain or swizzled.*--layout")

    def test_mx_scales_need_a_config_or_values_that_tell(self):
        flat = mxfp8.kind("").but({".weight": ("F8_E4M3", np.full_like(mxfp8.data[1], 0x38))})
        self.refuses(flat, "plain or swizzled.*--layout")
        equal = {".weight_scale": ("U8", np.full_like(mxfp8.scale[1], 127))}
        for kind in flat.but(files=modelopt("MXFP8")), flat.but(equal):
            self.assertEqual(self.listed(kind), ({}, ""))

    def test_a_large_layer_of_zeros_hides_no_layout(self):
        zeros = {
            "a.weight": ("U8", np.zeros((2048, 512), np.uint8)),
            "a.weight_scale": ("F8_E4M3", np.zeros((2048, 64), np.uint8)),
            "a.weight_scale_2": f32(1),
        }
        self.gives_product(swizzled_nv.but(others=zeros))

    def test_values_that_contradict(self):
        plain_nv.but(files={}, metadata=MARKERS).write(self.folder / "model")
        save(self.folder / "in", {"a": f32(np.ones((1, K)))})
        line = "run in -o out --device sim --checkpoint model --layer m.l"
        self.fails(line, "its scales are swizzled, but by their values plain")
        self.assertIn(
            "by their values they are plain", self.succeeds(f"{line} --layout swizzled").stderr
        )
        self.assertIn("is not used", self.gives_product(channel, "--layout swizzled"))


class Rotations(KindTest):
    def setUp(self):
        super().setUp()
        # The matrix is stored under only one of the layers that share it.
        others = {
            name + key: t for name in ("m.up", "head") for key, t in channel.parts.items() if t
        }
        self.kind = channel.but(others=others)
        self.turned = channel.but(others=others | {"m.up.v_input.weight": f32(np.eye(4))})

    def transforms(self, location, targets):
        use = {"location": location, "targets": targets, "ignore": ["head"]}
        transforms = {"config_groups": {"v": {"type": "hadamard", "apply": [use]}}}
        return compressed({"strategy": "channel"}, TOKENS, transform_config=transforms)

    def test_every_target_is_refused(self):
        quark = {"name": "rotation", "online_config": {"online_rotation_layers": ["m.*"]}}
        for files, expected in [
            (self.transforms("input", ["Linear"]), {"m.l", "m.up"}),
            (self.transforms("output", ["re:.*up$"]), {"m.up"}),
            (self.transforms("input", ["LlamaMLP"]), {"m.l", "m.up"}),
            (self.transforms("input", ["re:(?P<n>up)"]), {"m.l", "m.up"}),
            (config("quark", algo_config=[quark]), {"m.l", "m.up"}),
            ({}, {"m.l", "m.up", "head"}),
        ]:
            refused = self.listed(self.turned.but(files=files))[0]
            self.assertEqual(set(refused), expected)
            for reason in refused.values():
                self.assertIn("at run time", reason)

    def test_others_leave_the_product_right(self):
        folded = self.kind.but(files=self.transforms("weight_input", ["Linear"]))
        self.assertNotIn("warning", self.gives_product(folded))
        attention = self.kind.but(files=self.transforms("q_attn", ["LlamaAttention"]))
        self.assertIn("inside attention", self.gives_product(attention))
