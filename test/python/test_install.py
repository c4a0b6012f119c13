"""Builds a wheel from a git URL, and uses it in a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The mock driver refuses a real cubin, but only after it has been cached.
ASSEMBLE = """
import contextlib
from scalemm import _C
rows = _C.Layout("e4m3:row", False, False, 64, (1, 1))
call = _C.Gemm(_C.open_gpu(0), rows, rows, 0, 16, 64, "bf16", 16, None, False, False, False)
with contextlib.suppress(_C.Error):
    call.launch(0, [0] * 13, 0, 1.0, 0.0)
"""
HIDDEN = ("PYTHONPATH", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX")

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not in a git checkout")


def run(folder, *words, **variables):
    environment = {k: v for k, v in os.environ.items() if k not in HIDDEN}
    environment |= {"SCALEMM_CACHE_DIR": str(folder / "cache")} | variables
    result = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("install")


@pytest.fixture(scope="module")
def wheel(folder):
    # A repository of the files as they stand, committed or not.
    source = folder / "source"
    for name in run(ROOT, "git", "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    author = "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run(source, "git", *words)
    variables = {"TMPDIR": str(folder), "CCACHE_BASEDIR": str(folder)}
    variables["CUDA_HOME"] = os.environ.get("SCALEMM_CUDA_ROOT", "")
    url = f"git+file://{source}"
    run(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", url, **variables)
    (built,) = folder.glob("dist/*.whl")
    return built


@pytest.fixture(scope="module")
def environment(folder, wheel):
    """It borrows PyTorch from the tests' own, and gets the wheel's other dependencies from pip."""
    run(folder, sys.executable, "-m", "venv", "env")
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = folder / "env/bin/pip", "install"
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    run(folder, *pip, "--no-deps", "--ignore-installed", *(n for n in needs if "nvcc" in n))
    run(folder, *pip, wheel)
    shutil.rmtree(folder / "source")
    return folder / "env"


def test_the_wheel_is_small_and_typed(wheel):
    assert wheel.stat().st_size < 40e6
    names = zipfile.ZipFile(wheel).namelist()
    assert {"scalemm/py.typed", "scalemm/_C.pyi"} <= set(names)
    assert all(name.startswith("scalemm") for name in names)


def test_it_has_one_compiler_and_suits_glibc_2_34(wheel):
    large = [file.filename for file in zipfile.ZipFile(wheel).filelist if file.file_size > 5e6]
    assert len(large) == 1, large
    # auditwheel gave the tag. A build takes newer symbols from a newer glibc than Debian 12's.
    host = int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= (34 if host <= 36 else host)


def test_it_runs_the_example_of_the_readme(folder, environment):
    blocks = r"```python\n(.*?)```\s*```text output\n(.*?)\n```"
    example, expected = re.search(blocks, (ROOT / "README.md").read_text(), re.DOTALL).groups()
    example += "print(scalemm.__file__, scalemm.__version__)"
    *output, last = run(folder, environment / "bin/python", "-c", example).splitlines()
    assert output == expected.splitlines()
    file, version = last.split()
    assert Path(file).is_relative_to(environment)
    assert version in run(folder, environment / "bin/scalemm", "--version")


def test_the_cli_finds_ptxas_in_its_wheel(folder, environment):
    cli = environment / "bin/scalemm"
    assert "LLVM" not in run(folder, "ldd", *environment.glob("lib/*/site-packages/scalemm/_C*.so"))
    assert run(folder, "sh", "-c", f"{cli} --no-such-option; echo $?") == "2\n"
    lines = run(folder, cli, "info").splitlines()
    assert sum("bin/ptxas" in line and str(environment) in line for line in lines) == 2, lines
    assert not any("miscompile" in line for line in lines)
    problem = "--arch sm_90a --a mxfp8 --b nvfp4 --n 64 --k 64 --emit cubin -o kernel"
    run(folder, cli, "compile", *problem.split())
    assert (folder / "kernel").read_bytes().startswith(b"\x7fELF")


@pytest.mark.skipif("SCALEMM_MOCK_CUDA" not in os.environ, reason="no mock driver")
def test_the_module_finds_ptxas_in_its_wheel(folder, environment):
    (ptxas,) = environment.glob("lib/*/site-packages/nvidia/cu13/bin/ptxas")
    real = ptxas.rename(ptxas.with_name("real"))
    ptxas.write_text(f'#!/bin/sh\necho "$@" >>{folder}/calls\nexec {real} "$@"\n')
    ptxas.chmod(0o755)
    mock = f"{os.environ['SCALEMM_MOCK_CUDA']}/lib"
    run(folder, environment / "bin/python", "-c", ASSEMBLE, LD_LIBRARY_PATH=mock)
    real.rename(ptxas)
    assert "--gpu-name sm_90a" in (folder / "calls").read_text()
