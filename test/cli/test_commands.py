"""The commands that need neither tensors nor a GPU."""

from support import CommandTest

GEMM = "compile --arch sm_100a --a nvfp4 --b nvfp4 --n 256 --k 512"


class Help(CommandTest):
    def test_each_has_an_example(self):
        commands = "compile run quantize check bench tune pairs info cache".split()
        for command in ["", *commands, "cache clear", "cache warm"]:
            text = self.succeeds(f"{command} --help").stdout
            self.assertIn(f"Example:\n  scalemm {command}", text)

    def test_no_command_is_a_failure(self):
        self.fails("", "Compile a GEMM")


class Pairs(CommandTest):
    def test_lists_the_sites_on_each_target(self):
        row = r"e2m1:nv +\| e2m1:nv .* operand, operand +\| native, native +\| native, native"
        self.assertRegex(self.succeeds("pairs").stdout, row)


class Compile(CommandTest):
    def test_emits_each_stage(self):
        stages = {"mlir": "smm.gemm", "tile": "tile.", "nvvm": "nvvm.", "ptx": ".target sm_100a"}
        for stage, mark in stages.items():
            self.assertIn(mark, self.succeeds(f"{GEMM} --emit {stage}").stdout)

    def test_a_file_gives_the_same_kernel_as_its_options(self):
        line = f"{GEMM} --m 16 --out f32 --bias f16 --c f32 --device-alpha --global-scale b"
        line += " --scale-layout swizzled"
        text = self.succeeds(f"{line} --emit mlir").stdout
        (self.folder / "gemm.mlir").write_text("\ufeff" + text, newline="\r\n")
        ptx = self.succeeds("compile gemm.mlir --arch sm_100a").stdout
        self.assertEqual(ptx, self.succeeds(line).stdout)
        self.assertNotEqual(ptx, self.succeeds(GEMM).stdout)
        self.fails("compile gemm.mlir --arch sm_100a --n 8", "describes the problem")

    def test_a_files_schedule_is_named_where_it_stands_in_the_way(self):
        problem = "--a nvfp4 --b nvfp4 --n 512 --k 512"
        self.succeeds(f"compile --arch sm_100a {problem} --schedule pair=1 --emit mlir -o g.mlir")
        self.fails("compile g.mlir --arch sm_90a", "g.mlir gives a schedule")
        self.assertIn("--m guides only", self.succeeds("compile g.mlir --m 8").stderr)
        dropped = self.succeeds("compile g.mlir --arch sm_90a --m 8 --schedule", "")
        afresh = self.succeeds(f"compile --arch sm_90a {problem} --m 8")
        self.assertEqual((dropped.stdout, dropped.stderr), (afresh.stdout, ""))

    def test_takes_pytorchs_names_in_any_case(self):
        ours = "--arch sm_90a --a e4m3:1x128 --b e4m3:row --out bf16 --n 64"
        theirs = "--arch SM_90 --a float8_e4m3fn:BlockWise1x128 --b E4M3:ROW --out bfloat16 --n 064"
        self.assertEqual(*(self.succeeds(f"compile {x} --k 256").stdout for x in (ours, theirs)))

    def test_explains_the_schedule_asked_for(self):
        text = self.succeeds(f"{GEMM} --explain --schedule stages=3").stdout
        self.assertRegex(text, r"schedule .*stages=3,")
        self.assertRegex(text, r"[1-9]\d* registers at entry, 0 bytes spilled")

    def test_a_failure_says_why_and_keeps_the_output(self):
        (self.folder / "out").write_text("precious")
        for old, new, message in [
            ("--a nvfp4", "--a e2m1:row", "The nearest pair that does is"),
            ("--a nvfp4", "--a nvfp4 --bias e4m3", "must be bf16, f16 or f32"),
            ("sm_100a", "sm_80", "--arch: "),
            ("--arch sm_100a", "", "--arch is missing"),
            ("--a nvfp4", "--a fp7", "--a: "),
            ("--b nvfp4", "", "--b is missing"),
            ("512", "500", "K is 500"),
            ("512", "5e2", "expected a whole number"),
            ("512", "512 --emit sass", "expected mlir, tile, nvvm, ptx, cubin or kernel"),
            ("512", "512 --schedule stages=99", "no legal schedule"),
        ]:
            self.fails(GEMM.replace(old, new) + " -o out", message)
        self.assertEqual((self.folder / "out").read_text(), "precious")
        self.fails(f"{GEMM} -o nowhere/out", "cannot write nowhere/out")
        self.fails(f"{GEMM} -o /dev/full", "No space left")

    def test_writes_through_a_link_and_keeps_permissions(self):
        target = self.folder / "target"
        target.touch()
        target.chmod(0o664)
        (self.folder / "link").symlink_to(target)
        self.succeeds(f"{GEMM} -o link")
        self.assertIn(".entry", target.read_text())
        self.assertEqual(target.stat().st_mode & 0o777, 0o664)
        target.unlink()
        self.succeeds(f"{GEMM} -o link")
        self.assertIn(".entry", target.read_text())
        target.unlink()
        target.symlink_to("link")
        self.fails(f"{GEMM} -o link", "form a loop")


