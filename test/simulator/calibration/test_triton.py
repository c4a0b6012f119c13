"""Triton's GEMMs give right results on the simulator."""

import struct
from dataclasses import dataclass

import numpy as np
import triton
from reference import SCALES, product, random_operand
from simulator import CalibrationCase, Simulator
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_kernels import plain_gemm, scaled_gemm

TYPES = {
    "e4m3": "fp8e4nv",
    "e5m2": "fp8e5",
    "e2m1": "u8",
    "ue8m0": "u8",
    "f16": "fp16",
    "bf16": "bf16",
    "f32": "fp32",
}
PADDED_FP4_MAP = 14


@dataclass
class Descriptor:
    address: int
    shape: tuple[int, ...]
    element: str
    block: list[int]

    def signature(self):
        return f"tensordesc<{TYPES[self.element]}{self.block}>"

    def parameters(self, simulator, meta):
        """The map, the extents and the strides, as Triton's launcher passes them."""
        rank = len(self.shape)
        strides = [int(np.prod(self.shape[i + 1 :])) for i in range(rank)]
        extents = list(self.shape)
        box = list(meta["block_size"])
        if meta["fp4_padded"]:
            extents[-1] *= 2
        encoded = simulator.encode(
            PADDED_FP4_MAP if meta["fp4_padded"] else {1: 0, 2: 1, 4: 2}[meta["elem_size"]],
            self.address,
            extents[::-1],
            [stride * meta["elem_size"] for stride in strides[-2::-1]],
            box[::-1],
            meta["swizzle"],
        )
        return (
            [encoded]
            + [struct.pack("i", extent) for extent in self.shape]
            + [struct.pack("q", stride) for stride in strides]
        )


def launch(simulator, arch, function, grid, descriptors, count, constants):
    kinds = [descriptor.signature() for descriptor in descriptors] + ["i32"]
    kinds += ["constexpr"] * len(constants)
    kernel = triton.compile(
        ASTSource(function, dict(zip(function.arg_names, kinds, strict=True)), constants),
        target=GPUTarget("cuda", arch, 32),
        options={"num_warps": 4, "num_stages": 2 if arch == 120 else 3},
    )
    meta = kernel.metadata
    parameters = []
    for descriptor, layout in zip(descriptors, meta.tensordesc_meta, strict=True):
        parameters += descriptor.parameters(simulator, layout)
    # Two scratch pointers, which these kernels do not use, end the list.
    parameters += [struct.pack("i", count), bytes(8), bytes(8)]
    dims = (*grid, 1, 32 * meta.num_warps, 1, 1, 1, 1, 1)
    simulator.launch(meta.name, kernel.asm["ptx"], dims, meta.shared, parameters)
    return kernel.asm["ptx"]


def describe(simulator, array, element, block, transposed=False):
    if transposed:
        array, block = array.T, block[::-1]
    return Descriptor(simulator.upload(array), array.shape, element, block)


