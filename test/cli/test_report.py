"""`scalemm report` on the simulator, and as on a GPU behind the mock driver."""

import json
import os
import re

from support import MOCK, CommandTest

TIMINGS = [{"kind": "default", "us": 10.0}, {"kind": "deepgemm", "us": 12.5}]
RESULT = {"a": "e4m3:1x128", "b": "e4m3:128x128", "m": 4, "n": 16, "k": 128, "timings": TIMINGS}
TIMES = json.dumps({"results": [RESULT]})
# It has DeepGEMM, and no Humming.
PYTHON = f"""#!/bin/sh
case "$2 $3 $4" in
  "-c "*" humming") echo humming;;
  "-m scalemm.peers.deepgemm "*) grep -q 4,16,128 "$4" && echo '{TIMES}';;
esac
"""


def rows(report):
    """Each part's kinds, passes and failures."""
    found = re.findall(r"^\| ([\w -]+) \| (\d+) \| (\d+) \| (\d+) \|$", report, re.M)
    return {title: tuple(map(int, counts)) for title, *counts in found}


class Simulated(CommandTest):
    def test_every_kind_is_checked_and_none_is_timed(self):
        self.env["HOME"] = str(self.folder)
        line = "report --device sim --arch sm_90a --cases 1 -o out.md"
        self.assertEqual(self.succeeds(line).stdout, "")
        report = (self.folder / "out.md").read_text()
        self.assertIn("no failure on the simulator, as sm_90a", report)
        self.assertIn("~/cache", report)
        self.assertEqual(len(rows(report)), 8)
        for kinds, passed, failed in rows(report).values():
            self.assertGreaterEqual(passed, max(kinds - 1, 1), report)
            self.assertEqual(failed, 0)
        self.assertNotIn("### Times", report)
        self.assertLess(len(report), 3000)

    def test_bad_options_are_refused_at_once(self):
        self.fails("report --only pears", "expected pairs, mixed,")
        self.fails("report --device sim --only times", "need a GPU")
        self.fails("report -o none/out.md", "cannot write none/out.md")
        self.fails("report --shapes none.csv", "cannot read none.csv")
        self.fails("report --device host", "expected auto, gpu or sim")


class Mocked(CommandTest):
    def setUp(self):
        super().setUp()
        self.env |= {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")}

    def tool(self, name, script):
        (self.folder / "bin").mkdir(exist_ok=True)
        (self.folder / "bin" / name).write_text(script)
        (self.folder / "bin" / name).chmod(0o755)

    def test_an_unsupported_card_is_a_failure_or_a_note(self):
        self.env["MOCK_CUDA_CAPABILITY"] = "89"
        report = self.fails("report --device gpu", "1 failure").stdout
        self.assertIn("# the GPU: Mock GPU has compute capability 8.9", report)
        report = self.succeeds("report --only int4 --cases 1").stdout
        self.assertRegex(report, r"(?s)on the simulator.*- The GPU: Mock GPU has compute")

    def test_a_crash_and_a_hang_end_only_their_own_kinds(self):
        self.env["CUDA_HOME"] = str(self.folder)
        # The first kernel to be assembled ends its process, and every later one stops it.
        trouble = 'if /bin/mkdir "$0.seen"; then kill -SEGV $PPID; else kill -STOP $PPID; fi'
        self.tool("ptxas", (MOCK / "bin/ptxas").read_text().replace("exec /bin/cat", trouble))
        report = self.fails("report --only int4 --cases 1 --timeout 5", "2 failures").stdout
        self.assertEqual(rows(report), {"INT4": (2, 0, 2)})
        self.assertEqual(len(re.findall(r"^scalemm check --device gpu .*int4", report, re.M)), 2)
        self.assertIn("it was ended after 5 s", report)

    def test_a_wrong_result_comes_with_the_command_that_repeats_it(self):
        self.env["CUDA_HOME"] = str(self.folder)
        wrong = "exec /bin/sed 's/cvt.rn.bf16x2.f32/cvt.rn.f16x2.f32/'"
        self.tool("ptxas", (MOCK / "bin/ptxas").read_text().replace("exec /bin/cat", wrong))
        report = self.fails("report --only experts --cases 1", "1 failure").stdout
        message, again = re.search(r"# experts: .*(token .*)\nscalemm (.*)", report).groups()
        self.assertIn(message, self.fails(again, "1 of 1 cases failed").stdout)

    def test_times_stand_beside_the_peers_that_are_found(self):
        self.tool("python3", PYTHON)
        self.env["PATH"] = f"{self.folder / 'bin'}{os.pathsep}{self.env['PATH']}"
        (self.folder / "s.csv").write_text("m,n,k\n4,16,128\n4,16,8\n")
        report = self.fails("report --only times --shapes s.csv", "failures").stdout
        again = re.search(r"# timing bf16 x e2m1:nv: .*K is 8.*\nscalemm (.*)", report)[1]
        self.assertEqual(again, "bench --no-peer --a bf16 --b e2m1:nv --m 4 --n 16 --k 8")
        self.assertIn("| bf16 x int4:1x128 | none | 100.0 | failed |", report)
        self.assertIn("- cuBLASLt: ", report)
        self.assertIn("| e4m3:1x128 x e4m3:128x128 | DeepGEMM | 10.0 (1.25) |", report)
        self.assertIn("Humming: Python did not find the package humming", report)
