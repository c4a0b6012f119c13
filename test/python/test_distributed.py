"""Two real processes, joined by gloo on loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = [
    "ddp",
    "ddp_sends_quantized_weights",
    "fsdp",
    "fsdp_in_mixed_precision_over_tensor_parallel",
    "tensor_parallel_training",
    "tensor_parallel_inference",
    "checkpoints_reshard",
    "a_shard_may_not_cut_a_block",
]


def run_together(commands, folder, **variables):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | variables
    logs = [folder / f"log{rank}" for rank in range(len(commands))]
    processes = []
    try:
        for command, log in zip(commands, logs, strict=True):
            with log.open("w") as file:
                words = [sys.executable, *map(str, command)]
                processes.append(subprocess.Popen(words, env=environment, stdout=file, stderr=file))
        statuses = [process.wait(600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    outputs = [log.read_text() for log in logs]
    assert not any(statuses), "\n".join(outputs)
    return outputs


def run_ranks(device, checks, folder, **variables):
    script = Path(__file__).with_name("ranks.py")
    commands = [[script, device, rank, folder, *checks] for rank in range(2)]
    return run_together(commands, folder, **variables)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return run_ranks("cpu", CHECKS, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("check", CHECKS)
def test_on_the_simulator(outputs, check):
    for output in outputs:
        assert f"passed {check}\n" in output, output


def counting_toolkit(folder, ptxas):
    """The variables for an empty cache, and a ptxas that logs each kernel that it assembles."""
    wrapper = folder / "toolkit/bin/ptxas"
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] || echo >>{folder}/assembled\nexec {ptxas} "$@"\n'
    )
    wrapper.chmod(0o755)
    return {"CUDA_HOME": str(folder / "toolkit"), "SCALEMM_CACHE_DIR": str(folder / "cache")}


def assembled_and_cached(folder):
    return len((folder / "assembled").read_text()), len(list(folder.glob("cache/*.smmk")))


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas on PATH")
def test_ranks_on_a_gpu_share_one_cache(tmp_path):
    variables = counting_toolkit(tmp_path, shutil.which("ptxas"))
    for output in run_ranks("cuda", CHECKS, tmp_path, **variables):
        assert all(f"passed {check}\n" in output for check in CHECKS), output
    assembled, cached = assembled_and_cached(tmp_path)
    assert assembled == cached >= 4


COMPILE = """
import sys, torch.distributed as dist
from scalemm import _C
dist.init_process_group("gloo", "file://" + sys.argv[2], world_size=2, rank=int(sys.argv[1]))
rows = _C.Layout("e4m3:row", False, False, 64, (1, 1))
for n in (16, 32, 48):
    dist.all_reduce(dist.torch.ones(1))
    call = _C.Gemm(_C.open_gpu(0), rows, rows, 0, n, 64, "bf16", n, None, False, False, False)
    call.launch(0, [0] * 13, 0, 1.0, 0.0)
dist.destroy_process_group()
"""


@pytest.mark.skipif("SCALEMM_MOCK_CUDA" not in os.environ, reason="no mock driver")
def test_ranks_behind_the_mock_driver_share_one_cache(tmp_path):
    mock = os.environ["SCALEMM_MOCK_CUDA"]
    commands = [["-c", COMPILE, rank, tmp_path / "store"] for rank in range(2)]
    variables = counting_toolkit(tmp_path, f"{mock}/bin/ptxas")
    run_together(commands, tmp_path, LD_LIBRARY_PATH=f"{mock}/lib", **variables)
    assert assembled_and_cached(tmp_path) == (3, 3)
