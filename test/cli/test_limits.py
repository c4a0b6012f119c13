"""The documented limits: what is within them is read, and the rest refused, under caps."""

import json
import os
import resource
import struct
import subprocess

from support import BUILD, CommandTest

EMPTY = '{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
QUANTIZE = "quantize in -o out --to mxfp8 --device host"
WARM = "cache warm --a e4m3:row --b e4m3:row --shapes"


class Limits(CommandTest):
    def capped(self, line: str, message: str, status: int = 1, mebibytes: int = 256) -> None:
        """The caps are far above what is needed, and far below what a missing limit costs."""

        def cap() -> None:
            resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        with subprocess.Popen(
            [BUILD / "bin/scalemm", *line.split()],
            cwd=self.folder,
            env=self.env,
            preexec_fn=cap,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, ending, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ending)
        self.assertEqual(process.returncode, status, output[-999:])
        self.assertTrue(message in output, output[-999:])
        # The cap on data leaves out the pages of mapped files.
        self.assertLess(usage.ru_maxrss, mebibytes << 10, "the peak resident KiB")

    def header(self, text: str, data_bytes: int = 0) -> None:
        with open(self.folder / "in", "wb") as file:
            file.write(struct.pack("<Q", len(text)) + text.encode())
            file.truncate(8 + len(text) + data_bytes)

    def test_headers_past_a_limit(self) -> None:
        for text, message in [
            ('{"t":' + "[" * 10**6, "nests more than 16 levels"),
            ('{"t":[' + '{"":0},' * 10**6 + "0]}", "more objects than the limit of 100000"),
            ('{"t":[' + "0," * 10**7 + "0]}", "more values than the limit of 2000000"),
            ("{" + '"t":0,' * 10**6 + '"u":0}', "more entries than the limit of 1000000"),
            ('{"t":' + EMPTY.replace("[0]", str([0] * 17)) + "}", "17 dimensions, but the limit"),
            ('{"t":{"dtype":"F32","shape":[0,4611686018427387904],"data_offsets":[0,0]}}', "K is"),
        ]:
            self.header(text)
            self.capped(QUANTIZE, message)

    def test_the_size_of_a_header(self) -> None:
        self.header("{" + " " * (10**8 - 2) + "}")
        self.capped("layers in", "none of the 0 tensors", status=0, mebibytes=512)
        with open(self.folder / "in", "r+b") as file:
            file.write(struct.pack("<Q", 10**8 + 1))
        self.capped("layers in", "claims 100000001 bytes, but the limit is 100000000")

    def test_many_tensors(self) -> None:
        self.header("{" + ",".join(f'"{i}":{EMPTY}' for i in range(200_000)) + "}")
        self.capped(QUANTIZE, "200000 copied", status=0, mebibytes=384)

    def test_a_large_file_costs_only_the_tensors_that_are_read(self) -> None:
        entries, end = {}, 0
        for name, size in {"a": 16, "a_scale": 4, "b": 16, "b_scale": 4, "rest": 1 << 34}.items():
            dtype, shape = ("F32", []) if size == 4 else ("U8", [1, size])
            entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
            end += size
        self.header(json.dumps(entries), end)
        self.capped("layers in", "none of the 5 tensors", status=0)
        self.capped("run in -o out --a e4m3:tensor --b e4m3:tensor --arch sm_103a", "running", 0)

    def test_inputs_that_are_endless_or_huge(self) -> None:
        self.capped(QUANTIZE.replace(" in ", " /dev/zero "), "starts with zeros")
        self.capped(f"{WARM} /dev/zero", "larger than 4 MiB")
        self.capped("compile /dev/zero", "larger than 4 MiB")
        with open(self.folder / "index.json", "wb") as file:
            file.truncate(1 << 32)
        self.capped("layers index.json", "the limit for an index is 100000000")

    def test_a_tuning_file_of_many_objects(self) -> None:
        (self.folder / "t.json").write_text('{"results":[' + '{"m":0},' * 10**6 + "0]}")
        self.env["SCALEMM_TUNING_FILE"] = "t.json"
        self.capped("info", "more objects than the limit", status=0, mebibytes=1024)

    def test_a_wide_and_long_shape_list(self) -> None:
        (self.folder / "in").write_text("n,k" + "," * 10**6 + "\n" + "16,16\n" * 10**5 + "x\n")
        self.capped(f"{WARM} in", "line 100002: n is 'x'")

    def test_mlir_that_would_overflow_the_stack_or_never_end(self) -> None:
        for text, message in [
            ("#a = " + "[" * 10**6, "brackets 1000000 deep"),
            ("#a = affine_map<(d0) -> (" + "- " * 10**6 + "d0)>", "has an affine_map"),
            ("#a = " + "9" * 10**6 + " : i16000000", "a number of 1000000 digits"),
        ]:
            (self.folder / "in").write_text(text)
            self.capped("compile in", message)
