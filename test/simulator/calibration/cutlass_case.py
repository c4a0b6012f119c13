"""Runs a kernel of CutlassGemms.cu on the simulator."""

import ctypes
import os
import re
from ctypes import POINTER, c_int, c_uint, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from reference import product, random_operand
from simulator import CalibrationCase, Simulator

# Of CUTLASS's MXF8F6F4Format. Only the FP6 kernels take types at run time.
FP6_CODES = {"e2m3": 3, "e3m2": 4}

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
    _fields_ = (
        ("shape", c_int * 3),
        ("types", c_uint8 * 2),
        ("addresses", c_uint64 * 5),
        ("encode", Encode),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("dims", c_uint * 9),
        ("shared_bytes", c_int),
        ("parameters", ctypes.c_ubyte * 4096),
    )


class CutlassCase(CalibrationCase):
    library = "host.so"

    def ptx_file(self, name):
        return f"{name}.ptx"

    def check(self, name, a_type, b_type, scaling, shape, form, mn_major=False):
        m, n, k = shape
        random = np.random.default_rng(3)
        a = random_operand(random, a_type, scaling, m, k)
        b = random_operand(random, b_type, scaling, n, k)
        expected, tolerance = product(a, b, 20)
        tolerance += np.abs(expected) * 2.0**-11
        built = Path(os.environ["SCALEMM_CUTLASS_BUILD"])
        describe = getattr(ctypes.CDLL(built / self.library), f"describe{name}")
        describe.restype = ctypes.c_bool
        ptx = (built / self.ptx_file(name)).read_text()
        arch = int(re.search(r"\.target sm_(\d+)", ptx)[1])
        data = (a.data.T, b.data.T) if mn_major else (a.data, b.data)
        types = (FP6_CODES.get(a_type, 0), FP6_CODES.get(b_type, 0))

        for seed in (1, 2):
            simulator = Simulator(arch, seed=seed)

            def encode(target, kind, rank, address, extents, strides, box, swizzle, on=simulator):
                dimensions = extents[:rank], strides[: rank - 1], box[:rank]
                encoded = on.encode(kind, address, *dimensions, swizzle)
                ctypes.memmove(target, encoded, len(encoded))

            inputs = (*data, a.scales, b.scales)
            addresses = [0 if x is None else simulator.upload(x) for x in inputs]
            d = simulator.allocate(2 * m * n)
            request = Request(shape, types, (*addresses, d), Encode(encode))
            launch = Launch()
            self.assertTrue(describe(ctypes.byref(request), ctypes.byref(launch)))
            parameters = [bytes(launch.parameters)]
            simulator.launch(f"run{name}", ptx, launch.dims, launch.shared_bytes, parameters)
            self.assertIn(form, simulator.forms())
            result = simulator.download(d, (n, m), np.float16).T
            self.accept(simulator, result, expected, tolerance)
