"""Runs the examples of the README and the guide, as they stand and in their order.

A word after a block's language says how:

    setup   it installs, and is left to test/package and test/python
    gpu     it runs only if SCALEMM_TEST_DEVICE is gpu
    driver  it runs on a Hopper GPU, or else behind the mock driver
    output  the block before must have printed it

A `cpp` block is saved under the name in its first line.
"""

import contextlib
import io
import os
import pathlib
import subprocess
import tempfile
import unittest
import unittest.mock

import torch
from markdown_it import MarkdownIt

SOURCE = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ["SCALEMM_BUILD_DIR"]).resolve()
MOCK = BUILD / "test/unit/mock_cuda"
ON_GPU = os.environ.get("SCALEMM_TEST_DEVICE") == "gpu"


class Examples(unittest.TestCase):
    def setUp(self):
        self.assertEqual(torch.cuda.is_available(), ON_GPU)
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        checkout = folder / "checkout"
        checkout.mkdir()
        for name in "compiler", "runtime":
            (checkout / name).symlink_to(SOURCE / name)
        (checkout / "build").symlink_to(BUILD)
        variables = {
            "SCALEMM": str(checkout),
            "PATH": f"{BUILD}/bin:{os.environ['PATH']}",
            "SCALEMM_CACHE_DIR": str(folder / "cache"),
        }
        self.enterContext(unittest.mock.patch.dict(os.environ, variables))
        os.environ.pop("SCALEMM_TUNING_FILE", None)
        self.enterContext(contextlib.chdir(folder))
        torch.manual_seed(1)

    def shell(self, text, mark):
        env = dict(os.environ)
        if mark == "driver" and not (ON_GPU and torch.cuda.get_device_capability() == (9, 0)):
            env |= {"CUDA_HOME": str(MOCK), "LD_LIBRARY_PATH": str(MOCK / "lib")}
        script = f'c++() {{ command "${{CXX:-c++}}" "$@"; }}\n{text}'
        done = subprocess.run(["bash", "-euc", script], env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def follow(self, page):
        """Each section starts from the names of the first that has Python, as a reader's does."""
        start, names, printed, ran = {}, {}, "", 0
        for token in MarkdownIt().parse((SOURCE / page).read_text("utf-8")):
            if token.type == "heading_open" and token.tag == "h2":
                start = start or names
                names = dict(start)
            if token.type != "fence":
                continue
            language, _, mark = token.info.partition(" ")
            self.assertIn(mark, ("", "setup", "gpu", "driver", "output"))
            if mark == "setup" or (mark == "gpu" and not ON_GPU):
                continue
            ran += 1
            place = f"{page}:{token.map[0] + 1}"
            with self.subTest(place):
                if mark == "output":
                    self.assertIn(token.content, printed)
                elif language == "sh":
                    printed = self.shell(token.content, mark)
                elif language == "cpp":
                    pathlib.Path(token.content.split()[1]).write_text(token.content)
                else:
                    self.assertEqual(language, "python")
                    with contextlib.redirect_stdout(io.StringIO()) as output:
                        exec(compile(token.content, place, "exec"), names)
                    printed = output.getvalue()
        self.assertGreater(ran, 1)

    def test_readme(self):
        self.follow("README.md")

    def test_guide(self):
        self.follow("docs/guide.md")

    def test_experts(self):
        self.follow("docs/experts.md")
