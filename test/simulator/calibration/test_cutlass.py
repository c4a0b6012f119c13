"""CUTLASS's GEMMs give right results on the simulator."""

import cutlass_case


class CutlassCalibration(cutlass_case.CutlassCase):
    def test_fp8_with_multicast(self):
        form = "tcgen05.commit.cta_group::1.multicast"
        self.check("Fp8", "e4m3", "e5m2", None, (392, 392, 592), form)

    def test_mn_major_fp8_pairs_in_a_cluster_of_eight(self):
        form = "tcgen05.mma.cta_group::2: B is MN-major"
        self.check("Fp8Pair", "e4m3", "e5m2", None, (1008, 400, 592), form, mn_major=True)

    def test_mxfp8_by_mxfp4_with_192_columns(self):
        form = "tcgen05.mma: B's scales start 2 columns into a chunk"
        self.check("MixedPair", "e4m3", "e2m1", "mx", (392, 712, 640), form)

    def test_mxfp6_both_ways(self):
        for a, b in (("e2m3", "e3m2"), ("e3m2", "e2m3")):
            form = f"kind::mxf8f6f4.block32 ue8m0: A is {a}"
            self.check("Mxfp6Pair", a, b, "mx", (392, 312, 640), form)

    def test_mxfp4_with_64_columns(self):
        form = "tcgen05.mma: B's scales start 2 columns into a chunk"
        self.check("Mxfp4Pair", "e2m1", "e2m1", "mx", (392, 312, 1024), form)

    def test_nvfp4_with_overlapped_accumulators(self):
        form = "tcgen05.mma.cta_group::2.kind::mxf4nvf4.block16 ue4m3"
        self.check("Nvfp4Pair", "e2m1", "e2m1", "nv", (648, 712, 1024), form)

    def test_k96_nvfp4_pairs_with_256_columns(self):
        form = "K = 96: B's scales go on 8 columns later"
        self.check("K96NvPair", "e2m1", "e2m1", "nv", (392, 520, 2048), form)

    def test_sm120_mxfp4_by_mxfp6(self):
        self.check("Sm120Fp4ByFp6", "e2m1", "e2m3", "mx", (264, 312, 640), "ldmatrix.b6x16_p32")