class Cache(CommandTest):
    def cubin(self, arch="sm_100a"):
        done = self.succeeds(f"{GEMM.replace('sm_100a', arch)} --emit cubin -o k.cubin")
        cubin = (self.folder / "k.cubin").read_bytes()
        self.assertEqual(cubin[:4], b"\x7fELF")
        return cubin, done.stderr

    def test_reuses_an_entry_and_rebuilds_a_damaged_one(self):
        first = self.cubin()
        (entry,) = self.cache.glob("*.smmk")
        inode = entry.stat().st_ino
        self.assertEqual(self.cubin(), first)
        self.assertEqual(entry.stat().st_ino, inode)
        entry.write_bytes(entry.read_bytes()[:-9])
        self.assertIn("unusable: wrong checksum", self.succeeds("cache list").stdout)
        self.assertEqual(self.cubin(), first)
        self.assertIn("sm_100a  a=e2m1:nv", self.succeeds("cache list").stdout)

    def test_asks_ptxas_for_its_version_once(self):
        # For Blackwell, it may ask several.
        first = self.cubin("sm_90a")
        (note,) = self.cache.glob("*.note")
        text, inode = note.read_text(), note.stat().st_ino
        self.cubin("sm_90a")
        self.assertEqual(note.stat().st_ino, inode)
        note.write_text("9" + text)
        self.assertEqual(self.cubin("sm_90a"), first)
        self.assertEqual(note.read_text(), text)
        self.assertEqual(len(list(self.cache.glob("*.smmk"))), 1)

    def test_clear_removes_only_our_files(self):
        self.cubin()
        others = {"notes.smmk", "0" * 32, "0" * 32 + ".smmk.bak", "g" * 32 + ".smmk"}
        for name in others:
            (self.cache / name).touch()
        self.assertIn("removed 1 kernel,", self.succeeds("cache clear").stdout)
        self.assertEqual({path.name for path in self.cache.iterdir()}, others)

    def test_finds_its_folder_or_does_without(self):
        del self.env["SCALEMM_CACHE_DIR"]
        self.env |= {"XDG_CACHE_HOME": str(self.folder / "xdg"), "HOME": str(self.folder)}
        self.assertIn("xdg/scalemm: 0 kernels", self.succeeds("info").stdout)
        del self.env["XDG_CACHE_HOME"]
        self.assertIn("/.cache/scalemm: 0 kernels", self.succeeds("info").stdout)
        del self.env["HOME"]
        self.assertEqual(self.cubin()[1].count("warning: kernels are not kept on disk"), 1)


class Check(CommandTest):
    def test_refuses_options_that_allow_no_case(self):
        self.fails("check --device sim --arch sm_90a --a e2m1:row", "does not run on sm_90a")
        self.fails("check --device sim --k 100 --cases 2", "K is 100")
        self.fails("check --device sim --large", "needs a GPU")
        self.fails("check --device tpu", "expected auto, gpu or sim")
        self.fails("check --sim-sms 2", "need --device sim")
