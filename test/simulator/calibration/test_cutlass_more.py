"""More of CUTLASS's GEMMs, which take too long to compile in every test run."""

import os
import re
from pathlib import Path

import cutlass_case

MX = "mma.sync.kind::mxf8f6f4.1X ue8m0"
SM120_SHAPE = (264, 312, 640)


class MoreCutlassCalibration(cutlass_case.CutlassCase):
    library = "more.so"

    @classmethod
    def tearDownClass(cls):
        """The simulator's page credits this run with some forms."""
        page = Path(os.environ["SCALEMM_SIMULATOR_PAGE"]).read_text()
        section = page.split("# Forms that only the longer run calibrates")[1].split("\n#")[0]
        missing = set(re.findall("^- `([^`]*)`", section, re.MULTILINE)) - cls.forms
        assert not missing, f"no kernel executed {sorted(missing)}"

    def ptx_file(self, name):
        target = 120 if name.startswith("Sm120") else 103 if name.startswith("K96") else 100
        return f"more_sm{target}.ptx"

    def test_bf16_pairs(self):
        form = "tcgen05.mma.cta_group::2.kind::f16"
        self.check("Bf16Pair", "bf16", "bf16", None, (392, 312, 592), form)

    def test_mn_major_mxfp8_pairs(self):
        form = "tcgen05.mma: B is MN-major with swizzle 32"
        self.check("Mxfp8Pair", "e5m2", "e4m3", "mx", (400, 400, 640), form, mn_major=True)

    def test_fp6_without_scales(self):
        for a, b in (("e2m3", "e3m2"), ("e3m2", "e2m3")):
            self.check("Fp6Pair", a, b, None, (392, 312, 640), f"kind::f8f6f4: A is {a}")

    def test_k96_mxfp4(self):
        form = "K = 96: B's scales go on 4 columns later"
        self.check("K96Mx", "e2m1", "e2m1", "mx", (264, 312, 2048), form)

    def test_k96_mxfp4_pairs_with_192_columns(self):
        form = "tcgen05.mma: B's scales start 2 columns into a chunk"
        self.check("K96MxPair", "e2m1", "e2m1", "mx", (392, 520, 2048), form)

    def test_k96_nvfp4(self):
        form = "K = 96: B's scales go on 4 columns later"
        self.check("K96Nv", "e2m1", "e2m1", "nv", (264, 312, 2048), form)

    def test_sm120_fp8(self):
        self.check("Sm120Fp8", "e4m3", "e5m2", None, SM120_SHAPE, "mma.sync.kind::f8f6f4")

    def test_sm120_mxfp8(self):
        self.check("Sm120Mxfp8", "e5m2", "e4m3", "mx", SM120_SHAPE, f"{MX}: A is e5m2")

    def test_sm120_mxfp8_by_mxfp4(self):
        self.check("Sm120Fp8ByFp4", "e4m3", "e2m1", "mx", SM120_SHAPE, f"{MX}: B is e2m1")

    def test_sm120_mxfp6(self):
        self.check("Sm120Fp6", "e2m3", "e3m2", "mx", SM120_SHAPE, f"{MX}: B is e3m2")

    def test_sm120_mxfp6_by_mxfp8(self):
        self.check("Sm120Fp6ByFp8", "e3m2", "e5m2", "mx", SM120_SHAPE, f"{MX}: A is e3m2")

    def test_sm120_mxfp4(self):
        form = "mma.sync.kind::mxf4nvf4.2X ue8m0"
        self.check("Sm120Mxfp4", "e2m1", "e2m1", "mx", SM120_SHAPE, form)

    def test_sm120_nvfp4(self):
        form = "mma.sync.kind::mxf4nvf4.4X ue4m3"
        self.check("Sm120Nvfp4", "e2m1", "e2m1", "nv", SM120_SHAPE, form)
