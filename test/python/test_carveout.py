"""PyTorch's SM carve-out, which keeps some SMs free of matrix products."""

import os
import subprocess
import sys

import pytest
import torch
from reference import assert_matches, product, random_pair, v1_arguments

import scalemm


@pytest.fixture
def carve_out():
    yield torch._C._set_sm_carveout_experimental
    torch._C._set_sm_carveout_experimental(None)


# The last two first fill a workspace, by expanding and by folding.
@pytest.mark.parametrize(
    "pair, m",
    [(("e4m3:row", "e4m3:row"), 200), (("e4m3:mx", "e2m1:nv"), 130), (("e2m1:mx",) * 2, 130)],
    ids=str,
)
def test_fewer_sms_do_all_the_work(device, carve_out, pair, m):
    a, b = random_pair(pair, m, 136, 128, device)
    for sms in 1, 1000:
        carve_out(sms)
        result = scalemm._scaled_mm(*v1_arguments(a, b), out_dtype=torch.bfloat16)
        assert_matches(result, product(a, b))


def test_a_repeated_call_follows_a_change(simulated, carve_out, monkeypatch):
    seen, make = [], scalemm._C.Gemm
    monkeypatch.setattr(scalemm._C, "Gemm", lambda *given: seen.append(given[12]) or make(*given))
    arguments = v1_arguments(*random_pair(("e4m3:row", "e4m3:row"), 11, 48, 32, "cpu"))
    for sms in None, 1, 2, 1, None:
        carve_out(sms)
        scalemm._scaled_mm(*arguments, out_dtype=torch.float32)
    assert seen == [0, 1, 2]


GRIDS = """
import ctypes
from scalemm import _C
gpu, cuda = _C.open_gpu(0), ctypes.CDLL("libcuda.so.1")
context, address = ctypes.c_void_p(), ctypes.c_uint64()
assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not cuda.cuCtxSetCurrent(context)
def allocate():
    assert not cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(1 << 22))
    return address.value
addresses = [allocate(), allocate(), 0, allocate(), allocate(), 0, 0, 0, 0, 0, allocate(), 0, 0]
rows = _C.Layout("e4m3:row", False, False, 64, (1, 1))
for carveout in 0, 2, 1000:
    options = "bf16", 1024, None, False, False, False, carveout
    _C.Gemm(gpu, rows, rows, 1024, 1024, 64, *options).launch(0, addresses, 0, 1.0, 0.0)
"""


@pytest.mark.skipif("SCALEMM_MOCK_CUDA" not in os.environ, reason="no mock driver")
def test_the_grid_leaves_those_sms(tmp_path):
    mock = os.environ["SCALEMM_MOCK_CUDA"]
    variables = {"CUDA_HOME": mock, "LD_LIBRARY_PATH": f"{mock}/lib", "MOCK_CUDA_TROUBLE": "idle"}
    variables |= {"MOCK_CUDA_SHOW_GRIDS": "1", "SCALEMM_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", GRIDS], env=os.environ | variables)
    # The mock has 4 SMs. A last cluster always stays, and this one has at most 2 CTAs.
    assert output.split()[1::2] in ([b"4", b"2", b"1"], [b"4", b"2", b"2"])
