"""One INT4 layer as each tool stores and declares it, with the values that it stands for."""

import numpy as np
from checkpoint_kinds import TOKENS, Kind, compressed, config, random
from checkpoint_reference import stored

N, K = 40, 384
POSITIVE = range(1, 16)
GPTQMODEL = {"meta": {"quantizer": ["gptqmodel:5.4.2"]}}


def words(nibbles, order=(0, 1, 2, 3, 4, 5, 6, 7)):
    """Eight of the last axis in each int32, the first of `order` lowest."""
    eights = nibbles.reshape(*nibbles.shape[:-1], -1, 8)[..., list(order)].astype(np.uint32)
    return (eights << 4 * np.arange(8, dtype=np.uint32)).sum(-1, dtype=np.uint32).view(np.int32)


class Integers:
    """Random nibbles. Their scales have four bits, so that no 16-bit type rounds a product."""

    def __init__(self, group=128, zeros=POSITIVE, shuffled=False, k=K):
        self.group, self.nibbles = group, random.integers(16, size=(N, k))
        self.index = np.arange(k) // (group if group > 0 else k)
        shape = N, self.index[-1] + 1
        self.zeros = random.choice(zeros, shape)
        self.scales = random.integers(8, 16, shape) * 2.0 ** random.integers(-9, -6, shape)
        if shuffled:
            self.index = random.permutation(self.index)
        self.real = (self.nibbles - self.zeros[:, self.index]) * self.scales[:, self.index]

    def kind(self, parts, files, input=None):
        dense = {key: (dtype, np.ascontiguousarray(x)) for key, (dtype, x) in parts.items()}
        return Kind(dense, self.real, input, files=files)

    def gptq(self, zeros, **entries):
        parts = {
            ".qweight": ("I32", words(self.nibbles).T),
            ".qzeros": ("I32", zeros),
            ".scales": stored("F16", self.scales.T)[0],
            ".g_idx": ("I32", self.index.astype(np.int32)),
        }
        return self.kind(parts, config("gptq", bits=4, group_size=self.group, **entries))

    def auto_gptq(self):
        return self.gptq(words((self.zeros.T - 1) % 16))

    def gptqmodel(self):
        less_one = words(self.zeros.T).view(np.uint32) - np.uint32(0x11111111)
        return self.gptq(less_one.view(np.int32), **GPTQMODEL)

    def gptq_v2(self):
        return self.gptq(words(self.zeros.T), checkpoint_format="gptq_v2", **GPTQMODEL)

    def awq(self, **entries):
        order = 0, 2, 4, 6, 1, 3, 5, 7
        parts = {
            ".qweight": ("I32", words(self.nibbles.T, order)),
            ".qzeros": ("I32", words(self.zeros.T, order)),
            ".scales": stored("F16", self.scales.T)[0],
        }
        entries = {"bits": 4, "group_size": self.group, "version": "gemm"} | entries
        return self.kind(parts, config("awq", **entries))

    def modelopt(self):
        signed = (self.nibbles - 8) % 16
        parts = {
            ".weight": ("U8", (signed[0::2] | signed[1::2] << 4).astype(np.uint8)),
            ".weight_scale": stored("F32", self.scales)[0],
        }
        entries = {"quant_algo": "W4A16_AWQ", "group_size": self.group, "has_zero_point": False}
        return self.kind(parts, config("modelopt", **entries))

    def compressed(self, inputs=None):
        parts = {
            ".weight_packed": ("I32", words(self.nibbles)),
            ".weight_scale": stored("BF16", self.scales)[0],
            ".weight_shape": ("I64", np.array(self.nibbles.shape)),
        }
        symmetric = bool((self.zeros == 8).all())
        if not symmetric:
            parts[".weight_zero_point"] = "I32", words(self.zeros.T).T
        if (np.diff(self.index) < 0).any():
            parts[".weight_g_idx"] = "I32", self.index.astype(np.int32)
        weights = {"type": "int", "num_bits": 4, "group_size": self.group, "symmetric": symmetric}
        return self.kind(parts, compressed(weights, inputs), inputs and "e4m3:row")


symmetric, asymmetric, any_zero = Integers(zeros=[8]), Integers(), Integers(zeros=range(16))
act_order = Integers(32, shuffled=True)

KINDS = {
    "autogptq": asymmetric.auto_gptq(),
    "gptqmodel, whose zero points borrow": any_zero.gptqmodel(),
    "gptq_v2": any_zero.gptq_v2(),
    "auto-round": any_zero.gptq_v2().but(
        files=config("auto-round", data_type="int", packing_format="auto_round:gptqmodel")
    ),
    "gptq with no config": symmetric.auto_gptq().but(files={}),
    "gptq act-order": act_order.auto_gptq(),
    "gptq rows": Integers(-1).auto_gptq(),
    "gptq with a short last group": Integers(k=352).auto_gptq(),
    "awq": any_zero.awq(),
    "awq with no config": Integers(64).awq().but(files={}),
    "modelopt": symmetric.modelopt(),
    "compressed-tensors": symmetric.compressed(),
    "compressed-tensors zero points": any_zero.compressed(),
    "compressed-tensors signed zero points": asymmetric.compressed().but(
        {".weight_zero_point": ("I8", (asymmetric.zeros - 8).astype(np.int8))}
    ),
    "compressed-tensors act-order": act_order.compressed(),
    "compressed-tensors groups of 256": Integers(256, k=512).compressed(),
    "compressed-tensors w4a8": symmetric.compressed(TOKENS),
}
