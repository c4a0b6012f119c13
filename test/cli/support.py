"""Runs the scalemm program in a scratch folder, with a cache of its own."""

import os
import pathlib
import subprocess
import tempfile
import unittest

BUILD = pathlib.Path(os.environ["SCALEMM_BUILD_DIR"])
SOURCE = pathlib.Path(__file__).resolve().parents[2]
MOCK = BUILD / "test/unit/mock_cuda"


class CommandTest(unittest.TestCase):
    # Set it to gpu to repeat on hardware the tests that name this.
    device = os.environ.get("SCALEMM_TEST_DEVICE", "sim")

    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" é%")))
        self.cache = self.folder / "cache"
        self.env = os.environ | {"SCALEMM_CACHE_DIR": str(self.cache)}
        self.env.pop("SCALEMM_TUNING_FILE", None)

    def call(self, line, *words):
        command = [BUILD / "bin/scalemm", *line.split(), *words]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, encoding="utf-8"
        )

    def succeeds(self, line, *words):
        done = self.call(line, *words)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done

    def fails(self, line, message):
        done = self.call(line)
        self.assertIn(done.returncode, (1, 2), done.stdout + done.stderr)
        self.assertIn(message, done.stderr)
        return done