class TritonCalibration(CalibrationCase):
    def check_plain(
        self, arch, a_type, b_type, tile, uses, in_registers=False, specialise=False, mn_major=False
    ):
        # No extent is a multiple of the tile, so boxes are filled and clipped.
        m, n, k = 208, 304, 592
        random = np.random.default_rng(1)
        a = random_operand(random, a_type, None, m, k)
        b = random_operand(random, b_type, None, n, k)
        simulator = Simulator(arch)
        d = Descriptor(simulator.allocate(4 * m * n), (m, n), "f32", list(tile[:2]))
        descriptors = [
            describe(simulator, a.data, a_type, [tile[0], tile[2]], mn_major),
            describe(simulator, b.data, b_type, [tile[1], tile[2]], mn_major),
            d,
        ]
        grid = (triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1]))
        constants = {
            "BLOCK_K": tile[2],
            "A_IN_REGISTERS": in_registers,
            "SPECIALISE": specialise,
            "MN_MAJOR": mn_major,
        }
        ptx = launch(simulator, arch, plain_gemm, grid, descriptors, k, constants)
        self.assertRegex(ptx, uses)
        if in_registers:
            a.real = np.abs(a.real)
        bits = 11 if arch == 90 and a.data.itemsize == 1 else 20
        result = simulator.download(d.address, (m, n), np.float32)
        self.accept(simulator, result, *product(a, b, bits))
        return simulator.forms()

    def check_scaled(self, a_type, b_type, scaling, tile, uses, arch=100, mn_major=False):
        m, n, k = 208, 304, 1024
        random = np.random.default_rng(2)
        a = random_operand(random, a_type, scaling, m, k)
        b = random_operand(random, b_type, scaling, n, k)
        scale_type, block = SCALES[scaling]
        simulator = Simulator(arch)
        data, scales = [], []
        for operand, element, rows in ((a, a_type, tile[0]), (b, b_type, tile[1])):
            width = tile[2] // 2 if element == "e2m1" else tile[2]
            data.append(describe(simulator, operand.data, element, [rows, width], mn_major))
            chunks = operand.scales.reshape(1, *operand.scales.shape[:2], 2, 256)
            box = [1, rows // 128, tile[2] // block // 4, 2, 256]
            scales.append(describe(simulator, chunks, scale_type, box))
        d = Descriptor(simulator.allocate(4 * m * n), (m, n), "f32", list(tile[:2]))
        grid = (triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1]))
        constants = {"A_TYPE": a_type, "B_TYPE": b_type, "MN_MAJOR": mn_major}
        descriptors = [*data, d, *scales]
        steps = k // tile[2]
        ptx = launch(simulator, arch, scaled_gemm, grid, descriptors, steps, constants)
        self.assertIn(uses, ptx)
        self.assertEqual("tcgen05.cp" in ptx, arch == 100)
        result = simulator.download(d.address, (m, n), np.float32)
        self.accept(simulator, result, *product(a, b, 20))
        return simulator.forms()

    def test_sm90_fp8(self):
        self.check_plain(90, "e4m3", "e5m2", (128, 128, 128), "k32.f32.e4m3.e5m2")

    def test_sm90_fp8_from_registers(self):
        uses = r"e4m3.e4m3 \{.*\}, \{"
        self.check_plain(90, "e4m3", "e4m3", (64, 64, 64), uses, in_registers=True)

    def test_sm90_bf16_from_registers(self):
        uses = r"bf16.bf16 \{.*\}, \{"
        self.check_plain(90, "bf16", "bf16", (64, 128, 64), uses, in_registers=True)

    def test_sm90_f16_with_32_byte_swizzle(self):
        self.check_plain(90, "f16", "f16", (64, 32, 16), "k16.f32.f16.f16")

    def test_fp8(self):
        self.check_plain(100, "e4m3", "e5m2", (128, 128, 128), "kind::f8f6f4")

    def test_fp8_with_64_byte_swizzle(self):
        self.check_plain(100, "e5m2", "e4m3", (128, 16, 64), "kind::f8f6f4")

    def test_bf16_warp_specialised(self):
        uses = "(?s)setmaxnreg.*kind::f16"
        self.check_plain(100, "bf16", "bf16", (128, 128, 64), uses, specialise=True)

    def test_f16_with_32_byte_swizzle(self):
        self.check_plain(100, "f16", "f16", (128, 64, 16), "kind::f16")

    def test_mxfp8(self):
        self.check_scaled("e4m3", "e5m2", "mx", (128, 256, 128), "kind::mxf8f6f4")

    def test_mxfp8_by_mxfp4(self):
        self.check_scaled("e5m2", "e2m1", "mx", (128, 128, 128), "kind::mxf8f6f4")

    def test_mxfp4_by_mxfp8(self):
        self.check_scaled("e2m1", "e4m3", "mx", (128, 128, 128), "kind::mxf8f6f4")

    def test_mxfp4(self):
        self.check_scaled("e2m1", "e2m1", "mx", (128, 128, 256), "kind::mxf4.")

    def test_nvfp4(self):
        self.check_scaled("e2m1", "e2m1", "nv", (128, 256, 256), "kind::mxf4nvf4")

    def test_mn_major_fp8(self):
        for columns, swizzle in ((256, 128), (64, 64), (32, 32)):
            tile = (128, columns, 64)
            forms = self.check_plain(100, "e4m3", "e5m2", tile, "kind::f8f6f4", mn_major=True)
            self.assertIn("tcgen05.mma: A is MN-major with swizzle 128", forms)
            self.assertIn(f"tcgen05.mma: B is MN-major with swizzle {swizzle}", forms)

    def test_64_rows(self):
        forms = self.check_plain(100, "bf16", "bf16", (64, 64, 64), "kind::f16")
        self.assertIn("kind::f16 with M = 64 at lane 0", forms)
        forms = self.check_plain(100, "e4m3", "e4m3", (64, 128, 64), "tcgen05", mn_major=True)
        self.assertIn("kind::f8f6f4 with M = 64 at lane 0", forms)
        self.assertIn("tcgen05.mma: A is MN-major with swizzle 64", forms)

    def test_mn_major_mxfp8(self):
        tile = (128, 256, 128)
        forms = self.check_scaled("e4m3", "e4m3", "mx", tile, "kind::mxf8f6f4", mn_major=True)
        self.assertIn("tcgen05.mma: MN-major B is wider than its swizzle", forms)

    def test_sm120_fp8(self):
        self.check_plain(120, "e4m3", "e5m2", (64, 64, 128), "m16n8k32.*f32.e4m3.e5m2")
        self.check_plain(120, "e5m2", "e4m3", (64, 32, 64), "m16n8k32.*f32.e5m2.e4m3")

    def test_sm120_bf16(self):
        self.check_plain(120, "bf16", "bf16", (64, 64, 64), "m16n8k16.*bf16")

    def test_sm120_mn_major_f16(self):
        forms = self.check_plain(120, "f16", "f16", (64, 64, 32), "m16n8k16", mn_major=True)
        self.assertIn("ldmatrix.trans.b16", forms)

    def test_sm120_mxfp8(self):
        for a, b in (("e4m3", "e5m2"), ("e5m2", "e4m3")):
            self.check_scaled(a, b, "mx", (128, 128, 128), "kind::mxf8f6f4", arch=120)

    def test_sm120_mxfp4(self):
        self.check_scaled("e2m1", "e2m1", "mx", (128, 128, 128), "scale_vec::2X", arch=120)

    def test_sm120_nvfp4(self):
        self.check_scaled("e2m1", "e2m1", "nv", (128, 128, 128), "scale_vec::4X", arch=120)
