"""CUTLASS's GEMMs give right results on the simulator."""

import ctypes
import os
from ctypes import POINTER, c_int, c_uint, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from reference import product, random_operand
from simulator import CalibrationCase, Simulator

Encode = ctypes.CFUNCTYPE(
    None,
    c_void_p,
    c_int,
    c_int,
    c_uint64,
    POINTER(c_uint64),
    POINTER(c_uint64),
    POINTER(c_uint32),
    c_int,
)


class Request(ctypes.Structure):
    _fields_ = (("shape", c_int * 3), ("addresses", c_uint64 * 5), ("encode", Encode))


class Launch(ctypes.Structure):
    _fields_ = (
        ("dims", c_uint * 9),
        ("shared_bytes", c_int),
        ("parameters", ctypes.c_ubyte * 4096),
    )


class CutlassCalibration(CalibrationCase):
    def check(self, name, a_type, b_type, scaling, shape, form):
        m, n, k = shape
        random = np.random.default_rng(3)
        a = random_operand(random, a_type, scaling, m, k)
        b = random_operand(random, b_type, scaling, n, k)
        expected, tolerance = product(a, b, 20)
        tolerance += np.abs(expected) * 2.0**-11
        built = Path(os.environ["SCALEMM_CUTLASS_BUILD"])
        describe = getattr(ctypes.CDLL(built / "host.so"), f"describe{name}")
        describe.restype = ctypes.c_bool
        ptx = (built / f"{name}.ptx").read_text()

        for seed in (1, 2):
            simulator = Simulator(100, seed=seed)

            def encode(target, kind, rank, address, extents, strides, box, swizzle, on=simulator):
                dimensions = extents[:rank], strides[: rank - 1], box[:rank]
                encoded = on.encode(kind, address, *dimensions, swizzle)
                ctypes.memmove(target, encoded, len(encoded))

            inputs = (a.data, b.data, a.scales, b.scales)
            addresses = [0 if x is None else simulator.upload(x) for x in inputs]
            d = simulator.allocate(2 * m * n)
            request = Request(shape, (*addresses, d), Encode(encode))
            launch = Launch()
            self.assertTrue(describe(ctypes.byref(request), ctypes.byref(launch)))
            parameters = [bytes(launch.parameters)]
            simulator.launch("entry", ptx, launch.dims, launch.shared_bytes, parameters)
            self.assertIn(form, simulator.forms())
            result = simulator.download(d, (n, m), np.float16).T
            self.accept(simulator, result, expected, tolerance)

    def test_fp8_with_multicast(self):
        form = "tcgen05.commit.cta_group::1.multicast"
        self.check("Fp8", "e4m3", "e5m2", None, (392, 392, 592), form)

    def test_fp8_pairs_in_a_cluster_of_eight(self):
        form = "tcgen05.mma.cta_group::2.kind::f8f6f4"
        self.check("Fp8Pair", "e4m3", "e5m2", None, (1000, 392, 592), form)

    def test_mxfp8_by_mxfp4_with_192_columns(self):
        form = "tcgen05.mma: B's scales start 2 columns into a chunk"
        self.check("MixedPair", "e4m3", "e2m1", "mx", (392, 712, 640), form)

    def test_mxfp4_with_64_columns(self):
        form = "tcgen05.mma: B's scales start 2 columns into a chunk"
        self.check("Mxfp4Pair", "e2m1", "e2m1", "mx", (392, 312, 1024), form)

    def test_nvfp4_with_overlapped_accumulators(self):
        form = "tcgen05.mma.cta_group::2.kind::mxf4nvf4.block16 ue4m3"
        self.check("Nvfp4Pair", "e2m1", "e2m1", "nv", (648, 712, 1024), form)
