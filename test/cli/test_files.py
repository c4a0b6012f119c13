"""Files as real tools write them and as people save them, beside the safetensors package."""

import codecs
import gzip
import io
import json
import pickle
import shlex
import struct
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator

import numpy as np
import quantize_reference as reference
import safetensors
from safetensors.numpy import load_file
from support import BUILD, MOCK, CommandTest

M, N, K = 5, 24, 64
GEMM = "compile --arch sm_100a --a nvfp4 --b nvfp4 --n 256 --k 512"
FP8, FP4, E8M0 = "float8_e4m3fn", "float4_e2m1fn_x2", "float8_e8m0fnu"
# Each tensor's array, or its array of bytes and the package's name for its dtype.
Tensors = dict[str, np.ndarray | tuple[np.ndarray, str]]


def serialize(tensors: Tensors) -> bytes:
    described = {}
    for name, tensor in tensors.items():
        x, dtype = tensor if isinstance(tensor, tuple) else (tensor, tensor.dtype.name)
        described[name] = {"dtype": dtype, "shape": list(x.shape), "data": x.tobytes()}
    return bytes(safetensors.serialize(described, {"format": "pt", "né": '{"a": ["}", 1]}\\'}))


def split(file: bytes) -> tuple[dict, bytes]:
    end = 8 + struct.unpack_from("<Q", file)[0]
    return json.loads(file[8:end]), file[end:]


def join(text: str, data: bytes) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode() + data


def savings(text: str) -> Iterator[tuple[str, bytes]]:
    """The same text, from other editors."""
    yield "BOM and CRLF", codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
    yield "CR", text.replace("\n", "\r").encode()
    yield "UTF-16", text.replace("\n", "\r\n").encode("utf-16")
    yield "UTF-16BE", codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    yield "Windows-1252", text.encode("cp1252")
    yield "blank lines", ("\n" + text.replace("\n", "\n\n").rstrip()).encode()


class FileTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = np.random.default_rng(1)

    def write(self, name: str, contents: bytes | str) -> None:
        (self.folder / name).write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )

    def operand(self, rows: int, kind: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
        spread = 2.0 ** self.random.integers(-2, 2, (rows, 1))
        return reference.quantize(spread * self.random.standard_normal((rows, K)), kind)

    def assert_gives(self, file: bytes, options: str, expected: np.ndarray) -> None:
        self.write("入力.safetensors", file)
        self.succeeds(f"run 入力.safetensors -o résultat --device sim --out f32 {options}")
        np.testing.assert_allclose(load_file(self.folder / "résultat")["d"], expected, 0, 1e-4)


class Safetensors(FileTest):
    def rowwise(self) -> tuple[Tensors, np.ndarray]:
        (a, x), (b, y) = self.operand(M, "e4m3:tensor"), self.operand(N, "e4m3:row")
        tensors = {"a": (a[""], FP8), "a_scale": a["_scale"], "b": b[""], "b_scale": b["_scale"]}
        return tensors, x @ y.T

    def test_each_shape_of_scales(self) -> None:
        tensors, product = self.rowwise()
        for one, rows in ((), (N,)), ((1,), (N, 1)), ((1, 1), (1, N)):
            for name, shape in ("a_scale", one), ("b_scale", rows):
                tensors[name] = np.reshape(tensors[name], shape)
            self.assert_gives(serialize(tensors), "--a e4m3:tensor --b e4m3:row", product)

    def test_fp4_and_e8m0_as_themselves_or_as_bytes(self) -> None:
        (a, x), (b, y) = self.operand(M, "e2m1:mx"), self.operand(N, "e2m1:mx")
        for fp4, e8m0 in (FP4, "uint8"), ("uint8", E8M0):
            tensors = {"a": (a[""], fp4), "a_scale": (a["_scale"], e8m0)}
            file = serialize(tensors | {"b": (b[""], FP4), "b_scale": (b["_scale"], E8M0)})
            self.assertEqual(split(file)[0]["b"]["dtype"], "F4")
            self.assert_gives(file, "--a mxfp4 --b mxfp4", x @ y.T)

    def test_any_order_padding_and_alignment(self) -> None:
        tensors, product = self.rowwise()
        header, data = split(serialize(tensors | {"重み": np.zeros(3, np.uint8)}))
        backwards = {name: dict(reversed(entry.items())) for name, entry in header.items()}
        for text in [
            json.dumps(dict(reversed(backwards.items())), indent="\t"),
            *(json.dumps(header, ensure_ascii=False) + " " * count for count in (0, 1, 4098)),
            " \n" + json.dumps(header | {"__metadata__": None}) + "\n",
        ]:
            self.assert_gives(join(text, data), "--a e4m3:tensor --b e4m3:row", product)

    def test_quantize_copies_every_dtype_that_the_package_writes(self) -> None:
        names = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
        tensors: Tensors = {f"é {name}": np.arange(3).astype(name) for name in names.split()}
        tensors |= {name: (np.arange(3, dtype=np.uint8), name) for name in (FP8, FP4, E8M0)}
        self.write("in", serialize(tensors))
        self.succeeds("quantize in -o out --to mxfp8 --device host")
        before, after = ((self.folder / name).read_bytes() for name in ("in", "out"))
        self.assertEqual(*(dict(safetensors.deserialize(file)) for file in (before, after)))
        self.assertEqual(*(split(file)[0]["__metadata__"]["né"] for file in (before, after)))

    def test_a_hubs_cache_of_links_with_f4_and_transposed_scales(self) -> None:
        (nv, nv_real), (row, row_real) = self.operand(N, "e2m1:nv"), self.operand(N, "e4m3:row")
        mx, mx_real = self.operand(N, "e2m1:mx")
        shards: dict[str, Tensors] = {
            "un.safetensors": {
                "層.weight": (nv[""], FP4),
                "row.weight": (row[""], FP8),
                "moe_blocks": (mx[""].reshape(1, N, -1, 16), FP4),
                "moe_scales": (mx["_scale"][None], E8M0),
            },
            "deuxième.safetensors": {
                "層.weight_scale": (nv["_scale"], FP8),
                "層.weight_scale_2": np.asarray(nv["_global_scale"]),
                "row.weight_scale": row["_scale"].T,
            },
        }
        homes = {name: shard for shard, tensors in shards.items() for name in tensors}
        files = {name: serialize(tensors) for name, tensors in shards.items()}
        files["model.safetensors.index.json"] = json.dumps({"weight_map": homes}).encode("utf-16")
        (self.folder / "révision").mkdir()
        for blob, (name, contents) in enumerate(files.items()):
            self.write(f"blob{blob}", contents)
            (self.folder / "révision" / name).symlink_to(f"../blob{blob}")
        a, x = self.operand(M, "e4m3:row")
        file = serialize({"a": a[""], "a_scale": a["_scale"]})
        for layer, real in ("層", nv_real), ("row", row_real), ("moe --expert 0", mx_real):
            self.assert_gives(
                file, f"--a e4m3:row --checkpoint révision --layer {layer}", x @ real.T
            )
        (self.folder / "blob1").unlink()
        self.fails("layers révision", "'révision/deuxième.safetensors': cannot read")

    def test_scales_that_may_be_for_columns_are_refused(self) -> None:
        weight, scales = np.zeros((K, K), np.uint8), np.ones((1, K), np.float32)
        self.write("in", serialize({"l.weight": (weight, FP8), "l.weight_scale": scales}))
        self.assertIn("is F32 [1, 64], but must be", self.succeeds("layers in").stderr)

    def test_a_pipe_gives_what_a_file_does(self) -> None:
        file = serialize({"x": self.random.standard_normal((600, 512), np.float32)})
        self.write("in", file)
        self.succeeds("quantize in -o out --to nvfp4 --device host")
        command = [BUILD / "bin/scalemm", *"quantize - -o - --to nvfp4 --device host".split()]
        for scratch in self.folder, self.folder / "gone":
            env = self.env | {"TMPDIR": str(scratch)}
            done = subprocess.run(command, input=file, env=env, capture_output=True)
            self.assertEqual(done.stdout, (self.folder / "out").read_bytes())
            self.assertEqual(b"held in memory" in done.stderr, not scratch.exists())
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"in", "out"})

    def test_standard_output_by_any_name_gets_only_the_tensors(self) -> None:
        self.write("in", serialize({"w": np.ones((2, 32), np.float32)}))
        self.succeeds("quantize in -o out --to mxfp8 --device host")
        for name in "/dev/fd/1", "/proc/self/fd/1":
            command = [BUILD / "bin/scalemm", "quantize", "in", "-o", name, "--to", "mxfp8"]
            piped = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True)
            self.assertEqual(piped.stdout, (self.folder / "out").read_bytes())

    def test_a_descriptor_of_a_nameless_file_is_written_to(self) -> None:
        with tempfile.TemporaryFile(dir=self.folder) as file:
            command = [BUILD / "bin/scalemm", *GEMM.split(), "-o", f"/dev/fd/{file.fileno()}"]
            subprocess.run(command, env=self.env, pass_fds=[file.fileno()], check=True)
            self.assertEqual(file.read().decode(), self.succeeds(GEMM).stdout)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_each_command_names_a_foreign_file_and_keeps_it(self) -> None:
        file = serialize(self.rowwise()[0])
        header, data = split(file)
        archive, array = io.BytesIO(), io.BytesIO()
        with zipfile.ZipFile(archive, "w") as members:
            members.writestr("archive/data.pkl", pickle.dumps({}))
        np.save(array, np.zeros(3))
        shifted = {"dtype": "U8", "shape": [8], "data_offsets": [1, 9]}
        for contents, message in [
            (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
            (archive.getvalue(), "as torch.save writes"),
            (pickle.dumps({"a": 1}), "a pickle"),
            (array.getvalue(), "a NumPy file"),
            (gzip.compress(file), "unpack it first"),
            (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
            (b'{\n  "weight_map": {}\n}', "if it is an index"),
            *((part, "download cut off") for part in (b"", file[:50], file[:-1], bytes(999))),
            (join(json.dumps(header | {"x": shifted}), data), "and 'x' overlap"),
            (
                join(json.dumps(header | {"x": header["a"]}).replace('"x"', '"b"'), data),
                "'b' twice",
            ),
            (join(json.dumps({"x": shifted | {"dtype": "I32"}}), data), "does not fill"),
            (join(json.dumps(header)[:-1] + ",}", data), "unexpected '}'"),
        ]:
            self.write("in", contents)
            self.fails("run in -o in --a mxfp8 --b mxfp8", message)
            self.fails("quantize in -o in --to mxfp8", message)
            self.fails("layers in", message)
            self.assertEqual((self.folder / "in").read_bytes(), contents)
        self.write("index.json", "version https://git-lfs.github.com/spec/v1\n")
        self.fails("layers index.json", "Git LFS")
        self.fails("quantize . -o out --to mxfp8", "is a folder")


class Text(FileTest):
    def on_the_mock(self) -> None:
        self.env |= {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")}

    def assert_reads_alike(self, name: str, text: str, line: str) -> str:
        self.write(name, text)
        expected = self.succeeds(line).stdout
        for form, contents in savings(text):
            with self.subTest(name=name, form=form):
                self.write(name, contents)
                self.assertEqual(self.succeeds(line).stdout, expected)
        return expected

    def test_mlir_and_cuda(self) -> None:
        ptx = self.succeeds(GEMM).stdout
        gemm = "// Le modèle\n" + self.succeeds(f"{GEMM} --emit mlir").stdout
        self.assertEqual(self.assert_reads_alike("g.mlir", gemm, "compile g.mlir"), ptx)
        cuda = "// Plafonné\n#define CAP 30\nfloat epilogue(float x) { return fminf(x, CAP); }\n"
        capped = self.assert_reads_alike("f.cu", cuda, f"{GEMM} --function f.cu")
        self.assertIn("0f41F00000", capped)

    def test_shape_lists(self) -> None:
        self.on_the_mock()
        line = "cache warm --shapes s.csv --a e4m3:row --b e4m3:row"
        untidy = 'Les couches du modèle\n;;\nK;Note;N\n32;"a;b";16\n;;\n'
        self.assert_reads_alike("s.csv", untidy, line)
        listed = self.succeeds("cache list").stdout
        self.assertIn("n=16 k=32", listed)
        self.write("s.csv", "n,k\n16,32\n")
        self.succeeds(line)
        self.assertCountEqual(self.succeeds("cache list").stdout.split("\n"), listed.split("\n"))
        self.write("s.csv", 'n;k;note\n16;32;a,"b\n')
        self.succeeds(line)
        self.write("s.csv", 'n,k,note\n16,32,"b\n32,32,\n')
        self.fails(line, "line 2 opens a quote")
        self.write("s.csv", "n,k,note\n4,096,128\n")
        self.fails(line, "look like one number")

    def test_tuning_files(self) -> None:
        self.on_the_mock()
        self.env["SCALEMM_TUNING_FILE"] = "t.json"
        problem = "a=e4m3:row b=e4m3:row n=16 k=32 out=bf16"
        result = dict(schedule="group=5", m=8, problem=problem, sms=4, arch="sm_90a", note="é")
        results = [result | {"gpu": gpu} for gpu in ("Mock GPU", "\x1b[2J")]
        text = json.dumps({"results": results, "version": 1}, indent=1, ensure_ascii=False)
        line = "bench --a e4m3:row --b e4m3:row --m 1 --n 16 --k 32 --no-peer --rounds 1 --json"
        self.assertIn("group=5", self.assert_reads_alike("t.json", text, line))
        self.assertIn("2 results, 1 for \\1B[2J, 1 for Mock GPU", self.succeeds("info").stdout)

    def test_names_reach_code_and_json_as_text(self) -> None:
        name = "a\\22) { trap; } // {0}"
        gemm = self.succeeds(f"{GEMM} --emit mlir").stdout.replace("@scalemm_gemm", f'@"{name}"')
        self.write("g.mlir", gemm)
        self.assertEqual(self.succeeds("compile g.mlir").stdout, self.succeeds(GEMM).stdout)

        kernels = set()
        for path in "f.cu", '-x "\n#error {0} %n.cu':
            self.write(path, "float epilogue(float x) { return x * x; }")
            kernels.add(self.succeeds(GEMM, f"--function={path}").stdout)
        self.assertEqual(len(kernels), 1)

        self.on_the_mock()
        group = '=1, "é" \\ {0} \x1b[2J'
        self.write("s.csv", 'group,m,n,k\n"' + group.replace('"', '""') + '",1,16,16\n')
        line = "bench --shapes s.csv --a e4m3:row --b e4m3:row --no-peer --rounds 1 --json -o out"
        self.assertNotIn("\x1b", self.succeeds(line).stdout)
        self.assertEqual(
            json.loads((self.folder / "out").read_text())["results"][0]["group"], group
        )

    def test_names_reach_messages_as_text(self) -> None:
        entry = {"dtype": "\x1b[2J", "shape": [1], "data_offsets": [0, 0]}
        self.write("in", join(json.dumps({"a": entry, "é\x07": entry}), b""))
        self.fails("run in -o out --a mxfp8 --b mxfp8", "[a, é\\07]")
        self.write("in", join(json.dumps(dict.fromkeys(("a", "b"), entry)), b""))
        self.fails("run in -o out --a mxfp8 --b mxfp8", "a is \\1B[2J [1]")
        self.write("g.mlir", "é \x1b[2J")
        self.assertNotIn("\x1b", self.fails("compile g.mlir", "g.mlir:1:1").stderr)

        name = "l'été'; touch x #"
        self.write("in", serialize({name: np.ones((2, 5), np.float32)}))
        line = "quantize in -o out --to mxfp8 --device host"
        advice = shlex.split(self.fails(line, name).stderr.split("leave it out with ")[1])
        self.assertEqual(advice, ["--exclude", name])
        self.succeeds(line, *advice)
