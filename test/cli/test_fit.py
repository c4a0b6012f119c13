"""tools/fit/fit.py, on times that a known machine would give."""

import ctypes
import itertools
import json
import re
import subprocess
import sys

from support import BUILD, SOURCE, CommandTest

LIBRARY = BUILD / "lib/libscalemm-fit.so"
HEADER = (SOURCE / "compiler/schedule/Machine.h").read_text()
OPERAND = "e4m3:row"
FORMS = [b"none"] * 3


def constants(header):
    text = re.search(r"Machine hopper = (.*?);", header, re.S)[1]
    return [float(number) for number in re.findall(r"\d[\d.e-]*", text)]


class Fit(CommandTest):
    def fit(self, *words):
        command = [sys.executable, SOURCE / "tools/fit/fit.py", "--library", LIBRARY, *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def test_finds_a_slower_memory_and_writes_it(self):
        def memory(header):
            return float(re.search(r"\.memoryPerByte = ([^,]*)", header)[1])

        model = ctypes.CDLL(str(LIBRARY))
        results = []
        for m, n, k in itertools.product((8, 200, 3000), (1024, 16384), (512, 16384)):
            tiles = "tile=64x16,swap=1", "tile=128x64,swap=1", "tile=128x128", "tile=192x96"
            timings = [{"schedule": tile} for tile in tiles]
            results.append(dict(a=OPERAND, b=OPERAND, m=m, n=n, k=k, timings=timings))
            for tile in tiles:
                model.addKernel(*[OPERAND.encode()] * 2, m, n, k, 0, 0, 0, *FORMS, tile.encode())
        slower = [x * (2 if x == memory(HEADER) else 1) for x in constants(HEADER)]
        times = (ctypes.c_double * (4 * len(results)))()
        model.predict((ctypes.c_double * len(slower))(*slower), 132, times)
        pairs = [(result, timing) for result in results for timing in result["timings"]]
        for (result, timing), time in zip(pairs, times, strict=True):
            time += 1.5 * (result["m"] <= 128)
            timing |= {"us": time, "samples_us": [time]}
        report = {"arch": "sm_90a", "fast_accum": False, "mn_major": "", "results": results}
        (self.folder / "r.json").write_text(json.dumps(report))
        (self.folder / "Machine.h").write_text(HEADER)

        done = self.fit("r.json", "--header", "Machine.h", "--write")
        self.assertEqual(done.returncode, 0, done.stderr)
        written = (self.folder / "Machine.h").read_text()
        self.assertAlmostEqual(memory(written) / memory(HEADER), 2, delta=0.2)
        self.assertEqual(written.split("blackwell")[1:], HEADER.split("blackwell")[1:])

    def test_refuses_another_architecture(self):
        (self.folder / "r.json").write_text('{"arch": "sm_100a"}')
        self.assertIn("r.json is from sm_100a", self.fit("r.json").stderr)
